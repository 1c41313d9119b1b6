//! The parts of a principal's name, and `_HOST`.

use std::net::{IpAddr, ToSocketAddrs};

use crate::{Error, Result};

/// `primary/host@REALM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    pub primary: &'a str,
    pub host: Option<&'a str>,
    pub realm: Option<&'a str>,
}

impl<'a> Name<'a> {
    pub fn parse(principal: &'a str) -> Result<Self> {
        let split =
            |text: &'a str, at| text.split_once(at).map_or((text, None), |(a, b)| (a, Some(b)));
        let (rest, realm) = split(principal, '@');
        let (primary, host) = split(rest, '/');
        // An escaped `/` or `@` would pass for the real one.
        let is_plain = |part: &str| {
            !part.is_empty() && !part.contains(|c: char| "/@\\".contains(c) || c.is_control())
        };
        if [Some(primary), host, realm].into_iter().flatten().all(is_plain) {
            return Ok(Self { primary, host, realm });
        }
        let shown: String = principal.chars().take(200).collect();
        Err(Error(format!("{shown:?} is not a principal such as name@REALM or name/host@REALM")))
    }
}

/// Replaces `_HOST` where it is the whole second part.
pub fn with_host(pattern: &str, host: impl FnOnce() -> String) -> String {
    match Name::parse(pattern) {
        Ok(Name { primary, host: Some("_HOST"), realm }) => {
            let realm = realm.map(|realm| format!("@{realm}")).unwrap_or_default();
            format!("{primary}/{}{realm}", host().to_lowercase())
        }
        _ => pattern.into(),
    }
}

/// A name as it is, an address by its reverse name, and 0.0.0.0 by this machine's. It blocks.
pub fn canonical_host(host: &str) -> String {
    let name_of = |address: IpAddr| dns_lookup::lookup_addr(&address.to_canonical()).ok();
    let name = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_unspecified() => dns_lookup::get_hostname().ok().map(|own| {
            let found = (&*own, 0).to_socket_addrs().ok();
            let address = found.and_then(|found| found.min_by_key(|it| it.is_ipv6()));
            address.and_then(|address| name_of(address.ip())).unwrap_or(own)
        }),
        Ok(address) => name_of(address),
        Err(_) => None,
    };
    name.as_deref().unwrap_or(host).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_second_part_stands_for_the_host() {
        for (pattern, principal) in [
            ("rm/_HOST@R", "rm/big.example@R"),
            ("rm/_HOST", "rm/big.example"),
            ("rm/_HOST.x@R", "rm/_HOST.x@R"),
            ("_HOST@R", "_HOST@R"),
        ] {
            assert_eq!(with_host(pattern, || "Big.Example".into()), principal);
        }
    }

    #[test]
    fn a_name_has_two_parts_at_most_and_no_escapes() {
        for wrong in ["", "a/b/c@R", "a@R@S", "a/@R", "a@", "@R", "yarn\\/x@R", "a\\@R", "a\n@R"] {
            assert!(Name::parse(wrong).is_err(), "{wrong}");
        }
    }
}
