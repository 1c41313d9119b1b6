//! What is typed on a command line or in a path.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use warpline_core::{AppId, AttemptId, ContainerId};
use warpline_fuzz::fuzz;
use warpline_reservation::ReservationId;
use warpline_sim::Gate;

fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) -> bool {
    let Ok(id) = text.parse::<T>() else { return false };
    assert_eq!(id.to_string().parse().ok(), Some(id));
    true
}

#[test]
fn fuzzed_ids() {
    let examples = [
        "application_1700000000000_0012",
        "appattempt_1700000000000_0012_000002",
        "container_1700000000000_0012_02_000034",
        "container_e03_1700000000000_0012_02_000034",
        "reservation_1700000000000_0005",
    ];
    fuzz(5000, &examples, |input| {
        let text = &String::from_utf8_lossy(input);
        reads_back::<AppId>(text)
            || reads_back::<AttemptId>(text)
            || reads_back::<ContainerId>(text)
            || reads_back::<ReservationId>(text)
    });
}

#[test]
fn fuzzed_conditions() {
    let examples = ["prod:wait_p95>1m 30s", "*:node_local<=90%", "wait_mean>+10%"];
    fuzz(5000, &examples, |input| String::from_utf8_lossy(input).parse::<Gate>().is_ok());
}
