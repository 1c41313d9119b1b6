//! Whether this server is the active one. That can change any number of times while the process lives.

use std::sync::Arc;

use tokio::sync::watch;

use crate::Active;

/// The handle that front ends keep. It begins as a standby, and clones share it.
#[derive(Clone, Default)]
pub struct Service(watch::Sender<Option<Arc<Active>>>);

impl Service {
    /// `None` on a standby.
    pub fn active(&self) -> Option<Arc<Active>> {
        self.0.borrow().clone()
    }

    pub async fn until_active(&self) -> Arc<Active> {
        let mut role = self.0.subscribe();
        let active = role.wait_for(Option::is_some).await.ok().and_then(|active| active.clone());
        active.expect("we hold the sender")
    }

    /// Lets callers into a life to which the front ends have attached their parts. Any earlier one ends.
    pub async fn activate(&self, active: Arc<Active>) {
        self.stand_by().await;
        self.0.send_replace(Some(active));
    }

    /// Ends the active life, if there is one. On return its engine has left the store, which stays open.
    pub async fn stand_by(&self) {
        if let Some(active) = self.0.send_replace(None) {
            active.end().await;
        }
    }
}
