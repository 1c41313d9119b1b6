//! The members of a pair, on the active's overview and on a standby's one page.

use std::sync::Arc;

use axum::routing::get;
use axum::{Extension, Router};
use warpline_service::{Pair, Status};

use crate::parts::{Cell, Notice, Table};
use crate::{Page, words};

/// Hadoop's page about the manager, which its standby serves too.
pub fn standby_routes() -> Router {
    Router::new().route("/cluster/cluster", get(standby))
}

async fn standby(Extension(pair): Extension<Arc<Pair>>) -> Page {
    let status = pair.status();
    let notice = match &status.not_ready {
        Some(why) => Notice::trouble(format!("This member cannot take over: {why}.")),
        None => Notice::plain(
            "This member is ready to take over. Its other pages lead to the active one.",
        ),
    };
    Page::bare(format!("Standby {}", status.id)).with("state", "", notice).with(
        "members",
        "Members",
        table(&status),
    )
}

pub(crate) fn table(status: &Status) -> Table {
    let rows = status.members.iter().map(|member| {
        let role = match (member.has_lock, member.is_alive, member.is_ready) {
            (true, ..) => "active",
            (_, false, _) => "down",
            (_, _, true) => "standby",
            (_, _, false) => "standby, not ready",
        };
        let lag = member
            .lag_bytes
            .map_or("all".into(), |bytes| format!("{} bytes", words::number(bytes)));
        let role = if status.is_connected {
            Cell::text(role)
        } else {
            Cell::text(role).note("when last seen")
        };
        [
            Cell::id(&member.id),
            role,
            Cell::text(&member.url).to(format!("{}/cluster/cluster", member.url)),
            if member.has_lock { Cell::default() } else { Cell::text(lag) },
        ]
    });
    let failovers = format!("Failovers so far: {}", words::number(status.failovers));
    Table::new(["Member", "Role", "Address", "Lacks of the log"], rows, "")
        .footer([Cell::text(failovers)])
}
