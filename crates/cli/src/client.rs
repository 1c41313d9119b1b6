//! Calls to the server's REST API, with errors that say what to do next.

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow};
use reqwest::blocking::Response;
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode, Url, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use warpline_tls::KeyStore;
use warpline_wire::MEMBERS_HEADER;

use crate::endpoint::{Endpoint, Token};
use crate::local::Socket;
use crate::members::Members;
use crate::output::remark;
use crate::ticket::Ticket;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const FALTERING_PATIENCE: Duration = Duration::from_secs(15);
/// A crowd of other commands is served in turn, however slowly.
const CROWD_PATIENCE: Duration = Duration::from_secs(600);
/// A wait that is no longer than this is not mentioned.
const UNREMARKED: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const LONG_REPLY_TIMEOUT: Duration = Duration::from_secs(3600);

/// The server did not answer, or cannot yet. The same call may work later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) enum Unreachable {
    Absent(String),
    /// It broke off, or has said to try again.
    Faltering(String),
    /// It has no connection to spare.
    Crowded(String),
}

/// The server answered, and the answer is no.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refusal(String);

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::blocking::Client,
    endpoint: Endpoint,
    members: Members,
    socket: Socket,
    ticket: Ticket,
    timeout: Duration,
}

impl Client {
    pub(crate) fn new(endpoint: Endpoint) -> Result<Self> {
        let http = reqwest::blocking::Client::builder();
        let http = match &endpoint.certificate {
            Some(file) => {
                let store = KeyStore { path: file.clone(), password: String::new() };
                http.tls_backend_preconfigured(store.trusted()?)
            }
            None if endpoint.urls().iter().flatten().any(|url| url.scheme() == "https") => http,
            // Reading the system's authorities takes time, and fails where there are none.
            None => http.tls_certs_only([]),
        };
        let http = http.no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIMEOUT);
        Ok(Self {
            http: http.build()?,
            endpoint,
            members: Members::default(),
            socket: Socket::default(),
            ticket: Ticket::default(),
            timeout: REPLY_TIMEOUT,
        })
    }

    /// For calls that take as long as the store is large.
    pub(crate) fn patient(self) -> Self {
        Self { timeout: LONG_REPLY_TIMEOUT, ..self }
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        decode(self.send(Method::GET, path, None::<&()>)?)
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        decode(self.send(Method::POST, path, Some(body))?)
    }

    pub(crate) fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        decode(self.send(Method::PUT, path, Some(body))?)
    }

    pub(crate) fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        decode(self.send(Method::DELETE, path, None::<&()>)?)
    }

    /// The reply as a stream of bytes.
    pub(crate) fn download(&self, path: &str) -> Result<Response> {
        self.send(Method::GET, path, None::<&()>)
    }

    /// Has the server make something, and returns that as a stream of bytes.
    pub(crate) fn fetch_made(&self, path: &str) -> Result<Response> {
        self.send(Method::POST, path, None::<&()>)
    }

    /// Goes from member to member for as long as it is sure that none has acted on the call.
    fn send(&self, method: Method, path: &str, body: Option<&impl Serialize>) -> Result<Response> {
        let (mut tried, mut failure) = (Vec::new(), None);
        while let Some(url) = self.members.next(&self.endpoint, &tried)? {
            let base = url.as_str().trim_end_matches('/');
            tried.push(url.clone());
            match self.send_to(&url, &method, path, body) {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) if Members::is_from_standby(&response) => {
                    let why = format!("{base} is a standby, and no active member answers");
                    failure = Some(Unreachable::Absent(why).into());
                }
                // As from Hadoop's own standby, which has done nothing either.
                Ok(response) if response.status() == StatusCode::TEMPORARY_REDIRECT => {
                    failure = Some(self.refusal(base, response));
                }
                Ok(response) => return Err(self.refusal(base, response)),
                Err(error) => {
                    self.members.pass_over(&url);
                    let was_sent = !error.is_connect();
                    let error = unanswered(base, error);
                    if was_sent || !error.is::<Unreachable>() {
                        return Err(error);
                    }
                    failure.get_or_insert(error);
                }
            }
        }
        Err(failure.expect("there is always one to try"))
    }

    fn send_to(
        &self,
        url: &Url,
        method: &Method,
        path: &str,
        body: Option<&impl Serialize>,
    ) -> reqwest::Result<Response> {
        let base = url.as_str().trim_end_matches('/');
        let request_to = |http: &reqwest::blocking::Client, base: &str| {
            let request = http.request(method.clone(), format!("{base}{path}"));
            let request = request.timeout(self.timeout).header(MEMBERS_HEADER, "?");
            body.into_iter().fold(request, |request, body| request.json(body))
        };
        let user = ["HADOOP_USER_NAME", "USER", "LOGNAME"]
            .into_iter()
            .find_map(|name| env::var(name).ok());
        // Hadoop's simple mode believes this name.
        let by_name =
            || request_to(&self.http, base).query(&user.as_ref().map(|it| [("user.name", it)]));
        let locally = |socket: &_| request_to(socket, "http://localhost").send();
        let response = match &self.endpoint.token {
            Some(token) => request_to(&self.http, base).bearer_auth(&token.secret).send(),
            None => self.socket.send(url, locally, || self.ticket.send(url, by_name)),
        };
        response.inspect(|response| self.members.learn(url, response))
    }

    fn refusal(&self, base: &str, response: Response) -> anyhow::Error {
        let status = response.status();
        let is_closing = response.headers().get(header::CONNECTION).is_some_and(|it| it == "close");
        let body: Value = response.json().unwrap_or_default();
        let said = ["/error/message", "/message", "/RemoteException/message", "/error"]
            .into_iter()
            .find_map(|place| body.pointer(place)?.as_str());
        let message = match (status, said, &self.endpoint.token) {
            (StatusCode::UNAUTHORIZED, _, None) if let Some(cause) = self.ticket.failure() => {
                format!("the server at {base} wants a Kerberos ticket; run kinit ({cause})")
            }
            (StatusCode::UNAUTHORIZED, Some(said), None) if said.contains("local_users") => {
                format!(
                    "the server at {base} wants a token, since {said}; set WARPLINE_TOKEN, or name its data folder with --data-dir"
                )
            }
            (StatusCode::UNAUTHORIZED, _, None) => format!(
                "the server at {base} wants a token; set WARPLINE_TOKEN, or name its data folder with --data-dir"
            ),
            (StatusCode::UNAUTHORIZED, _, Some(Token { place, .. })) => format!(
                "the server at {base} does not know the token in {place}; it may be another server's, revoked or expired"
            ),
            (_, Some(said), ..) => said.to_owned(),
            (_, None, ..) => format!("{base} answered {status}; is it a Warpline server?"),
        };
        match status {
            StatusCode::SERVICE_UNAVAILABLE if is_closing => Unreachable::Crowded(message).into(),
            StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY => Unreachable::Faltering(message).into(),
            _ => Refusal(message).into(),
        }
    }
}

/// Repeats a call while the server is away, and for longer if it is there. The call is told how often it has failed.
pub(crate) fn for_up_to<T>(
    patience: Duration,
    mut call: impl FnMut(u64) -> Result<T>,
) -> Result<T> {
    let (began, mut last_there, mut failures) = (Instant::now(), Instant::now(), 0);
    // Whoever waits without end has words of their own.
    let (mut while_there, mut has_told) =
        (patience.max(FALTERING_PATIENCE), patience == Duration::MAX);
    loop {
        let outcome = call(failures);
        let Some(why) = outcome.as_ref().err().and_then(|error| error.downcast_ref()) else {
            return outcome;
        };
        if let Unreachable::Crowded(cause) = why {
            while_there = while_there.max(CROWD_PATIENCE);
            if began.elapsed() > UNREMARKED && !std::mem::replace(&mut has_told, true) {
                remark!("still trying: {cause}");
            }
        }
        let goes_on = if let Unreachable::Absent(_) = why {
            last_there.elapsed() < patience
        } else {
            last_there = Instant::now();
            began.elapsed() < while_there
        };
        if !goes_on {
            return outcome;
        }
        failures += 1;
        thread::sleep(RECONNECT_PAUSE);
    }
}

/// Waiting cures only some of these.
fn unanswered(base: &str, error: reqwest::Error) -> anyhow::Error {
    let (is_builder, is_connect) = (error.is_builder(), error.is_connect());
    let error = anyhow::Error::from(error);
    let cause = error.root_cause().to_string();
    if is_builder {
        anyhow!("cannot make the request ({cause}); is the token right?")
    } else if is_connect && cause.contains("certificate") {
        anyhow!(
            "cannot trust {base} ({cause}); name its certificate, or its authority's, with --certificate"
        )
    } else if is_connect && cause.contains("corrupt message") {
        anyhow!("{base} does not speak TLS; try http://")
    } else if cause.contains("invalid HTTP version") {
        anyhow!("{base} does not speak plain HTTP; try https://")
    } else if is_connect {
        let cure = "start one with `warpline serve`, or name another with --server";
        Unreachable::Absent(format!("no server answers at {base}; {cure}")).into()
    } else {
        broken(error).into()
    }
}

/// A connection that broke after it was made.
pub(crate) fn broken(error: impl Into<anyhow::Error>) -> Unreachable {
    Unreachable::Faltering(format!("the server stopped answering: {}", error.into().root_cause()))
}

/// Escapes what a user typed, for one segment of a path or one value in a query.
pub(crate) fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text.trim(), percent_encoding::NON_ALPHANUMERIC)
        .to_string()
}

fn decode<T: DeserializeOwned>(response: Response) -> Result<T> {
    let bytes = response.bytes().map_err(broken)?;
    serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })
        .context("cannot read the server's reply; is it a Warpline server of this release?")
}
