//! The tries of a job's runs.

use warpline_core::{AppRecord, RunRecord};
use warpline_http::Result;
use warpline_node::Stream;
use warpline_service::Caller;
use warpline_service::reports::run_state;
use warpline_wire::RunState;

use crate::address::Address;
use crate::list::{List, mentions};
use crate::parts::{Cell, Table};
use crate::{output, words};

/// A larger job is listed in stretches of at least so many tries.
const STRETCH: usize = 2000;
/// Of a job's runs, for one page with a filter that few pass.
const MOST_READ: u32 = 100_000;
const STATES: [(&str, &str); 6] = [
    ("", "Any state"),
    ("running", "Running"),
    ("succeeded", "Succeeded"),
    ("failed", "Failed"),
    ("retried", "Retried"),
    ("killed", "Killed"),
];

pub(crate) fn state_name(state: RunState) -> &'static str {
    match state {
        RunState::Running => "running",
        RunState::Succeeded => "succeeded",
        RunState::Retried => "retried",
        RunState::Failed => "failed",
        RunState::Killed => "killed",
    }
}

pub(crate) fn state(run: &RunRecord, state: RunState) -> Cell {
    let code = run
        .exit
        .as_ref()
        .filter(|exit| exit.code > 0)
        .map(|exit| format!("exit code {} ", exit.code));
    let message = run.exit.as_ref().map_or("", |exit| exit.message());
    Cell::state(state_name(state)).note(code.unwrap_or_default() + &words::cut(message, 1000))
}

pub(crate) async fn table(address: &Address, caller: &Caller, job: &AppRecord) -> Result<Table> {
    let (id, wanted) = (job.id, address.get("runs.state"));
    let first = address.number("runs.first")?.unwrap_or(0);
    let (mut found, mut next) = (Vec::new(), Some(first));
    let sought = address.get("runs.search").to_lowercase();
    while let Some(from) = next.filter(|from| found.len() < STRETCH && from - first < MOST_READ) {
        let tries = caller.tries(id, from, STRETCH + 1).await?;
        let mut runs = tries.chunk_by(|one, other| one.index == other.index);
        for tries in runs.by_ref().take(STRETCH) {
            let states = tries
                .iter()
                .enumerate()
                .map(|(at, run)| (run, run_state(run, at + 1 < tries.len())));
            let states = states.filter(|(_, state)| {
                wanted.is_empty() || state_name(*state).eq_ignore_ascii_case(wanted)
            });
            let states =
                states.filter(|(run, _)| sought.is_empty() || mentions(&searched(run), &sought));
            found.extend(states.map(|(run, state)| (run.clone(), state)));
        }
        next = runs.next().map(|tries| tries[0].index);
    }
    let stretch = |label: String, first: u32| {
        Cell::text(label)
            .to(format!("{}#runs", address.with("runs.first", first).with("runs.from", "")))
    };
    let mut list = List::new(address, "runs", "run", found)
        .search("Search indexes, nodes and causes", |(run, _)| searched(run))
        .field("state", "State", STATES)
        .column("Run", |(run, _)| {
            let note = (run.tries > 1).then(|| format!("try {}", run.tries));
            let output =
                (run.tries > 0).then(|| output::address(id, run.index, run.tries).to_string());
            Cell::number(run.index).to(output.unwrap_or_default()).note(note.unwrap_or_default())
        })
        .by_amount(|(run, _)| run.index.into())
        .column("State", |(run, own)| state(run, *own))
        .by_name(|(_, state)| state_name(*state))
        .column(
            "Node",
            |(run, _)| if run.tries > 0 { Cell::node(&run.node) } else { Cell::default() },
        )
        .by_name(|(run, _)| &run.node)
        .column("Started", |(run, _)| {
            if run.tries > 0 { Cell::time(run.started) } else { Cell::text("never") }
        })
        .by_amount(|(run, _)| run.started)
        .column("Took", |(run, _)| {
            took(run).map_or_else(Cell::default, |time| Cell::short(words::duration(time)))
        })
        .by_amount(|(run, _)| took(run).unwrap_or(0));
    for (stream, header) in Stream::BOTH.into_iter().zip(["Output", "Errors"]) {
        list = list.column(header, move |(run, _)| {
            // What a NodeManager has is fetched when it is opened.
            let text = match caller.log(run.container, stream).end() {
                _ if run.tries == 0 => return Cell::default(),
                0 if caller.embedded_node() == Some(&run.node) => "empty".into(),
                0 => "open".into(),
                bytes => words::bytes(bytes),
            };
            Cell::short(text)
                .to(output::address(id, run.index, run.tries).with("stream", stream.name()))
        });
    }
    Ok(list
        .table("No run has begun.")
        .footer(
            (first > 0)
                .then(|| stretch("Earlier runs".into(), first.saturating_sub(STRETCH as u32))),
        )
        .footer(
            next.map(|next| stretch(format!("Runs from {} on", words::number(next.into())), next)),
        ))
}

fn searched(run: &RunRecord) -> String {
    format!("{} {} {}", run.index, run.node, run.exit.as_ref().map_or("", |exit| exit.message()))
}

fn took(run: &RunRecord) -> Option<u64> {
    Some(run.finished.filter(|_| run.tries > 0)?.saturating_sub(run.started))
}
