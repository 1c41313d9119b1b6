//! Resource types, and the smallest container, the largest and the step between sizes in each.

use warpline_core::{MEMORY, ResourceTypes, Resources, VCORES};

use super::spelling::Written;
use super::{Scheduler, Site};
use crate::document::values::split_list;
use crate::document::{Table, Value};

const PREFIX: &str = "yarn.resource-types";

pub(super) fn translate(site: &Site, scheduler: Scheduler, document: &mut Table) -> ResourceTypes {
    let mut types = ResourceTypes::default();
    site.with(PREFIX, |names| {
        for name in split_list(names.text) {
            declare(site, name, names, &mut types, document);
        }
        Some(())
    });
    let minimum = allocation(site, &types, "minimum", [1024, 1]);
    // Only the fair scheduler has a step of its own.
    let increment = if scheduler == Scheduler::Fair {
        allocation(site, &types, "increment", [1024, 1])
    } else {
        minimum.clone()
    };
    let maximum = allocation(site, &types, "maximum", [8192, 4]);
    for (path, size) in
        [("min_allocation", minimum), ("increment", increment), ("max_allocation", maximum)]
    {
        let origins = || size.entries.iter().map(|(_, node)| &node.origin);
        let origin = origins().find(|origin| origin.line.is_some()).unwrap_or(&site.origin).clone();
        document.set(&format!("scheduler.{path}"), size, &origin);
    }
    types
}

fn declare(
    site: &Site,
    name: &str,
    list: Written,
    types: &mut ResourceTypes,
    document: &mut Table,
) {
    if types.index(name).is_some() {
        return list.warn(format!("{name} is already a resource type"));
    }
    let unit = site.properties.get(&format!("{PREFIX}.{name}.units"));
    let (unit, origin) =
        unit.as_ref().map_or(("", list.origin), |unit| (&unit.value, &unit.origin));
    if site
        .report
        .accept(origin, types.add(name, unit).map_err(|refusal| refusal.to_string()))
        .is_some()
    {
        let resource = document.table("resources", list.origin).table(name, list.origin);
        if !unit.is_empty() {
            resource.set("unit", unit, origin);
        }
    }
    // Tags mark volumes for NodeManagers, and every type is countable.
    for ignored in ["tags", "type"] {
        site.properties.get(&format!("{PREFIX}.{name}.{ignored}"));
    }
}

/// `which` is `minimum`, `maximum` or `increment`. The key for a resource type wins over the older one.
fn allocation(site: &Site, types: &ResourceTypes, which: &str, defaults: [i64; 2]) -> Table {
    let mut size = Table::default();
    for (index, kind) in types.all().iter().enumerate() {
        let read = |key: String| {
            site.with(&key, |written| {
                Some((
                    amount(Written { types, ..written }, index, written.text)?,
                    written.origin.clone(),
                ))
            })
        };
        let older = ["mb", "vcores"]
            .get(index)
            .and_then(|unit| read(format!("yarn.scheduler.{which}-allocation-{unit}")));
        let set = read(format!("{PREFIX}.{}.{which}-allocation", kind.name)).or(older);
        let default = defaults.get(index).map(|amount| (*amount, site.origin.clone()));
        // Java's largest number means no limit.
        if let Some((amount, origin)) =
            set.or(default).filter(|(amount, _)| *amount <= Resources::LARGEST as i64)
        {
            size.push(document_name(types, index), amount, &origin);
        }
    }
    size
}

/// The key for a type in the document's tables of amounts.
pub(super) fn document_name(types: &ResourceTypes, index: usize) -> &str {
    if index == MEMORY { "memory" } else { types.name(index) }
}

/// The type that a queue's setting names. An unknown one is skipped, as Hadoop's capacity scheduler skips it.
pub(super) fn index(written: Written, name: &str) -> Option<usize> {
    let (name, types) = (name.trim(), written.types);
    let index = match name.to_lowercase().as_str() {
        "memory" | "memory-mb" => Some(MEMORY),
        "vcores" => Some(VCORES),
        _ => types.index(name).or_else(|| types.index(&format!("yarn.io/{name}"))),
    };
    if index.is_none() {
        let near = crate::diagnostic::suggestion(
            name,
            types.all().iter().map(|known| &*known.name).chain(["memory"]),
        );
        written.warn(format!("`{name}` is ignored, because {PREFIX} does not list it{near}"));
    }
    index
}

/// A whole number in the type's unit, from a number with or without one of Hadoop's units.
pub(super) fn amount(written: Written, index: usize, text: &str) -> Option<i64> {
    let text = text.trim();
    if let Ok(plain) = super::java::integer(text) {
        return Some(plain);
    }
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let Some(number) = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0) else {
        return written
            .refuse(format!("`{text}` is not an amount of {}", written.types.name(index)));
    };
    let unit = match unit.to_lowercase().as_str() {
        "" => return Some(number as i64),
        // Hadoop's own, which are powers of ten.
        _ if ["M", "G"].contains(&unit) => unit,
        "kb" | "kib" => "Ki",
        "mb" | "mib" | "m" if index == MEMORY => "Mi",
        "gb" | "gib" | "g" if index == MEMORY => "Gi",
        "tb" | "tib" => "Ti",
        _ => unit,
    };
    match written.types.convert(index, (number * 1000.0) as u64, unit) {
        Some(thousandths) => i64::try_from(thousandths / 1000).ok(),
        None => written.refuse(format!(
            "`{text}` has an unknown unit, or is too large; units are Ki, Mi, Gi, Ti, k, M, G and T"
        )),
    }
}

/// A table of amounts from `name=amount` pairs. `respell` may leave a pair out.
pub(super) fn pairs(
    written: Written,
    text: &str,
    respell: impl Fn(usize, &str) -> Option<Value>,
) -> Option<Table> {
    let mut table = Table::default();
    for pair in split_list(text) {
        let Some((name, amount)) = pair.split_once('=') else {
            return written.refuse(format!("`{pair}` is not of the form name=amount"));
        };
        if let Some((index, value)) =
            index(written, name).and_then(|index| Some((index, respell(index, amount.trim())?)))
        {
            table.remove(document_name(written.types, index));
            table.push(document_name(written.types, index), value, written.origin);
        }
    }
    Some(table)
}
