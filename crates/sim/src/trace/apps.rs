//! A saved `/ws/v1/cluster/apps` reply, which gives an application's times and total usage only.

use super::builder::{Builder, task_count};
use super::{Job, Tasks};
use crate::input::{Fault, Object};
use crate::size::{MEMORY, Size, VCORES};

pub(super) fn read(line: u64, app: Object<'_>, out: &mut Builder) -> Result<(), Fault> {
    let name = app.text("id").unwrap_or_else(|| "an application".into());
    let submitted = app.required("startedTime")?;
    let finished = app.positive("finishedTime")?;
    let end = finished.or(app.positive("elapsedTime")?.map(|elapsed| submitted + elapsed));
    let launched = app.positive("launchTime")?.unwrap_or(submitted).max(submitted);
    let memory_seconds = app.real("memorySeconds")?.ok_or("memorySeconds is missing".to_owned())?;
    let (Some(end), true) = (end, memory_seconds > 0.0) else {
        return Err(Fault::Empty(format!("{name} never held a container")));
    };
    let Some(duration) = end.checked_sub(launched).filter(|&duration| duration > 0) else {
        return Err(format!("{name} used memory, but does not end after it starts").into());
    };
    out.assume(
        "An application holds its mean usage from launch to end, as equal containers of which the \
         first is its master: as many as it had running, or else one for each core.",
    );
    if finished.is_none() {
        out.assume("An application that was still running ends when the reply was saved.");
    }

    let mean = |resource_seconds: f64| resource_seconds * 1000.0 / duration as f64;
    let cores = mean(app.real("vcoreSeconds")?.unwrap_or(0.0));
    let count = app.positive("runningContainers")?.unwrap_or((cores.round() as u64).max(1));
    let each = |total: f64| (total / count as f64).round() as u64;
    let mut size = Size::new(each(mean(memory_seconds)).max(1), each(cores).max(1));
    if let Some(usage) = app.object("resourceSecondsMap")? {
        for entry in usage.objects("entry")? {
            if let Some(name) = entry.text("key").filter(|name| name != MEMORY && name != VCORES) {
                size = size.with(&name, each(mean(entry.real("value")?.unwrap_or(0.0))));
            }
        }
    }
    let size = out.size(size)?;
    let has_master = count > 1 && !app.is_true("unmanagedApplication");
    out.push(Job {
        name,
        user: app.text("user"),
        queue: app.text("queue"),
        submitted,
        priority: app.real("priority")?.unwrap_or(0.0) as i32,
        label: app.text("appNodeLabelExpression"),
        master: has_master.then(|| size.clone()),
        tasks: vec![Tasks::new(size, task_count(count - u64::from(has_master))?, duration)],
        line,
        ..Job::default()
    })
}
