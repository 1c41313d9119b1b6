//! The maximum of one user over all queues and labels.

use crate::{AppKey, AskKey, Blocked, Books, Claim, Limit, Resources, Scheduler};

impl Books {
    /// What all partitions have.
    pub(crate) fn cluster_total(&self) -> Resources {
        self.partitions().fold(Resources::ZERO, |sum, partition| &sum + self.total(partition))
    }

    pub(crate) fn check_user_cap(&self, claim: &Claim<'_>) -> Result<(), Blocked> {
        let user = &self.queue_users[claim.queue_user].user;
        let cap = self.settings.cap_of(user, self.types.count(), &self.cluster_total());
        let Some((cap, setting)) = cap else { return Ok(()) };
        let slices = self.queue_users_of[user]
            .iter()
            .flat_map(|&queue_user| self.queue_users[queue_user].slices.iter());
        let used = slices.fold(Resources::ZERO, |sum, slice| &sum + &slice.usage.charged);
        Limit::check(claim.queue, setting, &self.settings.counted(claim.size), &used, &cap)
            .map_err(Blocked::UserMax)
    }
}

impl Scheduler {
    /// No queue's limits apply to borrowed room, but its user's maximum does.
    pub(crate) fn may_borrow(&self, key: AskKey) -> bool {
        let books = &self.state.books;
        !books.settings.caps_users() || self.with_claim(key, |it| books.check_user_cap(it)).is_ok()
    }

    /// Follows a fall in what is charged to an application: its user may have more in any leaf.
    #[cold]
    pub(crate) fn wake_capped_user(&mut self, app: AppKey) {
        let books = &self.state.books;
        let queue_users =
            &books.queue_users_of[&books.queue_users[books.apps[app].queue_user].user];
        let leaves = queue_users.iter().map(|&queue_user| books.queue_users[queue_user].queue);
        self.state.dirty.woken.extend(leaves);
        let is_theirs = |&ask: &AskKey| {
            let app = self.state.asks.get(ask).map(|ask| &books.apps[ask.app]);
            app.is_none_or(|app| queue_users.contains(&app.queue_user))
        };
        let borrowers: Vec<_> = self.state.capped_borrowers.extract_if(.., is_theirs).collect();
        self.wake_borrowers(borrowers);
    }

    pub(crate) fn wake_borrowers(&mut self, asks: impl IntoIterator<Item = AskKey>) {
        for ask in asks {
            if self.state.asks.get(ask).is_some() {
                self.stop_watching(ask);
            }
        }
    }
}
