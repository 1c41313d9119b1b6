//! Which tokens are kept alive for which applications, and what is due. It has no clock and makes no call.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use warpline_config::RenewalConfig;
use warpline_core::{AppId, Millis};
use warpline_service::RenewalFigures;

use super::brought::{Kind, Terms};
use super::issuers::{Failure, Outcome};
use crate::messages::{AppToken, StoredAppTokens};

/// For how long a submission's tokens wait for its application.
const EXPECTED_FOR: Millis = 120_000;
const FIRST_PAUSE: Millis = 1000;
const LONGEST_PAUSE: Millis = 300_000;

/// With the password, so that a forgery shares nothing with the real one.
type TokenKey = (Vec<u8>, Vec<u8>);

fn key_of(it: &AppToken) -> TokenKey {
    (it.token.identifier.clone(), it.token.password.clone())
}

/// When a call is next made. It is `None` while one is under way, and when there is none to make.
#[derive(Default)]
struct Timer {
    due: Option<Millis>,
    failure: Option<String>,
    pause: Millis,
}

impl Timer {
    fn at(due: Option<Millis>) -> Self {
        Self { due, ..Self::default() }
    }

    fn fire(&mut self, now: Millis) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    fn fail(&mut self, now: Millis, cause: &Failure) {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        (self.due, self.failure) = (Some(now + self.pause), Some(cause.to_string()));
    }
}

struct Kept {
    token: Arc<AppToken>,
    terms: Terms,
    apps: BTreeSet<AppId>,
    /// One application that asks to keep it is enough: it has passed the token on.
    cancel_at_end: bool,
    expires: Option<Millis>,
    is_dead: bool,
    renewal: Timer,
}

struct App {
    stored: StoredAppTokens,
    /// Set once it has ended.
    release_at: Option<Millis>,
    /// The earliest time for a replacement, should one be needed.
    replacement: Timer,
    /// The version of the nodes' credentials that first had its latest replacement.
    version: i64,
}

pub(super) enum Due {
    Renew(Arc<AppToken>),
    Replace(AppId, String),
    /// With the tokens to cancel.
    Release(AppId, Vec<Arc<AppToken>>),
}

#[derive(Default)]
pub(super) struct Books {
    tokens: HashMap<TokenKey, Kept>,
    apps: BTreeMap<AppId, App>,
    /// What submissions on their way have brought, and until when it waits. Anybody may name any id, hence the user.
    expected: HashMap<(AppId, String), (StoredAppTokens, Millis)>,
    /// Changes whenever the replacements do.
    pub(super) version: i64,
    pub(super) calls: [[u64; 2]; 3],
}

impl Books {
    pub(super) fn has(&self, app: AppId) -> bool {
        self.apps.contains_key(&app)
    }

    pub(super) fn record_of(&self, app: AppId) -> Option<&StoredAppTokens> {
        self.apps.get(&app).map(|app| &app.stored)
    }

    pub(super) fn is_known_good(&self, token: &AppToken, now: Millis) -> bool {
        self.tokens.get(&key_of(token)).is_some_and(|it| !it.is_dead && it.expires > Some(now))
    }

    /// What one issuer said of these bytes counts at no other, where they may stand for somebody else's token.
    pub(super) fn needs_trying(&self, token: &AppToken, now: Millis) -> bool {
        !self.is_known_good(token, now) || *self.tokens[&key_of(token)].token != *token
    }

    /// Those that are not known to have ended.
    pub(super) fn live_apps(&self) -> Vec<AppId> {
        self.apps.iter().filter(|(_, app)| app.release_at.is_none()).map(|(id, _)| *id).collect()
    }

    fn keep(&mut self, token: &AppToken, now: Millis) -> Option<&mut Kept> {
        let terms = Terms::of(&token.token)?;
        Some(self.tokens.entry(key_of(token)).or_insert_with(|| Kept {
            token: Arc::new(token.clone()),
            renewal: Timer::at(terms.has_renewer.then_some(now)),
            terms,
            apps: BTreeSet::new(),
            cancel_at_end: true,
            expires: None,
            is_dead: false,
        }))
    }

    /// Notes the renewal of a token whose application is not accepted yet.
    pub(super) fn tried_out(&mut self, token: &AppToken, expires: Option<Millis>, now: Millis) {
        self.keep(token, now);
        self.renewed(token, &Ok(expires), now);
    }

    /// None of its tokens is forgotten or cancelled meanwhile.
    pub(super) fn expect(&mut self, id: AppId, brought: StoredAppTokens, now: Millis) {
        self.expected.insert((id, brought.user.clone()), (brought, now + EXPECTED_FOR));
    }

    pub(super) fn take_expected(&mut self, id: AppId, user: &str) -> Option<StoredAppTokens> {
        self.expected.remove(&(id, user.into())).map(|(brought, _)| brought)
    }

    pub(super) fn track(&mut self, id: AppId, stored: StoredAppTokens, now: Millis) {
        let own = stored.tokens.iter().map(|token| (token, stored.cancel_at_end));
        for (token, cancel_at_end) in
            own.chain(stored.replacements.iter().map(|token| (token, true)))
        {
            if let Some(kept) = self.keep(token, now) {
                kept.apps.insert(id);
                kept.cancel_at_end &= cancel_at_end;
            }
        }
        self.version += i64::from(!stored.replacements.is_empty());
        let (replacement, version) = (Timer::at(Some(now)), self.version);
        self.apps.insert(id, App { stored, release_at: None, replacement, version });
    }

    pub(super) fn end(&mut self, id: AppId, release_at: Millis) {
        self.apps.entry(id).and_modify(|app| app.release_at = app.release_at.max(Some(release_at)));
    }

    /// For an application that has ended, and whose logs a node is still gathering.
    pub(super) fn prolong(&mut self, id: AppId, release_at: Millis) {
        if self.apps.get(&id).is_some_and(|app| app.release_at.is_some()) {
            self.end(id, release_at);
        }
    }

    pub(super) fn take_due(&mut self, now: Millis, config: &RenewalConfig) -> Vec<Due> {
        let is_over = |app: &App| app.release_at.is_some_and(|at| at <= now) && !self.shields(app);
        let over = self.apps.iter().filter(|(_, app)| is_over(app)).map(|(id, _)| *id);
        let over: Vec<_> = over.collect();
        let over: Vec<_> = over.iter().filter_map(|id| self.apps.remove_entry(id)).collect();
        self.expected.retain(|_, (_, until)| now < *until);
        let expected: HashSet<_> =
            self.expected.values().flat_map(|(brought, _)| &brought.tokens).map(key_of).collect();
        let release = |(id, app): (_, App)| self.release(id, &app.stored, &expected, now, config);
        let mut due: Vec<_> = over.into_iter().map(release).collect();
        self.tokens.retain(|key, kept| !kept.apps.is_empty() || expected.contains(key));
        for kept in self.tokens.values_mut().filter(|kept| !kept.apps.is_empty()) {
            due.extend(kept.renewal.fire(now).then(|| Due::Renew(Arc::clone(&kept.token))));
        }
        if config.replace && config.file_system.is_some() {
            for (id, app) in self.apps.iter_mut().filter(|(_, app)| app.release_at.is_none()) {
                if replacement_time(&self.tokens, &app.stored, config) <= now
                    && app.replacement.fire(now)
                {
                    due.push(Due::Replace(*id, app.stored.user.clone()));
                }
            }
        }
        due
    }

    /// Whether it asked to keep a token that another would cancel. Only its record says so after a restart.
    fn shields(&self, app: &App) -> bool {
        let kept = app.stored.tokens.iter().filter_map(|token| self.tokens.get(&key_of(token)));
        let mut holders = kept.flat_map(|kept| &kept.apps).filter_map(|id| self.apps.get(id));
        !app.stored.cancel_at_end && holders.any(|other| other.stored.cancel_at_end)
    }

    fn release(
        &mut self,
        id: AppId,
        stored: &StoredAppTokens,
        expected: &HashSet<TokenKey>,
        now: Millis,
        config: &RenewalConfig,
    ) -> Due {
        self.version += i64::from(!stored.replacements.is_empty());
        let tokens = stored.tokens.iter().chain(&stored.replacements);
        let last_used = tokens.map(key_of).filter_map(|key| {
            let apps = &mut self.tokens.get_mut(&key)?.apps;
            apps.remove(&id);
            (apps.is_empty() && !expected.contains(&key)).then(|| self.tokens.remove(&key))?
        });
        let to_cancel = last_used.filter(|kept| {
            let is_alive = !kept.is_dead && now < kept.expires.unwrap_or(kept.terms.max_date);
            is_alive && kept.terms.has_renewer && (kept.cancel_at_end || config.always_cancel)
        });
        Due::Release(id, to_cancel.map(|kept| kept.token).collect())
    }

    pub(super) fn renewed(
        &mut self,
        token: &AppToken,
        outcome: &Outcome<Option<Millis>>,
        now: Millis,
    ) {
        let Some(kept) = self.tokens.get_mut(&key_of(token)) else { return };
        match outcome {
            Ok(expires) => {
                // At nine tenths of the time left, unless it can be prolonged no further.
                let next =
                    |at: Millis| now + (at.saturating_sub(now) / 10 * 9).max(FIRST_PAUSE / 2);
                kept.renewal = Timer::at(expires.filter(|at| *at < kept.terms.max_date).map(next));
                kept.expires = *expires;
            }
            Err(failure) => {
                kept.renewal.fail(now, failure);
                let end = kept.expires.unwrap_or(kept.terms.max_date);
                kept.is_dead = matches!(failure, Failure::Dead(_)) || end <= now;
                // The pause must not run past the last chance.
                let last_try = (now + end.saturating_sub(now) / 2).max(now + FIRST_PAUSE / 2);
                kept.renewal.due = kept.renewal.due.min(Some(last_try)).filter(|_| !kept.is_dead);
            }
        }
    }

    /// Returns whether there is a token, and an application that has a use for it.
    pub(super) fn replaced(&mut self, id: AppId, outcome: Outcome<AppToken>, now: Millis) -> bool {
        let token = match outcome {
            Ok(token) => token,
            Err(failure) => {
                self.apps.entry(id).and_modify(|app| app.replacement.fail(now, &failure));
                return false;
            }
        };
        let Some(App { mut stored, release_at, .. }) = self.apps.remove(&id) else { return false };
        let is_spent =
            |it: &mut AppToken| Terms::of(&it.token).is_none_or(|terms| terms.max_date <= now);
        for spent in stored.replacements.extract_if(.., is_spent) {
            self.tokens.entry(key_of(&spent)).and_modify(|kept| _ = kept.apps.remove(&id));
        }
        stored.replacements.push(token);
        self.track(id, stored, now);
        let replacement = Timer::at(Some(now + FIRST_PAUSE));
        self.apps
            .entry(id)
            .and_modify(|app| (app.release_at, app.replacement) = (release_at, replacement));
        true
    }

    /// The newest of each application that has any.
    pub(super) fn replacements(&self) -> impl Iterator<Item = (AppId, &AppToken)> {
        self.apps.iter().filter_map(|(id, app)| Some((*id, app.stored.replacements.last()?)))
    }

    /// The version that a node must have before it starts anything of an application's. `None` while its first token is being got.
    pub(super) fn version_needed(
        &self,
        id: AppId,
        now: Millis,
        config: &RenewalConfig,
    ) -> Option<i64> {
        let app = self.apps.get(&id)?;
        match app.stored.replacements.is_empty() {
            false => Some(app.version),
            true if app.replacement.failure.is_some() => Some(0),
            true => (replacement_time(&self.tokens, &app.stored, config) > now).then_some(0),
        }
    }

    pub(super) fn note(&self, id: AppId) -> Option<String> {
        let app = self.apps.get(&id).filter(|app| app.release_at.is_none())?;
        let all = app.stored.tokens.iter().chain(app.stored.replacements.last());
        let kept: Vec<_> = all.filter_map(|token| self.tokens.get(&key_of(token))).collect();
        let time =
            |at: Millis| jiff::Timestamp::from_second((at / 1000) as i64).unwrap_or_default();
        let mut sentences = Vec::new();
        for Kept { token, renewal, is_dead, .. } in &kept {
            let (what, end) = (
                super::describe(token),
                if *is_dead { "has been given up" } else { "is tried again" },
            );
            sentences.extend(
                renewal
                    .failure
                    .iter()
                    .map(|cause| format!("Its {what} could not be renewed, and {end}: {cause}.")),
            );
        }
        sentences.extend(
            app.replacement
                .failure
                .iter()
                .map(|cause| format!("No new HDFS token could be got for it: {cause}.")),
        );
        let next = kept.iter().filter_map(|it| it.renewal.due).min();
        sentences.extend(next.map(|at| format!("Its tokens are next renewed at {}.", time(at))));
        let at_their_end = kept.iter().filter(|it| it.expires >= Some(it.terms.max_date));
        let end = at_their_end
            .filter(|it| it.terms.kind != Kind::Hdfs || app.stored.replacements.is_empty());
        let end = end.map(|it| (it.terms.max_date, &it.token)).min_by_key(|it| it.0);
        sentences.extend(end.map(|(at, token)| {
            format!("Its {} ends for good at {}.", super::describe(token), time(at))
        }));
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    pub(super) fn figures(&self) -> RenewalFigures {
        let kept = || self.tokens.values().filter(|kept| !kept.apps.is_empty());
        let timers =
            kept().map(|kept| &kept.renewal).chain(self.apps.values().map(|app| &app.replacement));
        RenewalFigures {
            kept: kept().count() as u64,
            failing: timers.filter(|timer| timer.failure.is_some()).count() as u64,
            next: kept().filter_map(|kept| kept.renewal.due).min(),
            calls: self.calls,
        }
    }
}

/// When an application needs a new HDFS token: at once if it has none that lives, and otherwise shortly
/// before the first ends, though not in the first half of its life.
fn replacement_time(
    tokens: &HashMap<TokenKey, Kept>,
    app: &StoredAppTokens,
    config: &RenewalConfig,
) -> Millis {
    let current = app.replacements.last().map_or(&*app.tokens, std::slice::from_ref);
    let current = current.iter().filter_map(|token| tokens.get(&key_of(token)));
    let time = |Kept { terms, is_dead, .. }: &Kept| {
        let margin = (config.replace_before.as_millis() as Millis)
            .min(terms.max_date.saturating_sub(terms.issued) / 2);
        if *is_dead { 0 } else { terms.max_date - margin }
    };
    current.filter(|kept| kept.terms.kind == Kind::Hdfs).map(time).min().unwrap_or(0)
}
