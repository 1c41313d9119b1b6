//! Figures as people read them.

use warpline_core::{MEMORY, Megabytes, Millis, ResourceTypes, Resources, Span, VCORES};

pub(crate) fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

pub(crate) fn duration(millis: Millis) -> String {
    format!("{:#}", Span(millis))
}

pub(crate) fn relative(at: Millis, now: Millis) -> String {
    let whole_seconds = |millis: Millis| {
        if millis < 10_000 { format!("{} s", millis / 1000) } else { duration(millis) }
    };
    match at.checked_sub(now + 1) {
        Some(ahead) => format!("in {}", whole_seconds(ahead)),
        None => format!("{} ago", whole_seconds(now - at)),
    }
}

pub(crate) fn instant(at: Millis) -> String {
    in_utc(at, "%Y-%m-%d %H:%M:%S UTC")
}

pub(crate) fn date(at: Millis) -> String {
    in_utc(at, "%Y-%m-%d")
}

fn in_utc(at: Millis, format: &str) -> String {
    let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    time.map_or("never".into(), |time| time.strftime(format).to_string())
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// With as many decimals as a small figure needs.
pub(crate) fn figure(figure: f64) -> String {
    match figure {
        ..1e-9 => "0".into(),
        ..0.001 => "< 0.001".into(),
        ..1.0 => format!("{figure:.3}"),
        ..100.0 => format!("{figure:.1}"),
        _ => number(figure.round() as u64),
    }
}

pub(crate) fn bytes(bytes: u64) -> String {
    match bytes {
        0..10_240 => counted(bytes, "byte"),
        10_240..10_485_760 => format!("{} KB", number(bytes >> 10)),
        _ => format!("{:#}", Megabytes(bytes >> 20)),
    }
}

pub(crate) fn label(name: &str) -> String {
    if name.is_empty() { "No label".into() } else { format!("Label {name}") }
}

pub(crate) fn cut(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

pub(crate) fn shortened(text: &str) -> String {
    cut(text, 200)
}

pub(crate) fn name_of(name: &str) -> String {
    if name.trim().is_empty() { "(no name)".into() } else { shortened(name) }
}

/// The types that get a column or a chart: memory, cores, and any other of which there is some.
pub(crate) fn shown(types: &ResourceTypes, total: &Resources) -> Vec<usize> {
    (0..types.count()).filter(|&index| index <= VCORES || total.get(index) > 0).collect()
}

/// The name of a resource type, as a heading.
pub(crate) fn resource(types: &ResourceTypes, index: usize) -> &str {
    match index {
        MEMORY => "Memory",
        VCORES => "Vcores",
        _ => types.name(index),
    }
}

/// An amount of one type, without the type's name.
pub(crate) fn amount(types: &ResourceTypes, index: usize, amount: u64) -> String {
    match index {
        MEMORY => format!("{:#}", Megabytes(amount)),
        _ => number(amount) + types.all().get(index).map_or("", |known| &known.unit),
    }
}

pub(crate) fn size(types: &ResourceTypes, resources: &Resources) -> String {
    let parts =
        resources.iter().filter(|&(_, amount)| amount > 0).map(|(index, figure)| match index {
            MEMORY => amount(types, index, figure),
            _ => types.describe_amount(index, figure),
        });
    parts.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_naturally() {
        assert_eq!([0, 999, 1000, 12_034_005].map(number), ["0", "999", "1,000", "12,034,005"]);
        assert_eq!([relative(1000, 1000), relative(61_001, 1000)], ["0 s ago", "in 60 s"]);
        assert_eq!(size(&ResourceTypes::default(), &Resources::new(1536, 1)), "1.5 GB, 1 vcore");
    }
}
