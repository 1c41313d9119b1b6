//! This server as a member of a pair: where its callers belong, what it says of itself, and handing over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use warpline_config::{Config, FailoverConfig};
use warpline_core::Millis;
use warpline_engine::Lookups;
use warpline_failover::{Control, Kerberos, Settings, Status};
use warpline_kerberos::Name;
use warpline_metrics::{PairFigures, Reading};
use warpline_store::Store;

use crate::{Active, Caller, ErrorKind, Gate, Result, now};

/// How often the others are asked again while callers are held.
const POLL: Duration = Duration::from_millis(100);
const HANDOVER_PATIENCE: Duration = Duration::from_secs(15);

/// Asks the member at a URL whether it is the active one. `None` if it does not answer.
pub type AskActive = Box<dyn Fn(&str) -> BoxFuture<'static, Option<bool>> + Send + Sync>;

/// Where callers are sent, if they are; the address may be unknown.
type Elsewhere = Option<Option<String>>;

pub struct Pair {
    /// What the process was started with. A standby has no other.
    pub config: Arc<Config>,
    pub started: Millis,
    control: Control,
    pub(crate) store: Store,
    lookups: Lookups,
    ask: AskActive,
    /// When the others were last asked. Callers who arrive meanwhile share the next round.
    last_asked: Mutex<Option<(Instant, Elsewhere)>>,
}

impl Pair {
    pub fn new(config: Config, control: Control, store: Store, ask: AskActive) -> Self {
        let (lookups, last_asked) = (Lookups::default(), Mutex::default());
        Self { config: config.into(), started: now(), control, store, lookups, ask, last_asked }
    }

    pub fn status(&self) -> Status {
        self.control.status()
    }

    /// Resolves once there is nothing to wait for here, with the active's URL if that is known.
    pub(crate) async fn until_elsewhere(&self) -> Option<String> {
        // A caller notices a crash as soon as we could, so what was learnt before it came is no use.
        let mut since = Instant::now();
        loop {
            if let Some(url) = self.look(since).await {
                return url;
            }
            since = Instant::now();
            sleep(POLL).await;
        }
    }

    async fn look(&self, since: Instant) -> Elsewhere {
        let mut last = self.last_asked.lock().await;
        if last.as_ref().is_none_or(|(asked, _)| *asked < since) {
            *last = Some((Instant::now(), self.ask_others().await));
        }
        last.as_ref()?.1.clone()
    }

    async fn ask_others(&self) -> Elsewhere {
        let status = self.status();
        let asked =
            status.others().filter(|peer| peer.is_alive || peer.has_lock || !status.is_connected);
        let mut answers: FuturesUnordered<_> = asked
            .map(|peer| async { (self.ask)(&peer.url).await?.then(|| peer.url.clone()) })
            .collect();
        while let Some(answer) = answers.next().await {
            if answer.is_some() {
                return Some(answer);
            }
        }
        self.control.wake();
        let holder = status.others().find(|peer| peer.has_lock);
        status.sends_callers_on.then(|| holder.map(|peer| peer.url.clone()))
    }

    /// For a standby, which has no [`Caller`].
    pub fn gate(&self) -> Gate<'_> {
        Gate { config: Arc::clone(&self.config), lookups: &self.lookups }
    }

    /// All that a standby publishes.
    pub fn reading(&self) -> Reading {
        let mut reading = Reading::default();
        reading.pair = Some(self.figures(false));
        reading.free_bytes = self.store.free_bytes().unwrap_or(0);
        (reading.host, reading.started) = (warpline_node::host_name(), self.started);
        reading
    }

    pub(crate) fn figures(&self, is_active: bool) -> PairFigures {
        let status = self.status();
        let standbys = || status.members.iter().filter(|peer| !peer.has_lock);
        PairFigures {
            is_active,
            is_connected: status.is_connected,
            failovers: status.failovers,
            ready: standbys().map(|peer| (peer.id.clone(), peer.is_ready)).collect(),
            lag_bytes: standbys()
                .filter_map(|peer| Some((peer.id.clone(), peer.lag_bytes?)))
                .collect(),
            member: status.id,
        }
    }
}

impl Active {
    /// `None` on a single server.
    pub fn pair(&self) -> Option<Arc<Pair>> {
        self.part()
    }
}

impl Caller {
    /// Makes this member a standby, and returns once another has the lock.
    pub async fn hand_over(&self) -> Result<()> {
        self.require_admin()?;
        let alone = || ErrorKind::Conflict.because("no standby is ready to take over");
        let pair = self.pair().ok_or_else(alone)?;
        // ZooKeeper takes a member that has crashed for alive until its session ends.
        let ready: Vec<_> =
            pair.status().others().filter(|it| it.is_ready).map(|it| (pair.ask)(&it.url)).collect();
        join_all(ready).await.into_iter().flatten().next().ok_or_else(alone)?;
        pair.control.hand_over();
        let taken_over = async {
            while !pair.status().others().any(|peer| peer.has_lock) {
                sleep(POLL).await;
            }
        };
        let outcome = timeout(HANDOVER_PATIENCE, taken_over).await;
        outcome.map_err(|_| {
            ErrorKind::Unavailable.because("no standby has taken over; see their logs")
        })
    }
}

pub fn zookeeper_settings(failover: &FailoverConfig) -> Settings {
    let it = failover.clone();
    let identity = it.tls_identity.map(|files| (files.certificate, files.key));
    Settings {
        zookeeper: it.zookeeper,
        session_timeout: it.session_timeout,
        auth: it.auth,
        acl: it.acl,
        tls: it.tls_authority.map(|authority| warpline_failover::Tls { authority, identity }),
        kerberos: it.kerberos.map(|(keytab, server)| {
            let server = Name::parse(&server).ok();
            let log_in = move || keytab.login()?.lend_to_thread();
            Kerberos {
                service: server.map_or("zookeeper", |it| it.primary).into(),
                host: server.and_then(|it| it.host).filter(|host| *host != "_HOST").map(Into::into),
                log_in: Arc::new(move || log_in().map_err(|cause| cause.to_string())),
            }
        }),
        cluster: it.cluster,
        election_path: it.election_path,
        log_path: it.log_path,
        hadoop_store_path: it.hadoop_store_path,
        members: it.members,
        id: it.id,
        machine: warpline_node::host_name(),
        ..Settings::default()
    }
}
