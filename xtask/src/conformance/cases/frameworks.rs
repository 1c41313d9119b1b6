//! MapReduce, Spark and the distributed shell give the right answers, also when a node or the manager dies under them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::conformance::Suite;
use crate::conformance::cluster::{Cluster, Gate, Node};
use crate::conformance::process::{Process, wait_for};
use crate::conformance::site::{Setup, xml};
use crate::conformance::tools::{JVM_FLAGS, files_in, sources};
use crate::conformance::yarn::Yarn;

/// Without pages: in client mode the driver can die if its master registers while it is setting them up.
pub(super) const SMALL_SPARK: [&str; 2] = ["spark.executor.instances=1", "spark.ui.enabled=false"];

pub(super) fn mapreduce(suite: &Suite) -> Result<()> {
    let setup = Setup::capacity().set("yarn.log-aggregation-enable", "true");
    let cluster = Cluster::start(suite, setup)?;
    let job = Job::word_count(&cluster)?.under_way(&cluster, 2)?;
    let app = job.app.clone();
    let page = cluster.page(&format!("/proxy/{app}/"))?;
    ensure!(page.contains("word count"), "the proxy did not show the master's page:\n{page}");
    job.finish(&cluster)?;
    cluster.wait_until_idle()?;

    let mut yarn = Yarn::start(&cluster)?;
    let logs = yarn.gathered_logs(&app)?;
    ensure!(logs.contains("MRAppMaster"), "yarn logs does not show the master's log:\n{logs}");
    let logs = yarn.ok(&format!("logs -applicationId {app} -am 1"))?;
    ensure!(logs.contains("MRAppMaster"), "yarn logs -am does not show the log:\n{logs}");
    Ok(())
}

pub(super) fn distributed_shell(suite: &Suite) -> Result<()> {
    let jars = suite.tools.distributed_shell()?;
    let setup = Setup::capacity()
        .with_jars(&jars)
        .file("resource-types.xml", xml([("yarn.resource-types", "loom")]))
        .file("node-resources.xml", xml([("yarn.nodemanager.resource-type.loom", "1")]))
        .set(
            "yarn.scheduler.capacity.resource-calculator",
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        );
    let cluster = Cluster::start(suite, setup)?;
    let gate = cluster.gate("gate")?;
    // Each node has one loom, so a task that meets another there fails.
    let script =
        "mkdir $NM_HOST && sleep 1 && rmdir $NM_HOST && echo $NM_HOST > task-$CONTAINER_ID";
    let mut client = shell_client(&cluster, &format!("cd '{}' && {script}", gate.0.display()))?;
    client.args(["-num_containers", "4", "-container_resources", "memory-mb=1024,vcores=1,loom=1"]);
    cluster.spawn("shell", &mut client)?.finish()?;

    let hosts: Vec<_> = gate.marks("task-")?.into_iter().map(|(_, host)| host).collect();
    let has_served = |node: &Node| hosts.iter().any(|host| host.trim() == node.host);
    ensure!(
        hosts.len() == 4 && cluster.nodes.iter().all(has_served),
        "the script ran on {hosts:?}"
    );
    cluster.ensure_success(&cluster.app_of_type("YARN")?.context("no application")?, 1)?;
    cluster.wait_until_idle()
}

/// The distributed shell's client, whose tasks run this script.
pub(super) fn shell_client(cluster: &Cluster, script: &str) -> Result<Command> {
    let mut jars = files_in(&cluster.suite.tools.distributed_shell()?)?.into_iter();
    let jar = jars.find(|jar| jar.to_string_lossy().contains("distributedshell"));
    let mut client = cluster.java("org.apache.hadoop.yarn.applications.distributedshell.Client");
    client.arg("-jar").arg(jar.context("no jar")?).args(["-queue", "a", "-master_memory", "512"]);
    cluster.write("task.sh", script)?;
    client.arg("-shell_command").arg(format!("sh '{}'", cluster.path("task.sh").display()));
    // It stages its files in the user's home folder.
    client.env("JAVA_TOOL_OPTIONS", format!("'-Duser.home={}'", cluster.path("home").display()));
    Ok(client)
}

pub(super) fn spark_client(suite: &Suite) -> Result<()> {
    let cluster = Cluster::start(suite, Setup::capacity())?;
    let job = Job::spark(&cluster, "client", &SMALL_SPARK)?;
    job.under_way(&cluster, 1)?.finish(&cluster)?;
    cluster.wait_until_idle()
}

pub(super) fn spark_cluster(suite: &Suite) -> Result<()> {
    let cluster = Cluster::start(suite, Setup::fair())?;
    let dynamic = [
        "spark.dynamicAllocation.enabled=true",
        "spark.dynamicAllocation.initialExecutors=0",
        "spark.dynamicAllocation.maxExecutors=2",
    ];
    // Two tasks at once show that the job grew from no executors to two.
    let job = Job::spark(&cluster, "cluster", &dynamic)?.under_way(&cluster, 2)?;
    let page = cluster.page(&format!("/proxy/{}/", job.app))?;
    ensure!(page.contains("Spark Jobs"), "the proxy did not show the driver's page:\n{page}");
    let after = ["run", "--detach", "--queue", "a", "--after", &job.app, "--", "true"];
    let dependent = suite.warpline.as_ref().map(|_| cluster.run(&after)).transpose()?;
    if let Some((_, id)) = &dependent {
        let status = cluster.run(&["status", id.trim()])?.1;
        ensure!(status.contains("it runs after"), "a job does not wait for Spark:\n{status}");
    }
    job.finish(&cluster)?;
    if let Some((_, id)) = dependent {
        cluster.ok(&["wait", id.trim()])?;
    }
    cluster.wait_until_idle()
}

pub(super) fn node_killed(suite: &Suite) -> Result<()> {
    // A master and two mappers cannot all be on one node.
    let setup = Setup::fair()
        .set("yarn.nodemanager.resource.memory-mb", "2048")
        .set("yarn.nm.liveness-monitor.expiry-interval-ms", "20000");
    let mut cluster = Cluster::start(suite, setup)?;
    let job = Job::word_count(&cluster)?.under_way(&cluster, 2)?;
    let victim = cluster.node_without_master(&job.app)?;
    let report = cluster.get(&format!("nodes/{}", cluster.nodes[victim].id))?;
    let lost = report["node"]["numContainers"].as_u64().context("no count")? as usize;
    ensure!(lost > 0, "the node to kill runs nothing");

    cluster.nodes[victim].process.crash()?;
    cluster.wait_for_figure("lostNodes", 1)?;
    job.finish_with(&cluster, 2 + lost)
}

pub(super) fn manager_killed(suite: &Suite) -> Result<()> {
    let mut cluster = Cluster::start(suite, Setup::capacity())?;
    let word_count = Job::word_count(&cluster)?.under_way(&cluster, 2)?;
    let spark = Job::spark(&cluster, "cluster", &SMALL_SPARK)?;
    let spark = spark.under_way(&cluster, 1)?;
    let before = cluster.figure("containersAllocated")?.as_u64().context("no count")?;

    cluster.restart_manager()?;
    cluster.wait_for_figure("containersAllocated", before)?;
    spark.gate.open()?;
    // The reducer's container is granted by the new manager.
    word_count.finish_with(&cluster, 2)?;
    spark.finish(&cluster)
}

pub(super) fn spark_home(cluster: &Cluster) -> Result<PathBuf> {
    let versions = files_in(&cluster.suite.tools.python("python")?.with_file_name("../lib"))?;
    Ok(versions.first().context("no pyspark")?.join("site-packages/pyspark").canonicalize()?)
}

/// Each as `KEY=VALUE`.
pub(super) fn spark_settings(cluster: &Cluster, more: &[&str]) -> Result<Vec<String>> {
    let (python, home) = (cluster.suite.tools.python("python")?, spark_home(cluster)?);
    let mut conf = vec![
        format!("spark.pyspark.python={}", python.display()),
        format!("spark.yarn.jars=local:{}/jars/*", home.display()),
        format!("spark.yarn.stagingDir=file://{}", cluster.path("spark-staging").display()),
        "spark.yarn.populateHadoopClasspath=false".into(),
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.2".into(),
        "spark.yarn.am.waitTime=360s".into(),
        "spark.yarn.scheduler.heartbeat.interval-ms=500".into(),
    ];
    for part in ["driver", "executor", "yarn.am"] {
        conf.push(format!("spark.{part}.memory=512m"));
        conf.push(format!("spark.{part}.extraJavaOptions={JVM_FLAGS}"));
    }
    conf.extend(more.iter().map(|&setting| setting.into()));
    Ok(conf)
}

/// A job whose tasks wait at a gate.
pub(super) struct Job {
    client: Process,
    pub(super) gate: Gate,
    app_type: &'static str,
    /// Known once it is under way.
    pub(super) app: String,
    result_file: &'static str,
    result: &'static str,
}

impl Job {
    pub(super) fn write_words(cluster: &Cluster) -> Result<()> {
        fs::create_dir_all(cluster.path("words"))?;
        cluster.write("words/1", "warp and weft\nwarp\n")?;
        cluster.write("words/2", "weft and warp and line\n")
    }

    pub(super) fn word_count(cluster: &Cluster) -> Result<Self> {
        Self::write_words(cluster)?;
        let gate = cluster.gate("mapreduce-gate")?;
        let mut command = cluster.java("WordCount");
        command.args([&gate.0, &cluster.path("words"), &cluster.path("counts")]);
        Ok(Self {
            client: cluster.spawn("word-count", &mut command)?,
            gate,
            app_type: "MAPREDUCE",
            app: String::new(),
            result_file: "counts/part-r-00000",
            result: "and\t3\nline\t1\nwarp\t3\nweft\t2\n",
        })
    }

    pub(super) fn spark(cluster: &Cluster, mode: &str, settings: &[&str]) -> Result<Self> {
        let home = spark_home(cluster)?;
        let gate = cluster.gate("spark-gate")?;
        let mut command = cluster.command(home.join("bin/spark-submit"));
        command.env("SPARK_HOME", &home).env("SPARK_SUBMIT_OPTS", JVM_FLAGS);
        command.env("SPARK_LOCAL_IP", "127.0.0.1").env("SPARK_LOCAL_DIRS", cluster.path("tmp"));
        command.args(["--master", "yarn", "--deploy-mode", mode, "--queue", "root.a"]);
        for setting in spark_settings(cluster, settings)? {
            command.args(["--conf", &setting]);
        }
        command.args([&sources().join("python/spark_sum.py"), &gate.0, &cluster.path("sum")]);
        Ok(Self {
            client: cluster.spawn("spark", &mut command)?,
            gate,
            app_type: "SPARK",
            app: String::new(),
            result_file: "sum",
            result: "5000050000",
        })
    }

    /// Waits until this many tasks stand at the gate.
    pub(super) fn under_way(mut self, cluster: &Cluster, tasks: usize) -> Result<Self> {
        self.app = wait_for("tasks to start", || {
            self.client.ensure_running()?;
            if self.gate.marks("task-")?.len() < tasks {
                return Ok(None);
            }
            cluster.app_of_type(self.app_type)
        })?;
        Ok(self)
    }

    /// Finishes a word count, the cluster's last job, of which so many mappers must have been started.
    pub(super) fn finish_with(self, cluster: &Cluster, mappers: usize) -> Result<()> {
        let gate = Gate(self.gate.0.clone());
        self.finish(cluster)?;
        let started = gate.marks("task-")?.len();
        ensure!(started == mappers, "{started} mappers were started, not {mappers}");
        cluster.wait_until_idle()
    }

    /// Opens the gate. The job must give the right result on its first attempt.
    pub(super) fn finish(self, cluster: &Cluster) -> Result<()> {
        self.gate.open()?;
        self.client.finish()?;
        let result = fs::read_to_string(cluster.path(self.result_file))?;
        ensure!(result == self.result, "the result is {result:?}, not {:?}", self.result);
        cluster.ensure_success(&self.app, 1)
    }
}
