//! Two members with folders and files of their own, and a client that finds the active one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Stage;
use super::relay::Relay;
use crate::conformance::process::{Process, poll};
use crate::workspace::{free_ports, output};

/// Long enough for a machine that is busy with other work.
const PATIENCE: Duration = Duration::from_secs(120);
pub(super) const QUEUES: &str =
    "policy = \"fair\"\nnode.enabled = false\n[queues.a]\n[queues.b]\n[queues.c]\n";

/// Polls, often, until `check` gives a value.
pub(super) fn until<T>(what: &str, check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    poll(what, PATIENCE, Duration::from_millis(25), check)
}

#[derive(Clone)]
pub(super) struct Api {
    pub(super) urls: [String; 2],
    /// The first active's first token, which is to outlast that member.
    pub(super) token: Arc<OnceLock<String>>,
    pub(super) http: Client,
    last: Arc<AtomicUsize>,
}

impl Api {
    /// A path that does not begin with a slash is under `/ws/v1/cluster/`.
    pub(super) fn request(&self, member: usize, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/ws/v1/cluster/" };
        let request = self.http.request(method, format!("{}{prefix}{path}", self.urls[member]));
        request.bearer_auth(self.token.get().map_or("", String::as_str))
    }

    /// One try. `None` if it got no answer, or one that says to ask elsewhere or later.
    pub(super) fn ask(
        &self,
        member: usize,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Option<(u16, Value)> {
        let request = self.request(member, method, path);
        let response = if body.is_null() { request } else { request.json(body) }.send().ok()?;
        let (status, text) = (response.status().as_u16(), response.text().ok()?);
        (![307, 503].contains(&status))
            .then(|| (status, serde_json::from_str(&text).unwrap_or(text.into())))
    }

    /// Repeats a call until a member answers it, which must be to agree.
    pub(super) fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let (status, reply) = until(path, || {
            let member = self.last.load(Relaxed);
            let answer = self.ask(member, method.clone(), path, body);
            self.last.store(if answer.is_some() { member } else { 1 - member }, Relaxed);
            Ok(answer)
        })?;
        ensure!(
            status < 300,
            "{method} {path} answered {status}: {reply:.600}",
            reply = reply.to_string()
        );
        Ok(reply)
    }

    pub(super) fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, &Value::Null)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.call(Method::POST, path, body)
    }

    /// A node with so many megabytes and cores, which reports these containers.
    pub(super) fn add_node(
        &self,
        id: &str,
        [memory, vcores]: [u64; 2],
        containers: &[Value],
    ) -> Result<()> {
        let resources = json!({ "memory-mb": memory, "vcores": vcores });
        let node = json!({ "id": id, "resources": resources, "containers": containers });
        self.post("/api/v1/nodes", &node).map(drop)
    }

    pub(super) fn kill(&self, app: &str) -> Result<Value> {
        self.call(Method::PUT, &format!("apps/{app}/state"), &json!({ "state": "KILLED" }))
    }

    pub(super) fn new_id(&self) -> Result<String> {
        let id = self.post("apps/new-application", &Value::Null)?["application-id"].take();
        Ok(id.as_str().context("no application id")?.into())
    }

    /// The figure of the first series in a member's `/metrics` that starts with `name`.
    pub(super) fn metric(&self, member: usize, name: &str) -> Option<u64> {
        let (_, text) = self.ask(member, Method::GET, "/metrics", &Value::Null)?;
        text.as_str()?.lines().find(|line| line.starts_with(name))?.rsplit(' ').next()?.parse().ok()
    }

    pub(super) fn is_active(&self, member: usize) -> bool {
        let answer =
            self.request(member, Method::GET, "/isActive").timeout(Duration::from_secs(2)).send();
        answer.is_ok_and(|answer| answer.status() == 200)
    }
}

/// Dropping it kills the members. Their logs are shown unless it has been [finished](Self::finish).
pub(super) struct Pair {
    pub(super) api: Api,
    /// From each member to each of ZooKeeper's servers.
    pub(super) relays: [Vec<Relay>; 2],
    pub(super) processes: [Option<Process>; 2],
    warpline: PathBuf,
    home: TempDir,
}

impl Pair {
    /// Writes each member's file, with a cluster of its own, and starts nothing.
    pub(super) fn new(stage: &Stage, zookeeper: &[String], session: &str) -> Result<Self> {
        let home =
            tempfile::Builder::new().prefix("pair-").disable_cleanup(stage.keep).tempdir()?;
        let relays =
            || zookeeper.iter().map(|address| Relay::to(address)).collect::<Result<Vec<_>>>();
        let (relays, ports) = ([relays()?, relays()?], free_ports::<2>()?);
        for (member, relays) in relays.iter().enumerate() {
            let servers: Vec<_> = relays.iter().map(|relay| &relay.address).collect();
            let file = format!(
                "{QUEUES}[failover]\nzookeeper = {servers:?}\ncluster = \"c{0}\"\nsession_timeout = \"{session}\"\n\
                 members = {{ rm0 = \"127.0.0.1:{0}\", rm1 = \"127.0.0.1:{1}\" }}\n",
                ports[0], ports[1]
            );
            fs::write(home.path().join(format!("rm{member}.toml")), file)?;
        }
        let http = crate::rest::http_client().redirect(Policy::none());
        let (urls, http) =
            (ports.map(|port| format!("http://127.0.0.1:{port}")), http.timeout(PATIENCE).build()?);
        let api = Api { urls, token: Arc::default(), http, last: Arc::default() };
        Ok(Self { api, relays, processes: [None, None], warpline: stage.warpline.clone(), home })
    }

    /// Starts both, and returns the active one once the other is ready.
    pub(super) fn start_both(&mut self) -> Result<usize> {
        self.start(0)?;
        self.start(1)?;
        self.settle()
    }

    pub(super) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    pub(super) fn edit(&self, member: usize, change: impl FnOnce(String) -> String) -> Result<()> {
        let file = self.path(format!("rm{member}.toml"));
        Ok(fs::write(&file, change(fs::read_to_string(&file)?))?)
    }

    /// The binary, in the pair's folder and with this member's data folder.
    pub(super) fn command(&self, member: usize) -> Command {
        let mut command = Command::new(&self.warpline);
        command.current_dir(&self.home).env("WARPLINE_DATA_DIR", format!("rm{member}"));
        command.env_remove("WARPLINE_SERVER").env_remove("WARPLINE_TOKEN");
        command
    }

    /// What a command that must succeed prints.
    pub(super) fn run(&self, member: usize, args: &[&str]) -> Result<String> {
        output(self.command(member).args(args))
    }

    pub(super) fn start(&mut self, member: usize) -> Result<()> {
        self.start_with(
            member,
            &["--config", &format!("rm{member}.toml"), "--rm-id", &format!("rm{member}")],
        )
    }

    pub(super) fn start_with(&mut self, member: usize, args: &[&str]) -> Result<()> {
        let log = self.path(format!("rm{member}.log"));
        self.processes[member] =
            Some(Process::start(self.command(member).arg("serve").args(args), &log)?);
        Ok(())
    }

    pub(super) fn process(&mut self, member: usize) -> Result<&mut Process> {
        self.processes[member].as_mut().context("the member is not running")
    }

    pub(super) fn kill(&mut self, member: usize) -> Result<()> {
        self.processes[member].take().map_or(Ok(()), |mut process| process.crash())
    }

    pub(super) fn lose_folder(&mut self, member: usize) -> Result<()> {
        self.kill(member)?;
        Ok(fs::remove_dir_all(self.path(format!("rm{member}")))?)
    }

    /// With SIGTERM.
    pub(super) fn stop(&mut self, member: usize) -> Result<()> {
        let process = self.processes[member].take().context("the member is not running")?;
        process.terminate()?;
        process.finish().map(drop)
    }

    pub(super) fn wait<T>(
        &mut self,
        what: &str,
        mut check: impl FnMut(&Api) -> Option<T>,
    ) -> Result<T> {
        until(what, || {
            self.processes.iter_mut().flatten().try_for_each(Process::ensure_running)?;
            Ok(check(&self.api))
        })
    }

    pub(super) fn until_active(&mut self, member: usize) -> Result<()> {
        self.wait("the member to be active", |api| api.is_active(member).then_some(()))
    }

    pub(super) fn active(&mut self) -> Result<usize> {
        let active =
            self.wait("an active member", |api| (0..2).find(|member| api.is_active(*member)))?;
        if self.api.token.get().is_none() {
            let token = fs::read_to_string(self.path(format!("rm{active}/token")))?;
            self.api.token.get_or_init(|| token.trim().into());
        }
        Ok(active)
    }

    /// Returns the active member once the other is ready to take over.
    pub(super) fn settle(&mut self) -> Result<usize> {
        self.active()?;
        self.wait("a ready standby", |api| {
            let active = (0..2).find(|member| api.is_active(*member))?;
            (api.metric(1 - active, "warpline_failover_standby_ready")? == 1).then_some(active)
        })
    }

    /// Stops both once nothing more is written. Their stores must then hold the same, byte for byte.
    pub(super) fn finish(mut self) -> Result<()> {
        let active = self.settle()?;
        let mut backups = Vec::new();
        // The standby that is stopped first may lack a last commit, which the next round brings.
        for round in 0..5 {
            let active = if round == 0 { active } else { self.start_both()? };
            self.wait("the standby to catch up", |api| {
                (api.metric(active, "warpline_failover_lag_bytes")? == 0).then_some(())
            })?;
            backups.clear();
            for member in [1 - active, active] {
                self.stop(member)?;
                self.run(member, &["state", "backup", "--force", "backup"])?;
                backups.push(fs::read(self.path("backup"))?);
            }
            if position(&backups[0])? == position(&backups[1])? {
                ensure!(backups[0] == backups[1], "the stores differ at one position of the log");
                self.relays = Default::default();
                return Ok(());
            }
        }
        bail!("the stores never came to one position")
    }
}

/// The record in a backup that says where in the log its store was.
fn position(backup: &[u8]) -> Result<&[u8]> {
    const START: &[u8] = b"log-position\0\0\0\0\0\0\0";
    let at = backup
        .windows(START.len())
        .position(|it| it == START)
        .context("a store has no position")?;
    let rest = &backup[at + START.len()..];
    Ok(&rest[1..=usize::from(rest[0])])
}

impl Drop for Pair {
    fn drop(&mut self) {
        for member in 0..2 {
            let _ = self.kill(member);
            if !self.relays[member].is_empty() {
                let log =
                    fs::read_to_string(self.path(format!("rm{member}.log"))).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                eprintln!("rm{member}:\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
            }
        }
    }
}
