//! Takes in a new application.

use std::sync::Arc;

use crate::placement::{place, place_by_rule};
use crate::scheduler::State;
use crate::{
    App, AppId, AppKey, AppKind, AppRecord, AppSpec, JobSpec, Millis, QueueId, QueueOrigin,
    QueueSpec, QueueState, Rejected, Scheduler, Subset, User,
};

const MAX_RUNS: u32 = 1_000_000;
const MAX_RETRIES: u32 = 1000;
const MAX_DEPENDENCIES: usize = 10_000;
const MAX_MASTER_PLACES: usize = 10_000;
const MAX_TEXT: usize = 64 << 10;

/// A leaf that exists, or the queues to create under `anchor` to get one.
struct Destination {
    anchor: QueueId,
    missing: Vec<QueueSpec>,
    name: String,
}

impl Scheduler {
    /// Places, checks and accepts an application. Of earlier ids it knows only the live ones.
    pub fn submit(&mut self, now: Millis, id: AppId, mut spec: AppSpec) -> Result<(), Rejected> {
        self.advance(now);
        let state = &self.state;
        state.check_submission(id, &spec)?;
        let placed_as = spec.placed_as.take();
        let Destination { anchor, missing, name } = state.destination(&spec, placed_as)?;
        let queue = missing.last().unwrap_or(&state.books.queues[anchor].spec);
        state.check_entry(anchor, &missing, &name, Some(&spec.user))?;
        state.round_kind(queue, &mut spec)?;
        if let AppKind::Job(job) = &spec.kind {
            state.check_tiny(std::iter::once((&job.size, job.runs)), Default::default)?;
            state.check_job_can_start(&spec, anchor, &missing)?;
        }
        let by_tag = spec.tags.iter().find_map(|tag| queue.tag_priorities.get(&tag.to_lowercase()));
        let priority = state.priority_in(queue, by_tag.copied().or(spec.priority), &spec.user)?;
        let lifetime = [spec.lifetime.or(queue.default_lifetime), queue.max_lifetime]
            .into_iter()
            .flatten()
            .min();

        let created: Vec<QueueId> = missing
            .into_iter()
            .scan(anchor, |parent, spec| Some(self.create_queue(parent, spec)))
            .collect();
        let leaf = created.last().copied().unwrap_or(anchor);
        self.settle();
        if let Err(refusal) = self.policy.admit(&self.state.books, leaf, &spec.user) {
            created.iter().rev().for_each(|&queue| self.retire_queue(queue));
            return Err(refusal);
        }

        let (submitted, queue) = (self.state.now, self.state.books.queues[leaf].name.clone());
        let expires = lifetime.map(|lifetime| submitted.saturating_add(lifetime));
        let record = AppRecord {
            id,
            spec: Arc::new(spec),
            queue,
            priority,
            submitted,
            expires,
            ..AppRecord::default()
        };
        let key = self.state.enter(record, leaf);
        self.start_attempt(key);
        self.try_activate(key);
        Ok(())
    }

    fn create_queue(&mut self, parent: &mut QueueId, spec: QueueSpec) -> QueueId {
        *parent = self.state.books.put(Some(*parent), spec, QueueOrigin::Dynamic);
        self.state.stale = true;
        *parent
    }
}

/// What a job says about when its runs may start.
fn check_order(job: &JobSpec) -> Result<(), Rejected> {
    let is_sound = |it: &Arc<Subset>| {
        it.indexes.len() == job.runs as usize
            && it.indexes.iter().chain([&it.of]).is_sorted_by(|one, next| one < next)
    };
    let (field, cause) = match job.max_running {
        Some(0) => ("max_running", "with 0 no run would ever start".into()),
        Some(most) if job.gang && most < job.runs => {
            ("max_running", format!("a gang needs all its {} runs at once", job.runs))
        }
        _ if job.after.len() > MAX_DEPENDENCIES => {
            ("after", format!("a job can wait for at most {MAX_DEPENDENCIES} applications"))
        }
        _ if !job.subset.iter().all(is_sound) => ("runs", "their indexes do not rise".into()),
        _ => return Ok(()),
    };
    Err(Rejected::invalid(field, cause))
}

impl State {
    fn check_submission(&self, id: AppId, spec: &AppSpec) -> Result<(), Rejected> {
        let most = self.books.settings.max_live_apps;
        if self.app_keys.contains_key(&id) {
            return Err(Rejected::DuplicateApp(id));
        }
        if self.app_keys.len() >= most {
            return Err(Rejected::OverLimit(format!(
                "the cluster is at its limit of {most} live applications"
            )));
        }
        if spec.user.name.trim().is_empty() {
            return Err(Rejected::invalid("user", "the name is blank"));
        }
        if spec.master_places.len() > MAX_MASTER_PLACES {
            return Err(Rejected::OverLimit(format!(
                "a master may name {MAX_MASTER_PLACES} hosts and racks"
            )));
        }
        let tags = spec.tags.iter().map(|tag| tag.len() + 1).sum();
        let lengths = [
            ("name", spec.name.len()),
            ("type", spec.app_type.len()),
            ("user", spec.user.name.len()),
            ("tags", tags),
            (
                "place for the master",
                spec.master_places.iter().map(|it| it.0.len()).max().unwrap_or(0),
            ),
        ];
        match lengths.into_iter().find(|&(_, length)| length > MAX_TEXT) {
            Some((field, _)) => {
                Err(Rejected::invalid(field, format!("it is longer than {MAX_TEXT} bytes")))
            }
            None => Ok(()),
        }
    }

    fn destination(
        &self,
        spec: &AppSpec,
        placed_as: Option<User>,
    ) -> Result<Destination, Rejected> {
        if let Some(reservation) = &spec.reservation {
            let leaf = self.reservation_queue(spec.queue.as_deref(), reservation)?;
            return Ok(self.existing(leaf));
        }
        if let Some(user) = placed_as
            && let Some(name) =
                place_by_rule(&self.placement, &AppSpec { user, ..spec.clone() }, &self.books)?
        {
            // A proxy that may not enter the other's queue is placed as itself.
            let theirs = self.way_to(name)?;
            let entry =
                self.check_entry(theirs.anchor, &theirs.missing, &theirs.name, Some(&spec.user));
            if !matches!(entry, Err(Rejected::Denied { .. })) {
                return Ok(theirs);
            }
        }
        self.way_to(place(&self.placement, spec, &self.books)?)
    }

    fn existing(&self, anchor: QueueId) -> Destination {
        Destination { anchor, missing: Vec::new(), name: self.books.queues[anchor].name().into() }
    }

    fn way_to(&self, name: String) -> Result<Destination, Rejected> {
        if let Some(queue) = self.books.by_full_name(&name) {
            return Ok(self.existing(self.unbooked_leaf(queue)?));
        }
        let (anchor, missing) = self
            .books
            .plan_creation(&name)
            .ok_or_else(|| Rejected::Unplaced(format!("{name} cannot be created")))?;
        Ok(Destination { anchor, missing, name })
    }

    /// The leaf that takes applications which name this queue and no reservation.
    pub(crate) fn unbooked_leaf(&self, named: QueueId) -> Result<QueueId, Rejected> {
        let id = self.books.destination(named);
        let queue = &self.books.queues[id];
        if !queue.is_leaf {
            return Err(Rejected::NotALeaf(queue.name().into()));
        }
        if queue.spec.booking.is_some() {
            return Err(Rejected::invalid(
                "queue",
                format!("{} belongs to a reservation; name the reservation instead", queue.name),
            ));
        }
        Ok(id)
    }

    fn reservation_queue(
        &self,
        plan: Option<&str>,
        reservation: &str,
    ) -> Result<QueueId, Rejected> {
        let plan = plan.map(|plan| self.books.find_queue(plan)).transpose()?;
        let name = plan.map_or_else(
            || reservation.into(),
            |plan| format!("{}.{reservation}", self.books.queues[plan].name),
        );
        let found = self
            .books
            .find_queue(&name)
            .ok()
            .filter(|&id| self.books.queues[id].origin == QueueOrigin::Managed);
        found.ok_or_else(|| {
            Rejected::invalid("reservation", format!("{name:.200} does not exist or has ended"))
        })
    }

    /// Whether the queue is open, and open to `user`.
    pub(crate) fn check_entry(
        &self,
        anchor: QueueId,
        missing: &[QueueSpec],
        name: &str,
        user: Option<&User>,
    ) -> Result<(), Rejected> {
        if self.books.queue_state(anchor) != QueueState::Running
            || missing.iter().any(|spec| spec.stopped)
        {
            return Err(Rejected::QueueStopped(name.into()));
        }
        let Some(user) = user else { return Ok(()) };
        let mut acls =
            missing.iter().flat_map(|spec| [&spec.submit_acl, &spec.admin_acl]).flatten();
        if self.books.rights(anchor, user).0 || acls.any(|acl| acl.allows(user)) {
            return Ok(());
        }
        Err(Rejected::Denied { user: user.name.clone(), action: format!("submit to queue {name}") })
    }

    fn round_kind(&self, queue: &QueueSpec, spec: &mut AppSpec) -> Result<(), Rejected> {
        let app_label = spec.label.as_deref();
        self.partition_for(queue, [None, app_label])?;
        match &mut spec.kind {
            AppKind::Managed { master, label } => {
                if label.is_none() {
                    label.clone_from(&self.books.settings.master_label);
                }
                *master =
                    self.check_total(queue, master, [label.as_deref(), app_label], 1, false)?.size;
            }
            AppKind::Job(job) if !(1..=MAX_RUNS).contains(&job.runs) => {
                return Err(Rejected::invalid(
                    "count",
                    format!("a job has from 1 to {MAX_RUNS} runs, not {}", job.runs),
                ));
            }
            AppKind::Job(job) if job.retries > MAX_RETRIES => {
                return Err(Rejected::invalid(
                    "retries",
                    format!("a run may be retried {MAX_RETRIES} times, not {}", job.retries),
                ));
            }
            AppKind::Job(job) => {
                check_order(job)?;
                job.terms().check(job.gang)?;
                job.size =
                    self.check_total(queue, &job.size, [None, app_label], job.runs, job.gang)?.size
            }
            AppKind::Unmanaged => {}
        }
        Ok(())
    }

    /// The priority that the user gets in the queue for asking for `wanted`.
    pub(crate) fn priority_in(
        &self,
        queue: &QueueSpec,
        wanted: Option<i32>,
        user: &User,
    ) -> Result<i32, Rejected> {
        let settings = &self.books.settings;
        let acls = if settings.acls_enabled { &queue.priority_acls[..] } else { &[] };
        let mut own = acls.iter().filter(|acl| acl.who.allows(user));
        let default = own.clone().min_by_key(|acl| acl.max).and_then(|acl| acl.default);
        let priority =
            wanted.or(default).unwrap_or(queue.default_priority).min(settings.max_priority);
        if acls.is_empty() || own.any(|acl| priority <= acl.max) {
            return Ok(priority);
        }
        Err(Rejected::Denied {
            user: user.name.clone(),
            action: format!("use priority {priority} in queue {}", queue.name),
        })
    }

    /// Puts an application in the books, inactive.
    pub(crate) fn enter(&mut self, record: AppRecord, leaf: QueueId) -> AppKey {
        let (id, expires) = (record.id, record.expires);
        let queue_user = self.books.ensure_queue_user(leaf, &record.spec.user.name);
        let arrival = self.books.next_turn();
        let key = self.books.apps.insert(App::new(record, leaf, queue_user, arrival, self.now));
        self.app_keys.insert(id, key);
        self.note_dependencies(key);
        self.join_queue(key);
        self.books.count_app(key, None);
        self.timers.extend(expires.map(|at| (at, crate::Timer::Lifetime(key))));
        key
    }
}
