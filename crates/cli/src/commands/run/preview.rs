//! `warpline run --dry-run`

use anyhow::Result;
use warpline_wire::JobPreview;

use super::Args;
use crate::global::Global;
use crate::output::{self, one_line, say};
use crate::when::Calendar;
use crate::{app, words};

const NODES_NAMED: usize = 5;

pub(super) fn show(args: Args, global: &Global) -> Result<u8> {
    let (client, mut request) = (global.client()?, args.request()?);
    request.env.clear();
    request.process.has_terminal = args.pty;
    let (count, request) = (request.count.unwrap_or(1), super::resolved(&client, &request)?);
    let preview: JobPreview = client.post("/api/v1/jobs/preview", &request)?;
    if global.json {
        return output::json(&preview).map(|()| 0);
    }
    let (queue, at_once) = (one_line(&preview.queue), preview.runs_at_once.values().sum::<u32>());
    let nodes = match preview.runs_at_once.len() {
        0..=NODES_NAMED => preview.runs_at_once.keys().cloned().collect::<Vec<_>>().join(", "),
        many => words::count(many as u64, "node"),
    };
    match at_once {
        0 => {
            say!("In {queue} it would start {}.", app::start(&preview.expected).unwrap_or_default())
        }
        _ if at_once == count => say!("In {queue} it would start now, on {nodes}."),
        _ => say!("In {queue}, {at_once} of its {count} runs would start now, on {nodes}."),
    }
    if let Some(wait) = &preview.wait {
        let who = if at_once == 0 { "It" } else { "The rest" };
        say!("{who} would wait: {}.", Calendar::local(0).localise(&one_line(wait)));
    }
    Ok(0)
}
