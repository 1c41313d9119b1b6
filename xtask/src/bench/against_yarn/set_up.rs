//! The managers that are measured, and their configuration.

use std::fmt;

use clap::ValueEnum;

use super::{HEARTBEAT, QUEUES};
use crate::conformance::site::{Setup, xml};

const CAPACITY: &str = "yarn.scheduler.capacity";

/// At the usual level, Hadoop writes several lines for each container.
const QUIET_LOG4J: &str = "log4j.rootLogger=ERROR,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.target=System.err
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum SetUp {
    HadoopFair,
    HadoopCapacity,
    HadoopCapacityAsync,
    WarplineFair,
    WarplineCapacity,
}

impl SetUp {
    pub(super) fn is_hadoop(self) -> bool {
        !matches!(self, Self::WarplineFair | Self::WarplineCapacity)
    }

    /// Hadoop has its limits for one heartbeat lifted. Warpline also looks for starved queues.
    pub(super) fn configuration(self) -> Setup {
        let preempts = (!self.is_hadoop()).to_string();
        let setup = match self {
            Self::HadoopFair | Self::WarplineFair => Setup::fair()
                .file("fair-scheduler.xml", fair_queues())
                .set("yarn.scheduler.fair.assignmultiple", "true")
                .set("yarn.scheduler.fair.dynamic.max.assign", "false")
                .set("yarn.scheduler.fair.preemption", &preempts)
                .set("yarn.scheduler.fair.preemption.cluster-utilization-threshold", "0"),
            _ => Setup::capacity()
                .file("capacity-scheduler.xml", capacity_queues(self == Self::HadoopCapacityAsync))
                .set("yarn.resourcemanager.scheduler.monitor.enable", &preempts),
        };
        let heartbeat = HEARTBEAT.as_millis().to_string();
        setup
            .set("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", &heartbeat)
            .file("log4j.properties", QUIET_LOG4J)
    }
}

impl fmt::Display for SetUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is hidden").get_name())
    }
}

fn fair_queues() -> String {
    let queues: String = (0..QUEUES).map(|number| format!("<queue name=\"q{number}\"/>")).collect();
    format!("<allocations>{queues}</allocations>")
}

fn capacity_queues(is_async: bool) -> String {
    let names: Vec<_> = (0..QUEUES).map(|number| format!("q{number}")).collect();
    let mut keys = vec![
        ("root.queues".to_owned(), names.join(",")),
        ("per-node-heartbeat.maximum-offswitch-assignments".into(), "128".into()),
        ("per-node-heartbeat.maximum-container-assignments".into(), "-1".into()),
        ("schedule-asynchronously.enable".into(), is_async.to_string()),
    ];
    for name in names {
        keys.push((format!("root.{name}.capacity"), (100 / QUEUES).to_string()));
        keys.push((format!("root.{name}.user-limit-factor"), QUEUES.to_string()));
    }
    let keys: Vec<_> =
        keys.into_iter().map(|(key, value)| (format!("{CAPACITY}.{key}"), value)).collect();
    xml(keys.iter().map(|(key, value)| (&**key, &**value)))
}
