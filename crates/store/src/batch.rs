use std::collections::BTreeMap;

use prost::encoding::{decode_varint, encode_varint};

use crate::{FORMAT, Garbled};

/// The longest key. Values may be of any length up to 4 GiB.
pub(crate) const MAX_KEY_BYTES: usize = 4096;

const RECORDS: u8 = 1;

/// A named set of records, ordered by key. Its name is stored with them.
///
/// If the name begins with `secret-`, a value that is deleted or replaced is wiped from the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Table(&'static str);

impl Table {
    /// # Panics
    /// Unless the name is 1 to 255 visible ASCII characters.
    pub const fn new(name: &'static str) -> Self {
        assert!(is_table_name(name.as_bytes()), "a table's name is 1 to 255 visible characters");
        Self(name)
    }

    pub const fn name(self) -> &'static str {
        self.0
    }
}

pub(crate) const fn is_table_name(name: &[u8]) -> bool {
    let mut index = 0;
    while index < name.len() && name[index].is_ascii_graphic() {
        index += 1;
    }
    index == name.len() && index > 0 && index <= 255
}

/// Where a record lies in sled's one tree: a tag, the table's name, a zero, then the key.
pub(crate) fn address(table: &str, key: &[u8]) -> Vec<u8> {
    [&[RECORDS], table.as_bytes(), &[0], key].concat()
}

/// The first address past every record of a table.
pub(crate) fn address_after(table: &str) -> Vec<u8> {
    [&[RECORDS], table.as_bytes(), &[1]].concat()
}

pub(crate) fn all_addresses() -> std::ops::Range<[u8; 1]> {
    [RECORDS]..[RECORDS + 1]
}

pub(crate) fn is_secret(address: &[u8]) -> bool {
    address.strip_prefix(&[RECORDS]).is_some_and(|table| table.starts_with(b"secret-"))
}

pub(crate) fn split_address(address: &[u8]) -> Option<(&str, &[u8])> {
    let rest = address.strip_prefix(&[RECORDS])?;
    let end = rest.iter().position(|&byte| byte == 0)?;
    Some((std::str::from_utf8(&rest[..end]).ok()?, &rest[end + 1..]))
}

/// Changes that are stored together or not at all. The last change to a key wins.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    pub(crate) longest_key: usize,
}

impl Batch {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn put(&mut self, table: Table, key: impl AsRef<[u8]>, value: impl Into<Vec<u8>>) {
        self.change(table.0, key.as_ref(), Some(value.into()));
    }

    pub fn delete(&mut self, table: Table, key: impl AsRef<[u8]>) {
        self.change(table.0, key.as_ref(), None);
    }

    /// Adds the changes of a later batch.
    pub fn append(&mut self, later: Batch) {
        self.longest_key = self.longest_key.max(later.longest_key);
        self.changes.extend(later.changes);
    }

    /// Each key of the table that it changes, with the new value unless it deletes it.
    pub fn changes_to(&self, table: Table) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let start = address(table.0, &[]);
        let changes = self.changes.range(start.clone()..address_after(table.0));
        changes.map(move |(address, value)| (&address[start.len()..], value.as_deref()))
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// For another store of this format: the format, each address and value, and a checksum.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.bytes() + 8 * self.changes.len() + 5);
        out.push(FORMAT);
        for (address, value) in &self.changes {
            encode_varint(address.len() as u64, &mut out);
            // Zero stands for a deletion.
            encode_varint(value.as_ref().map_or(0, |value| value.len() as u64 + 1), &mut out);
            out.extend_from_slice(address);
            out.extend_from_slice(value.as_deref().unwrap_or_default());
        }
        out.extend(crc32fast::hash(&out).to_be_bytes());
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Garbled> {
        let mut rest = bytes
            .split_last_chunk()
            .filter(|(body, checksum)| crc32fast::hash(body).to_be_bytes() == **checksum)
            .and_then(|(body, _)| body.strip_prefix(&[FORMAT]))
            .ok_or(Garbled)?;
        let mut batch = Self::new();
        while !rest.is_empty() {
            let mut length = || decode_varint(&mut rest).map(|n| n as usize).map_err(|_| Garbled);
            let (address, value) = (length()?, length()?.checked_sub(1));
            let mut take = |length: usize| rest.split_off(..length).ok_or(Garbled);
            let (table, key) = split_address(take(address)?).ok_or(Garbled)?;
            batch.change(table, key, value.map(take).transpose()?.map(<[u8]>::to_vec));
        }
        Ok(batch)
    }

    /// Those of its addresses and values.
    pub fn bytes(&self) -> usize {
        let sizes = self.changes.iter();
        sizes.map(|(address, value)| address.len() + value.as_ref().map_or(0, Vec::len)).sum()
    }

    pub(crate) fn change(&mut self, table: &str, key: &[u8], value: Option<Vec<u8>>) {
        self.longest_key = self.longest_key.max(key.len());
        self.changes.insert(address(table, key), value);
    }
}
