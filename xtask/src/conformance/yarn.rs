//! The `yarn` command, run in one long-lived JVM.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::cluster::{Cluster, Gate};
use super::process::wait_until;
use super::tools::JVM_FLAGS;

pub(super) struct Yarn {
    child: Child,
    replies: BufReader<ChildStdout>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Printed {
    pub(super) code: i32,
    pub(super) out: String,
    pub(super) err: String,
}

impl Yarn {
    pub(super) fn start(cluster: &Cluster) -> Result<Self> {
        let mut command = cluster.java("Yarn");
        command
            .env("HADOOP_USER_NAME", "alice")
            .env("TERM", "dumb")
            .env("TZ", "UTC")
            .stderr(File::create(cluster.path("yarn.log"))?);
        // `yarn logs` does not go by ssl-client.xml.
        let trusted =
            format!("-Djavax.net.ssl.trustStore={}", cluster.path("conf/trusted").display());
        command.envs(cluster.certificate().map(|_| ("JDK_JAVA_OPTIONS", trusted)));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(child.stdout.take().context("no pipe")?);
        Ok(Self { child, replies })
    }

    /// Runs a command whose words are separated by spaces.
    pub(super) fn run(&mut self, command: &str) -> Result<Printed> {
        self.run_words(&command.split(' ').collect::<Vec<_>>())
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub(super) fn ok(&mut self, command: &str) -> Result<String> {
        let printed = self.run(command)?;
        ensure!(printed.code == 0, "yarn {command} failed:\n{}{}", printed.out, printed.err);
        Ok(printed.out)
    }

    /// Submits `Master.java`, which keeps `tasks` containers running until the gate opens.
    /// `options` are those of `Submit.java`. Returns the application's id.
    pub(super) fn submit(&mut self, gate: &Gate, tasks: usize, options: &[&str]) -> Result<String> {
        let gate = gate.0.display();
        let command =
            format!("command=$JAVA_HOME/bin/java -Xmx128m {JVM_FLAGS} Master '{gate}' {tasks}");
        let printed = self.run_words(&[&["submit", &command], options].concat())?;
        ensure!(printed.code == 0, "the submission failed:\n{}", printed.err);
        Ok(printed.out.trim().into())
    }

    /// Those of an application that has ended, once its nodes have gathered them.
    pub(super) fn gathered_logs(&mut self, app: &str) -> Result<String> {
        wait_until("the logs to be gathered", || {
            let report = self.ok(&format!("application -status {app}"))?;
            ensure!(!report.contains("Log Aggregation Status : FAILED"), "{report}");
            Ok(report.contains("Log Aggregation Status : SUCCEEDED"))
        })?;
        self.ok(&format!("logs -applicationId {app}"))
    }

    fn run_words(&mut self, words: &[&str]) -> Result<Printed> {
        writeln!(self.child.stdin.as_ref().context("no pipe")?, "{}", serde_json::json!(words))?;
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        serde_json::from_str(&line).context("the JVM that runs yarn commands died")
    }
}
