//! One user's presence in one leaf.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{NO_USAGE, grown_to};
use crate::{AppCounts, Books, PartitionId, QueueId, TenantId, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct TenantSlice {
    pub(crate) usage: Usage,
    /// Asks with something pending, other than for masters.
    pub(crate) open_asks: u32,
}

#[derive(Clone, Debug)]
pub struct Tenant {
    /// By partition; grows on demand.
    pub(crate) slices: SmallVec<[TenantSlice; 1]>,
    pub(crate) queue: QueueId,
    pub(crate) counts: AppCounts,
    pub(crate) user: Arc<str>,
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
                user: user.clone(),
            };
            let id = self.tenants.insert(tenant);
            self.queues[queue].tenants.insert(user, id);
            id
        })
    }

    pub(crate) fn drop_tenant_if_idle(&mut self, id: TenantId) {
        if self.tenants[id].counts.live == 0 {
            let tenant = self.tenants.remove(id);
            self.queues[tenant.queue].tenants.remove(&tenant.user);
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
