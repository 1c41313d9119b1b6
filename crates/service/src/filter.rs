//! Which applications a listing has, whoever asks for it.

use std::ops::RangeInclusive;

use warpline_core::{AppRecord, Millis, is_within};

use crate::reports::final_status;
use crate::{ErrorKind, Result};

/// An empty list passes everything, and any other is passed by one of its items.
#[derive(Default)]
pub struct AppFilter {
    /// Of [`APP_STATES`].
    pub states: Vec<&'static str>,
    /// Applications that ended so pass beside those of `states`.
    pub or_outcomes: Vec<&'static str>,
    pub final_statuses: Vec<&'static str>,
    pub users: Vec<String>,
    /// Each with all below it.
    pub queues: Vec<String>,
    pub types: Vec<String>,
    pub tags: Vec<String>,
    pub name: Option<String>,
    /// Part of an id, name, user, queue, type or tag, in lower case.
    pub search: Option<String>,
    pub started: Option<RangeInclusive<Millis>>,
    /// A live application counts as finished at 0.
    pub finished: Option<RangeInclusive<Millis>>,
}

impl AppFilter {
    pub fn passes(&self, app: &AppRecord) -> bool {
        fn any<T>(wanted: &[T], is_met: impl Fn(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(is_met)
        }
        let (spec, status) = (&app.spec, final_status(app));
        let is_same = |one: &str, other: &str| one.trim().eq_ignore_ascii_case(other.trim());
        let mentions = |search: &String| {
            let id = app.id.to_string();
            let texts = [&*id, &spec.name, &spec.user.name, &app.queue, &spec.app_type];
            let mut texts = texts.into_iter().chain(spec.tags.iter().map(String::as_str));
            texts.any(|text| text.to_lowercase().contains(search))
        };
        (self.states.is_empty() && self.or_outcomes.is_empty()
            || self.states.contains(&app.state.name())
            || app.state.is_final() && self.or_outcomes.contains(&status))
            && any(&self.final_statuses, |wanted| *wanted == status)
            && any(&self.users, |user| *user == spec.user.name)
            && any(&self.queues, |queue| is_within(&app.queue, queue.trim()))
            && any(&self.types, |kind| is_same(kind, &spec.app_type))
            && any(&self.tags, |tag| spec.tags.iter().any(|own| is_same(own, tag)))
            && self.name.as_ref().is_none_or(|name| *name == spec.name)
            && self.started.as_ref().is_none_or(|span| span.contains(&app.submitted))
            && self.finished.as_ref().is_none_or(|span| span.contains(&app.finished.unwrap_or(0)))
            && self.search.as_ref().is_none_or(mentions)
    }
}

/// YARN's, though no application is ever seen in the first three.
pub const APP_STATES: [&str; 8] =
    ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];

/// The one of `known` that `given` spells, in any letter case.
pub fn choice(name: &str, given: &str, known: &[&'static str]) -> Result<&'static str> {
    let found = known.iter().find(|known| known.eq_ignore_ascii_case(given.trim()));
    found.copied().ok_or_else(|| {
        ErrorKind::Invalid.because(format!("{name}: {given:?} is not one of {}", known.join(", ")))
    })
}

pub fn choices<'a>(
    name: &str,
    given: impl Iterator<Item = &'a str>,
    known: &[&'static str],
) -> Result<Vec<&'static str>> {
    given.filter(|given| !given.trim().is_empty()).map(|given| choice(name, given, known)).collect()
}

/// The size of a page.
pub fn page_size(limit: Option<usize>, default: usize) -> Result<usize> {
    const MAX: usize = 10_000;
    match limit.unwrap_or(default) {
        limit @ 1..=MAX => Ok(limit),
        _ => Err(ErrorKind::Invalid.because(format!("limit must be from 1 to {MAX}"))),
    }
}
