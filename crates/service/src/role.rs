//! Whether this server is the active one. That can change any number of times while the process lives.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::{Active, Pair};

/// The handle that front ends keep. It begins as a standby, and clones share it.
#[derive(Clone, Default)]
pub struct Service {
    role: watch::Sender<Option<Arc<Active>>>,
    pair: Option<Arc<Pair>>,
    rpc_ports: Arc<std::sync::Mutex<Vec<Arc<crate::RpcActivity>>>>,
}

/// Where a caller is to be served.
pub enum Found {
    Here(Arc<Active>),
    /// At the member with this URL.
    Elsewhere(String),
    Nowhere,
}

impl Service {
    pub fn of_pair(pair: Pair) -> Self {
        Self { pair: Some(Arc::new(pair)), ..Self::default() }
    }

    /// Where an RPC port is to count its calls, for the metrics of the lives that begin from now on.
    pub fn add_rpc_port(&self, port: u16) -> Arc<crate::RpcActivity> {
        let activity = Arc::new(crate::RpcActivity::of_port(port));
        crate::lock(&self.rpc_ports).push(Arc::clone(&activity));
        activity
    }

    /// `None` on a single server.
    pub fn pair(&self) -> Option<&Arc<Pair>> {
        self.pair.as_ref()
    }

    /// Holds a caller for as long as no member is known to be active. Hadoop's clients sleep for
    /// half a minute after a refusal, which is far longer than a failover takes.
    pub async fn find_active(&self, patience: Duration) -> Found {
        let elsewhere = async { Some(self.pair()?.until_elsewhere().await) };
        tokio::select! {
            biased;
            active = self.until_active() => Found::Here(active),
            Some(url) = elsewhere => url.map_or(Found::Nowhere, Found::Elsewhere),
            () = tokio::time::sleep(patience) => Found::Nowhere,
        }
    }

    /// `None` on a standby.
    pub fn active(&self) -> Option<Arc<Active>> {
        self.role.borrow().clone()
    }

    pub async fn until_active(&self) -> Arc<Active> {
        let mut role = self.role.subscribe();
        let active = role.wait_for(Option::is_some).await.ok().and_then(|active| active.clone());
        active.expect("we hold the sender")
    }

    /// Lets callers into a life to which the front ends have attached their parts. Any earlier one ends.
    pub async fn activate(&self, active: Arc<Active>) {
        self.stand_by().await;
        active.attach(crate::lock(&self.rpc_ports).clone());
        self.role.send_replace(Some(active));
    }

    /// Ends the active life, if there is one. On return its engine has left the store, which stays open.
    pub async fn stand_by(&self) {
        if let Some(active) = self.role.send_replace(None) {
            active.end().await;
        }
    }
}
