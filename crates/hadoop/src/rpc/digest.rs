//! SASL's DIGEST-MD5 (RFC 2831), for authentication only.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;
use warpline_service::random_bytes;

const REALM: &str = "default";
const URI: &str = "/default";

/// What both sides hash, apart from the password.
pub(super) struct Exchange {
    user: String,
    realm: String,
    nonce: String,
    client_nonce: String,
    uri: String,
}

pub(super) fn nonce() -> String {
    BASE64_STANDARD.encode(random_bytes(30))
}

pub(super) fn challenge(nonce: &str) -> Vec<u8> {
    format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#).into()
}

impl Exchange {
    /// The client's side: takes up a server's challenge on behalf of a token.
    pub(super) fn from_challenge(challenge: &[u8], identifier: &[u8]) -> Option<Self> {
        let mut fields = fields(challenge)?;
        let protections = fields.get("qop").map_or("auth", String::as_str);
        protections.split(',').find(|protection| protection.trim() == "auth")?;
        Some(Self {
            user: BASE64_STANDARD.encode(identifier),
            realm: fields.remove("realm")?,
            nonce: fields.remove("nonce")?,
            client_nonce: nonce(),
            uri: URI.into(),
        })
    }

    pub(super) fn response(&self, password: &[u8]) -> Vec<u8> {
        let Self { user, realm, nonce, client_nonce, uri } = self;
        let proof = self.proof("AUTHENTICATE", &BASE64_STANDARD.encode(password));
        format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
             cnonce=\"{client_nonce}\",digest-uri=\"{uri}\",maxbuf=65536,response={proof},qop=auth"
        )
        .into()
    }

    /// The server's side: reads a response to our `nonce`, and the proof that it offers.
    pub(super) fn from_response(response: &[u8], nonce: &str) -> Option<(Self, String)> {
        let mut fields = fields(response)?;
        let exchange = Self {
            user: fields.remove("username")?,
            realm: REALM.into(),
            nonce: nonce.into(),
            client_nonce: fields.remove("cnonce")?,
            uri: URI.into(),
        };
        Some((exchange, fields.remove("response")?))
    }

    pub(super) fn identifier(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.user).ok()
    }

    pub(super) fn is_proved(&self, proof: &str, password: &[u8]) -> bool {
        let expected = self.proof("AUTHENTICATE", &BASE64_STANDARD.encode(password));
        expected.as_bytes().ct_eq(proof.as_bytes()).into()
    }

    /// The server's proof that it too knows the password.
    pub(super) fn confirmation(&self, password: &[u8]) -> Vec<u8> {
        format!("rspauth={}", self.proof("", &BASE64_STANDARD.encode(password))).into()
    }

    fn proof(&self, method: &str, password: &str) -> String {
        let Self { user, realm, nonce, client_nonce, uri } = self;
        let secret = Md5::digest(format!("{user}:{realm}:{password}"));
        let session =
            Md5::new().chain_update(secret).chain_update(format!(":{nonce}:{client_nonce}"));
        let session = hex::encode(session.finalize());
        let request = hex::encode(Md5::digest(format!("{method}:{uri}")));
        hex::encode(Md5::digest(format!(
            "{session}:{nonce}:00000001:{client_nonce}:auth:{request}"
        )))
    }
}

/// Reads `key=value,key="quoted, with \" escapes"`.
fn fields(text: &[u8]) -> Option<BTreeMap<String, String>> {
    let mut fields = BTreeMap::new();
    let mut rest = str::from_utf8(text).ok()?;
    while let Some((key, after)) = rest.split_once('=') {
        let (mut value, mut quoted, mut chars) = (String::new(), false, after.trim_start().chars());
        loop {
            match chars.next() {
                Some('"') => quoted = !quoted,
                Some('\\') if quoted => value.push(chars.next()?),
                None if quoted => return None,
                None => break,
                Some(',') if !quoted => break,
                Some(other) => value.push(other),
            }
        }
        fields.insert(key.trim().to_ascii_lowercase(), value);
        rest = chars.as_str();
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proofs_are_those_of_the_example_in_the_rfc() {
        let exchange = Exchange {
            user: "chris".into(),
            realm: "elwood.innosoft.com".into(),
            nonce: "OA6MG9tEQGm2hh".into(),
            client_nonce: "OA6MHXh6VqTrRk".into(),
            uri: "imap/elwood.innosoft.com".into(),
        };
        assert_eq!(exchange.proof("AUTHENTICATE", "secret"), "d388dad90d4bbd760a152321f2143af7");
        assert_eq!(exchange.proof("", "secret"), "ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn a_response_proves_its_own_password_to_its_own_nonce_only() {
        let client = Exchange::from_challenge(&challenge("first"), b"who").unwrap();
        let response = client.response(b"right");
        let (server, proof) = Exchange::from_response(&response, "first").unwrap();
        assert_eq!(server.identifier().unwrap(), b"who");
        assert!(server.is_proved(&proof, b"right"));
        assert!(!server.is_proved(&proof, b"wrong"));
        assert_eq!(server.confirmation(b"right"), client.confirmation(b"right"));
        let (later, proof) = Exchange::from_response(&response, "second").unwrap();
        assert!(!later.is_proved(&proof, b"right"));
    }

    #[test]
    fn quoted_values_may_hold_commas_and_quotes() {
        let read = fields(br#"qop="auth,auth-int", Realm="a\"=b",nc=1"#).unwrap();
        assert_eq!([&read["qop"], &read["realm"], &read["nc"]], ["auth,auth-int", "a\"=b", "1"]);
        assert_eq!(fields(br#"realm="open"#), None);
    }

    #[test]
    fn a_server_that_demands_encryption_is_not_answered() {
        assert!(Exchange::from_challenge(br#"realm="r",nonce="n",qop="auth-conf""#, b"").is_none());
    }

    #[test]
    fn fuzzed_sasl() {
        let mut client = Exchange::from_challenge(&challenge("n"), b"who").unwrap();
        client.client_nonce = "c".into();
        warpline_fuzz::fuzz(3000, &[challenge("n"), client.response(b"right")], |input| {
            if let Some((server, proof)) = Exchange::from_response(input, "n") {
                let is_proved = server.is_proved(&proof, b"right");
                assert!(!is_proved || server.identifier().unwrap() == b"who");
                assert!(!server.is_proved(&proof, b"wrong"));
                return is_proved;
            }
            Exchange::from_challenge(input, b"who").is_some()
        });
    }
}
