//! The capacity file's spellings of resources: `40`, `2w`, `[memory=4Gi, vcores=4]` and `[memory=50%, vcores=2w]`.

use warpline_core::{MEMORY, Resources, VCORES};

use crate::document::Value;
use crate::hadoop::java;
use crate::hadoop::resource_types::{amount, document_name, pairs};
use crate::hadoop::spelling::Written;

/// A `capacity`, as far as its siblings need to know.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    Percent(f64),
    Weight(f64),
    /// With its memory in MB.
    Absolute(i64),
    /// Percentages or weights inside brackets.
    Mixed,
}

impl Share {
    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Percent(_) => "a percentage",
            Self::Weight(_) => "a weight",
            Self::Absolute(_) => "absolute",
            Self::Mixed => "a mixed vector",
        }
    }
}

pub(super) fn capacity(written: Written) -> Option<(Share, Value)> {
    if let Some(inside) = brackets(written.text) {
        let mut vector = pairs(written, inside, |index, text| component(written, index, text))?;
        // Hadoop guarantees nothing in a type that is left out.
        for name in (0..written.types.count()).map(|index| document_name(written.types, index)) {
            if vector.find(name).is_none() {
                vector.push(name, 0, written.origin);
            }
        }
        let absolute =
            vector.entries.iter().all(|(_, amount)| matches!(amount.value, Value::Integer(_)));
        let share = match vector.get("memory").map(|memory| &memory.value) {
            Some(Value::Integer(megabytes)) if absolute => Share::Absolute(*megabytes),
            _ => Share::Mixed,
        };
        return Some((share, vector.into()));
    }
    if let Some(weight) = written.text.strip_suffix(['w', 'W']) {
        let weight = written.report.accept(written.origin, java::float(weight))?;
        return Some((Share::Weight(weight), format!("{weight}w").into()));
    }
    let percent = percent(written)?;
    Some((Share::Percent(percent), of_parent(percent)))
}

/// As on Hadoop, -1 and an absolute 0 of memory or vcores leave the parent's maximum in force.
pub(super) fn maximum(written: Written) -> Option<Value> {
    let Some(inside) = brackets(written.text) else {
        return (java::float(written.text) != Ok(-1.0)).then(|| percent(written).map(of_parent))?;
    };
    let limits = |index: usize, amount: &Value| index > VCORES || *amount != Value::Integer(0);
    pairs(written, inside, |index, text| {
        component(written, index, text).filter(|amount| limits(index, amount))
    })
    .map(Value::from)
}

/// `memory=8G, vcores=4`, where M and G are powers of two.
pub(super) fn allocation(written: Written) -> Option<Value> {
    let respell = |index, text: &str| {
        let binary = index == MEMORY && text.ends_with(['M', 'G']);
        amount(written, index, &if binary { format!("{text}i") } else { text.to_owned() })
            .map(Value::from)
    };
    pairs(written, brackets(written.text).unwrap_or(written.text), respell).map(Value::from)
}

fn brackets(text: &str) -> Option<&str> {
    text.strip_prefix('[')?.strip_suffix(']')
}

fn percent(written: Written) -> Option<f64> {
    if written.text.contains('=') {
        return written.refuse("resources go in brackets, as in [memory=4096, vcores=4]");
    }
    let percent = written.float()?;
    if (0.0..=100.0).contains(&percent) {
        Some(percent)
    } else {
        written.refuse(format!("{percent} is not from 0 to 100"))
    }
}

fn of_parent(percent: f64) -> Value {
    format!("{percent}% of parent").into()
}

fn component(written: Written, index: usize, text: &str) -> Option<Value> {
    let number = |digits| written.report.accept(written.origin, java::float(digits));
    match (text.strip_suffix('%'), text.strip_suffix('w')) {
        (Some(percent), _) => number(percent).map(of_parent),
        (_, Some(weight)) => Some(format!("{}w", number(weight)?).into()),
        _ => Some(amount(written, index, text)?.min(Resources::LARGEST as i64).into()),
    }
}
