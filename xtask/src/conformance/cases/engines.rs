//! Flink, Tez, Livy and skein.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::frameworks::{SMALL_SPARK, spark_home, spark_settings};
use crate::conformance::Suite;
use crate::conformance::cluster::Cluster;
use crate::conformance::process::wait_for;
use crate::conformance::releases::{Release, compile};
use crate::conformance::site::{Setup, xml};
use crate::conformance::tools::{JVM_FLAGS, files_in, run, sources};
use crate::workspace::free_ports;
use crate::zookeeper::{SMALL, ZooKeeper};

/// The rest of Tez's jars would break the NodeManagers' web server.
const TEZ_JARS: [&str; 11] = [
    "tez-",
    "hadoop-shim",
    "protobuf-java",
    "RoaringBitmap",
    "shims",
    "async-http",
    "netty-reactive",
    "reactive-streams",
    "commons-lang",
    "commons-io",
    "commons-collections4",
];

fn script(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().context("no folder")?)?;
    fs::write(path, format!("#!/bin/sh\n{text}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

fn site_packages(environment: &Path) -> Result<PathBuf> {
    Ok(files_in(&environment.join("lib"))?.first().context("no Python")?.join("site-packages"))
}

pub(super) fn flink(suite: &Suite) -> Result<()> {
    let lib = site_packages(&suite.tools.packages_of("flink")?)?.join("pyflink/lib");
    let classes = compile("flink", "releases/FlinkSum.java", &[&lib])?;
    let zookeeper = ZooKeeper::start(&suite.tools, 1, SMALL, "")?;
    let cluster =
        Cluster::start(suite, Setup::capacity().of_release(suite.tools.release("3.3.6")?))?;
    let (gate, jar) = (cluster.gate("gate")?, cluster.path("sum.jar"));
    run(Command::new("jar").arg("cf").arg(&jar).arg("-C").arg(classes).arg("FlinkSum.class"))?;
    let opens = ["lang", "util", "net", "nio"]
        .map(|it| format!("--add-opens=java.base/java.{it}=ALL-UNNAMED"));
    let settings = format!(
        "jobmanager.memory.process.size: 800m
taskmanager.memory.process.size: 1024m
env.java.opts.all: {JVM_FLAGS} {}
yarn.application.queue: a
yarn.application-attempts: 2
yarn.staging-directory: file://{}
yarn.heartbeat.interval: 1
high-availability.type: zookeeper
high-availability.zookeeper.quorum: {}
high-availability.zookeeper.client.session-timeout: 10s
high-availability.storageDir: file://{}
",
        opens.join(" "),
        cluster.path("flink-staging").display(),
        zookeeper.addresses[0],
        cluster.path("flink-state").display(),
    );
    fs::create_dir(cluster.path("flink"))?;
    cluster.write("flink/flink-conf.yaml", settings)?;
    let mut client = cluster.java("org.apache.flink.client.cli.CliFrontend");
    client.env("CLASSPATH", format!("{}/*:{}", lib.display(), cluster.class_path));
    client.env("FLINK_CONF_DIR", cluster.path("flink")).env("FLINK_LIB_DIR", &lib);
    client
        .args(["run-application", "-t", "yarn-application", "-c", "FlinkSum"])
        .args([&jar, &gate.0]);
    cluster.spawn("flink", &mut client)?.finish()?;

    let (_, first) = gate.wait_for(1, "task-")?.remove(0);
    let app = cluster.app_of_type("Apache%20Flink")?.context("no application")?;
    let master = cluster.attempts(&app)?[0]["containerId"].take();
    let master = master.as_str().context("the attempt has no master")?;
    cluster.post(&format!("containers/{master}/signal/FORCEFUL_SHUTDOWN"), &json!({}))?;
    let starts = gate.wait_for(2, "task-")?;
    ensure!(
        starts.iter().all(|(_, container)| *container == first),
        "its task manager was not kept: {starts:?}"
    );
    gate.open()?;
    cluster.ensure_success(&app, 2)?;
    ensure!(gate.marks("sum")? == [(String::new(), "500500".into())], "the sum is wrong");
    cluster.wait_until_idle()
}

pub(super) fn tez(suite: &Suite) -> Result<()> {
    let (all, hadoop, ahead) =
        (suite.tools.jars_of("tez")?, suite.tools.release("3.3.6")?, suite.scratch()?);
    for jar in files_in(&all)? {
        let name = jar.file_name().unwrap_or_default();
        if TEZ_JARS.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            symlink(&jar, ahead.path().join(name))?;
        }
    }
    let classes = compile("tez", "releases/TezPlaces.java", &[ahead.path(), &hadoop.jars])?;
    let (jvm, staging) =
        (format!("-Xmx256m {JVM_FLAGS}"), format!("file://{}/staging", ahead.path().display()));
    let settings = xml([
        ("tez.ignore.lib.uris", "true"),
        ("tez.use.cluster.hadoop-libs", "true"),
        ("tez.queue.name", "a"),
        ("tez.staging-dir", &staging),
        ("tez.am.container.reuse.enabled", "false"),
        ("tez.am.launch.cmd-opts", &jvm),
        ("tez.task.launch.cmd-opts", &jvm),
        ("tez.am.launch.cluster-default.cmd-opts", ""),
        ("tez.task.launch.cluster-default.cmd-opts", ""),
    ]);
    let release = Release { classes, jars: ahead.path().into(), ..hadoop.clone() };
    let setup = Setup::capacity()
        .of_release(release)
        .with_jars(&hadoop.jars)
        .file("tez-site.xml", settings);
    let cluster = Cluster::start(suite, setup)?;
    let gate = cluster.gate("gate")?;
    // Left to itself, the manager would spread them evenly.
    let hosts = [1, 1, 0, 1].map(|number| cluster.nodes[number].host.as_str());
    cluster.spawn("tez", cluster.java("TezPlaces").arg(&gate.0).args(hosts))?.finish()?;
    let ran_on: Vec<_> = gate.marks("task-")?.into_iter().map(|(_, host)| host).collect();
    ensure!(ran_on == hosts, "the tasks named {hosts:?}, and ran on {ran_on:?}");
    cluster.ensure_success(&cluster.app_of_type("TEZ")?.context("no application")?, 1)?;
    cluster.wait_until_idle()
}

pub(super) fn livy(suite: &Suite) -> Result<()> {
    let (jars, java_8) = (suite.tools.jars_of("livy")?, suite.tools.java_8()?);
    let cluster = Cluster::start(suite, Setup::capacity())?;
    let (gate, home, [port]) = (cluster.gate("gate")?, cluster.path("livy"), free_ports()?);
    // This Livy refuses a Spark that it does not know, though a batch needs only `spark-submit`.
    let submit = format!(
        "[ \"$1\" = --version ] && exec echo 'version 2.4.0 Using Scala version 2.11.12,'\n\
         export JAVA_HOME='{}' SPARK_HOME='{}' SPARK_LOCAL_IP=127.0.0.1 SPARK_SUBMIT_OPTS='{JVM_FLAGS}'\n\
         exec \"$SPARK_HOME/bin/spark-submit\" \"$@\"",
        suite.tools.java_home.display(),
        spark_home(&cluster)?.display()
    );
    script(&home.join("bin/spark-submit"), &submit)?;
    ["conf", "logs"].iter().try_for_each(|name| fs::create_dir(home.join(name)))?;
    let settings = format!(
        "livy.server.host = 127.0.0.1\nlivy.server.port = {port}\nlivy.spark.master = yarn\n\
         livy.spark.deploy-mode = cluster\nlivy.server.yarn.poll-interval = 1s\nlivy.ui.enabled = false\n\
         livy.server.yarn.app-lookup-timeout = 300s\nlivy.file.local-dir-whitelist = {}\n",
        sources().display()
    );
    fs::write(home.join("conf/livy.conf"), settings)?;
    let mut server = cluster.command(java_8.join("bin/java"));
    server.env("LIVY_HOME", &home).env("SPARK_HOME", &home).args(JVM_FLAGS.split(' ')).arg("-cp");
    server.arg(std::env::join_paths([cluster.path("conf"), jars.join("*")])?);
    let mut server = cluster.spawn("livy", server.arg("org.apache.livy.server.LivyServer"))?;

    let http = crate::rest::http_client().build()?;
    let batches = format!("http://127.0.0.1:{port}/batches");
    server.until("Livy to answer", || Ok(http.get(&batches).send().is_ok()))?;
    let settings = spark_settings(&cluster, &SMALL_SPARK)?;
    let conf: serde_json::Map<_, _> = settings
        .iter()
        .filter_map(|it| it.split_once('='))
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let program = sources().join("python/spark_sum.py");
    let batch = json!({ "file": program, "args": [gate.0, cluster.path("sum")], "queue": "a", "conf": conf });
    let reply = http.post(&batches).json(&batch).send()?;
    ensure!(reply.status().is_success(), "Livy refused the batch: {}", reply.text()?);
    gate.open()?;
    let batch = wait_for("the batch to end", || {
        let batch: Value = http.get(format!("{batches}/0")).send()?.json()?;
        Ok((batch["state"] != "starting" && batch["state"] != "running").then_some(batch))
    })?;
    ensure!(batch["state"] == "success", "the batch did not succeed: {batch}");
    ensure!(fs::read_to_string(cluster.path("sum"))? == "5000050000", "the sum is wrong");
    cluster.ensure_success(batch["appId"].as_str().context("Livy did not find its application")?, 1)
}

pub(super) fn skein(suite: &Suite) -> Result<()> {
    let program = suite.tools.packages_of("skein")?.join("bin/skein");
    let files = suite.scratch()?;
    // It refuses to work on the local file system by that name.
    let link = format!("file://{}", files.path().display());
    let setup = Setup::capacity()
        .of_release(suite.tools.release("3.2.4")?)
        .set("warpline.short-queue-names", "true")
        .set_core("fs.defaultFS", "viewfs://files/")
        .set("fs.viewfs.mounttable.files.link./user", &link);
    let cluster = Cluster::start(suite, setup)?;
    let (gate, bin) = (cluster.gate("gate")?, cluster.path("bin"));
    script(&bin.join("yarn"), &format!("echo '{}'", cluster.class_path))?;
    let service = json!({
        "instances": 2,
        "resources": { "memory": 128, "vcores": 1 },
        "script": format!("touch '{}'/task-$SKEIN_CONTAINER_ID", gate.0.display()),
    });
    cluster.write(
        "spec.json",
        json!({ "queue": "a", "services": { "touch": service } }).to_string(),
    )?;
    let skein = |name: &str, args: &[&str]| {
        let mut command = cluster.command(program.clone());
        command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH")?));
        cluster.spawn(name, command.env("SKEIN_CONFIG", cluster.path("skein")).args(args))?.finish()
    };
    skein("submit", &["application", "submit", "spec.json"])?;
    let app = cluster.app_of_type("skein")?.context("no application")?;
    cluster.ensure_success(&app, 1)?;
    ensure!(gate.marks("task-")?.len() == 2, "not both instances ran");
    let listed = skein("list", &["application", "ls", "--all", "--queue", "a"])?;
    ensure!(listed.contains(&app), "skein does not list it:\n{listed}");
    Ok(())
}
