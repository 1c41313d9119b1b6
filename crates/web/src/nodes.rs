//! The nodes, and their drains.

use axum::extract::Query;
use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;
use warpline_core::{NodeState, NodeView, ResourceTypes};
use warpline_http::{By, Result};
use warpline_service::Active;

use crate::parts::{Button, Cell, Table};
use crate::{Page, has_actions, words};

const PAGE_SIZE: usize = 200;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/cluster/nodes", get(list))
        .route("/cluster/nodes/drain", post(drain))
        .route("/cluster/nodes/resume", post(resume))
}

#[derive(Deserialize)]
struct Shown {
    #[serde(default)]
    from: usize,
}

async fn list(By(caller): By, Query(Shown { from }): Query<Shown>) -> Result<Page> {
    let snapshot = caller.snapshot().await?;
    let (types, total) = (&snapshot.cluster.types, &snapshot.cluster.total);
    let shown = words::shown(types, total);
    let mut nodes: Vec<_> = snapshot.nodes.iter().collect();
    // Those that need attention come first, and those that have left on purpose last.
    nodes.sort_by_key(|node| {
        (
            matches!(node.state, NodeState::Decommissioned | NodeState::Shutdown),
            node.state == NodeState::Running,
        )
    });

    let may_act = caller.admin && has_actions(&caller);
    let rows = nodes
        .iter()
        .skip(from)
        .take(PAGE_SIZE)
        .map(|node| row(&caller, types, &shown, node, may_act));
    let resources = shown.iter().map(|&index| words::resource(types, index));
    let headers = ["Node", "State"].into_iter().chain(resources).chain(["Containers", "Drain"]);
    let table = Table::new(headers, rows, "No node has registered yet.").paged(
        from,
        PAGE_SIZE,
        nodes.len(),
        |from| format!("/cluster/nodes?from={from}"),
    );
    Ok(Page::new("Nodes", &caller).with("nodes", "", table))
}

fn row(
    active: &Active,
    types: &ResourceTypes,
    shown: &[usize],
    node: &NodeView,
    may_act: bool,
) -> Vec<Cell> {
    let (info, now) = (&node.info, warpline_service::now());
    let place = if node.label.is_empty() {
        info.rack.clone()
    } else {
        format!("{} · {}", info.rack, node.label)
    };
    let detail = match (node.state, node.drain_deadline) {
        (NodeState::Decommissioning, Some(at)) => format!("deadline {}", words::relative(at, now)),
        (NodeState::Decommissioning, None) => "no deadline".into(),
        (NodeState::Running | NodeState::Unhealthy, _) => node.health_report.to_string(),
        _ => words::relative(node.since, now),
    };
    let mut cells = vec![
        Cell::short(&info.id).to(active.node_url(&info.http_address)).note(place),
        Cell::state(node.state.name()).note(detail),
    ];
    cells.extend(shown.iter().map(|&index| {
        let [used, size] = [&node.used, &node.capacity].map(|all| all.get(index));
        let text = format!(
            "{} of {}",
            words::amount(types, index, used),
            words::amount(types, index, size)
        );
        if size == 0 { Cell::default() } else { Cell::bar(text, used, size, [None; 2]) }
    }));
    let button = |label, action: &str, question| {
        Cell::button(Button {
            label,
            action: action.into(),
            fields: vec![("node", info.id.clone())],
            question,
        })
    };
    cells.push(Cell::number(node.containers as u64));
    cells.push(match node.state {
        NodeState::Decommissioning if may_act => {
            button("Cancel drain", "/cluster/nodes/resume", String::new())
        }
        NodeState::Running | NodeState::Unhealthy if may_act => button(
            "Drain",
            "/cluster/nodes/drain",
            format!("Drain {}? It leaves the cluster when its last container ends.", info.id),
        ),
        _ => Cell::default(),
    });
    cells
}

#[derive(Deserialize)]
struct Chosen {
    node: String,
}

async fn drain(By(caller): By, Form(chosen): Form<Chosen>) -> Result<Redirect> {
    caller.drain_node(chosen.node, None).await?;
    Ok(Redirect::to("/cluster/nodes"))
}

async fn resume(By(caller): By, Form(chosen): Form<Chosen>) -> Result<Redirect> {
    caller.cancel_drain(chosen.node).await?;
    Ok(Redirect::to("/cluster/nodes"))
}
