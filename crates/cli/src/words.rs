//! Sizes, times and counts as people read and type them.

use std::time::Duration;

use jiff::Timestamp;
pub(crate) use warpline_core::parse_duration;
use warpline_server::wire::Amounts;

pub(crate) const MEMORY: &str = "memory-mb";
pub(crate) const VCORES: &str = "vcores";

/// `512M`, `1.5G`, `2T`.
pub(crate) fn memory(megabytes: u64) -> String {
    let (unit, scale) = match megabytes {
        0 => return "0".into(),
        1..1024 => ("M", 1),
        1024..1_048_576 => ("G", 1 << 10),
        _ => ("T", 1 << 20),
    };
    format!("{}{unit}", (megabytes as f64 / f64::from(scale) * 10.0).round() / 10.0)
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

/// The two largest units: `750ms`, `4.2s`, `3m05s`, `2h10m`, `3d04h`.
pub(crate) fn duration(millis: u64) -> String {
    let seconds = millis / 1000;
    match seconds {
        0 => format!("{millis}ms"),
        1..60 => format!("{seconds}.{}s", millis % 1000 / 100),
        60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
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

/// Megabytes, from `512`, `512M`, `1.5G` or `2 GiB`.
pub(crate) fn parse_memory(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale = match unit {
        "" | "m" | "mb" | "mi" | "mib" => Some(1.0),
        "g" | "gb" | "gi" | "gib" => Some(1024.0),
        "t" | "tb" | "ti" | "tib" => Some(1024.0 * 1024.0),
        _ => None,
    };
    match (number.trim().parse::<f64>(), scale) {
        (Ok(number), Some(scale)) if number > 0.0 => Ok((number * scale).ceil() as u64),
        _ => Err("write a size above zero, such as 512M or 1.5G".into()),
    }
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
    fn sizes_are_read_as_people_type_them() {
        for (text, megabytes) in
            [("512", 512), ("512m", 512), ("1.5G", 1536), (" 2 GiB ", 2048), ("1T", 1 << 20)]
        {
            assert_eq!(parse_memory(text), Ok(megabytes), "{text}");
        }
        for text in ["", "G", "0", "-1G", "1,5G", "12 parsecs", "nan", "inf"] {
            assert!(parse_memory(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_are_short() {
        assert_eq!([0, 1023, 1024, 1536, 3 << 20].map(memory), ["0", "1023M", "1G", "1.5G", "3T"]);
        let times = [750, 59_999, 185_000, 7_800_000, 273_600_000].map(duration);
        assert_eq!(times, ["750ms", "59.9s", "3m05s", "2h10m", "3d04h"]);
        let size = [("gpu", 2), (MEMORY, 2048), ("fpga", 0), (VCORES, 1)]
            .map(|(name, amount)| (name.into(), amount));
        assert_eq!(amounts(&size.into()), "2G, 1 vcore, 2 gpu");
    }

    #[test]
    fn a_printed_command_can_be_pasted() {
        assert_eq!(command_line(&["sh", "-c", "echo 'a' $B", ""]), r"sh -c 'echo '\''a'\'' $B' ''");
    }
}
