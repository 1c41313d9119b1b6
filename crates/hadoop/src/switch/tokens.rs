//! Delegation tokens and their keys, between Hadoop's store and ours.

use prost::Message;
use warpline_failover::{Edit, HadoopStore};
use warpline_store::{Batch, Store};

use super::layout::{DELEGATIONS as ROOT, below, decode};
use super::{Result, SwitchError};
use crate::messages::{DelegationIdentifier, DelegationKey, MasterKey, StoredDelegation};
use crate::security::delegation::{DELEGATIONS, Entry};
use crate::security::writable::{put_bytes, put_number, take_bytes, take_number};

const KEYS: &str = "RMDTSecretManagerRoot/RMDTMasterKeysRoot";
const TOKENS: &str = "RMDTSecretManagerRoot/RMDelegationTokensRoot";
const SEQUENCE: &str = "RMDTSecretManagerRoot/RMDTSequentialNumber";
const KEY: &str = "/DelegationKey_";
const TOKEN: &str = "/RMDelegationToken_";
/// A folder has the number in a file's name.
const SEQUENCE_FILE: &str = "/RMDTSequenceNumber_";

/// Those of the keys and the tokens. A folder has them side by side, and ZooKeeper may split the tokens' numbers.
pub(super) fn paths(theirs: &dyn HadoopStore) -> Result<Vec<String>> {
    let mut paths = [below(theirs, ROOT)?, below(theirs, KEYS)?, below(theirs, TOKENS)?].concat();
    for digits in 1..=4 {
        for start in below(theirs, &format!("{TOKENS}/{digits}"))? {
            paths.extend(below(theirs, &start)?);
        }
    }
    paths.retain(|path| [KEY, TOKEN, SEQUENCE_FILE].iter().any(|kind| path.contains(kind)));
    Ok(paths)
}

/// The records that put Hadoop's in the place of ours.
pub(super) fn take_over(theirs: &dyn HadoopStore, ours: &Store, records: &mut Batch) -> Result<()> {
    for record in ours.scan(DELEGATIONS) {
        records.delete(DELEGATIONS, record?.0);
    }
    let noted = theirs.read(&[SEQUENCE.into()])?.remove(0).and_then(|bytes| bytes.try_into().ok());
    let mut sequence = noted.map_or(0, i32::from_be_bytes);
    for paths in paths(theirs)?.chunks(256) {
        for (path, bytes) in paths.iter().zip(theirs.read(paths)?) {
            let Some(bytes) = bytes else { continue };
            if let Some((_, number)) = path.split_once(SEQUENCE_FILE) {
                sequence = sequence.max(number.parse().unwrap_or(0));
            } else if path.contains(KEY) {
                let key = read_key(&bytes)
                    .ok_or_else(|| SwitchError::unreadable(path, "it is not a key"))?;
                records.put(DELEGATIONS, Entry::Key(key.key.id).name(), key.encode_to_vec());
            } else {
                let stored: StoredDelegation = decode(path, &bytes)?;
                let number = decode::<DelegationIdentifier>(path, &stored.identifier)?.sequence;
                sequence = sequence.max(number);
                records.put(DELEGATIONS, Entry::Token(number).name(), bytes);
            }
        }
    }
    if sequence != 0 {
        records.put(DELEGATIONS, Entry::Sequence.name(), sequence.to_be_bytes());
    }
    Ok(())
}

fn read_key(mut rest: &[u8]) -> Option<DelegationKey> {
    let (id, expires) = (take_number(&mut rest)?, take_number(&mut rest)?);
    let key = MasterKey { id: id.try_into().ok()?, secret: take_bytes(&mut rest)? };
    Some(DelegationKey { key, expires: expires.try_into().ok()? })
}

/// What one of our records is in Hadoop's store.
pub(super) fn edit(name: &[u8], record: Option<&[u8]>) -> Option<Edit> {
    Some(match Entry::named(name)? {
        Entry::Token(sequence) => (format!("{TOKENS}{TOKEN}{sequence}"), record.map(Vec::from)),
        Entry::Sequence => (SEQUENCE.into(), record.map(Vec::from)),
        Entry::Key(id) => {
            let spell = |DelegationKey { key, expires }| {
                let mut out = Vec::new();
                put_number(&mut out, id.into());
                put_number(&mut out, expires as i64);
                put_bytes(&mut out, &key.secret);
                out
            };
            (
                format!("{KEYS}{KEY}{id}"),
                record.and_then(|it| DelegationKey::decode(it).ok()).map(spell),
            )
        }
    })
}
