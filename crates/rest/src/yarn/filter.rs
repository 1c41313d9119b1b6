//! Query parameters as YARN reads them, and the filters of `apps`.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use warpline_core::{Millis, Outcome};
use warpline_http::{ApiError, Result};
use warpline_service::{APP_STATES, AppFilter, choices};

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

    pub(crate) fn parsed<T: FromStr<Err: Display>>(&self, name: &'static str) -> Result<Option<T>> {
        self.one(name).map(|text| parse(name, text)).transpose()
    }

    pub(crate) fn parsed_list<T: FromStr<Err: Display>>(
        &self,
        name: &'static str,
    ) -> Result<Vec<T>> {
        self.list(name).map(|text| parse(name, text)).collect()
    }

    pub(crate) fn choices(
        &self,
        name: &'static str,
        known: &[&'static str],
    ) -> Result<Vec<&'static str>> {
        Ok(choices(name, self.list(name), known)?)
    }

    fn span(&self, begin: &'static str, end: &'static str) -> Result<RangeInclusive<Millis>> {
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

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Query::try_from_uri(&parts.uri)
            .map(|Query(pairs)| Self(pairs))
            .map_err(|error| ApiError::invalid(error.body_text()))
    }
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.trim()
        .parse()
        .map_err(|cause| ApiError::invalid(format!("{name}: cannot read {text:?}: {cause}")))
}

pub(super) fn app_filter(params: &Params) -> Result<AppFilter> {
    let [user, queue, name] =
        ["user", "queue", "name"].map(|name| params.one(name).map(String::from));
    let [types, tags] = ["applicationTypes", "applicationTags"]
        .map(|name| params.list(name).map(String::from).collect());
    Ok(AppFilter {
        states: [params.choices("states", &APP_STATES)?, params.choices("state", &APP_STATES)?]
            .concat(),
        final_statuses: params.choices("finalStatus", &Outcome::ALL.map(Outcome::name))?,
        started: Some(params.span("startedTimeBegin", "startedTimeEnd")?),
        finished: Some(params.span("finishedTimeBegin", "finishedTimeEnd")?),
        users: Vec::from_iter(user),
        queues: Vec::from_iter(queue),
        name,
        types,
        tags,
        ..AppFilter::default()
    })
}
