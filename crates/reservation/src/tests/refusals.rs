//! What a refusal says.

use super::*;
use crate::{Interpreter, Limit, NoRoom, Sharing};

fn no_room(outcome: Result<Arc<Reservation>, Refused>) -> NoRoom {
    match outcome {
        Err(Refused::NoRoom(no_room)) => *no_room,
        other => panic!("expected no room, got {other:?}"),
    }
}

#[test]
fn over_booking_gives_the_shortfall_and_the_earliest_start() {
    let mut desk = Desk::new(10, PlanSettings::default());
    desk.book(request(0, 5, [stage(7, 5)])).unwrap();
    assert_eq!(
        desk.book(request(1, 4, [stage(8, 2)])).unwrap_err().to_string(),
        "the request does not fit: the plan of root.data.etl has 10 GB, 10 vcores, the queue's due when all are busy \
         (set by weight and guarantee); \
         the shortfall is 5 GB, 5 vcores at 2024-10-04T01:00:00Z; \
         the earliest start that fits is 2024-10-04T05:00:00Z, ending 2024-10-04T07:00:00Z"
    );
}

#[test]
fn the_shortfall_is_the_least_over_the_window() {
    let mut desk = Desk::new(10, greedy());
    desk.book(request(0, 2, [stage(9, 2)])).unwrap();
    desk.book(request(2, 4, [stage(4, 2)])).unwrap();
    let shortfall = no_room(desk.book(request(0, 4, [stage(8, 1)]))).shortfall.unwrap();
    assert_eq!((shortfall.amount, shortfall.at), (containers(2), T0 + 2 * HOUR));
}

#[test]
fn a_gang_larger_than_the_plan_never_fits() {
    let refusal = no_room(Desk::new(8, greedy()).book(request(0, 4, [stage(40, 1)])));
    assert_eq!((refusal.shortfall.unwrap().amount, refusal.earliest), (containers(32), None));
}

#[test]
fn a_recurring_request_is_told_of_another_hour_or_a_later_day() {
    let daily =
        |from, to, hours| Request { period: Some(DAY), ..request(from, to, [stage(10, hours)]) };
    let mut desk = Desk::new(10, greedy());
    desk.book(daily(0, 3, 3)).unwrap();
    assert_eq!(no_room(desk.book(daily(0, 2, 1))).earliest, Some(T0 + 3 * HOUR..T0 + 4 * HOUR));
    desk.book(request(9 * 24 + 3, 10 * 24, [stage(1, 21)])).unwrap();
    let start = T0 + 10 * DAY + 3 * HOUR;
    assert_eq!(no_room(desk.book(daily(0, 2, 1))).earliest, Some(start..start + HOUR));
}

#[test]
fn a_users_caps_are_named_and_bind_only_under_capacity_over_time() {
    let capped =
        PlanSettings { user_max: 0.6, user_average: 0.25, average_window: 4 * HOUR, ..greedy() };
    let mut desk = Desk::new(20, capped.clone());
    desk.book(request(0, 1, [stage(10, 1)])).unwrap();

    let refusal = no_room(desk.book(request(0, 1, [stage(5, 1)])));
    assert_eq!((refusal.limit, refusal.shortfall.unwrap().amount), (Limit::UserMax, containers(3)));
    assert_eq!(refusal.earliest, Some(T0 + HOUR..T0 + 2 * HOUR));

    let refusal = no_room(desk.book(request(1, 3, [stage(7, 2)])));
    assert_eq!(
        (refusal.limit, refusal.shortfall.unwrap().amount),
        (Limit::UserAverage(4 * HOUR), containers(1))
    );
    assert!(no_room(desk.book(request(9, 20, [stage(12, 2)]))).earliest.is_none());

    let mut desk = Desk::new(20, PlanSettings { sharing: Sharing::NoOverCommit, ..capped });
    desk.book(request(0, 9, [stage(20, 9)])).unwrap();
}

#[test]
fn unsound_requests_are_refused_with_the_cause() {
    let one = || [stage(1, 1)];
    let every = |period| Request { period: Some(period), ..request(0, 2, one()) };
    for (request, cause) in [
        (request(0, 2, vec![stage(1, 1); 10_000]), "10000 stages; the limit is 1000"),
        (request(0, 2, []), "no stage"),
        (request(2, 2, one()), "not after the arrival"),
        (Request::new(0, T0, one().into()), "is in the past"),
        (Request::new(Millis::MAX - 1, Millis::MAX, one().into()), "more than two years away"),
        (request(0, 2, [stage(1, 3)]), "takes at least 3h"),
        (
            Request { interpreter: Interpreter::Order, ..request(0, 2, vec![stage(1, 1); 3]) },
            "takes at least 3h",
        ),
        (request(0, 2, [stage(0, 1)]), "at least 1"),
        (
            request(0, 2, [stage(1, 1), stage(5, 1).in_gangs_of(2)]),
            "stage 2, 5 containers do not split",
        ),
        (request(0, 2, [stage(1, 1).in_gangs_of(0)]), "gangs of 0"),
        (request(0, 2, [stage(1, 0)]), "above zero"),
        (request(0, 2, [Stage::new(containers(1), 1, Millis::MAX)]), "at most two years"),
        (request(0, 2, [Stage::new(Resources::ZERO, 1, 1)]), "it is zero"),
        (
            request(0, 2, [Stage::new(Resources::new(u64::MAX, 1), 1, 1)]),
            "more than a container may have",
        ),
        (
            request(0, 2, [Stage::new(Resources::new(1 << 40, 1), 1000, 1)]),
            "more than any cluster has",
        ),
        (every(HOUR), "shorter than the 2h"),
        (every(5 * HOUR), "does not divide"),
        (every(DAY + 1), "not a multiple"),
        (
            request(0, 9000, [Stage::new(containers(1), 4_000_000, SECOND).in_gangs_of(1)]),
            "10000 pieces",
        ),
    ] {
        let message = Desk::new(10, PlanSettings::default()).book(request).unwrap_err().to_string();
        assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    }
}

#[test]
fn a_deadline_without_end_and_the_most_stages_allowed_are_booked() {
    for interpreter in [Interpreter::All, Interpreter::Order, Interpreter::OrderNoGap] {
        let request =
            Request { interpreter, ..Request::new(0, Millis::MAX, vec![stage(3, 1); 1000]) };
        assert_eq!(
            Desk::new(10, PlanSettings::default()).book(request).unwrap().blocks.len(),
            1000
        );
    }
}

#[test]
fn interpreters_are_read_by_name_and_by_number() {
    for text in ["R_ORDER", "order", " 2 ", "r_order"] {
        assert_eq!(text.parse(), Ok(Interpreter::Order));
    }
    assert_eq!("order-no-gap".parse(), Ok(Interpreter::OrderNoGap));
    for text in ["4", "-1", "", "R_", "SOME"] {
        assert!(text.parse::<Interpreter>().is_err(), "{text}");
    }
}
