//! Kerberos on the web port: a ticket by SPNEGO, and then Hadoop's signed cookie in its place.

use std::io::ErrorKind;
use std::net::IpAddr;

use anyhow::{Context, ensure};
use axum::http::{HeaderMap, HeaderValue, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use warpline_config::{Config, SpnegoConfig};
use warpline_kerberos::{Accepted, Login};
use warpline_service::{Principal, Proof, now};

use crate::identity::{HADOOP_COOKIE, cookie};
use crate::{ApiError, Result, Token, text};

pub(crate) const SCHEME: &str = "Negotiate";

pub struct Spnego {
    pub login: Login,
    /// Without one of its own, the cookie is signed by way of the first token, which a pair shares.
    secret: Option<Vec<u8>>,
    is_over_tls: bool,
}

impl Spnego {
    /// `None` if the configuration has none. It fails where no ticket could be taken.
    pub fn new(config: &Config) -> anyhow::Result<Option<Self>> {
        let Some(SpnegoConfig { keytab, secret_file, .. }) = &config.security().spnego else {
            return Ok(None);
        };
        let login = keytab.login()?;
        login.check()?;
        let secret = match secret_file.as_ref().map(|file| (std::fs::read(file), file.display())) {
            // As on Hadoop, whose own default names a file that is seldom there.
            Some((Err(error), _)) if error.kind() == ErrorKind::NotFound => None,
            Some((read, file)) => {
                let secret =
                    read.with_context(|| format!("cannot read the cookie's secret in {file}"))?;
                ensure!(!secret.trim_ascii().is_empty(), "{file} holds no secret for the cookie");
                Some(secret)
            }
            None => None,
        };
        Ok(Some(Self { login, secret, is_over_tls: config.server.tls.is_some() }))
    }

    /// Who has proved to be calling, if anybody has tried, and the headers to add to the reply.
    pub(crate) async fn caller(
        &self,
        config: &Config,
        first: &Token,
        headers: &HeaderMap,
        from: IpAddr,
    ) -> Result<Option<(Principal, HeaderMap)>> {
        let named = |principal: &str| Principal::of_realm(config, principal, Proof::Ticket, from);
        let offered = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let Some((_, ticket)) = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
        else {
            let remembered =
                cookie(headers, HADOOP_COOKIE).and_then(|it| self.principal_in(it, first, now()));
            return Ok(remembered.and_then(|it| named(it).ok()).map(|who| (who, HeaderMap::new())));
        };
        let refused = |cause: String| {
            tracing::warn!(peer = %from, "refusing a web login: {cause}");
            ApiError::forbidden(format!("the ticket is refused: {cause}"))
        };
        let ticket = BASE64_STANDARD
            .decode(ticket.trim())
            .map_err(|_| refused("it is not base64".into()))?;
        if ticket.starts_with(b"NTLMSSP") {
            return Err(refused("the browser has none for this host, and has sent NTLM".into()));
        }
        let Accepted { caller, reply, .. } =
            self.login.accept(ticket).await.map_err(|it| refused(it.to_string()))?;
        let who = named(&caller).map_err(|error| refused(error.to_string()))?;
        let life =
            config.security().spnego.as_ref().map_or(0, |it| it.cookie_life.as_millis() as u64);
        let proof =
            (!reply.is_empty()).then(|| format!("{SCHEME} {}", BASE64_STANDARD.encode(reply)));
        let added = [
            (header::WWW_AUTHENTICATE, proof),
            (header::SET_COOKIE, self.cookie_for(&who, first, now() + life)),
        ];
        let added = added
            .into_iter()
            .filter_map(|(name, value)| Some((name, HeaderValue::try_from(value?).ok()?)));
        Ok(Some((who, added.collect())))
    }

    fn signer(&self, first: &Token, fields: &str) -> Hmac<Sha256> {
        let secret = self.secret.clone().unwrap_or_else(|| first.sign(HADOOP_COOKIE).into());
        Hmac::new_from_slice(&secret)
            .map(|mac: Hmac<Sha256>| mac.chain_update(fields))
            .expect("any length will do")
    }

    /// Java's clients take it apart, so it has Hadoop's fields. A name that could pass for more of them gets none.
    fn cookie_for(&self, who: &Principal, first: &Token, expires: u64) -> Option<String> {
        let Principal { name, full_name, .. } = who;
        let fields = format!("u={name}&p={full_name}&t=kerberos-dt&e={expires}");
        let signature = BASE64_STANDARD.encode(self.signer(first, &fields).finalize().into_bytes());
        let only_tls = if self.is_over_tls { "; Secure" } else { "" };
        [name, full_name].iter().all(|it| !it.contains(['&', ';', '"'])).then(|| {
            format!(r#"{HADOOP_COOKIE}="{fields}&s={signature}"; Path=/; HttpOnly; SameSite=Lax{only_tls}"#)
        })
    }

    fn principal_in<'a>(&self, cookie: &'a str, first: &Token, now: u64) -> Option<&'a str> {
        let (fields, signature) = cookie.rsplit_once("&s=")?;
        self.signer(first, fields).verify_slice(&BASE64_STANDARD.decode(signature).ok()?).ok()?;
        // A server that shares the secret may sign any name that is claimed there, with `&` in it too.
        let [_, principal, kind, expires] = fields.split('&').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_live = now < expires.strip_prefix("e=")?.parse().ok()?;
        principal
            .strip_prefix("p=")
            .filter(|_| is_live && ["t=kerberos", "t=kerberos-dt"].contains(&kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rig() -> (Spnego, Token, String) {
        let login = Login { principal: "*".into(), keytab: "unread".into() };
        let spnego = Spnego { login, secret: None, is_over_tls: true };
        let first = Token::new("a".repeat(64)).unwrap();
        let mut ada = Principal::new("ada", Proof::Ticket, [127, 0, 0, 1].into());
        ada.full_name = "ada@R".into();
        let cookie =
            spnego.cookie_for(&ada, &first, 1000).unwrap().split('"').nth(1).unwrap().into();
        (spnego, first, cookie)
    }

    #[test]
    fn a_cookie_counts_until_its_end_under_its_own_secret_and_only_for_a_ticket() {
        let (spnego, first, cookie) = rig();
        assert_eq!(spnego.principal_in(&cookie, &first, 999), Some("ada@R"));
        assert_eq!(spnego.principal_in(&cookie, &first, 1000), None);
        assert_eq!(spnego.principal_in(&cookie, &Token::new("b".repeat(64)).unwrap(), 0), None);
        for fields in ["u=a&p=a&t=simple&e=9", "u=a&p=rm@R&t=kerberos&e=9&p=a&t=simple&e=9"] {
            let signature =
                BASE64_STANDARD.encode(spnego.signer(&first, fields).finalize().into_bytes());
            assert_eq!(spnego.principal_in(&format!("{fields}&s={signature}"), &first, 0), None);
        }
    }

    #[test]
    fn fuzzed_cookies() {
        let (spnego, first, cookie) = rig();
        warpline_fuzz::fuzz(2000, &[&cookie], |input| {
            let is_taken =
                spnego.principal_in(&String::from_utf8_lossy(input), &first, 0).is_some();
            assert_eq!(is_taken, input == cookie.as_bytes());
            is_taken
        });
    }
}
