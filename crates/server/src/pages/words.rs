//! Figures as people read them.

use warpline_core::{MEMORY, Millis, ResourceTypes, Resources, VCORES};

pub(super) fn number(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

pub(super) fn duration(millis: Millis) -> String {
    let seconds = millis / 1000;
    match seconds {
        0 => format!("{millis} ms"),
        1..10 => format!("{:.1} s", millis as f64 / 1000.0),
        10..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", (seconds as f64 / 360.0).round() / 10.0),
        _ => format!("{} days", (seconds as f64 / 8640.0).round() / 10.0),
    }
}

pub(super) fn relative(at: Millis, now: Millis) -> String {
    let whole_seconds = |millis: Millis| {
        if millis < 10_000 { format!("{} s", millis / 1000) } else { duration(millis) }
    };
    match at.checked_sub(now + 1) {
        Some(ahead) => format!("in {}", whole_seconds(ahead)),
        None => format!("{} ago", whole_seconds(now - at)),
    }
}

pub(super) fn instant(at: Millis) -> String {
    let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    time.map_or("never".into(), |time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
}

/// The name of a resource type, as a heading.
pub(super) fn resource(types: &ResourceTypes, index: usize) -> &str {
    match index {
        MEMORY => "Memory",
        VCORES => "Vcores",
        _ => types.name(index),
    }
}

/// An amount of one type, without the type's name.
pub(super) fn amount(types: &ResourceTypes, index: usize, amount: u64) -> String {
    let scaled = |unit: &str, size: u64| {
        format!("{} {unit}", (amount as f64 * 10.0 / size as f64).round() / 10.0)
    };
    match (index, amount) {
        (MEMORY, 0) => "0".into(),
        (MEMORY, 1..1024) => format!("{amount} MB"),
        (MEMORY, 1024..1_048_576) => scaled("GB", 1 << 10),
        (MEMORY, _) => scaled("TB", 1 << 20),
        _ => number(amount) + types.all().get(index).map_or("", |known| &known.unit),
    }
}

pub(super) fn size(types: &ResourceTypes, resources: &Resources) -> String {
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
        assert_eq!(
            [750, 1500, 90_000, 9_000_000, 10_799_000].map(duration),
            ["750 ms", "1.5 s", "90 s", "2.5 h", "3 h"]
        );
        assert_eq!([relative(1000, 1000), relative(61_001, 1000)], ["0 s ago", "in 60 s"]);
        assert_eq!(size(&ResourceTypes::default(), &Resources::new(1536, 1)), "1.5 GB, 1 vcore");
    }
}
