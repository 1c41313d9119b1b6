//! Attributes, constraints, resizing and profiles, driven by Hadoop's own clients on stock NodeManagers.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::frameworks::shell_client;
use super::transcript::Transcript;
use crate::conformance::Suite;
use crate::conformance::cluster::{Cluster, Gate};
use crate::conformance::process::wait_until;
use crate::conformance::site::{Setup, xml};
use crate::conformance::yarn::Yarn;

const HANDLER: &str = "yarn.resourcemanager.placement-constraints.handler";
const PROFILES: &str = r#"{
  "default": { "memory-mb": 1024, "vcores": 1 },
  "wide": { "memory-mb": 2048, "vcores": 2 }
}"#;

/// Every node says that its `os` is `linux`.
fn with_attributes(setup: Setup) -> Setup {
    setup.set("yarn.nodemanager.node-attributes.provider", "config").set(
        "yarn.nodemanager.node-attributes.provider.configured-node-attributes",
        "os,STRING,linux",
    )
}

/// The commands print what they print against Hadoop's manager.
pub(super) fn commands(suite: &Suite) -> Result<()> {
    let setup = with_attributes(Setup::capacity())
        .set("yarn.resourcemanager.resource-profiles.enabled", "true")
        .file("resource-profiles.json", PROFILES);
    let cluster = Cluster::start(suite, setup)?;
    let mut transcript = Transcript::new(&cluster)?;
    transcript.run(
        "nodeattributes -add 127.0.0.2:disk=nvme,java=17
         nodeattributes -add 127.0.0.3:disk=hdd
         nodeattributes -add 127.0.0.9:disk=ssd -failOnUnknownNodes
         nodeattributes -add 127.0.0.9:disk=ssd
         nodeattributes -add 127.0.0.2:nm.yarn.io/disk=ssd
         nodeattributes -list
         nodeattributes -attributestonodes -attributes disk
         nodeattributes -nodestoattributes -nodes 127.0.0.2
         nodeattributes -remove 127.0.0.2:gpu
         nodeattributes -remove 127.0.0.2:java
         nodeattributes -replace 127.0.0.3:arch=arm
         nodeattributes -nodestoattributes -nodes 127.0.0.2
         nodeattributes -nodestoattributes -nodes 127.0.0.3
         profiles
         profiles wide
         profiles narrow",
    )?;
    let id = &cluster.nodes[0].id;
    let [memory, vcores] =
        ["memory", "vcores"].map(|it| format!("yarn.resource.dynamic.{id}.{it}"));
    let sizes =
        xml([("yarn.resource.dynamic.nodes", id.as_str()), (&memory, "6144"), (&vcores, "6")]);
    cluster.write("conf/dynamic-resources.xml", sizes)?;
    transcript.run("rmadmin -refreshNodesResources")?;
    cluster.wait_for_figure("totalMB", 10240)?;
    transcript.run("node -status NODE")?;
    check_beans(&cluster)?;
    transcript.check(suite, "yarn-commands-placement.txt", &[])
}

/// Those that Ambari's alerts and dashboards read.
fn check_beans(cluster: &Cluster) -> Result<()> {
    let beans = |query: &str| {
        let mut reply: Value = serde_json::from_str(&cluster.page(&format!("/jmx?qry={query}"))?)?;
        anyhow::Ok(serde_json::from_value::<Vec<Value>>(reply["beans"].take())?)
    };
    let managers = |name: &str| beans(&format!("Hadoop:service=ResourceManager,name={name}"));
    let nodes = managers("RMNMInfo")?.pop().context("no RMNMInfo")?;
    let nodes: Vec<Value> =
        serde_json::from_str(nodes["LiveNodeManagers"].as_str().context("no nodes")?)?;
    let grown = nodes.iter().find(|node| node["NodeId"] == cluster.nodes[0].id.as_str());
    let is_true =
        grown.is_some_and(|node| node["State"] == "RUNNING" && node["AvailableMemoryMB"] == 6144);
    ensure!(nodes.len() == 2 && is_true, "the live nodes are {nodes:?}");
    // Hadoop's figures lag.
    wait_until("the four ports to count the nodes' calls", || {
        let ports = managers("RpcActivityForPort*")?;
        let is_trackers = |port: &Value| {
            port["NumOpenConnections"] == 2 && port["RpcProcessingTimeNumOps"].as_u64() > Some(2)
        };
        Ok(ports.len() == 4
            && ports.iter().any(is_trackers)
            && ports.iter().all(|it| it["RpcQueueTimeAvgTime"].is_number()))
    })?;
    let (process, machine) = (managers("JvmMetrics")?, beans("java.lang:type=OperatingSystem")?);
    ensure!(
        process.iter().any(|it| it["MemHeapUsedM"].as_f64() > Some(1.0)),
        "no heap: {process:?}"
    );
    ensure!(machine.iter().any(|it| it["SystemCpuLoad"].is_number()), "no load: {machine:?}");
    Ok(())
}

/// Under fair, where Hadoop has none of this. The attribute has to outlast a restart first.
pub(super) fn constraints(suite: &Suite) -> Result<()> {
    let setup = with_attributes(Setup::fair())
        .with_jars(&suite.tools.distributed_shell()?)
        .set("yarn.resourcemanager.resource-profiles.enabled", "true")
        .file("resource-profiles.json", PROFILES);
    let mut cluster = Cluster::start(suite, setup)?;
    let hosts = [0, 1].map(|number| cluster.nodes[number].host.clone());
    Yarn::start(&cluster)?.ok(&format!("nodeattributes -add {}:disk=nvme", hosts[1]))?;
    cluster.restart_manager()?;
    cluster.wait_for_nodes()?;

    let gate = cluster.gate("gate")?;
    let task = format!(
        "cd '{}'; echo $NM_HOST > task-$CONTAINER_ID; until [ -e open ]; do sleep 0.2; done",
        gate.0.display()
    );
    let mut client = shell_client(&cluster, &task)?;
    client.args(["-container_resource_profile", "default", "-placement_spec"]);
    client.arg("db(3),AND(NOTIN,NODE,db:nm.yarn.io/os=linux):web(2),AND(IN,NODE,db:disk=nvme)");
    let client = cluster.spawn("shell", &mut client)?;
    gate.wait_for(4, "task-")?;
    let app = cluster.app_of_type("YARN")?.context("no application")?;
    wait_until("the third to wait with a reason", || {
        let (_, status) = cluster.run(&["status", &app])?;
        Ok(status.contains("placement constraint: ") && status.contains("a node with no db"))
    })?;
    let mut ran_on: Vec<_> =
        gate.marks("task-")?.into_iter().map(|(_, host)| host.trim().to_owned()).collect();
    ran_on.sort();
    ensure!(
        ran_on == [0, 1, 1, 1].map(|number| hosts[number].clone()),
        "the tasks ran on {ran_on:?}"
    );
    gate.open()?;
    client.finish()?;
    cluster.ensure_success(&app, 1)?;

    let on = |options: &str| {
        let words = format!("run -q a {options} -- printenv NM_HOST");
        let (code, printed) = cluster.run(&words.split(' ').collect::<Vec<_>>())?;
        anyhow::Ok((code, hosts.each_ref().map(|host| printed.matches(host).count())))
    };
    for (options, expected) in [
        ("-n 3 --on disk=nvme --on os=linux", (0, [0, 3])),
        ("-n 2 --on disk!=nvme", (0, [2, 0])),
        ("-n 2 --gang --spread node", (0, [1, 1])),
        ("-n 2 --gang --spread rack", (125, [0, 0])),
        ("--on disk=tape", (125, [0, 0])),
    ] {
        let found = on(options)?;
        ensure!(found == expected, "run {options} gave {found:?}, not {expected:?}");
    }
    cluster.wait_until_idle()
}

/// Has `Master.java` resize its first task, and waits until its node and the books agree.
fn resize(cluster: &Cluster, gate: &Gate, megabytes: u64) -> Result<()> {
    let (task, node) = gate.marks("task-")?.remove(0);
    let node = cluster.nodes.iter().find(|it| it.id == node).context("an unknown node")?;
    gate.tell("resize", &megabytes.to_string())?;
    let http = crate::rest::http_client().build()?;
    let url = format!("http://{}/ws/v1/node/containers/{task}", node.http_address);
    wait_until(&format!("the node to give the task {megabytes} MB"), || {
        let reply: Value = http.get(&url).header("Accept", "application/json").send()?.json()?;
        Ok(reply["container"]["totalMemoryNeededMB"] == megabytes)
    })?;
    cluster.wait_for_figure("allocatedMB", 1024 + megabytes)
}

pub(super) fn resizing(suite: &Suite) -> Result<()> {
    let setup = Setup::fair()
        .set(HANDLER, "placement-processor")
        .set("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", "20000");
    let mut cluster = Cluster::start(suite, setup)?;
    let (gate, mut yarn) = (cluster.gate("gate")?, Yarn::start(&cluster)?);
    let app = yarn.submit(&gate, 1, &[&format!("host={}", cluster.nodes[1].host)])?;
    let (_, node) = gate.wait_for(1, "task-")?.remove(0);
    ensure!(
        cluster.node_without_master(&app)? == 0,
        "the master is not on the host that it was tied to"
    );
    resize(&cluster, &gate, 3072)?;
    resize(&cluster, &gate, 2048)?;

    // The master registered anti-affinity for the tag, and its request brings none.
    gate.tell("spread", "3")?;
    let (_, rejected) = gate.wait_for(1, "rejected-")?.remove(0);
    let spread = gate.wait_for(2, "spread-")?;
    ensure!(
        rejected == "1" && spread[0].1 != spread[1].1,
        "{rejected} were rejected, and the rest are {spread:?}"
    );

    cluster.restart_manager()?;
    cluster.wait_for_figure("allocatedMB", 5120)?;
    // Having registered again it asks again for the one that was rejected, which the adopted tags still keep out.
    gate.wait_for(2, "rejected-")?;
    ensure!(gate.marks("spread-")?.len() == 2, "the tags did not outlast the restart");
    gate.tell("release", "")?;
    resize(&cluster, &gate, 1024)?;
    resize(&cluster, &gate, 3072)?;

    let master_is_there = cluster.nodes[1].id == node;
    yarn.ok(&format!(
        "rmadmin -updateNodeResource {node} {} 4 3000",
        if master_is_there { 2048 } else { 1024 }
    ))?;
    let (task, _) = gate.wait_for(1, "warned-")?.remove(0);
    let (_, told) = gate.wait_for(1, &format!("ended-{task}"))?.remove(0);
    ensure!(
        told.starts_with("-102") && told.contains("made smaller"),
        "the master was told {told:?}"
    );
    gate.open()?;
    cluster.ensure_success(&app, 1)?;
    cluster.wait_until_idle()
}
