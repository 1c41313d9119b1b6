//! A real ZooKeeper on loopback, from the jars that come with Hadoop.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::conformance::process::{Process, wait_until};
use crate::conformance::tools::Tools;
use crate::workspace::{self, free_ports};

const JARS: [&str; 7] =
    ["zookeeper", "slf4j", "reload4j", "metrics-core", "snappy", "commons-io", "netty"];
/// For the tests: little memory, and little time spent compiling.
pub(crate) const SMALL: &str = "-Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC";
const LOG4J: &str = "log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
";

/// Dropping it kills its servers.
pub(crate) struct ZooKeeper {
    /// Each server's, as `host:port`.
    pub(crate) addresses: Vec<String>,
    servers: Vec<(Command, Option<Process>)>,
    home: TempDir,
}

impl ZooKeeper {
    /// Returns once all serve. `more` is added to each one's configuration.
    pub(crate) fn start(tools: &Tools, count: usize, jvm_flags: &str, more: &str) -> Result<Self> {
        // The temporary folder may be in memory, where a sync would cost nothing.
        let home = tempfile::Builder::new()
            .prefix("zookeeper-")
            .tempdir_in(workspace::root().join("target"))?;
        fs::write(home.path().join("log4j.properties"), LOG4J)?;
        let is_needed = |jar: &Path| {
            JARS.iter().any(|start| {
                jar.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
            })
        };
        let jars = fs::read_dir(&tools.jars)?
            .flatten()
            .map(|entry| entry.path())
            .filter(|jar| is_needed(jar));
        let class_path = std::env::join_paths(jars.chain([home.path().into()]))?;
        let ports = (0..count).map(|_| free_ports()).collect::<Result<Vec<[u16; 3]>>>()?;
        let quorum = ports.iter().enumerate().filter(|_| count > 1);
        let quorum: String = quorum
            .map(|(id, [_, sync, vote])| format!("server.{}=127.0.0.1:{sync}:{vote}\n", id + 1))
            .collect();

        let mut servers = Vec::new();
        for (id, [port, ..]) in ports.iter().enumerate() {
            let folder = home.path().join(id.to_string());
            fs::create_dir(&folder)?;
            fs::write(folder.join("myid"), (id + 1).to_string())?;
            let config = format!(
                "tickTime=500\ninitLimit=120\nsyncLimit=40\nmaxSessionTimeout=60000\ndataDir={}\n\
                 clientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n\
                 4lw.commands.whitelist=mntr\npreAllocSize=4096\n{quorum}{more}",
                folder.display()
            );
            fs::write(folder.join("zoo.cfg"), config)?;
            let mut java = Command::new(tools.java_home.join("bin/java"));
            java.args(jvm_flags.split(' '))
                .args(["-XX:-UsePerfData", "-Dzookeeper.jmx.log4j.disable=true"]);
            java.arg("-Djava.net.preferIPv4Stack=true")
                .arg(format!("-Djava.io.tmpdir={}", folder.display()));
            java.arg("-cp")
                .arg(&class_path)
                .arg("org.apache.zookeeper.server.quorum.QuorumPeerMain");
            java.arg(folder.join("zoo.cfg"));
            servers.push((java, None));
        }
        let addresses = ports.iter().map(|[port, ..]| format!("127.0.0.1:{port}")).collect();
        let mut this = Self { addresses, servers, home };
        this.revive()?;
        Ok(this)
    }

    /// Starts the servers that are not running, and returns once all serve.
    pub(crate) fn revive(&mut self) -> Result<()> {
        for (id, (java, process)) in self.servers.iter_mut().enumerate() {
            if process.is_none() {
                *process = Some(Process::start(java, &self.home.path().join(format!("{id}.log")))?);
            }
        }
        wait_until("ZooKeeper to serve", || {
            self.servers
                .iter_mut()
                .flat_map(|(_, process)| process)
                .try_for_each(Process::ensure_running)?;
            Ok((0..self.servers.len()).all(|id| self.figure(id, "zk_server_state").is_ok()))
        })
    }

    pub(crate) fn kill(&mut self, id: usize) -> Result<()> {
        self.servers[id].1.take().map_or(Ok(()), |mut process| process.crash())
    }

    pub(crate) fn leader(&self) -> Result<usize> {
        let leads = |id: &usize| self.figure(*id, "zk_server_state").is_ok_and(|it| it == "leader");
        (0..self.servers.len()).find(leads).context("ZooKeeper has no leader")
    }

    /// Of the paths and data of all znodes.
    pub(crate) fn megabytes(&self) -> Result<f64> {
        Ok(self.figure(0, "zk_approximate_data_size")?.parse::<f64>()? / 1_048_576.0)
    }

    pub(crate) fn figure(&self, id: usize, name: &str) -> Result<String> {
        let (mut stream, mut text) = (TcpStream::connect(&self.addresses[id])?, String::new());
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        stream.write_all(b"mntr")?;
        stream.read_to_string(&mut text)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'));
        Ok(value.with_context(|| format!("ZooKeeper gives no {name}"))?.to_owned())
    }
}

impl Drop for ZooKeeper {
    fn drop(&mut self) {
        (0..self.servers.len()).for_each(|id| drop(self.kill(id)));
    }
}
