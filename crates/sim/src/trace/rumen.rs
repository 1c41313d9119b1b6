//! Rumen's MapReduce job history: one JSON object a job, with every attempt of every task.

use std::sync::Arc;

use super::builder::Builder;
use super::{Job, Tasks};
use crate::input::{Fault, Object};
use crate::size::Size;

/// Each stage's list of tasks and the job properties that size them.
const STAGES: [(&str, [&str; 2]); 2] = [
    ("mapTasks", ["mapreduce.map.memory.mb", "mapreduce.map.cpu.vcores"]),
    ("reduceTasks", ["mapreduce.reduce.memory.mb", "mapreduce.reduce.cpu.vcores"]),
];
const MASTER: [&str; 2] =
    ["yarn.app.mapreduce.am.resource.mb", "yarn.app.mapreduce.am.resource.cpu-vcores"];

pub(super) fn read(line: u64, record: Object<'_>, out: &mut Builder) -> Result<(), Fault> {
    let submitted = record.required("submitTime")?;
    let properties = record.object("jobProperties")?;
    out.assume(
        "Every attempt of a task is replayed, and reduces are asked for after the last map.",
    );
    let mut tasks = Vec::new();
    for (stage, (list, keys)) in (0..).zip(STAGES) {
        for task in record.objects(list)? {
            let size = stated_size(properties, keys)?.unwrap_or_else(|| out.model_task_size());
            let size = out.size(size)?;
            attempts(task, stage, &size, out, &mut tasks)?;
        }
    }
    let master = match stated_size(properties, MASTER)? {
        Some(size) => Some(out.size(size)?),
        None => out.model_master()?,
    };
    out.push(Job {
        name: record.text("jobID").unwrap_or_else(|| "a job".into()),
        user: record.text("user"),
        queue: record.text("queue"),
        submitted,
        master,
        tasks,
        line,
        ..Job::default()
    })
}

fn attempts(
    task: Object<'_>,
    stage: u32,
    size: &Arc<Size>,
    out: &mut Builder,
    tasks: &mut Vec<Tasks>,
) -> Result<(), String> {
    let locations = task.objects("preferredLocations")?;
    let hosts: Vec<String> =
        locations.iter().map(|at| format!("/{}", at.texts("layers").join("/"))).collect();
    let place = out.near(&hosts);
    for attempt in task.objects("attempts")? {
        if let Some(host) = attempt.text("hostName") {
            out.host(&host);
        }
        let (Some(start), Some(end)) =
            (attempt.positive("startTime")?, attempt.positive("finishTime")?)
        else {
            out.assume("An attempt with no start or no end took no container.");
            continue;
        };
        let duration = end.checked_sub(start).ok_or_else(|| {
            format!(
                "{} ends before it starts",
                attempt.text("attemptID").unwrap_or("an attempt".into())
            )
        })?;
        tasks.push(Tasks {
            stage,
            place: place.clone(),
            ..Tasks::new(Arc::clone(size), 1, duration)
        });
    }
    Ok(())
}

fn stated_size(
    properties: Option<Object<'_>>,
    [memory, cores]: [&str; 2],
) -> Result<Option<Size>, String> {
    let Some(properties) = properties else { return Ok(None) };
    let cores = properties.positive(cores)?.unwrap_or(1);
    Ok(properties.positive(memory)?.map(|memory| Size::new(memory, cores)))
}
