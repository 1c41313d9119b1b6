//! How one value lies in sled: a checksum, its length, its key's slot if it is secret, and its
//! bytes cut into parts.
//!
//! Sled writes a page larger than a quarter of a segment to a file that it never syncs. A page
//! holds about 16 entries, so parts of this size keep every page in the main file.

use crate::batch::is_secret;
use crate::secrets::{self, Key, Slot};

const PART_BYTES: usize = 32 << 10;
const HEADER_BYTES: usize = 12;
const LATER_PARTS: u8 = 2;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) checksum: u32,
    pub(crate) length: u32,
    pub(crate) slot: Option<Slot>,
}

impl Header {
    pub(crate) fn of(address: &[u8], value: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(address);
        hasher.update(value);
        let length = u32::try_from(value.len()).expect("callers keep values under 4 GiB");
        Self { checksum: hasher.finalize(), length, slot: None }
    }

    /// Splits a record's first entry into its header and its first part.
    pub(crate) fn parse<'a>(address: &[u8], entry: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (checksum, rest) = entry.split_first_chunk()?;
        let (length, first_part) = rest.split_first_chunk()?;
        let (checksum, length) = (u32::from_be_bytes(*checksum), u32::from_be_bytes(*length));
        if !is_secret(address) {
            return Some((Self { checksum, length, slot: None }, first_part));
        }
        let (slot, first_part) = first_part.split_first_chunk()?;
        Some((Self { checksum, length, slot: Some(Slot::from_be_bytes(*slot)) }, first_part))
    }

    pub(crate) fn matches(self, address: &[u8], value: &[u8]) -> bool {
        let actual = Self::of(address, value);
        (actual.checksum, actual.length) == (self.checksum, self.length)
    }

    pub(crate) fn later_parts(self, address: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        (1..self.length.div_ceil(PART_BYTES as u32))
            .map(move |part| [&[LATER_PARTS], address, &part.to_be_bytes()].concat())
    }
}

/// Adds a record's entries to `out`.
pub(crate) fn insert(
    out: &mut sled::Batch,
    address: &[u8],
    mut value: Vec<u8>,
    key: Option<(Slot, Key)>,
) -> Header {
    let header = Header { slot: key.map(|(slot, _)| slot), ..Header::of(address, &value) };
    if let Some((_, key)) = &key {
        secrets::apply(key, &mut value);
    }
    let mut parts = value.chunks(PART_BYTES);
    let first_part = parts.next().unwrap_or_default();
    let mut entry = Vec::with_capacity(HEADER_BYTES + first_part.len());
    entry.extend(header.checksum.to_be_bytes());
    entry.extend(header.length.to_be_bytes());
    entry.extend(header.slot.into_iter().flat_map(Slot::to_be_bytes));
    entry.extend(first_part);
    out.insert(address, entry);
    for (key, part) in header.later_parts(address).zip(parts) {
        out.insert(key, part);
    }
    header
}
