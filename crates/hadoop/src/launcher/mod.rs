//! Starts masters and runs on NodeManagers. They are stopped by the replies to heartbeats.

mod description;
mod script;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use warpline_core::{ContainerId, Exit, ExitReason, NodeInfo, Role};
use warpline_service::RemoteOutput;
use warpline_service::{Launch, Launcher, lock, now};

use crate::context::Context;
use crate::java::simple_name;
use crate::messages::{Resource, SerializedException, StartReply, StartRequest, StartRequests};
use crate::rpc::client::{CallError, Client};
use crate::runs::RemoteRuns;
use crate::security::Grantee;
use description::Description;

pub(crate) use description::{acls, master_context};

const PROTOCOL: &str = "yarn.api.ContainerManagementProtocolPB";
/// A NodeManager has 20 handlers by default, and masters need some of them.
const CALLS_PER_NODE: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// For a node that has also missed its heartbeats.
const OVERDUE_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// For how long a launch that may yet succeed is tried again.
const PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One for each node, so that a node that does not answer holds up only its own launches.
pub(crate) struct NodeLauncher {
    this: Weak<Self>,
    context: Arc<Context>,
    runs: RemoteRuns,
    calls: Semaphore,
    /// Those that are still wanted and have not started.
    starting: Mutex<BTreeSet<ContainerId>>,
}

enum Failure {
    /// No answer, so the node may or may not have started it.
    Unreachable(String),
    /// A node that has only just registered does not yet know our keys.
    NotReady(String),
    Refused(String),
}

impl Launcher for NodeLauncher {
    fn launch(&self, launch: Launch) {
        lock(&self.starting).insert(launch.container.id);
        let this = self.this.upgrade().expect("it is being called");
        self.context.active.spawn(async move { this.see_through(launch).await });
    }

    fn stop(&self, container: ContainerId, _: &Arc<NodeInfo>) {
        self.forget(container);
    }

    fn forget(&self, container: ContainerId) {
        lock(&self.starting).remove(&container);
        if self.runs.contains(container) {
            self.context.active.spawn(self.runs.clone().release(container));
        }
    }
}

impl NodeLauncher {
    pub(crate) fn new(context: &Arc<Context>, runs: &RemoteRuns) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            context: Arc::clone(context),
            runs: runs.clone(),
            calls: Semaphore::new(CALLS_PER_NODE),
            starting: Mutex::default(),
        })
    }

    async fn see_through(&self, launch: Launch) {
        let (active, id, node) =
            (&self.context.active, launch.container.id, &launch.container.node);
        if matches!(launch.container.role, Role::Run(_)) {
            self.runs.watch(id, node, &launch.app.user.name, launch.time_limit());
        }
        let outcome = self.start(&launch).await;
        let is_wanted = lock(&self.starting).remove(&id);
        let (reason, cause) = match outcome {
            Ok(()) if is_wanted => return active.container_launched(id).await,
            Ok(()) => return self.runs.clone().release(id).await,
            // The work is not to blame for a node that has also stopped heartbeating.
            Err(Failure::Unreachable(cause)) if self.is_overdue(&launch) => {
                (ExitReason::Lost, cause)
            }
            Err(
                Failure::Unreachable(cause) | Failure::NotReady(cause) | Failure::Refused(cause),
            ) => (ExitReason::LaunchFailed, cause),
        };
        self.runs.remove(id);
        let diagnostics = format!("could not be started on {}: {cause}", node.id);
        tracing::warn!("{id} {diagnostics}");
        active
            .container_finished(now(), id, Exit::because(reason).with_diagnostics(diagnostics))
            .await;
    }

    fn is_overdue(&self, launch: &Launch) -> bool {
        self.context.active.is_overdue(&launch.container.node.id)
    }

    async fn until_overdue(&self, launch: &Launch) {
        sleep(OVERDUE_CONNECT_TIMEOUT).await;
        while !self.is_overdue(launch) {
            sleep(LONGEST_PAUSE).await;
        }
    }

    /// Also `Ok` if the container is no longer wanted.
    async fn start(&self, launch: &Launch) -> Result<(), Failure> {
        let description = match launch.container.role {
            Role::Run(_) => {
                let gpus = self.runs.take_gpus(&launch.container).await;
                gpus.map(|gpus| Description::of_run(launch, &self.context, gpus))
            }
            Role::Master | Role::Task => Description::of_master(launch, &self.context),
        };
        let description = description.map_err(Failure::Refused)?;
        if let Some(secure) = &self.context.secure {
            secure.renewer.until_ready(launch.container.id.app(), &launch.container.node.id).await;
        }
        let (deadline, mut pause) = (Instant::now() + PATIENCE, FIRST_PAUSE);
        loop {
            let turn = self.calls.acquire().await;
            if !lock(&self.starting).contains(&launch.container.id) {
                return Ok(());
            }
            match self.call(launch, &description).await {
                Err(failure @ Failure::Unreachable(_)) if self.is_overdue(launch) => {
                    return Err(failure);
                }
                Err(Failure::Unreachable(_) | Failure::NotReady(_))
                    if Instant::now() < deadline => {}
                outcome => return outcome,
            }
            drop(turn);
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn call(&self, launch: &Launch, description: &Description) -> Result<(), Failure> {
        let (container, user) = (&launch.container, &launch.app.user.name);
        let (node_token, request) = {
            let (config, keys) = (self.context.active.config(), self.context.keys.get());
            let grantee =
                Grantee::new(&self.context.active, user, description.log_aggregation.as_deref());
            let size = Resource::of(&container.size, &config.cluster.types);
            let token = keys.container_token(container, size, &grantee);
            let requests = vec![StartRequest { context: description.context.clone(), token }];
            (
                keys.node_token(container.id.attempt, &container.node.id, user),
                StartRequests { requests },
            )
        };
        let connecting = async {
            let offer = Client::negotiate(&container.node.id, PROTOCOL).await?;
            offer.with_token(&node_token, &self.context.active.config().security().protection).await
        };
        // Until the request is sent, giving up cannot lead to a second start.
        let mut client = tokio::select! {
            client = within(CONNECT_TIMEOUT, connecting) => client?,
            () = self.until_overdue(launch) => return Err(Failure::Unreachable("it has missed its heartbeats".into())),
        };
        let reply: StartReply =
            within(CALL_TIMEOUT, client.call("startContainers", &request)).await?;
        match reply.failures.into_iter().next().map(|failure| failure.exception) {
            None => Ok(()),
            // An earlier try did arrive, though its reply did not.
            Some(refusal) if refusal.message.contains("relaunch the same container") => Ok(()),
            Some(SerializedException { class, message }) => Err(thrown(&class, &message)),
        }
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, CallError>>,
) -> Result<T, Failure> {
    match timeout(limit, call).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(CallError::Thrown { class, message })) => Err(thrown(&class, &message)),
        Ok(Err(CallError::Distrusted(cause))) => Err(Failure::Refused(cause)),
        Ok(Err(error)) => Err(Failure::Unreachable(error.to_string())),
        Err(_) => Err(Failure::Unreachable(format!("no answer in {} s", limit.as_secs()))),
    }
}

fn thrown(class: &str, message: &str) -> Failure {
    let name = simple_name(class);
    let message = message.split("\n\tat ").next().unwrap_or(message);
    let cause = format!("{name}: {:.2000}", message.trim());
    match name {
        "InvalidToken" | "InvalidContainerException" | "NMNotYetReadyException" => {
            Failure::NotReady(cause)
        }
        _ => Failure::Refused(cause),
    }
}
