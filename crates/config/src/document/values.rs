//! Plain values as people type them. Each function fits [`Section::get`](super::Section::get).

use std::time::Duration;

use super::Value;
use super::write::inline;
use crate::diagnostic::suggestion;

/// Longer than anything meant, and short enough to add to any clock.
const LONGEST_DURATION: Duration = Duration::from_secs(1000 * 365 * 86_400);

pub(crate) fn expected(what: &str, found: &Value) -> String {
    format!("expected {what}, found {}", inline(found))
}

pub(crate) fn is_word(value: &Value, word: &str) -> bool {
    matches!(value, Value::Text(text) if text.trim().eq_ignore_ascii_case(word))
}

pub(crate) fn flag(value: &Value) -> Result<bool, String> {
    match value {
        Value::Bool(flag) => Ok(*flag),
        _ if is_word(value, "true") => Ok(true),
        _ if is_word(value, "false") => Ok(false),
        _ => Err(expected("true or false", value)),
    }
}

/// Trimmed, and possibly empty.
pub(crate) fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::Text(text) => Ok(text.trim().to_owned()),
        Value::Integer(integer) => Ok(integer.to_string()),
        _ => Err(expected("a string", value)),
    }
}

/// As it is written. A message never repeats it.
pub(crate) fn password(value: &Value) -> Result<String, String> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        _ => Err("expected a string".into()),
    }
}

/// Trimmed, and not empty.
pub(crate) fn name(value: &Value) -> Result<String, String> {
    text(value).and_then(|text| {
        if text.is_empty() { Err("may not be blank".to_owned()) } else { Ok(text) }
    })
}

/// A list of names, or one string of them with commas between.
pub(crate) fn names(value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::List(items) => items.iter().map(|item| name(&item.value)).collect(),
        Value::Text(text) => Ok(split_list(text).map(str::to_owned).collect()),
        _ => Err(expected("a list of strings", value)),
    }
}

pub(crate) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn number(value: &Value) -> Result<f64, String> {
    let number = match value {
        Value::Integer(integer) => Some(*integer as f64),
        Value::Float(float) => Some(*float),
        Value::Text(text) => text.trim().parse().ok(),
        _ => None,
    };
    number.filter(|number| number.is_finite()).ok_or_else(|| expected("a number", value))
}

pub(crate) fn non_negative(value: &Value) -> Result<f64, String> {
    number(value).and_then(|number| {
        if number < 0.0 { Err(format!("{number} is negative")) } else { Ok(number) }
    })
}

/// A whole number that fits `T`.
pub(crate) fn whole<T: TryFrom<i64>>(value: &Value) -> Result<T, String> {
    let integer = match value {
        Value::Integer(integer) => *integer,
        _ => match number(value) {
            Ok(number) if number.fract() == 0.0 => number as i64,
            _ => return Err(expected("a whole number", value)),
        },
    };
    T::try_from(integer)
        .map_err(|_| format!("{integer} is {}", if integer < 0 { "negative" } else { "too large" }))
}

pub(crate) fn positive<T: TryFrom<i64>>(value: &Value) -> Result<T, String> {
    if whole::<i64>(value)? < 1 { Err(expected("1 or more", value)) } else { whole(value) }
}

/// From 0 to 1, written as a number or as a percentage.
pub(crate) fn fraction(value: &Value) -> Result<f64, String> {
    let fraction = match value {
        Value::Text(text) if text.contains('%') => text
            .trim()
            .strip_suffix('%')
            .and_then(|percent| percent.trim().parse::<f64>().ok())
            .map(|p| p / 100.0),
        _ => number(value).ok(),
    };
    fraction
        .filter(|fraction| (0.0..=1.0).contains(fraction))
        .ok_or_else(|| expected("a share from 0 to 1, or a percentage such as \"50%\"", value))
}

pub(crate) fn duration(value: &Value) -> Result<Duration, String> {
    let wrong =
        || expected("a time with its unit, such as \"500ms\", \"30s\", \"10m\" or \"7d\"", value);
    let text = text(value).map_err(|_| wrong())?;
    let duration = warpline_core::parse_duration(&text).map_err(|_| wrong())?;
    Ok(duration.min(LONGEST_DURATION))
}

/// A time of at least a millisecond.
pub(crate) fn interval(value: &Value) -> Result<Duration, String> {
    duration(value).and_then(|time| {
        if time.as_millis() == 0 { Err(expected("1ms or more", value)) } else { Ok(time) }
    })
}

/// `None` for the words that lift a limit, else what `parse` makes of the value.
pub(crate) fn or_unlimited<T>(
    parse: impl Fn(&Value) -> Result<T, String>,
) -> impl Fn(&Value) -> Result<Option<T>, String> {
    move |value| {
        let lifted =
            is_word(value, "unlimited") || is_word(value, "never") || number(value) == Ok(-1.0);
        if lifted { Ok(None) } else { parse(value).map(Some) }
    }
}

/// One of a fixed set of words, in any letter case.
pub(crate) fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&Value) -> Result<T, String> {
    move |value| {
        let word = text(value).unwrap_or_default().to_lowercase().replace('_', "-");
        choices.iter().find(|(name, _)| *name == word).map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            expected(&format!("one of {}", names.join(", ")), value) + &suggestion(&word, names)
        })
    }
}
