//! Telling the formats apart, and handing each row to its reader.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::builder::Builder;
use super::{Model, Trace, apps, history, openb, rumen, sacct, sls, swf, swim, synth};
use crate::input::{Fault, Input, Object, Row, for_each_record, for_each_row};

/// A kind of trace file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// What `warpline history export` writes.
    History,
    /// A saved reply of `/ws/v1/cluster/apps`.
    Apps,
    /// The jobs of Hadoop's Scheduler Load Simulator.
    Sls,
    /// That simulator's description of a random workload.
    Synth,
    /// MapReduce job history as Rumen writes it.
    Rumen,
    /// The Statistical Workload Injector for MapReduce.
    Swim,
    /// The Standard Workload Format of the Parallel Workloads Archive.
    Swf,
    /// The pod list of Alibaba's 2023 GPU cluster trace.
    Openb,
    /// Slurm's accounting, from `sacct -P`.
    Sacct,
}

impl Format {
    const NAMES: [(Self, &'static str); 9] = [
        (Self::History, "history"),
        (Self::Apps, "apps"),
        (Self::Sls, "sls"),
        (Self::Synth, "synth"),
        (Self::Rumen, "rumen"),
        (Self::Swim, "swim"),
        (Self::Swf, "swf"),
        (Self::Openb, "openb"),
        (Self::Sacct, "sacct"),
    ];

    fn all_names() -> String {
        Self::NAMES.map(|(_, name)| name).join(", ")
    }

    fn of_record(record: Object<'_>) -> Option<Self> {
        let has_any = |keys: &[&str]| keys.iter().any(|key| record.has(key));
        if has_any(&[history::VERSION_KEY, "submitted_ms"]) {
            Some(Self::History)
        } else if has_any(&["job.tasks", "job.start.ms", "num.nodes"]) {
            Some(Self::Sls)
        } else if has_any(&["workloads"]) {
            Some(Self::Synth)
        } else if has_any(&["jobID", "mapTasks"]) {
            Some(Self::Rumen)
        } else if has_any(&["startedTime", "memorySeconds"]) {
            Some(Self::Apps)
        } else {
            None
        }
    }

    fn of_row(row: &Row) -> Option<Self> {
        if openb::header(row).is_some() {
            Some(Self::Openb)
        } else if sacct::header(row).is_some() {
            Some(Self::Sacct)
        } else if swf::is_job(row) {
            Some(Self::Swf)
        } else {
            swim::is_job(row).then_some(Self::Swim)
        }
    }

    fn is_json(self) -> bool {
        !matches!(self, Self::Swim | Self::Swf | Self::Openb | Self::Sacct)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            Self::NAMES.iter().find(|(format, _)| format == self).map_or("", |(_, name)| name),
        )
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        found
            .map(|&(format, _)| format)
            .ok_or_else(|| format!("the formats are {}", Self::all_names()))
    }
}

pub(crate) fn read(input: Input, format: Option<Format>, model: &Model) -> Result<Trace, String> {
    model.check()?;
    if input.is_blank() {
        return Err("the file is empty".into());
    }
    let mut builder = Builder::new(model);
    let format = if format.map_or_else(|| input.is_json(), Format::is_json) {
        read_json(input, format, &mut builder)?
    } else {
        read_table(input, format, &mut builder)?
    };
    builder.finish(format)
}

fn read_json(
    input: Input,
    mut format: Option<Format>,
    out: &mut Builder,
) -> Result<Format, String> {
    for_each_record(input, ["apps", "app"], |line, record| {
        format = format.or_else(|| Format::of_record(record));
        let outcome = match format {
            Some(Format::History) => history::read(line, record, out),
            Some(Format::Sls) => sls::read(line, record, out),
            Some(Format::Synth) => synth::read(line, record, out),
            Some(Format::Rumen) => rumen::read(line, record, out),
            Some(Format::Apps) => apps::read(line, record, out),
            _ if record.has("nodes") => Err(Fault::Fatal(NODES_NOT_JOBS.into())),
            _ => Err(unknown_format().into()),
        };
        out.tally.count(line, outcome)
    })?;
    // Only an empty list has no record to be known by, and `finish` refuses that.
    Ok(format.unwrap_or(Format::Apps))
}

fn read_table(input: Input, wanted: Option<Format>, out: &mut Builder) -> Result<Format, String> {
    let recognise =
        |row: &Row| Format::of_row(row).filter(|&found| wanted.is_none_or(|w| w == found));
    let Some((separator, format)) = input.find_row(recognise) else {
        return Err(match wanted {
            Some(Format::Openb) => "no header with creation_time and cpu_milli was found".into(),
            Some(Format::Sacct) => {
                "no header with Slurm's names for columns was found; leave out -n".into()
            }
            Some(Format::Swf) => "no row of 18 numbers was found".into(),
            Some(_) => "no row of a job's name and five numbers was found".into(),
            None if input.find_row(crate::cluster::openb_header).is_some() => NODES_NOT_JOBS.into(),
            None => input.evident_fault().unwrap_or_else(unknown_format),
        });
    };
    let (mut pods, mut log) = (openb::Reader::default(), swf::Reader::default());
    let mut accounting = sacct::Reader::default();
    for_each_row(input, separator, |row| match format {
        Format::Sacct => accounting.read(row, out),
        Format::Openb => pods.read(row, out),
        Format::Swf => log.read(row, out),
        _ if row.text(0).starts_with('#') => out.pass_comment(row, swim::is_job(row)),
        _ => {
            let outcome = swim::read(row, out);
            out.tally.count(row.line, outcome)
        }
    })?;
    log.finish()?;
    Ok(format)
}

const NODES_NOT_JOBS: &str = "this lists nodes, not jobs; give it to --nodes";

fn unknown_format() -> String {
    format!("this is not a trace in a known format ({})", Format::all_names())
}
