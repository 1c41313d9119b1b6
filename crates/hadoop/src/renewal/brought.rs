//! The tokens that a submission brings, and what can be read in them.

use std::collections::BTreeMap;

use prost::Message;
use warpline_core::Millis;
use warpline_service::LaunchSpec;

use crate::messages::{AppToken, DelegationIdentifier, StoredAppTokens, Submission, Token};
use crate::security::writable::{take_count, take_number, take_text};
use crate::security::{Credentials, delegation};

pub(super) const NAME_SERVICE: &str = "ha-hdfs:";
pub(super) const HDFS: &str = "HDFS_DELEGATION_TOKEN";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Hdfs,
    KeyServer,
    Timeline,
    Own,
}

pub(super) struct Terms {
    pub(super) kind: Kind,
    pub(super) has_renewer: bool,
    pub(super) issued: Millis,
    pub(super) max_date: Millis,
}

impl Terms {
    /// `None` for a token that is none of our business.
    pub(super) fn of(token: &Token) -> Option<Self> {
        let kind = match &*token.kind {
            HDFS => Kind::Hdfs,
            "kms-dt" => Kind::KeyServer,
            "TIMELINE_DELEGATION_TOKEN" => Kind::Timeline,
            delegation::KIND => Kind::Own,
            _ => return None,
        };
        let (renewer, issued, max_date) = if matches!(kind, Kind::Hdfs | Kind::KeyServer) {
            let rest = &mut token.identifier.strip_prefix(&[0])?;
            let (_owner, renewer, _real_user) =
                (take_text(rest)?, take_text(rest)?, take_text(rest)?);
            let mut date = || take_number(rest)?.try_into().ok();
            (renewer, date()?, date()?)
        } else {
            let read = DelegationIdentifier::decode(&*token.identifier).ok()?;
            (read.renewer, read.issued, read.max_date)
        };
        Some(Self { kind, has_renewer: !renewer.is_empty(), issued, max_date })
    }
}

/// Those of the kinds that we know. A name service that the submission itself describes comes with its NameNodes.
pub(super) fn tokens_of(launch: &LaunchSpec, user: &str) -> StoredAppTokens {
    let submission = Submission::decode(&*launch.native).unwrap_or_default();
    let master = submission.master.unwrap_or_default();
    let credentials = match &master.credentials {
        Some(bytes) => Credentials::read(bytes),
        None => Credentials::from_rest(&launch.tokens, &BTreeMap::new()),
    };
    let own_settings = master.tokens_conf.as_deref().and_then(settings).unwrap_or_default();
    let namenodes = |token: &Token| {
        let name = token.service.strip_prefix(NAME_SERVICE)?;
        let ids = own_settings.get(&format!("dfs.ha.namenodes.{name}"))?.split(',');
        let address =
            |id: &str| own_settings.get(&format!("dfs.namenode.rpc-address.{name}.{}", id.trim()));
        Some(ids.filter_map(address).take(16).map(|address| address.trim().to_owned()).collect())
    };
    let tokens =
        credentials.unwrap_or_default().tokens.into_values().filter(|it| Terms::of(it).is_some());
    StoredAppTokens {
        user: user.into(),
        cancel_at_end: submission.cancel_tokens != Some(false),
        tokens: tokens
            .map(|token| AppToken { namenodes: namenodes(&token).unwrap_or_default(), token })
            .collect(),
        replacements: Vec::new(),
    }
}

/// A Writable configuration: each key and value is followed by the compressed names of its files.
fn settings(mut rest: &[u8]) -> Option<BTreeMap<String, String>> {
    let (rest, mut settings) = (&mut rest, BTreeMap::new());
    let count = |rest: &mut &[u8]| {
        Some(i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?).max(0) as usize)
    };
    for _ in 0..take_count(rest)? {
        settings.insert(take_text(rest)?, take_text(rest)?);
        for _ in 0..count(rest)? {
            let length = count(rest)?;
            rest.split_off(..length)?;
        }
    }
    Some(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: &[u8] = b"\x02\x01a\x01b\0\0\0\x01\0\0\0\x02zz\x01c\x01d\xff\xff\xff\xff";
    const IDENTIFIER: &[u8] = b"\0\x03ada\x04yarn\0\x8a\x01\0\0\0\0\0\x8a\x02\0\0\0\0\0\x01\x02";

    fn terms(identifier: &[u8]) -> Option<Terms> {
        Terms::of(&Token { identifier: identifier.into(), kind: HDFS.into(), ..Token::default() })
    }

    #[test]
    fn dates_and_settings_are_read() {
        let Terms { has_renewer, issued, max_date, .. } = terms(IDENTIFIER).unwrap();
        assert_eq!((has_renewer, issued, max_date), (true, 1 << 40, 2 << 40));
        assert_eq!(format!("{:?}", settings(SETTINGS).unwrap()), r#"{"a": "b", "c": "d"}"#);
    }

    #[test]
    fn fuzzed_identifiers_and_settings() {
        warpline_fuzz::fuzz(5000, &[SETTINGS, IDENTIFIER], |input| {
            let read = settings(input).inspect(|read| assert!(read.len() <= input.len() / 6));
            terms(input).is_some() || read.is_some()
        });
    }
}
