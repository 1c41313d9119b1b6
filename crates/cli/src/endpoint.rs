//! Where a client finds its server, its token and the certificate to trust.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use reqwest::Url;

use crate::client::Unreachable;
use crate::global::Global;
use crate::signpost::{ADDRESS_FILE, CERTIFICATE_LINK};

const DEFAULT_SERVER: &str = "http://127.0.0.1:8088";
pub(crate) const TOKEN_VARIABLE: &str = "WARPLINE_TOKEN";

#[derive(Clone)]
pub(crate) struct Endpoint {
    server: Server,
    pub(crate) token: Option<Token>,
    pub(crate) certificate: Option<PathBuf>,
}

#[derive(Clone)]
enum Server {
    /// One, or the members of a pair.
    At(Vec<Url>),
    /// Read at every call: a server on a free port has another after a restart.
    OfFolder(PathBuf),
}

#[derive(Clone)]
pub(crate) struct Token {
    pub(crate) secret: String,
    /// A file or a variable, for messages.
    pub(crate) place: String,
}

impl Endpoint {
    pub(crate) fn find(global: &Global) -> Result<Self> {
        let named = global.server().map(parse_servers).transpose()?;
        // The usual folder's token can run commands here, so no other server is shown it.
        let is_meant = |folder: &PathBuf| {
            let serves = |own| {
                named.as_ref().is_none_or(|named| named.iter().any(|it| same_server(it, &own)))
            };
            global.data_dir.is_some() || address_in(folder).is_ok_and(serves)
        };
        let mut endpoint = match global.data_dir().ok().filter(is_meant) {
            Some(folder) => Self::of_folder(&folder),
            None => Self {
                server: Server::At(parse_servers(DEFAULT_SERVER)?),
                token: None,
                certificate: None,
            },
        };
        if let Some(urls) = named {
            endpoint.server = Server::At(urls);
        }
        let given =
            env::var(TOKEN_VARIABLE).ok().and_then(|text| Token::new(&text, TOKEN_VARIABLE));
        let in_file = global.token_file.as_deref().map(Token::read).transpose()?;
        endpoint.token = in_file.or(given).or(endpoint.token);
        endpoint.certificate = global.certificate.clone().or(endpoint.certificate);
        Ok(endpoint)
    }

    /// The server of a data folder, whatever the options and the environment say.
    pub(crate) fn of_folder(folder: &Path) -> Self {
        Self {
            server: Server::OfFolder(folder.into()),
            token: Token::read(&folder.join("token")).ok(),
            certificate: Some(folder.join(CERTIFICATE_LINK)).filter(|link| link.exists()),
        }
    }

    pub(crate) fn urls(&self) -> Result<Vec<Url>> {
        match &self.server {
            Server::At(urls) => Ok(urls.clone()),
            Server::OfFolder(folder) => Ok(vec![address_in(folder)?]),
        }
    }
}

impl Token {
    fn new(text: &str, place: &str) -> Option<Self> {
        let secret = text.trim_start_matches('\u{feff}').trim();
        (!secret.is_empty()).then(|| Self { secret: secret.into(), place: place.into() })
    }

    fn read(file: &Path) -> Result<Self> {
        let place = file.display().to_string();
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {place}"))?;
        Self::new(&text, &place).with_context(|| format!("{place} holds no token"))
    }
}

fn address_in(folder: &Path) -> Result<Url> {
    match (fs::read_to_string(folder.join(ADDRESS_FILE)), folder.display()) {
        (Ok(address), _) => parse_server(&address),
        (Err(error), folder) if error.kind() == io::ErrorKind::NotFound => {
            bail!(Unreachable::Absent(format!(
                "no server is running in {folder}; start one with `warpline serve --data-dir {folder}`, or name one with --server"
            )))
        }
        (Err(error), folder) => Err(error).context(format!("cannot read {folder}/{ADDRESS_FILE}")),
    }
}

fn same_server(named: &Url, own: &Url) -> bool {
    let is_alias = named.host_str() == Some("localhost") && own.host_str() == Some("127.0.0.1");
    (is_alias || named.host() == own.host())
        && named.port_or_known_default() == own.port_or_known_default()
}

fn parse_servers(text: &str) -> Result<Vec<Url>> {
    text.trim().trim_end_matches(',').split(',').map(parse_server).collect()
}

fn parse_server(text: &str) -> Result<Url> {
    let text = text.trim();
    let url =
        if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    match url {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        _ => bail!("`{text}` is not a server's address; write HOST:PORT or https://HOST:PORT"),
    }
}
