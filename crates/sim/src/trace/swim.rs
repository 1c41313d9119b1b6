//! SWIM: a MapReduce job's submission time and the bytes of its input, shuffle and output.

use super::builder::{Builder, millis, task_count};
use super::{Job, Tasks};
use crate::input::{Fault, Row};

const COLUMNS: usize = 6;
/// The cap that Hive, which made most jobs of these traces, put on a job's reduce tasks.
const MAX_REDUCES: u64 = 999;
const MIB: u64 = 1 << 20;

pub(super) fn is_job(row: &Row) -> bool {
    row.cells.len() == COLUMNS && row.is_numeric_from(1)
}

pub(super) fn read(row: &Row, out: &mut Builder) -> Result<(), Fault> {
    row.refuse_total()?;
    if row.cells.len() != COLUMNS {
        return Err(format!("{} cells where a job has {COLUMNS}", row.cells.len()).into());
    }
    let submitted = row.whole(1, "the submission time")?;
    let input = row.whole(3, "the input size")?;
    let shuffle = row.whole(4, "the shuffle size")?;
    let output = row.whole(5, "the output size")?;

    let model = out.model;
    out.assume(format!(
        "A job has a map task for each {} MiB of input (--block-size), then a reduce task for each \
         {} MiB that it shuffles and writes (--reduce-size), at most {MAX_REDUCES}.",
        model.block_mb, model.reduce_mb
    ));
    out.assume(format!(
        "A task takes {} ms to start (--task-startup) and moves {} MiB a second (--task-rate), \
         give or take {:.0}% (--task-spread).",
        model.task_startup,
        model.task_mb_per_second,
        model.task_spread * 100.0
    ));
    let size = out.model_task_size();
    let size = out.size(size)?;
    let sharing = |count: u64, bytes: u64| -> Result<Tasks, String> {
        let seconds = bytes as f64 / count as f64 / MIB as f64 / model.task_mb_per_second;
        let duration = model.task_startup.saturating_add(millis(seconds));
        let tasks = Tasks::new(size.clone(), task_count(count)?, duration);
        Ok(Tasks { spread: model.task_spread, ..tasks })
    };

    let maps = input.div_ceil(model.block_mb.saturating_mul(MIB)).max(1);
    let for_reduces = (shuffle + output).div_ceil(model.reduce_mb.saturating_mul(MIB));
    // With nothing to shuffle the maps write the output themselves, unless they are too few for it.
    let reduces =
        if shuffle == 0 && for_reduces <= maps { 0 } else { for_reduces.min(MAX_REDUCES) };
    let map_bytes = if reduces == 0 { input + output } else { input };
    let mut tasks = vec![Tasks { place: out.model_input(), ..sharing(maps, map_bytes)? }];
    if reduces > 0 {
        tasks.push(Tasks { stage: 1, ..sharing(reduces, shuffle + output)? });
    }
    let master = out.model_master()?;
    out.push(Job {
        name: row.text(0).to_owned(),
        submitted: submitted * 1000,
        master,
        tasks,
        line: row.line,
        ..Job::default()
    })
}
