//! The keys by which a master knows its clients. Each attempt's is derived from one secret, unless Hadoop's manager made it.

use std::collections::HashMap;

use prost::Message;
use warpline_config::TokenAlgorithm;
use warpline_core::AttemptId;
use warpline_service::random_bytes;
use warpline_store::{Batch, Store, StoreError, Table};

use super::keys::Key;
use crate::messages::{ClientTokenIdentifier, MasterKey, Token};

const TABLE: Table = Table::new("secret-client-keys");
/// The other records are named after attempts.
const SECRET: &str = "secret";

pub(crate) struct ClientKeys {
    secret: Key,
    taken_over: HashMap<Vec<u8>, Vec<u8>>,
    algorithm: TokenAlgorithm,
}

impl ClientKeys {
    /// With what must be stored before any of them is handed out.
    pub(crate) fn load(
        store: &Store,
        algorithm: TokenAlgorithm,
    ) -> Result<(Self, Batch), StoreError> {
        let mut taken_over = store.scan(TABLE).collect::<Result<HashMap<_, _>, _>>()?;
        let mut records = Batch::new();
        let secret = taken_over.remove(SECRET.as_bytes()).unwrap_or_else(|| {
            let secret = random_bytes(32);
            records.put(TABLE, SECRET, secret.clone());
            secret
        });
        let secret = Key::new(MasterKey { id: 0, secret }, TokenAlgorithm::HmacSha256);
        Ok((Self { secret, taken_over, algorithm }, records))
    }

    /// In the place of those from an earlier takeover.
    pub(crate) fn take_over(
        theirs: Vec<(AttemptId, Vec<u8>)>,
        store: &Store,
        records: &mut Batch,
    ) -> Result<(), StoreError> {
        for record in store.scan(TABLE) {
            Some(record?.0)
                .filter(|name| name != SECRET.as_bytes())
                .into_iter()
                .for_each(|name| records.delete(TABLE, name));
        }
        theirs.into_iter().for_each(|(attempt, key)| records.put(TABLE, attempt.to_string(), key));
        Ok(())
    }

    pub(crate) fn of(&self, attempt: AttemptId) -> Vec<u8> {
        let name = attempt.to_string().into_bytes();
        self.taken_over.get(&name).cloned().unwrap_or_else(|| self.secret.sign(&name))
    }

    pub(crate) fn token(&self, attempt: AttemptId, client: &str) -> Token {
        let key = Key::new(MasterKey { id: 0, secret: self.of(attempt) }, self.algorithm);
        let identifier = ClientTokenIdentifier { attempt: attempt.into(), client: client.into() }
            .encode_to_vec();
        Token {
            password: key.sign(&identifier),
            identifier,
            kind: "YARN_CLIENT_TOKEN".into(),
            service: String::new(),
        }
    }
}
