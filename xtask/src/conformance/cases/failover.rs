//! A pair under a stock NodeManager, master and clients, all with their default retries.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::conformance::cluster::{Cluster, Gate};
use crate::conformance::process::{Process, wait_until};
use crate::conformance::site::Setup;
use crate::conformance::tools::files_in;
use crate::conformance::yarn::Yarn;
use crate::conformance::{Manager, Suite};
use crate::zookeeper::{SMALL, ZooKeeper};

const RMADMIN: &str = "org.apache.hadoop.yarn.client.cli.RMAdminCLI";

/// The cluster's own manager is `rm1`.
struct Pair<'a> {
    /// The web addresses.
    webs: [String; 2],
    second: Process,
    // Dropped before the cluster, which ends every process that is left.
    _zookeeper: ZooKeeper,
    cluster: Cluster<'a>,
}

impl<'a> Pair<'a> {
    fn start(suite: &'a Suite, [first, second]: [Manager; 2]) -> Result<Self> {
        let zookeeper = ZooKeeper::start(&suite.tools, 1, SMALL, "")?;
        let setup = Setup::capacity()
            .set("yarn.nodemanager.resource.memory-mb", "8192")
            .set("yarn.nodemanager.resource.cpu-vcores", "8")
            // Hadoop's defaults, which the other cases shorten.
            .set("yarn.resourcemanager.connect.retry-interval.ms", "30000")
            .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "1000");
        let (setup, second_web) = setup.sharing_a_store(&zookeeper.addresses[0])?;
        let mut cluster = Cluster::without_manager(suite, setup)?;
        cluster.start_manager(first)?;
        wait_until("rm1 to be active", || Ok(state(&cluster)? == "ACTIVE"))?;
        let webs = [cluster.web.clone(), second_web];
        let second = start_member(&cluster, second, "rm2")?;
        let mut this = Self { webs, second, _zookeeper: zookeeper, cluster };
        this.wait_for(1, "STANDBY")?;
        this.wait_for(0, "ACTIVE")?;
        Ok(this)
    }

    /// The cluster's calls go to that member from then on.
    fn wait_for(&mut self, member: usize, wanted: &str) -> Result<()> {
        self.cluster.web.clone_from(&self.webs[member]);
        wait_until(wanted, || Ok(state(&self.cluster).is_ok_and(|state| state == wanted)))
    }

    /// A master with one task, on one NodeManager.
    fn start_work(&mut self) -> Result<(Yarn, Gate, String)> {
        let (mut yarn, gate) = (Yarn::start(&self.cluster)?, self.cluster.gate("gate")?);
        self.cluster.add_nodes(1)?;
        let app = yarn.submit(&gate, 1, &[])?;
        gate.wait_for(1, "task-")?;
        Ok((yarn, gate, app))
    }

    /// Kills `rm1`, and has the master ask for a second task. Returns the time until that was started.
    fn kill_first(&mut self, gate: &Gate) -> Result<Duration> {
        let killed = SystemTime::now();
        self.cluster.crash_manager()?;
        fs::write(gate.0.join("more"), "")?;
        let _ = fs::remove_dir_all(self.cluster.path("data"));
        let (task, _) = gate.wait_for(2, "task-")?.pop().context("no task")?;
        let started = gate.0.join(format!("task-{task}")).metadata()?.modified()?;
        self.wait_for(1, "ACTIVE")?;
        Ok(started.duration_since(killed)?)
    }
}

pub(super) fn state(cluster: &Cluster) -> Result<serde_json::Value> {
    Ok(cluster.get("info")?["clusterInfo"]["haState"].take())
}

pub(super) fn start_member(cluster: &Cluster, which: Manager, id: &str) -> Result<Process> {
    let mut command = cluster.manager_command(which, id)?;
    match which {
        Manager::Warpline => command.args(["--rm-id", id]),
        Manager::Hadoop => command.arg(format!("-Dyarn.resourcemanager.ha.id={id}")),
    };
    cluster.spawn(id, &mut command)
}

/// From SIGKILL of the active until a running master has started its next container.
pub(in crate::conformance) fn time_to_next_grant(suite: &Suite) -> Result<Duration> {
    let mut pair = Pair::start(suite, [suite.manager(); 2])?;
    let (_yarn, gate, app) = pair.start_work()?;
    let time = pair.kill_first(&gate)?;
    gate.open()?;
    pair.cluster.ensure_success(&app, 1).map(|()| time)
}

pub(super) fn failover(suite: &Suite) -> Result<()> {
    let mut pair = Pair::start(suite, [Manager::Warpline; 2])?;
    let (mut yarn, gate, app) = pair.start_work()?;
    let states = yarn.ok("rmadmin -getAllServiceState");
    ensure!(
        states.is_ok_and(|it| it.split_whitespace().skip(1).step_by(2).eq(["active", "standby"]))
    );
    yarn.ok("rmadmin -checkHealth rm2")?;

    // It is told only of rm1, and learns of rm2 from that.
    let script = format!(
        "[ $WARPLINE_INDEX = 0 ] && exec echo early; echo before; until [ -e '{}/open' ]; do sleep 0.1; done; echo after",
        gate.0.display()
    );
    let mut run = pair.cluster.warpline()?;
    let run = pair
        .cluster
        .spawn("run", run.args(["run", "-q", "b", "--count", "2", "--", "sh", "-c", &script]))?;
    wait_until("the runs' first lines", || {
        Ok(["early\n", "before\n"].iter().all(|it| run.output().contains(it)))
    })?;
    let job = pair.cluster.app_of_type("JOB")?.context("no job")?;
    wait_until("the first run to end", || {
        Ok(pair.cluster.page(&format!("/api/v1/jobs/{job}"))?.contains("\"succeeded\":1"))
    })?;
    let ended = pair.cluster.run(&["run", "-q", "b", "--", "sh", "-c", "echo $WARPLINE_APP"])?.1;
    let ended = ended
        .lines()
        .find(|line| line.starts_with("application_"))
        .context("no output")?
        .to_owned();

    let time = pair.kill_first(&gate)?;
    println!("        the next container started {:.1} s after SIGKILL", time.as_secs_f64());
    ensure!(yarn.ok("application -list")?.contains(&app), "{app} is not listed");
    wait_until("the output of the live job", || {
        Ok(pair.cluster.run(&["logs", &job])? == (0, "early\nbefore\n".into()))
    })?;
    let (code, said) = pair.cluster.run(&["logs", &ended])?;
    ensure!(
        code == 1 && said.contains("another member"),
        "output is missing without a word: {said}"
    );

    // rm1 joins with an empty folder, and rm2 hands over to it.
    let _first = start_member(&pair.cluster, Manager::Warpline, "rm1")?;
    let rm2 = pair.cluster.page("/metrics");
    ensure!(rm2?.contains("\nwarpline_failovers_total 1\n"), "the failover was not counted");
    pair.wait_for(0, "STANDBY")?;
    wait_until("rm1 to be ready", || Ok(yarn.run("rmadmin -checkHealth rm1")?.code == 0))?;
    pair.cluster.write("yes", "Y\n")?;
    let mut rmadmin = pair.cluster.java(RMADMIN);
    rmadmin
        .args(["-transitionToStandby", "--forcemanual", "rm2"])
        .stdin(File::open(pair.cluster.path("yes"))?);
    crate::workspace::output(&mut rmadmin)?;
    pair.wait_for(0, "ACTIVE")?;
    fs::write(gate.0.join("more"), "")?;
    gate.wait_for(3, "task-")?;
    ensure!(yarn.ok("rmadmin -getServiceState rm2")?.trim() == "standby");
    pair.second.ensure_running()?;

    ensure!(gate.marks("ended-")?.is_empty(), "a container was lost");
    gate.open()?;
    let printed = run.finish()?;
    let mut lines: Vec<_> = printed.lines().filter(|line| !line.starts_with("warpline")).collect();
    lines.sort_unstable();
    ensure!(
        lines == ["after", "before", "early"] && !printed.contains("missing"),
        "the job printed:\n{printed}"
    );
    pair.cluster.ensure_success(&app, 1)?;
    let failovers = ["node0.log", "yarn.log", "node0/logs"]
        .map(|name| lines_on_failover(&pair.cluster.path(name)));
    let failovers = failovers.concat();
    ensure!(!failovers.is_empty(), "no client has logged a failover");
    let sleeps: Vec<_> = failovers.iter().filter(|line| line.contains("after sleeping")).collect();
    ensure!(sleeps.is_empty(), "a client slept: {sleeps:#?}");
    Ok(())
}

/// Of Hadoop's clients, in a log or a folder of logs.
fn lines_on_failover(path: &Path) -> Vec<String> {
    if let Ok(files) = files_in(path) {
        return files.iter().flat_map(|file| lines_on_failover(file)).collect();
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().filter(|line| line.contains("Trying to failover")).map(String::from).collect()
}
