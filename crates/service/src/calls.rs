//! The engine's calls that are passed on as they are, by the right that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast::Receiver;
use warpline_config::Config;
use warpline_core::{
    AllocateReply, AllocateRequest, AppId, AppRecord, AppView, AttemptId, AttributeChange,
    Attributes, ClusterView, ContainerId, ContainerView, Exit, Explanation, Forecast, HoldView,
    Label, Millis, NodeView, Outcome, RegisterReply, Registration, ResourceTypes, Resources,
    RunRecord, User,
};
use warpline_engine::Stats;
use warpline_node::{Attachment, Log, Stream};
use warpline_reservation::{Metrics, ReservationId};
use warpline_store::{Batch, Store, StoreError};

use crate::{
    Active, AppDetail, Caller, Candidate, ClusterSnapshot, ConfigVersion, Decommission, DryRun,
    Event, Heartbeat, LabelChange, NodeOrder, NodeRegistration, Reloaded, Result, Signal,
    Utilisation,
};

/// Each is the method of `Engine` with its name, which has the documentation. A caller's first passes the check in brackets.
macro_rules! pass_on {
    ($(fn $name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)?;)*) => {
        impl Active {$(
            pub fn $name(&self, $($arg: $type),*) $(-> $out)? {
                self.engine.$name($($arg),*)
            }
        )*}
    };
    ($(async fn $name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)?;)*) => {
        impl Active {$(
            pub async fn $name(&self, $($arg: $type),*) $(-> $out)? {
                self.engine.$name($($arg),*).await
            }
        )*}
    };
    ($([$($check:tt)*] async fn $name:ident($($arg:ident: $type:ty),*) -> $out:ty;)*) => {
        impl Caller {$(
            pub async fn $name(&self, $($arg: $type),*) -> Result<$out> {
                self.$($check)*?;
                self.engine.$name($($arg),*).await
            }
        )*}
    };
}

// What is open to whoever may connect; and the calls of nodes and masters, whose protocols have proofs of their own.
pass_on! {
    fn config() -> Arc<Config>;
    fn cluster_timestamp() -> u64;
    fn max_allocation() -> Resources;
    fn is_recovering() -> bool;
    fn stats() -> Stats;
    fn subscribe() -> Receiver<Event>;
    fn new_app_id() -> AppId;
    fn new_reservation_id() -> ReservationId;
    fn store() -> &Store;
    fn submitted(id: AppId) -> Option<warpline_engine::Submitted>;
    fn embedded_node() -> Option<&str>;
    fn log(container: ContainerId, stream: Stream) -> Log;
    fn log_path(container: ContainerId, stream: Stream) -> PathBuf;
    fn gpus_of(container: ContainerId) -> Result<Vec<String>>;
    fn attachment(app: AppId) -> Attachment;
    fn heartbeat(node: &str, beat: Heartbeat) -> Result<NodeOrder>;
    fn last_heartbeat(node: &str) -> Option<Millis>;
    fn is_overdue(node: &str) -> bool;
    fn utilisation(node: &str) -> Option<Utilisation>;
}

pass_on! {
    async fn failed() -> StoreError;
    async fn write(batch: Batch) -> Result<()>;
    async fn note_gpus(container: ContainerId, gpus: &[u64]) -> Result<()>;
    async fn user(name: &str) -> User;
    async fn snapshot() -> Result<Arc<ClusterSnapshot>>;
    async fn cluster() -> Result<ClusterView>;
    async fn node(id: String) -> Result<Arc<NodeView>>;
    async fn has_node_at(host: String, addresses: Vec<IpAddr>) -> Result<bool>;
    async fn node_work(id: String) -> Result<(Vec<ContainerView>, Vec<HoldView>)>;
    async fn endangered_bookings() -> Result<Vec<ReservationId>>;
    async fn forecast(patience: Duration) -> Arc<Forecast>;
    async fn labels() -> Result<Vec<Label>>;
    async fn assigned_labels() -> Result<Vec<(String, String)>>;
    async fn app(id: AppId) -> Result<AppDetail>;
    async fn command(app: &AppDetail) -> Result<Vec<String>>;
    async fn runs(id: AppId, from: u32, limit: usize) -> Result<Vec<RunRecord>>;
    async fn ended_attempts(attempts: Vec<AttemptId>) -> Result<Vec<AttemptId>>;
    async fn runs_in(containers: Vec<ContainerId>) -> Result<Vec<RunRecord>>;
    async fn explain(id: AppId) -> Result<Vec<Explanation>>;
    async fn foresee(app: &mut AppView, patience: Duration);
    async fn foresee_all(apps: &mut [AppView]);
    async fn reservation_metrics() -> Result<BTreeMap<Arc<str>, Metrics>>;
    async fn register_node(registration: NodeRegistration) -> Result<Resources>;
    async fn unregister_node(id: String) -> Result<()>;
    async fn set_own_label(node: String, label: String) -> Result<()>;
    async fn set_own_attributes(node: String, attributes: Attributes) -> Result<()>;
    async fn container_launched(id: ContainerId);
    async fn container_finished(ended: Millis, id: ContainerId, exit: Exit);
    async fn register_master(id: AttemptId, registration: Registration) -> Result<RegisterReply>;
    async fn allocate(id: AttemptId, request: AllocateRequest) -> Result<Arc<AllocateReply>>;
    async fn finish_master(id: AttemptId, outcome: Outcome, diagnostics: String, tracking_url: Option<String>) -> Result<()>;
}

pass_on! {
    [require_modify(id).await] async fn kill(id: AppId, diagnostics: String) -> ();
    [require_modify(id).await] async fn set_priority(id: AppId, priority: i32) -> i32;
    [require_modify(id).await] async fn set_expiry(id: AppId, at: Millis) -> Millis;
    [require_modify(id.app).await] async fn fail_attempt(id: AttemptId, diagnostics: String) -> ();
    [require_modify(id.app()).await] async fn signal(id: ContainerId, signal: Signal) -> ();
    [require_view(id).await] async fn containers(id: AppId) -> Vec<ContainerView>;
    [require_admin()] async fn drain_node(id: String, timeout: Option<Duration>) -> ();
    [require_admin()] async fn cancel_drain(id: String) -> ();
    [require_admin()] async fn resize_node(id: String, capacity: Resources, timeout: Option<Duration>) -> ();
    [require_admin()] async fn apply_node_sizes() -> ();
    [require_admin()] async fn change_attributes(how: AttributeChange, hosts: Vec<(String, Attributes)>) -> ();
    [require_admin()] async fn refresh_nodes(how: Decommission) -> ();
    [require_admin()] async fn change_labels(changes: Vec<LabelChange>) -> ();
    [require_admin()] async fn dry_run(candidate: Candidate) -> DryRun;
    [require_admin()] async fn config_versions() -> Vec<ConfigVersion>;
    [require_admin()] async fn config_version(number: u64) -> ConfigVersion;
    [require_admin()] async fn verify_state() -> warpline_engine::StateReport;
    [require_proven_admin()] async fn back_up_state() -> std::fs::File;
}

impl Active {
    /// A reload may add types, so take them afresh for each call.
    pub fn types(&self) -> Arc<ResourceTypes> {
        Arc::clone(&self.config().cluster.types)
    }

    /// For a launcher that enforces a time limit.
    pub async fn signal_overdue(&self, id: ContainerId, signal: Signal) -> Result<()> {
        self.engine.signal(id, signal).await
    }

    /// For whoever may signal the process. The engine logs the outcome.
    pub async fn reload_on_signal(&self) {
        let _ = self.engine.reload(Candidate::Disk, "SIGHUP".into()).await;
    }
}

impl Caller {
    /// In one step, so that none of them starts in the room of another. Returns the outcome for each.
    pub async fn kill_all(&self, apps: Vec<(AppId, String)>) -> Result<Vec<Result<()>>> {
        let (mut verdicts, mut allowed) = (Vec::new(), Vec::new());
        for (id, diagnostics) in apps {
            verdicts.push(self.require_modify(id).await.map(|()| allowed.push((id, diagnostics))));
        }
        Ok(after_verdicts(verdicts, self.engine.kill_all(allowed).await?))
    }

    /// The diagnostics of an application that the caller kills over HTTP.
    pub fn killed_by(&self, id: AppId, note: Option<String>) -> String {
        let note = note
            .filter(|note| !note.trim().is_empty())
            .map_or(String::new(), |note| format!(": {note}"));
        format!("Application {id} was killed by user {}{note}", self.user.name)
    }

    /// Returns the full name of the queue that it is now in.
    pub async fn move_app(&self, id: AppId, queue: String) -> Result<Arc<str>> {
        self.require_modify(id).await?;
        self.engine.move_app(id, (!self.admin).then(|| self.user.clone()), queue).await
    }

    /// The queues to which they could move it now.
    pub async fn move_targets(&self, id: AppId) -> Result<BTreeSet<Arc<str>>> {
        self.require_modify(id).await?;
        self.engine.move_targets(id, (!self.admin).then(|| self.user.clone())).await
    }

    pub async fn reload(&self, candidate: Candidate) -> Result<Reloaded> {
        self.require_admin()?;
        self.engine.reload(candidate, self.user.name.clone()).await
    }

    pub fn forget_lookups(&self) -> Result<()> {
        self.require_admin().map(|()| self.engine.forget_lookups())
    }

    /// Every stored application that has ended, the last to end first, from just past `before`. The iterator reads the disk.
    pub fn history(
        &self,
        before: Option<(Millis, AppId)>,
    ) -> Result<impl Iterator<Item = Result<AppRecord>> + Send + use<>> {
        self.require_admin().map(|()| self.engine.history(before))
    }
}

/// Each refusal, or else the next of the outcomes of what was allowed.
pub(crate) fn after_verdicts(
    verdicts: Vec<Result<()>>,
    outcomes: Vec<Result<()>>,
) -> Vec<Result<()>> {
    let mut outcomes = outcomes.into_iter();
    verdicts
        .into_iter()
        .map(|it| it.and_then(|()| outcomes.next().expect("one for each")))
        .collect()
}
