//! Hadoop's credentials file, which a launch context carries: tokens and secrets by alias.

use std::collections::BTreeMap;

use prost::Message;

use super::writable::{from_base64, put_bytes, put_number, take_bytes, take_count};
use crate::messages::{Token, WireCredentials};

/// `HDTS`, then the form: Writable or protobuf.
const WRITABLE: &[u8] = b"HDTS\0";
const PROTOBUF: &[u8] = b"HDTS\x01";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Credentials {
    pub(crate) tokens: BTreeMap<Vec<u8>, Token>,
    pub(crate) secrets: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Credentials {
    /// No bytes at all are no credentials.
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        let mut read = Self::default();
        if let Some(body) = bytes.strip_prefix(PROTOBUF) {
            let wire = WireCredentials::decode_length_delimited(body).ok()?;
            for entry in wire.tokens {
                read.tokens.insert(entry.alias.into(), entry.token?);
            }
            for entry in wire.secrets {
                read.secrets.insert(entry.alias.into(), entry.secret?);
            }
        } else if !bytes.is_empty() {
            let rest = &mut bytes.strip_prefix(WRITABLE)?;
            for _ in 0..take_count(rest)? {
                read.tokens.insert(take_bytes(rest)?, Token::take(rest)?);
            }
            for _ in 0..take_count(rest)? {
                read.secrets.insert(take_bytes(rest)?, take_bytes(rest)?);
            }
        }
        Some(read)
    }

    /// As YARN's REST API spells them: both in base64, of either alphabet.
    pub(crate) fn from_rest(
        tokens: &BTreeMap<String, String>,
        secrets: &BTreeMap<String, String>,
    ) -> Option<Self> {
        let mut read = Self::default();
        for (alias, token) in tokens {
            read.tokens.insert(alias.clone().into(), Token::from_text(token)?);
        }
        for (alias, secret) in secrets {
            read.secrets.insert(alias.clone().into(), from_base64(secret)?);
        }
        Some(read)
    }

    /// In the Writable form, which every release reads.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut out = WRITABLE.to_vec();
        put_number(&mut out, self.tokens.len() as i64);
        for (alias, token) in &self.tokens {
            put_bytes(&mut out, alias);
            token.put(&mut out);
        }
        put_number(&mut out, self.secrets.len() as i64);
        for (alias, secret) in &self.secrets {
            put_bytes(&mut out, alias);
            put_bytes(&mut out, secret);
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD_NO_PAD;

    use super::*;
    use crate::messages::CredentialEntry;

    const FILE: &[u8] = b"HDTS\0\x01\x02nn\x01I\x01P\x04HDFS\x03h:1\x01\x01s\x02\xff\xfe";

    fn token() -> Token {
        Token {
            identifier: b"I".into(),
            password: b"P".into(),
            kind: "HDFS".into(),
            service: "h:1".into(),
        }
    }

    #[test]
    fn all_three_spellings_read_alike() {
        let read = Credentials::read(FILE).unwrap();
        assert_eq!(read.tokens[&b"nn"[..]], token());
        assert_eq!(read.to_bytes(), FILE);

        let wire = WireCredentials {
            tokens: vec![CredentialEntry {
                alias: "nn".into(),
                token: Some(token()),
                secret: None,
            }],
            secrets: vec![CredentialEntry {
                alias: "s".into(),
                token: None,
                secret: Some(vec![0xff, 0xfe]),
            }],
        };
        let protobuf = [PROTOBUF, &wire.encode_length_delimited_to_vec()].concat();
        assert_eq!(Credentials::read(&protobuf).unwrap(), read);

        let tokens = [("nn".into(), BASE64_STANDARD_NO_PAD.encode(&FILE[9..22]))].into();
        for secret in ["//4=", "__4"] {
            assert_eq!(
                Credentials::from_rest(&tokens, &[("s".into(), secret.into())].into()).unwrap(),
                read
            );
        }
    }

    #[test]
    fn a_cut_file_is_refused() {
        assert_eq!(Credentials::read(b""), Some(Credentials::default()));
        for length in 1..FILE.len() {
            assert_eq!(Credentials::read(&FILE[..length]), None, "{length}");
        }
        assert_eq!(Credentials::read(b"HDTS\0\x8c\x7f\xff\xff\xff"), None);
    }

    #[test]
    fn fuzzed_credentials() {
        let entry = CredentialEntry { alias: "nn".into(), token: Some(token()), secret: None };
        let wire = WireCredentials { tokens: vec![entry], secrets: Vec::new() };
        let protobuf = [PROTOBUF, &wire.encode_length_delimited_to_vec()].concat();
        let rest = BASE64_STANDARD_NO_PAD.encode(&FILE[9..22]);
        warpline_fuzz::fuzz(5000, &[FILE, &protobuf, rest.as_bytes()], |input| {
            let by_alias = [("nn".into(), String::from_utf8_lossy(input).into())].into();
            let read =
                Credentials::read(input).or_else(|| Credentials::from_rest(&by_alias, &by_alias));
            let Some(read) = read else { return false };
            assert_eq!(Credentials::read(&read.to_bytes()), Some(read));
            true
        });
    }
}
