//! What a master goes through: a start over REST, its own death, new keys, a drain, and a change of manager.

use std::fs;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::conformance::cluster::{Cluster, Gate};
use crate::conformance::process::wait_until;
use crate::conformance::site::{SITE, Setup};
use crate::conformance::tools::JVM_FLAGS;
use crate::conformance::yarn::Yarn;
use crate::conformance::{Manager, Suite};
use crate::rest::attempt_of;

const ROLL_INTERVALS: [&str; 2] = [
    "yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs",
    "yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs",
];

/// Every kind of token is shown on the way, so this also tries them under another algorithm.
pub(super) fn master_killed(suite: &Suite) -> Result<()> {
    let algorithm = "hadoop.security.secret-manager.key-generator.algorithm";
    let cluster = Cluster::start(suite, Setup::capacity().set_core(algorithm, "HmacSHA256"))?;
    let mut app = App::start(&cluster, "gate", 2, &["keep=true"])?;
    let tasks = app.gate.marks("task-")?;
    let attempts = cluster.attempts(&app.id)?;
    app.kill(attempts[0]["containerId"].as_str().context("the attempt has no master")?)?;

    let kept = app.gate.wait_for(2, "kept-")?;
    let same = kept.iter().map(|(id, _)| id).eq(tasks.iter().map(|(id, _)| id));
    ensure!(same, "the second attempt was given {kept:?}, not {tasks:?}");
    app.finish(&cluster, 2)
}

/// The node fetches the master's script, as one of its local resources.
pub(super) fn rest_submission(suite: &Suite) -> Result<()> {
    let cluster = Cluster::start(suite, Setup::fair())?;
    let (gate, script) = (cluster.gate("gate")?, cluster.path("master.sh"));
    fs::write(
        &script,
        format!(r#"exec "$JAVA_HOME/bin/java" -Xmx128m {JVM_FLAGS} Master "$GATE" 1"#),
    )?;
    let file = script.metadata()?;
    let resource = json!({
        "resource": format!("file://{}", script.display()), "type": "FILE", "visibility": "APPLICATION",
        "size": file.len(), "timestamp": file.modified()?.duration_since(UNIX_EPOCH)?.as_millis() as u64,
    });
    let id = cluster.post("apps/new-application", &json!({}))?["application-id"].take();
    let master = json!({
        "commands": { "command": "sh start.sh ><LOG_DIR>/stdout 2><LOG_DIR>/stderr" },
        "local-resources": { "entry": [{ "key": "start.sh", "value": resource }] },
        "environment": { "entry": [{ "key": "GATE", "value": gate.0 }, { "key": "CLASSPATH", "value": cluster.class_path }] },
    });
    let size = json!({ "memory": 1024, "vCores": 1 });
    cluster.post("apps", &json!({ "application-id": id, "queue": "root.a", "resource": size, "am-container-spec": master }))?;
    gate.wait_for(1, "task-")?;
    gate.open()?;
    cluster.ensure_success(id.as_str().context("no id")?, 1)?;
    cluster.wait_until_idle()
}

pub(super) fn keys_rolled(suite: &Suite) -> Result<()> {
    let setup = ROLL_INTERVALS.iter().fold(Setup::fair(), |setup, key| setup.set(key, "86400"));
    let cluster = Cluster::start(suite, setup)?;
    let mut app = App::start(&cluster, "gate", 1, &[])?;
    let first = app.gate.wait_for(1, "first-token")?.remove(0).1;
    // A genuine token gets as far as being told that its master has registered already.
    app.expect_refusal(&first, "InvalidApplicationMasterRequestException")?;
    app.expect_refusal(&format!("{first} altered"), "InvalidToken")?;

    let daily = fs::read_to_string(cluster.path(SITE))?;
    cluster.edit(SITE, &[(">86400<", ">2<")])?;
    app.yarn.ok("rmadmin -refreshQueues")?;
    app.gate.wait_for(3, "token-")?;
    cluster.write(SITE, daily)?;
    app.yarn.ok("rmadmin -refreshQueues")?;
    app.expect_refusal(&first, "InvalidToken")?;

    // The nodes have dropped the first keys by now, so the next task starts only under new ones.
    let (task, _) = app.gate.marks("task-")?.remove(0);
    app.kill(&task)?;
    app.gate.wait_for(2, "task-")?;
    app.finish(&cluster, 1)
}

pub(super) fn node_drained(suite: &Suite) -> Result<()> {
    // A master and two tasks cannot all be on one node.
    let mut cluster =
        Cluster::start(suite, Setup::fair().set("yarn.nodemanager.resource.memory-mb", "2048"))?;
    let mut app = App::start(&cluster, "gate", 2, &[])?;
    let victim = cluster.node_without_master(&app.id)?;
    let (id, exclude) = (cluster.nodes[victim].id.clone(), cluster.path("conf/exclude"));
    let mut refresh = |excluded: &str, options: &str, state: &str| {
        fs::write(&exclude, excluded)?;
        app.yarn.ok(&format!("rmadmin -refreshNodes{options}"))?;
        wait_until(state, || Ok(cluster.get(&format!("nodes/{id}"))?["node"]["state"] == state))
    };
    let host = &cluster.nodes[victim].host;
    refresh(host, " -g 3600 -server", "DECOMMISSIONING")?;
    let shown = cluster.run(&["nodes"])?.1;
    ensure!(shown.contains("until"), "warpline nodes shows no deadline:\n{shown}");
    refresh("", "", "RUNNING")?;
    ensure!(app.gate.marks("ended-")?.is_empty(), "a drain that was cancelled ended a task");

    refresh(host, " -g 1 -server", "DECOMMISSIONED")?;
    let (_, told) = app.gate.wait_for(1, "ended-")?.remove(0);
    ensure!(
        told.starts_with("-100") && told.contains("decommissioned"),
        "the master was told {told:?}"
    );
    wait_until("the NodeManager to exit", || cluster.nodes[victim].process.has_ended())?;
    app.finish(&cluster, 1)
}

/// A switch while nothing runs, in both directions. The NodeManagers run throughout.
pub(super) fn switch(suite: &Suite) -> Result<()> {
    let mut cluster = Cluster::start(suite, Setup::capacity())?;
    for (gate, manager) in [("on-hadoop", Manager::Hadoop), ("on-warpline", Manager::Warpline)] {
        cluster.stop_manager()?;
        cluster.start_manager(manager)?;
        cluster.wait_for_nodes()?;
        App::start(&cluster, gate, 1, &[])?.finish(&cluster, 1)?;
    }
    Ok(())
}

/// An application whose master is `Master.java`.
struct App {
    id: String,
    gate: Gate,
    yarn: Yarn,
}

impl App {
    /// Returns once the manager knows that its tasks run.
    fn start(cluster: &Cluster, gate: &str, tasks: usize, options: &[&str]) -> Result<Self> {
        let (gate, mut yarn) = (cluster.gate(gate)?, Yarn::start(cluster)?);
        let id = yarn.submit(&gate, tasks, options)?;
        gate.wait_for(tasks, "task-")?;
        let list = format!("container -list {}", attempt_of(&id, 1));
        wait_until("the nodes to report the tasks", || {
            Ok(yarn.ok(&list)?.matches("RUNNING").count() > tasks)
        })?;
        Ok(Self { id, gate, yarn })
    }

    /// Has the container's node send SIGKILL to its processes.
    fn kill(&mut self, container: &str) -> Result<()> {
        self.yarn.ok(&format!("container -signal {container} FORCEFUL_SHUTDOWN")).map(drop)
    }

    /// The arguments are those of `Present.java`.
    fn expect_refusal(&mut self, arguments: &str, exception: &str) -> Result<()> {
        let printed = self.yarn.run(&format!("present {arguments}"))?;
        ensure!(printed.out.contains(exception), "expected {exception}, but got {printed:?}");
        Ok(())
    }

    fn finish(self, cluster: &Cluster, attempts: usize) -> Result<()> {
        self.gate.open()?;
        cluster.ensure_success(&self.id, attempts)?;
        cluster.wait_until_idle()
    }
}
