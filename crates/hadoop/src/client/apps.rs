//! Finds applications, one by its id or many by filters.

use warpline_core::{AppId, AppRecord, AppView, Millis};
use warpline_engine::{Seen, Viewer};

use super::Call;
use super::app_report::{Scale, app_state};
use crate::error::Result;
use crate::messages::{AboutApp, AppReport, AppReports, AppsRequest};

const SCOPE_VIEWABLE: i32 = 1;
const SCOPE_OWN: i32 = 2;

impl Call<'_> {
    pub(super) async fn app(&self, request: AboutApp) -> Result<AppReports> {
        let engine = &self.context.engine;
        let Seen { app, may_view, .. } = engine.see(&self.who, (&request.app).into()).await?;
        let scale = self.scale.get(engine).await?;
        Ok(AppReports { reports: vec![self.report(&app.view, &scale, may_view)] })
    }

    pub(super) async fn apps(&self, request: AppsRequest) -> Result<AppReports> {
        let viewer = self.context.engine.viewer(&self.who).await?;
        let is_in_scope = |app: &AppRecord| match request.scope {
            SCOPE_OWN => app.spec.user.name == self.who.user.name,
            SCOPE_VIEWABLE => viewer.may_view(app),
            _ => true,
        };
        let views =
            viewer.apps().filter(|it| request.matches(&it.record) && is_in_scope(&it.record));
        let limit = request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
        let mut views: Vec<_> = views.take(limit).cloned().collect();
        self.context.engine.foresee_all(&mut views).await;
        Ok(AppReports { reports: self.reports(&viewer, views.iter()) })
    }

    /// An application that the caller may not look into is reported in outline.
    pub(super) fn reports<'a>(
        &self,
        viewer: &Viewer,
        views: impl Iterator<Item = &'a AppView>,
    ) -> Vec<AppReport> {
        let scale = Scale::of(&viewer.snapshot);
        views.map(|view| self.report(view, &scale, viewer.may_view(&view.record))).collect()
    }

    /// An application that the caller may look into.
    pub(super) async fn viewable(&self, id: AppId) -> Result<AppView> {
        let Seen { app, may_view, .. } = self.context.engine.see(&self.who, id).await?;
        if may_view { Ok(app.view) } else { Err(self.who.denied(format!("look into {id}")).into()) }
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
