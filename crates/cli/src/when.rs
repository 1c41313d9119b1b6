//! Moments as people type them and read them, in the local zone. Times are milliseconds since the epoch.

use jiff::civil::{Date, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::words;

const EXAMPLES: &str = "write it as 06:00, 6pm, \"fri 18:00\", \"2027-01-31 06:00\" or \"in 2h\"";
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// 29 February comes within this many days.
const LONGEST_WAIT: usize = 8 * 366;

pub(crate) struct Calendar {
    pub(crate) now: u64,
    pub(crate) zone: TimeZone,
}

/// What a text says. Whatever it leaves open is taken from the next moment that agrees with the rest.
#[derive(Default)]
struct Said {
    time: Option<Time>,
    /// From today.
    days_ahead: Option<usize>,
    /// Monday is 0.
    weekday: Option<i8>,
    day: Option<i8>,
    month: Option<i8>,
    year: Option<i16>,
    zone: Option<TimeZone>,
    /// Such as `CEST`. Many zones share theirs, so only the local zone's own are understood.
    abbreviation: Option<String>,
}

impl Calendar {
    pub(crate) fn local(now: u64) -> Self {
        Self { now, zone: TimeZone::system() }
    }

    /// A time without a day is the first such time after `after`.
    pub(crate) fn read(&self, text: &str, after: u64) -> Result<u64, String> {
        let text = text.trim().to_lowercase();
        if text == "now" {
            return Ok(self.now);
        }
        if let Some(length) = text.strip_prefix("in ").or(text.strip_prefix('+')) {
            return Ok(self.now.saturating_add(words::millis(words::parse_duration(length)?)));
        }
        let moment = match text.parse::<Timestamp>() {
            Ok(moment) => moment,
            Err(_) => self.resolve(&Said::read(&text)?, after)?,
        };
        moment.as_millisecond().try_into().map_err(|_| "that is before 1970".into())
    }

    fn resolve(&self, said: &Said, after: u64) -> Result<Timestamp, String> {
        let time = match (said.time, said.day, said.month) {
            (_, Some(number), None) => {
                return Err(format!(
                    "{number} is ambiguous; for a time of day write {number:02}:00, and give a date its month"
                ));
            }
            (_, None, Some(_)) => {
                return Err("a month needs its day, as in \"26 Dec 06:00\"".into());
            }
            (None, ..) => return Err(format!("it has no time of day; {EXAMPLES}")),
            (Some(time), ..) => time,
        };
        let zone = said.zone.as_ref().unwrap_or(&self.zone);
        let days_from = |first: Date| std::iter::successors(Some(first), |day| day.tomorrow().ok());
        let [today, after] = [self.now, after].map(|moment| zone.to_datetime(timestamp(moment)));
        let date = match (said.days_ahead, said.year, said.month.zip(said.day)) {
            (Some(days), ..) => days_from(today.date()).nth(days),
            (_, Some(year), Some((month, day))) => Date::new(year, month, day).ok(),
            (_, _, Some(_)) => days_from(after.date())
                .take(LONGEST_WAIT)
                .find(|date| said.month.zip(said.day) == Some((date.month(), date.day()))),
            _ => days_from(after.date())
                .find(|&date| said.agrees_with(date) && date.to_datetime(time) > after),
        };
        let date = date.ok_or("there is no such date")?;
        if !said.agrees_with(date) {
            return Err(format!("its parts disagree: {} is a {}", date, date.strftime("%A")));
        }

        let clock = date.to_datetime(time);
        let offsets = match zone.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => vec![offset],
            AmbiguousOffset::Fold { before, after } => vec![before, after],
            AmbiguousOffset::Gap { .. } => {
                return Err(format!("the clocks skip {} on {date}", time.strftime("%H:%M")));
            }
        };
        let moments = offsets.iter().filter_map(|offset| offset.to_timestamp(clock).ok());
        let is_meant = |&moment: &Timestamp| {
            let own = zone.to_offset_info(moment);
            said.abbreviation
                .as_ref()
                .is_none_or(|said| said.eq_ignore_ascii_case(own.abbreviation()))
        };
        match moments.filter(is_meant).collect::<Vec<_>>()[..] {
            [moment] => Ok(moment),
            [] => Err(format!(
                "`{}` is not a day, nor the local zone's name at that time; name a zone as UTC, +01:00 or Europe/Paris",
                said.abbreviation.as_deref().unwrap_or_default()
            )),
            [first, second, ..] => {
                let [first, second] = [first, second].map(|moment| {
                    moment.to_zoned_datetime(zone.clone()).strftime("%F %H:%M %:z").to_string()
                });
                Err(format!(
                    "the clocks go back, so it comes twice; write \"{first}\" or \"{second}\""
                ))
            }
        }
    }

    /// The zone in which a time is meant: the one that it names, or else the local one.
    pub(crate) fn zone_of(&self, text: &str) -> TimeZone {
        let text = text.trim().to_lowercase();
        let written = jiff::fmt::temporal::Pieces::parse(&text).ok();
        let offset = written.and_then(|pieces| pieces.to_numeric_offset()).map(TimeZone::fixed);
        let named = || Said::read(&text).ok().filter(|said| said.time.is_some())?.zone;
        offset.or_else(named).unwrap_or_else(|| self.zone.clone())
    }

    /// The moment at which the clocks show `period` more, if that is whole days.
    pub(crate) fn repeat(&self, moment: u64, period: u64) -> u64 {
        let shown = self.zone.to_datetime(timestamp(moment));
        let days = i64::try_from(period).ok().filter(|_| period.is_multiple_of(words::DAY));
        let later = days.and_then(|it| shown.checked_add(SignedDuration::from_millis(it)).ok());
        let later = later.and_then(|later| self.zone.to_timestamp(later).ok());
        later.map_or(moment.saturating_add(period), |later| later.as_millisecond() as u64)
    }

    pub(crate) fn zoned(&self, moment: u64) -> ZonedDateTime {
        timestamp(moment).to_zoned_datetime(self.zone.clone())
    }

    /// `Sat 2027-01-30 06:00 CET`, which [`read`](Self::read) takes back.
    pub(crate) fn show(&self, moment: u64) -> String {
        let local = self.zoned(moment);
        let format = if local.second() == 0 { "%a %F %H:%M %Z" } else { "%a %F %T %Z" };
        local.strftime(format).to_string()
    }

    /// One of the server's messages, with its times in the local zone instead of UTC.
    pub(crate) fn localise(&self, message: &str) -> String {
        let word = |word: &str| {
            let bare = word.trim_end_matches([',', ';', ':', '.']);
            match bare.parse::<Timestamp>() {
                Ok(moment) => self.show(moment.as_millisecond() as u64) + &word[bare.len()..],
                Err(_) => word.into(),
            }
        };
        message.split(' ').map(word).collect::<Vec<_>>().join(" ")
    }
}

fn timestamp(moment: u64) -> Timestamp {
    let moment =
        i64::try_from(moment).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    moment.unwrap_or(Timestamp::MAX)
}

impl Said {
    /// `text` is in lower case.
    fn read(text: &str) -> Result<Self, String> {
        let text =
            format!("{text} ").replace(',', " ").replace(" am ", "am ").replace(" pm ", "pm ");
        let mut said = Self::default();
        for word in text.split_whitespace().filter(|word| !["at", "on"].contains(word)) {
            match word
                .split_once('t')
                .filter(|(date, _)| date.len() == "2027-01-31".len() && date.contains('-'))
            {
                Some((date, time)) => {
                    [date, time].into_iter().try_for_each(|part| said.take(part))?
                }
                None => said.take(word)?,
            }
        }
        let names_a_day = said.days_ahead.is_some() || said.weekday.or(said.day).is_some();
        if names_a_day && text.contains("midnight") {
            return Err("midnight is ambiguous: a day has one at either end; write 00:00 and the day that it begins".into());
        }
        Ok(said)
    }

    fn take(&mut self, word: &str) -> Result<(), String> {
        fn set<T>(slot: &mut Option<T>, value: T) -> Result<(), String> {
            slot.replace(value)
                .map_or(Ok(()), |_| Err(format!("it says one thing twice; {EXAMPLES}")))
        }
        let among = |names: &[&str]| {
            names
                .iter()
                .position(|name| word.len() >= 3 && name.starts_with(word))
                .map(|at| at as i8)
        };
        let numbers: Option<Vec<i16>> =
            word.split(['-', '/', '.']).map(|part| part.parse().ok()).collect();
        let small = |number: i16| i8::try_from(number).map_err(|_| "there is no such date");

        if let Some(zone) = zone(word) {
            set(&mut self.zone, zone)
        } else if let Some(time) = time_of_day(word) {
            set(&mut self.time, time?)
        } else if let Some(days) = ["today", "tomorrow"].iter().position(|&name| name == word) {
            set(&mut self.days_ahead, days)
        } else if let Some(weekday) = among(&WEEKDAYS) {
            set(&mut self.weekday, weekday)
        } else if let Some(month) = among(&MONTHS) {
            set(&mut self.month, month + 1)
        } else {
            match numbers.as_deref() {
                Some(&[year @ (1970..)]) if self.month.is_some() => set(&mut self.year, year),
                Some(&[day @ ..=31]) => set(&mut self.day, small(day)?),
                Some(&[year @ (1970..), month, day]) => {
                    set(&mut self.year, year)?;
                    set(&mut self.month, small(month)?)?;
                    set(&mut self.day, small(day)?)
                }
                Some(&[_, _, ..]) => Err(format!(
                    "{word} is ambiguous: day and month come in either order; write a date as 2027-01-31 or 31 Jan, and a time as 06:00"
                )),
                _ if word.len() <= 5 && word.chars().all(|c| c.is_ascii_alphabetic()) => {
                    set(&mut self.abbreviation, word.into())
                }
                _ => Err(format!("`{word}` is not part of a time; {EXAMPLES}")),
            }
        }
    }

    fn agrees_with(&self, date: Date) -> bool {
        self.weekday.is_none_or(|weekday| weekday == date.weekday().to_monday_zero_offset())
            && self.month.zip(self.day).is_none_or(|said| said == (date.month(), date.day()))
    }
}

/// `utc`, `+01:00`, `-0800`, `+03` or `europe/paris`.
fn zone(word: &str) -> Option<TimeZone> {
    if ["utc", "z"].contains(&word) {
        return Some(TimeZone::UTC);
    }
    let Some(digits) = word.strip_prefix(['+', '-']) else {
        return TimeZone::get(word).ok().filter(|_| word.contains('/'));
    };
    let digits = format!("{:0<4}", digits.replace(':', ""));
    let (hours, minutes) =
        digits.split_at_checked(2).filter(|_| digits.len() == 4 && word.len() > 2)?;
    let seconds = (hours.parse::<i32>().ok()? * 60 + minutes.parse::<i32>().ok()?) * 60;
    Offset::from_seconds(if word.starts_with('-') { -seconds } else { seconds })
        .ok()
        .map(TimeZone::fixed)
}

/// `None` if the word is not meant as one.
fn time_of_day(word: &str) -> Option<Result<Time, String>> {
    let word = match word {
        "noon" => "12:00",
        "midnight" => "00:00",
        _ => word,
    };
    let half = ["am", "pm"].iter().position(|half| word.ends_with(half));
    let digits = &word[..word.len() - if half.is_some() { 2 } else { 0 }];
    let parts: Vec<i8> = digits.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match parts[..] {
        [hour] if half.is_some() => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match half {
        Some(half) => (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i8),
        None => Some(hour),
    };
    let time = hour.and_then(|hour| Time::new(hour, minute, second, 0).ok());
    Some(time.ok_or_else(|| format!("there is no time of day {word}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Friday 26 March 2027 at 14:00 in central Europe, where the clocks go forward on Sunday.
    fn calendar() -> Calendar {
        let now = "2027-03-26T13:00Z".parse::<Timestamp>().unwrap().as_millisecond() as u64;
        Calendar { now, zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap() }
    }

    fn read(text: &str) -> Result<String, String> {
        let calendar = calendar();
        calendar.read(text, calendar.now).map(|moment| calendar.show(moment))
    }

    #[test]
    fn times_are_read_as_people_type_them_and_as_they_are_shown() {
        for (text, shown) in [
            ("06:00", "Sat 2027-03-27 06:00 CET"),
            ("14:00", "Sat 2027-03-27 14:00 CET"),
            (" 6 PM ", "Fri 2027-03-26 18:00 CET"),
            ("12:30am", "Sat 2027-03-27 00:30 CET"),
            ("tomorrow at noon", "Sat 2027-03-27 12:00 CET"),
            ("midnight", "Sat 2027-03-27 00:00 CET"),
            ("Fri 18:00", "Fri 2027-03-26 18:00 CET"),
            ("friday 9:15:30", "Fri 2027-04-02 09:15:30 CEST"),
            ("26 Dec 06:00", "Sun 2027-12-26 06:00 CET"),
            ("February 29, 6am", "Tue 2028-02-29 06:00 CET"),
            ("1 Jan 2029 06:00", "Mon 2029-01-01 06:00 CET"),
            ("2027-04-30T06:00", "Fri 2027-04-30 06:00 CEST"),
            ("2027/04/30 06:00 -0800", "Fri 2027-04-30 16:00 CEST"),
            ("2027-04-30T06:00+01:00", "Fri 2027-04-30 07:00 CEST"),
            ("05:00 UTC", "Sat 2027-03-27 06:00 CET"),
            ("2027-10-31 02:30 CET", "Sun 2027-10-31 02:30 CET"),
            ("in 48h", "Sun 2027-03-28 15:00 CEST"),
            ("now", "Fri 2027-03-26 14:00 CET"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(shown), "{text}");
            assert_eq!(read(shown).as_deref(), Ok(shown));
        }
    }

    #[test]
    fn an_unclear_time_is_refused_with_the_cause() {
        for (text, cause) in [
            ("6", "write 06:00"),
            ("tomorrow", "no time of day"),
            ("", "no time of day"),
            ("03/04/2027 06:00", "either order"),
            ("fri midnight", "either end"),
            ("6.30", "a time as 06:00"),
            ("sun 02:30", "the clocks skip 02:30 on 2027-03-28"),
            ("2027-10-31 02:30", "\"2027-10-31 02:30 +02:00\" or \"2027-10-31 02:30 +01:00\""),
            ("06:00 IST", "nor the local zone's name"),
            ("mon 2027-03-27 06:00", "is a Saturday"),
            ("30 feb 06:00", "no such date"),
            ("25:00", "no time of day 25:00"),
            ("13pm", "no time of day 13pm"),
            ("06:00 07:00", "twice"),
            ("in 2", "with its unit"),
            ("übermorgen 06:00", "not part of a time"),
        ] {
            let refusal = read(text).unwrap_err();
            assert!(refusal.contains(cause), "{text}: {refusal}");
        }
    }

    #[test]
    fn the_servers_times_are_shown_in_the_local_zone() {
        assert_eq!(
            calendar().localise("short of 2 vcores at 2027-03-27T05:00:00Z; sorry"),
            "short of 2 vcores at Sat 2027-03-27 06:00 CET; sorry"
        );
    }
}
