//! A secure NameNode and DataNode. Clients know them as the name service `main`, whose other NameNode is dead.

use std::fs;

use anyhow::Result;

use crate::conformance::Suite;
use crate::conformance::cluster::Cluster;
use crate::conformance::process::{Process, wait_until};
use crate::conformance::site::{Setup, xml};
use crate::realm::{REALM, Realm};
use crate::workspace::free_ports;

const SERVERS: &str = "org.apache.hadoop.hdfs.server";

pub(super) struct Hdfs {
    namenode: Process,
    datanode: Process,
}

/// Its tokens must be renewed within the first number of seconds, and end after the second.
pub(super) fn with_hdfs(
    suite: &Suite,
    realm: &Realm,
    setup: Setup,
    seconds: [u64; 2],
) -> Result<Setup> {
    let [dead, live] = free_ports()?.map(|port| format!("127.0.0.1:{port}"));
    let (keytab, principal) = (realm.keytab("nn"), format!("nn/localhost@{REALM}"));
    let (proxy, web) = (
        format!("{SERVERS}.namenode.ha.ConfiguredFailoverProxyProvider"),
        format!("HTTP/localhost@{REALM}"),
    );
    let clients = [
        ("dfs.namenode.kerberos.principal", &*format!("nn/_HOST@{REALM}")),
        ("dfs.datanode.kerberos.principal", &principal),
        ("dfs.replication", "1"),
        ("dfs.nameservices", "main"),
        ("dfs.ha.namenodes.main", "one,two"),
        ("dfs.namenode.rpc-address.main.one", &dead),
        ("dfs.namenode.rpc-address.main.two", &live),
        ("dfs.client.failover.proxy.provider.main", &proxy),
    ];
    let [renewal, life] = seconds.map(|seconds| (seconds * 1000).to_string());
    let daemons = [
        ("fs.defaultFS", &*format!("hdfs://{live}")),
        ("dfs.namenode.kerberos.principal", &principal),
        ("dfs.datanode.kerberos.principal", &principal),
        ("dfs.namenode.keytab.file", &keytab),
        ("dfs.datanode.keytab.file", &keytab),
        ("dfs.web.authentication.kerberos.principal", &web),
        ("dfs.web.authentication.kerberos.keytab", &realm.keytab("HTTP")),
        ("dfs.namenode.delegation.token.renew-interval", &renewal),
        ("dfs.namenode.delegation.token.max-lifetime", &life),
        ("dfs.block.access.token.enable", "true"),
        ("dfs.permissions.enabled", "false"),
        ("ignore.secure.ports.for.testing", "true"),
        ("dfs.namenode.http-address", "127.0.0.1:0"),
        ("dfs.datanode.address", "127.0.0.1:0"),
        ("dfs.datanode.http.address", "127.0.0.1:0"),
        ("dfs.datanode.ipc.address", "127.0.0.1:0"),
    ];
    let setup = ["hdfs", "datanode", "static"]
        .iter()
        .fold(setup, |it, app| it.file(&format!("webapps/{app}/index.html"), ""));
    Ok(setup
        .with_jars(&suite.tools.hdfs()?)
        .file("hdfs-site.xml", xml(clients))
        .file("hdfs-daemons/hdfs-site.xml", xml(daemons))
        .set_core("fs.defaultFS", "hdfs://main")
        .set("yarn.log-aggregation-enable", "true"))
}

impl Hdfs {
    /// Returns once the NameNode answers.
    pub(super) fn start(cluster: &Cluster) -> Result<Self> {
        let daemon = |name: &str, class: &str, args: &[&str]| {
            let class_path =
                format!("{}:{}", cluster.path("conf/hdfs-daemons").display(), cluster.class_path);
            cluster.spawn(
                name,
                cluster.java(&format!("{SERVERS}.{class}")).env("CLASSPATH", class_path).args(args),
            )
        };
        fs::create_dir_all(cluster.path("tmp"))?;
        daemon("format", "namenode.NameNode", &["-format", "-force"])?.finish()?;
        let (namenode, datanode) = (
            daemon("namenode", "namenode.NameNode", &[])?,
            daemon("datanode", "datanode.DataNode", &[])?,
        );
        let mut this = Self { namenode, datanode };
        wait_until("the DataNode to report", || {
            this.namenode.ensure_running().and(this.datanode.ensure_running())?;
            Ok(this.datanode.output().contains("Successfully sent block report"))
        })?;
        Ok(this)
    }

    /// The numbers of the tokens for which the NameNode has logged this: `Creating password`, `Token renewal` or `Token cancellation`.
    pub(super) fn tokens_after(&self, event: &str) -> Vec<u32> {
        let log = self.namenode.output();
        let lines = log.lines().filter(|line| line.contains(event));
        lines
            .filter_map(|line| {
                line.split("sequenceNumber=").nth(1)?.split(',').next()?.parse().ok()
            })
            .collect()
    }
}
