//! The four ports over real sockets, with an engine behind them. The tests play the nodes and the masters.

mod admin;
mod audit_log;
mod clients;
mod drains;
mod fake_master;
mod fake_node;
mod guards;
mod launches;
mod masters;
mod nodes;
mod runs;
mod secure;
mod tokens;
mod wire;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use tempfile::TempDir;
use warpline_config::{Config, PolicyConfig, Source};
use warpline_core::{AppId, AppKind, AppRecord, AppSpec, Fifo, NodeView, Policy, Resources, User};
use warpline_engine::{Engine, LaunchSpec, Options, open_store};
use warpline_fair::Fair;
use warpline_service::{Active, RemoteOutput, Service};

use crate::client::ClientProtocol;
use crate::context::Context;
use crate::messages::{LaunchContext, Submission, TextEntry};
use crate::rpc::client::CallError;
use crate::{Addresses, RpcServer};
use fake_master::FakeMaster;
use fake_node::FakeNode;

const SLOT: Resources = Resources::new(1024, 1);
const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
const HEARTBEAT_INTERVAL: &str = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms";
const QUEUES: &str = r#"<allocations>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
  <queue name="a"/><queue name="b"/>
</allocations>"#;

/// A manager in a temporary folder, under the fair policy with the queues `a` and `b`.
struct Rig {
    engine: Engine,
    service: Service,
    server: RpcServer,
    folder: TempDir,
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.engine.shutdown();
    }
}

impl Rig {
    async fn new() -> Self {
        Self::with(&[]).await
    }

    /// With these keys in its `yarn-site.xml`.
    async fn with(properties: &[(&str, &str)]) -> Self {
        let folder = configure(properties);
        let service = Service::default();
        let server = listen(&service, &folder).await.unwrap();
        Self { engine: activate(&service, &folder).await, service, server, folder }
    }

    /// Connections end with the life, so nodes and masters must connect again.
    async fn restart(&mut self) {
        self.service.stand_by().await;
        self.engine.shutdown();
        self.engine = activate(&self.service, &self.folder).await;
    }

    fn context(&self) -> Arc<Context> {
        self.service.active().unwrap().part::<Arc<ClientProtocol>>().unwrap().0.clone()
    }

    fn remote(&self) -> Arc<dyn RemoteOutput> {
        self.service.active().unwrap().remote_output().unwrap()
    }

    fn ports(&self) -> Addresses {
        self.server.addresses()
    }

    fn exclude(&self, names: &str) {
        fs::write(self.folder.path().join("exclude"), names).unwrap();
    }

    async fn submit(&self, spec: AppSpec, launch: LaunchSpec) -> AppId {
        let id = self.engine.new_app_id();
        self.engine.submit(id, spec, launch).await.unwrap();
        id
    }

    /// As the client port would, for a master that runs `./master` with `MINE=1`.
    async fn submit_managed(&self, spec: AppSpec) -> AppId {
        let environment = vec![TextEntry { key: "MINE".into(), value: "1".into() }];
        let master =
            LaunchContext { commands: vec!["./master".into()], environment, ..Default::default() };
        let launch = LaunchSpec {
            native: Submission { master: Some(master), ..Default::default() }.encode_to_vec(),
            ..Default::default()
        };
        self.submit(spec, launch).await
    }

    /// A node with this many slots, in one of which a master has started and registered.
    async fn running_app(&self, slots: u64) -> (FakeNode, FakeMaster) {
        let mut node = FakeNode::join(self, slots).await;
        self.submit_managed(managed(SLOT)).await;
        let master = FakeMaster::started_by(self, &node.launched().await).await;
        (node, master)
    }

    async fn record(&self, id: AppId) -> Arc<AppRecord> {
        self.engine.app(id).await.unwrap().view.record
    }

    async fn view_of(&self, node: &FakeNode) -> Arc<NodeView> {
        self.engine.node(node.id.to_string()).await.unwrap()
    }

    /// Also waits until all that was sent before has been dealt with.
    async fn audit(&self) {
        self.engine.check_books().await.unwrap();
    }
}

fn configure(properties: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let exclude = folder.path().join("exclude");
    let mut site = BTreeMap::from([
        ("yarn.resourcemanager.address", "127.0.0.1:0"),
        ("yarn.resourcemanager.scheduler.address", "127.0.0.1:0"),
        ("yarn.resourcemanager.resource-tracker.address", "127.0.0.1:0"),
        ("yarn.resourcemanager.admin.address", "127.0.0.1:0"),
        ("yarn.resourcemanager.scheduler.class", FAIR),
        // Nodes beat only when a test says so, and must not count as overdue.
        (HEARTBEAT_INTERVAL, "60000"),
        ("yarn.resourcemanager.nodes.exclude-path", exclude.to_str().unwrap()),
    ]);
    site.extend(properties.iter().copied());
    let property =
        |(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>");
    let site: String = site.into_iter().map(property).collect();
    write("yarn-site.xml", &format!("<configuration>{site}</configuration>"));
    write("fair-scheduler.xml", QUEUES);
    write("exclude", "");
    folder
}

fn load(folder: &TempDir) -> Config {
    Config::load(&Source::HadoopDir(folder.path().into())).unwrap()
}

async fn listen(service: &Service, folder: &TempDir) -> Result<RpcServer, crate::StartError> {
    RpcServer::start(service, &load(folder).hadoop.unwrap(), Vec::new()).await
}

async fn activate(service: &Service, folder: &TempDir) -> Engine {
    let compose = |config: &Config| -> Box<dyn Policy> {
        match &config.policy {
            PolicyConfig::Fair(settings) => Box::new(Fair::new(settings.clone())),
            _ => Box::new(Fifo),
        }
    };
    let data = folder.path().join("data");
    let engine =
        Engine::start(open_store(&data).unwrap(), Options::new(load(folder), &data, compose))
            .unwrap();
    let active =
        Active::begin(engine.clone(), "http://manager.example:8088".into(), &data).unwrap();
    RpcServer::prepare(&active).await.unwrap();
    service.activate(active).await;
    engine
}

fn app(kind: AppKind) -> AppSpec {
    AppSpec::new(User::new("alice"), kind).in_queue("a")
}

fn managed(master: Resources) -> AppSpec {
    app(AppKind::Managed { master, label: None })
}

/// The last part of the name of the class that a call threw, and its message.
fn thrown<T: Debug>(outcome: Result<T, CallError>) -> (String, String) {
    match outcome {
        Err(CallError::Thrown { class, message }) => {
            (crate::java::simple_name(&class).into(), message)
        }
        other => panic!("nothing was thrown: {other:?}"),
    }
}

async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
