//! The Standard Workload Format: 18 numbers for each parallel job, -1 where one is unknown.

use std::collections::HashMap;

use super::builder::{Builder, millis, task_count};
use super::{Job, Tasks};
use crate::cluster::Cluster;
use crate::input::{Fault, Row, may_be_grouped};
use crate::size::{Size, VCORES};

const COLUMNS: usize = 18;

pub(super) fn is_job(row: &Row) -> bool {
    row.is_numeric(0..COLUMNS)
}

/// What the header's comments, and the spelling of the numbers, have said so far.
#[derive(Default)]
pub(super) struct Reader {
    /// The cells of the first job.
    width: Option<usize>,
    nodes: Option<u64>,
    processors: Option<u64>,
    kb_per_node: Option<u64>,
    queue_names: HashMap<u64, String>,
    /// The first number whose point may stand between thousands, and its line.
    doubtful: Option<(u64, String)>,
    /// Some number shows that this file does not group thousands with points.
    points_are_decimal: bool,
}

impl Reader {
    pub(super) fn read(&mut self, row: &Row, out: &mut Builder) -> Result<(), String> {
        // In a file saved with semicolons, a comment's own mark leaves an empty first cell.
        if row.text(0).is_empty() || row.text(0).starts_with([';', '#']) {
            self.comment(row.cells.join(" ").trim_start_matches([';', '#', ' ']));
            return out.pass_comment(row, row.is_numeric(1..COLUMNS));
        }
        let outcome = self.job(row, out);
        if outcome.is_ok() && !self.points_are_decimal {
            self.note_points(row);
        }
        out.tally.count(row.line, outcome)
    }

    /// The format allows fractions, so `27.968` can be told from 27968 only by the rest of the file.
    fn note_points(&mut self, row: &Row) {
        for cell in &row.cells[1..COLUMNS] {
            if may_be_grouped(cell) {
                self.doubtful.get_or_insert_with(|| (row.line, cell.clone()));
            } else if let Ok(value) = cell.parse::<f64>() {
                self.points_are_decimal |= value >= 1000.0 || cell.contains('.');
            }
        }
    }

    pub(super) fn finish(self) -> Result<(), String> {
        match self.doubtful.filter(|_| !self.points_are_decimal) {
            None => Ok(()),
            Some((line, text)) => Err(format!(
                "line {line}: {text} is ambiguous; write {} if the point stands between thousands, \
                 or {text}0 if it begins a fraction",
                text.replace('.', "")
            )),
        }
    }

    fn comment(&mut self, text: &str) {
        let Some((key, value)) = text.split_once(':') else { return };
        let mut words = value.split_whitespace();
        let Some(number) = words.next().and_then(|word| word.parse::<u64>().ok()) else { return };
        match key.trim().to_lowercase().as_str() {
            "maxnodes" => self.nodes = Some(number),
            "maxprocs" => self.processors = Some(number),
            "maxmemory" => self.kb_per_node = Some(number),
            "queue" => self.queue_names.extend(words.next().map(|name| (number, name.to_owned()))),
            _ => {}
        }
    }

    fn job(&mut self, row: &Row, out: &mut Builder) -> Result<(), Fault> {
        row.refuse_total()?;
        // One number more than the other rows have may be a number that was split, which shifts the rest.
        let (cells, width) = (row.cells.len(), self.width.unwrap_or(row.cells.len().max(COLUMNS)));
        if cells < COLUMNS || cells > width && row.is_numeric_from(0) {
            return Err(format!("{cells} cells where a job has {width}").into());
        }
        if *self.width.insert(width) > COLUMNS || cells > COLUMNS {
            out.assume("Columns after the eighteenth are not used.");
        }
        if let Some(processors) = self.processors.take().or(self.nodes) {
            out.cluster = self.cluster(processors, &out.model.task_size);
            self.nodes = None;
        }
        let known = |column: usize, name: &str| -> Result<Option<f64>, String> {
            Ok(Some(row.real(column, name)?).filter(|&value| value >= 0.0))
        };
        let first_positive = |columns: [usize; 2], name: &str| -> Result<Option<u64>, String> {
            let values = [known(columns[0], name)?, known(columns[1], name)?];
            Ok(values.into_iter().flatten().find(|&value| value > 0.0).map(|v| v.ceil() as u64))
        };
        let name = format!("job {}", row.text(0));
        let submitted = known(1, "the submission time")?
            .ok_or_else(|| format!("{name} has no submission time"))?;
        let (Some(seconds), Some(processors)) =
            (known(3, "the run time")?, first_positive([4, 7], "the number of processors")?)
        else {
            return Err(Fault::Empty(format!("{name} has no run time or no processors")));
        };
        out.assume(
            "Each processor of a job is a task of one core, and a job's tasks start together.",
        );
        let size = match first_positive([9, 6], "the memory")? {
            Some(kb) => Size::new(kb.div_ceil(1024), 1),
            None => out.model_task_size().with(VCORES, 1),
        };
        let queue = known(14, "the queue")?.map(|number| {
            self.queue_names.get(&(number as u64)).cloned().unwrap_or_else(|| number.to_string())
        });
        let tasks = Tasks::new(out.size(size)?, task_count(processors)?, millis(seconds));
        out.push(Job {
            name,
            user: known(11, "the user")?.map(|number| format!("user{number}")),
            queue,
            submitted: millis(submitted),
            tasks: vec![tasks],
            gang: processors > 1,
            time_limit: known(8, "the requested time")?
                .filter(|&seconds| seconds > 0.0)
                .map(millis),
            recorded_wait: known(2, "the wait time")?.map(|seconds| seconds * 1000.0),
            line: row.line,
            ..Job::default()
        })
    }

    fn cluster(&self, processors: u64, task: &Size) -> Option<Cluster> {
        let nodes =
            self.nodes.filter(|&nodes| (1..=processors).contains(&nodes)).unwrap_or(processors);
        let cores = processors.checked_div(nodes)?;
        let memory =
            self.kb_per_node.map_or(0, |kb| kb / 1024).max(task.memory_mb.saturating_mul(cores));
        let size = Size::new(memory, processors.div_ceil(nodes));
        Cluster::uniform(nodes, &size, None).ok()
    }
}
