//! Limits on one user in a leaf, and the running totals of who competes there.

use warpline_core::{Blocked, Books, Limit, QueueId, QueueSpec, QueueUserId, Resources, Setting};

use crate::CapacityQueue;
use crate::limits::Contest;
use crate::table::Table;

/// A user's weight, from the nearest queue on `path` that gives one.
pub(crate) fn weight_of<'a>(user: &str, mut path: impl Iterator<Item = &'a QueueSpec>) -> f64 {
    path.find_map(|queue| CapacityQueue::of(queue).user_weights.get(user)).copied().unwrap_or(1.0)
}

/// What one user adds to a leaf's totals, or those totals. In fixed point, so that sums do not drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rivalry {
    used: u64,
    contested: u64,
    rivals: u64,
    /// Users with anything pending.
    wanting: u32,
    /// Those of them who want only masters. They are rivals while such a master may start.
    starting: u32,
}

const ONE: f64 = (1u64 << 40) as f64;

impl Rivalry {
    fn replace(&mut self, old: &Self, new: &Self) {
        self.used = self.used.wrapping_sub(old.used).wrapping_add(new.used);
        self.contested = self.contested.wrapping_sub(old.contested).wrapping_add(new.contested);
        self.rivals = self.rivals.wrapping_sub(old.rivals).wrapping_add(new.rivals);
        self.wanting = self.wanting - old.wanting + new.wanting;
        self.starting = self.starting - old.starting + new.starting;
    }
}

/// What each user has added to its leaf's totals. Kept only where users compete.
#[derive(Debug, Default)]
pub(crate) struct Rivals(Vec<Rivalry>);

impl Table {
    /// Brings a user's part of its leaf's totals up to date.
    /// Says whether others there wait to start masters, and may have been affected.
    #[inline]
    pub(crate) fn recount(&mut self, books: &Books, id: QueueUserId, weight: f64) -> bool {
        let queue_user = books.queue_user(id);
        if !self.row(queue_user.queue()).limits.users_compete() {
            return false;
        }
        let usage = queue_user.usage(self.partition);
        let wanting = usage.pending_containers > 0;
        let starting = wanting && !queue_user.is_asking(self.partition);
        let is_rival = wanting
            && (!starting || {
                let master = usage.pending.map(|amount| amount / usage.pending_containers);
                self.check_master(books, id, weight, &master).is_ok()
            });
        let used = (self.measure.of(&usage.charged) * ONE) as u64;
        let new = Rivalry {
            used,
            contested: if is_rival { used } else { 0 },
            rivals: if is_rival { (weight * ONE) as u64 } else { 0 },
            wanting: wanting.into(),
            starting: starting.into(),
        };
        if self.rivals.0.len() <= id.index() {
            self.rivals.0.resize(books.queue_user_bound(), Rivalry::default());
        }
        let old = std::mem::replace(&mut self.rivals.0[id.index()], new);
        let totals = &mut self.rows[queue_user.queue().index()].rivalry;
        totals.replace(&old, &new);
        totals.starting > 0 && (old.wanting, old.starting) != (new.wanting, new.starting)
    }

    pub(crate) fn has_starting_users(&self, leaf: QueueId) -> bool {
        self.row(leaf).rivalry.starting > 0
    }

    /// A user's limit in the types that count, and the setting that moves it.
    pub(crate) fn user_limit(
        &self,
        books: &Books,
        leaf: QueueId,
        weight: f64,
    ) -> (Resources, Setting) {
        let (row, measure) = (self.row(leaf), &self.measure);
        let contest = if row.limits.users_compete() {
            let [used, contested, rivals] =
                [row.rivalry.used, row.rivalry.contested, row.rivalry.rivals]
                    .map(|sum| sum as f64 / ONE);
            Contest { used, contested, rivals }
        } else {
            Contest {
                used: measure.of(&books.queue(leaf).usage(self.partition).charged),
                ..Contest::default()
            }
        };
        let (share, setting) = row.limits.user_share(measure, row.guarantee.fraction, contest);
        (self.weighted(measure.steps_up(&measure.counted, share), weight), setting)
    }

    #[inline]
    fn weighted(&self, limit: Resources, weight: f64) -> Resources {
        if weight == 1.0 { limit } else { self.measure.steps_down(&limit, weight) }
    }

    /// The limit that can hold a user back, if there is one.
    #[inline]
    pub(crate) fn binding_user_limit(
        &self,
        books: &Books,
        leaf: QueueId,
        weight: f64,
    ) -> Option<(Resources, Setting)> {
        let row = self.row(leaf);
        if row.limits.users_compete() || weight < 1.0 {
            return Some(self.user_limit(books, leaf, weight));
        }
        Some((self.weighted(row.user_ceiling.clone()?, weight), Setting::UserLimitFactor))
    }

    /// As in YARN, a user who is not yet past the limit gets the next container, whatever its size.
    #[inline]
    pub(crate) fn check_user(
        &self,
        books: &Books,
        id: QueueUserId,
        weight: f64,
        size: &Resources,
    ) -> Result<(), Blocked> {
        let queue_user = books.queue_user(id);
        let Some((limit, setting)) = self.binding_user_limit(books, queue_user.queue(), weight)
        else {
            return Ok(());
        };
        let used = &queue_user.usage(self.partition).charged;
        let past = |&(index, _): &(usize, u64)| used.get(index) > limit.get(index);
        match self.measure.counted.iter().find(past) {
            Some((index, _)) => Err(Blocked::UserLimit(Limit::new(
                queue_user.queue(),
                setting,
                index,
                size,
                used,
                &limit,
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn user_master_limit(&self, leaf: QueueId, weight: f64) -> Option<Resources> {
        let row = self.row(leaf);
        let own = row.limits.user_master_limit(
            &self.measure,
            &row.guaranteed,
            row.rivalry.wanting,
            weight,
        )?;
        Some(own.min(row.master_limit.as_ref()?))
    }

    /// A leaf's first master always starts, or a small queue could run nothing.
    pub(crate) fn check_master(
        &self,
        books: &Books,
        id: QueueUserId,
        weight: f64,
        size: &Resources,
    ) -> Result<(), Blocked> {
        let (queue_user, size) = (books.queue_user(id), &self.measure.count(size));
        let leaf = queue_user.queue();
        let masters = &books.queue(leaf).usage(self.partition).masters;
        let Some(limit) = self.row(leaf).master_limit.as_ref().filter(|_| !masters.is_zero())
        else {
            return Ok(());
        };
        Limit::check(leaf, Setting::MasterShare, size, masters, limit)
            .map_err(Blocked::MasterShare)?;
        let Some(limit) = self.user_master_limit(leaf, weight) else { return Ok(()) };
        Limit::check(
            leaf,
            Setting::MasterShare,
            size,
            &queue_user.usage(self.partition).masters,
            &limit,
        )
        .map_err(Blocked::UserMasterShare)
    }
}
