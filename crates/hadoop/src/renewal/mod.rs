//! Keeps the tokens that applications bring alive, replaces HDFS's when they run out, and cancels them at the end.

mod books;
mod brought;
mod issuers;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{interval, sleep, timeout};
use warpline_core::{AppId, Millis, Rejected};
use warpline_service::{
    Active, AppTokens, Error, ErrorKind, Event, LaunchSpec, RenewalFigures, Result, lock, now,
};
use warpline_store::{Batch, Table};

use self::books::{Books, Due};
use self::brought::{Terms, tokens_of};
pub(crate) use self::issuers::RealIssuers;
use self::issuers::{Failure, Issuers, Outcome};
use crate::context::settings;
use crate::messages::{AppToken, StoredAppTokens, SystemCredentials};
use crate::security::Credentials;

const TABLE: Table = Table::new("secret-app-tokens");
const TICK: Duration = Duration::from_millis(250);
const CHECK_INTERVAL: Duration = Duration::from_secs(300);
const MOST_TOKENS: usize = 1000;
/// Of one submission, whose tokens may each name a host that takes a thread to look up.
const TRIED_AT_ONCE: usize = 4;
/// For how long a launch waits for its node to have the application's first token.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(10);
const CANCEL_PAUSES: [u64; 4] = [0, 5, 30, 300];

/// In the order of [`RenewalFigures::CALLS`].
#[derive(Clone, Copy)]
enum Call {
    Renew,
    Replace,
    Cancel,
}

pub(crate) struct Renewer {
    active: Arc<Active>,
    issuers: Box<dyn Issuers>,
    books: Mutex<Books>,
    /// By node: the version of the replacements that it has, and the one that it was last sent.
    nodes: Mutex<HashMap<String, [i64; 2]>>,
    /// Keeps the writes of one application's record in order.
    storing: tokio::sync::Mutex<()>,
}

fn describe(it: &AppToken) -> String {
    format!("{} for {:.200}", it.token.kind, it.token.service)
}

impl Renewer {
    pub(crate) fn start(active: &Arc<Active>, issuers: Box<dyn Issuers>) -> Result<Arc<Self>> {
        let mut books = Books::default();
        // Nodes remember the version of an earlier life.
        books.version = now() as i64;
        for record in active.store().scan(TABLE) {
            let (name, record) = record?;
            let id = str::from_utf8(&name).ok().and_then(|name| name.parse().ok());
            let read = id.zip(StoredAppTokens::decode(&*record).ok());
            let (id, stored) = read.ok_or_else(|| {
                ErrorKind::Internal.because("an application's stored tokens cannot be read")
            })?;
            books.track(id, stored, now());
        }
        let (books, nodes, storing) = (Mutex::new(books), Mutex::default(), Default::default());
        let this = Arc::new(Self { active: Arc::clone(active), issuers, books, nodes, storing });
        active.spawn(Arc::clone(&this).run(active.subscribe()));
        Ok(this)
    }

    async fn run(self: Arc<Self>, mut events: Receiver<Event>) {
        let (mut ticks, mut checks, mut is_in_step) =
            (interval(TICK), interval(CHECK_INTERVAL), false);
        loop {
            tokio::select! {
                event = events.recv() => match event {
                    Ok(Event::AppAccepted(app)) => self.track(app.id),
                    Ok(Event::AppEnded(app)) => lock(&self.books).end(app.id, now() + self.grace()),
                    Ok(_) => {}
                    Err(RecvError::Lagged(_)) => is_in_step = false,
                    Err(RecvError::Closed) => return,
                },
                _ = checks.tick() => drop(self.find_ended().await),
                _ = ticks.tick() => {
                    is_in_step = is_in_step || self.catch_up().await.is_ok();
                    let due = lock(&self.books).take_due(now(), &self.active.config().security().renewal);
                    due.into_iter().for_each(|due| drop(self.active.spawn(Arc::clone(&self).carry_out(due))));
                }
            }
        }
    }

    /// Nodes need the tokens after an application's end, to put its logs away.
    fn grace(&self) -> Millis {
        let config = self.active.config();
        if settings(&config).log_aggregation {
            config.liveness.node_expiry.as_millis() as Millis
        } else {
            0
        }
    }

    /// At the start, and after missed events.
    async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let snapshot = self.active.snapshot().await?;
        snapshot
            .all_apps()
            .filter(|app| !app.record.state.is_final())
            .for_each(|app| self.track(app.record.id));
        self.find_ended().await
    }

    /// Also now and then, since a snapshot may have shown one as live whose end had already been told.
    async fn find_ended(&self) -> Result<()> {
        let snapshot = self.active.snapshot().await?;
        let tracked = lock(&self.books).live_apps();
        for id in tracked.into_iter().filter(|id| snapshot.app(*id).is_none()) {
            let has_ended = match self.active.app(id).await {
                Err(Error::Rejected(Rejected::UnknownApp(_))) => true,
                app => app?.view.record.state.is_final(),
            };
            if has_ended {
                lock(&self.books).end(id, now() + self.grace());
            }
        }
        Ok(())
    }

    fn track(self: &Arc<Self>, id: AppId) {
        let Some(app) = self.active.submitted(id).filter(|_| !lock(&self.books).has(id)) else {
            return;
        };
        let stored = tokens_of(&app.launch, &app.spec.user.name);
        // One that has ended already has had its tokens wiped.
        let expected = lock(&self.books).take_expected(id, &stored.user);
        let stored = expected.filter(|_| stored.tokens.is_empty()).unwrap_or(stored);
        if !stored.tokens.is_empty() || self.active.config().security().renewal.replace {
            lock(&self.books).track(id, stored, now());
            self.active.spawn(Arc::clone(self).store(id));
        }
    }

    /// Whatever the books have for it by then.
    async fn store(self: Arc<Self>, id: AppId) {
        let (turn, mut batch) = (self.storing.lock().await, Batch::new());
        match lock(&self.books).record_of(id) {
            Some(stored) => batch.put(TABLE, id.to_string(), stored.encode_to_vec()),
            None => batch.delete(TABLE, id.to_string()),
        }
        let _ = self.active.write(batch).await;
        drop(turn);
    }

    async fn counted<T>(&self, call: Call, outcome: BoxFuture<'_, Outcome<T>>) -> Outcome<T> {
        let outcome = outcome.await;
        lock(&self.books).calls[call as usize][usize::from(outcome.is_err())] += 1;
        outcome
    }

    async fn carry_out(self: Arc<Self>, due: Due) {
        match due {
            Due::Renew(token) => {
                let outcome = self.counted(Call::Renew, self.issuers.renew(&token)).await;
                if let Err(cause) = &outcome {
                    tracing::warn!("cannot renew a {}: {cause}", describe(&token));
                }
                lock(&self.books).renewed(&token, &outcome, now());
            }
            Due::Replace(id, user) => {
                let outcome = self.counted(Call::Replace, self.issuers.obtain(&user)).await;
                if let Err(cause) = &outcome {
                    tracing::warn!(
                        "cannot get an HDFS token for {user}, whose application is {id}: {cause}"
                    );
                }
                let is_kept = lock(&self.books).replaced(id, outcome.clone(), now());
                match outcome {
                    Ok(_) if is_kept => self.store(id).await,
                    Ok(token) => self.cancel(&token).await,
                    Err(_) => {}
                }
            }
            Due::Release(id, tokens) => {
                join_all(tokens.iter().map(|token| self.cancel(token))).await;
                self.store(id).await;
            }
        }
    }

    async fn cancel(&self, token: &AppToken) {
        for pause in CANCEL_PAUSES {
            sleep(Duration::from_secs(pause)).await;
            // Another application may have brought it meanwhile.
            if lock(&self.books).is_known_good(token, now()) {
                return;
            }
            let Err(cause) = self.counted(Call::Cancel, self.issuers.cancel(token)).await else {
                return;
            };
            tracing::warn!("cannot cancel a {}: {cause}", describe(token));
            if !matches!(cause, Failure::Unanswered(_)) {
                return;
            }
        }
    }

    /// Takes what a heartbeat says. Returns the version of the replacements, and all of them if the node has another.
    pub(crate) fn heartbeat(
        &self,
        node: &str,
        has: i64,
        gathering: impl Iterator<Item = AppId>,
    ) -> (i64, Vec<SystemCredentials>) {
        let mut books = lock(&self.books);
        gathering.for_each(|app| books.prolong(app, now() + self.grace()));
        let version = books.version;
        let spell = |(app, it): (AppId, &AppToken)| {
            let tokens = [(it.token.service.clone().into_bytes(), it.token.clone())].into();
            SystemCredentials {
                app: app.into(),
                credentials: Credentials { tokens, ..Default::default() }.to_bytes(),
            }
        };
        let lacking =
            if has == version { Vec::new() } else { books.replacements().map(spell).collect() };
        drop(books);
        let mut nodes = lock(&self.nodes);
        // Old releases do not say which they have, but a node has dealt with one reply before it calls again.
        match nodes.get_mut(node) {
            Some(known) => *known = [known[1], version],
            None => drop(nodes.insert(node.into(), [0, version])),
        }
        (version, lacking)
    }

    /// Returns how many.
    pub(crate) fn forget_departed_nodes(&self) -> usize {
        lock(&self.nodes).extract_if(|id, _| self.active.last_heartbeat(id).is_none()).count()
    }

    /// An application without a token of its own can fetch nothing from HDFS until its node has ours.
    pub(crate) async fn until_ready(&self, app: AppId, node: &str) {
        let config = self.active.config();
        let renewal = &config.security().renewal;
        let is_ready = || {
            let needed = lock(&self.books).version_needed(app, now(), renewal);
            needed.is_some_and(|needed| needed <= lock(&self.nodes).get(node).map_or(0, |it| it[0]))
        };
        let wait = async {
            while renewal.replace && renewal.file_system.is_some() && !is_ready() {
                sleep(TICK / 5).await;
            }
        };
        let _ = timeout(LAUNCH_PATIENCE, wait).await;
    }
}

impl AppTokens for Renewer {
    fn try_out<'a>(
        &'a self,
        id: AppId,
        user: &'a str,
        launch: &'a LaunchSpec,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let brought = tokens_of(launch, user);
            let mut tokens = brought.tokens.clone();
            if tokens.len() > MOST_TOKENS {
                return Err(Rejected::invalid(
                    "tokens",
                    format!("there are more than {MOST_TOKENS}"),
                )
                .into());
            }
            tokens.retain(|it| Terms::of(&it.token).is_some_and(|terms| terms.has_renewer));
            lock(&self.books).expect(id, brought, now());
            tokens.retain(|it| lock(&self.books).needs_trying(it, now()));
            let renew = async |token: &AppToken| {
                let expires = self.counted(Call::Renew, self.issuers.renew(token)).await;
                let expires = expires.map_err(|cause| {
                    // Clients and people search for Hadoop's first words.
                    ErrorKind::Invalid
                        .because(format!("Failed to renew token: the {}: {cause}", describe(token)))
                })?;
                lock(&self.books).tried_out(token, expires, now());
                Ok::<_, Error>(())
            };
            let calls: Vec<_> = tokens.iter().map(renew).collect();
            let tried = stream::iter(calls).buffer_unordered(TRIED_AT_ONCE).try_collect().await;
            tried.inspect_err(|_| drop(lock(&self.books).take_expected(id, user)))
        })
    }

    fn note(&self, app: AppId) -> Option<String> {
        lock(&self.books).note(app)
    }

    fn figures(&self) -> RenewalFigures {
        lock(&self.books).figures()
    }
}
