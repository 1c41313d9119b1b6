//! Connects the embedded node to the scheduler.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustix::process::Signal as UnixSignal;
use warpline_config::{Config, NodeConfig, NodeResource};
use warpline_core::{
    AppId, AppKind, ContainerId, Exit, ExitReason, Millis, NodeInfo, NodeKind, NodeSpec,
    ReportedContainer, ResourceTypes, Resources, RunState, VCORES,
};
use warpline_node as node;
use warpline_node::{
    Attachment, Capacity, Cause, DevicePool, Log, Node, RunId, RunSpec, Settings, Stream,
};

use crate::error::Result;
use crate::link::Order;
use crate::parts::Embedded;
use crate::state::{Command, State};
use crate::{Engine, EngineError, Launch, Launcher, Signal};

pub(crate) fn embedded_id(config: &NodeConfig) -> String {
    config.name.clone().unwrap_or_else(node::host_name)
}

pub(crate) fn run_id(container: ContainerId) -> RunId {
    RunId { app: container.app().to_string(), name: container.to_string() }
}

fn capacity(config: &NodeConfig, types: &ResourceTypes) -> Resources {
    let machine = node::machine_size();
    let memory = config.memory_mb.unwrap_or(machine.memory_mb);
    let mut capacity = Resources::new(memory, config.vcores.unwrap_or(machine.vcores.into()));
    for resource in &config.resources {
        if let Some(index) = types.index(&resource.name) {
            capacity.set(index, resource.amount);
        }
    }
    capacity
}

fn room(config: &NodeConfig, capacity: &Resources) -> Capacity {
    let pools = config.resources.iter().filter(|resource| !resource.devices.is_empty());
    let devices = pools.filter_map(|resource| {
        let (variable, ids) = (resource.variable.clone()?, resource.devices.clone());
        Some(DevicePool { resource: resource.name.clone(), variable, ids })
    });
    Capacity { memory_mb: capacity.memory(), devices: devices.collect() }
}

impl Launcher for Embedded {
    fn launch(&self, launch: Launch) {
        let (container, spec) = (&launch.container, &launch.spec);
        let mut run =
            RunSpec::new(run_id(container.id), spec.commands.clone(), container.size.memory());
        run.env = self.env.clone();
        run.env.extend(spec.env.clone());
        run.cwd = spec.cwd.clone();
        run.inheritance = spec.inheritance.clone();
        run.inheritance.limits.entry("nofile".into()).or_insert_with(node::raise_file_limit);
        run.max_output = self.max_output.load(Ordering::Relaxed);
        run.time_limit = launch.time_limit().map(Duration::from_millis);
        run.try_number = launch.try_number;
        if self.switch_account.load(Ordering::Relaxed) {
            run.account = node::account_for(&launch.app.user.name);
        }
        let types = self.types.load();
        let custom = container.size.iter().filter(|&(index, _)| index > VCORES);
        run.devices = custom.map(|(index, amount)| (types.name(index).into(), amount)).collect();
        run.vcores = container.size.vcores();
        run.max_processes = Some(self.max_processes.load(Ordering::Relaxed)).filter(|&it| it > 0);
        run.script = spec.texts.script.as_deref().map(String::from);
        (run.output_files, run.inheritance.merges_output) = launch.outputs();
        run.env.extend(launch.variables().into_iter().map(|(name, value)| (name.into(), value)));
        if run.devices.iter().any(|(name, &amount)| NodeResource::is_gpu(name) && amount > 0) {
            // Left to itself CUDA numbers the cards by speed, and not as the driver's tools do.
            run.env.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
        }
        if launch.run().is_none() {
            prepare_master(&launch, &mut run);
        }
        self.node.start(run);
    }

    fn stop(&self, container: ContainerId, _node: &Arc<NodeInfo>) {
        self.node.stop(&run_id(container));
    }

    fn forget(&self, container: ContainerId) {
        self.node.forget(&run_id(container));
    }

    fn signal(&self, container: ContainerId, signal: Signal) {
        let signal = match signal {
            Signal::ThreadDump => UnixSignal::QUIT,
            Signal::Terminate => UnixSignal::TERM,
            Signal::Kill => UnixSignal::KILL,
        };
        self.node.signal(&run_id(container), signal.as_raw());
    }
}

/// A master's command is shell text, with YARN's placeholders.
fn prepare_master(launch: &Launch, run: &mut RunSpec) {
    let script = run.command.join(" ");
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
    let named =
        script.split("<LOG_DIR>/").skip(1).filter_map(|rest| rest.split(|c| !is_in_name(c)).next());
    run.log_files = Some(named.map(String::from).collect());
    let script = script.replace("<LOG_DIR>", "\"$LOG_DIRS\"").replace("<CPS>", ":");
    run.command = vec!["sh".into(), "-c".into(), script];
    run.env.insert("CONTAINER_ID".into(), launch.container.id.to_string());
}

impl Engine {
    /// Where the embedded node keeps a container's output.
    pub fn log_path(&self, container: ContainerId, stream: Stream) -> PathBuf {
        self.shared.logs.path(&run_id(container), stream)
    }

    /// The output of a container on the embedded node, or the copy of a run's that is elsewhere.
    pub fn log(&self, container: ContainerId, stream: Stream) -> Log {
        self.shared.logs.log(&run_id(container), stream)
    }

    /// Makes it, if it is not there. It goes when the application leaves the history.
    pub fn log_folder(&self, app: AppId) -> io::Result<PathBuf> {
        self.shared.logs.create_folder(&app.to_string())
    }

    pub fn attachment(&self, app: AppId) -> Attachment {
        self.shared.logs.attachment(&app.to_string())
    }
}

fn exit_of(exit: node::Exit) -> Exit {
    let mut ours = match exit.cause {
        Cause::TimeLimit => Exit::because(ExitReason::TimeLimit),
        Cause::MemoryLimit => Exit::because(ExitReason::MemoryLimit),
        Cause::CannotStart => Exit::because(ExitReason::LaunchFailed),
        Cause::Stopped => Exit::because(ExitReason::Killed),
        Cause::NeverStarted => Exit::because(ExitReason::Lost),
        // A run that was lost may have done its work. That is a failure, and not one of the
        // losses after which a run starts again unasked.
        Cause::Finished | Cause::Lost => Exit::code(Exit::because(ExitReason::Lost).code),
    };
    ours.code = exit.code.filter(|_| exit.cause != Cause::Lost).unwrap_or(ours.code);
    if exit.diagnostics.is_empty() { ours } else { ours.with_diagnostics(exit.diagnostics) }
}

impl State {
    pub(crate) fn start_embedded_node(&mut self, env: BTreeMap<String, String>) -> Result<()> {
        let config = self.shared.config.load_full();
        let Some(node_config) = &config.node else { return Ok(()) };
        let failed = |error| EngineError::io("start the embedded node")(error);
        let types = Arc::clone(self.scheduler.types());
        let room = room(node_config, &capacity(node_config, &types));
        let mut settings = Settings::new(&self.shared.data_dir, room).map_err(failed)?;
        settings.grace = node_config.kill_grace;
        settings.enforce_memory = node_config.enforce_memory;

        let containers = self.left_on_embedded_node();
        let expected = containers.iter().map(|container| run_id(container.id)).collect();
        let commands = self.shared.commands.clone();
        let tell =
            move |event| drop(commands.send(Command::new(|state| state.hear_embedded(event))));
        let node = Node::open(settings, expected, tell).map_err(failed)?;
        let (types, max_output) = (ArcSwap::new(types), config.history.max_output.into());
        let switch_account = node_config.switch_account.into();
        let max_processes = node_config.max_processes.unwrap_or(0).into();
        self.nodes.embedded = Some(Arc::new(Embedded {
            node,
            env,
            types,
            switch_account,
            max_output,
            max_processes,
        }));
        self.register_embedded(&config, containers)
    }

    pub(super) fn rejoin_embedded_node(&mut self) -> Result<()> {
        self.register_embedded(&self.shared.config.load_full(), Vec::new())
    }

    fn register_embedded(
        &mut self,
        config: &Config,
        containers: Vec<ReportedContainer>,
    ) -> Result<()> {
        let (Some(node), Some(id)) = (&config.node, &self.shared.embedded_node) else {
            return Ok(());
        };
        let mut spec = NodeSpec::new(id, capacity(node, self.scheduler.types()));
        spec.info.version = env!("CARGO_PKG_VERSION").into();
        spec.info.awaits_acknowledgement = true;
        (spec.info.kind, spec.kill_grace) =
            (NodeKind::Embedded, node.kill_grace.as_millis() as Millis);
        (spec.containers, spec.attributes) = (containers, node.attributes.clone());
        let launcher = self.nodes.embedded.clone().map(|node| node as Arc<dyn Launcher>);
        self.register(spec, launcher, None, None).map(drop)
    }

    /// The runs and masters that the store has as live, and on no other node. The embedded node's
    /// name may have changed, with the machine's.
    fn left_on_embedded_node(&self) -> Vec<ReportedContainer> {
        let mut containers = Vec::new();
        let mut add = |id, node: &str, size: &Resources, started| {
            if !self.nodes.roster.registered.contains_key(node) {
                let mut container = ReportedContainer::new(id, size.clone());
                container.started = started;
                containers.push(container);
            }
        };
        for record in self.apps.keys().filter_map(|&id| self.scheduler.app_record(id)) {
            match (&record.spec.kind, record.attempts.last()) {
                (AppKind::Job(job), _) => (self.scheduler.runs(record.id).iter())
                    .filter(|run| run.state == RunState::Running)
                    .for_each(|run| add(run.container, &run.node, &job.size, run.started)),
                (AppKind::Managed { master: size, .. }, Some(attempt)) => (attempt.master.iter())
                    .filter(|master| master.exit.is_none())
                    .for_each(|master| {
                        let asked = attempt.first_ask.unwrap_or(attempt.started);
                        let granted = asked + attempt.first_container_delay.unwrap_or(0);
                        add(master.container, &master.node, size, granted)
                    }),
                _ => {}
            }
        }
        containers.sort_by_key(|container| container.id);
        containers
    }

    fn hear_embedded(&mut self, event: node::Event) {
        let id = self.shared.embedded_node.as_deref();
        let Some(node) = id.and_then(|id| self.nodes.by_id.get(id)) else { return };
        match event {
            node::Event::Started { id, .. } => {
                if let Ok(container) = id.name.parse() {
                    // If it has been stopped meanwhile, that order is on its way.
                    let _ = self.scheduler.container_launched(self.now, container);
                }
            }
            node::Event::Exited(exit) => {
                let (ended, Ok(id)) = (exit.ended_at_ms, exit.id.name.parse()) else { return };
                if self.scheduler.container_finished_at(self.now, ended, id, exit_of(exit)).is_err()
                {
                    self.outgoing.order(&node.link, Order::Forget(id));
                }
            }
        }
    }

    /// Follows a reload. Turning the node on or off, and renaming it, take a restart.
    pub(crate) fn reconfigure_embedded_node(&mut self, before: &Config) {
        let (shared, types) = (Arc::clone(&self.shared), Arc::clone(self.scheduler.types()));
        let config = shared.config.load();
        let (Some(embedded), Some(id), Some(node)) =
            (&self.nodes.embedded, &shared.embedded_node, &config.node)
        else {
            return;
        };
        let size = capacity(node, &types);
        if before.node.as_ref().is_none_or(|node| capacity(node, &types) != size) {
            // It is refused only while the node is decommissioned.
            let _ = self.scheduler.resize_node(self.now, id, size.clone());
        }
        let _ = self.scheduler.set_own_attributes(self.now, id, node.attributes.clone());
        let _ = self.scheduler.set_kill_grace(id, node.kill_grace.as_millis() as Millis);
        embedded.types.store(types);
        embedded.max_output.store(config.history.max_output, Ordering::Relaxed);
        embedded.max_processes.store(node.max_processes.unwrap_or(0), Ordering::Relaxed);
        embedded.node.enforce(node.kill_grace, node.enforce_memory);
        embedded.switch_account.store(node.switch_account, Ordering::Relaxed);
        let size = self.scheduler.node_view(id).map_or(size, |view| view.capacity.clone());
        self.fit_embedded_node(&size);
    }

    pub(super) fn fit_embedded_node(&self, capacity: &Resources) {
        if let (Some(embedded), Some(config)) =
            (&self.nodes.embedded, &self.shared.config.load().node)
        {
            embedded.node.resize(room(config, capacity));
        }
    }
}
