//! The `yarn` commands print what they print against Hadoop's manager.

use anyhow::{Context, Result};

use super::transcript::Transcript;
use crate::conformance::Suite;
use crate::conformance::cluster::Cluster;
use crate::conformance::process::wait_until;
use crate::conformance::site::Setup;
use crate::rest::attempt_of;

/// Hadoop's fair scheduler gives a queue's maximum of cores as its minimum, and leaves three columns unset.
const FAIR_DIFFERENCES: [(&str, &str); 5] = [
    (
        "3.00\nState : RUNNING\nMinResource : <memory : 0, vCores:8>",
        "3.00\nState : RUNNING\nMinResource : <memory : 0, vCores:1>",
    ),
    ("MinResource : <memory : 0, vCores:8>", "MinResource : <memory : 0, vCores:0>"),
    ("MinResource : <memory : 0, vCores:4>", "MinResource : <memory : 0, vCores:0>"),
    (
        "| null | RUNNING | 75.00% | 133.33% | -100.00% | 3.00 | -1 |",
        "| root.a | RUNNING | 75.00% | 133.33% | 100.00% | 3.00 | 2147483647 |",
    ),
    (
        "| null | RUNNING | 25.00% | .00% | -100.00% | 1.00 | -1 |",
        "| root.b | RUNNING | 25.00% | .00% | 100.00% | 1.00 | 2147483647 |",
    ),
];

pub(super) fn under_fair(suite: &Suite) -> Result<()> {
    let cluster = Cluster::start(suite, small(Setup::fair()))?;
    let mut transcript = Transcript::new(&cluster)?;
    tour(&cluster, &mut transcript, "")?;
    transcript.check(suite, "yarn-commands-fair.txt", &FAIR_DIFFERENCES)
}

pub(super) fn under_capacity(suite: &Suite) -> Result<()> {
    let setup = small(Setup::capacity())
        .set("yarn.node-labels.enabled", "true")
        .set("yarn.cluster.max-application-priority", "10");
    let cluster = Cluster::start(suite, setup)?;
    let mut transcript = Transcript::new(&cluster)?;
    tour(
        &cluster,
        &mut transcript,
        "application -appId APP_2 -updatePriority 5
         application -appId APP_2 -updatePriority 50",
    )?;
    transcript.name(&format!("{}=gpu", cluster.nodes[0].id), "NODE=gpu");
    transcript.name(&format!("{}=tpu", cluster.nodes[0].id), "NODE=tpu");
    transcript.run(
        "rmadmin -addToClusterNodeLabels gpu(exclusive=false)
         rmadmin -replaceLabelsOnNode NODE=gpu
         rmadmin -replaceLabelsOnNode NODE=tpu
         cluster --list-node-labels
         node -status NODE
         rmadmin -removeFromClusterNodeLabels gpu
         rmadmin -removeFromClusterNodeLabels gpu
         cluster --list-node-labels
         node -status NODE",
    )?;
    transcript.check(suite, "yarn-commands-capacity.txt", &[])
}

/// A master and three tasks fill both nodes, so that the nodes read alike wherever each lands.
fn small(setup: Setup) -> Setup {
    setup.set("yarn.nodemanager.resource.memory-mb", "2048")
}

fn tour(cluster: &Cluster, transcript: &mut Transcript, while_waiting: &str) -> Result<()> {
    transcript.run(
        "application -list
         node -list -showDetails
         cluster --list-node-labels
         cluster --list-node-attributes",
    )?;

    let gate = cluster.gate("gate")?;
    let first = transcript.yarn.submit(&gate, 3, &["name=first", "type=SPARK", "tags=Livy-1,x"])?;
    let tasks = gate.wait_for(3, "task-")?;
    let second = transcript.yarn.submit(&gate, 0, &["name=second", "queue=root.b"])?;
    let attempts = cluster.get(&format!("apps/{first}/appattempts"))?;
    let master = attempts["appAttempts"]["appAttempt"][0]["containerId"].as_str();
    transcript.name(master.context("the attempt has no master")?, "CONTAINER_MASTER");
    tasks.iter().for_each(|(task, _)| transcript.name(task, "CONTAINER_TASK"));
    for (app, number) in [(&first, 1), (&second, 2)] {
        transcript.name(app, &format!("APP_{number}"));
        transcript.name(&attempt_of(app, 1), &format!("ATTEMPT_{number}"));
    }
    wait_until("the nodes to report the tasks", || {
        let listed = transcript.yarn.ok(&format!("container -list {}", attempt_of(&first, 1)))?;
        Ok(listed.matches("RUNNING").count() == 4)
    })?;
    transcript.run(
        "application -list
         application -list -appStates ACCEPTED
         application -list -appTypes spark
         application -list -appTags livy-1
         application -list -appTags other
         application -status APP_1
         application -status APP_2
         application -status application_1_0001
         applicationattempt -list APP_1
         applicationattempt -list APP_2
         applicationattempt -status ATTEMPT_1
         applicationattempt -status appattempt_1_0001_000001
         container -list ATTEMPT_1
         container -status CONTAINER_MASTER
         container -status CONTAINER_TASK
         container -status container_1_0001_01_000001
         container -signal CONTAINER_MASTER OUTPUT_THREAD_DUMP
         node -list -all
         node -list -states LOST
         node -status NODE
         queue -status a
         queue -status root.b
         queue -status root
         queue -status nowhere
         queue -list all
         top -cols 200 -rows 20
         top -cols 200 -rows 20 -queues root.b
         rmadmin -refreshQueues
         rmadmin -refreshNodes
         rmadmin -refreshUserToGroupsMappings
         rmadmin -getGroups nobody-at-all
         application -appId APP_2 -changeQueue root.a
         application -appId APP_2 -changeQueue root.nowhere",
    )?;
    transcript.run(while_waiting)?;
    transcript.run("applicationattempt -fail ATTEMPT_2")?;
    transcript.name(&attempt_of(&second, 2), "NEXT_ATTEMPT");
    wait_until("the next attempt", || {
        let listed = transcript.yarn.ok(&format!("applicationattempt -list {second}"))?;
        Ok(listed.contains("FAILED") && listed.contains("SCHEDULED"))
    })?;
    transcript.run("applicationattempt -list APP_2")?;
    transcript.yarn.ok(&format!("application -appId {second} -updateLifetime 3600"))?;
    transcript.run(
        "application -status APP_2
         application -kill APP_2
         application -kill APP_2
         application -kill application_1_0001
         application -status APP_2",
    )?;

    gate.open()?;
    cluster.ended(&first)?;
    cluster.wait_until_idle()?;
    wait_until("the attempt to end", || {
        Ok(transcript.yarn.ok(&format!("applicationattempt -list {first}"))?.contains("FINISHED"))
    })?;
    transcript.run(
        "application -list -appStates ALL
         application -status APP_1
         applicationattempt -list APP_1
         container -list ATTEMPT_1
         rmadmin -updateNodeResource NODE 3072 6",
    )?;
    cluster.wait_for_figure("totalMB", 5120)?;
    transcript.run("node -status NODE")
}
