//! Where requests land.

use super::*;
use crate::{Interpreter, Prefer};

fn with(interpreter: Interpreter, request: Request) -> Request {
    Request { interpreter, ..request }
}

fn every(period: Millis, request: Request) -> Request {
    Request { period: Some(period), ..request }
}

#[test]
fn the_greedy_agent_leans_early_or_late() {
    let waves = || request(1, 10, [stage(25, 2).in_gangs_of(5)]);
    assert_eq!(Desk::new(12, greedy()).lands(waves()), [(1, 3, 10), (3, 5, 10), (5, 7, 5)]);
    let late = PlanSettings { prefer: Prefer::Late, ..greedy() };
    assert_eq!(Desk::new(12, late).lands(waves()), [(4, 6, 5), (6, 8, 10), (8, 10, 10)]);
}

#[test]
fn the_aligned_agent_levels_the_load() {
    let mut desk = Desk::new(20, PlanSettings::default());
    desk.book(request(0, 1, [stage(6, 1)])).unwrap();
    desk.book(request(2, 3, [stage(2, 1)])).unwrap();
    let spread = desk.lands(request(0, 4, [stage(16, 1).in_gangs_of(1)]));
    assert_eq!(spread, [(1, 2, 6), (2, 3, 4), (3, 4, 6)]);
}

#[test]
fn the_aligned_agent_falls_back_to_greedy_between_its_slots() {
    let mut desk = Desk::new(10, PlanSettings::default());
    desk.book(request(0, 1, [stage(10, 1)])).unwrap();
    desk.book(request(3, 4, [stage(10, 1)])).unwrap();
    assert_eq!(desk.lands(request(0, 4, [stage(10, 2)])), [(1, 3, 10)]);
}

#[test]
fn the_aligned_agent_shares_spare_time_between_ordered_stages() {
    let stages = [stage(6, 1).in_gangs_of(1), stage(2, 1).in_gangs_of(1)];
    let landed = Desk::new(10, PlanSettings::default())
        .lands(with(Interpreter::Order, request(0, 6, stages)));
    assert_eq!(landed, [(0, 1, 2), (1, 2, 2), (2, 3, 1), (3, 4, 1), (4, 5, 1), (5, 6, 1)]);
}

#[test]
fn each_interpreter_places_the_same_stages_its_own_way() {
    for (interpreter, expected) in [
        (Interpreter::Any, vec![(0, 1, 2)]),
        (Interpreter::All, vec![(0, 1, 2), (0, 1, 6)]),
        (Interpreter::Order, vec![(0, 1, 2), (3, 4, 6)]),
        (Interpreter::OrderNoGap, vec![(2, 3, 2), (3, 4, 6)]),
    ] {
        let mut desk = Desk::new(10, greedy());
        desk.book(request(1, 3, [stage(8, 2)])).unwrap();
        assert_eq!(
            desk.lands(with(interpreter, request(0, 8, [stage(2, 1), stage(6, 1)]))),
            expected
        );
    }
}

#[test]
fn any_takes_the_first_stage_that_fits() {
    let choices = [stage(11, 1), stage(1, 9), stage(4, 2), stage(1, 1)];
    assert_eq!(
        Desk::new(10, greedy()).lands(with(Interpreter::Any, request(0, 4, choices))),
        [(0, 2, 4)]
    );
}

#[test]
fn a_recurring_booking_holds_every_period_from_its_first_and_none_before() {
    let mut desk = Desk::new(10, greedy());
    desk.book(every(DAY, request(48 + 23, 48 + 25, [stage(10, 2)]))).unwrap();
    assert_eq!(desk.lands(request(47, 60, [stage(10, 1)])), [(47, 48, 10)]);
    assert_eq!(
        desk.lands(request(300 * 24 - 1, 301 * 24, [stage(10, 1)])),
        [(300 * 24 + 1, 300 * 24 + 2, 10)]
    );
}

#[test]
fn a_daily_booking_keeps_clear_of_weekly_and_far_one_off_bookings() {
    let mut desk = Desk::new(10, greedy());
    desk.book(every(7 * DAY, request(5 * 24, 5 * 24 + 1, [stage(10, 1)]))).unwrap();
    desk.book(request(100 * 24 + 1, 100 * 24 + 2, [stage(1, 1)])).unwrap();
    assert_eq!(desk.lands(every(DAY, request(0, 6, [stage(10, 1)]))), [(2, 3, 10)]);
}

#[test]
fn a_recurring_request_whose_window_has_passed_starts_with_the_next() {
    let mut desk = Desk::new(10, greedy());
    desk.now = T0 + 3 * DAY + 7 * HOUR;
    let daily = || every(DAY, request(5, 6, [stage(1, 1)]));
    assert_eq!(desk.lands(daily()), [(4 * 24 + 5, 4 * 24 + 6, 1)]);
    desk.ids -= 1;
    desk.book(daily()).expect("a repeat is not a duplicate");
}

#[test]
fn a_booking_moves_until_its_users_average_is_within_the_cap() {
    let mut desk =
        Desk::new(10, PlanSettings { user_average: 0.5, average_window: 4 * HOUR, ..greedy() });
    desk.book(request(0, 2, [stage(10, 2)])).unwrap();
    assert_eq!(desk.lands(request(0, 12, [stage(10, 1)])), [(4, 5, 10)]);
    assert_eq!(
        desk.book_as("bob", request(0, 12, [stage(10, 1)])).unwrap().allocation.span().start,
        T0 + 2 * HOUR
    );
}

#[test]
fn containers_are_booked_at_the_size_that_the_scheduler_gives_them() {
    let mut cluster = cluster(greedy());
    cluster.settings.increment = containers(1);
    let odd = Stage::new(Resources::new(1500, 1), 2, 1500);
    let booking = Desk::of(&cluster, containers(10)).book(request(0, 1, [odd])).unwrap();
    assert_eq!(
        booking.allocation.parts().collect::<Vec<_>>(),
        [(T0..T0 + 2 * SECOND, &Resources::new(4096, 2))]
    );
}

#[test]
fn a_running_booking_can_be_lengthened_and_keeps_its_start() {
    let mut desk = Desk::new(10, PlanSettings::default());
    let id = desk.book(request(0, 2, [stage(10, 2)])).unwrap().id;
    let longer = desk
        .system
        .update(T0 + HOUR, id, &User::new("alice"), request(0, 3, [stage(10, 3)]))
        .unwrap();
    assert_eq!(longer.allocation.span(), T0..T0 + 3 * HOUR);
}

#[test]
fn yarn_lists_a_recurring_booking_within_one_period() {
    let booking = Desk::new(10, greedy()).book(every(DAY, request(23, 25, [stage(3, 2)]))).unwrap();
    assert_eq!(
        booking.yarn_allocations(),
        [(0..HOUR, containers(3)), (23 * HOUR..DAY, containers(3))]
    );
}
