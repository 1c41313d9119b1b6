//! The keys that sign tokens. They are stored, so that tokens outlive a restart, and replaced daily.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use warpline_config::{Config, TokenAlgorithm};
use warpline_core::Millis;
use warpline_service::{Active, Error, now, random_bytes};
use warpline_store::{Batch, Field, Garbled, Reader, Table, Writer, encode, records};

use crate::context::settings;
use crate::messages::MasterKey;

pub(crate) const TABLE: Table = Table::new("hadoop");
const RECORD: &str = "keys";

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) wire: MasterKey,
    signer: Signer,
}

#[derive(Clone)]
enum Signer {
    Sha1(Hmac<Sha1>),
    Sha256(Hmac<Sha256>),
    Sha512(Hmac<Sha512>),
}

impl Key {
    pub(super) fn new(wire: MasterKey, algorithm: TokenAlgorithm) -> Self {
        let signer = match algorithm {
            TokenAlgorithm::HmacSha1 => Hmac::new_from_slice(&wire.secret).map(Signer::Sha1),
            TokenAlgorithm::HmacSha256 => Hmac::new_from_slice(&wire.secret).map(Signer::Sha256),
            TokenAlgorithm::HmacSha512 => Hmac::new_from_slice(&wire.secret).map(Signer::Sha512),
        };
        Self { signer: signer.expect("any length will do"), wire }
    }

    pub(crate) fn id(&self) -> i32 {
        self.wire.id
    }

    pub(super) fn sign(&self, identifier: &[u8]) -> Vec<u8> {
        let mut password = Vec::new();
        self.sign_into(identifier, &mut password);
        password
    }

    /// Overwrites `password`.
    pub(super) fn sign_into(&self, identifier: &[u8], password: &mut Vec<u8>) {
        fn with(mac: &(impl Mac + Clone), identifier: &[u8], password: &mut Vec<u8>) {
            mac.clone().chain_update(identifier).finalize().into_bytes()[..].clone_into(password);
        }
        match &self.signer {
            Signer::Sha1(mac) => with(mac, identifier, password),
            Signer::Sha256(mac) => with(mac, identifier, password),
            Signer::Sha512(mac) => with(mac, identifier, password),
        }
    }
}

/// The key in use and, while it is being handed round, its successor.
#[derive(Clone)]
pub(crate) struct Ring {
    pub(crate) current: Key,
    next: Option<Key>,
    /// When the newest key was made.
    made: Millis,
}

/// How often a key is replaced, and how long its successor is handed round first.
#[derive(Clone, Copy)]
struct Schedule {
    interval: Millis,
    overlap: Millis,
    key_bytes: usize,
    algorithm: TokenAlgorithm,
}

impl Schedule {
    fn new_key(self, id: i32) -> Key {
        Key::new(MasterKey { id, secret: random_bytes(self.key_bytes) }, self.algorithm)
    }
}

impl Ring {
    fn new(now: Millis, schedule: Schedule) -> Self {
        // A random first id: nodes may remember the ids of the manager that we replace.
        let id = i32::from_be_bytes(random_bytes(4).try_into().expect("four bytes"));
        Self { current: schedule.new_key(id), next: None, made: now }
    }

    pub(crate) fn newest(&self) -> &Key {
        self.next.as_ref().unwrap_or(&self.current)
    }

    pub(super) fn find(&self, id: i32) -> Option<&Key> {
        [&self.current, self.newest()].into_iter().find(|key| key.id() == id)
    }

    /// Whether anything changed. The overlap counts only time since `started`, when we could hand keys out.
    fn advance(&mut self, now: Millis, started: Millis, schedule: Schedule) -> bool {
        match self.next.take_if(|_| now.saturating_sub(self.made.max(started)) >= schedule.overlap)
        {
            Some(next) => self.current = next,
            None if self.next.is_none() && now.saturating_sub(self.made) >= schedule.interval => {
                self.next = Some(schedule.new_key(self.current.id().wrapping_add(1)));
                self.made = now;
            }
            None => return false,
        }
        true
    }
}

#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) container: Ring,
    pub(crate) node: Ring,
    pub(crate) master: Ring,
}

impl Keys {
    fn new(config: &Config) -> Self {
        let schedules = schedules(config, settings(config).token_algorithm);
        let [container, node, master] = schedules.map(|schedule| Ring::new(now(), schedule));
        Self { container, node, master }
    }
}

/// The keys of masters' tokens as Hadoop's manager stores them. It keeps no others, as nodes take new ones.
pub(crate) mod master_keys {
    use warpline_store::{Store, StoreError};

    use super::*;
    use crate::messages::StoredKeys;

    pub(crate) fn take_over(theirs: Option<StoredKeys>, config: &Config, records: &mut Batch) {
        let (mut keys, algorithm) = (Keys::new(config), settings(config).token_algorithm);
        if let Some(StoredKeys { current: Some(current), next }) = theirs {
            keys.master.current = Key::new(current, algorithm);
            keys.master.next = next.map(|next| Key::new(next, algorithm));
        }
        records.put(TABLE, RECORD, encode(&keys, &algorithm));
    }

    pub(crate) fn stored(
        store: &Store,
        algorithm: TokenAlgorithm,
    ) -> Result<Option<StoredKeys>, StoreError> {
        store.get(TABLE, RECORD)?.map(|record| read(store, &record, algorithm)).transpose()
    }

    pub(crate) fn changed(
        commit: &Batch,
        store: &Store,
        algorithm: TokenAlgorithm,
    ) -> Result<Option<StoredKeys>, StoreError> {
        let change = commit.changes_to(TABLE).find(|(key, _)| *key == RECORD.as_bytes());
        change
            .and_then(|(_, record)| record)
            .map(|record| read(store, record, algorithm))
            .transpose()
    }

    fn read(
        store: &Store,
        record: &[u8],
        algorithm: TokenAlgorithm,
    ) -> Result<StoredKeys, StoreError> {
        let Keys { master, .. } = store.decode(record, &algorithm)?;
        Ok(StoredKeys { current: Some(master.current.wire), next: master.next.map(|key| key.wire) })
    }
}

records! { TokenAlgorithm;
    Keys { 1 container, 2 node, 3 master }
    Ring { 1 current, 2 next, 3 made }
    MasterKey { 1 id, 2 secret }
}

impl Field<TokenAlgorithm> for Key {
    fn write(&self, tag: u32, out: &mut Writer<'_, TokenAlgorithm>) {
        self.wire.write(tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, TokenAlgorithm>) -> Result<Self, Garbled> {
        Ok(Self::new(MasterKey::read(tag, input)?, *input.context))
    }
}

pub(crate) struct KeyStore {
    active: Arc<Active>,
    keys: ArcSwap<Keys>,
    /// That of the start: the nodes too change theirs only when they restart.
    algorithm: TokenAlgorithm,
}

impl KeyStore {
    pub(crate) async fn open(active: Arc<Active>) -> Result<Self, Error> {
        let algorithm = settings(&active.config()).token_algorithm;
        let keys = match active.store().get(TABLE, RECORD)? {
            Some(record) => active.store().decode(&record, &algorithm)?,
            None => {
                let keys = Keys::new(&active.config());
                store(&active, &keys, algorithm).await?;
                keys
            }
        };
        Ok(Self { active, keys: ArcSwap::from_pointee(keys), algorithm })
    }

    pub(crate) fn get(&self) -> arc_swap::Guard<Arc<Keys>> {
        self.keys.load()
    }

    /// Replaces keys when their time comes. None is used before it is on disk.
    pub(crate) async fn roll(&self) {
        let started = now();
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            self.advance(now(), started).await;
        }
    }

    pub(crate) async fn advance(&self, now: Millis, started: Millis) {
        let mut keys = Keys::clone(&self.get());
        let rings = [&mut keys.container, &mut keys.node, &mut keys.master];
        let mut changed = false;
        for (ring, schedule) in
            rings.into_iter().zip(schedules(&self.active.config(), self.algorithm))
        {
            changed |= ring.advance(now, started, schedule);
        }
        if changed && store(&self.active, &keys, self.algorithm).await.is_ok() {
            self.keys.store(Arc::new(keys));
        }
    }
}

async fn store(active: &Arc<Active>, keys: &Keys, algorithm: TokenAlgorithm) -> Result<(), Error> {
    let mut batch = Batch::new();
    batch.put(TABLE, RECORD, encode(keys, &algorithm));
    active.write(batch).await
}

/// For container, node and master keys. Whoever is silent for longer than the overlap has been given up already.
fn schedules(config: &Config, algorithm: TokenAlgorithm) -> [Schedule; 3] {
    let hadoop = settings(config);
    let schedule = |interval: Duration, expiry: Millis| {
        let interval = interval.as_millis() as Millis;
        let key_bytes = hadoop.token_key_bits.div_ceil(8).clamp(8, 1024) as usize;
        Schedule {
            interval,
            overlap: (expiry.saturating_mul(3) / 2).min(interval / 2),
            key_bytes,
            algorithm,
        }
    };
    let for_nodes =
        schedule(hadoop.key_roll_interval, config.liveness.node_expiry.as_millis() as Millis);
    [
        for_nodes,
        for_nodes,
        schedule(hadoop.master_key_roll_interval, config.cluster.settings.master_expiry),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEDULE: Schedule = Schedule {
        interval: 1000,
        overlap: 100,
        key_bytes: 8,
        algorithm: TokenAlgorithm::HmacSha256,
    };

    #[test]
    fn a_new_key_is_handed_round_before_the_old_one_expires() {
        let mut ring = Ring::new(0, SCHEDULE);
        let old = ring.current.id();
        assert!(!ring.advance(999, 0, SCHEDULE));
        assert!(ring.advance(1000, 0, SCHEDULE));
        let new = ring.newest().id();
        assert!(!ring.advance(1099, 0, SCHEDULE));
        assert!(new != old && ring.current.id() == old && ring.find(new).is_some());
        assert!(ring.advance(1100, 0, SCHEDULE));
        assert!(ring.current.id() == new && ring.find(old).is_none());
    }

    /// The second case of RFC 2202 and of RFC 4231.
    #[test]
    fn a_key_signs_by_the_configured_algorithm() {
        for (algorithm, start, length) in [
            (TokenAlgorithm::HmacSha1, [0xef, 0xfc, 0xdf, 0x6a], 20),
            (TokenAlgorithm::HmacSha256, [0x5b, 0xdc, 0xc1, 0x46], 32),
            (TokenAlgorithm::HmacSha512, [0x16, 0x4b, 0x7a, 0x7b], 64),
        ] {
            let key = Key::new(MasterKey { id: 1, secret: b"Jefe".into() }, algorithm);
            let password = key.sign(b"what do ya want for nothing?");
            assert_eq!((&password[..4], password.len()), (&start[..], length));
        }
    }

    #[test]
    fn a_restart_keeps_the_keys_and_downtime_does_not_expire_them() {
        let mut master = Ring::new(0, SCHEDULE);
        master.advance(1000, 0, SCHEDULE);
        let keys = Keys { container: Ring::new(0, SCHEDULE), node: Ring::new(0, SCHEDULE), master };
        let mut read: Keys =
            warpline_store::decode(&encode(&keys, &SCHEDULE.algorithm), &SCHEDULE.algorithm)
                .unwrap();
        assert!(!read.master.advance(9050, 9000, SCHEDULE));
        assert_eq!(read.master.current.sign(b"id"), keys.master.current.sign(b"id"));
        assert_eq!(read.master.newest().sign(b"id"), keys.master.newest().sign(b"id"));
        assert_eq!(read.node.current.wire, keys.node.current.wire);
    }
}
