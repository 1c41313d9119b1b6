//! Paging through the applications of either kind, back through the whole history.

use std::borrow::Cow;

use warpline_core::{AppId, AppView, Outcome};
use warpline_wire::{Apps, Selection};

use super::summary;
use crate::{
    APP_STATES, AppFilter, Caller, ErrorKind, FORECAST_PATIENCE, Result, Viewer, blocking, choices,
    given, page_size,
};

impl Caller {
    /// The applications that have ended too long ago to be in a snapshot, by falling id, whether or not the viewer lists them.
    /// The iterator reads the disk.
    pub fn on_disk_only<'a>(&'a self, viewer: &'a Viewer) -> impl Iterator<Item = Result<AppView>> {
        self.engine.newest_first(&viewer.snapshot, None, None).filter_map(|app| match app {
            Ok(Cow::Borrowed(_)) => None,
            stored => Some(stored.map(Cow::into_owned)),
        })
    }

    /// The last to be submitted comes first.
    pub async fn page_of_apps(&self, selection: &Selection) -> Result<Apps> {
        let (limit, number) = (page_size(selection.limit, 100)?, selection.number);
        let text = |field: &Option<String>| field.as_deref().and_then(given);
        let before = text(&selection.cursor).map(|cursor| cursor.parse::<AppId>()).transpose();
        let before = before.map_err(|_| {
            ErrorKind::Invalid.because("cursor must be the `next` of an earlier page")
        })?;
        let among = |name, list: &Option<String>, known: &[&'static str]| {
            choices(name, list.iter().flat_map(|list| list.split(',')), known)
        };
        let filter = AppFilter {
            states: among("states", &selection.states, &APP_STATES)?,
            or_outcomes: among("outcomes", &selection.outcomes, &Outcome::ALL.map(Outcome::name))?,
            users: Vec::from_iter(text(&selection.user)),
            queues: Vec::from_iter(text(&selection.queue)),
            search: text(&selection.search).map(|search| search.to_lowercase()),
            ..AppFilter::default()
        };
        let (viewer, engine) = (self.viewer().await?, self.engine.clone());
        let types = viewer.snapshot.cluster.types.clone();
        let mut found = blocking(move || {
            let all = engine.newest_first(&viewer.snapshot, before, number);
            let listed = all.filter(|app| {
                app.as_ref()
                    .map_or(true, |it| filter.passes(&it.record) && viewer.lists(&it.record))
            });
            let shown =
                listed.take(limit + 1).map(|app| app.map(|app| viewer.shown(&app).into_owned()));
            shown.collect::<Result<Vec<_>>>()
        })
        .await??;
        let next = (found.len() > limit).then(|| found[limit - 1].record.id.to_string());
        found.truncate(limit);
        // Who looks a number up wants only the id.
        if number.is_none() && found.iter().any(|app| app.wait.is_some()) {
            let forecast = self.engine.forecast(FORECAST_PATIENCE).await;
            found.iter_mut().for_each(|app| forecast.annotate(app));
        }
        Ok(Apps { apps: found.iter().map(|app| summary(&types, app)).collect(), next })
    }
}
