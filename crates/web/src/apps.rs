//! The list of applications, with search, filters and paging.

use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::routing::get;
use warpline_core::{ResourceTypes, Resources};
use warpline_http::{By, Result};
use warpline_wire::{App, Selection};

use crate::parts::{Cell, Table};
use crate::{Page, link, words};

const PAGE_SIZE: usize = 50;
const MAX_NOTE_CHARS: usize = 160;
const STATES: [(&str, &str); 7] = [
    ("", "Any state"),
    ("ACCEPTED,RUNNING", "Live"),
    ("RUNNING", "Running"),
    ("ACCEPTED", "Accepted"),
    ("FINISHED", "Finished"),
    ("FAILED", "Failed"),
    ("KILLED", "Killed"),
];

pub(crate) fn routes() -> Router {
    // YARN's links name a state in the path.
    let by_state = async |Path(state): Path<String>| {
        Redirect::to(&link("/cluster/apps", &[("states", &state)]))
    };
    Router::new().route("/cluster/apps", get(list)).route("/cluster/apps/{state}", get(by_state))
}

#[derive(Template)]
#[template(path = "filters.html")]
struct Filters<'a> {
    search: &'a str,
    states: &'a str,
    user: &'a str,
    queue: &'a str,
}

async fn list(By(caller): By, Query(selection): Query<Selection>) -> Result<Page> {
    let limit = selection.limit.or(Some(PAGE_SIZE));
    let found = caller.page_of_apps(&Selection { limit, ..selection.clone() }).await?;
    let [search, states, user, queue] =
        [&selection.search, &selection.states, &selection.user, &selection.queue]
            .map(|text| text.as_deref().unwrap_or_default());
    let turn = |label: &str, cursor: &str| {
        let query = [
            ("search", search),
            ("states", states),
            ("user", user),
            ("queue", queue),
            ("cursor", cursor),
        ];
        Cell::text(label).to(link("/cluster/apps", &query))
    };
    let when_empty = match [search, states, user, queue] {
        ["", "", "", ""] => "No applications yet. Start one with: warpline run -- echo hello",
        _ => "No application matches.",
    };
    let types = &caller.types();
    let headers = ["Application", "State", "User", "Queue", "Submitted", "Progress", "Resources"];
    let table = Table::new(headers, found.apps.iter().map(|app| row(types, app)), when_empty)
        .footer(selection.cursor.as_ref().map(|_| turn("← Newest", "")))
        .footer(found.next.map(|cursor| turn("Older →", &cursor)));
    let page = Page::new("Applications", &caller);
    Ok(page.with("filters", "", Filters { search, states, user, queue }).with("apps", "", table))
}

pub(crate) fn name_of(name: &str) -> String {
    if name.trim().is_empty() { "(no name)".into() } else { shortened(name) }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_NOTE_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// A master that reports failure leaves its application `FINISHED`, which alone would look like success.
pub(crate) fn state(app: &App) -> Cell {
    Cell::state(if app.final_status == "UNDEFINED" { &app.state } else { &app.final_status })
}

pub(crate) fn progress(app: &App) -> Cell {
    let percent = (app.progress * 100.0) as u64;
    match app.ended_at {
        Some(at) => {
            Cell::short(format!("took {}", words::duration(at.saturating_sub(app.submitted_at))))
        }
        None => Cell::bar(format!("{percent}%"), percent, 100, [None; 2]),
    }
}

pub(crate) fn holdings(types: &ResourceTypes, app: &App) -> Cell {
    let used = Resources::from_fn(types.count(), |index| {
        app.used.get(types.name(index)).copied().unwrap_or(0)
    });
    let note = match (app.containers, app.pending_containers) {
        (0, 0) => String::new(),
        (has, 0) => format!("{has} granted"),
        (has, wants) => format!("{has} granted, {wants} asked for"),
    };
    Cell::short(words::size(types, &used)).note(note)
}

fn row(types: &ResourceTypes, app: &App) -> [Cell; 7] {
    [
        Cell::text(name_of(&app.name)).to(format!("/cluster/app/{}", app.id)).note(&app.id),
        state(app).note(shortened(&app.diagnostics)),
        Cell::short(&app.user).to(link("/cluster/apps", &[("user", &app.user)])),
        Cell::queue(&app.queue),
        Cell::time(app.submitted_at),
        progress(app),
        holdings(types, app),
    ]
}
