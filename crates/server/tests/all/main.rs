//! A whole server in the test's own process, reached over both HTTP and Hadoop's RPC.

mod agreement;
mod shortest_first;

use prost::Message;
use serde_json::{Value, json};
use tempfile::TempDir;
use warpline_config::{Config, Source, property_file};
use warpline_core::AppId;
use warpline_hadoop::messages::CLIENT_PROTOCOL;
use warpline_hadoop::{Addresses, CallError, Client};
use warpline_server::{Options, Server};

const SITE: &str = "yarn.resourcemanager.address=127.0.0.1:0 yarn.resourcemanager.scheduler.address=127.0.0.1:0
    yarn.resourcemanager.resource-tracker.address=127.0.0.1:0 yarn.resourcemanager.admin.address=127.0.0.1:0
    yarn.acl.enable=true yarn.admin.acl=ada yarn.webapp.filter-entity-list-by-user=true
    yarn.node-labels.enabled=true yarn.web-proxy.address=proxy.example:9046";
const QUEUES: &str = "queues=a,b acl_administer_queue=ada acl_submit_applications=ada a.capacity=75 b.capacity=25
    b.maximum-capacity=50 b.acl_submit_applications=bob a.user-limit-factor=9 accessible-node-labels.gpu.capacity=100
    a.accessible-node-labels.gpu.capacity=100 a.accessible-node-labels.gpu.maximum-am-resource-percent=0.7";

/// In simple mode, with `ada` as its administrator.
struct Rig {
    url: String,
    ports: Addresses,
    http: reqwest::Client,
    _folder: TempDir,
}

impl Rig {
    async fn start(adjust: impl FnOnce(&mut Options)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (file, prefix, properties) in [
            ("yarn-site.xml", "", SITE),
            ("capacity-scheduler.xml", "yarn.scheduler.capacity.root.", QUEUES),
        ] {
            let pairs = properties.split_whitespace().filter_map(|pair| pair.split_once('='));
            std::fs::write(folder.path().join(file), property_file(prefix, pairs)).unwrap();
        }
        let config = Config::load(&Source::HadoopDir(folder.path().into())).unwrap();
        let mut options = Options::new(config, folder.path().join("data"));
        options.listen = Some("127.0.0.1:0".into());
        adjust(&mut options);
        let server = Server::start(options).await.unwrap();
        let (url, ports) = (server.url(), server.rpc_addresses().unwrap());
        tokio::spawn(server.run());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { url, ports, http, _folder: folder }
    }

    async fn text(&self, user: &str, path: &str) -> String {
        let request = self.http.get(format!("{}{path}", self.url)).query(&[("user.name", user)]);
        request.send().await.unwrap().text().await.unwrap()
    }

    async fn get(&self, user: &str, path: &str) -> Value {
        serde_json::from_str(&self.text(user, path).await).unwrap()
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let request = self.http.post(format!("{}{path}?user.name=ada", self.url)).json(&body);
        request.send().await.unwrap().json().await.unwrap_or_default()
    }

    async fn call<R: Message + Default>(
        &self,
        user: &str,
        method: &str,
        request: &impl Message,
    ) -> Result<R, CallError> {
        Client::connect(self.ports.client, CLIENT_PROTOCOL, user, None)
            .await?
            .call(method, request)
            .await
    }

    async fn add_node(&self, id: &str, slots: u64, label: Option<&str>) {
        let resources = json!({ "memory-mb": 1024 * slots, "vcores": slots });
        self.post("/api/v1/nodes", json!({ "id": id, "resources": resources, "label": label }))
            .await;
    }

    async fn job(&self, queue: &str, count: u32) -> AppId {
        let job = self
            .post("/api/v1/jobs", json!({ "command": ["true"], "queue": queue, "count": count }))
            .await;
        job["id"].as_str().unwrap_or_else(|| panic!("{job}")).parse().unwrap()
    }
}
