//! Submitting a job, and following it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path as FilePath;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;
use warpline_core::{AppId, AppKind, AppSpec, AppView, JobSpec, Resources};
use warpline_http::connections::Crowded;
use warpline_http::{ApiError, By, Id, JsonBody, Result};
use warpline_node::{Attachment, Inheritance, LIMITS, SIGNALS, UNLIMITED, raw};
use warpline_service::reports::{amounts, shape, summary};
use warpline_service::{
    Active, BRIEF_PATIENCE, Caller, FORECAST_PATIENCE, LaunchSpec, Preview, default_job_name, now,
};
use warpline_wire::{Expected, Job, JobPreview, JobRequest, Process, RunCounts};

use super::resources;

const DEFAULT_SIZE: Resources = Resources::new(1024, 1);
const MAX_WAIT: Duration = Duration::from_secs(60);
/// No event tells of a new reason for a wait, so a long poll also looks at a job that waits: this
/// often at first, and less often as the job grows older.
const QUICKEST_RECHECK: Duration = Duration::from_millis(250);
const SLOWEST_RECHECK: Duration = Duration::from_secs(20);
const MAX_TICKET_BYTES: usize = 256;

/// Submits a job. The answer comes once it is on disk.
#[utoipa::path(post, path = "/api/v1/jobs", tag = "jobs", request_body = JobRequest,
    responses((status = CREATED, description = "The job", body = Job)))]
pub(super) async fn submit_job(
    By(caller): By,
    JsonBody(request): JsonBody<JobRequest>,
) -> Result<impl IntoResponse> {
    let spec = spec_of(&caller, &request)?;
    let launch = LaunchSpec {
        commands: request.command.clone(),
        env: request.env,
        cwd: request.cwd,
        inheritance: inheritance(request.process)?,
        ..Default::default()
    };

    let is_new = request.id.is_none();
    let id = request.id.map_or_else(|| Ok(caller.new_app_id()), |id| id.parse())?;
    // Before any run can start. A repeat, or somebody else's id, changes nothing.
    let attaches = request.attached && (is_new || caller.app(id).await.is_err());
    let attachment = attaches.then(|| caller.attachment(id));
    let attachment = attachment.filter(|attachment| attachment.begin().is_ok());
    let submitted = caller.submit(id, spec, launch).await;
    let view = submitted.inspect_err(|_| attachment.iter().for_each(Attachment::cancel))?;
    let job = match is_new {
        true => describe(&caller, &view, &request.command)?,
        // A repeat is answered with what the first submission said.
        false => look_up(&caller, id, false).await?,
    };
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/jobs/{id}"))], Json(job)))
}

/// Where and when a job would start. Nothing is submitted.
#[utoipa::path(post, path = "/api/v1/jobs/preview", tag = "jobs", request_body = JobRequest,
    responses((status = OK, description = "What would happen", body = JobPreview)))]
pub(super) async fn preview_job(
    By(caller): By,
    JsonBody(request): JsonBody<JobRequest>,
) -> Result<Json<JobPreview>> {
    let spec = spec_of(&caller, &request)?;
    let Preview { app, nodes } = caller.preview(spec).await?;
    let expected = match nodes.first() {
        Some(node) => Expected {
            expected_start: Some(app.record.submitted),
            expected_start_basis: Some(warpline_core::Basis::Limits.name().into()),
            expected_node: Some(node.clone()),
            no_expected_start_because: None,
        },
        None => warpline_service::reports::expected(&app),
    };
    let mut runs_at_once = BTreeMap::new();
    nodes.into_iter().for_each(|node| *runs_at_once.entry(node).or_default() += 1);
    let (queue, wait) = (app.record.queue.to_string(), app.wait.map(|wait| wait.to_string()));
    Ok(Json(JobPreview { queue, runs_at_once, wait, expected }))
}

fn spec_of(caller: &Caller, request: &JobRequest) -> Result<AppSpec> {
    caller.require_rest_submissions(true)?;
    check(request)?;
    let size = resources(&caller.types(), &request.resources, DEFAULT_SIZE)?;
    let mut job = JobSpec::new(request.count.unwrap_or(1), size);
    (job.retries, job.gang) = (request.retries, request.gang);
    job.time_limit = request.time_limit_ms;
    job.on = request.on.iter().map(|test| test.parse()).collect::<Result<_, _>>()?;
    job.spread = request.spread.as_deref().map(str::parse).transpose()?;

    let mut spec = AppSpec::new(caller.user.clone(), AppKind::Job(job));
    let program = || default_job_name(&raw::shown(&request.command[0]));
    spec.name = request.name.clone().unwrap_or_else(program);
    spec.app_type = "JOB".into();
    spec.tags = request.tags.clone();
    spec.queue = request.queue.clone();
    spec.reservation = request.reservation.clone();
    spec.priority = request.priority;
    spec.label = request.label.clone();
    Ok(spec)
}

/// Refuses now what no node could start later.
fn check(request: &JobRequest) -> Result<()> {
    let has_nul = |text: &String| raw::unescape(text).as_encoded_bytes().contains(&0);
    let fault = if request.command.first().is_none_or(|program| program.is_empty()) {
        "command: name a program to run"
    } else if request.command.iter().any(has_nul) {
        "command: an argument holds a NUL character"
    } else if request.env.keys().any(|name| name.is_empty() || name.contains('=') || has_nul(name))
    {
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

fn inheritance(process: Process) -> Result<Inheritance> {
    let Process { umask, nice, limits, ignored_signals, has_input, input_ticket } = process;
    let fault = if umask > Some(0o777) {
        "umask: give at most 511, which is octal 777"
    } else if nice.is_some_and(|nice| !(-20..=19).contains(&nice)) {
        "nice: give -20 to 19"
    } else if limits.keys().any(|name| LIMITS.iter().all(|limit| limit.name != name)) {
        "limits: name them as prlimit does, such as nofile or stack"
    } else if ignored_signals.len() > SIGNALS.count()
        || ignored_signals.iter().any(|signal| !SIGNALS.contains(signal))
    {
        "ignored_signals: give numbers from 1 to 64, each once"
    } else if input_ticket.as_ref().is_some_and(|ticket| ticket.len() > MAX_TICKET_BYTES) {
        "input_ticket: this is not one of `warpline run`"
    } else {
        let limits =
            limits.into_iter().map(|(name, soft)| (name, soft.unwrap_or(UNLIMITED))).collect();
        return Ok(Inheritance { umask, nice, limits, ignored_signals, has_input, input_ticket });
    };
    Err(ApiError::invalid(format!("process.{fault}")))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct LongPoll {
    /// Wait until the job's `version` is no longer this.
    after: Option<String>,
    /// How long to wait at most: up to 60,000, which is the default.
    wait_ms: Option<u64>,
    /// Let `version` also change when there may be new output.
    output: Option<bool>,
    /// You are the reader that the job was submitted with, and are still there. Say so at least every 60 s.
    attached: Option<bool>,
}

/// A job's state and counts, now or as soon as they change.
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path), LongPoll),
    responses((status = OK, description = "The job", body = Job)))]
pub(super) async fn get_job(
    By(caller): By,
    Id(id): Id<AppId>,
    Query(poll): Query<LongPoll>,
    crowded: Option<Extension<Crowded>>,
) -> Result<Json<Job>> {
    let is_attached = admit_reader(&caller, id, poll.attached).await?;
    let longest = match crowded {
        Some(_) => Duration::ZERO,
        None if is_attached => Attachment::LEASE / 2,
        None => MAX_WAIT,
    };
    let deadline =
        Instant::now() + poll.wait_ms.map_or(longest, Duration::from_millis).min(longest);
    let with_output = poll.output == Some(true);
    let follows = with_output || poll.after.is_some();
    let mut job = look_up(&caller, id, follows).await?;
    while follows && job.app.ended_at.is_none() {
        let (news, latest) = caller.follow(id, with_output, look_up(&caller, id, follows)).await;
        job = latest?;
        if with_output {
            job.version += &format!("-{:x}-{:x}", caller.cluster_timestamp(), news.mark);
        }
        let left = deadline.saturating_duration_since(Instant::now());
        let unchanged = poll.after.as_ref() == Some(&job.version) && job.app.ended_at.is_none();
        if !unchanged || left.is_zero() {
            break;
        }
        let age = Duration::from_millis(now().saturating_sub(job.app.submitted_at));
        let is_settled = job.runs.waiting == 0 && job.runs.running > 0;
        let recheck =
            if is_settled { left } else { (age / 4).clamp(QUICKEST_RECHECK, SLOWEST_RECHECK) };
        if caller.closing.run_until_cancelled(news.more(left.min(recheck))).await.is_none() {
            break;
        }
    }
    Ok(Json(job))
}

/// Checks that the caller may read the job. Returns whether they are its attached reader, who can
/// hold up its runs.
pub(super) async fn admit_reader(
    caller: &Caller,
    id: AppId,
    attached: Option<bool>,
) -> Result<bool> {
    if attached != Some(true) {
        return Ok(caller.require_view(id).await.map(|()| false)?);
    }
    caller.require_modify(id).await?;
    caller.attachment(id).renew();
    Ok(true)
}

/// The output of a job that runs never waits for a forecast.
async fn look_up(active: &Arc<Active>, id: AppId, follows: bool) -> Result<Job> {
    let mut app = active.app(id).await?;
    if !follows {
        active.foresee(&mut app.view, FORECAST_PATIENCE).await;
    } else if app.view.record.runs.running == 0 {
        active.foresee(&mut app.view, BRIEF_PATIENCE).await;
    }
    describe(active, &app.view, &active.command(&app).await?)
}

fn describe(active: &Arc<Active>, view: &AppView, command: &[String]) -> Result<Job> {
    let ((count, size), config) = (shape(view)?, active.config());
    let app = summary(&config.cluster.types, view);
    let warpline_core::RunCounts { waiting, running, succeeded, failed, killed, .. } =
        view.record.runs;
    let runs = RunCounts { waiting, running, succeeded, failed, killed };
    let mut hasher = DefaultHasher::new();
    (&app.state, &app.queue, &app.diagnostics, runs).hash(&mut hasher);
    Ok(Job {
        app,
        command: command.iter().map(|word| raw::shown(word)).collect(),
        count,
        resources: amounts(&config.cluster.types, size),
        runs,
        version: format!("{:x}", hasher.finish()),
    })
}
