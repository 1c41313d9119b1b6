//! The formulas for a leaf's limits on users, masters and applications.

use warpline_core::{Amount, MEMORY, QueueSpec, Resources, Setting};

use crate::guarantee::Guarantee;
use crate::measure::Measure;
use crate::{CapacityQueue, CapacitySettings};

/// A leaf's settings under one label, with the cluster's defaults filled in.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    /// The fraction of the leaf below which no user's limit falls.
    pub(crate) minimum_user_share: f64,
    pub(crate) user_limit_factor: Option<f64>,
    pub(crate) master_share: Option<f64>,
}

/// What the users of a leaf hold, in fractions of the partition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Contest {
    /// By all of them.
    pub(crate) used: f64,
    /// What the rivals, those who want more, divide among themselves.
    pub(crate) contested: f64,
    /// The sum of the rivals' weights.
    pub(crate) rivals: f64,
}

impl Limits {
    pub(crate) fn new(settings: &CapacitySettings, queue: &QueueSpec, label: &str) -> Self {
        let own = CapacityQueue::of(queue);
        let master_share = Some(settings.master_share(queue, label)).filter(|share| *share >= 0.0);
        if queue.booking.is_some() {
            return Self { minimum_user_share: 1.0, user_limit_factor: None, master_share };
        }
        let percent = own.minimum_user_limit_percent.unwrap_or(settings.minimum_user_limit_percent);
        Self {
            minimum_user_share: (percent / 100.0).min(1.0),
            user_limit_factor: own.user_limit_factor.or(settings.user_limit_factor),
            master_share,
        }
    }

    /// Whether one user's limit depends on what the others want.
    #[inline]
    pub(crate) fn users_compete(&self) -> bool {
        self.minimum_user_share < 1.0
    }

    /// The fraction of the partition that the factor holds a user to, however idle the cluster is.
    #[inline]
    pub(crate) fn user_ceiling(&self, measure: &Measure, guarantee: f64) -> Option<f64> {
        let factor = self.user_limit_factor.filter(|&factor| factor >= 0.0 && guarantee > 0.0)?;
        Some(guarantee.max(measure.of(&measure.step)) * factor)
    }

    /// The limit of a user of weight 1, as a fraction of the partition, and the setting that moves it.
    #[inline]
    pub(crate) fn user_share(
        &self,
        measure: &Measure,
        guarantee: f64,
        contest: Contest,
    ) -> (f64, Setting) {
        // One more container than is used, so that a leaf can grow past its guarantee.
        let step = measure.of(&measure.step);
        let floor = guarantee.max(step);
        let size = if contest.used < floor * (1.0 - 1e-9) { floor } else { contest.used + step };
        let equal_part =
            if contest.rivals > 0.0 { (contest.contested + step) / contest.rivals } else { size };
        let share = equal_part.max(size * self.minimum_user_share);
        match self.user_ceiling(measure, guarantee) {
            Some(ceiling) if ceiling <= share => (ceiling, Setting::UserLimitFactor),
            _ => (share, Setting::MinimumUserLimit),
        }
    }

    /// The limit on a leaf's masters. `reach` is what the leaf holds and could take now.
    pub(crate) fn master_limit(
        &self,
        measure: &Measure,
        guarantee: &Resources,
        reach: &Resources,
    ) -> Option<Resources> {
        Some(measure.steps_up(&guarantee.max(reach), self.master_share?))
    }

    /// The limit on the masters of one of `users` who want more.
    pub(crate) fn user_master_limit(
        &self,
        measure: &Measure,
        guarantee: &Resources,
        users: u32,
        weight: f64,
    ) -> Option<Resources> {
        let part = match self.user_limit_factor? {
            lifted if lifted < 0.0 => 1.0,
            factor => {
                let equal_part = self.minimum_user_share.max(1.0 / f64::from(users.max(1)));
                (equal_part * weight).min(1.0) * factor
            }
        };
        Some(measure.steps_up(guarantee, self.master_share? * part))
    }

    pub(crate) fn max_apps_per_user(&self, max_apps: u32) -> u32 {
        match self.user_limit_factor {
            Some(factor) if factor >= 0.0 => max_apps
                .min((max_apps as f32 * self.minimum_user_share as f32 * factor as f32) as u32),
            _ => max_apps,
        }
    }
}

/// The live applications that a leaf takes. `path` leads from it to the root; `guarantees` are its own where there are nodes.
pub(crate) fn max_apps<'a>(
    settings: &CapacitySettings,
    path: &[&QueueSpec],
    guarantees: impl Iterator<Item = &'a Guarantee>,
) -> Option<u32> {
    let leaf = path[0];
    if let Some(own) = CapacityQueue::of(leaf).max_applications {
        return Some(own);
    }
    let base = [settings.max_applications, settings.max_applications_per_queue]
        .into_iter()
        .flatten()
        .min()?;
    let is_absolute = matches!(leaf.quota.guarantee.get(MEMORY), Some(Amount::Absolute(_)));
    if leaf.booking.is_some() || (settings.max_applications_per_queue.is_some() && !is_absolute) {
        return Some(base);
    }
    let Some(largest) = guarantees.map(|guarantee| guarantee.yarn_fraction).reduce(f32::max) else {
        return Some(base);
    };
    // A percentage under a label counts even while the label has no nodes.
    let percentage =
        |queue: &QueueSpec, label: &str| match queue.quota_for(label)?.guarantee.get(MEMORY)? {
            Amount::OfParent(fraction) => Some(fraction as f32),
            _ => None,
        };
    let below_root = &path[..path.len() - 1];
    let under_labels = (leaf.label_quotas.keys()).filter_map(|label| {
        below_root.iter().rev().map(|queue| percentage(queue, label)).product::<Option<f32>>()
    });
    Some((base as f32 * under_labels.fold(largest, f32::max)) as u32)
}
