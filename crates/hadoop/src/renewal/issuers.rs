//! The calls to those who issued applications' tokens.
//!
//! The submitter chooses their addresses, and we call with the server's own ticket, which a stranger
//! could pass on. So a ticket is shown only at the host that it is for, or at an address from our own files.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use warpline_config::RenewalConfig;
use warpline_core::Millis;
use warpline_kerberos::{Login, Name, canonical_host, with_host};
use warpline_service::{Active, DelegationStore, blocking, lock};

use super::brought::{Kind, NAME_SERVICE, Terms};
use crate::java::simple_name;
use crate::messages::{AboutToken, AppToken, Empty, GetTokenRequest, RenewTokenReply, Token};
use crate::outbound::Outbound;
use crate::rpc::client::{CallError, Client};
use crate::security::Delegations;

const NAMENODE_PROTOCOL: &str = "hdfs.protocol.ClientProtocol";
const CALLS_TO_ONE_ISSUER: usize = 16;
const LONGEST_REPLY: usize = 64 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The token is of no more use.
    #[error("{0}")]
    Dead(String),
    #[error("{0}")]
    Refused(String),
    /// Another of its issuer's servers may answer.
    #[error("{0}")]
    Unanswered(String),
}

pub(crate) type Outcome<T> = Result<T, Failure>;

pub(crate) trait Issuers: Send + Sync {
    /// Returns its new expiry, or `None` if it is not ours to renew.
    fn renew<'a>(&'a self, token: &'a AppToken) -> BoxFuture<'a, Outcome<Option<Millis>>>;

    fn cancel<'a>(&'a self, token: &'a AppToken) -> BoxFuture<'a, Outcome<()>>;

    /// From the default file system, as the user's proxy.
    fn obtain<'a>(&'a self, user: &'a str) -> BoxFuture<'a, Outcome<AppToken>>;
}

pub(crate) struct RealIssuers {
    active: Arc<Active>,
    login: Login,
    own: Arc<Delegations>,
    /// Without TLS and with it. Few clusters need either.
    web: [OnceCell<Outbound>; 2],
    /// By service, so that one that hangs holds up only its own tokens.
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Issuers for RealIssuers {
    fn renew<'a>(&'a self, it: &'a AppToken) -> BoxFuture<'a, Outcome<Option<Millis>>> {
        Box::pin(self.in_turn(&it.token.service, async {
            match Terms::of(&it.token).map(|terms| terms.kind) {
                Some(Kind::Hdfs) => {
                    let request = AboutToken { token: Some(it.token.clone()) };
                    let reply = self.ask_hdfs::<RenewTokenReply>(
                        it,
                        None,
                        "renewDelegationToken",
                        &request,
                    );
                    Ok(Some(reply.await?.expires))
                }
                Some(kind @ (Kind::KeyServer | Kind::Timeline)) => {
                    let expires =
                        self.ask_web(kind, &it.token, "RENEWDELEGATIONTOKEN").await?["long"]
                            .as_u64();
                    expires
                        .map(Some)
                        .ok_or_else(|| Failure::Refused("the reply gives no expiry".into()))
                }
                // One that we do not know may be another manager's.
                Some(Kind::Own) | None => match self.own.find(&it.token.to_text()) {
                    Ok(own) => self.own.renew(own.sequence).await.map(Some).map_err(unanswered),
                    Err(_) => Ok(None),
                },
            }
        }))
    }

    fn cancel<'a>(&'a self, it: &'a AppToken) -> BoxFuture<'a, Outcome<()>> {
        Box::pin(self.in_turn(&it.token.service, async {
            match Terms::of(&it.token).map(|terms| terms.kind) {
                Some(Kind::Hdfs) => {
                    let request = AboutToken { token: Some(it.token.clone()) };
                    self.ask_hdfs::<Empty>(it, None, "cancelDelegationToken", &request)
                        .await
                        .map(drop)
                }
                Some(kind @ (Kind::KeyServer | Kind::Timeline)) => {
                    self.ask_web(kind, &it.token, "CANCELDELEGATIONTOKEN").await.map(drop)
                }
                Some(Kind::Own) | None => match self.own.find(&it.token.to_text()) {
                    Ok(own) => self.own.cancel(own.sequence).await.map_err(unanswered),
                    Err(_) => Ok(()),
                },
            }
        }))
    }

    fn obtain<'a>(&'a self, user: &'a str) -> BoxFuture<'a, Outcome<AppToken>> {
        Box::pin(self.in_turn("the default file system", async {
            let config = self.active.config();
            let renewal = &config.security().renewal;
            let service = match renewal.file_system.clone().unwrap_or_default() {
                name if renewal.name_services.contains_key(&name) => {
                    format!("{NAME_SERVICE}{name}")
                }
                address if renewal.services_by_address => resolve(&address).await?.to_string(),
                address => address.to_lowercase(),
            };
            let place =
                AppToken { token: Token { service, ..Token::default() }, namenodes: Vec::new() };
            let request = GetTokenRequest { renewer: self.login.principal.clone() };
            let reply = self
                .ask_hdfs::<AboutToken>(&place, Some(user), "getDelegationToken", &request)
                .await?;
            let token =
                reply.token.ok_or_else(|| Failure::Refused("HDFS issues no tokens".into()))?;
            Ok(AppToken { token: Token { service: place.token.service, ..token }, ..place })
        }))
    }
}

fn unanswered(cause: impl ToString) -> Failure {
    Failure::Unanswered(cause.to_string())
}

async fn resolve(address: &str) -> Outcome<SocketAddr> {
    // A look-up cannot be called off, so it keeps its turn for as long as it keeps its thread.
    static LOOKING_UP: Semaphore = Semaphore::const_new(8);
    if let Ok(address) = address.parse() {
        return Ok(address);
    }
    let (turn, name) = (LOOKING_UP.acquire().await, address.to_owned());
    let found = blocking(move || (name.to_socket_addrs(), turn).0).await.map_err(unanswered)?;
    let found = found.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| unanswered(format!("{address:.200} is not a known host and a port")))
}

fn thrown(class: &str, message: &str) -> Failure {
    let name = simple_name(class);
    let cause = format!("{name:.100}: {:.500}", message.lines().next().unwrap_or_default());
    match name {
        "InvalidToken" => Failure::Dead(cause),
        "StandbyException" | "RetriableException" | "ObserverRetryOnActiveException" => {
            Failure::Unanswered(cause)
        }
        _ => Failure::Refused(cause),
    }
}

/// The first answer of any server that is not a standby.
async fn first_answer<T>(
    calls: impl Iterator<Item = impl Future<Output = Outcome<T>>>,
) -> Outcome<T> {
    use futures_util::StreamExt;
    // All at once, since a dead one may not answer at all.
    let (mut calls, mut causes) =
        (futures_util::stream::FuturesUnordered::from_iter(calls), Vec::new());
    while let Some(outcome) = calls.next().await {
        match outcome {
            Err(Failure::Unanswered(cause)) => causes.push(cause),
            outcome => return outcome,
        }
    }
    Err(Failure::Unanswered(causes.join("; ")))
}

impl RealIssuers {
    pub(crate) fn new(active: Arc<Active>, login: Login, own: Arc<Delegations>) -> Self {
        Self { active, login, own, web: Default::default(), turns: Mutex::default() }
    }

    async fn in_turn<T>(
        &self,
        service: &str,
        call: impl Future<Output = Outcome<T>>,
    ) -> Outcome<T> {
        let turns = {
            let mut all = lock(&self.turns);
            all.retain(|_, turns| turns.strong_count() > 0);
            all.get(service).and_then(Weak::upgrade).unwrap_or_else(|| {
                let turns = Arc::new(Semaphore::new(CALLS_TO_ONE_ISSUER));
                all.insert(service.into(), Arc::downgrade(&turns));
                turns
            })
        };
        let limit = self.active.config().security().renewal.timeout;
        let outcome = tokio::time::timeout(limit, async {
            let _turn = turns.acquire().await;
            call.await
        });
        outcome.await.unwrap_or_else(|_| Err(unanswered(format!("no answer in {limit:?}"))))
    }

    async fn ask_hdfs<R: prost::Message + Default>(
        &self,
        it: &AppToken,
        acts_for: Option<&str>,
        method: &str,
        request: &impl prost::Message,
    ) -> Outcome<R> {
        let (config, service) = (self.active.config(), &it.token.service);
        let security = config.security();
        let configured =
            service.strip_prefix(NAME_SERVICE).map(|name| security.renewal.name_services.get(name));
        let addresses = match configured {
            None => std::slice::from_ref(service),
            Some(Some(ours)) => ours,
            Some(None) if !it.namenodes.is_empty() => &it.namenodes,
            Some(None) => {
                return Err(Failure::Refused(
                    "that name service is in neither hdfs-site.xml nor the submission".into(),
                ));
            }
        };
        let ask = async |named: &String| {
            let address = resolve(named).await?;
            let call = async {
                let offer = Client::negotiate(address, NAMENODE_PROTOCOL).await?;
                let (primary, host) = offer.principal()?;
                let server =
                    self.namenode_principal(&security.renewal, primary, host, address).await;
                let server = server.map_err(CallError::Distrusted)?;
                let client = offer.with_ticket(&self.login, server, acts_for, &security.protection);
                client.await?.call(method, request).await
            };
            call.await.map_err(|error| match error {
                CallError::Thrown { class, message } => thrown(&class, &message),
                error => unanswered(format!("{named:.200}: {error}")),
            })
        };
        first_answer(addresses.iter().map(ask)).await
    }

    /// What the server at `address` says it is, if it may be believed.
    async fn namenode_principal(
        &self,
        config: &RenewalConfig,
        primary: &str,
        host: &str,
        address: SocketAddr,
    ) -> Result<String, String> {
        let expected = config.namenode_principal.as_deref().unwrap_or_default();
        let realm = [expected, &self.login.principal]
            .into_iter()
            .find_map(|it| Name::parse(it).ok()?.realm);
        let with_realm = |name: String| {
            if name.contains('@') { name } else { format!("{name}@{}", realm.unwrap_or_default()) }
        };
        let said =
            with_realm(if host.is_empty() { primary.into() } else { format!("{primary}/{host}") });
        let is_expected = said == with_realm(with_host(expected, || host.into()));
        if !is_expected && !config.namenode_pattern.as_ref().is_some_and(|glob| fits(glob, &said)) {
            return Err(format!(
                "it says it is {said:.200}, which is not dfs.namenode.kerberos.principal"
            ));
        }
        let mut is_ours = false;
        for ours in config
            .name_services
            .values()
            .flatten()
            .chain(&config.file_system)
            .filter(|it| it.contains(':'))
        {
            let (name, port) = ours.rsplit_once(':').unwrap_or_default();
            is_ours = is_ours
                || port.parse() == Ok(address.port())
                    && self.active.gate().is_at(name, address.ip()).await;
        }
        if !is_ours && !self.active.gate().is_at(host, address.ip()).await {
            return Err(format!("it says it is {said:.200}, but is not on that host"));
        }
        // Another cluster's realm is for krb5.conf to say, by the host.
        Ok(if is_expected || host.is_empty() { said } else { format!("{primary}/{host}@") })
    }

    async fn ask_web(&self, kind: Kind, token: &Token, operation: &str) -> Outcome<Value> {
        let text = token.to_text();
        let ask = async |url: String| {
            let with_tls = url.starts_with("https:");
            let make = async || {
                Outbound::new(self.active.config().security(), Some(&self.login), with_tls)
            };
            let web =
                self.web[usize::from(with_tls)].get_or_try_init(make).await.map_err(unanswered)?;
            let request = web
                .http
                .put(&url)
                .header("Content-Length", 0)
                .query(&[("op", operation), ("token", &text)]);
            let mut reply = web
                .send(request)
                .await
                .map_err(|error| unanswered(format!("{url:.200}: {error}")))?;
            let mut body = Vec::new();
            while body.len() < LONGEST_REPLY
                && let Ok(Some(more)) = reply.chunk().await
            {
                body.extend(more);
            }
            let body: Value = serde_json::from_slice(&body).unwrap_or_default();
            let said = |field: &str| body["RemoteException"][field].as_str();
            match said("javaClassName").zip(said("message")) {
                _ if reply.status().is_success() => Ok(body.clone()),
                Some((class, message)) => Err(thrown(class, message)),
                None => Err(unanswered(format!("{url:.200} answered {}", reply.status()))),
            }
        };
        // They share their tokens, and a second cancellation would fail, so they are asked in turn.
        let mut outcome = Err(Failure::Refused("it names no server".into()));
        for url in self.urls(kind, &token.service).await? {
            outcome = ask(url).await;
            if !matches!(outcome, Err(Failure::Unanswered(_))) {
                break;
            }
        }
        outcome
    }

    /// A service is `ip:port`, or for a key server perhaps `kms://https@one;two:9600/kms`.
    async fn urls(&self, kind: Kind, service: &str) -> Outcome<Vec<String>> {
        let (config, mut urls) = (self.active.config(), Vec::new());
        let (scheme, rest) = service
            .strip_prefix("kms://")
            .and_then(|it| it.split_once('@'))
            .unwrap_or(("", service));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, "kms"));
        let (hosts, port) = hosts.rsplit_once(':').unwrap_or_default();
        let is_plain_text = |text: &str| {
            text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_./;[]:".contains(&it))
        };
        if !is_plain_text(rest) || port.parse::<u16>().is_err() {
            return Err(Failure::Refused("its service is not an address".into()));
        }
        let path = if kind == Kind::Timeline {
            "ws/v1/timeline/".into()
        } else {
            format!("{}/v1/", path.trim_matches('/'))
        };
        let is_tls = scheme == "https" || kind == Kind::Timeline && config.security().https;
        for host in hosts.split(';').take(16) {
            let mut plain = None;
            for ours in config.security().renewal.plain_servers.iter().filter(|_| !is_tls) {
                let (name, its_port) = ours.rsplit_once(':').unwrap_or_default();
                let is_it = async || match host.parse() {
                    Ok(address) => self.active.gate().is_at(name, address).await,
                    Err(_) => name.eq_ignore_ascii_case(host),
                };
                if its_port == port && is_it().await {
                    plain = Some(format!("http://{ours}/{path}"));
                }
            }
            urls.push(match plain {
                Some(url) => url,
                None if is_tls || scheme.is_empty() && kind == Kind::KeyServer => {
                    let host = host.to_owned();
                    let name = blocking(move || canonical_host(&host)).await.map_err(unanswered)?;
                    format!("https://{name}:{port}/{path}")
                }
                None => {
                    return Err(Failure::Refused(format!(
                        "{host}:{port} does not speak TLS, and is not in warpline.renewal.plain-servers"
                    )));
                }
            });
        }
        Ok(urls)
    }
}

/// A glob of `*` and `{one,two}`, which is all that principals' patterns use.
fn fits(glob: &str, text: &str) -> bool {
    let Some(at) = glob.find(['*', '{']) else { return glob == text };
    let Some(text) = text.strip_prefix(&glob[..at]) else { return false };
    match glob[at..].strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        Some((choices, rest)) => choices.split(',').any(|it| fits(&format!("{it}{rest}"), text)),
        None => (0..=text.len().min(512))
            .filter_map(|from| text.get(from..))
            .any(|it| fits(&glob[at + 1..], it)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_fit_the_whole_principal() {
        let fitting =
            ["*", "nn/*@R", "{hdfs,nn}/*.example@*", "nn/*", "*@S", "hdfs/*", "n", "nn/*.example"];
        assert_eq!(
            fitting.map(|glob| fits(glob, "nn/a.example@R")),
            [true, true, true, true, false, false, false, false]
        );
    }
}
