//! Warpline's own history: JSON lines, a header and then one line an application.

use super::builder::{Builder, task_count};
use super::{Job, Tasks};
use crate::cluster::{Cluster, Node};
use crate::input::{Fault, Object};
use crate::size::Size;

pub(crate) const VERSION_KEY: &str = "warpline_history";
const VERSION: u64 = 1;

pub(super) fn read(line: u64, record: Object<'_>, out: &mut Builder) -> Result<(), Fault> {
    if let Some(version) = record.whole(VERSION_KEY)? {
        if version != VERSION {
            return Err(Fault::Fatal(format!("history version {version} needs a newer Warpline")));
        }
        return header(record, out).map_err(Fault::Fatal);
    }
    let mut tasks = Vec::new();
    for (index, group) in record.objects("tasks")?.into_iter().enumerate() {
        tasks.extend(
            read_tasks(group, out).map_err(|cause| format!("task {}: {cause}", index + 1))?,
        );
    }
    let master = size_at(record, "master")?.map(|size| out.size(size)).transpose()?;
    out.push(Job {
        name: record.text("id").unwrap_or_else(|| "a job".into()),
        user: record.text("user"),
        queue: record.text("queue"),
        submitted: record.required("submitted_ms")?,
        priority: record.real("priority")?.unwrap_or(0.0) as i32,
        label: record.text("label"),
        gang: record.is_true("gang"),
        time_limit: record.whole("time_limit_ms")?,
        deadline: record.whole("deadline_ms")?,
        recorded_wait: record.real("mean_wait_ms")?,
        master,
        tasks,
        line,
    })
}

fn header(record: Object<'_>, out: &mut Builder) -> Result<(), String> {
    let mut nodes = Vec::new();
    for node in record.objects("nodes")? {
        let name = node.text("name").ok_or("a node has no name")?;
        let size = size_at(node, "size")?.ok_or_else(|| format!("{name} has no size"))?;
        size.check()?;
        nodes.push(Node {
            label: node.text("label"),
            ..Node::new(name, node.text("rack").as_deref(), size)
        });
    }
    if !nodes.is_empty() {
        out.cluster = Some(Cluster { nodes, left_out: Vec::new() });
    }
    Ok(())
}

/// `count` tasks for the duration, or for each in a list of durations.
fn read_tasks(group: Object<'_>, out: &mut Builder) -> Result<Vec<Tasks>, String> {
    let size = size_at(group, "size")?.unwrap_or_else(|| out.model_task_size());
    let count = task_count(group.whole("count")?.unwrap_or(1))?;
    let tasks = Tasks {
        stage: u32::try_from(group.whole("stage")?.unwrap_or(0))
            .map_err(|_| "stage is too large")?,
        delay: group.whole("delay_ms")?.unwrap_or(0),
        place: match group.is_true("wants_nodes") {
            true => out.model_input(),
            false => out.near(&group.texts("hosts")),
        },
        ..Tasks::new(out.size(size)?, count, 0)
    };
    if group.is_true("never_ran") {
        out.assume("Work that never ran lasts as long as the rest of its job did on average, or else for its time limit or as long as the job existed, whichever is less.");
    }
    let durations = group.wholes("duration_ms")?;
    if durations.is_empty() {
        return Err("duration_ms is missing".into());
    }
    Ok(durations.into_iter().map(|duration| Tasks { duration, ..tasks.clone() }).collect())
}

fn size_at(parent: Object<'_>, key: &str) -> Result<Option<Size>, String> {
    parent.object(key)?.map(|amounts| Size::default().updated(amounts, Some)).transpose()
}
