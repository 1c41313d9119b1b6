//! The allocation file's spellings of resources: `4096 mb, 4 vcores`, `50%`, `50% memory, 30% cpu`, and
//! `memory-mb=4096, vcores=4, gpu=1` with whole numbers or percentages.

use warpline_core::{MEMORY, Resources, VCORES};

use crate::document::{Table, Value};
use crate::hadoop::resource_types::{amount, document_name, pairs};
use crate::hadoop::spelling::Written;

const FORMS: &str = "write `4096 mb, 4 vcores`, `memory-mb=4096, vcores=4` or `50%`";

pub(super) fn maximum(written: Written) -> Option<Value> {
    let mut value = parse(written)?;
    let custom = VCORES + 1..written.types.count();
    if let (Value::Table(table), false) =
        (&mut value, written.text.contains('=') || custom.is_empty())
    {
        let names: Vec<&str> = custom.map(|index| written.types.name(index)).collect();
        names.iter().for_each(|name| table.push(name, 0, written.origin));
        written.warn(format!(
            "this form allows no {}, as on Hadoop; write name=amount pairs to allow some",
            names.join(" or ")
        ));
    }
    Some(value)
}

pub(super) fn absolute(written: Written) -> Option<Value> {
    let value = parse(written)?;
    if written.text.contains('%') {
        written.ignore("as on Hadoop, this cannot be a percentage")
    } else {
        Some(value)
    }
}

fn parse(written: Written) -> Option<Value> {
    let text = written.text.trim();
    if text.contains('=') {
        return pairs(written, text, |index, text| quantity(written, index, text)).map(Value::from);
    }
    let unreadable = || written.refuse(format!("`{text}` is not an amount of resources; {FORMS}"));
    let lower = text.to_lowercase();
    let Some(terms) = terms(&lower) else { return unreadable() };
    let mut table = Table::default();
    for (number, unit) in &terms {
        let unit: String = unit.chars().filter(|c| c.is_alphabetic() || *c == '%').collect();
        let (index, quantity_text) = match unit.as_str() {
            "%" if terms.len() == 1 => return quantity(written, MEMORY, text),
            "%memory" => (MEMORY, format!("{number}%")),
            "%cpu" => (VCORES, format!("{number}%")),
            "mb" | "mbs" => (MEMORY, number.to_string()),
            "vcores" | "vcore" => (VCORES, number.to_string()),
            "gb" | "tb" => (MEMORY, format!("{number}{unit}")),
            "disks" => {
                written.warn("disks are not a resource type, and are ignored");
                continue;
            }
            _ => return unreadable(),
        };
        table.set(
            document_name(written.types, index),
            quantity(written, index, &quantity_text)?,
            written.origin,
        );
    }
    let complete = table.get("memory").is_some() && table.get("vcores").is_some();
    if complete {
        Some(table.into())
    } else {
        written.refuse(format!("`{text}` needs both memory and vcores; {FORMS}"))
    }
}

/// Numbers, each with all that stands before the next: Hadoop takes any separator, or none.
fn terms(mut text: &str) -> Option<Vec<(&str, &str)>> {
    let starts_number = |c: char| c.is_ascii_digit() || c == '-';
    let mut terms = Vec::new();
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c| !starts_number(c) && c != '.')?);
        let (unit, rest) = rest.split_at(rest.find(starts_number).unwrap_or(rest.len()));
        number.parse::<f64>().ok()?;
        terms.push((number, unit));
        text = rest;
    }
    Some(terms)
}

fn quantity(written: Written, index: usize, text: &str) -> Option<Value> {
    match text.strip_suffix('%').map(|percent| percent.trim().parse::<f64>()) {
        Some(Ok(percent)) => Some(format!("{}%", percent.min(100.0)).into()),
        Some(Err(_)) => written.refuse(format!("`{text}` is not a percentage")),
        None => Some(amount(written, index, text)?.min(Resources::LARGEST as i64).into()),
    }
}
