//! A manager and stock NodeManagers on loopback. There is one cluster at a time.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;

use super::process::{self, Process, wait_for, wait_until};
use super::releases::Release;
use super::site::Setup;
use super::tools::{self, JVM_FLAGS};
use super::{Manager, Suite, curl};
use crate::workspace::free_ports;

const NODES: usize = 2;

pub(super) struct Cluster<'a> {
    pub(super) suite: &'a Suite,
    /// The manager's web address, as `host:port`.
    pub(super) web: String,
    pub(super) nodes: Vec<Node>,
    manager: Option<Process>,
    pub(super) class_path: String,
    release: Release,
    /// `None` where a ticket is needed, which curl then shows.
    http: Option<reqwest::blocking::Client>,
    home: TempDir,
}

pub(super) struct Node {
    pub(super) host: String,
    pub(super) id: String,
    pub(super) http_address: String,
    pub(super) ports: [u16; 4],
    pub(super) process: Process,
}

impl<'a> Cluster<'a> {
    /// Returns once every NodeManager has registered.
    pub(super) fn start(suite: &'a Suite, setup: Setup) -> Result<Self> {
        let mut cluster = Self::without_nodes(suite, setup)?;
        cluster.add_nodes(NODES)?;
        Ok(cluster)
    }

    pub(super) fn add_nodes(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let node = self.start_node(self.nodes.len())?;
            self.nodes.push(node);
        }
        self.wait_for_nodes()
    }

    pub(super) fn without_nodes(suite: &'a Suite, setup: Setup) -> Result<Self> {
        let mut cluster = Self::without_manager(suite, setup)?;
        cluster.start_manager(suite.manager())?;
        Ok(cluster)
    }

    pub(super) fn without_manager(suite: &'a Suite, setup: Setup) -> Result<Self> {
        let home = suite.scratch()?;
        let http = crate::rest::http_client().build()?;
        let http = Some(http).filter(|_| !setup.negotiates);
        let release = setup.release.clone().unwrap_or_else(|| suite.tools.reference());
        let jars = [&release.jars].into_iter().chain(&setup.jars).map(|folder| folder.join("*"));
        let class_path =
            [home.path().join("conf"), release.classes.clone()].into_iter().chain(jars);
        let class_path = std::env::join_paths(class_path)?.to_string_lossy().into_owned();
        let web = setup.write(home.path(), &class_path)?;
        Ok(Self { suite, web, nodes: Vec::new(), manager: None, class_path, release, http, home })
    }

    pub(super) fn wait_for_nodes(&mut self) -> Result<()> {
        wait_until("the NodeManagers to register", || {
            self.nodes.iter_mut().try_for_each(|node| node.process.ensure_running())?;
            Ok(self.figure("activeNodes")? == self.nodes.len())
        })
    }

    /// A `warpline.toml` in the cluster's folder takes the place of Hadoop's files.
    pub(super) fn manager_command(&self, which: Manager, data_dir: &str) -> Result<Command> {
        Ok(match which {
            Manager::Warpline => {
                let mut serve = self.warpline()?;
                serve.args(["serve", "--data-dir", data_dir]);
                serve.args(match self.path("warpline.toml").exists() {
                    true => ["--config", "warpline.toml"],
                    false => ["--hadoop-conf", "conf"],
                });
                serve
            }
            Manager::Hadoop => {
                let mut java =
                    self.java("org.apache.hadoop.yarn.server.resourcemanager.ResourceManager");
                // Its client of ZooKeeper logs in by this file, if there is one.
                let jaas = self.path("conf/jaas.conf");
                let option = format!("-Djava.security.auth.login.config={}", jaas.display());
                java.envs(jaas.exists().then_some(("JDK_JAVA_OPTIONS", option)));
                java
            }
        })
    }

    /// Returns once it answers.
    pub(super) fn start_manager(&mut self, which: Manager) -> Result<()> {
        let mut manager = self.spawn("manager", &mut self.manager_command(which, "data")?)?;
        manager.until("the manager to answer", || {
            Ok(self.get("info").is_ok_and(|info| info["clusterInfo"]["state"] == "STARTED"))
        })?;
        self.manager = Some(manager);
        Ok(())
    }

    pub(super) fn stop_manager(&mut self) -> Result<()> {
        let mut manager = self.manager.take().context("the manager is not running")?;
        manager.terminate()?;
        manager.wait().map(drop)
    }

    pub(super) fn restart_manager(&mut self) -> Result<()> {
        self.crash_manager()?;
        self.start_manager(self.suite.manager())
    }

    pub(super) fn crash_manager(&mut self) -> Result<()> {
        self.manager.take().context("the manager is not running")?.crash()
    }

    /// Each node has a loopback address of its own, so that it can be excluded by name.
    pub(super) fn start_node(&self, number: usize) -> Result<Node> {
        self.start_node_of(number, &self.release, None)
    }

    /// With the `ports` of one that has stopped, it takes that one's place.
    pub(super) fn start_node_of(
        &self,
        number: usize,
        release: &Release,
        ports: Option<[u16; 4]>,
    ) -> Result<Node> {
        let (host, ports) = (format!("127.0.0.{}", number + 2), ports.map_or_else(free_ports, Ok)?);
        let [shuffle_port, own @ ..] = ports;
        let [id, http_address, localizer] = own.map(|port| format!("{host}:{port}"));
        let name = format!("node{number}");
        let folder = |part: &str| self.path(&name).join(part).display().to_string();
        let mut command =
            self.java_of(release, "org.apache.hadoop.yarn.server.nodemanager.NodeManager");
        for (key, value) in [
            ("hostname", &host),
            ("address", &id),
            ("webapp.address", &http_address),
            ("webapp.https.address", &http_address),
            ("localizer.address", &localizer),
            ("local-dirs", &folder("local")),
            ("log-dirs", &folder("logs")),
            ("recovery.dir", &folder("recovery")),
        ] {
            command.arg(format!("-Dyarn.nodemanager.{key}={value}"));
        }
        command.arg(format!("-Dmapreduce.shuffle.port={shuffle_port}"));
        Ok(Node { host, id, http_address, ports, process: self.spawn(&name, &mut command)? })
    }

    /// A path inside the cluster's folder.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// A command that runs a class of Hadoop's, or of `tests/hadoop/java`, as this cluster's client.
    pub(super) fn java(&self, main: &str) -> Command {
        self.java_of(&self.release, main)
    }

    fn java_of(&self, release: &Release, main: &str) -> Command {
        let mut command = self.command(release.java_home.join("bin/java"));
        let [own, other] = [&self.release, release].map(|it| it.jars.to_string_lossy());
        command
            .env("CLASSPATH", self.class_path.replacen(&*own, &other, 1))
            .args(JVM_FLAGS.split(' '));
        // Java 8 has no modules to open.
        command.arg("-XX:+IgnoreUnrecognizedVMOptions");
        // A JVM that is killed leaves its temporary files behind.
        command.arg(format!("-Djava.io.tmpdir={}", self.home.path().display()));
        command.args(["-Xmx512m", "--add-opens=java.base/java.lang=ALL-UNNAMED", main]);
        command
    }

    /// The `warpline` command, pointed at this cluster.
    pub(super) fn warpline(&self) -> Result<Command> {
        let mut command = self.command(self.suite.binary()?.into());
        command.env("WARPLINE_SERVER", self.url(""));
        command.envs(self.certificate().map(|file| ("WARPLINE_CERTIFICATE", file)));
        command.env("WARPLINE_DATA_DIR", self.path("data")).env_remove("WARPLINE_TOKEN");
        Ok(command)
    }

    /// Runs the `warpline` command. Returns its exit code and all that it printed.
    pub(super) fn run(&self, args: &[&str]) -> Result<(i32, String)> {
        let log = tempfile::NamedTempFile::new_in(self.home.path())?;
        let mut process = Process::start(self.warpline()?.args(args), log.path())?;
        Ok((process.wait()?.code().context("a signal ended it")?, process.output()))
    }

    /// The same for one that must succeed.
    pub(super) fn ok(&self, args: &[&str]) -> Result<String> {
        let (code, printed) = self.run(args)?;
        ensure!(code == 0, "warpline {args:?} exited {code}:\n{printed}");
        Ok(printed)
    }

    pub(super) fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.home.path()).env("HADOOP_CONF_DIR", self.path("conf"));
        command.env("JAVA_HOME", &self.release.java_home).env("HADOOP_HOME", self.home.path());
        command
    }

    pub(super) fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.path(name), text)?)
    }

    /// Replaces each first text by its second in one of the cluster's files.
    pub(super) fn edit(&self, name: &str, changes: &[(&str, &str)]) -> Result<()> {
        let mut text = fs::read_to_string(self.path(name))?;
        for (old, new) in changes {
            ensure!(text.contains(old), "{name} has no {old:?} to replace");
            text = text.replace(old, new);
        }
        self.write(name, text)
    }

    /// Starts a program, with its output in `NAME.log`.
    pub(super) fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        Process::start(command, &self.path(&format!("{name}.log")))
    }

    /// The text at a path of the manager's web address.
    pub(super) fn page(&self, path: &str) -> Result<String> {
        let Some(http) = &self.http else { return curl::text(&mut self.negotiate(path)) };
        let reply = http.get(self.url(path)).send()?;
        Ok(reply.error_for_status()?.text()?)
    }

    /// The JSON at a path under `/ws/v1/cluster/`.
    pub(super) fn get(&self, path: &str) -> Result<Value> {
        let path = format!("/ws/v1/cluster/{path}");
        let Some(http) = &self.http else { return Ok(self.page(&path)?.parse()?) };
        let request = http.get(self.url(&path));
        // By name, for a cluster that serves no anonymous request.
        let request = request.query(&[("user.name", "dr.who")]);
        Ok(request.header("Accept", "application/json").send()?.error_for_status()?.json()?)
    }

    /// One of YARN's `clusterMetrics`.
    pub(super) fn figure(&self, name: &str) -> Result<Value> {
        Ok(self.get("metrics")?["clusterMetrics"][name].take())
    }

    pub(super) fn wait_for_figure(&self, name: &str, value: u64) -> Result<()> {
        wait_until(&format!("{name} to be {value}"), || Ok(self.figure(name)? == value))
    }

    /// The status and the text of the answer at a path of the manager's web address.
    pub(super) fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(u16, String)> {
        let request =
            self.http.as_ref().context("a ticket is needed")?.request(method, self.url(path));
        let request = request.header("Accept", "application/json");
        let reply = body.into_iter().fold(request, |request, body| request.json(body)).send()?;
        Ok((reply.status().as_u16(), reply.text()?))
    }

    /// As the user `alice`, at a path under `/ws/v1/cluster/`. Returns the reply, if it is JSON.
    pub(super) fn change(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let path = format!("/ws/v1/cluster/{path}?user.name=alice");
        let (status, text) = self.send(method, &path, Some(body))?;
        ensure!((200..300).contains(&status), "{path} answered {status}: {text}");
        Ok(text.parse().unwrap_or_default())
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.change(Method::POST, path, body)
    }

    /// Waits until the application has ended, and returns YARN's report on it.
    pub(super) fn ended(&self, app: &str) -> Result<Value> {
        wait_for("the application to end", || {
            let report = self.get(&format!("apps/{app}"))?["app"].take();
            let state = report["state"].as_str().unwrap_or_default();
            Ok(["FINISHED", "FAILED", "KILLED"].contains(&state).then_some(report))
        })
    }

    /// Waits until the application has ended, which it must have done well, at this attempt.
    pub(super) fn ensure_success(&self, app: &str, attempt: usize) -> Result<()> {
        let (report, attempts) = (self.ended(app)?, self.attempts(app)?);
        ensure!(report["finalStatus"] == "SUCCEEDED", "it did not succeed: {report}");
        ensure!(attempts.len() == attempt, "it should have had {attempt} attempts: {attempts:?}");
        Ok(())
    }

    pub(super) fn attempts(&self, app: &str) -> Result<Vec<Value>> {
        let mut reply = self.get(&format!("apps/{app}/appattempts"))?;
        Ok(serde_json::from_value(reply["appAttempts"]["appAttempt"].take())?)
    }

    /// The id of the first application of this type, once there is one.
    pub(super) fn app_of_type(&self, app_type: &str) -> Result<Option<String>> {
        let apps = self.get(&format!("apps?applicationTypes={app_type}"))?;
        Ok(apps["apps"]["app"][0]["id"].as_str().map(String::from))
    }

    /// Its position in `nodes`.
    pub(super) fn node_without_master(&self, app: &str) -> Result<usize> {
        let master = self.get(&format!("apps/{app}"))?["app"]["amHostHttpAddress"].take();
        let found = self.nodes.iter().position(|node| master != node.http_address.as_str());
        found.context("no node without the master")
    }

    pub(super) fn wait_until_idle(&self) -> Result<()> {
        wait_until("nothing to be allocated", || {
            let metrics = &self.get("metrics")?["clusterMetrics"];
            let figures = ["allocatedMB", "containersAllocated", "containersPending", "reservedMB"];
            Ok(figures.iter().all(|figure| metrics[figure] == 0))
        })
    }

    pub(super) fn gate(&self, name: &str) -> Result<Gate> {
        fs::create_dir(self.path(name))?;
        Ok(Gate(self.path(name)))
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        process::kill_descendants();
    }
}

/// A folder in which our programs leave marks, and wait until it is opened.
pub(super) struct Gate(pub(super) PathBuf);

impl Gate {
    pub(super) fn open(&self) -> Result<()> {
        Ok(fs::write(self.0.join("open"), "")?)
    }

    /// Leaves an order for `Master.java`, whole or not at all.
    pub(super) fn tell(&self, order: &str, text: &str) -> Result<()> {
        fs::write(self.0.join(".order"), text)?;
        Ok(fs::rename(self.0.join(".order"), self.0.join(order))?)
    }

    /// The marks whose names start with `prefix`: the rest of each name, and its text.
    pub(super) fn marks(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let mark = |path: PathBuf| {
            let rest = path.file_name()?.to_str()?.strip_prefix(prefix)?.to_owned();
            Some((rest, fs::read_to_string(&path).ok()?))
        };
        Ok(tools::files_in(&self.0)?.into_iter().filter_map(mark).collect())
    }

    pub(super) fn wait_for(&self, count: usize, prefix: &str) -> Result<Vec<(String, String)>> {
        wait_for(&format!("{count} of the marks {prefix}*"), || {
            Ok(Some(self.marks(prefix)?).filter(|marks| marks.len() >= count))
        })
    }
}
