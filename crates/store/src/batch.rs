use std::collections::BTreeMap;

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
#[derive(Debug, Default)]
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

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(crate) fn bytes(&self) -> usize {
        let sizes = self.changes.iter();
        sizes.map(|(address, value)| address.len() + value.as_ref().map_or(0, Vec::len)).sum()
    }

    pub(crate) fn change(&mut self, table: &str, key: &[u8], value: Option<Vec<u8>>) {
        self.longest_key = self.longest_key.max(key.len());
        self.changes.insert(address(table, key), value);
    }
}
