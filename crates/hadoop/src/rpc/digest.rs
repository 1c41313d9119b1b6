//! SASL's DIGEST-MD5 (RFC 2831).

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;
use warpline_config::Protection;
use warpline_service::random_bytes;

use super::channel::{Layer, Side};
use super::digest_layer::DigestLayer;

const REALM: &str = "default";
const URI: &str = "/default";
const CIPHER: &str = "3des";

/// What both sides hash, apart from the password.
pub(super) struct Exchange {
    user: String,
    realm: String,
    nonce: String,
    client_nonce: String,
    uri: String,
    level: Protection,
}

fn qop(level: Protection) -> &'static str {
    match level {
        Protection::Authentication => "auth",
        Protection::Integrity => "auth-int",
        Protection::Privacy => "auth-conf",
    }
}

/// The first of `ours` that the peer's fields name.
fn level_in(fields: &BTreeMap<String, String>, ours: &[Protection]) -> Option<Protection> {
    let names = |key: &str, default: &str, word: &str| {
        fields.get(key).map_or(default, String::as_str).split(',').any(|it| it.trim() == word)
    };
    let has_cipher = |level| level != Protection::Privacy || names("cipher", "", CIPHER);
    ours.iter().copied().find(|&level| names("qop", "auth", qop(level)) && has_cipher(level))
}

pub(super) fn nonce() -> String {
    BASE64_STANDARD.encode(random_bytes(30))
}

pub(super) fn challenge(nonce: &str, offered: &[Protection]) -> Vec<u8> {
    let levels = Vec::from_iter(offered.iter().copied().map(qop)).join(",");
    let terms = format!(r#"qop="{levels}",cipher="{CIPHER}",charset=utf-8,algorithm=md5-sess"#);
    format!(r#"realm="{REALM}",nonce="{nonce}",{terms}"#).into()
}

impl Exchange {
    /// The client's side: takes up a server's challenge on behalf of a token.
    pub(super) fn from_challenge(
        challenge: &[u8],
        identifier: &[u8],
        wanted: &[Protection],
    ) -> Option<Self> {
        let mut fields = fields(challenge)?;
        Some(Self {
            level: level_in(&fields, wanted)?,
            user: BASE64_STANDARD.encode(identifier),
            realm: fields.remove("realm")?,
            nonce: fields.remove("nonce")?,
            client_nonce: nonce(),
            uri: URI.into(),
        })
    }

    pub(super) fn response(&self, password: &[u8]) -> Vec<u8> {
        let Self { user, realm, nonce, client_nonce, uri, level } = self;
        let (proof, qop) =
            (self.proof("AUTHENTICATE", &BASE64_STANDARD.encode(password)), qop(*level));
        format!(
            "charset=utf-8,username=\"{user}\",realm=\"{realm}\",nonce=\"{nonce}\",nc=00000001,\
             cnonce=\"{client_nonce}\",digest-uri=\"{uri}\",maxbuf=65536,response={proof},qop={qop},\
             cipher=\"{CIPHER}\""
        )
        .into()
    }

    /// The server's side: reads a response to our `nonce`, and the proof that it offers.
    pub(super) fn from_response(
        response: &[u8],
        nonce: &str,
        offered: &[Protection],
    ) -> Option<(Self, String)> {
        let mut fields = fields(response)?;
        let exchange = Self {
            level: level_in(&fields, offered)?,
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

    pub(super) fn layer(&self, password: &[u8], side: Side) -> Option<Layer> {
        let (key, seal) = (
            self.session_key(&BASE64_STANDARD.encode(password)),
            self.level == Protection::Privacy,
        );
        (self.level != Protection::Authentication)
            .then(|| Layer::Digest(DigestLayer::new(&key, side, seal).into()))
    }

    fn session_key(&self, password: &str) -> Vec<u8> {
        let Self { user, realm, nonce, client_nonce, .. } = self;
        let secret = Md5::digest(format!("{user}:{realm}:{password}"));
        Md5::new()
            .chain_update(secret)
            .chain_update(format!(":{nonce}:{client_nonce}"))
            .finalize()
            .to_vec()
    }

    fn proof(&self, method: &str, password: &str) -> String {
        let Self { nonce, client_nonce, uri, level, .. } = self;
        let (session, qop) = (hex::encode(self.session_key(password)), qop(*level));
        let body = if *level == Protection::Authentication {
            String::new()
        } else {
            format!(":{:032}", 0)
        };
        let request = hex::encode(Md5::digest(format!("{method}:{uri}{body}")));
        hex::encode(Md5::digest(format!(
            "{session}:{nonce}:00000001:{client_nonce}:{qop}:{request}"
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

    const PLAIN: &[Protection] = &[Protection::Authentication];

    #[test]
    fn the_proofs_are_those_of_the_example_in_the_rfc() {
        let exchange = Exchange {
            user: "chris".into(),
            realm: "elwood.innosoft.com".into(),
            nonce: "OA6MG9tEQGm2hh".into(),
            client_nonce: "OA6MHXh6VqTrRk".into(),
            uri: "imap/elwood.innosoft.com".into(),
            level: Protection::Authentication,
        };
        assert_eq!(exchange.proof("AUTHENTICATE", "secret"), "d388dad90d4bbd760a152321f2143af7");
        assert_eq!(exchange.proof("", "secret"), "ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn a_response_proves_its_own_password_to_its_own_nonce_only() {
        let client = Exchange::from_challenge(&challenge("first", PLAIN), b"who", PLAIN).unwrap();
        let response = client.response(b"right");
        let (server, proof) = Exchange::from_response(&response, "first", PLAIN).unwrap();
        assert_eq!(server.identifier().unwrap(), b"who");
        assert!(server.is_proved(&proof, b"right"));
        assert!(!server.is_proved(&proof, b"wrong"));
        assert_eq!(server.confirmation(b"right"), client.confirmation(b"right"));
        let (later, proof) = Exchange::from_response(&response, "second", PLAIN).unwrap();
        assert!(!later.is_proved(&proof, b"right"));
    }

    #[test]
    fn quoted_values_may_hold_commas_and_quotes() {
        let read = fields(br#"qop="auth,auth-int", Realm="a\"=b",nc=1"#).unwrap();
        assert_eq!([&read["qop"], &read["realm"], &read["nc"]], ["auth,auth-int", "a\"=b", "1"]);
        assert_eq!(fields(br#"realm="open"#), None);
    }

    #[test]
    fn neither_end_takes_a_level_that_is_not_its_own() {
        const PRIVATE: &[Protection] = &[Protection::Privacy];
        assert!(Exchange::from_challenge(&challenge("n", PRIVATE), b"", PLAIN).is_none());
        assert!(Exchange::from_challenge(&challenge("n", PLAIN), b"", PRIVATE).is_none());
        let weak = br#"realm="r",nonce="n",qop="auth-conf",cipher="rc4-40""#;
        assert!(Exchange::from_challenge(weak, b"", PRIVATE).is_none());
        let lowered = Exchange::from_challenge(&challenge("n", PLAIN), b"", PLAIN).unwrap();
        assert!(Exchange::from_response(&lowered.response(b""), "n", PRIVATE).is_none());
    }

    #[test]
    fn fuzzed_sasl() {
        let mut client = Exchange::from_challenge(&challenge("n", PLAIN), b"who", PLAIN).unwrap();
        client.client_nonce = "c".into();
        warpline_fuzz::fuzz(3000, &[challenge("n", PLAIN), client.response(b"right")], |input| {
            if let Some((server, proof)) = Exchange::from_response(input, "n", PLAIN) {
                let is_proved = server.is_proved(&proof, b"right");
                assert!(!is_proved || server.identifier().unwrap() == b"who");
                assert!(!server.is_proved(&proof, b"wrong"));
                return is_proved;
            }
            Exchange::from_challenge(input, b"who", PLAIN).is_some()
        });
    }
}
