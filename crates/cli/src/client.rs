//! Calls to the server's REST API, with errors that say what to do next.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, fs, io};

use anyhow::{Context, Result, bail};
use reqwest::blocking::Response;
use reqwest::{Method, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::global::Global;

/// The file in the data folder where `serve` leaves its URL.
pub(crate) const ADDRESS_FILE: &str = "address";
const DEFAULT_SERVER: &str = "http://127.0.0.1:8088";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// The server did not answer, or cannot yet. The same call may work later.
#[derive(Debug)]
pub(crate) struct Unreachable(String);

/// The server answered, and the answer is no.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) body: Value,
    message: String,
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Unreachable {}
impl std::error::Error for Refusal {}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::blocking::Client,
    server: Server,
    token: Option<String>,
    token_file: Option<PathBuf>,
}

#[derive(Clone)]
enum Server {
    At(Url),
    /// Read at every call: a server on a free port has another after a restart.
    Of {
        data_dir: PathBuf,
    },
}

impl Client {
    pub(crate) fn new(global: &Global) -> Result<Self> {
        let mut client = Self::of_folder(global.data_dir().ok())?;
        if let Some(server) = global.server.as_deref().filter(|server| !server.trim().is_empty()) {
            client.server = Server::At(parse_server(server)?);
        } else if let Some(folder) = &global.data_dir {
            client.server = Server::Of { data_dir: folder.clone() };
        }
        let given = env::var("WARPLINE_TOKEN").ok().map(|token| token.trim().to_owned());
        if let Some(token) = given.filter(|token| !token.is_empty()) {
            (client.token, client.token_file) = (Some(token), None);
        }
        Ok(client)
    }

    /// For the server of a data folder, whatever the options and the environment say.
    pub(crate) fn of_folder(data_dir: Option<PathBuf>) -> Result<Self> {
        let in_folder = |name| Some(data_dir.as_ref()?.join(name)).filter(|file| file.exists());
        let server = match in_folder(ADDRESS_FILE).and(data_dir.clone()) {
            Some(data_dir) => Server::Of { data_dir },
            None => Server::At(parse_server(DEFAULT_SERVER)?),
        };
        let token_file = in_folder("token");
        let token = token_file.as_ref().and_then(|file| fs::read_to_string(file).ok());
        let http = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REPLY_TIMEOUT)
            .build()?;
        Ok(Self { http, server, token: token.map(|token| token.trim().to_owned()), token_file })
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

    fn base(&self) -> Result<Url> {
        match &self.server {
            Server::At(url) => Ok(url.clone()),
            Server::Of { data_dir } => {
                match (fs::read_to_string(data_dir.join(ADDRESS_FILE)), data_dir.display()) {
                    (Ok(address), _) => parse_server(&address),
                    (Err(error), folder) if error.kind() == io::ErrorKind::NotFound => {
                        bail!(Unreachable(format!(
                            "no server is running in {folder}; start one with `warpline serve --data-dir {folder}`, or name one with --server"
                        )))
                    }
                    (Err(error), folder) => {
                        Err(error).context(format!("cannot read {folder}/{ADDRESS_FILE}"))
                    }
                }
            }
        }
    }

    fn send(&self, method: Method, path: &str, body: Option<&impl Serialize>) -> Result<Response> {
        let base = self.base()?;
        let base = base.as_str().trim_end_matches('/');
        let mut request = self.http.request(method, format!("{base}{path}"));
        let user = || {
            ["HADOOP_USER_NAME", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok())
        };
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        } else if let Some(user) = user() {
            // Hadoop's simple mode believes this name.
            request = request.query(&[("user.name", user)]);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        match request.send() {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(response) => Err(self.refusal(base, response)),
            Err(error) if error.is_builder() => {
                Err(error).context("cannot make the request; is the token right?")
            }
            Err(error) if error.is_connect() => bail!(Unreachable(format!(
                "no server answers at {base}; start one with `warpline serve`, or name another with --server"
            ))),
            Err(error) => bail!(broken(error)),
        }
    }

    fn refusal(&self, base: &str, response: Response) -> anyhow::Error {
        let status = response.status();
        let body: Value = response.json().unwrap_or_default();
        let said = ["/error/message", "/message", "/RemoteException/message", "/error"]
            .into_iter()
            .find_map(|place| body.pointer(place)?.as_str());
        let message = match (status, said, &self.token, &self.token_file) {
            (StatusCode::UNAUTHORIZED, _, None, _) => format!(
                "the server at {base} wants a token; set WARPLINE_TOKEN, or name its data folder with --data-dir"
            ),
            (StatusCode::UNAUTHORIZED, _, Some(_), Some(file)) => format!(
                "the server at {base} does not know the token in {}; set WARPLINE_TOKEN, or name its data folder with --data-dir",
                file.display()
            ),
            (StatusCode::UNAUTHORIZED, _, Some(_), None) => format!(
                "the server at {base} does not know the token in WARPLINE_TOKEN; its first token is the file `token` in its data folder"
            ),
            (_, Some(said), ..) => said.to_owned(),
            (_, None, ..) => format!("{base} answered {status}; is it a Warpline server?"),
        };
        match status {
            StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY => Unreachable(message).into(),
            _ => Refusal { status, body, message }.into(),
        }
    }
}

/// A connection that broke after it was made.
pub(crate) fn broken(error: impl Into<anyhow::Error>) -> Unreachable {
    Unreachable(format!("the server stopped answering: {}", error.into().root_cause()))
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

fn parse_server(text: &str) -> Result<Url> {
    let text = text.trim();
    let url =
        if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    match url {
        Ok(url) if url.scheme() == "http" => Ok(url),
        _ => bail!("`{text}` is not a server's address; write HOST:PORT or http://HOST:PORT"),
    }
}
