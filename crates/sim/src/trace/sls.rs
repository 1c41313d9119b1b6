//! The job files of Hadoop's Scheduler Load Simulator: one JSON object a job.

use super::builder::{Builder, task_count};
use super::{Job, Tasks};
use crate::cluster::Cluster;
use crate::input::{Fault, Object};
use crate::size::{MEMORY, Size};

/// Keys after `container.` or `am.` that hold a number but name no resource.
const NOT_RESOURCES: [&str; 9] = [
    "start.ms",
    "end.ms",
    "duration.ms",
    "priority",
    "allocation.id",
    "request.delay",
    "inputBytes",
    "outputBytes",
    "host",
];

pub(super) fn read(line: u64, record: Object<'_>, out: &mut Builder) -> Result<(), Fault> {
    if let Some(nodes) = record.whole("num.nodes")? {
        let racks = record.whole("num.racks")?.unwrap_or(1).max(1);
        out.cluster = Some(Cluster::without_sizes(nodes, Some(nodes.div_ceil(racks)))?);
        if !record.has("job.tasks") {
            return Ok(());
        }
    }
    let submitted = record.required("job.start.ms")?;
    if !record.has("job.tasks") {
        return Err("job.tasks is missing".to_owned().into());
    }
    let kind = record.text("am.type").or_else(|| record.text("yarn.sls.am.type"));
    let kind = kind.unwrap_or_default().to_lowercase();
    let mut tasks = Vec::new();
    for (index, task) in record.objects("job.tasks")?.into_iter().enumerate() {
        tasks.push(read_tasks(task, out).map_err(|cause| format!("task {}: {cause}", index + 1))?);
    }
    if kind == "dag" {
        tasks.iter_mut().for_each(|tasks| tasks.stage = 0);
    }
    if kind == "stream"
        && let Some(end) = record.whole("job.end.ms")?.filter(|&end| end > submitted)
    {
        out.assume(STREAMS);
        tasks.iter_mut().for_each(|tasks| tasks.duration = end - submitted);
    }
    let master = match resource_keys(record, "am.").next() {
        Some(_) => {
            let base = out.model.master_size.clone().unwrap_or_else(|| out.model.task_size.clone());
            Some(out.size(sized(base, record, "am.")?)?)
        }
        None => out.model_master()?,
    };
    let job = Job {
        name: record.text("job.id").unwrap_or_else(|| "a job".into()),
        user: record.text("job.user"),
        queue: record.text("job.queue.name"),
        submitted,
        master,
        tasks,
        line,
        ..Job::default()
    };
    let copies = record.whole("job.count")?.unwrap_or(1).max(1);
    out.expect_jobs(copies)?;
    std::iter::repeat_n(job, copies as usize).try_for_each(|job| out.push(job))
}

pub(super) const STREAMS: &str = "A streaming job holds its containers for its whole duration.";

fn read_tasks(task: Object<'_>, out: &mut Builder) -> Result<Tasks, String> {
    let stated = task.whole("container.duration.ms")?.or(task.whole("duration.ms")?);
    let duration =
        match (stated, task.whole("container.start.ms")?, task.whole("container.end.ms")?) {
            (Some(duration), ..) => duration,
            (None, Some(start), Some(end)) => {
                end.checked_sub(start).ok_or("it ends before it starts")?
            }
            _ => return Err("it has neither container.duration.ms nor a start and an end".into()),
        };
    let base = match resource_keys(task, "container.").any(|name| name == MEMORY) {
        true => out.model.task_size.clone(),
        false => out.model_task_size(),
    };
    let size = out.size(sized(base, task, "container.")?)?;
    let mut hosts = task.texts("container.splitLocations");
    if hosts.is_empty() {
        hosts.extend(task.text("container.host"));
    }
    let is_reduce =
        task.text("container.type").is_some_and(|kind| kind.eq_ignore_ascii_case("reduce"));
    Ok(Tasks {
        stage: u32::from(is_reduce),
        delay: task.positive("container.request.delay")?.unwrap_or(0),
        place: out.near(&hosts),
        ..Tasks::new(size, task_count(task.whole("count")?.unwrap_or(1).max(1))?, duration)
    })
}

fn sized(base: Size, object: Object<'_>, prefix: &str) -> Result<Size, String> {
    base.updated(object, |key| resource_name(object, key, prefix))
}

fn resource_keys<'a>(object: Object<'a>, prefix: &str) -> impl Iterator<Item = &'a str> {
    object.keys().filter_map(move |key| resource_name(object, key, prefix))
}

fn resource_name<'a>(object: Object<'_>, key: &'a str, prefix: &str) -> Option<&'a str> {
    match key.strip_prefix(prefix)? {
        "memory" | MEMORY => Some(MEMORY),
        "vcores" => Some("vcores"),
        name if NOT_RESOURCES.contains(&name) => None,
        name => object.real(key).is_ok().then_some(name),
    }
}
