//! Sizes and times as people type and read them: on the command line, in files, on pages and in messages.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use crate::Millis;

/// The megabytes in a unit of memory, or in none. G, GB and GiB are all 2^30 bytes, as in Hadoop and Slurm.
pub fn memory_unit(unit: &str) -> Option<f64> {
    let lower = unit.to_lowercase();
    let prefix = lower.strip_suffix('b').unwrap_or(&lower);
    let prefix = if unit.is_empty() { "m" } else { prefix.strip_suffix('i').unwrap_or(prefix) };
    let power = ["k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    Some(1024f64.powi(power as i32 - 1))
}

/// Megabytes, from `512`, `512M`, `1.5G` or `2 GiB`.
pub fn parse_memory(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    match (number.trim().parse::<f64>(), memory_unit(unit)) {
        (Ok(number), Some(scale)) if number > 0.0 => Ok((number * scale).ceil() as u64),
        _ => Err("write a size above zero, such as 512M or 1.5G".into()),
    }
}

/// Memory, shown to a tenth: `512M`, `1.5G`, `2T`, or with `{:#}` for prose, `1.5 GB`.
pub struct Megabytes(pub u64);

impl Megabytes {
    /// As [`parse_memory`] reads it back.
    pub fn exact(&self) -> String {
        match self.0 {
            whole if whole > 0 && whole % 1024 == 0 => format!("{}G", whole / 1024),
            other => format!("{other}M"),
        }
    }

    /// In prose, with the digits that tell an amount from a limit just below it: `32 GB`, `4.001 GB`.
    pub fn precise(&self) -> String {
        let (unit, scale) = match self.0 {
            ..1024 => ('M', 1),
            1_048_576.. if self.0.is_multiple_of(1 << 17) => ('T', 1 << 20),
            _ => ('G', 1 << 10),
        };
        format!("{} {unit}B", (self.0 as f64 * 1000.0 / f64::from(scale)).round() / 1000.0)
    }
}

impl fmt::Display for Megabytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) = match self.0 {
            0 => return f.write_str("0"),
            1..1024 => ('M', 1),
            1024..1_048_576 => ('G', 1 << 10),
            _ => ('T', 1 << 20),
        };
        let figure = (self.0 as f64 * 10.0 / f64::from(scale)).round() / 10.0;
        if f.alternate() { write!(f, "{figure} {unit}B") } else { write!(f, "{figure}{unit}") }
    }
}

/// A length of time, shown in its two largest units: `4.2s`, `3m05s`, `3d04h`, or with `{:#}` for prose, `2.5 h`.
pub struct Span(pub Millis);

impl Span {
    /// As [`parse_duration`] reads it back.
    pub fn exact(&self) -> String {
        humantime::format_duration(Duration::from_millis(self.0)).to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (millis, seconds) = (self.0, self.0 / 1000);
        match (f.alternate(), seconds) {
            (false, 0) => write!(f, "{millis}ms"),
            (false, 1..60) => write!(f, "{seconds}.{}s", millis % 1000 / 100),
            (false, 60..3600) => write!(f, "{}m{:02}s", seconds / 60, seconds % 60),
            (false, 3600..86_400) => write!(f, "{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
            (false, _) => write!(f, "{}d{:02}h", seconds / 86_400, seconds % 86_400 / 3600),
            (true, 0) => write!(f, "{millis} ms"),
            (true, 1..10) => write!(f, "{:.1} s", millis as f64 / 1000.0),
            (true, 10..120) => write!(f, "{seconds} s"),
            (true, 120..7200) => write!(f, "{} min", seconds / 60),
            (true, 7200..172_800) => write!(f, "{} h", (seconds as f64 / 360.0).round() / 10.0),
            (true, _) => write!(f, "{} days", (seconds as f64 / 8640.0).round() / 10.0),
        }
    }
}

/// A time in RFC 3339, in UTC.
pub fn moment(time: Millis) -> String {
    const END_OF_YEAR_9999: Millis = 253_402_300_799_000;
    let at = UNIX_EPOCH + Duration::from_millis(time.min(END_OF_YEAR_9999));
    if time.is_multiple_of(1000) {
        humantime::format_rfc3339_seconds(at).to_string()
    } else {
        humantime::format_rfc3339_millis(at).to_string()
    }
}

/// Reads `90s`, `1h30m`, `2 Hours`, `H:MM:SS` or `D-H:MM:SS`. Letter case is ignored, so `M` is minutes.
///
/// A bare number and `1:30` are refused: tools disagree on whether they are seconds, minutes or hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let time =
        if text.contains(':') { clock(&text) } else { humantime::parse_duration(&text).ok() };
    time.ok_or_else(|| {
        "write a time with its unit, such as 90s, 15m or 1h30m, or as H:MM:SS or D-H:MM:SS".into()
    })
}

fn clock(text: &str) -> Option<Duration> {
    let number = |part: &str| part.parse::<u32>().ok().map(u64::from);
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts = clock.split(':').map(number).collect::<Option<Vec<_>>>()?;
    let [hours, minutes @ ..60, seconds @ ..60] = parts[..] else { return None };
    Some(Duration::from_secs(((number(days)? * 24 + hours) * 60 + minutes) * 60 + seconds))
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
        for text in ["", "G", "0", "-1G", "1,5G", "5B", "12 parsecs", "nan", "inf"] {
            assert!(parse_memory(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_are_short() {
        let sizes = [0, 1023, 1024, 1536, 3 << 20].map(|size| Megabytes(size).to_string());
        assert_eq!(sizes, ["0", "1023M", "1G", "1.5G", "3T"]);
        let sizes =
            [1023, 1536, 4097, 32_768, 3 << 19, 1025 << 10].map(|it| Megabytes(it).precise());
        assert_eq!(sizes, ["1023 MB", "1.5 GB", "4.001 GB", "32 GB", "1.5 TB", "1025 GB"]);
        let times = [750, 59_999, 185_000, 7_800_000, 273_600_000].map(|it| Span(it).to_string());
        assert_eq!(times, ["750ms", "59.9s", "3m05s", "2h10m", "3d04h"]);
        let times = [750, 1500, 90_000, 9_000_000, 10_799_000].map(|it| format!("{:#}", Span(it)));
        assert_eq!(times, ["750 ms", "1.5 s", "90 s", "2.5 h", "3 h"]);
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, seconds) in [
            ("15M", 900),
            ("15m", 900),
            ("2H", 7200),
            (" 1H30M ", 5400),
            ("1.5h", 5400),
            ("2 Days", 172_800),
            ("02:00:00", 7200),
            ("0:01:30", 90),
            ("100:00:00", 360_000),
            ("2-3:04:05", 183_845),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "90", "1:30", "1:60:00", "1:00:00:00", "-1:00:00", "1-2", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
