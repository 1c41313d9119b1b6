//! The keys that sign tokens. They are stored, so that tokens outlive a restart, and replaced daily.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use warpline_core::Millis;
use warpline_engine::{Engine, EngineError, now};
use warpline_store::{Batch, Field, Garbled, Reader, Table, Writer, encode, records};

use super::random_bytes;
use crate::messages::MasterKey;

const TABLE: Table = Table::new("hadoop");
const RECORD: &str = "keys";

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) wire: MasterKey,
    signer: Hmac<Sha1>,
}

impl Key {
    fn new(wire: MasterKey) -> Self {
        Self { signer: Hmac::new_from_slice(&wire.secret).expect("any length will do"), wire }
    }

    pub(crate) fn id(&self) -> i32 {
        self.wire.id
    }

    pub(super) fn sign(&self, identifier: &[u8]) -> [u8; 20] {
        self.signer.clone().chain_update(identifier).finalize().into_bytes().into()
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
}

impl Ring {
    fn new(now: Millis, schedule: Schedule) -> Self {
        // A random first id: nodes may remember the ids of the manager that we replace.
        let id = i32::from_be_bytes(random_bytes(4).try_into().expect("four bytes"));
        let current = Key::new(MasterKey { id, secret: random_bytes(schedule.key_bytes) });
        Self { current, next: None, made: now }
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
                let id = self.current.id().wrapping_add(1);
                self.next =
                    Some(Key::new(MasterKey { id, secret: random_bytes(schedule.key_bytes) }));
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

records! { ();
    Keys { 1 container, 2 node, 3 master }
    Ring { 1 current, 2 next, 3 made }
    MasterKey { 1 id, 2 secret }
}

impl Field<()> for Key {
    fn write(&self, tag: u32, out: &mut Writer<'_, ()>) {
        self.wire.write(tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, ()>) -> Result<Self, Garbled> {
        MasterKey::read(tag, input).map(Self::new)
    }
}

pub(crate) struct KeyStore {
    engine: Engine,
    keys: ArcSwap<Keys>,
}

impl KeyStore {
    pub(crate) async fn open(engine: Engine) -> Result<Self, EngineError> {
        let keys = match engine.store().get(TABLE, RECORD)? {
            Some(record) => engine.store().decode(&record, &())?,
            None => {
                let [container, node, master] =
                    schedules(&engine).map(|schedule| Ring::new(now(), schedule));
                let keys = Keys { container, node, master };
                store(&engine, &keys).await?;
                keys
            }
        };
        Ok(Self { engine, keys: ArcSwap::from_pointee(keys) })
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
        for (ring, schedule) in rings.into_iter().zip(schedules(&self.engine)) {
            changed |= ring.advance(now, started, schedule);
        }
        if changed && store(&self.engine, &keys).await.is_ok() {
            self.keys.store(Arc::new(keys));
        }
    }
}

async fn store(engine: &Engine, keys: &Keys) -> Result<(), EngineError> {
    let mut batch = Batch::new();
    batch.put(TABLE, RECORD, encode(keys, &()));
    engine.write(batch).await
}

/// For container, node and master keys. Whoever is silent for longer than the overlap has been given up already.
fn schedules(engine: &Engine) -> [Schedule; 3] {
    let config = engine.config();
    let hadoop = crate::context::settings(&config);
    let schedule = |interval: Duration, expiry: Millis| {
        let interval = interval.as_millis() as Millis;
        let key_bytes = hadoop.token_key_bits.div_ceil(8).clamp(8, 1024) as usize;
        Schedule { interval, overlap: (expiry.saturating_mul(3) / 2).min(interval / 2), key_bytes }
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

    const SCHEDULE: Schedule = Schedule { interval: 1000, overlap: 100, key_bytes: 8 };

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

    #[test]
    fn a_restart_keeps_the_keys_and_downtime_does_not_expire_them() {
        let mut master = Ring::new(0, SCHEDULE);
        master.advance(1000, 0, SCHEDULE);
        let keys = Keys { container: Ring::new(0, SCHEDULE), node: Ring::new(0, SCHEDULE), master };
        let mut read: Keys = warpline_store::decode(&encode(&keys, &()), &()).unwrap();
        assert!(!read.master.advance(9050, 9000, SCHEDULE));
        assert_eq!(read.master.current.sign(b"id"), keys.master.current.sign(b"id"));
        assert_eq!(read.master.newest().sign(b"id"), keys.master.newest().sign(b"id"));
        assert_eq!(read.node.current.wire, keys.node.current.wire);
    }
}
