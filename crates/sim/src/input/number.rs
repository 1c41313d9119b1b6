//! Numbers as traces spell them.

/// Past this, a double no longer holds every whole number.
const LARGEST: f64 = 9e15;

/// What spreadsheets put between thousands, where it cannot be a decimal point.
pub(super) const GROUPERS: [char; 5] = [',', '\'', ' ', '\u{a0}', '\u{202f}'];

/// A finite number, written with a decimal point if it has a fraction.
pub(super) fn real(name: &str, text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        Ok(value) if value.abs() <= LARGEST => Ok(value),
        Ok(value) if value.is_finite() => Err(format!("{name} is too large: {}", excerpt(text))),
        _ if text.trim().is_empty() => Err(format!("{name} is empty")),
        _ if text.contains(GROUPERS) && !text.contains(char::is_alphabetic) => Err(format!(
            "{name} is {}; write it with a decimal point and no thousands separator",
            excerpt(text)
        )),
        _ => Err(format!("{name} is {}, which is not a number", excerpt(text))),
    }
}

/// A whole number that is not negative. `7.0` and `5.3E+10` pass, as spreadsheets write them.
pub(super) fn whole(name: &str, text: &str) -> Result<u64, String> {
    let value = real(name, text)?;
    if may_be_grouped(text) {
        Err(format!("{name} is {}; write it with no thousands separator", excerpt(text)))
    } else if value < 0.0 {
        Err(format!("{name} is negative: {}", excerpt(text)))
    } else if value.fract() != 0.0 {
        Err(format!("{name} is {}, which is not a whole number", excerpt(text)))
    } else {
        Ok(value as u64)
    }
}

/// Whether the point may stand between thousands, as in `27.968`.
pub(crate) fn may_be_grouped(text: &str) -> bool {
    text.trim().split_once('.').is_some_and(|(before, after)| {
        before.len() <= 3
            && before.parse::<u16>().is_ok_and(|thousands| thousands > 0)
            && after.len() == 3
            && after.bytes().all(|byte| byte.is_ascii_digit())
    })
}

fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_survive_a_spreadsheet() {
        for (text, value) in [("7", 7), (" 7.0 ", 7), ("-0.0", 0), ("5.3E+10", 53_000_000_000)] {
            assert_eq!(whole("x", text), Ok(value), "{text}");
        }
    }

    #[test]
    fn ambiguous_and_impossible_numbers_are_refused() {
        for text in ["12.000", "12,000", "1.5", "-1", "NaN", "inf", "1e30", "", "seven"] {
            assert!(whole("x", text).is_err(), "{text}");
        }
    }
}
