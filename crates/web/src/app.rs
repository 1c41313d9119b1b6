//! One application: why it waits, its attempts, locality, asks, containers and output; and its buttons.

use askama::Template;
use axum::extract::Query;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;
use warpline_core::{
    AppId, AppRecord, AppState, AppView, AttemptId, AttemptRecord, ContainerState, ContainerView,
    Explanation, Locality, QueueState, ResourceTypes, Role,
};
use warpline_http::{By, Id, Result};
use warpline_service::Active;
use warpline_service::FORECAST_PATIENCE;
use warpline_service::reports::{find_attempt, own_pages, summary};
use warpline_wire::{App, Expected, RunState, Runs};

use crate::apps::{holdings, name_of, progress, state};
use crate::parts::{Button, Cell, Facts, Notice, Table};
use crate::{Page, has_actions, overview, words};

const MAX_ROWS: usize = 100;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/cluster/app/{id}", get(application))
        .route("/cluster/appattempt/{id}", get(attempt_link))
        .route("/cluster/app/{id}/kill", post(kill))
        .route("/cluster/app/{id}/move", post(move_to))
}

#[derive(Deserialize)]
struct Shown {
    attempt: Option<u32>,
    /// The index of the first run.
    from: Option<u32>,
}

#[derive(Template)]
#[template(path = "actions.html")]
struct Actions<'a> {
    id: AppId,
    queues: Vec<&'a str>,
    kill: Cell,
}

async fn application(
    By(caller): By,
    Id(id): Id<AppId>,
    Query(shown): Query<Shown>,
) -> Result<Page> {
    let detail = caller.listed_app(id).await?;
    let (command, mut view) = (caller.command(&detail).await?, detail.view);
    caller.foresee(&mut view, FORECAST_PATIENCE).await;
    let snapshot = caller.snapshot().await?;
    let (record, types) = (&view.record, &snapshot.cluster.types);
    let (app, live) = (summary(types, &view), !record.state.is_final());
    let latest = record.attempts.last().map_or(1, |attempt| attempt.id.number);
    let attempt = find_attempt(record, id.attempt(shown.attempt.unwrap_or(latest)))?;

    let open_queues =
        snapshot.queues.iter().filter(|queue| queue.is_leaf && queue.state == QueueState::Running);
    let may_act = live && has_actions(&caller) && caller.require_modify(id).await.is_ok();
    let actions = may_act.then(|| Actions {
        id,
        queues: open_queues.map(|queue| &*queue.name).filter(|&name| name != app.queue).collect(),
        kill: Cell::button(Button {
            label: "Kill",
            action: format!("/cluster/app/{id}/kill"),
            fields: Vec::new(),
            question: format!("Kill {id}?"),
        }),
    });
    let diagnostics = Some(&record.diagnostics).filter(|text| !text.is_empty());
    let notice = if app.final_status == "FAILED" { Notice::trouble } else { Notice::plain };
    let may_view = caller.require_view(id).await.is_ok();
    let runs = match app.job && may_view {
        true => Some(caller.page_of_runs(id, shown.from.unwrap_or(0), MAX_ROWS).await?),
        false => None,
    };
    let command: Vec<_> = command.iter().map(|word| warpline_node::raw::shown(word)).collect();
    let command = shlex::try_join(command.iter().map(String::as_str));
    let command = command.ok().filter(|_| runs.is_some()).map(Notice::listing);
    let containers = if app.job || !may_view {
        None
    } else {
        container_table(&caller, types, &app.user, &caller.containers(id).await?)
    };
    let preemptions = snapshot.preemptions.iter().map(|record| &**record);
    let preemptions =
        preemptions.filter(|record| record.for_app == id || record.container.app() == id);

    Ok(Page::new("Applications", &caller)
        .titled(name_of(&app.name))
        .with("summary", "", facts(types, record, &app))
        .with_some("actions", "", actions)
        .with_some("diagnostics", "", diagnostics.map(notice))
        .with_some("why", "Why it waits", why(types, &caller.explain(id).await?))
        .with_some("command", "Command", command)
        .with_some("runs", "Runs", runs.map(|runs| run_table(id, shown.from, runs)))
        .with_some("asks", "Outstanding asks", asks(types, &view))
        .with("locality", format!("Locality of attempt {}", attempt.id.number), locality(attempt))
        .with("attempts", "Attempts", attempts(&caller, record))
        .with_some("containers", "Containers", containers)
        .with_some("preemptions", "Preemptions", overview::preemptions(types, preemptions)))
}

fn facts(types: &ResourceTypes, record: &AppRecord, app: &App) -> Facts {
    let tracking = record.attempts.last().and_then(own_pages);
    let tracking =
        tracking.filter(|_| matches!(record.state, AppState::Running | AppState::Finished));
    let runs = &record.runs;
    let runs = [
        ("succeeded", runs.succeeded),
        ("running", runs.running),
        ("waiting", runs.waiting),
        ("failed", runs.failed),
        ("killed", runs.killed),
    ];
    let runs: Vec<_> = runs
        .into_iter()
        .filter(|&(_, count)| count > 0)
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    Facts::new([
        ("State", Some(state(app))),
        ("Id", Some(Cell::id(&app.id))),
        ("User", Some(Cell::text(&app.user))),
        ("Queue", Some(Cell::queue(&app.queue))),
        ("Type", Some(Cell::text(&app.kind).note(record.spec.tags.join(", ")))),
        ("Priority", Some(Cell::text(record.priority))),
        ("Submitted", Some(Cell::time(app.submitted_at))),
        ("Expected start", expected_start(&app.expected)),
        ("Progress", Some(progress(app).note(runs.join(", ")))),
        ("Resources", (app.containers + app.pending_containers > 0).then(|| holdings(types, app))),
        ("Lifetime ends", record.expires.filter(|_| app.ended_at.is_none()).map(Cell::time)),
        (
            "Its own pages",
            tracking.map(|_| Cell::text("Open").to(format!("/proxy/{}/", record.id))),
        ),
    ])
}

fn expected_start(expected: &Expected) -> Option<Cell> {
    let Some(at) = expected.expected_start else {
        return expected
            .no_expected_start_because
            .as_ref()
            .map(|why| Cell::text("Unknown").note(why));
    };
    let basis = match expected.expected_start_basis.as_deref() {
        Some("limits") => "going by time limits",
        _ => "an estimate",
    };
    let node = expected.expected_node.as_deref().unwrap_or_default();
    Some(Cell::time(at).note(format!("on {node}; {basis}")))
}

fn why(types: &ResourceTypes, explanations: &[Explanation]) -> Option<Table> {
    let rows = explanations.iter().take(MAX_ROWS).map(|explanation| {
        let wait = warpline_service::reports::wait(types, explanation);
        let with_room = Some((wait.nodes_with_room, "with room")).filter(|&(count, _)| count > 0);
        let nodes = wait
            .refused_nodes
            .iter()
            .map(|(cause, &count)| (count, cause.as_str()))
            .chain(with_room);
        let nodes: Vec<_> = nodes.map(|(count, cause)| format!("{cause}: {count}")).collect();
        let ask =
            Cell::short(format!("{} × {}", wait.count, words::size(types, &explanation.ask.size)));
        [
            ask.note(format!("priority {}", wait.priority)),
            Cell::text(wait.message),
            Cell::text(nodes.join("; ")),
        ]
    });
    Table::new(["Ask", "Why", "Nodes"], rows, "").unless_empty()
}

fn run_table(id: AppId, from: Option<u32>, page: Runs) -> Table {
    let rows = page.runs.iter().map(|run| {
        let output = |stream: &str, bytes: u64| match bytes {
            0 => Cell::text("–"),
            _ => Cell::short(format!("{} bytes", words::number(bytes))).to(format!(
                "/api/v1/jobs/{id}/runs/{}/{stream}?try={}",
                run.index, run.try_number
            )),
        };
        let state = match run.state {
            RunState::Running => "running",
            RunState::Succeeded => "succeeded",
            RunState::Retried => "retried",
            RunState::Failed => "failed",
            RunState::Killed => "killed",
        };
        let code = run
            .exit_code
            .filter(|&code| code != 0)
            .map_or(String::new(), |code| format!("exit code {code} "));
        let took = run.ended_at.map_or(String::new(), |at| {
            format!("took {}", words::duration(at.saturating_sub(run.started_at)))
        });
        [
            Cell::number(run.index).note(if run.try_number > 1 {
                format!("try {}", run.try_number)
            } else {
                String::new()
            }),
            Cell::state(state).note(code + &run.diagnostics),
            Cell::short(&run.node),
            Cell::time(run.started_at).note(took),
            output("stdout", run.stdout_bytes),
            output("stderr", run.stderr_bytes),
        ]
    });
    Table::new(["Run", "State", "Node", "Started", "Output", "Errors"], rows, "No run has begun.")
        .footer(from.map(|_| Cell::text("← First").to(format!("/cluster/app/{id}"))))
        .footer(
            page.next
                .map(|next| Cell::text("Later →").to(format!("/cluster/app/{id}?from={next}"))),
        )
}

fn logs(url: String) -> Cell {
    if url.is_empty() { Cell::default() } else { Cell::text("Logs").to(url) }
}

fn container_table(
    active: &Active,
    types: &ResourceTypes,
    user: &str,
    containers: &[ContainerView],
) -> Option<Table> {
    let rows = containers.iter().take(MAX_ROWS).map(|view| {
        let container = &view.container;
        let state =
            Cell::state(if view.state == ContainerState::Running { "running" } else { "granted" });
        let warning = view
            .preempt_at
            .map(|at| format!("preempted {}", words::relative(at, warpline_service::now())));
        [
            Cell::id(container.id).note(if container.role == Role::Master { "master" } else { "" }),
            state.note(warning.unwrap_or_default()),
            Cell::short(&container.node.id),
            Cell::short(words::size(types, &container.size)),
            Cell::time(container.granted),
            logs(active.container_logs_url(&container.node.http_address, container.id, user)),
        ]
    });
    let more = containers.len().checked_sub(MAX_ROWS).filter(|&more| more > 0);
    let table = Table::new(["Container", "State", "Node", "Size", "Granted", "Logs"], rows, "");
    table.footer(more.map(|more| Cell::text(format!("and {more} more")))).unless_empty()
}

fn asks(types: &ResourceTypes, view: &AppView) -> Option<Table> {
    let rows = view.asks.iter().take(MAX_ROWS).map(|ask| {
        [
            Cell::text(ask.priority),
            Cell::id(ask.location.name()),
            Cell::short(words::size(types, &ask.size)),
            Cell::number(ask.count),
            Cell::text(ask.relax_locality),
            Cell::text(ask.label.as_deref().unwrap_or_default()),
        ]
    });
    let headers = [
        "Priority",
        "Resource name",
        "Capability",
        "Containers",
        "Relax locality",
        "Node label expression",
    ];
    let more = view.asks.len().checked_sub(MAX_ROWS).filter(|&more| more > 0);
    Table::new(headers, rows, "")
        .footer(more.map(|more| Cell::text(format!("and {more} more"))))
        .unless_empty()
}

fn locality(attempt: &AttemptRecord) -> Table {
    let rows = Locality::ALL.into_iter().zip(["Node-local", "Rack-local", "Off-switch"]).map(
        |(landed, name)| {
            let [node, rack, anywhere] = Locality::ALL.map(|asked| {
                attempt.locality.get(landed, asked).map_or_else(Cell::default, Cell::number)
            });
            [Cell::short(name), node, rack, anywhere]
        },
    );
    let total = Cell::text(format!(
        "Total allocated containers: {}",
        words::number(attempt.locality.total())
    ));
    Table::new(["Landed", "Asked for a node", "Asked for a rack", "Asked for anywhere"], rows, "")
        .footer([total])
        .grid()
}

fn attempts(active: &Active, record: &AppRecord) -> Table {
    let rows = record.attempts.iter().rev().map(|attempt| {
        let master = attempt.master.as_ref();
        let url = master.map(|master| {
            active.container_logs_url(
                &master.node_http_address,
                master.container,
                &record.spec.user.name,
            )
        });
        [
            Cell::text(attempt.id.number)
                .to(format!("/cluster/app/{}?attempt={}", record.id, attempt.id.number))
                .tooltip(attempt.id),
            Cell::state(attempt.state.name()).note(&attempt.diagnostics),
            Cell::time(attempt.started),
            Cell::short(attempt.first_container_delay.map_or("–".into(), words::duration)),
            Cell::number(attempt.locality.total()),
            Cell::short(master.map_or("–", |master| &*master.node)).to(url.unwrap_or_default()),
        ]
    });
    Table::new(
        ["Attempt", "State", "Started", "First container", "Containers", "Master and its logs"],
        rows,
        "",
    )
}

/// Where YARN has an attempt's page.
async fn attempt_link(Id(id): Id<AttemptId>) -> Result<Redirect> {
    Ok(Redirect::to(&format!("/cluster/app/{}?attempt={}", id.app, id.number)))
}

async fn kill(By(caller): By, Id(id): Id<AppId>) -> Result<Redirect> {
    caller.kill(id, caller.killed_by(id, None)).await?;
    Ok(Redirect::to(&format!("/cluster/app/{id}")))
}

#[derive(Deserialize)]
struct Destination {
    queue: String,
}

async fn move_to(
    By(caller): By,
    Id(id): Id<AppId>,
    Form(to): Form<Destination>,
) -> Result<Redirect> {
    caller.move_app(id, to.queue).await?;
    Ok(Redirect::to(&format!("/cluster/app/{id}")))
}
