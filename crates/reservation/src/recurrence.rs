//! When a request repeats. Days and weeks follow its time zone, so they are not all equally long.

use std::str::FromStr;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use warpline_core::Millis;

use crate::{Interval, Refused, Request};

pub(crate) const DAY: Millis = 24 * 3_600_000;

/// A time zone, by the name that it was given: `Europe/Paris`, `+01:00`, or a POSIX rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    name: String,
    rules: TimeZone,
}

impl Zone {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A stored name may be missing from this machine's database. Its days are then 24 hours.
    pub(crate) fn stored(name: String) -> Self {
        name.parse().unwrap_or(Self { name, rules: TimeZone::UTC })
    }

    /// The moments within `range` at which its clocks change.
    pub(crate) fn changes(&self, range: Interval) -> impl Iterator<Item = Millis> {
        let later = timestamp(range.start).into_iter().flat_map(|from| self.rules.following(from));
        later
            .map(|change| change.timestamp().as_millisecond() as Millis)
            .take_while(move |at| *at < range.end)
    }

    /// How long it takes from `moment` until the clocks show `length` more.
    fn time_until(&self, moment: Millis, length: Millis) -> Option<Millis> {
        let shown = self.rules.to_datetime(timestamp(moment)?);
        let later = shown.checked_add(SignedDuration::from_millis(length.try_into().ok()?)).ok()?;
        (self.rules.to_timestamp(later).ok()?.as_millisecond() as Millis).checked_sub(moment)
    }
}

impl FromStr for Zone {
    type Err = Refused;

    fn from_str(text: &str) -> Result<Self, Refused> {
        let rules = DateTimeParser::new().parse_time_zone(text.trim()).map_err(|_| {
            let cause =
                format!("the server knows no zone \"{text:.100}\"; name one such as Europe/Paris");
            Refused::invalid("time-zone", cause)
        })?;
        Ok(Self { name: text.trim().into(), rules })
    }
}

fn timestamp(moment: Millis) -> Option<Timestamp> {
    Timestamp::from_millisecond(moment.try_into().ok()?).ok()
}

impl Request {
    /// Its zone, if its period is whole days.
    pub fn calendar(&self) -> Option<&Zone> {
        self.zone.as_ref().filter(|_| self.period.is_some_and(|period| period.is_multiple_of(DAY)))
    }

    /// How far the repeat of this number lies after `moment`.
    pub(crate) fn shift(&self, moment: Millis, repeat: u64) -> Millis {
        let length = self.period.unwrap_or(0).saturating_mul(repeat);
        let zone = self.calendar().filter(|_| repeat > 0);
        zone.and_then(|zone| zone.time_until(moment, length)).unwrap_or(length)
    }

    /// Its arrival and deadline at this repeat.
    pub(crate) fn window_at(&self, repeat: u64) -> (Millis, Millis) {
        let moved = |moment: Millis| moment.saturating_add(self.shift(moment, repeat));
        (moved(self.arrival), moved(self.deadline))
    }

    /// The number of the first repeat that `end_of` puts after `time`.
    pub(crate) fn first_repeat_after(
        &self,
        time: Millis,
        end_of: impl Fn(u64) -> Millis,
    ) -> Option<u64> {
        let Some(past) = time.checked_sub(end_of(0)) else { return Some(0) };
        // A change of the clocks moves it by less than a period.
        let near = past / self.period?;
        (near..=near.saturating_add(2)).find(|&repeat| end_of(repeat) > time)
    }

    /// Stretches of `window`, each with the shift that a booking there has at this repeat.
    ///
    /// A booking moves as its start does. So where the clocks change, the earlier stretch reaches as
    /// far into the later one as a booking can last.
    pub(crate) fn shifts_within(&self, window: Interval, repeat: u64) -> Vec<(Interval, Millis)> {
        let shift = |moment| self.shift(moment, repeat);
        let lasts = match &self.stages[..] {
            [only] if only.gang == only.containers => only.duration,
            _ => window.end - window.start,
        };
        let (mut stretches, mut start) = (Vec::new(), window.start);
        while shift(start) != shift(window.end) {
            let (mut same, mut other) = (start, window.end);
            while other - same > 1 {
                let middle = same.midpoint(other);
                *if shift(middle) == shift(start) { &mut same } else { &mut other } = middle;
            }
            stretches.push((start..window.end.min(other.saturating_add(lasts)), shift(start)));
            start = other;
        }
        stretches.push((start..window.end, shift(start)));
        stretches
    }
}
