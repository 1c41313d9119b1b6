//! Sizes, times and counts as people read and type them.

use std::time::Duration;

use jiff::Timestamp;
use warpline_core::{Megabytes, Span};
pub(crate) use warpline_core::{parse_duration, parse_memory};
use warpline_wire::Amounts;

pub(crate) const MINUTE: u64 = 60_000;
pub(crate) const DAY: u64 = 24 * 60 * MINUTE;
pub(crate) const MEMORY: &str = "memory-mb";
pub(crate) const VCORES: &str = "vcores";

pub(crate) fn memory(megabytes: u64) -> String {
    Megabytes(megabytes).to_string()
}

/// `1G, 2 vcores, 1 gpu`, without the types of which there is none.
pub(crate) fn amounts(amounts: &Amounts) -> String {
    let mut present: Vec<_> = amounts.iter().filter(|&(_, &amount)| amount > 0).collect();
    present.sort_by_key(|&(name, _)| (name != MEMORY, name != VCORES));
    let words = present.into_iter().map(|(name, &amount)| match name.as_str() {
        MEMORY => memory(amount),
        VCORES => count(amount, "vcore"),
        _ => format!("{amount} {name}"),
    });
    or_dash(words.collect::<Vec<_>>().join(", "))
}

pub(crate) fn or_dash(text: String) -> String {
    if text.is_empty() { "-".into() } else { text }
}

/// `1 run`, `2 runs`.
pub(crate) fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

pub(crate) fn duration(millis: u64) -> String {
    Span(millis).to_string()
}

/// Not rounded, and as an option takes it.
pub(crate) fn exact_duration(millis: u64) -> String {
    Span(millis).exact().replace(' ', "")
}

pub(crate) fn now() -> u64 {
    Timestamp::now().as_millisecond() as u64
}

/// From `start` until `end`, or until now.
pub(crate) fn elapsed(start: u64, end: Option<u64>) -> String {
    duration(end.unwrap_or_else(now).saturating_sub(start))
}

/// In the local time zone.
pub(crate) fn moment(millis: u64) -> String {
    let moment =
        i64::try_from(millis).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let local = moment.map(|moment| moment.to_zoned_datetime(jiff::tz::TimeZone::system()));
    local.map_or("-".into(), |local| local.strftime("%Y-%m-%d %H:%M:%S").to_string())
}

/// A command as one would type it into a shell.
pub(crate) fn command_line<S: AsRef<str>>(words: &[S]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c);
    let quoted = words.iter().map(|word| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(is_plain) => word.to_owned(),
        word => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

/// `gpu=1`.
pub(crate) fn parse_resource(text: &str) -> Result<(String, u64), String> {
    let pair = text
        .split_once('=')
        .and_then(|(name, amount)| Some((name.trim(), amount.trim().parse().ok()?)));
    match pair {
        Some(("memory" | MEMORY, _)) => Err("give memory with --memory".into()),
        Some((VCORES, _)) => Err("give cores with --vcores".into()),
        Some((name, amount)) if !name.is_empty() => Ok((name.to_owned(), amount)),
        _ => Err("write a name and a whole number, such as gpu=1".into()),
    }
}

/// A time that cannot be none.
pub(crate) fn parse_span(text: &str) -> Result<Duration, String> {
    let time = Some(parse_duration(text)?).filter(|time| !time.is_zero());
    time.ok_or_else(|| "write a time above zero, or leave the option out".into())
}

pub(crate) fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_begin_with_memory_and_cores() {
        let size = [("gpu", 2), (MEMORY, 2048), ("fpga", 0), (VCORES, 1)]
            .map(|(name, amount)| (name.into(), amount));
        assert_eq!(amounts(&size.into()), "2G, 1 vcore, 2 gpu");
    }

    #[test]
    fn a_printed_command_can_be_pasted() {
        assert_eq!(command_line(&["sh", "-c", "echo 'a' $B", ""]), r"sh -c 'echo '\''a'\'' $B' ''");
    }
}
