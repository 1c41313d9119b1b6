//! Hadoop's Java client books room on a cluster that another application keeps full.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use crate::conformance::Suite;
use crate::conformance::cluster::Cluster;
use crate::conformance::process::wait_until;
use crate::conformance::site::{Setup, xml};
use crate::conformance::yarn::Yarn;
use crate::rest::attempt_of;

/// Longer than the default, so that a busy machine too keeps within one.
const STEP: u64 = 5_000;
const HOUR: u64 = 3_600_000;

pub(super) fn under_fair(suite: &Suite) -> Result<()> {
    let queues = r#"<allocations>
      <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
      <queue name="a"><weight>3</weight><reservation/></queue>
      <queue name="b"/>
    </allocations>"#;
    book_and_run(start(suite, Setup::fair().file("fair-scheduler.xml", queues))?)
}

pub(super) fn under_capacity(suite: &Suite) -> Result<()> {
    book_and_run(start(suite, capacity())?)
}

/// Hadoop's files give FIFO no queue to book in, so this takes the road through `warpline convert`.
pub(super) fn under_fifo(suite: &Suite) -> Result<()> {
    let mut cluster = start(suite, capacity())?;
    cluster.ok(&["convert", "conf", "--output", "warpline.toml"])?;
    cluster.edit("warpline.toml", &[("policy = \"capacity\"", "policy = \"fifo\"")])?;
    cluster.restart_manager()?;
    cluster.wait_for_nodes()?;
    let scheduler = cluster.get("scheduler")?["scheduler"]["schedulerInfo"]["type"].take();
    ensure!(scheduler == "fifoScheduler", "the scheduler is {scheduler}");
    book_and_run(cluster)
}

fn capacity() -> Setup {
    let queues = xml([
        ("yarn.scheduler.capacity.maximum-am-resource-percent", "1"),
        ("yarn.scheduler.capacity.root.queues", "a,b"),
        ("yarn.scheduler.capacity.root.a.capacity", "75"),
        ("yarn.scheduler.capacity.root.a.reservable", "true"),
        ("yarn.scheduler.capacity.root.b.capacity", "25"),
        ("yarn.scheduler.capacity.root.b.user-limit-factor", "4"),
    ]);
    Setup::capacity().file("capacity-scheduler.xml", &queues)
}

fn start(suite: &Suite, setup: Setup) -> Result<Cluster<'_>> {
    let setup = setup
        .set("yarn.resourcemanager.reservation-system.enable", "true")
        .set("yarn.resourcemanager.reservation-system.planfollower.time-step", &STEP.to_string())
        .set("yarn.nodemanager.resource.memory-mb", "2048")
        .set("yarn.nodemanager.resource.cpu-vcores", "2");
    Cluster::start(suite, setup)
}

fn now() -> Result<u64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}

/// The queue `a` can book three of the nodes' four containers.
fn book_and_run(mut cluster: Cluster) -> Result<()> {
    let (mut yarn, others, own) =
        (Yarn::start(&cluster)?, cluster.gate("others")?, cluster.gate("own")?);
    yarn.submit(&others, 3, &["queue=root.b"])?;
    others.wait_for(3, "task-")?;

    let later = (now()? + HOUR).next_multiple_of(STEP);
    let id = yarn.ok(&format!("reserve submit a 1 {later} {}", later + HOUR))?.trim().to_owned();
    let app = yarn.submit(&own, 2, &["queue=root.a", &format!("reservation={id}")])?;
    let report = cluster.get(&format!("apps/{app}"))?;
    ensure!(report["app"]["runningContainers"] == 0, "it did not wait for its start: {report}");
    let start = bring_forward(&mut yarn, &id)?;
    let end = start + HOUR;

    own.wait_for(2, "task-")?;
    let asked = own.wait_for(1, "asked")?[0].1.parse::<u64>()?;
    let granted = grant_times(&cluster, &app)?;
    let (master, tasks) =
        (granted[0].checked_sub(start).context("it ran early")?, granted[2].saturating_sub(asked));
    println!("        master granted {master} ms after the start, tasks {tasks} ms after it asked");
    ensure!(master.max(tasks) <= STEP, "the booked containers came more than a step late");

    let refusal = yarn.run(&format!("reserve submit a 2 {} {end}", start + HOUR / 2))?.err;
    ensure!(
        refusal.contains("the shortfall is") && refusal.contains("the earliest start that fits"),
        "{refusal}"
    );

    cluster.restart_manager()?;
    let listed = yarn.ok("reserve list a")?;
    ensure!(
        listed == format!("{id} alice test R_ORDER 3: 3072 MB from {start} to {end}\n"),
        "{listed}"
    );
    let wait_until_in = |queue: &str| {
        wait_until(&format!("its three containers to be in {queue}"), || {
            let report = &cluster.get(&format!("apps/{app}"))?["app"];
            Ok(report["runningContainers"] == 3 && report["queue"] == queue)
        })
    };
    wait_until_in(&format!("root.a.{id}"))?;

    yarn.ok(&format!("reserve delete {id}"))?;
    wait_until_in("root.a.a-default")?;
    ensure!(yarn.ok("reserve list a")?.is_empty(), "it is still listed");
    own.open()?;
    ensure!(cluster.ended(&app)?["finalStatus"] == "SUCCEEDED", "it did not succeed");
    Ok(())
}

/// Makes the booking one of three containers that starts soon, and returns when.
fn bring_forward(yarn: &mut Yarn, id: &str) -> Result<u64> {
    let mut lead = 1_000;
    loop {
        let start = (now()? + lead).next_multiple_of(STEP);
        match yarn.ok(&format!("reserve update {id} 3 {start} {}", start + HOUR)) {
            // The call was too slow: the start had passed when it arrived.
            Err(_) if now()? >= start && lead < 60_000 => lead *= 4,
            outcome => return outcome.map(|_| start),
        }
    }
}

/// When each of the application's three containers was granted, in order.
fn grant_times(cluster: &Cluster, app: &str) -> Result<[u64; 3]> {
    let listed =
        cluster.get(&format!("apps/{app}/appattempts/{}/containers", attempt_of(app, 1)))?;
    let containers = listed["container"].as_array().into_iter().flatten();
    let mut times: Vec<u64> =
        containers.filter_map(|container| container["startedTime"].as_u64()).collect();
    times.sort_unstable();
    times.try_into().ok().with_context(|| format!("it has not three containers: {listed}"))
}
