//! Submitting a job, and following it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path as FilePath;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{AppId, AppKind, AppSpec, AppView, JobSpec, Resources};
use warpline_engine::{Event, LaunchSpec};

use super::{amounts, apps, resources};
use crate::auth::Caller;
use crate::body::JsonBody;
use crate::error::ApiError;
use crate::shared::Shared;
use crate::wire::{Job, JobRequest, RunCounts};

const DEFAULT_SIZE: Resources = Resources::new(1024, 1);
const NAME_CHARS: usize = 60;
const MAX_WAIT: Duration = Duration::from_secs(60);
/// No event tells of a new reason for a wait, so a long poll also looks this often.
const RECHECK: Duration = Duration::from_millis(250);

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(submit_job)).routes(routes!(get_job))
}

/// Submits a job. The answer comes once it is on disk.
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", request_body = JobRequest,
    responses((status = CREATED, description = "The job", body = Job)))]
async fn submit_job(
    State(shared): State<Shared>,
    caller: Caller,
    JsonBody(request): JsonBody<JobRequest>,
) -> Result<impl IntoResponse, ApiError> {
    caller.require_submissions(&shared, true)?;
    check(&request)?;
    let size = resources(&shared.engine.config().cluster.types, &request.resources, DEFAULT_SIZE)?;
    let mut job = JobSpec::new(request.count.unwrap_or(1), size);
    (job.retries, job.gang) = (request.retries, request.gang);
    job.time_limit = request.time_limit_ms;

    let mut spec = AppSpec::new(caller.user.clone(), AppKind::Job(job));
    spec.name = request.name.unwrap_or_else(|| default_name(&request.command[0]));
    spec.app_type = "JOB".into();
    spec.tags = request.tags;
    spec.queue = request.queue;
    spec.reservation = request.reservation;
    spec.priority = request.priority;
    spec.label = request.label;

    let mut launch = LaunchSpec::default();
    launch.commands = request.command.clone();
    launch.env = request.env;
    launch.cwd = request.cwd;

    let is_new = request.id.is_none();
    let id = request.id.map_or_else(|| Ok(shared.engine.new_app_id()), |id| id.parse())?;
    let view = shared.engine.submit_as(&caller, id, spec, launch).await?;
    let job = match is_new {
        true => describe(&shared, &view, &request.command)?,
        // A repeat is answered with what the first submission said.
        false => look_up(&shared, id).await?,
    };
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/jobs/{id}"))], Json(job)))
}

/// Everybody sees a name, so it has no folder and no argument, even of a shell line that was given as one word.
fn default_name(program: &str) -> String {
    let is_program = !program.contains(|c: char| c.is_whitespace() || c == '=');
    let name = FilePath::new(program).file_name().filter(|_| is_program);
    name.map_or("job".into(), |name| name.to_string_lossy().chars().take(NAME_CHARS).collect())
}

/// Refuses now what no node could start later.
fn check(request: &JobRequest) -> Result<(), ApiError> {
    let has_nul = |text: &String| text.contains('\0');
    let fault = if request.command.first().is_none_or(|program| program.is_empty()) {
        "command: name a program to run"
    } else if request.command.iter().any(has_nul) {
        "command: an argument holds a NUL character"
    } else if request.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
        "env: a name is empty, or holds `=` or a NUL character"
    } else if request.env.values().any(has_nul) {
        "env: a value holds a NUL character"
    } else if request
        .cwd
        .as_ref()
        .is_some_and(|cwd| has_nul(cwd) || FilePath::new(cwd).is_relative())
    {
        "cwd: give an absolute path"
    } else if request.count == Some(0) {
        "count: a job has at least one run"
    } else if request.time_limit_ms == Some(0) {
        "time_limit_ms: give more than 0, or leave it out for no limit"
    } else {
        return Ok(());
    };
    Err(ApiError::invalid(fault))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LongPoll {
    /// Wait until the job's `version` is no longer this.
    after: Option<String>,
    /// How long to wait at most: up to 60,000, which is the default.
    wait_ms: Option<u64>,
}

/// A job's state and counts, now or as soon as they change.
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), LongPoll),
    responses((status = OK, description = "The job", body = Job)))]
async fn get_job(
    State(shared): State<Shared>,
    caller: Caller,
    Path(id): Path<String>,
    Query(poll): Query<LongPoll>,
) -> Result<Json<Job>, ApiError> {
    let id = id.parse()?;
    caller.require_view(&shared, id).await?;
    let deadline =
        Instant::now() + poll.wait_ms.map_or(MAX_WAIT, Duration::from_millis).min(MAX_WAIT);
    loop {
        let events = shared.engine.subscribe();
        let job = look_up(&shared, id).await?;
        let left = deadline.saturating_duration_since(Instant::now());
        let unchanged = poll.after.as_ref() == Some(&job.version) && job.app.ended_at.is_none();
        if !unchanged || left.is_zero() || shared.stopping.is_cancelled() {
            return Ok(Json(job));
        }
        let _ = timeout(left.min(RECHECK), news_of(id, events)).await;
    }
}

/// Waits until something may have happened to the job.
async fn news_of(id: AppId, mut events: Receiver<Event>) {
    while let Ok(event) = events.recv().await {
        match event {
            Event::Run(app, _) if app == id => return,
            Event::AppEnded(record) if record.id == id => return,
            _ => {}
        }
    }
}

pub(super) fn job_spec(view: &AppView) -> Result<&JobSpec, ApiError> {
    match &view.record.spec.kind {
        AppKind::Job(job) => Ok(job),
        _ => Err(ApiError::not_found(format!(
            "{} has a master of its own and is not a job",
            view.record.id
        ))),
    }
}

async fn look_up(shared: &Shared, id: AppId) -> Result<Job, ApiError> {
    let app = shared.engine.app(id).await?;
    describe(shared, &app.view, &shared.engine.command(&app).await?)
}

fn describe(shared: &Shared, view: &AppView, command: &[String]) -> Result<Job, ApiError> {
    let (spec, config) = (job_spec(view)?, shared.engine.config());
    let app = apps::summary(&config.cluster.types, view);
    let warpline_core::RunCounts { waiting, running, succeeded, failed, killed, .. } =
        view.record.runs;
    let runs = RunCounts { waiting, running, succeeded, failed, killed };
    let mut hasher = DefaultHasher::new();
    (&app.state, &app.queue, &app.diagnostics, runs).hash(&mut hasher);
    Ok(Job {
        app,
        command: command.to_vec(),
        count: spec.runs,
        resources: amounts(&config.cluster.types, &spec.size),
        runs,
        version: format!("{:x}", hasher.finish()),
    })
}
