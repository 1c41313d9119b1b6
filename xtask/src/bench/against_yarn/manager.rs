//! A manager's process, and what the kernel says that it uses.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, Response};
use serde_json::Value;
use tempfile::TempDir;
use warpline_kerberos::Login;

use super::set_up::SetUp;
use crate::conformance::process::{Process, cpu_seconds, wait_until};
use crate::conformance::site::Setup;
use crate::conformance::tools::Tools;
use crate::workspace::{self, free_ports};

const HADOOP_MANAGER: &str = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager";
const START_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(super) struct Ports {
    pub(super) client: String,
    pub(super) scheduler: String,
    pub(super) tracker: String,
    /// Under Kerberos: that of the nodes, and that of the manager, which the clients use too.
    pub(super) logins: Option<[Login; 2]>,
}

pub(super) struct Manager {
    pub(super) set_up: SetUp,
    pub(super) ports: Ports,
    /// From the start of the process until the ports of clients, masters and nodes are all open.
    pub(super) start_seconds: f64,
    process: Process,
    java: Java,
    pub(super) web: String,
    http: Client,
    pub(super) home: TempDir,
}

struct Java {
    program: PathBuf,
    class_path: String,
}

impl Java {
    /// With the JVM's own choice of compiler and collector.
    fn command(&self, heap: &str, main: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args([
            heap,
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "-cp",
            &self.class_path,
            main,
        ]);
        command
    }
}

impl Manager {
    pub(super) fn start(set_up: SetUp, tools: &Tools, warpline: &Path) -> Result<Self> {
        Self::start_with(set_up, set_up.configuration(), tools, warpline)
    }

    pub(super) fn start_with(
        set_up: SetUp,
        setup: Setup,
        tools: &Tools,
        warpline: &Path,
    ) -> Result<Self> {
        // The temporary folder may be in memory, where syncing the store would cost nothing.
        let home = tempfile::Builder::new()
            .prefix("bench-")
            .tempdir_in(workspace::root().join("target"))?;
        let parts = [home.path().join("conf"), tools.classes.clone(), tools.jars.join("*")];
        let class_path = parts.map(|part| part.display().to_string()).join(":");
        let java = Java { program: tools.java_home.join("bin/java"), class_path };
        let [client, scheduler, tracker] = free_ports()?.map(|port| format!("127.0.0.1:{port}"));
        let racks = home.path().join("conf/racks").display().to_string();
        let web = setup
            .file("racks", super::full::rack_table())
            .set_core("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping")
            .set_core("net.topology.table.file.name", &racks)
            .set("yarn.resourcemanager.address", &client)
            .set("yarn.resourcemanager.scheduler.address", &scheduler)
            .set("yarn.resourcemanager.resource-tracker.address", &tracker)
            .write(home.path(), &java.class_path)?;
        let mut command = if set_up.is_hadoop() {
            java.command("-Xmx8g", HADOOP_MANAGER)
        } else {
            let mut serve = Command::new(warpline);
            serve.args(["serve", "--hadoop-conf", "conf", "--data-dir", "data"]);
            serve
        };
        let http =
            Client::builder().tls_certs_only([]).no_proxy().timeout(START_PATIENCE).build()?;

        let started = Instant::now();
        let process = Process::start(command.current_dir(&home), &home.path().join("manager.log"))?;
        let ports = Ports { client, scheduler, tracker, logins: None };
        let mut this = Self { set_up, ports, start_seconds: 0.0, process, java, web, http, home };
        for address in [&this.ports.client, &this.ports.scheduler, &this.ports.tracker] {
            while TcpStream::connect(address).is_err() {
                this.process.ensure_running()?;
                ensure!(
                    started.elapsed() < START_PATIENCE,
                    "{set_up} does not listen on {address}"
                );
                sleep((started.elapsed() / 100).max(Duration::from_micros(500)));
            }
        }
        this.start_seconds = started.elapsed().as_secs_f64();
        this.wait_until_empty()?;
        Ok(this)
    }

    /// A command that runs a class of `tests/hadoop/java` as this manager's client.
    pub(super) fn java(&self, main: &str) -> Command {
        let mut command = self.java.command("-Xmx2g", main);
        command.current_dir(&self.home);
        command
    }

    /// Reads all of Warpline's metrics, as Prometheus would. Hadoop is spared this.
    pub(super) fn scrape(&self) -> Result<()> {
        if !self.set_up.is_hadoop() {
            self.get("/metrics")?.bytes()?;
        }
        Ok(())
    }

    /// Waits until the last load's nodes and applications have gone.
    pub(super) fn wait_until_empty(&mut self) -> Result<()> {
        wait_until("the manager to be empty", || {
            self.process.ensure_running()?;
            let Ok(reply) = self.get("/ws/v1/cluster/metrics") else { return Ok(false) };
            // A member that has yet to win the lock answers with a redirect to nowhere.
            let metrics = &reply.json::<Value>().unwrap_or_default()["clusterMetrics"];
            Ok(["activeNodes", "appsRunning", "totalMB"].iter().all(|figure| metrics[figure] == 0))
        })
    }

    fn get(&self, path: &str) -> Result<Response> {
        let request = self.http.get(format!("http://{}{path}", self.web));
        let token = fs::read_to_string(self.home.path().join("data/token"));
        let request =
            token.iter().fold(request, |request, token| request.bearer_auth(token.trim()));
        Ok(request.header("Accept", "application/json, text/plain").send()?.error_for_status()?)
    }

    pub(super) fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.process.id())
    }

    /// A line of its `/proc/PID/status`.
    pub(super) fn megabytes(&self, name: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find(|line| line.starts_with(name));
        let kilobytes = line.and_then(|line| line.split_whitespace().nth(1));
        Ok(kilobytes.with_context(|| format!("no {name}"))?.parse::<f64>()? / 1024.0)
    }

    pub(super) fn last_words(&self) -> String {
        self.process.last_words()
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        let _ = self.process.crash();
    }
}
