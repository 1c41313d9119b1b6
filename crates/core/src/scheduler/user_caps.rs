//! The maximum of one user over all queues and labels.

use crate::{AppKey, AskKey, Blocked, Books, Claim, Limit, Resources, Scheduler};

impl Books {
    /// What all partitions have.
    pub(super) fn cluster_total(&self) -> Resources {
        self.partitions().fold(Resources::ZERO, |sum, partition| &sum + self.total(partition))
    }

    pub(super) fn check_user_cap(&self, claim: &Claim<'_>) -> Result<(), Blocked> {
        let user = &self.tenants[claim.tenant].user;
        let cap = self.settings.cap_of(user, self.types.count(), &self.cluster_total());
        let Some((cap, setting)) = cap else { return Ok(()) };
        let slices = self.tenants_of[user].iter().flat_map(|&tenant| &self.tenants[tenant].slices);
        let used = slices.fold(Resources::ZERO, |sum, slice| &sum + &slice.usage.charged);
        Limit::check(claim.queue, setting, &self.settings.counted(claim.size), &used, &cap)
            .map_err(Blocked::UserMax)
    }
}

impl Scheduler {
    /// No queue's limits apply to borrowed room, but its user's maximum does.
    pub(super) fn may_borrow(&self, key: AskKey) -> bool {
        let books = &self.state.books;
        !books.settings.caps_users() || self.with_claim(key, |it| books.check_user_cap(it)).is_ok()
    }

    /// Follows a fall in what is charged to an application: its user may have more in any leaf.
    #[cold]
    pub(super) fn wake_capped_user(&mut self, app: AppKey) {
        let books = &self.state.books;
        let tenants = &books.tenants_of[&books.tenants[books.apps[app].tenant].user];
        let leaves = tenants.iter().map(|&tenant| books.tenants[tenant].queue);
        self.state.dirty.woken.extend(leaves);
        let is_theirs = |&ask: &AskKey| {
            let app = self.state.asks.get(ask).map(|ask| &books.apps[ask.app]);
            app.is_none_or(|app| tenants.contains(&app.tenant))
        };
        let borrowers: Vec<_> = self.state.capped_borrowers.extract_if(.., is_theirs).collect();
        self.wake_borrowers(borrowers);
    }

    pub(super) fn wake_borrowers(&mut self, asks: impl IntoIterator<Item = AskKey>) {
        for ask in asks {
            if self.state.asks.get(ask).is_some() {
                self.stop_watching(ask);
            }
        }
    }
}
