//! Java's own format of key store.

use sha1::{Digest, Sha1};

pub(crate) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const HASH_BYTES: usize = 20;

pub(crate) struct Entry<'a> {
    pub(crate) alias: &'a [u8],
    /// Encrypted. A certificate that is only trusted has none.
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) chain: Vec<&'a [u8]>,
}

fn hash(password: &str, parts: [&[u8]; 2]) -> [u8; HASH_BYTES] {
    let password: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    Sha1::new()
        .chain_update(password)
        .chain_update(parts[0])
        .chain_update(parts[1])
        .finalize()
        .into()
}

fn number(rest: &mut &[u8], bytes: usize) -> Option<usize> {
    Some(rest.split_off(..bytes)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

fn sized<'a>(rest: &mut &'a [u8], length_bytes: usize) -> Option<&'a [u8]> {
    let length = number(rest, length_bytes)?;
    rest.split_off(..length)
}

/// Certificates are no secret, so as in Java a store is read without its password, though not with a wrong one.
pub(crate) fn entries<'a>(file: &'a [u8], password: &str) -> Option<Vec<Entry<'a>>> {
    let (body, seal) = file.split_last_chunk::<HASH_BYTES>()?;
    if !password.is_empty() && hash(password, [b"Mighty Aphrodite", body]) != *seal {
        return None;
    }
    let rest = &mut body.strip_prefix(&MAGIC)?.strip_prefix(&[0, 0, 0, 2])?;
    let count = number(rest, 4)?;
    let entry = |_| {
        let (has_key, alias, _created) = (number(rest, 4)? == 1, sized(rest, 2)?, number(rest, 8)?);
        let (key, length) =
            if has_key { (Some(sized(rest, 4)?), number(rest, 4)?) } else { (None, 1) };
        let chain = (0..length).map(|_| sized(rest, 2).and_then(|_kind| sized(rest, 4)));
        Some(Entry { alias, key, chain: chain.collect::<Option<_>>()? })
    };
    (0..count).map(entry).collect()
}

/// The contents of the next DER value.
fn der<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    match *rest.split_off(..2)? {
        [_, short @ ..=0x7f] => rest.split_off(..usize::from(short)),
        [_, long @ 0x80..=0x84] => sized(rest, usize::from(long - 0x80)),
        _ => None,
    }
}

/// The key in PKCS8. It was added to a chain of hashes that begins with its salt, and a hash of it follows.
pub(crate) fn decrypt(mut key: &[u8], password: &str) -> Option<Vec<u8>> {
    let fields = &mut der(&mut key)?;
    let (_algorithm, data) = (der(fields)?, der(fields)?);
    let (salt, rest) = data.split_first_chunk::<HASH_BYTES>()?;
    let (encrypted, check) = rest.split_last_chunk::<HASH_BYTES>()?;
    let stream = std::iter::successors(Some(*salt), |last| Some(hash(password, [last, &[]])));
    let plain: Vec<u8> =
        encrypted.iter().zip(stream.skip(1).flatten()).map(|(a, b)| a ^ b).collect();
    (hash(password, [&plain, &[]]) == *check).then_some(plain)
}
