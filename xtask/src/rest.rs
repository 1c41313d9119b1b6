//! A `warpline serve` of our own on a free port, with nodes and masters played over REST.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::conformance::process::{cpu_seconds, poll, wait_until};
use crate::workspace::free_ports;

const PATIENCE: Duration = Duration::from_secs(120);

/// Dropping it kills the server and removes its folder, which ends its runs.
pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) token: String,
    serve: Command,
    process: Child,
    http: Client,
    folder: TempDir,
}

impl Server {
    /// `config` is the text of its `warpline.toml`.
    pub(crate) fn start(warpline: &Path, config: &str) -> Result<Self> {
        Self::start_with(warpline, &[("warpline.toml", config)], &["--config", "warpline.toml"])
    }

    /// Runs `serve` with these arguments in a new folder that holds `files`, given by name and text.
    pub(crate) fn start_with(
        warpline: &Path,
        files: &[(&str, &str)],
        args: &[&str],
    ) -> Result<Self> {
        let (folder, [port]) = (tempfile::tempdir()?, free_ports()?);
        files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        let mut serve = Command::new(warpline);
        serve
            .args(["serve", "--data-dir", "data", "--listen", &format!("127.0.0.1:{port}")])
            .args(args);
        serve
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(File::create(folder.path().join("log"))?);
        let http = http_client().timeout(PATIENCE).build()?;
        let (url, process) = (format!("http://127.0.0.1:{port}"), serve.spawn()?);
        let mut server = Self { url, token: String::new(), serve, process, http, folder };
        server.await_readiness()?;
        server.token = fs::read_to_string(server.token_path())?.trim().into();
        Ok(server)
    }

    /// Kills it with SIGKILL and starts it again. Returns the time from that start until it was ready.
    pub(crate) fn restart(&mut self) -> Result<Duration> {
        self.process.kill()?;
        self.process.wait()?;
        let started = Instant::now();
        self.process = self.serve.spawn()?;
        self.await_readiness()?;
        Ok(started.elapsed())
    }

    fn await_readiness(&mut self) -> Result<()> {
        poll("the server", PATIENCE, Duration::from_millis(5), || {
            ensure!(
                self.process.try_wait()?.is_none(),
                "{}",
                fs::read_to_string(self.path("log"))?
            );
            Ok(self.text("/readyz").ok().map(drop))
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.pid())
    }

    /// The size of all files at or below a path in its folder. The data folder is `data`.
    pub(crate) fn bytes_under(&self, name: impl AsRef<Path>) -> u64 {
        let path = self.folder.path().join(name);
        match fs::read_dir(&path) {
            Ok(entries) => entries.flatten().map(|entry| self.bytes_under(entry.path())).sum(),
            Err(_) => path.metadata().map_or(0, |file| file.len()),
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The binary, as a client of this server.
    pub(crate) fn client(&self, warpline: &Path) -> Command {
        let mut client = Command::new(warpline);
        client.args(["--server", &self.url, "--token-file"]).arg(self.token_path());
        client
    }

    pub(crate) fn token_path(&self) -> PathBuf {
        self.path("data/token")
    }

    /// A path that does not begin with a slash is under YARN's `/ws/v1/cluster/`.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/ws/v1/cluster/" };
        self.http.request(method, format!("{}{prefix}{path}", self.url)).bearer_auth(&self.token)
    }

    pub(crate) fn text(&self, path: &str) -> Result<String> {
        succeed(self.request(Method::GET, path))
    }

    pub(crate) fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(path)?)?)
    }

    pub(crate) fn change(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&succeed(self.request(method, path).json(body))?)
            .unwrap_or_default())
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.change(Method::POST, path, body)
    }

    /// A node with room for `slots` containers of 1 GB and one vcore.
    pub(crate) fn add_node(&self, id: &str, slots: u64) -> Result<()> {
        let resources = json!({ "memory-mb": slots * 1024, "vcores": slots });
        self.post("/api/v1/nodes", &json!({ "id": id, "resources": resources })).map(drop)
    }

    /// `query` may name a user. Returns the job's id.
    pub(crate) fn submit_job(&self, query: &str, job: &Value) -> Result<String> {
        let job = self.post(&format!("/api/v1/jobs{query}"), job)?;
        Ok(job["id"].as_str().context("the job has no id")?.into())
    }

    pub(crate) fn wait_for_end(&self, job: &str) -> Result<()> {
        wait_until("a job to end", || {
            Ok(self.get(&format!("/api/v1/jobs/{job}"))?["ended_at"].is_u64())
        })
    }

    /// Submits YARN's `submission` under a new id, and returns that.
    pub(crate) fn submit(&self, user: &str, mut submission: Value) -> Result<String> {
        let id = self.post("apps/new-application", &json!({}))?["application-id"].take();
        submission["application-id"] = id.clone();
        self.post(&format!("apps?user.name={user}"), &submission)?;
        Ok(id.as_str().context("no application id")?.into())
    }

    /// Submits and registers an unmanaged master that asks for `slots` containers, and returns the application's id.
    pub(crate) fn play_master(&self, user: &str, queue: &str, slots: u64) -> Result<String> {
        let id = self.submit(
            user,
            json!({ "queue": queue, "application-name": "drive", "unmanaged-AM": true }),
        )?;
        self.master_call(&id, "register", &json!({ "host": "127.0.0.1" }))?;
        self.ask(&id, slots)?;
        Ok(id)
    }

    pub(crate) fn ask(&self, app: &str, slots: u64) -> Result<()> {
        let ask = json!({ "count": slots, "resources": { "memory-mb": 1024, "vcores": 1 } });
        self.master_call(app, "allocate", &json!({ "asks": [ask] }))
    }

    /// Books containers of 4 GB for two hours, within the three that begin so many `hours` after the server's start.
    pub(crate) fn book(
        &self,
        user: &str,
        queue: &str,
        name: &str,
        hours: u64,
        containers: u64,
    ) -> Result<()> {
        let now =
            self.get("info")?["clusterInfo"]["startedOn"].as_u64().context("no start time")?;
        let stage = json!({ "capability": { "memory": 4096, "vCores": 1 }, "num-containers": containers, "min-concurrency": containers, "duration": 7_200_000 });
        let definition = json!({
            "reservation-name": name,
            "arrival": now + hours * 3_600_000,
            "deadline": now + (hours + 3) * 3_600_000,
            "reservation-requests": { "reservation-request": [stage] },
        });
        let mut booking = self.post("reservation/new-reservation", &json!({}))?;
        (booking["queue"], booking["reservation-definition"]) = (json!(queue), definition);
        self.post(&format!("reservation/submit?user.name={user}"), &booking).map(drop)
    }

    pub(crate) fn master_call(&self, app: &str, call: &str, body: &Value) -> Result<()> {
        self.post(&format!("/api/v1/attempts/{}/{call}", attempt_of(app, 1)), body).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = fs::read_link(self.path("data/socket")).map(fs::remove_file);
    }
}

/// Makes a call for each number below `count`, from several clients at once, so that they share commits.
pub(crate) fn in_parallel(count: usize, call: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    const CLIENTS: usize = 8;
    std::thread::scope(|scope| {
        let call = &call;
        let clients: [_; CLIENTS] = std::array::from_fn(|client| {
            scope.spawn(move || (client..count).step_by(CLIENTS).try_for_each(call))
        });
        clients
            .into_iter()
            .try_for_each(|client| client.join().ok().context("a client panicked")?)
    })
}

/// For loopback: with no proxy, and without the system's authorities, which a machine may lack.
pub(crate) fn http_client() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([])
}

pub(crate) fn attempt_of(app: &str, number: u32) -> String {
    format!("{}_{number:06}", app.replace("application", "appattempt"))
}

fn succeed(request: RequestBuilder) -> Result<String> {
    let response = request.send()?;
    let (status, path) = (response.status(), response.url().path().to_owned());
    let text = response.text()?;
    ensure!(status.is_success(), "{path}: {status} {text}");
    Ok(text)
}
