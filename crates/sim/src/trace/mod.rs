//! Workloads: what every trace format is read into.

mod apps;
mod builder;
mod format;
mod history;
mod model;
mod openb;
mod rumen;
mod sacct;
mod sls;
mod swf;
mod swim;
mod synth;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use format::Format;
pub use model::Model;
pub(crate) use openb::{GPU, rack_of_model};
#[cfg(test)]
pub(crate) use tests::parse;

use crate::cluster::Cluster;
use crate::input::{Input, LeftOut, ReadError};
use crate::size::Size;

/// A workload. Equal tasks are kept as a count, so its memory follows the file's rows.
#[derive(Debug, PartialEq)]
pub struct Trace {
    pub(crate) format: Format,
    /// In order of submission, the first at time 0.
    pub(crate) jobs: Vec<Job>,
    /// Every host that the trace names.
    pub(crate) hosts: Vec<Host>,
    /// The cluster that the trace says it ran on.
    pub(crate) cluster: Option<Cluster>,
    pub(crate) assumptions: Vec<String>,
    pub(crate) left_out: Vec<LeftOut>,
    /// Seeds what a replay draws: the durations and inputs of modelled tasks.
    pub(crate) seed: u64,
}

/// One application.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub name: String,
    pub user: Option<String>,
    pub queue: Option<String>,
    /// Milliseconds after the first job.
    pub submitted: u64,
    /// Ordered by stage.
    pub tasks: Vec<Tasks>,
    pub(crate) priority: i32,
    /// The label of the nodes that it runs on.
    pub(crate) label: Option<String>,
    /// A container that is held from before the first task until after the last.
    pub(crate) master: Option<Arc<Size>>,
    /// Whether the tasks can only run all together.
    pub(crate) gang: bool,
    /// No task lasts longer, and the scheduler is told so.
    pub(crate) time_limit: Option<u64>,
    /// How long after its submission a job that books a reservation must be done.
    pub(crate) deadline: Option<u64>,
    /// The mean wait of its containers when it really ran.
    pub(crate) recorded_wait: Option<f64>,
    pub(crate) line: u64,
}

/// Some equal tasks of a job, each of which runs in a container of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Tasks {
    pub size: Arc<Size>,
    pub count: u32,
    /// Milliseconds.
    pub duration: u64,
    /// By what fraction a task's duration may differ from `duration`, either way.
    pub(crate) spread: f32,
    /// A stage is asked for when all tasks of the stages before it are done.
    pub(crate) stage: u32,
    /// How long after its stage begins these are asked for.
    pub(crate) delay: u64,
    pub(crate) place: Place,
}

/// Where tasks want to run.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    Anywhere,
    /// Near one of these, which index [`Trace::hosts`].
    Hosts(Box<[u32]>),
    /// Each near its own input, which has this many copies on nodes drawn at random.
    Replicas(u8),
    /// In one of these racks and nowhere else.
    OnlyRacks(Box<[String]>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) rack: Option<String>,
}

impl Tasks {
    pub(crate) fn new(size: Arc<Size>, count: u32, duration: u64) -> Self {
        Self { size, count, duration, spread: 0.0, stage: 0, delay: 0, place: Place::Anywhere }
    }
}

impl Trace {
    /// Reads a trace, telling its format from its content unless `format` is given.
    pub fn read(path: &Path, format: Option<Format>, model: &Model) -> Result<Self, ReadError> {
        Input::open(path)
            .and_then(|input| format::read(input, format, model))
            .map_err(|cause| ReadError::new(path, cause))
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The jobs in order of submission.
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// The rows that gave no job.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// How many tasks there are in all jobs, masters not counted.
    pub fn task_count(&self) -> u64 {
        self.jobs.iter().flat_map(|job| &job.tasks).map(|tasks| u64::from(tasks.count)).sum()
    }

    /// The size of every master and every group of tasks.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = &Arc<Size>> {
        self.jobs.iter().flat_map(|job| job.master.iter().chain(job.tasks.iter().map(|t| &t.size)))
    }
}
