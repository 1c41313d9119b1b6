//! The server's Unix socket, on which an account of its machine needs no token.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reqwest::blocking::{Client, Response};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};
use warpline_wire::{SOCKET_HEADER, SOCKET_PREFIX};

/// The socket that a server has named, with that server's address. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Socket(Arc<Mutex<Option<(Url, Client)>>>);

impl Socket {
    fn known(&self) -> MutexGuard<'_, Option<(Url, Client)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a call through it, or else through the port and then through the socket that the refusal names.
    pub(crate) fn send(
        &self,
        server: &Url,
        through_socket: impl Fn(&Client) -> reqwest::Result<Response>,
        through_port: impl FnOnce() -> reqwest::Result<Response>,
    ) -> reqwest::Result<Response> {
        // A server that has been restarted has another.
        let attempt = |socket: &Client| {
            Some(through_socket(socket)).filter(|it| !it.as_ref().is_err_and(|it| it.is_connect()))
        };
        let known = self.known().clone().filter(|(of, _)| of == server);
        if let Some(outcome) = known.and_then(|(_, socket)| attempt(&socket)) {
            return outcome;
        }
        let response = through_port()?;
        let Some(socket) = named_in(&response) else { return Ok(response) };
        *self.known() = Some((server.clone(), socket.clone()));
        attempt(&socket).unwrap_or(Ok(response))
    }
}

/// Whatever answers on the port must not get us to call a socket of some other program.
fn named_in(response: &Response) -> Option<Client> {
    let path = Path::new(response.headers().get(SOCKET_HEADER)?.to_str().ok()?);
    let is_ours = path.file_name()?.to_str()?.starts_with(SOCKET_PREFIX) && !path.is_symlink();
    let client = Client::builder().unix_socket(path).tls_certs_only([]).redirect(Policy::none());
    (is_ours && response.status() == StatusCode::UNAUTHORIZED)
        .then(|| client.no_proxy().build().ok())?
}
