//! Holds a site's properties against the table: guards stop the start, and what is ignored gets a warning.

use super::{Class, Entry, Only, UNENFORCED, current_name, entries, find};
use crate::diagnostic::suggestion;
use crate::document::values::split_list;
use crate::hadoop::capacity::QueueKeys;
use crate::hadoop::{Scheduler, Site, java};

/// Where a key that the table lacks was probably meant for the manager.
pub(super) const MANAGERS: [&str; 16] = [
    "hadoop.http.",
    "hadoop.http.authentication.",
    "hadoop.rpc.",
    "hadoop.security.",
    "warpline.",
    "yarn.acl.",
    "yarn.http.",
    "yarn.node-attribute.",
    "yarn.node-labels.",
    "yarn.resourcemanager.",
    "yarn.resourcemanager.webapp.",
    "yarn.rm.",
    "yarn.scheduler.",
    "yarn.scheduler.capacity.",
    "yarn.scheduler.fair.",
    "yarn.webapp.",
];

/// `stands_by` if these are the files of a member that can take over from Hadoop's running manager.
pub(in crate::hadoop) fn refuse_guards(site: &Site, stands_by: bool) {
    let waivers = site.properties.get(UNENFORCED);
    let waived: Vec<&str> =
        waivers.iter().flat_map(|list| split_list(&list.value)).map(current_name).collect();
    for key in site.properties.keys_under("") {
        let Some(Class::Guard { asks_for, unless }) = find(key).map(|entry| entry.class) else {
            continue;
        };
        site.with(key, |written| {
            if unless.holds_for(written.text) {
                None
            } else if names_no_method(key, written.text) {
                written.ignore("it names no method, and Hadoop's web server would not start")
            } else if stands_by && key == crate::QUEUE_STORE {
                written.warn("the stored queue settings come from Hadoop's manager, which must run when Warpline first starts");
                None
            } else if waived.contains(&key) {
                written.ignore(format!("{UNENFORCED} lists it, so there is no {asks_for}"))
            } else {
                written.refuse::<()>(format!(
                    "Warpline does not enforce {asks_for}{}; to start without that, list this key in {UNENFORCED}",
                    what_would_do(unless)
                ))
            }
        });
    }
    let is_guard = |entry: &Entry| matches!(entry.class, Class::Guard { .. });
    for key in waived.iter().filter(|key| !find(key).as_ref().is_some_and(is_guard)) {
        let near = suggestion(key, entries().iter().filter(|it| is_guard(it)).map(|it| it.pattern));
        let message =
            format!("{key} is not a guard that Warpline lacks, so it waives nothing{near}");
        waivers.iter().for_each(|list| site.report.warn(&list.origin, &message));
    }
}

/// Any other word may be the class of a handler.
fn names_no_method(key: &str, value: &str) -> bool {
    key == "hadoop.http.authentication.type" && java::boolean(value).is_some()
}

fn what_would_do(Only(values): Only) -> String {
    let names: Vec<&str> = values.iter().map(|value| java::simple_name(value)).collect();
    if names.is_empty() { String::new() } else { format!(" (it has {})", names.join(", ")) }
}

pub(in crate::hadoop) fn warn_of_unread(site: &Site, scheduler: Scheduler, queue_keys: &QueueKeys) {
    let other_schedulers: &[&str] = match scheduler {
        Scheduler::Capacity => &["yarn.scheduler.fair.", "yarn.scheduler.increment-allocation-"],
        Scheduler::Fair => &["yarn.scheduler.capacity.", "yarn.resourcemanager.monitor.capacity."],
        Scheduler::Fifo => &[
            "yarn.scheduler.fair.",
            "yarn.scheduler.capacity.",
            "yarn.resourcemanager.monitor.capacity.",
        ],
    };
    for (key, origin, value) in site.properties.unused() {
        let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| key.starts_with(it));
        if starts_with_any(other_schedulers) {
            continue;
        }
        let entry = find(key);
        let message = match (entry.map(|entry| entry.class), queue_keys.explain(key)) {
            (
                Some(
                    Class::Guard { .. }
                    | Class::Companion { .. }
                    | Class::Harmless { .. }
                    | Class::Elsewhere { .. },
                ),
                _,
            ) => {
                continue;
            }
            (Some(Class::Ignored { instead }), _) => {
                let mut usual = entry.iter().flat_map(|entry| entry.usual.split('|'));
                if usual.any(|usual| usual.eq_ignore_ascii_case(value)) {
                    continue;
                }
                format!("ignored: {instead}")
            }
            (Some(Class::Honoured { .. }) | None, Some(why)) => format!("ignored: {why}"),
            (Some(Class::Honoured { needs }), None) => format!("ignored: it needs {needs}"),
            (None, None) => match suggestion(key, entries().iter().map(|entry| entry.pattern)) {
                near if near.is_empty() && !starts_with_any(&MANAGERS) => continue,
                near => format!("unknown key, ignored{near}"),
            },
        };
        site.report.warn(origin, message);
    }
}
