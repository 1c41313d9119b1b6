//! One user's presence in one leaf.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{NO_USAGE, Party, Service, grown_to};
use crate::line::Line;
use crate::{AppCounts, AppKey, Books, CohortKey, PartitionId, QueueId, TenantId, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct TenantSlice {
    pub(crate) usage: Usage,
    pub(crate) service: Service,
    /// Asks with something pending, other than for masters.
    pub(crate) open_asks: u32,
}

#[derive(Clone, Debug)]
pub struct Tenant {
    /// By partition; grows on demand.
    pub(crate) slices: SmallVec<[TenantSlice; 1]>,
    pub(crate) queue: QueueId,
    pub(crate) counts: AppCounts,
    pub(crate) cohorts: SmallVec<[CohortKey; 2]>,
    pub(crate) user: Arc<str>,
}

/// A tenant's applications of one priority. Where users share a leaf, these stand in its line as one.
#[derive(Clone, Debug)]
pub(crate) struct Cohort {
    pub(crate) tenant: TenantId,
    pub(crate) priority: i32,
    /// By lane; grows on demand.
    pub(crate) lines: SmallVec<[Line; 1]>,
    apps: u32,
}

impl Tenant {
    pub fn user(&self) -> &str {
        &self.user
    }

    #[inline]
    pub fn queue(&self) -> QueueId {
        self.queue
    }

    #[inline]
    pub fn apps(&self) -> AppCounts {
        self.counts
    }

    #[inline]
    pub fn usage(&self, partition: PartitionId) -> &Usage {
        self.slices.get(partition.index()).map_or(&NO_USAGE, |slice| &slice.usage)
    }

    /// As [`Queue::last_turn`](crate::Queue::last_turn).
    #[inline]
    pub fn last_turn(&self, partition: PartitionId) -> u64 {
        self.slices.get(partition.index()).map_or(0, |it| it.service.turns.last(&it.usage))
    }

    /// As [`Queue::past_use`](crate::Queue::past_use).
    #[inline]
    pub fn past_use(&self, partition: PartitionId) -> f64 {
        self.slices.get(partition.index()).map_or(0.0, |slice| slice.service.past_use)
    }

    /// Whether it has pending asks other than for masters.
    #[inline]
    pub fn is_asking(&self, partition: PartitionId) -> bool {
        self.slices.get(partition.index()).is_some_and(|slice| slice.open_asks > 0)
    }
}

impl Books {
    pub(crate) fn ensure_tenant(&mut self, queue: QueueId, user: &str) -> TenantId {
        self.queues[queue].tenant(user).unwrap_or_else(|| {
            let user: Arc<str> = user.into();
            let tenant = Tenant {
                slices: SmallVec::new(),
                queue,
                counts: AppCounts::default(),
                cohorts: SmallVec::new(),
                user: user.clone(),
            };
            let id = self.tenants.insert(tenant);
            self.tenants_of.entry(user.clone()).or_default().push(id);
            self.queues[queue].tenants.insert(user, id);
            self.recall(Party::User(id));
            id
        })
    }

    pub(crate) fn drop_tenant_if_idle(&mut self, id: TenantId) {
        if self.tenants[id].counts.live == 0 {
            self.remember(Party::User(id));
            let tenant = self.tenants.remove(id);
            self.queues[tenant.queue].tenants.remove(&tenant.user);
            let others = self.tenants_of.get_mut(&tenant.user).expect("a tenant is listed by name");
            others.retain(|&other| other != id);
            if others.is_empty() {
                self.tenants_of.remove(&tenant.user);
            }
        }
    }

    /// Puts an application that is in no line into the cohort of its tenant and priority.
    pub(crate) fn join_cohort(&mut self, key: AppKey) {
        let app = &mut self.apps[key];
        let (tenant, priority) = (app.tenant, app.priority());
        let cohorts = &mut self.tenants[tenant].cohorts;
        let known = cohorts.iter().copied().find(|&it| self.cohorts[it].priority == priority);
        app.cohort = known.unwrap_or_else(|| {
            let new =
                self.cohorts.insert(Cohort { tenant, priority, lines: SmallVec::new(), apps: 0 });
            cohorts.push(new);
            new
        });
        self.cohorts[app.cohort].apps += 1;
    }

    /// The application must be in no line.
    pub(crate) fn leave_cohort(&mut self, key: AppKey) {
        let cohort = self.apps[key].cohort;
        self.cohorts[cohort].apps -= 1;
        if self.cohorts[cohort].apps == 0 {
            let tenant = self.cohorts.remove(cohort).tenant;
            self.tenants[tenant].cohorts.retain(|other| *other != cohort);
        }
    }

    /// Makes the same change to the counts of a tenant and its queues.
    pub(crate) fn change_counts(&mut self, tenant: TenantId, change: impl Fn(&mut AppCounts)) {
        change(&mut self.tenants[tenant].counts);
        self.along_path(self.tenants[tenant].queue, |queue| change(&mut queue.counts));
    }

    pub(crate) fn count_open_ask(&mut self, id: TenantId, partition: PartitionId, opened: bool) {
        let tenant = &mut self.tenants[id];
        let open_asks = &mut grown_to(&mut tenant.slices, partition.index()).open_asks;
        let asking_tenants =
            &mut self.queues[tenant.queue].slices[partition.index()].asking_tenants;
        if opened {
            *asking_tenants += u32::from(*open_asks == 0);
            *open_asks += 1;
        } else {
            *open_asks -= 1;
            *asking_tenants -= u32::from(*open_asks == 0);
        }
    }
}
