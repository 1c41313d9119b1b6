//! Hadoop's own encoding, which is older than its use of protobuf.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::messages::Token;

/// From -112 to 127 a number is one byte. Otherwise the first byte gives its sign and how many big-endian bytes follow.
pub(crate) fn take_number(rest: &mut &[u8]) -> Option<i64> {
    let (length, sign) = match *rest.split_off_first()? as i8 {
        small @ -112.. => return Some(small.into()),
        first @ -120.. => (-112 - first, 0),
        first => (-120 - first, -1),
    };
    let digits = rest.split_off(..length as usize)?;
    Some(digits.iter().fold(0, |number, &digit| number << 8 | i64::from(digit)) ^ sign)
}

pub(crate) fn put_number(out: &mut Vec<u8>, number: i64) {
    if (-112..=127).contains(&number) {
        return out.push(number as u8);
    }
    let (first, size) = if number < 0 { (-120, !number) } else { (-112, number) };
    let digits = &size.to_be_bytes()[size.leading_zeros() as usize / 8..];
    out.push((first - digits.len() as i8) as u8);
    out.extend_from_slice(digits);
}

pub(crate) fn take_count(rest: &mut &[u8]) -> Option<usize> {
    take_number(rest)?.try_into().ok()
}

pub(crate) fn take_bytes(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let length = take_count(rest)?;
    rest.split_off(..length).map(Vec::from)
}

pub(crate) fn take_text(rest: &mut &[u8]) -> Option<String> {
    String::from_utf8(take_bytes(rest)?).ok()
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Of either alphabet.
pub(super) fn from_base64(text: &str) -> Option<Vec<u8>> {
    let text = text.replace('+', "-").replace('/', "_").replace(['=', ' ', '\r', '\n'], "");
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

impl Token {
    pub(super) fn take(rest: &mut &[u8]) -> Option<Self> {
        let (identifier, password) = (take_bytes(rest)?, take_bytes(rest)?);
        Some(Self { identifier, password, kind: take_text(rest)?, service: take_text(rest)? })
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        let Self { identifier, password, kind, service } = self;
        for field in [identifier, password, kind.as_bytes(), service.as_bytes()] {
            put_bytes(out, field);
        }
    }

    /// As it is spelt in URLs and in REST.
    pub(crate) fn to_text(&self) -> String {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        Self::take(&mut &*from_base64(text)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelt_as_writables_spell_them() {
        for (number, bytes) in [
            (0, &[0][..]),
            (127, &[127]),
            (128, &[143, 128]),
            (256, &[142, 1, 0]),
            (1 << 24, &[140, 1, 0, 0, 0]),
            (1 << 40, &[138, 1, 0, 0, 0, 0, 0]),
            (-1, &[255]),
            (-113, &[135, 112]),
        ] {
            let mut out = Vec::new();
            put_number(&mut out, number);
            assert_eq!(out, bytes);
            assert_eq!(take_number(&mut &*out), Some(number));
        }
    }
}
