//! Query parameters as YARN reads them, and the filters of `apps`.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use warpline_core::{AppRecord, Millis, is_within};

use crate::api::apps::final_status;
use crate::error::ApiError;

/// YARN's, though no application is ever seen in the first three.
pub(crate) const APP_STATES: [&str; 8] =
    ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];
const FINAL_STATUSES: [&str; 5] = ["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"];

/// An empty value counts as none, and a list may be repeated, comma-separated or both.
pub(crate) struct Params(Vec<(String, String)>);

impl Params {
    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn one(&self, name: &'static str) -> Option<&str> {
        self.values(name).find(|value| !value.is_empty())
    }

    pub(crate) fn list(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.values(name)
            .flat_map(|value| value.split(','))
            .map(str::trim)
            .filter(|item| !item.is_empty())
    }

    pub(crate) fn parsed<T: FromStr<Err: Display>>(
        &self,
        name: &'static str,
    ) -> Result<Option<T>, ApiError> {
        self.one(name).map(|text| parse(name, text)).transpose()
    }

    pub(crate) fn parsed_list<T: FromStr<Err: Display>>(
        &self,
        name: &'static str,
    ) -> Result<Vec<T>, ApiError> {
        self.list(name).map(|text| parse(name, text)).collect()
    }

    pub(crate) fn choices(
        &self,
        name: &'static str,
        known: &[&'static str],
    ) -> Result<Vec<&'static str>, ApiError> {
        choices(name, self.list(name), known)
    }

    fn span(
        &self,
        begin: &'static str,
        end: &'static str,
    ) -> Result<RangeInclusive<Millis>, ApiError> {
        let span = self.parsed(begin)?.unwrap_or(0)..=self.parsed(end)?.unwrap_or(Millis::MAX);
        if span.is_empty() {
            Err(ApiError::invalid(format!("{end} is before {begin}")))
        } else {
            Ok(span)
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(pairs)| Self(pairs))
            .map_err(|error| ApiError::invalid(error.body_text()))
    }
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T, ApiError> {
    text.trim()
        .parse()
        .map_err(|cause| ApiError::invalid(format!("{name}: cannot read {text:?}: {cause}")))
}

/// The one of `known` that `given` spells, in any letter case.
pub(crate) fn choice(
    name: &str,
    given: &str,
    known: &[&'static str],
) -> Result<&'static str, ApiError> {
    let found = known.iter().find(|known| known.eq_ignore_ascii_case(given.trim()));
    found.copied().ok_or_else(|| {
        ApiError::invalid(format!("{name}: {given:?} is not one of {}", known.join(", ")))
    })
}

pub(crate) fn choices<'a>(
    name: &str,
    given: impl Iterator<Item = &'a str>,
    known: &[&'static str],
) -> Result<Vec<&'static str>, ApiError> {
    given.filter(|given| !given.trim().is_empty()).map(|given| choice(name, given, known)).collect()
}

/// Whether an application passes every filter of `apps`.
pub(super) fn app_filter(params: &Params) -> Result<impl Fn(&AppRecord) -> bool, ApiError> {
    let states =
        [params.choices("states", &APP_STATES)?, params.choices("state", &APP_STATES)?].concat();
    let statuses = params.choices("finalStatus", &FINAL_STATUSES)?;
    let started = params.span("startedTimeBegin", "startedTimeEnd")?;
    let finished = params.span("finishedTimeBegin", "finishedTimeEnd")?;
    let [user, queue, name] = ["user", "queue", "name"].map(|name| params.one(name));
    let [types, tags] =
        ["applicationTypes", "applicationTags"].map(|name| params.list(name).collect::<Vec<_>>());
    let is_among = |wanted: &[&str], text: &str| {
        wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(text.trim()))
    };
    Ok(move |app: &AppRecord| {
        (states.is_empty() || states.contains(&app.state.name()))
            && (statuses.is_empty() || statuses.contains(&final_status(app)))
            && started.contains(&app.submitted)
            && finished.contains(&app.finished.unwrap_or(0))
            && user.is_none_or(|user| user == app.spec.user.name)
            && queue.is_none_or(|queue| is_within(&app.queue, queue.trim()))
            && name.is_none_or(|name| name == app.spec.name)
            && (types.is_empty() || is_among(&types, &app.spec.app_type))
            && (tags.is_empty() || app.spec.tags.iter().any(|tag| is_among(&tags, tag)))
    })
}
