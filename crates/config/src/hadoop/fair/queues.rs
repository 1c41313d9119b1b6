//! The allocation file's `<queue>` and `<pool>` elements.

use std::collections::HashMap;

use warpline_core::queue_name_part;

use super::{PREFIX, amounts, copy, order};
use crate::diagnostic::Origin;
use crate::document::{Node, Table, Value};
use crate::hadoop::spelling::{
    Key, acl, app_limit, clamped_share, flag, float, master_share, seconds_or_never,
};
use crate::hadoop::{Element, Site};

const KEYS: &[Key] = &[
    ("weight", "weight", float),
    ("minResources", "guarantee", amounts::absolute),
    ("maxResources", "max", amounts::maximum),
    ("maxChildResources", "auto_create.leaf.max", amounts::maximum),
    ("maxContainerAllocation", "max_allocation", amounts::absolute),
    ("maxRunningApps", "max_running_apps", app_limit),
    ("maxAMShare", "master_share", master_share),
    ("schedulingMode", "order", order),
    ("schedulingPolicy", "order", order),
    ("aclSubmitApps", "submit", acl),
    ("aclAdministerApps", "administer", acl),
    // Only false counts: a child cannot undo its parent's.
    ("allowPreemptionFrom", "preemptable", |allow| {
        (!allow.text.trim().eq_ignore_ascii_case("true")).then(|| {
            if !allow.text.trim().eq_ignore_ascii_case("false") {
                allow.warn("anything but true means false, as on Hadoop");
            }
            false.into()
        })
    }),
    ("minSharePreemptionTimeout", "fair.min_share_timeout", seconds_or_never),
    ("fairSharePreemptionTimeout", "fair.fair_share_timeout", seconds_or_never),
    ("fairSharePreemptionThreshold", "fair.fair_share_threshold", clamped_share),
    ("reservation", "reservable", |element| {
        if element.text.trim().eq_ignore_ascii_case("false") {
            element.warn("makes the queue reservable whatever it holds, as on Hadoop; remove it");
        }
        Some(true.into())
    }),
    ("aclSubmitReservations", "reservations.submit", acl),
    ("aclListReservations", "reservations.list", acl),
    ("aclAdministerReservations", "reservations.administer", acl),
];

const QUEUE_ELEMENTS: [&str; 2] = ["queue", "pool"];
/// Hadoop removes empty dynamic queues each time it looks at the allocation file.
const REMOVE_AFTER: &str = "10s";

pub(super) fn is_setting(name: &str) -> bool {
    KEYS.iter().any(|(key, ..)| *key == name)
}

pub(super) fn translate(site: &Site, allocations: Option<&Element>, document: &mut Table) {
    let is_root = |queue: &&Element| {
        queue.attribute("name").is_some_and(|name| name.trim().eq_ignore_ascii_case("root"))
    };
    let (roots, mut children): (Vec<_>, Vec<_>) =
        allocations.into_iter().flat_map(child_queues).partition(is_root);
    let origin =
        roots.first().copied().or(allocations).map_or(&site.origin, |element| &element.origin);
    let mut root = Table::default();
    if let Some(element) = roots.first() {
        for beside in &children {
            site.report.warn(
                &beside.origin,
                "stands beside the root queue, which Hadoop refuses; taken as its child",
            );
        }
        for repeated in &roots[1..] {
            site.report.error(&repeated.origin, declared_twice("root", origin));
        }
        root = settings(site, element, true);
        children.splice(0..0, child_queues(element));
    }
    allow_children(&mut root, origin);
    root.set_if_absent("submit", "*", origin);
    root.set_if_absent("administer", "*", origin);
    let mut queues = Table::default();
    queues.push("root", root, origin);
    add_children(site, "root", children, &mut queues);
    document.set("queues", queues, origin);
}

fn child_queues(element: &Element) -> impl Iterator<Item = &Element> {
    element.children.iter().filter(|child| QUEUE_ELEMENTS.contains(&child.name.as_str()))
}

fn declared_twice(name: &str, first: &Origin) -> String {
    format!("{name} is already declared on line {}", first.line.unwrap_or_default())
}

fn add_children(site: &Site, parent: &str, children: Vec<&Element>, queues: &mut Table) {
    let mut seen = HashMap::new();
    for element in children {
        let name = queue_name_part(element.attribute("name").unwrap_or_default());
        let Some(name) = site.report.accept(&element.origin, name) else { continue };
        let full_name = format!("{parent}.{name}");
        if let Some(first) = seen.insert(name, &element.origin) {
            site.report.error(&element.origin, declared_twice(&full_name, first));
            continue;
        }
        let children: Vec<&Element> = child_queues(element).collect();
        let is_parent = !children.is_empty()
            || element.attribute("type").is_some_and(|kind| kind.trim() == "parent");
        let mut queue = settings(site, element, is_parent);
        if is_parent {
            allow_children(&mut queue, &element.origin);
        } else {
            let key: &[Key] = &[("", "fair.preempt_masters", flag)];
            site.copy(&format!("{PREFIX}am.preemption.{full_name}"), key, &mut queue);
        }
        queues.push(crate::hadoop::queue_key(&full_name), queue, &element.origin);
        add_children(site, &full_name, children, queues);
    }
}

fn settings(site: &Site, element: &Element, is_parent: bool) -> Table {
    let mut queue = Table::default();
    copy(site, element, KEYS, &QUEUE_ELEMENTS, &mut queue);
    let (misplaced, why) = if is_parent {
        ("master_share", "ignored: only a leaf has masters, and Hadoop refuses this on a parent")
    } else {
        ("auto_create", "ignored: this queue has no children, and is not marked type=\"parent\"")
    };
    if let Some(node) = queue.remove(misplaced) {
        site.report.warn(&node.origin, why);
    }
    if let Some(guarantee) = queue.get("guarantee") {
        queue.set("max_yields", true, &guarantee.origin.clone());
    }
    warn_of_low_max(site, &queue);
    queue
}

/// Under the fair scheduler any parent takes new queues, at any depth.
fn allow_children(queue: &mut Table, origin: &Origin) {
    let template =
        queue.get("auto_create.leaf").and_then(Node::as_table).cloned().unwrap_or_default();
    queue.set("auto_create.parent", template, origin);
    queue.set("auto_create.remove_after", REMOVE_AFTER, origin);
}

fn warn_of_low_max(site: &Site, queue: &Table) {
    let Some(Node { value: Value::Table(amounts), origin }) = queue.get("max") else { return };
    for (name, amount) in &amounts.entries {
        let guarantee = queue.get("guarantee").and_then(|node| node.as_table()?.find(name));
        if let (Value::Integer(max), Some(Value::Integer(min))) =
            (&amount.value, guarantee.map(|node| &node.value))
            && min > max
        {
            let message = format!(
                "its {name}, {max}, is below minResources, so it is raised to {min}, as on Hadoop"
            );
            site.report.warn(origin, message);
        }
    }
}
