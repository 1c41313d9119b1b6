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
    let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    time.map_or("never".into(), |time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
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
