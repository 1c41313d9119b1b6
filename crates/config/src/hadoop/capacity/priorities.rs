//! The capacity file's rules about the priorities of applications.

use warpline_core::Acl;

use super::PREFIX;
use crate::document::values::split_list;
use crate::document::{Node, Table, Value};
use crate::hadoop::spelling::{Written, acl_value, integer};
use crate::hadoop::{Site, queue_key};

/// `[user=alice,bob group=etl max_priority=5 default_priority=2]`, any number of times. A lone `*` sets no limit.
pub(super) fn access(written: Written) -> Option<Value> {
    let mut entries = Vec::new();
    for group in written.text.split('[').skip(1).filter_map(|rest| rest.split(']').next()) {
        let (mut who, mut entry) = (Acl::nobody(), Table::default());
        for (key, value) in group.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            let number = Written { text: value, ..written };
            match key.to_lowercase().as_str() {
                "user" | "group" if value == "*" => who = Acl::everybody(),
                "user" => who.users.extend(split_list(value).map(str::to_owned)),
                "group" => who.groups.extend(split_list(value).map(str::to_owned)),
                "max_priority" => number.put(&mut entry, "max", integer),
                "default_priority" => number
                    .put(&mut entry, "default", |number| Some(number.integer()?.max(0).into())),
                other => {
                    return written.refuse(format!(
                        "`{other}` is not user, group, max_priority or default_priority"
                    ));
                }
            }
        }
        if !group.trim().is_empty() {
            entry.set("who", acl_value(&who, written.origin), written.origin);
            entries.push(Node::new(entry, written.origin));
        }
    }
    (!entries.is_empty()).then(|| entries.into())
}

/// `WORKFLOW:QUEUE:PRIORITY`, with commas between. Comes after the queues.
pub(super) fn by_workflow(site: &Site, document: &mut Table) {
    let key = format!("{PREFIX}workflow-priority-mappings");
    let enabled = site.is_on(&format!("{key}-override.enable"), false);
    let prefix = site.with("yarn.workflow-id.tag-prefix", |prefix| Some(prefix.text.to_owned()));
    let prefix = prefix.as_deref().unwrap_or("workflowid:");
    site.with(&key, |list| {
        if !enabled {
            return list
                .ignore("it needs workflow-priority-mappings-override.enable, as on Hadoop");
        }
        let queues = document.table("queues", list.origin);
        for mapping in split_list(list.text) {
            add_mapping(Written { text: mapping, ..list }, prefix, queues);
        }
        Some(())
    });
}

fn add_mapping(mapping: Written, tag_prefix: &str, queues: &mut Table) -> Option<()> {
    let [workflow, queue, priority] =
        mapping.text.split(':').map(str::trim).collect::<Vec<_>>()[..]
    else {
        return mapping.refuse(format!("`{}` is not WORKFLOW:QUEUE:PRIORITY", mapping.text));
    };
    let priority = Written { text: priority, ..mapping }.integer()?;
    let is_declared = queues.entries.iter().any(|(name, _)| name == queue_key(queue));
    if !queue.starts_with("root.") || !is_declared {
        return mapping.ignore(format!("{queue} is not the full name of a queue below the root"));
    }
    let tags =
        queues.table(queue_key(queue), mapping.origin).table("tag_priorities", mapping.origin);
    let tag = format!("{tag_prefix}{workflow}").to_lowercase();
    tags.remove(&tag);
    tags.push(&tag, priority, mapping.origin);
    Some(())
}
