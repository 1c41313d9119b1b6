//! The caller's Kerberos ticket, for a server that asks for one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url};

/// What came of the last attempt to show it, once a server has asked. Clones share that.
#[derive(Clone, Default)]
pub(crate) struct Ticket(Arc<Mutex<Option<warpline_kerberos::Result<()>>>>);

impl Ticket {
    fn last(&self) -> MutexGuard<'_, Option<warpline_kerberos::Result<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why a server that asked for it was shown none.
    pub(crate) fn failure(&self) -> Option<warpline_kerberos::Error> {
        self.last().clone()?.err()
    }

    /// Once the server has asked, each request carries a proof of its own.
    pub(crate) fn send(
        &self,
        server: &Url,
        request: impl Fn() -> RequestBuilder,
    ) -> reqwest::Result<Response> {
        let with_ticket = || {
            let proof =
                warpline_kerberos::negotiate_as_caller(server.host_str().unwrap_or_default());
            *self.last() = Some(proof.clone().map(drop));
            let proof = format!("Negotiate {}", BASE64_STANDARD.encode(proof.ok()?));
            Some(request().header(AUTHORIZATION, proof).send())
        };
        let has_asked = self.last().is_some();
        if has_asked {
            return with_ticket().unwrap_or_else(|| request().send());
        }
        let response = request().send()?;
        let asks = response.status() == StatusCode::UNAUTHORIZED
            && response.headers().get(WWW_AUTHENTICATE).is_some_and(|it| it == "Negotiate");
        asks.then(with_ticket).flatten().unwrap_or(Ok(response))
    }
}
