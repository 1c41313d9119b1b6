//! Finds applications, one by its id or many by filters.

use warpline_core::{AppRecord, AppView, Millis};
use warpline_service::reports::QueueIndex;
use warpline_service::{APP_STATES, AppFilter, Seen, Viewer};

use super::Call;
use crate::error::Result;
use crate::messages::{AboutApp, AppReport, AppReports, AppsRequest};

const SCOPE_VIEWABLE: i32 = 1;
const SCOPE_OWN: i32 = 2;

impl Call<'_> {
    pub(super) async fn app(&self, request: AboutApp) -> Result<AppReports> {
        let Seen { app, may_view, .. } = self.caller.see((&request.app).into()).await?;
        let queues = self.caller.recent_queues("root").await?;
        Ok(AppReports { reports: vec![self.report(&app.view, &queues, may_view)] })
    }

    pub(super) async fn apps(&self, request: AppsRequest) -> Result<AppReports> {
        let viewer = self.caller.viewer().await?;
        let is_in_scope = |app: &AppRecord| match request.scope {
            SCOPE_OWN => app.spec.user.name == self.caller.user.name,
            SCOPE_VIEWABLE => viewer.may_view(app),
            _ => true,
        };
        let filter = request.filter();
        let views = viewer.apps().filter(|it| filter.passes(&it.record) && is_in_scope(&it.record));
        let limit = request.limit.map_or(usize::MAX, |limit| limit.try_into().unwrap_or(0));
        let mut views: Vec<_> = views.take(limit).cloned().collect();
        self.caller.foresee_all(&mut views).await;
        Ok(AppReports { reports: self.reports(&viewer, views.iter()) })
    }

    /// An application that the caller may not look into is reported in outline.
    pub(super) fn reports<'a>(
        &self,
        viewer: &Viewer,
        views: impl Iterator<Item = &'a AppView>,
    ) -> Vec<AppReport> {
        let queues = QueueIndex::new(viewer.snapshot.clone(), self.caller.config());
        views.map(|view| self.report(view, &queues, viewer.may_view(&view.record))).collect()
    }
}

impl AppsRequest {
    fn filter(&self) -> AppFilter {
        let span =
            |from: Option<i64>, to: Option<i64>| match Millis::try_from(to.unwrap_or(i64::MAX)) {
                Ok(to) => Some(from.unwrap_or(0).max(0) as Millis..=to),
                Err(_) => Some(Millis::MAX..=Millis::MAX),
            };
        // They are numbered from 1, and a number beyond them is no application's state.
        let state =
            |&number: &i32| (1..).zip(APP_STATES).find(|it| it.0 == number).map_or("", |it| it.1);
        AppFilter {
            states: self.states.iter().map(state).collect(),
            users: self.users.clone(),
            queues: self.queues.clone(),
            types: self.types.clone(),
            tags: self.tags.clone(),
            name: self.name.clone(),
            started: span(self.started_from, self.started_to),
            finished: span(self.finished_from, self.finished_to),
            ..AppFilter::default()
        }
    }
}
