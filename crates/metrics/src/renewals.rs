//! The metrics of the tokens that applications bring.

use warpline_core::Millis;

use crate::family::{Family, Kind};

#[derive(Clone, Debug, Default)]
pub struct RenewalFigures {
    pub kept: u64,
    /// Those of live applications whose last renewal or replacement failed.
    pub failing: u64,
    pub next: Option<Millis>,
    /// How many succeeded and how many failed, for each of [`Self::CALLS`].
    pub calls: [[u64; 2]; 3],
}

impl RenewalFigures {
    pub const CALLS: [&str; 3] = ["renew", "replace", "cancel"];
}

pub(crate) fn families(figures: &RenewalFigures) -> [Family<'_>; 4] {
    let gauge = |name, help| Family::new(Kind::Gauge, name, help);
    let mut kept = gauge("warpline_app_tokens", "Applications' tokens that are kept alive.");
    let mut failing =
        gauge("warpline_app_tokens_failing", "Those that could not be renewed or replaced.");
    let mut next = gauge(
        "warpline_app_token_next_renewal_time_seconds",
        "When the next is renewed, since the epoch.",
    );
    let help = "Calls to the issuers of applications' tokens.";
    let mut calls = Family::new(Kind::Counter, "warpline_app_token_calls_total", help);
    kept.add(&[], figures.kept);
    failing.add(&[], figures.failing);
    next.add(&[], figures.next.unwrap_or(0) / 1000);
    for (call, [succeeded, failed]) in RenewalFigures::CALLS.into_iter().zip(figures.calls) {
        calls.add(&[("call", call), ("outcome", "ok")], succeeded);
        calls.add(&[("call", call), ("outcome", "failed")], failed);
    }
    [kept, failing, next, calls]
}
