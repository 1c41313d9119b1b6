//! `[queues.NAME]` and `[queue_defaults]`.

use std::sync::Arc;

use warpline_core::{
    Acl, Amount, AppOrder, Millis, PartitionQuota, PriorityAcl, QueueSpec, Resources, Settings,
    Template, queue_name_part,
};
use warpline_reservation::{PlanSettings, make_reservable};

use super::access::{acl, open_unlisted};
use super::amounts::Types;
use super::scheduler::label;
use super::tree::Declared;
use super::{millis, policy, reservation};
use crate::diagnostic::{Origin, Report};
use crate::document::values::{
    duration, flag, interval, names, non_negative, one_of, or_unlimited, text, whole,
};
use crate::document::{Node, Section, Table, Value, same_key};

/// Every key of a queue. Any other table inside a queue's is a child queue.
pub(crate) const KEYS: [&str; 26] = [
    "weight",
    "guarantee",
    "max",
    "max_yields",
    "parent",
    "state",
    "max_running_apps",
    "max_allocation",
    "master_share",
    "order",
    "default_priority",
    "priorities",
    "tag_priorities",
    "default_lifetime",
    "max_lifetime",
    "submit",
    "administer",
    "preemptable",
    "labels",
    "default_label",
    "per_label",
    "auto_create",
    "reservable",
    "reservations",
    "fair",
    "capacity",
];

/// `[queue_defaults]` fills these key by key; every other value is taken whole.
pub(crate) const MERGED: [&str; 3] = ["fair", "capacity", "reservations"];

const REMOVE_EMPTY_AFTER: Millis = 300_000;

pub(super) fn read(
    top: &Section,
    tree: &Declared,
    types: &Types,
    settings: &Settings,
) -> QueueSpec {
    let reader = Reader {
        types,
        settings,
        report: top.report,
        defaults: top.named("queue_defaults"),
        plan_defaults: reservation::read(
            &top.section("reservations", "reservations"),
            PlanSettings::default(),
        ),
    };
    let above = QueueSpec::default();
    let mut root = reader.declared(tree, &above, true);
    root.admin_acl.get_or_insert_with(Acl::nobody);
    open_unlisted(&mut root);
    root
}

struct Reader<'a> {
    types: &'a Types,
    settings: &'a Settings,
    report: &'a Report,
    defaults: &'a [(String, Node)],
    plan_defaults: PlanSettings,
}

impl Reader<'_> {
    fn declared(&self, declared: &Declared, parent: &QueueSpec, is_root: bool) -> QueueSpec {
        let has_children = is_root || !declared.children.is_empty();
        let (mut queue, plan) =
            self.queue(&declared.settings, &declared.origin, parent, has_children);
        queue.name.clone_from(&declared.name);
        queue.children =
            declared.children.iter().map(|child| self.declared(child, &queue, false)).collect();
        shield_leaves_only(&mut queue);
        if let Some(plan) = plan {
            make_reservable(&mut queue, plan);
        }
        queue
    }

    /// One queue or template, without its children.
    fn queue(
        &self,
        own: &Table,
        origin: &Origin,
        parent: &QueueSpec,
        has_children: bool,
    ) -> (QueueSpec, Option<PlanSettings>) {
        let table = with_defaults(own, self.defaults);
        let section = Section::new("queue", &table, origin, self.report);
        let mut queue = QueueSpec::default();
        section.read("weight", &mut queue.weight, non_negative);
        queue.quota = self.quota(&section);
        if section.get("max_yields", flag) == Some(true) {
            let floor = Resources::from_fn(self.types.all.count(), |index| {
                match queue.quota.guarantee.get(index) {
                    Some(Amount::Absolute(amount)) => amount,
                    _ => 0,
                }
            });
            queue.quota.max = queue.quota.max.at_least(floor);
        }
        queue.stopped =
            section.get("state", one_of(&[("running", false), ("stopped", true)])).unwrap_or(false);
        queue.max_running_apps = section.get("max_running_apps", or_unlimited(whole)).flatten();
        queue.master_share = section.get("master_share", policy::master_share);
        let orders =
            [("fifo", AppOrder::Fifo), ("fair", AppOrder::Fair), ("drf", AppOrder::Dominant)];
        queue.order = section.get("order", one_of(&orders));
        section.read("default_priority", &mut queue.default_priority, whole);
        queue.priority_acls =
            section.list("priorities", "priority").iter().filter_map(priority).collect();
        queue.tag_priorities.clone_from(&parent.tag_priorities);
        for (tag, priority) in section.map::<_, Vec<_>>("tag_priorities", whole) {
            queue.tag_priorities.insert(tag.to_lowercase(), priority);
        }
        queue.submit_acl = section.get("submit", acl);
        queue.admin_acl = section.get("administer", acl);
        queue.preemptable = section.get("preemptable", flag).unwrap_or(parent.preemptable);
        self.max_allocation(&section, parent, &mut queue);
        lifetimes(&section, parent, &mut queue);
        self.labels(&section, parent, &mut queue);
        policy::read_queue(&section, &mut queue);
        queue.template = self.template(&section, own, &queue).map(Arc::new);
        queue.is_parent = section.get("parent", flag).unwrap_or(false)
            || has_children
            || queue.template.is_some();

        if queue.is_parent && queue.order == Some(AppOrder::Fifo) {
            queue.order = None;
            if own.find("order").is_some() {
                section.warn("order", "ignored: fifo orders applications, and a parent has none");
            }
        }
        if queue.is_parent && own.find("master_share").is_some() {
            section.warn(
                "master_share",
                "has no effect on a parent queue, and its children do not inherit it",
            );
        }
        let plan = reservation::read(
            &section.section("reservations", "reservations"),
            self.plan_defaults.clone(),
        );
        let reservable = section.get("reservable", flag).unwrap_or(false);
        if reservable && queue.is_parent {
            section.error("reservable", "a parent queue cannot be reservable");
        }
        (queue, reservable.then_some(plan))
    }

    fn quota(&self, section: &Section) -> PartitionQuota {
        let mut quota = PartitionQuota::default();
        section.read("guarantee", &mut quota.guarantee, self.types.quota());
        section.read("max", &mut quota.max, self.types.maximum());
        quota
    }

    fn max_allocation(&self, section: &Section, parent: &QueueSpec, queue: &mut QueueSpec) {
        let inherited = parent
            .max_allocation
            .clone()
            .unwrap_or_else(|| Resources::unlimited(self.types.all.count()));
        let own = section.get("max_allocation", self.types.size(&inherited));
        for (index, cluster) in own.iter().flat_map(|_| self.settings.max_allocation.iter()) {
            let amount = own.as_ref().map_or(0, |own| own.get(index));
            if amount > cluster && amount != inherited.get(index) {
                let cluster = self.types.all.describe_amount(index, cluster);
                let message = format!(
                    "is above the cluster's largest container, {cluster}, which still applies"
                );
                section.warn("max_allocation", message);
            }
        }
        queue.max_allocation = own.or_else(|| parent.max_allocation.clone());
    }

    fn labels(&self, section: &Section, parent: &QueueSpec, queue: &mut QueueSpec) {
        let own = section.get("labels", |value| {
            let names = names(value)?;
            let all = names.iter().any(|name| name == "*");
            if all { Ok(None) } else { Ok(Some(names)) }
        });
        queue.labels = own.flatten().or_else(|| parent.labels.clone());
        if let Some(foreign) =
            queue.labels.iter().flatten().find(|label| !parent.may_use_label(label))
        {
            section.error("labels", format!("the parent queue may not use the label {foreign}"));
        }
        let used = queue.labels.iter().flatten().filter(|_| section.has("labels"));
        for invalid in used.filter_map(|name| label(name).err()) {
            section.warn("labels", invalid);
        }
        let inherited = parent.default_label.clone().filter(|label| queue.may_use_label(label));
        queue.default_label =
            section.get("default_label", text).or(inherited).filter(|label| !label.is_empty());
        if let Some(foreign) =
            queue.default_label.as_ref().filter(|label| !queue.may_use_label(label))
        {
            let message = format!(
                "this queue may not use the label {foreign}, so asks that name no label are refused"
            );
            section.warn("default_label", message);
        }
        for (name, node) in section.named("per_label") {
            let section = Section::of("per_label", node, self.report);
            queue.label_quotas.insert(name.trim().to_owned(), self.quota(&section));
        }
    }

    /// `auto_create = true`, or a table that says more.
    fn template(
        &self,
        queue_section: &Section,
        own: &Table,
        queue: &QueueSpec,
    ) -> Option<Template> {
        let node = queue_section.node("auto_create")?;
        if own.find("auto_create").is_none() {
            self.report.error(&node.origin, "cannot be a default; set it on each parent queue");
            return None;
        }
        let empty = Node::new(Table::default(), &node.origin);
        let node = match &node.value {
            Value::Table(_) => node,
            other => self.report.accept(&node.origin, flag(other))?.then_some(&empty)?,
        };
        let section = Section::of("auto_create", node, self.report);
        let mut template = self.created_queues(&section, queue)?;
        for (name, node) in section.named("by_name") {
            let name = self.report.accept(&node.origin, queue_name_part(name));
            let own = self.created_queues(&Section::of("by_name", node, self.report), queue);
            template.by_name.extend(name.map(str::to_owned).zip(own.map(Arc::new)));
        }
        template.max_children = section.get("max_children", or_unlimited(whole)).flatten();
        template.remove_after = Some(REMOVE_EMPTY_AFTER);
        section.read("remove_after", &mut template.remove_after, or_unlimited(millis(duration)));
        Some(template)
    }

    /// The `leaf` and `parent` of a section, for queues to be created under `queue`.
    fn created_queues(&self, section: &Section, queue: &QueueSpec) -> Option<Template> {
        let empty = Node::new(Table::default(), &section.origin);
        let made = |node: &Node, is_parent| {
            let own = self
                .report
                .accept(&node.origin, node.as_table().ok_or("expected a table".to_owned()))?;
            let (mut made, plan) = self.queue(own, &node.origin, queue, is_parent);
            if made.is_parent != is_parent {
                self.report.error(
                    &node.origin,
                    "a leaf cannot have queues under it; `auto_create.parent` describes parents",
                );
            }
            if plan.is_some() {
                self.report
                    .error(&node.origin, "a queue that is created on demand cannot be reservable");
            }
            shield_leaves_only(&mut made);
            Some(made)
        };
        let leaf = made(section.node("leaf").unwrap_or(&empty), false)?;
        let parent = section.node("parent").and_then(|node| made(node, true));
        Some(Template { leaf, parent, ..Template::default() })
    }
}

/// The core lets a parent shield everything below it. Here a child may opt back in, so only leaves keep the flag.
fn shield_leaves_only(queue: &mut QueueSpec) {
    queue.preemptable |= queue.is_parent;
}

fn lifetimes(section: &Section, parent: &QueueSpec, queue: &mut QueueSpec) {
    let lifetime = or_unlimited(millis(interval));
    queue.max_lifetime = section.get("max_lifetime", &lifetime).unwrap_or(parent.max_lifetime);
    let own = section.get("default_lifetime", &lifetime);
    let above_max = |time: &Millis| queue.max_lifetime.is_some_and(|max| *time > max);
    if own.flatten().is_some_and(|time| above_max(&time)) {
        section.error("default_lifetime", "is longer than the queue's maximum lifetime");
    }
    queue.default_lifetime = own.unwrap_or(parent.default_lifetime).filter(|time| !above_max(time));
}

fn priority(section: &Section) -> Option<PriorityAcl> {
    if !(section.has("who") && section.has("max")) {
        section.report.error(&section.origin, "needs both `who` and `max`");
    }
    let mut entry =
        PriorityAcl { default: section.get("default", whole), ..PriorityAcl::default() };
    (entry.who, entry.max) = section.get("who", acl).zip(section.get("max", whole))?;
    if entry.default.is_some_and(|default| default > entry.max) {
        let message = "is above the highest priority that they may use, so they must name one";
        section.warn("default", message);
    }
    Some(entry)
}

fn with_defaults(own: &Table, defaults: &[(String, Node)]) -> Table {
    let mut table = own.clone();
    for (key, default) in defaults {
        match (table.entries.iter_mut().find(|(name, _)| same_key(name, key)), &default.value) {
            (None, _) => table.entries.push((key.clone(), default.clone())),
            (Some((_, Node { value: Value::Table(own), .. })), Value::Table(default))
                if MERGED.iter().any(|name| same_key(key, name)) =>
            {
                *own = with_defaults(own, &default.entries);
            }
            (Some(_), _) => {}
        }
    }
    table
}
