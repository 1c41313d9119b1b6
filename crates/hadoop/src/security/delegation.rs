//! The delegation tokens that we issue, and their keys. A change is stored before it takes effect.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use prost::Message;
use subtle::ConstantTimeEq;
use warpline_config::{DelegationConfig, TokenAlgorithm};
use warpline_core::Millis;
use warpline_service::{
    Active, Delegation, DelegationStore, Error, ErrorKind, Result, lock, now, random_bytes,
};
use warpline_store::{Batch, Table};

use super::keys::Key;
use crate::context::settings;
use crate::messages::{DelegationIdentifier, DelegationKey, MasterKey, StoredDelegation, Token};

pub(crate) const DELEGATIONS: Table = Table::new("secret-delegations");
pub(crate) const KIND: &str = "RM_DELEGATION_TOKEN";
const MOST_FOR_ONE_OWNER: usize = 50_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The key of a record.
#[derive(Clone, Copy)]
pub(crate) enum Entry {
    Key(i32),
    Token(i32),
    /// The last that was given, as four big-endian bytes. A number is never given twice.
    Sequence,
}

impl Entry {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Key(id) => format!("key/{id}"),
            Self::Token(sequence) => format!("token/{sequence}"),
            Self::Sequence => "sequence/0".into(),
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        let (kind, number) = str::from_utf8(name).ok()?.split_once('/')?;
        match (kind, number.parse().ok()?) {
            ("key", id) => Some(Self::Key(id)),
            ("token", sequence) => Some(Self::Token(sequence)),
            ("sequence", _) => Some(Self::Sequence),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Issued {
    keys: BTreeMap<i32, DelegationKey>,
    tokens: BTreeMap<i32, (DelegationIdentifier, StoredDelegation)>,
    by_owner: HashMap<String, usize>,
    sequence: i32,
}

impl Issued {
    /// `None` if the record cannot be read.
    fn apply(&mut self, name: &[u8], record: Option<&[u8]>) -> Option<()> {
        match (Entry::named(name)?, record) {
            (Entry::Key(id), Some(record)) => {
                drop(self.keys.insert(id, Message::decode(record).ok()?))
            }
            (Entry::Key(id), None) => drop(self.keys.remove(&id)),
            (Entry::Sequence, record) => {
                self.sequence = i32::from_be_bytes(record?.try_into().ok()?)
            }
            (Entry::Token(sequence), record) => {
                if let Some((old, _)) = self.tokens.remove(&sequence) {
                    *self.by_owner.get_mut(&old.owner)? -= 1;
                }
                if let Some(record) = record {
                    let stored = StoredDelegation::decode(record).ok()?;
                    let read = DelegationIdentifier::decode(&*stored.identifier).ok()?;
                    *self.by_owner.entry(read.owner.clone()).or_default() += 1;
                    self.tokens.insert(sequence, (read, stored));
                }
            }
        }
        Some(())
    }
}

pub(crate) struct Delegations {
    this: Weak<Self>,
    active: Arc<Active>,
    algorithm: TokenAlgorithm,
    issued: Mutex<Issued>,
    changing: tokio::sync::Mutex<()>,
}

fn refused(cause: &str) -> Error {
    ErrorKind::Forbidden.because(format!("the delegation token {cause}"))
}

fn unknown() -> Error {
    refused("has been cancelled, has expired, or was not issued here")
}

fn millis(time: Duration) -> Millis {
    time.as_millis() as Millis
}

impl Delegations {
    pub(crate) fn open(active: Arc<Active>) -> Result<Arc<Self>> {
        let mut issued = Issued::default();
        for record in active.store().scan(DELEGATIONS) {
            let (name, record) = record?;
            let damaged =
                || ErrorKind::Internal.because("a stored delegation token cannot be read");
            issued.apply(&name, Some(&record)).ok_or_else(damaged)?;
        }
        let (algorithm, issued) = (settings(&active.config()).token_algorithm, Mutex::new(issued));
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            active,
            algorithm,
            issued,
            changing: Default::default(),
        }))
    }

    /// The token with this identifier, and its password.
    pub(crate) fn named(&self, identifier: &[u8]) -> Result<(Delegation, Vec<u8>)> {
        let sequence = DelegationIdentifier::decode(identifier).map_err(|_| unknown())?.sequence;
        let issued = lock(&self.issued);
        let found = issued.tokens.get(&sequence).filter(|(_, it)| it.identifier == identifier);
        let (read, stored) =
            found.filter(|(_, stored)| now() < stored.expires).ok_or_else(unknown)?;
        let key = issued.keys.get(&read.key_id).ok_or_else(unknown)?;
        let password = Key::new(key.key.clone(), self.algorithm).sign(identifier);
        let token = Token {
            identifier: identifier.into(),
            password,
            kind: KIND.into(),
            service: String::new(),
        };
        let DelegationIdentifier { owner, renewer, real_user, max_date, .. } = read.clone();
        let (text, expires) = (token.to_text(), stored.expires);
        Ok((
            Delegation { text, owner, renewer, real_user, sequence, expires, max_date },
            token.password,
        ))
    }

    /// In a task of its own, so that a caller who hangs up cannot leave the store and the memory apart.
    async fn change<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&Issued, &DelegationConfig, &mut Batch) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.this.upgrade().expect("it is being called");
        let change = async move {
            let (_turn, mut batch) = (this.changing.lock().await, Batch::new());
            let config = this.active.config();
            let outcome = decide(&lock(&this.issued), &config.security().delegation, &mut batch)?;
            if !batch.is_empty() {
                this.active.write(batch.clone()).await?;
            }
            let mut issued = lock(&this.issued);
            for (name, record) in batch.changes_to(DELEGATIONS) {
                issued.apply(name, record);
            }
            Ok(outcome)
        };
        self.active.spawn(change).await.ok().flatten().unwrap_or(Err(Error::Stopped))
    }

    pub(crate) async fn sweep_from_now_on(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let _ = self.sweep(now()).await;
        }
    }

    /// Forgets the tokens and the keys that have expired. The last key stays, so that ids go on from it.
    pub(crate) async fn sweep(&self, now: Millis) -> Result<()> {
        self.change(move |issued, _, batch| {
            let tokens = issued.tokens.iter().filter(|(_, (_, stored))| stored.expires <= now);
            let keys = issued.keys.iter().rev().skip(1).filter(|(_, key)| key.expires <= now);
            for entry in
                tokens.map(|it| Entry::Token(*it.0)).chain(keys.map(|it| Entry::Key(*it.0)))
            {
                batch.delete(DELEGATIONS, entry.name());
            }
            Ok(())
        })
        .await
    }
}

impl DelegationStore for Delegations {
    fn find(&self, text: &str) -> Result<Delegation> {
        let shown = Token::from_text(text).ok_or_else(|| refused("cannot be read"))?;
        let (token, password) = self.named(&shown.identifier)?;
        if password.ct_eq(&shown.password).into() { Ok(token) } else { Err(unknown()) }
    }

    fn issue(
        &self,
        owner: String,
        renewer: String,
        real_user: String,
    ) -> BoxFuture<'_, Result<Delegation>> {
        let decide = move |issued: &Issued, config: &DelegationConfig, batch: &mut Batch| {
            if issued.by_owner.get(&owner).is_some_and(|count| *count >= MOST_FOR_ONE_OWNER) {
                let cause = format!(
                    "{owner} has {MOST_FOR_ONE_OWNER} delegation tokens, which is the limit"
                );
                return Err(ErrorKind::Conflict.because(cause));
            }
            let (now, newest) = (now(), issued.keys.last_key_value());
            let max_date = now + millis(config.max_life);
            // A key signs for as long as it will outlive what it signs.
            let key_id = newest.filter(|(_, key)| key.expires >= max_date).map_or_else(
                || {
                    let id = newest.map_or(1, |(id, _)| id.wrapping_add(1));
                    let (key, expires) = (
                        MasterKey { id, secret: random_bytes(32) },
                        max_date + millis(config.key_interval),
                    );
                    batch.put(
                        DELEGATIONS,
                        Entry::Key(id).name(),
                        DelegationKey { key, expires }.encode_to_vec(),
                    );
                    id
                },
                |(id, _)| *id,
            );
            let sequence = issued.sequence.wrapping_add(1);
            let identifier = DelegationIdentifier {
                owner,
                renewer,
                real_user,
                issued: now,
                max_date,
                sequence,
                key_id,
            };
            let expires = max_date.min(now + millis(config.renew_interval));
            let stored = StoredDelegation { identifier: identifier.encode_to_vec(), expires };
            batch.put(DELEGATIONS, Entry::Token(sequence).name(), stored.encode_to_vec());
            batch.put(DELEGATIONS, Entry::Sequence.name(), sequence.to_be_bytes());
            Ok(stored.identifier)
        };
        Box::pin(async { Ok(self.named(&self.change(decide).await?)?.0) })
    }

    fn renew(&self, sequence: i32) -> BoxFuture<'_, Result<Millis>> {
        Box::pin(self.change(move |issued, config, batch| {
            let (read, stored) = issued.tokens.get(&sequence).ok_or_else(unknown)?;
            let expires = read.max_date.min(now() + millis(config.renew_interval));
            let renewed = StoredDelegation { expires, ..stored.clone() };
            batch.put(DELEGATIONS, Entry::Token(sequence).name(), renewed.encode_to_vec());
            Ok(expires)
        }))
    }

    fn cancel(&self, sequence: i32) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.change(move |_, _, batch| {
            batch.delete(DELEGATIONS, Entry::Token(sequence).name());
            Ok(())
        }))
    }
}
