//! Java's spellings of values.

pub(crate) use warpline_reservation::simple_name;

/// Decimal, or hexadecimal after `0x`.
pub(crate) fn integer(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let parsed = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => {
            i64::from_str_radix(hex, 16).ok().and_then(|magnitude| magnitude.checked_mul(sign))
        }
        None => text.parse().ok(),
    };
    parsed.ok_or_else(|| not_a("whole number", text))
}

/// A whole number with one of Hadoop's units of time, or else of milliseconds.
pub(crate) fn millis(text: &str) -> Result<i64, String> {
    let lower = text.trim().to_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let (times, over) = match &lower[number.len()..] {
        "ns" => (1, 1_000_000),
        "us" => (1, 1000),
        "s" => (1000, 1),
        "m" => (60_000, 1),
        "h" => (3_600_000, 1),
        "d" => (86_400_000, 1),
        "ms" => (1, 1),
        _ => return integer(text),
    };
    Ok(integer(number)?.saturating_mul(times) / over)
}

/// May end in `f` or `d`, as a literal does.
pub(crate) fn float(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    digits.parse().ok().filter(|float: &f64| float.is_finite()).ok_or_else(|| not_a("number", text))
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    text.trim().to_ascii_lowercase().parse().ok()
}

fn not_a(what: &str, text: &str) -> String {
    let hint = if text.contains("${") {
        "; that variable is not set"
    } else if text.ends_with('%') {
        "; this key takes no % sign"
    } else if text.contains(',') {
        "; write it without a comma, and any decimals after a point"
    } else {
        ""
    };
    format!("`{text}` is not a {what}{hint}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_java_writes_them() {
        for (text, value) in
            [(" 12\n", 12), ("+7", 7), ("-1", -1), ("0x400", 1024), ("-0X10", -16), ("010", 10)]
        {
            assert_eq!(integer(text), Ok(value), "{text}");
        }
        for (text, value) in
            [("0.8f", 0.8), ("-1.0F", -1.0), ("2d", 2.0), (".5", 0.5), ("5.", 5.0), ("1e-1", 0.1)]
        {
            assert_eq!(float(text), Ok(value), "{text}");
        }
        for text in ["", "1.5", "1 000", "--1", "99999999999999999999"] {
            assert!(integer(text).is_err(), "{text}");
        }
        for text in ["", "f", "NaN", "inf", "0,5", "30%"] {
            assert!(float(text).is_err(), "{text}");
        }
    }
}
