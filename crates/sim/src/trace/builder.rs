//! Collects what a reader finds, checks it, and notes what had to be assumed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Format, Host, Job, Model, Place, Trace};
use crate::cluster::Cluster;
use crate::input::{Fault, Row, Tally};
use crate::size::Size;

pub(super) const MAX_JOBS: u64 = 5_000_000;
const MAX_TASKS_IN_JOB: u64 = 5_000_000;
/// Ten years in milliseconds. More is a mistake, such as a date in place of a duration.
const MAX_DURATION: u64 = 10 * 366 * 86_400_000;

pub(super) struct Builder<'a> {
    pub(super) model: &'a Model,
    pub(super) cluster: Option<Cluster>,
    pub(super) tally: Tally,
    jobs: Vec<Job>,
    sizes: HashSet<Arc<Size>>,
    hosts: Vec<Host>,
    host_numbers: HashMap<String, u32>,
    assumptions: Vec<String>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self {
            model,
            cluster: None,
            tally: Tally::default(),
            jobs: Vec::new(),
            sizes: HashSet::new(),
            hosts: Vec::new(),
            host_numbers: HashMap::new(),
            assumptions: Vec::new(),
        }
    }

    /// Notes an assumption for the report, once however often it is made.
    pub(super) fn assume(&mut self, sentence: impl AsRef<str>) {
        if !self.assumptions.iter().any(|known| known == sentence.as_ref()) {
            self.assumptions.push(sentence.as_ref().to_owned());
        }
    }

    /// A job whose first cell is empty, or holds a spreadsheet's `#N/A`, would pass for a comment.
    pub(super) fn pass_comment(&mut self, row: &Row, is_like_a_job: bool) -> Result<(), String> {
        if !is_like_a_job {
            return Ok(());
        }
        let cause =
            format!("it looks like a job, but begins with {:?}, as a comment does", row.text(0));
        self.tally.count(row.line, Err(Fault::Empty(cause)))
    }

    /// One shared copy of each distinct size.
    pub(super) fn size(&mut self, size: Size) -> Result<Arc<Size>, String> {
        if let Some(known) = self.sizes.get(&size) {
            return Ok(Arc::clone(known));
        }
        size.check()?;
        let size = Arc::new(size);
        self.sizes.insert(Arc::clone(&size));
        Ok(size)
    }

    pub(super) fn model_task_size(&mut self) -> Size {
        let size = self.model.task_size.clone();
        self.assume(format!("A task of no stated size takes {size} (--task-size)."));
        size
    }

    pub(super) fn model_master(&mut self) -> Result<Option<Arc<Size>>, String> {
        let size = self.model.master_size.clone();
        self.assume(match &size {
            Some(size) => format!("A master of no stated size takes {size} (--master-size)."),
            None => "A job that states no master's size runs without one (--master-size).".into(),
        });
        size.map(|size| self.size(size)).transpose()
    }

    /// Where a map task wants to run when the trace does not say where its input is.
    pub(super) fn model_input(&mut self) -> Place {
        let copies = self.model.replicas;
        if copies == 0 {
            self.assume("Map tasks have no preferred nodes (--replicas).");
            return Place::Anywhere;
        }
        self.assume(format!("Each map task's input is on {copies} random nodes (--replicas)."));
        Place::Replicas(copies)
    }

    /// The number of a host written as `host` or `/rack/host`.
    pub(super) fn host(&mut self, path: &str) -> u32 {
        let (rack, name) = path.rsplit_once('/').unwrap_or(("", path));
        *self.host_numbers.entry(name.to_owned()).or_insert_with(|| {
            let rack = (!rack.is_empty()).then(|| rack.to_owned());
            self.hosts.push(Host { name: name.to_owned(), rack });
            self.hosts.len() as u32 - 1
        })
    }

    pub(super) fn near(&mut self, hosts: &[String]) -> Place {
        if hosts.is_empty() {
            return Place::Anywhere;
        }
        Place::Hosts(hosts.iter().map(|host| self.host(host)).collect())
    }

    /// Refuses a trace that would grow past the limit, before any work is spent on it.
    pub(super) fn expect_jobs(&self, more: u64) -> Result<(), Fault> {
        if self.jobs.len() as u64 + more > MAX_JOBS {
            return Err(Fault::Fatal(format!("a trace may hold at most {MAX_JOBS} jobs")));
        }
        Ok(())
    }

    pub(super) fn push(&mut self, mut job: Job) -> Result<(), Fault> {
        self.expect_jobs(1)?;
        job.tasks.retain(|tasks| tasks.count > 0);
        task_count(job.tasks.iter().map(|tasks| u64::from(tasks.count)).sum())?;
        if job.tasks.is_empty() {
            return Err(Fault::Empty(format!("{} has no tasks that ran", job.name)));
        }
        if job.tasks.iter().any(|tasks| tasks.duration.max(tasks.delay) > MAX_DURATION) {
            return Err(format!("a task of {} lasts or waits over ten years", job.name).into());
        }
        let longest = job.tasks.iter().map(|tasks| tasks.duration).max();
        if job.time_limit.is_some() && job.time_limit < longest {
            self.assume(
                "A job that ran past its time limit is given the time that it took as its limit.",
            );
            job.time_limit = longest;
        }
        job.tasks.sort_by_key(|tasks| (tasks.stage, tasks.delay));
        job.tasks.shrink_to_fit();
        self.jobs.push(job);
        Ok(())
    }

    pub(super) fn finish(mut self, format: Format) -> Result<Trace, String> {
        let left_out = std::mem::take(&mut self.tally).finish(self.jobs.len(), "jobs")?;
        self.jobs.sort_by_key(|job| job.submitted);
        let start = self.jobs[0].submitted;
        if let Some(late) = self.jobs.iter().find(|job| job.submitted - start > MAX_DURATION) {
            return Err(format!(
                "the jobs on lines {} and {} are over ten years apart; one of their times is wrong",
                self.jobs[0].line, late.line
            ));
        }
        let mut unnamed = 0;
        for job in &mut self.jobs {
            job.submitted -= start;
            job.user.get_or_insert_with(|| {
                unnamed += 1;
                format!("user{}", (unnamed - 1) % self.model.users + 1)
            });
        }
        if unnamed > 0 {
            let users = self.model.users;
            self.assume(format!("Jobs that name no user go to {users} users in turn (--users)."));
        }
        let Self { jobs, hosts, cluster, assumptions, model, .. } = self;
        Ok(Trace { format, jobs, hosts, cluster, assumptions, left_out, seed: model.seed })
    }
}

pub(super) fn task_count(count: u64) -> Result<u32, String> {
    if count > MAX_TASKS_IN_JOB {
        return Err(format!("{count} tasks are more than the {MAX_TASKS_IN_JOB} a job may have"));
    }
    Ok(count as u32)
}

/// Seconds as milliseconds.
pub(super) fn millis(seconds: f64) -> u64 {
    (seconds * 1000.0).round() as u64
}
