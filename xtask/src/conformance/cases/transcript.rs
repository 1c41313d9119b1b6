//! What a series of `yarn` commands printed, less what differs from run to run.

use std::fs;

use anyhow::{Result, bail};

use crate::conformance::Suite;
use crate::conformance::cluster::Cluster;
use crate::conformance::tools::sources;
use crate::conformance::yarn::Yarn;

/// Lines that start with one of these hold times, measurements or diagnostics.
const VARYING: [&str; 10] = [
    "Start-Time :",
    "Finish-Time :",
    "Aggregate Resource Allocation :",
    "Diagnostics :",
    "Last-Health-Update :",
    "Resource Utilization by Node :",
    "Resource Utilization by Containers :",
    "Exposed-Ports :",
    "YARN top -",
    "TimeoutType : LIFETIME ExpiryTime : 2",
];

pub(super) struct Transcript {
    pub(super) yarn: Yarn,
    /// Real text, and the word that stands for it in commands and in output.
    names: Vec<(String, String)>,
    text: String,
}

impl Transcript {
    pub(super) fn new(cluster: &Cluster) -> Result<Self> {
        let mut this = Self { yarn: Yarn::start(cluster)?, names: Vec::new(), text: String::new() };
        for node in &cluster.nodes {
            this.name(&node.id, "NODE");
            this.name(&node.http_address, "NODE_WEB");
        }
        this.name(&cluster.web, "MANAGER_WEB");
        this.name(&cluster.web.replace("127.0.0.1", "localhost"), "MANAGER_WEB");
        Ok(this)
    }

    pub(super) fn name(&mut self, real: &str, word: &str) {
        self.names.push((real.into(), word.into()));
    }

    /// Runs commands, one a line, and adds what they print.
    pub(super) fn run(&mut self, commands: &str) -> Result<()> {
        for command in commands.lines().map(str::trim) {
            let real =
                |word: &str| self.names.iter().find(|name| name.1 == word).map(|name| &*name.0);
            let words: Vec<_> = command.split(' ').map(|word| real(word).unwrap_or(word)).collect();
            let printed = self.yarn.run(&words.join(" "))?;
            self.text += &format!("$ yarn {command}\n");
            for line in self.steady_lines(command, printed.out) {
                self.text += &format!("{line}\n");
            }
            self.text += &format!("exit {}\n\n", printed.code);
        }
        Ok(())
    }

    fn steady_lines(&self, command: &str, mut output: String) -> Vec<String> {
        for (real, word) in &self.names {
            output = output.replace(real, word);
        }
        let mut lines = Vec::new();
        let mut in_diagnostics = false;
        for line in output.lines() {
            let mut words: Vec<_> = line.split_whitespace().collect();
            if command.starts_with("top") && line.contains("APP_") {
                // Resource-seconds and the running time.
                words.drain(words.len() - 5..words.len() - 3);
                words.remove(words.len() - 2);
            } else if command.starts_with("container -list") && line.contains("CONTAINER_") {
                // The start time.
                words.drain(1..7);
            }
            let mut line = words.join(" ");
            // The first of a node's attributes shares a line with the heading, and their order is a hash table's.
            if let Some(first) = line.strip_prefix("Node Attributes : ").map(String::from) {
                lines.push("Node Attributes :".into());
                line = first;
            }
            in_diagnostics &= !line.starts_with("Unmanaged Application");
            if in_diagnostics || line.is_empty() || line.contains("INFO ") {
                continue;
            }
            in_diagnostics = line.starts_with("Diagnostics :");
            let label = VARYING.iter().find(|label| line.starts_with(**label));
            lines.push(label.map_or(line, |label| format!("{label}...")));
        }
        // Hadoop lists things in the order of a hash table.
        let is_row = |line: &String| {
            ["APP_", "CONTAINER_", "| ", "nm.yarn.io/", "rm.yarn.io/"]
                .iter()
                .any(|it| line.starts_with(it))
        };
        lines.chunk_by_mut(|a, b| is_row(a) && is_row(b)).for_each(<[String]>::sort);
        if command.starts_with("nodeattributes") {
            lines.sort();
        }
        lines
    }

    /// Compares with what Hadoop's manager printed, or records that.
    /// `differences` are Hadoop's lines and ours, where we differ on purpose.
    pub(super) fn check(
        &self,
        suite: &Suite,
        name: &str,
        differences: &[(&str, &str)],
    ) -> Result<()> {
        let path = sources().join("expected").join(name);
        if suite.record {
            return Ok(fs::write(path, &self.text)?);
        }
        let mut expected = fs::read_to_string(path)?;
        for (hadoop, ours) in differences.iter().filter(|_| suite.warpline.is_some()) {
            expected = expected.replace(hadoop, ours);
        }
        let mut report = String::new();
        for (expected, found) in expected.split("\n\n").zip(self.text.split("\n\n")) {
            if expected != found {
                report += &format!("\n{}", found.lines().next().unwrap_or_default());
                for (sign, these, others) in [('-', expected, found), ('+', found, expected)] {
                    for line in these.lines().filter(|line| !others.lines().any(|it| it == *line)) {
                        report += &format!("\n  {sign} {line}");
                    }
                }
            }
        }
        if expected != self.text {
            bail!("the output differs from Hadoop's (-), recorded in {name}:{report}");
        }
        Ok(())
    }
}
