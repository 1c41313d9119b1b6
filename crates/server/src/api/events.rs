//! Changes as they become durable, as server-sent events.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast::error::RecvError;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::AppRecord;
use warpline_engine::{Engine, Event};

use super::apps::{final_status, preemption};
use crate::shared::Shared;

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(follow_events))
}

/// Streams changes from now on. Each event has a name and a JSON object.
///
/// The names are `app_accepted`, `first_container`, `app_running`, `app_moved`, `app_ended`, `attempt_ended`, `run`,
/// `node`, `preempted` and `reloaded`. A reader that falls behind gets `missed`, with a count, and should read the state again.
#[utoipa::path(get, path = "/api/v1/events", tag = "events",
    responses((status = OK, description = "The stream", body = String, content_type = "text/event-stream")))]
async fn follow_events(State(shared): State<Shared>) -> impl IntoResponse {
    let events = stream::unfold(
        (shared.engine.subscribe(), shared.engine.clone()),
        async |(mut events, engine)| {
            let (name, data) = loop {
                match events.recv().await {
                    Ok(event) => match describe(&engine, &event) {
                        Some(described) => break described,
                        None => continue,
                    },
                    Err(RecvError::Lagged(count)) => break ("missed", json!({ "count": count })),
                    Err(RecvError::Closed) => return None,
                }
            };
            Some((sse::Event::default().event(name).json_data(data), (events, engine)))
        },
    );
    Sse::new(events.take_until(shared.stopping.clone().cancelled_owned()))
        .keep_alive(KeepAlive::default())
}

fn describe(engine: &Engine, event: &Event) -> Option<(&'static str, Value)> {
    let app = |record: &AppRecord| {
        json!({
            "app": record.id.to_string(),
            "name": record.spec.name,
            "user": record.spec.user.name,
            "queue": record.queue,
            "state": record.state.name(),
            "final_status": final_status(record),
        })
    };
    Some(match event {
        Event::AppAccepted(record) => ("app_accepted", app(record)),
        Event::FirstContainer(record) => ("first_container", app(record)),
        Event::AppRunning(record) => ("app_running", app(record)),
        Event::AppMoved(record) => ("app_moved", app(record)),
        Event::AppEnded(record) => ("app_ended", app(record)),
        Event::AttemptEnded(id) => {
            ("attempt_ended", json!({ "app": id.app.to_string(), "attempt": id.to_string() }))
        }
        Event::Run(id, run) => (
            "run",
            json!({ "app": id.to_string(), "index": run.index, "try": run.tries, "state": run.state.name() }),
        ),
        Event::Node { id, state } => ("node", json!({ "node": id, "state": state.name() })),
        Event::Preempted(record) => {
            ("preempted", json!(preemption(&engine.config().cluster.types, record)))
        }
        Event::Reloaded { version } => ("reloaded", json!({ "version": version })),
        _ => return None,
    })
}
