//! `warpline run` on NodeManagers.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::conformance::cluster::Cluster;
use crate::conformance::process::wait_until;
use crate::conformance::site::Setup;
use crate::conformance::{Manager, Suite};

pub(super) fn runs(suite: &Suite) -> Result<()> {
    let mut cluster = Cluster::start(suite, Setup::fair())?;
    twenty_runs_spread_and_keep_their_exit_codes(&cluster)?;
    arguments_arrive_unchanged(&cluster)?;
    a_time_limit_holds(&cluster)?;
    a_killed_job_keeps_its_output(&cluster)?;
    a_run_outlives_the_manager(&mut cluster)?;
    a_dead_node_holds_up_no_job(&mut cluster)?;
    cluster.wait_until_idle()
}

fn twenty_runs_spread_and_keep_their_exit_codes(cluster: &Cluster) -> Result<()> {
    let script = r#"echo "run $WARPLINE_INDEX of $WARPLINE_APP"; exit $WARPLINE_INDEX"#;
    let (code, printed) =
        cluster.run(&["run", "-q", "a", "--count", "20", "--", "sh", "-c", script])?;
    ensure!(code == 1 && printed.contains("19 of 20 runs failed"), "it exited {code}:\n{printed}");
    let job = printed.lines().find_map(|line| line.strip_prefix("run 0 of "));
    let job = job.with_context(|| format!("run 0 printed nothing:\n{printed}"))?;
    let (tries, logs) = (tries(cluster, job)?, cluster.run(&["logs", job])?.1);
    ensure!(tries.len() == 20, "there were {} tries", tries.len());
    for (index, run) in tries.iter().enumerate() {
        ensure!(run["exit_code"] == index, "run {index} has the wrong exit code: {run}");
        let line = format!("run {index} of {job}\n");
        ensure!(
            printed.contains(&line) && logs.contains(&line),
            "no output of run {index}:\n{printed}"
        );
        let is_told = index == 0 || printed.contains(&format!("run {index}: exited {index}\n"));
        ensure!(is_told, "the exit code of run {index} was not shown:\n{printed}");
    }
    let nodes: BTreeSet<_> = tries.iter().filter_map(|run| run["node"].as_str()).collect();
    ensure!(nodes.len() == 2, "they ran only on {nodes:?}");
    Ok(())
}

fn arguments_arrive_unchanged(cluster: &Cluster) -> Result<()> {
    let odd = "it's \"$HOME\" `id` \\ {{HOME}} <LOG_DIR> é\n!";
    let outcome = cluster.run(&["run", "-q", "a", "--", "printf", "%s", odd])?;
    ensure!(outcome == (0, odd.into()), "it gave {outcome:?}");
    Ok(())
}

fn a_time_limit_holds(cluster: &Cluster) -> Result<()> {
    let (code, printed) =
        cluster.run(&["run", "-q", "a", "--time-limit", "1s", "--", "sleep", "1000"])?;
    ensure!(code != 0 && printed.contains("time limit"), "it exited {code}:\n{printed}");
    Ok(())
}

fn a_killed_job_keeps_its_output(cluster: &Cluster) -> Result<()> {
    let job = start(cluster, "echo so far; touch killed; sleep 1000")?;
    wait_until("the run to start", || Ok(cluster.path("killed").exists()))?;
    cluster.run(&["kill", &job])?;
    wait_until("its output", || Ok(cluster.run(&["logs", &job])?.1 == "so far\n"))
}

fn a_run_outlives_the_manager(cluster: &mut Cluster) -> Result<()> {
    let script = "echo before; until [ -e restarted ]; do sleep 0.1; done; echo after; exit 7";
    let job = start(cluster, script)?;
    wait_until("its first line", || Ok(cluster.run(&["logs", &job])?.1 == "before\n"))?;
    cluster.crash_manager()?;
    cluster.start_manager(Manager::Warpline)?;
    std::fs::write(cluster.path("restarted"), "")?;
    let logs = cluster.run(&["logs", "--follow", &job])?.1;
    ensure!(logs == "before\nafter\n", "its output is {logs:?}");
    let tries = tries(cluster, &job)?;
    ensure!(tries.len() == 1 && tries[0]["exit_code"] == 7, "its tries are {tries:?}");
    Ok(())
}

/// The node expires only after ten minutes, which is longer than we wait.
fn a_dead_node_holds_up_no_job(cluster: &mut Cluster) -> Result<()> {
    cluster.nodes[0].process.crash()?;
    let (code, printed) = cluster.run(&["run", "-q", "a", "--count", "4", "--", "true"])?;
    ensure!(code == 0, "it exited {code}:\n{printed}");
    Ok(())
}

/// Returns the job's id.
fn start(cluster: &Cluster, script: &str) -> Result<String> {
    let (code, printed) = cluster.run(&["run", "-q", "a", "--detach", "--", "sh", "-c", script])?;
    ensure!(code == 0, "it was not accepted: {printed}");
    Ok(printed.trim().into())
}

fn tries(cluster: &Cluster, job: &str) -> Result<Vec<Value>> {
    let mut status: Value = serde_json::from_str(&cluster.run(&["status", "--json", job])?.1)?;
    Ok(serde_json::from_value(status["tries"].take())?)
}
