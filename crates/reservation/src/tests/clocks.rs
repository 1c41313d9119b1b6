//! Daily bookings across changes of the clocks.

use jiff::tz::TimeZone;

use super::*;
use crate::{Interval, Zone};

/// As rules, so that no database of zones is needed.
const PARIS: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";

/// This hour on the zone's clock, on a day soon after `T0`.
fn local(zone: &str, hour: i8) -> Millis {
    let today = jiff::Timestamp::from_millisecond((T0 + 2 * DAY) as i64).unwrap();
    let zone = TimeZone::posix(zone).unwrap();
    zone.to_timestamp(zone.to_datetime(today).date().at(hour, 0, 0, 0)).unwrap().as_millisecond()
        as Millis
}

fn daily(zone: Option<&str>, window: Interval, hours: u64) -> Request {
    let zone = zone.map(|zone| zone.parse::<Zone>().unwrap());
    Request {
        period: Some(DAY),
        zone,
        ..Request::new(window.start, window.end, vec![stage(10, hours)])
    }
}

fn at(zone: &str, hour: i8) -> Interval {
    local(zone, hour)..local(zone, hour) + HOUR
}

fn desk() -> Desk {
    Desk::new(10, greedy())
}

impl Desk {
    fn preview(&self, request: Request) -> Result<Reservation, Refused> {
        self.system.preview(T0, ReservationId::default(), "etl", &User::new("alice"), request)
    }
}

#[test]
fn a_daily_booking_keeps_its_local_time_and_its_length_all_year() {
    let rules = TimeZone::posix(PARIS).unwrap();
    for (hour, others) in [(5, &[][..]), (2, &[3])] {
        let booking = desk().book(daily(Some(PARIS), at(PARIS, hour), 1)).unwrap();
        let (mut time, mut odd) = (T0, Vec::new());
        for _ in 0..365 {
            let next = booking.occurrence(time).unwrap();
            assert_eq!(
                (next.end - next.start, booking.amount_at(next.start)),
                (HOUR, containers(10))
            );
            assert_eq!(booking.next_change(time), Some(next.start));
            let start =
                rules.to_datetime(jiff::Timestamp::from_millisecond(next.start as i64).unwrap());
            odd.extend(Some(start.hour()).filter(|shown| *shown != hour));
            time = next.end;
        }
        assert_eq!(odd, others, "the hour that the clocks skip is not lost");
    }
}

#[test]
fn admission_sees_where_bookings_meet_in_the_other_half_of_the_year() {
    let mut desk = desk();
    desk.book(daily(Some(PARIS), at(PARIS, 12), 1)).unwrap();
    let fixed = [11, 13].map(|hour| desk.preview(daily(None, at(PARIS, hour), 1)).is_ok());
    assert_eq!(
        fixed.iter().filter(|fits| **fits).count(),
        1,
        "one neighbour is met in summer or winter"
    );
    // For three weeks in March, 07:00 in New York is noon in Paris.
    assert!(desk.preview(daily(Some(NEW_YORK), at(NEW_YORK, 7), 1)).is_err());
    assert!(desk.preview(daily(Some(NEW_YORK), at(NEW_YORK, 8), 1)).is_ok());
}

#[test]
fn bookings_in_one_zone_can_follow_each_other_through_the_night_of_the_change() {
    let mut desk = desk();
    desk.book(daily(Some(PARIS), at(PARIS, 4), 1)).unwrap();
    desk.book(daily(Some(PARIS), local(PARIS, 0)..local(PARIS, 1), 1)).unwrap();
    let third =
        desk.book(daily(Some(PARIS), local(PARIS, 2) + HOUR / 2..local(PARIS, 6), 1)).unwrap();
    assert!(third.allocation.span().end <= local(PARIS, 6));
    let booked = desk.system.plans(None, T0..T0 + 800 * DAY).unwrap().remove(0).booked;
    assert_eq!(booked.peak(), containers(10));
}
