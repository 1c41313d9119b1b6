//! Times as people type them, on the command line and in files.

use std::time::Duration;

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
