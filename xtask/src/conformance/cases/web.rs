//! Other people's programs against the HTTP side: a REST client, Prometheus and a browser.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use warpline_config::property_file;

use crate::conformance::cluster::Cluster;
use crate::conformance::process::{Process, wait_until};
use crate::conformance::site::Setup;
use crate::conformance::yarn::Yarn;
use crate::conformance::{Suite, tools};
use crate::large_cluster::LargeCluster;
use crate::rest::Server;
use crate::workspace::{self, free_ports};

const MAX_PAGE_BYTES: usize = 300_000;
const DEPARTMENTS: &str = r#"
policy = "fair"
node = { name = "head", memory = "8G", vcores = 8 }
resources.gpu = {}
scheduler = { node_delay = "0s", rack_delay = "0s" }

[queues.adhoc]
[queues.etl]
weight = 3
reservable = true
[queues.research]
weight = 4
[queues."research.notebooks"]
max = { memory = "32G", vcores = 16 }
[queues."research.training"]
weight = 3
"#;

fn python(suite: &Suite, server: &Server, script: &str, args: &[&str]) -> Result<()> {
    let mut command = Command::new(suite.tools.python("python")?);
    command.arg(tools::sources().join("python").join(script)).arg(&server.url).args(args);
    Process::start(command.env("no_proxy", "*"), &server.path("python.log"))?.finish().map(drop)
}

pub(super) fn rest_client(suite: &Suite) -> Result<()> {
    let site = [
        ("resourcemanager.address", "127.0.0.1:0"),
        ("resourcemanager.admin.address", "127.0.0.1:0"),
        ("resourcemanager.resource-tracker.address", "127.0.0.1:0"),
        ("resourcemanager.scheduler.address", "127.0.0.1:0"),
        ("resourcemanager.reservation-system.enable", "true"),
        ("cluster.max-application-priority", "10"),
    ];
    let queues = [
        ("queues", "a,b,booked"),
        ("a.capacity", "25"),
        ("a.user-limit-factor", "4"),
        ("b.capacity", "25"),
        ("booked.capacity", "50"),
        ("booked.reservable", "true"),
    ];
    let files = [
        ("yarn-site.xml", &*property_file("yarn.", site)),
        ("capacity-scheduler.xml", &property_file("yarn.scheduler.capacity.root.", queues)),
    ];
    let server = Server::start_with(suite.binary()?, &files, &["--hadoop-conf", "."])?;
    server.add_node("n1:1", 8)?;
    let app = server.play_master("alice", "a", 2)?;
    let elsewhere = |location, count, relax| json!({ "priority": 1, "location": location, "count": count, "relax_locality": relax, "resources": { "memory-mb": 1024, "vcores": 1 } });
    server.master_call(&app, "allocate", &json!({ "asks": [elsewhere("n9", 1, true), elsewhere("/r9", 1, false), elsewhere("*", 1, false)] }))?;
    python(suite, &server, "rest_client.py", &[&app])
}

pub(super) fn prometheus(suite: &Suite) -> Result<()> {
    let server = Server::start(suite.binary()?, DEPARTMENTS)?;
    make_busy(&server)?;
    let monitoring = workspace::root().join("monitoring");
    let config = json!({
        "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
        "rule_files": [monitoring.join("alerts.yml")],
        "scrape_configs": ([("warpline", "/metrics"), ("hadoop", "/prom")].map(|(job, path)| json!({
            "job_name": job,
            "metrics_path": path,
            "static_configs": [{ "targets": [server.url.trim_start_matches("http://")] }],
            "authorization": { "credentials_file": server.token_path() },
        }))),
    });
    let (config_file, scrape) = (server.path("prometheus.yml"), server.path("scrape"));
    fs::write(&config_file, config.to_string())?;
    fs::write(&scrape, server.text("/metrics")?)?;
    // Checking the configuration checks the rules that it names.
    for args in [&["check", "metrics"][..], &["check", "config", "prometheus.yml"]] {
        let mut promtool = Command::new("promtool");
        promtool.args(args).current_dir(server.path("")).stdin(File::open(&scrape)?);
        workspace::output(&mut promtool)?;
    }

    let [port] = free_ports()?;
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
    command.arg(format!("--web.listen-address=127.0.0.1:{port}")).current_dir(server.path(""));
    let mut process = Process::start(&mut command, &server.path("prometheus.log"))?;
    let outcome = query_prometheus(
        &mut process,
        port,
        &serde_json::from_slice(&fs::read(monitoring.join("dashboard.json"))?)?,
    );
    process.crash().and(outcome)
}

/// Every query of the dashboard must find series, and every rule must have been evaluated.
fn query_prometheus(process: &mut Process, port: u16, dashboard: &Value) -> Result<()> {
    let http = crate::rest::http_client().build()?;
    let ask = |path: &str, query: &str| {
        let request =
            http.get(format!("http://127.0.0.1:{port}/api/v1/{path}")).query(&[("query", query)]);
        request.send().and_then(|reply| reply.json::<Value>()).unwrap_or_default()
    };
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let targets = each(&dashboard["panels"]).into_iter().flat_map(|panel| each(&panel["targets"]));
    let mut queries: Vec<_> =
        targets.filter_map(|target| Some(target["expr"].as_str()?.to_owned())).collect();
    ensure!(!queries.is_empty(), "the dashboard has no queries");
    queries.push(r#"queue_metrics_allocated_mb{job="hadoop", queue="root"} > 0"#.into());
    for query in queries {
        let query = query
            .replace(r#"instance="$instance""#, r#"job="warpline""#)
            .replace("$queue", "root.*")
            .replace("$resource", "memory")
            .replace("$__rate_interval", "1m");
        process.until(&query, || {
            let reply = ask("query", &query);
            ensure!(reply["status"] != "error", "{}", reply["error"]);
            Ok(!each(&reply["data"]["result"]).is_empty())
        })?;
    }
    wait_until("the rules to be evaluated", || {
        let rules = each(&ask("rules", "")["data"]["groups"][0]["rules"]);
        Ok(!rules.is_empty() && rules.iter().all(|rule| rule["health"] == "ok"))
    })
}

/// Plays a scene of `browser.py`, which leaves its pictures in `target/pages`.
fn look(suite: &Suite, url: &str, scene: &str, details: Value) -> Result<()> {
    let (pictures, log) = (workspace::root().join("target/pages"), tempfile::NamedTempFile::new()?);
    let mut command = Command::new(suite.tools.python("python")?);
    command
        .arg(tools::sources().join("python/browser.py"))
        .arg(url)
        .arg(pictures)
        .args([scene, &details.to_string()]);
    Process::start(command.env("no_proxy", "*"), log.path())?.finish().map(drop)
}

pub(super) fn browser(suite: &Suite) -> Result<()> {
    let server = Server::start(suite.binary()?, "")?;
    look(suite, &server.url, "empty", json!({ "token": server.token }))?;
    let server = Server::start(suite.binary()?, DEPARTMENTS)?;
    let (app, config) = (make_busy(&server)?, server.path("warpline.toml"));
    look(
        suite,
        &server.url,
        "busy",
        json!({ "token": server.token, "app": app, "config": config }),
    )?;
    ensure!(server.get(&format!("apps/{app}/state"))?["state"] == "KILLED", "{app} was not killed");
    Ok(())
}

pub(super) fn browser_at_full_size(suite: &Suite) -> Result<()> {
    let cluster = LargeCluster::start(suite.binary()?, "fair")?;
    for path in cluster.pages() {
        let size = cluster.server.text(&path)?.len();
        ensure!(size <= MAX_PAGE_BYTES, "{path} has {size} bytes");
    }
    let LargeCluster { server, failed, writing, waiting } = &cluster;
    let user = server.post("/api/v1/tokens", &json!({ "user": "user1", "groups": [] }))?;
    let details = json!({ "token": server.token, "user_token": user["token"], "failed": failed, "writing": writing, "waiting": waiting });
    look(suite, &server.url, "large", details)
}

/// With Hadoop's files and real NodeManagers: their logs, a master's own pages, and a drain.
pub(super) fn browser_on_hadoop(suite: &Suite) -> Result<()> {
    // A master and two tasks cannot all be on one node.
    let cluster =
        Cluster::start(suite, Setup::fair().set("yarn.nodemanager.resource.memory-mb", "2048"))?;
    let job =
        cluster.ok(&["run", "--detach", "-q", "a", "--", "printf", r"\033[31mred\033[0m\n"])?;
    cluster.ended(job.trim())?;
    let (gate, mut yarn) = (cluster.gate("gate")?, Yarn::start(&cluster)?);
    fs::write(gate.0.join("pages"), "")?;
    let app = yarn.submit(&gate, 2, &[])?;
    gate.wait_for(2, "task-")?;
    let node = &cluster.nodes[cluster.node_without_master(&app)?].id;
    look(
        suite,
        &format!("http://{}", cluster.web),
        "hadoop",
        json!({ "app": app, "job": job.trim(), "node": node }),
    )?;
    gate.wait_for(1, "ended-").map(drop)
}

/// Real jobs on the server's own node, then played nodes and masters. Returns an application that wants more.
fn make_busy(server: &Server) -> Result<String> {
    for (name, count, script) in
        [("unit tests", 4, "echo passed; [ $WARPLINE_INDEX != 2 ]"), ("lint", 1, "true")]
    {
        let job = json!({ "name": name, "queue": "adhoc", "count": count, "command": ["sh", "-c", script] });
        server.wait_for_end(&server.submit_job("", &job)?)?;
    }
    for node in 1..=5 {
        let gpus = if node > 3 { 4 } else { 0 };
        let resources = json!({ "memory-mb": 65536, "vcores": 24, "gpu": gpus });
        let node = json!({ "id": format!("n{node}"), "rack": format!("/r{}", node / 4), "resources": resources });
        server.post("/api/v1/nodes", &node)?;
    }
    let mut last = String::new();
    for (user, queue, name, kind, count, gigabytes, gpus) in [
        ("maria", "training", "fine-tune ranker", "PYTORCH", 10, 12, 1),
        ("airflow", "etl", "orders nightly", "SPARK", 24, 4, 0),
        ("chen", "adhoc", "count clicks", "MAPREDUCE", 8, 2, 0),
        ("ade", "notebooks", "churn analysis", "SPARK", 12, 4, 0),
    ] {
        let fields = json!({ "queue": queue, "application-name": name, "application-type": kind, "unmanaged-AM": true });
        last = server.submit(user, fields)?;
        server.master_call(&last, "register", &json!({}))?;
        let size = json!({ "memory-mb": gigabytes * 1024, "vcores": 1, "gpu": gpus });
        let asks = ["n4", "/r1", "*"]
            .map(|at| json!({ "location": at, "count": count, "resources": size }));
        server.master_call(&last, "allocate", &json!({ "asks": asks, "progress": 0.4 }))?;
    }
    server.change(Method::PUT, "/api/v1/nodes/n3/drain", &json!({ "timeout_ms": 3_600_000 }))?;

    server.book("airflow", "etl", "orders", 1, 12)?;
    server.book("airflow", "etl", "billing", 3, 20)?;
    Ok(last)
}
