//! Submitting a job, and following it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::IntoParams;
use warpline_core::{AppId, AppKind, AppSpec, Dependency, JobSpec, Resources};
use warpline_http::connections::Crowded;
use warpline_http::{ApiError, By, Id, JsonBody, Result};
use warpline_node::{Attachment, Inheritance, LIMITS, SIGNALS, UNLIMITED, raw};
use warpline_service::reports::{amounts, shape, summary};
use warpline_service::{
    Active, AppDetail, BRIEF_PATIENCE, Caller, FORECAST_PATIENCE, JobTexts, LaunchSpec, Preview,
    Repeat, default_job_name, now,
};
use warpline_wire::{
    Expected, Job, JobPreview, JobRequest, Process, Rerun, RerunRequest, RunCounts,
};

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
    let (id, attached) = (request.id.clone(), request.attached);
    let (spec, launch) = job_of(&caller, request)?;
    let job = submit(&caller, id, attached, spec, launch).await?;
    Ok(created(job.app.id.clone(), job))
}

/// Submits a job that has ended again, as a new job.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/rerun", tag = "jobs", params(("id" = String, Path)),
    request_body = RerunRequest, responses((status = CREATED, description = "The new job", body = Rerun)))]
pub(super) async fn rerun_job(
    By(caller): By,
    Id(earlier): Id<AppId>,
    JsonBody(request): JsonBody<RerunRequest>,
) -> Result<impl IntoResponse> {
    caller.require_rest_submissions(true)?;
    let Repeat { mut spec, mut launch, changed_variables } =
        caller.repeat_of(earlier, request.failed, request.env).await?;
    if let AppKind::Job(job) = &mut spec.kind {
        job.size = resources(&caller.types(), &request.resources, job.size.clone())?;
        job.time_limit = request.time_limit_ms.or(job.time_limit);
        job.after =
            [&*job.after, &dependencies(&request.after, &request.after_any)?].concat().into();
    }
    if request.queue.is_some() {
        (spec.queue, spec.reservation) = (request.queue, None);
    }
    launch.inheritance = inheritance(request.process)?;
    let job = submit(&caller, request.id, request.attached, spec, launch).await?;
    Ok(created(job.app.id.clone(), Rerun { job, changed_variables }))
}

async fn submit(
    caller: &Caller,
    id: Option<String>,
    attached: bool,
    spec: AppSpec,
    launch: LaunchSpec,
) -> Result<Job> {
    let is_new = id.is_none();
    let id = id.map_or_else(|| Ok(caller.new_app_id()), |id| id.parse())?;
    // Before any run can start. A repeat, or somebody else's id, changes nothing.
    let attaches = attached && (is_new || caller.app(id).await.is_err());
    let attachment = attaches.then(|| caller.attachment(id));
    let attachment = attachment.filter(|attachment| attachment.begin().is_ok());
    let shown = Arc::new(launch.clone());
    let submitted = caller.submit(id, spec, launch).await;
    let view = submitted.inspect_err(|_| attachment.iter().for_each(Attachment::cancel))?;
    match is_new {
        true => describe(caller, &AppDetail { view, launch: shown }).await,
        // A repeat is answered with what the first submission said.
        false => describe(caller, &caller.app(id).await?).await,
    }
}

fn created(id: String, body: impl Serialize) -> impl IntoResponse {
    (StatusCode::CREATED, [(header::LOCATION, format!("/api/v1/jobs/{id}"))], Json(body))
}

/// Where and when a job would start. Nothing is submitted.
#[utoipa::path(post, path = "/api/v1/jobs/preview", tag = "jobs", request_body = JobRequest,
    responses((status = OK, description = "What would happen", body = JobPreview)))]
pub(super) async fn preview_job(
    By(caller): By,
    JsonBody(request): JsonBody<JobRequest>,
) -> Result<Json<JobPreview>> {
    let (spec, launch) = job_of(&caller, request)?;
    let Preview { app, nodes } = caller.preview(spec, &launch).await?;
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

fn job_of(caller: &Caller, request: JobRequest) -> Result<(AppSpec, LaunchSpec)> {
    caller.require_rest_submissions(true)?;
    let lines = request.lines.as_deref();
    let texts = JobTexts {
        lines: lines.unwrap_or_default().into(),
        script: request.script.as_deref().map(Into::into),
        ..JobTexts::default()
    };
    let launch = LaunchSpec {
        commands: request.command.clone(),
        env: request.env.clone(),
        cwd: request.cwd.clone(),
        inheritance: inheritance(request.process.clone())?,
        output: request.output.clone(),
        error: request.error.clone(),
        texts,
        ..Default::default()
    };
    let count = match (request.count, lines) {
        (Some(0), _) => return Err(ApiError::invalid("count: a job has at least one run")),
        (_, Some([])) => return Err(ApiError::invalid("lines: a job has at least one run")),
        (count, lines) => count.unwrap_or(lines.map_or(1, <[_]>::len) as u32),
    };
    let size = resources(&caller.types(), &request.resources, DEFAULT_SIZE)?;
    let mut job = JobSpec::new(count, size);
    (job.retries, job.gang) = (request.retries, request.gang);
    job.on = request.on.iter().map(|test| test.parse()).collect::<Result<_, _>>()?;
    job.spread = request.spread.as_deref().map(str::parse).transpose()?;
    (job.time_limit, job.max_running) = (request.time_limit_ms, request.max_running);
    job.after = dependencies(&request.after, &request.after_any)?.into();

    let mut spec = AppSpec::new(caller.user.clone(), AppKind::Job(job));
    let program = || default_job_name(&raw::shown(request.command.first().map_or("", |it| it)));
    spec.name = request.name.clone().unwrap_or_else(program);
    spec.app_type = "JOB".into();
    spec.tags = request.tags.clone();
    spec.queue = request.queue.clone();
    spec.reservation = request.reservation.clone();
    spec.priority = request.priority;
    spec.label = request.label.clone();
    Ok((spec, launch))
}

fn dependencies(after: &[String], after_any: &[String]) -> Result<Vec<Dependency>> {
    let all = after.iter().map(|id| (id, true)).chain(after_any.iter().map(|id| (id, false)));
    all.map(|(id, needs_success)| Ok(Dependency { app: id.parse()?, needs_success })).collect()
}

fn inheritance(process: Process) -> Result<Inheritance> {
    let Process {
        umask,
        nice,
        limits,
        ignored_signals,
        has_input,
        input_ticket,
        has_terminal,
        merges_output,
    } = process;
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
        return Ok(Inheritance {
            umask,
            nice,
            limits,
            ignored_signals,
            has_input,
            input_ticket,
            has_terminal,
            merges_output,
        });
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
    describe(active, &app).await
}

async fn describe(active: &Arc<Active>, detail: &AppDetail) -> Result<Job> {
    let (AppDetail { view, launch }, command) = (detail, active.command(detail).await?);
    let job = if let AppKind::Job(job) = &view.record.spec.kind { Some(job) } else { None };
    let after = |needs_success| {
        let all = job.into_iter().flat_map(|job| job.after.iter());
        all.filter(|it| it.needs_success == needs_success).map(|it| it.app.to_string()).collect()
    };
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
        index_bound: job.map_or(count, JobSpec::index_bound),
        max_running: job.and_then(|job| job.max_running),
        after: after(true),
        after_any: after(false),
        on_hold_by: view.record.on_hold_by.as_deref().map(String::from),
        output: launch.output.as_deref().map(raw::shown),
        error: launch.error.as_deref().map(raw::shown),
        resources: amounts(&config.cluster.types, size),
        runs,
        version: format!("{:x}", hasher.finish()),
    })
}
