//! The caller's Kerberos ticket, for a server that asks for one.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url};

/// Whether the server has asked. From then on each request carries a proof of its own.
#[derive(Clone, Default)]
pub(crate) struct Ticket(Arc<OnceLock<()>>);

impl Ticket {
    pub(crate) fn is_in_use(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn is_asked_for(&self, response: &Response) -> bool {
        let challenge = response.headers().get(WWW_AUTHENTICATE);
        let is_asked = response.status() == StatusCode::UNAUTHORIZED
            && challenge.is_some_and(|it| it == "Negotiate");
        is_asked.then(|| self.0.get_or_init(|| ())).is_some()
    }

    pub(crate) fn show(&self, request: RequestBuilder, url: &Url) -> Result<RequestBuilder> {
        let proof = warpline_kerberos::negotiate_as_caller(url.host_str().unwrap_or_default());
        let proof = proof.map_err(|cause| {
            anyhow!("the server at {url} wants a Kerberos ticket; run kinit ({cause})")
        })?;
        Ok(request.header(AUTHORIZATION, format!("Negotiate {}", BASE64_STANDARD.encode(proof))))
    }
}
