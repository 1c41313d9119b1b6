//! Changes as they become durable, as server-sent events.

use std::collections::HashMap;

use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use warpline_core::{AppId, AppRecord, ResourceTypes};
use warpline_http::By;
use warpline_service::reports::{final_status, preemption};
use warpline_service::{Caller, Event};

/// Streams changes from now on. Each event has a name and a JSON object.
///
/// The names are `app_accepted`, `first_container`, `app_running`, `app_moved`, `app_ended`, `attempt_ended`, `run`,
/// `node`, `preempted` and `reloaded`. A reader that falls behind gets `missed`, with a count, and should read the state again.
#[utoipa::path(get, path = "/api/v1/events", tag = "events",
    responses((status = OK, description = "The stream", body = String, content_type = "text/event-stream")))]
pub(super) async fn follow_events(By(caller): By) -> impl IntoResponse {
    let closing = caller.closing.clone().cancelled_owned();
    let follower = Follower { events: caller.subscribe(), caller, listed: HashMap::new() };
    let events = stream::unfold(follower, async |mut follower| {
        let (name, data) = follower.next().await?;
        Some((sse::Event::default().event(name).json_data(data), follower))
    });
    Sse::new(events.take_until(closing)).keep_alive(KeepAlive::default())
}

struct Follower {
    events: Receiver<Event>,
    caller: Caller,
    /// Which live applications the caller's listings have, so that a job's many runs cost one check.
    listed: HashMap<AppId, bool>,
}

impl Follower {
    async fn next(&mut self) -> Option<(&'static str, Value)> {
        loop {
            match self.events.recv().await {
                Ok(event) => {
                    if self.is_shown(&event).await {
                        return Some(describe(&self.caller.types(), &event));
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
        }
    }

    async fn lists(&mut self, id: AppId) -> bool {
        if !self.caller.lists_privately() {
            return true;
        }
        if let Some(&is_listed) = self.listed.get(&id) {
            return is_listed;
        }
        let Ok(seen) = self.caller.see(id).await else { return false };
        if !seen.app.view.record.state.is_final() {
            self.listed.insert(id, seen.is_listed);
        }
        seen.is_listed
    }
}

fn describe(types: &ResourceTypes, event: &Event) -> (&'static str, Value) {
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
    match event {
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
        Event::Preempted(record) => ("preempted", json!(preemption(types, record))),
        Event::Reloaded { version } => ("reloaded", json!({ "version": version })),
    }
}
