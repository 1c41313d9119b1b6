//! Changes as they become durable, as server-sent events.

use std::collections::HashMap;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{AppId, AppRecord};
use warpline_engine::{Engine, Event};

use super::apps::{final_status, preemption};
use crate::auth::Caller;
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
async fn follow_events(State(shared): State<Shared>, caller: Caller) -> impl IntoResponse {
    let engine = shared.engine.clone();
    let follower = Follower { events: engine.subscribe(), engine, caller, listed: HashMap::new() };
    let events = stream::unfold(follower, async |mut follower| {
        let (name, data) = follower.next().await?;
        Some((sse::Event::default().event(name).json_data(data), follower))
    });
    Sse::new(events.take_until(shared.stopping.clone().cancelled_owned()))
        .keep_alive(KeepAlive::default())
}

struct Follower {
    events: Receiver<Event>,
    engine: Engine,
    caller: Caller,
    /// Which live applications the caller's listings have, so that a job's many runs cost one check.
    listed: HashMap<AppId, bool>,
}

impl Follower {
    async fn next(&mut self) -> Option<(&'static str, Value)> {
        loop {
            match self.events.recv().await {
                Ok(event) => {
                    if self.is_shown(&event).await
                        && let Some(described) = describe(&self.engine, &event)
                    {
                        return Some(described);
                    }
                }
                Err(RecvError::Lagged(count)) => {
                    self.listed.clear();
                    return Some(("missed", json!({ "count": count })));
                }
                Err(RecvError::Closed) => return None,
            }
        }
    }

    async fn is_shown(&mut self, event: &Event) -> bool {
        match event {
            Event::AppAccepted(app) | Event::FirstContainer(app) | Event::AppRunning(app) => {
                self.lists(app.id).await
            }
            Event::AppMoved(app) | Event::AppEnded(app) => {
                let was_listed = self.lists(app.id).await;
                self.listed.remove(&app.id);
                was_listed
            }
            Event::AttemptEnded(id) => self.lists(id.app).await,
            Event::Run(id, _) => self.lists(*id).await,
            Event::Preempted(it) => {
                self.lists(it.container.app()).await || self.lists(it.for_app).await
            }
            Event::Reloaded { .. } => {
                self.listed.clear();
                true
            }
            Event::Node { .. } => true,
            _ => false,
        }
    }

    async fn lists(&mut self, id: AppId) -> bool {
        if !self.engine.lists_privately(&self.caller) {
            return true;
        }
        if let Some(&is_listed) = self.listed.get(&id) {
            return is_listed;
        }
        let Ok(seen) = self.engine.see(&self.caller, id).await else { return false };
        if !seen.app.view.record.state.is_final() {
            self.listed.insert(id, seen.is_listed);
        }
        seen.is_listed
    }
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
