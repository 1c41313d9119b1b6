//! Which server to call next. A member of a pair names the others, so one address is enough to begin with.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use reqwest::blocking::Response;
use reqwest::{StatusCode, Url, header};
use warpline_wire::MEMBERS_HEADER;

use crate::endpoint::Endpoint;

/// More than any cluster has. It bounds the tries of one call.
const MOST: usize = 16;

/// What has been learnt of them. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Members(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    named: Vec<Url>,
    /// The one that last answered as the active, or that a standby has pointed to.
    likeliest: Option<Url>,
    /// The one that last gave no answer, and may take long to give none again.
    silent: Option<Url>,
}

impl Members {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn next(&self, endpoint: &Endpoint, tried: &[Url]) -> Result<Option<Url>> {
        let known = self.known();
        // The folder of a member that has stopped names no server, but the others go on.
        let given = match endpoint.urls() {
            Err(_) if !known.named.is_empty() || !tried.is_empty() => Vec::new(),
            given => given?,
        };
        let all = known.likeliest.iter().chain(&given).chain(&known.named);
        let untried = all.filter(|url| !tried.contains(url) && tried.len() < MOST);
        Ok(untried.min_by_key(|url| known.silent.as_ref() == Some(url)).cloned())
    }

    pub(crate) fn learn(&self, from: &Url, response: &Response) {
        let text = |name: &str| response.headers().get(name)?.to_str().ok();
        let Some(members) = text(MEMBERS_HEADER) else { return };
        // A token that has travelled encrypted is never sent in the clear.
        let members = members.split(',').filter_map(|url| Url::parse(url).ok());
        let mut known = self.known();
        known.silent.take_if(|silent| silent == from);
        known.named = members.filter(|url| url.scheme() == from.scheme()).collect();
        known.likeliest = match text(header::LOCATION.as_str()).and_then(|to| Url::parse(to).ok()) {
            Some(to) if response.status() == StatusCode::TEMPORARY_REDIRECT => {
                known.named.iter().find(|member| member.origin() == to.origin()).cloned()
            }
            _ => Some(from.clone()),
        };
    }

    /// Such a member has done nothing.
    pub(crate) fn is_from_standby(response: &Response) -> bool {
        response.status() == StatusCode::TEMPORARY_REDIRECT
            && response.headers().contains_key(MEMBERS_HEADER)
    }

    pub(crate) fn pass_over(&self, url: &Url) {
        self.known().silent = Some(url.clone());
    }
}
