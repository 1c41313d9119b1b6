//! The books, with the time and the issuers' answers played by the test.

use warpline_config::{RenewalConfig, SecurityConfig};

use super::*;
use crate::messages::Token;
use crate::security::writable::{put_bytes, put_number};

const HOUR: Millis = 3_600_000;
const WEEK: Millis = 168 * HOUR;
const APPS: [AppId; 2] = [AppId { cluster: 1, sequence: 1 }, AppId { cluster: 1, sequence: 2 }];

fn hdfs(issued: Millis, renewer: &str) -> AppToken {
    let mut identifier = vec![0];
    ["ada", renewer, ""].iter().for_each(|text| put_bytes(&mut identifier, text.as_bytes()));
    [issued, issued + WEEK].iter().for_each(|date| put_number(&mut identifier, *date as i64));
    let token = Token {
        identifier,
        password: b"secret".into(),
        kind: brought::HDFS.into(),
        service: "nn:1".into(),
    };
    AppToken { token, namenodes: Vec::new() }
}

struct Desk(Books, RenewalConfig);

impl Desk {
    fn new(replace: bool) -> Self {
        let file_system = Some("nn:1".into());
        Self(
            Books::default(),
            RenewalConfig { replace, file_system, ..SecurityConfig::default().renewal },
        )
    }

    fn submit(&mut self, app: AppId, token: Option<&AppToken>, cancel_at_end: bool) {
        token.inspect(|token| self.0.tried_out(token, Some(10 * HOUR), 0));
        let tokens = Vec::from_iter(token.cloned());
        self.0.track(
            app,
            StoredAppTokens { user: "ada".into(), cancel_at_end, tokens, replacements: Vec::new() },
            0,
        );
    }

    fn due(&mut self, now: Millis) -> String {
        let words = self.0.take_due(now, &self.1).into_iter().map(|due| match due {
            Due::Renew(_) => "renew".into(),
            Due::Replace(_, user) => format!("replace for {user}"),
            Due::Release(_, tokens) => format!("cancel {}", tokens.len()),
        });
        words.collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn a_shared_token_is_renewed_once_in_time_and_cancelled_after_its_last_application() {
    let (mut desk, token) = (Desk::new(false), hdfs(0, "yarn"));
    APPS.iter().for_each(|app| desk.submit(*app, Some(&token), true));
    assert_eq!([9 * HOUR - 1, 9 * HOUR, 9 * HOUR + 1].map(|now| desk.due(now)), ["", "renew", ""]);
    desk.0.renewed(&token, &Ok(Some(19 * HOUR)), 9 * HOUR);
    assert_eq!(
        desk.0.note(APPS[0]).unwrap(),
        "Its tokens are next renewed at 1970-01-01T18:00:00Z."
    );
    APPS.iter().for_each(|app| desk.0.end(*app, 10 * HOUR));
    desk.0.prolong(APPS[1], 11 * HOUR);
    assert_eq!([10 * HOUR, 11 * HOUR, WEEK].map(|now| desk.due(now)), ["cancel 0", "cancel 1", ""]);
}

#[test]
fn a_token_is_left_alive_if_any_application_asks_or_a_node_only_says_so() {
    let (mut desk, token) = (Desk::new(false), hdfs(0, "yarn"));
    desk.submit(APPS[0], Some(&token), false);
    desk.submit(APPS[1], Some(&token), true);
    desk.0.prolong(APPS[0], 0);
    assert_eq!(desk.due(1), "");
    APPS.iter().for_each(|app| desk.0.end(*app, 2));
    assert_eq!([2, 3].map(|now| desk.due(now)), ["cancel 0", "cancel 0"]);
}

#[test]
fn the_wish_to_keep_a_token_stays_on_record_while_another_application_would_cancel_it() {
    let (mut desk, token) = (Desk::new(false), hdfs(0, "yarn"));
    desk.submit(APPS[0], Some(&token), false);
    desk.submit(APPS[1], Some(&token), true);
    desk.0.end(APPS[0], 1);
    assert_eq!(desk.due(2), "");
    assert!(desk.0.record_of(APPS[0]).is_some());
}

#[test]
fn a_token_is_not_cancelled_under_a_submission_that_is_on_its_way() {
    let (mut desk, token) = (Desk::new(false), hdfs(0, "yarn"));
    let tokens = vec![token.clone()];
    desk.0.expect(APPS[1], StoredAppTokens { user: "ada".into(), tokens, ..Default::default() }, 0);
    // Meanwhile somebody else names the same id, and an application with the same token comes and goes.
    desk.0.expect(APPS[1], StoredAppTokens { user: "eve".into(), ..Default::default() }, 0);
    desk.submit(APPS[0], Some(&token), true);
    desk.0.end(APPS[0], 2);
    assert_eq!(desk.due(2), "cancel 0");
    assert!(!desk.0.needs_trying(&token, 2) && desk.0.take_expected(APPS[1], "ada").is_some());
    desk.submit(APPS[1], Some(&token), true);
    desk.0.end(APPS[1], 3);
    assert_eq!(desk.due(3), "cancel 1");
}

#[test]
fn what_one_issuer_renewed_is_tried_again_at_another() {
    let (mut desk, mut token) = (Desk::new(false), hdfs(0, "yarn"));
    desk.submit(APPS[0], Some(&token), true);
    token.token.service = "other:1".into();
    assert!(desk.0.needs_trying(&token, 1));
}

#[test]
fn the_token_of_a_refused_submission_is_neither_kept_nor_cancelled() {
    let (mut desk, token) = (Desk::new(false), hdfs(0, "yarn"));
    desk.0.tried_out(&token, Some(10 * HOUR), 0);
    assert_eq!(desk.due(9 * HOUR), "");
    assert!(!desk.0.is_known_good(&token, 1));
}

#[test]
fn a_failed_renewal_is_shown_and_tried_until_the_token_has_expired() {
    let (mut desk, token) = (Desk::new(false), hdfs(0, "yarn"));
    desk.submit(APPS[0], Some(&token), true);
    let mut tries = Vec::new();
    for now in (9 * HOUR..11 * HOUR).step_by(500) {
        if desk.due(now) == "renew" {
            desk.0.renewed(&token, &Err(Failure::Unanswered("no answer".into())), now);
            tries.push(now);
            let note = desk.0.note(APPS[0]).unwrap();
            assert!(
                note.contains(if now < 10 * HOUR { "tried again: no answer" } else { "given up" }),
                "{note}"
            );
        }
    }
    assert!((15..40).contains(&tries.len()) && tries.contains(&(10 * HOUR - 500)), "{tries:?}");
    assert_eq!(desk.0.figures().failing, 1);
}

#[test]
fn a_token_is_replaced_before_its_last_moment_and_nodes_hear_of_it() {
    let (mut desk, token) = (Desk::new(true), hdfs(0, "yarn"));
    desk.submit(APPS[0], Some(&token), false);
    desk.0.renewed(&token, &Ok(Some(WEEK)), WEEK - 20 * HOUR);
    assert!(desk.0.note(APPS[0]).unwrap().contains("ends for good at 1970-01-08T00:00:00Z"));
    let late = WEEK - 3 * HOUR;
    assert_eq!([late - 1, late, late + 1].map(|now| desk.due(now)), ["", "replace for ada", ""]);
    let (version, fresh) = (desk.0.version, hdfs(late, "yarn"));
    assert!(desk.0.replaced(APPS[0], Ok(fresh.clone()), late));
    assert!(desk.0.version > version && desk.0.replacements().eq([(APPS[0], &fresh)]));
    assert_eq!(desk.due(late + HOUR), "renew");
    // Ours is cancelled though the application's own is not.
    desk.0.end(APPS[0], 0);
    assert_eq!(desk.due(late + HOUR), "cancel 1");
    assert!(!desk.0.replaced(APPS[0], Ok(fresh), late));
}

#[test]
fn an_application_without_a_token_starts_once_its_node_has_one_or_none_can_be_got() {
    let mut desk = Desk::new(true);
    APPS.iter().for_each(|app| desk.submit(*app, None, true));
    assert_eq!(desk.due(0), "replace for ada, replace for ada");
    assert_eq!(desk.0.version_needed(APPS[0], 0, &desk.1), None);
    desk.0.replaced(APPS[0], Ok(hdfs(0, "yarn")), 0);
    desk.0.replaced(APPS[1], Err(Failure::Refused("not a proxy".into())), 0);
    assert_eq!(APPS.map(|app| desk.0.version_needed(app, 0, &desk.1)), [Some(1), Some(0)]);
    assert!(desk.0.note(APPS[1]).unwrap().contains("not a proxy"));
}

#[test]
fn a_token_without_a_renewer_is_left_alone() {
    let (mut desk, tokens) = (Desk::new(false), vec![hdfs(0, "")]);
    desk.0.track(APPS[0], StoredAppTokens { cancel_at_end: true, tokens, ..Default::default() }, 0);
    desk.0.end(APPS[0], 2);
    assert_eq!([1, 2].map(|now| desk.due(now)), ["", "cancel 0"]);
}
