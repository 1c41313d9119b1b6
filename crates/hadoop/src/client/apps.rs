//! Finds applications, one by its id or many by filters.

use futures_util::{StreamExt, TryStreamExt, future, stream};
use warpline_core::{AppId, AppRecord, AppView, Millis, Rejected};
use warpline_engine::{ClusterSnapshot, EngineError};

use super::Call;
use super::app_report::{Scale, app_state};
use crate::error::Result;
use crate::messages::{AboutApp, AppReport, AppReports, AppsRequest};

const SCOPE_VIEWABLE: i32 = 1;
const SCOPE_OWN: i32 = 2;
/// Checks of access that are sent together share the scheduler's batches.
const CHECKS_AT_ONCE: usize = 128;

impl Call<'_> {
    pub(super) async fn app(&self, request: AboutApp) -> Result<AppReports> {
        let engine = &self.context.engine;
        let view = engine.app((&request.app).into()).await?.view;
        let (scale, may_view) = (self.scale.get(engine).await?, self.may_view(&view.record).await?);
        Ok(AppReports { reports: vec![self.report(&view, &scale, may_view)] })
    }

    pub(super) async fn apps(&self, request: AppsRequest) -> Result<AppReports> {
        let snapshot = self.context.engine.snapshot().await?;
        let is_own = |app: &AppRecord| app.spec.user.name == self.user.name;
        let views = snapshot.all_apps().filter(|view| {
            request.matches(&view.record) && (request.scope != SCOPE_OWN || is_own(&view.record))
        });
        let limit = request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
        let hidden_too = request.scope != SCOPE_VIEWABLE;
        Ok(AppReports {
            reports: self.reports(&snapshot, views.collect(), hidden_too, limit).await?,
        })
    }

    /// With `hidden_too`, an application that the caller may not look into is listed in outline.
    pub(super) async fn reports(
        &self,
        snapshot: &ClusterSnapshot,
        views: Vec<&AppView>,
        hidden_too: bool,
        limit: usize,
    ) -> Result<Vec<AppReport>> {
        let (scale, views) = (Scale::of(snapshot), &views);
        stream::iter(0..views.len())
            .map(|at| async move { Ok((at, self.may_view(&views[at].record).await?)) })
            .buffered(CHECKS_AT_ONCE)
            .try_filter(|&(_, may_view)| future::ready(may_view || hidden_too))
            .take(limit)
            .map_ok(|(at, may_view)| self.report(views[at], &scale, may_view))
            .try_collect()
            .await
    }

    async fn may_view(&self, app: &AppRecord) -> Result<bool> {
        let engine = &self.context.engine;
        if !engine.config().cluster.settings.acls_enabled || app.spec.user.name == self.user.name {
            return Ok(true);
        }
        let Some(user) = self.by() else { return Ok(true) };
        match engine.access(app.id, user).await {
            // History has dropped it since the snapshot.
            Err(EngineError::Rejected(Rejected::UnknownApp(_))) => Ok(false),
            access => Ok(access?.view),
        }
    }

    /// An application that the caller may look into.
    pub(super) async fn viewable(&self, id: AppId) -> Result<AppView> {
        let view = self.context.engine.app(id).await?.view;
        if self.may_view(&view.record).await? {
            return Ok(view);
        }
        let action = format!("look into {id}");
        Err(Rejected::Denied { user: self.user.name.clone(), action }.into())
    }
}

impl AppsRequest {
    fn matches(&self, app: &AppRecord) -> bool {
        fn passes<T>(wanted: &[T], is_met: impl Fn(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(is_met)
        }
        let within = |at: Millis, from: Option<i64>, to: Option<i64>| {
            (from.unwrap_or(0)..=to.unwrap_or(i64::MAX)).contains(&(at as i64))
        };
        let spec = &app.spec;
        passes(&self.states, |&state| state == app_state(app.state))
            && passes(&self.types, |kind| kind.eq_ignore_ascii_case(&spec.app_type))
            && passes(&self.users, |user| *user == spec.user.name)
            && passes(&self.queues, |queue| warpline_core::is_within(&app.queue, queue.trim()))
            && passes(&self.tags, |tag| spec.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
            && self.name.as_ref().is_none_or(|name| *name == spec.name)
            && within(app.submitted, self.started_from, self.started_to)
            && within(app.finished.unwrap_or(0), self.finished_from, self.finished_to)
    }
}
