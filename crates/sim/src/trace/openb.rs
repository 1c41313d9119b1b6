//! Alibaba's 2023 GPU cluster trace: one pod a row.

use super::builder::Builder;
use super::{Job, Place, Tasks};
use crate::input::{Fault, Header, Row};
use crate::size::Size;

/// Pods share GPUs, so the resource is counted in thousandths of one.
pub(crate) const GPU: &str = "gpu-milli";

/// Nodes with one model of GPU form a rack, so that a pod can be held to the models it names.
pub(crate) fn rack_of_model(model: &str) -> String {
    format!("/{}", if model.is_empty() { "no-gpu" } else { model }).to_lowercase()
}

pub(super) fn header(row: &Row) -> Option<Header> {
    Header::with(row, &["cpu_milli", "creation_time"]).or_else(|| Header::with(row, &["num_gpu"]))
}

#[derive(Default)]
pub(super) struct Reader {
    header: Option<Header>,
}

impl Reader {
    pub(super) fn read(&mut self, row: &Row, out: &mut Builder) -> Result<(), String> {
        // Files joined end to end repeat the header.
        if let Some(header) = header(row) {
            header.require(&[
                "cpu_milli",
                "memory_mib",
                "num_gpu",
                "creation_time",
                "deletion_time",
            ])?;
            self.header = Some(header);
        } else if let Some(header) = &self.header {
            let outcome = pod(header, row, out);
            out.tally.count(row.line, outcome)?;
        } else if let Some(fault) = row.before_header() {
            out.tally.count(row.line, Err(fault))?;
        }
        Ok(())
    }
}

fn pod(header: &Header, row: &Row, out: &mut Builder) -> Result<(), Fault> {
    row.refuse_total()?;
    header.check_width(row)?;
    let gpus = header.whole(row, "num_gpu")?;
    let share = header.optional_whole(row, "gpu_milli")?.filter(|_| gpus == 1).unwrap_or(1000);
    let cores = header.whole(row, "cpu_milli")?.div_ceil(1000);
    let size =
        Size::new(header.whole(row, "memory_mib")?, cores).with(GPU, gpus.saturating_mul(share));
    out.assume(format!(
        "A pod is a job of one task in the queue named by its QoS class. Its cores are rounded up, \
         and a node's GPUs are one pool of {GPU}, 1000 to a GPU."
    ));

    let created = header.whole(row, "creation_time")?;
    let scheduled = header.optional_whole(row, "scheduled_time")?;
    if scheduled.is_none() {
        out.assume("A pod that was never scheduled runs for as long as it existed.");
    }
    let seconds = header
        .whole(row, "deletion_time")?
        .checked_sub(scheduled.unwrap_or(created))
        .ok_or_else(|| "deletion_time is before the pod began".to_owned())?;
    let mut tasks = Tasks::new(out.size(size)?, 1, seconds * 1000);

    let models = header.text(row, "gpu_spec").split('|').map(str::trim);
    let mut racks: Vec<String> =
        models.filter(|model| !model.is_empty()).map(rack_of_model).collect();
    racks.sort();
    racks.dedup();
    if !racks.is_empty() {
        tasks.place = Place::OnlyRacks(racks.into());
    }
    let text = |name: &str| Some(header.text(row, name).to_owned()).filter(|text| !text.is_empty());
    out.push(Job {
        name: text("name").unwrap_or_else(|| "a pod".into()),
        queue: text("qos"),
        submitted: created * 1000,
        tasks: vec![tasks],
        line: row.line,
        ..Job::default()
    })
}
