//! The capacity file's queues.

use std::collections::HashSet;

use warpline_core::queue_name_part;

use super::amounts::{self, Share};
use super::scope::{QueueKeys, Scope};
use super::shares::{Family, Shares};
use super::{priorities, templates};
use crate::diagnostic::Origin;
use crate::document::{Table, Value};
use crate::hadoop::reservation::PLAN_KEYS;
use crate::hadoop::spelling::{
    Key, Written, acl, app_limit, clamped_percent, count_if_set, flag, float, integer, list,
    lower_case, master_share, millis, not, percent, text, time,
};
use crate::hadoop::{Site, java, queue_key};
use crate::read::tree::{MAX_DEPTH, MAX_QUEUES};

const KEYS: &[Key] = &[
    ("state", "state", lower_case),
    ("max-parallel-apps", "max_running_apps", app_limit),
    ("maximum-allocation-mb", "max_allocation.memory", count_if_set),
    ("maximum-allocation-vcores", "max_allocation.vcores", count_if_set),
    ("maximum-allocation", "max_allocation", amounts::allocation),
    ("maximum-am-resource-percent", "master_share", master_share),
    ("default-application-priority", "default_priority", integer),
    ("acl_application_max_priority", "priorities", priorities::access),
    ("maximum-application-lifetime", "max_lifetime", lifetime),
    ("default-application-lifetime", "default_lifetime", lifetime),
    ("disable_preemption", "preemptable", not),
    ("intra-queue-preemption.disable_preemption", "capacity.preempt_within", not),
    ("minimum-user-limit-percent", "capacity.minimum_user_limit_percent", clamped_percent),
    ("user-limit-factor", "capacity.user_limit_factor", float),
    ("maximum-applications", "capacity.max_applications", count_if_set),
    ("priority", "capacity.priority", integer),
    ("ordering-policy.fair.enable-size-based-weight", "capacity.size_based_weight", flag),
    ("reservable", "reservable", flag),
    ("reservation-window", "reservations.average_window", millis),
    ("reservation-enforcement-window", "reservations.enforcement_window", millis),
    ("instantaneous-max-capacity", "reservations.user_max", percent),
    ("average-capacity", "reservations.user_average", percent),
    ("reservation-move-on-expiry", "reservations.on_expiry", |moves| {
        Some(if moves.boolean()? { "move" } else { "kill" }.into())
    }),
    ("show-reservations-as-queues", "", |_| None),
];

/// Keys for which a blank value means nobody, or none.
const BLANKABLE_KEYS: &[Key] = &[
    ("acl_submit_applications", "submit", acl),
    ("acl_administer_queue", "administer", acl),
    ("acl_submit_reservations", "reservations.submit", acl),
    ("acl_list_reservations", "reservations.list", acl),
    ("acl_administer_reservations", "reservations.administer", acl),
    ("accessible-node-labels", "labels", list),
    ("default-node-label-expression", "default_label", text),
];

pub(super) fn translate(site: &Site, known: &QueueKeys, document: &mut Table) {
    let legacy = site.is_on("yarn.scheduler.capacity.legacy-queue-mode.enabled", true);
    let mut walk = Walk { site, known, legacy, queues: Table::default() };
    walk.queue("root", &site.origin, false);
    document.set("queues", walk.queues, &site.origin);
}

struct Walk<'a> {
    site: &'a Site<'a>,
    known: &'a QueueKeys,
    legacy: bool,
    queues: Table,
}

impl Walk<'_> {
    /// Adds a queue and those under it. `origin` is the key that lists it.
    fn queue(&mut self, name: &str, origin: &Origin, under_stopped: bool) -> Shares {
        let (site, is_root) = (self.site, name == "root");
        self.known.queues.borrow_mut().insert(name.to_owned());
        let scope = Scope::new(site, self.known, [name.to_owned()]);
        let children =
            scope.with("queues", |list| Some((child_names(list, name), list.origin.clone())));
        let declared = children.as_ref().map_or(&[][..], |(names, _)| names);
        let template = templates::translate(&scope, name, declared);
        let (mut queue, shares) =
            settings(&scope, is_root || children.is_some() || template.is_some());
        if let Some(template) = template {
            queue.entries.push(("auto_create".to_owned(), template));
        }
        if is_root {
            self.root(&mut queue, children.is_some());
        } else if !shares.contains_key("") {
            queue.set("guarantee", "0% of parent", origin);
        }
        let state = queue.get("state");
        if let Some(running) =
            state.filter(|state| under_stopped && state.value == Value::from("running"))
        {
            site.report.warn(
                &running.origin,
                "the queue takes no applications, because one above it is stopped",
            );
        }
        let stopped =
            under_stopped || state.is_some_and(|state| state.value == Value::from("stopped"));
        self.queues.push(queue_key(name), queue, origin);

        let Some((names, origin)) = children else { return shares };
        if self.queues.entries.len() + names.len() > MAX_QUEUES
            || name.matches('.').count() >= MAX_DEPTH
        {
            site.report
                .error(&origin, format!("there may be {MAX_QUEUES} queues, {MAX_DEPTH} deep"));
            return shares;
        }
        let children = names
            .iter()
            .map(|child| (child.as_str(), self.queue(&format!("{name}.{child}"), &origin, stopped)))
            .collect();
        let allows_zero_sum = scope.is_on("allow-zero-capacity-sum");
        Family {
            parent: name,
            own: &shares,
            children,
            origin: &origin,
            allows_zero_sum,
            legacy: self.legacy,
        }
        .check(site.report);
        shares
    }

    /// The root has every label, whatever the file says, and is open unless it says otherwise.
    fn root(&self, root: &mut Table, has_children: bool) {
        let site = self.site;
        root.remove("labels");
        root.set_if_absent("submit", "*", &site.origin);
        root.set_if_absent("administer", "*", &site.origin);
        let has_queue_keys =
            site.properties.keys_under("yarn.scheduler.capacity.root.").next().is_some();
        if !has_children && root.get("auto_create").is_none() {
            let origin = site.origin.with_key("yarn.scheduler.capacity.root.queues");
            if has_queue_keys {
                site.report.error(
                    &origin,
                    "is not set, so the queues that other keys describe do not exist",
                );
            } else if !site.alone {
                site.report.warn(&origin, "is not set, so there is one queue, `default`");
            }
        }
    }
}

fn child_names(list: Written, parent: &str) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut names = Vec::new();
    for name in list.text.split(',').filter(|name| !name.is_empty()) {
        match list.report.accept(list.origin, queue_name_part(name)) {
            Some(name) if seen.insert(name) => names.push(name.to_owned()),
            Some(name) => {
                list.report.error(list.origin, format!("{parent}.{name} is listed twice"))
            }
            None => {}
        }
    }
    names
}

/// The settings that queues and templates share.
pub(super) fn settings(scope: &Scope, is_parent: bool) -> (Table, Shares) {
    let (mut queue, mut shares) = (Table::default(), Shares::new());
    quota(scope, "", &mut queue, &mut shares);
    scope.copy(KEYS, &mut queue);
    scope.copy(PLAN_KEYS, &mut queue);
    scope.copy_raw(BLANKABLE_KEYS, &mut queue);
    scope.with("ordering-policy", |policy| ordering(policy, is_parent, &mut queue));
    for user in scope.names_between("user-settings.", &[".weight"]) {
        if let Some((weight, origin)) = scope.value(&format!("user-settings.{user}.weight"), float)
        {
            queue
                .table("capacity", &origin)
                .table("user_weights", &origin)
                .push(&user, weight, &origin);
        }
    }
    for label in scope.names_between(
        "accessible-node-labels.",
        &[".capacity", ".maximum-capacity", ".maximum-am-resource-percent"],
    ) {
        let mut quotas = Table::default();
        quota(scope, &label, &mut quotas, &mut shares);
        if let Some(origin) = quotas.entries.first().map(|(_, node)| node.origin.clone()) {
            queue.table("per_label", &origin).push(&label, quotas, &origin);
        }
        let key = format!("accessible-node-labels.{label}.maximum-am-resource-percent");
        if let Some((share, origin)) = scope.value(&key, master_share) {
            queue
                .table("capacity", &origin)
                .table("label_master_shares", &origin)
                .push(&label, share, &origin);
        }
    }
    (queue, shares)
}

fn quota(scope: &Scope, label: &str, table: &mut Table, shares: &mut Shares) {
    let prefix =
        if label.is_empty() { String::new() } else { format!("accessible-node-labels.{label}.") };
    if scope.is_root() {
        // Hadoop does not even read these, and installers write -1 in them.
        scope.raw(&format!("{prefix}capacity"));
        scope.with(&format!("{prefix}maximum-capacity"), |max| {
            let whole = matches!(java::float(max.text), Ok(100.0 | -1.0));
            if whole {
                None::<()>
            } else {
                max.ignore("as on Hadoop, the root always has the whole cluster")
            }
        });
        return;
    }
    scope.with(&format!("{prefix}capacity"), |written| {
        let parsed = amounts::capacity(written);
        shares.insert(
            label.to_owned(),
            (parsed.as_ref().map(|(share, _)| *share), written.origin.clone()),
        );
        let (share, guarantee) = parsed?;
        // A weight in proportion keeps the tree's meaning under the fair policy.
        let weight = match share {
            Share::Weight(weight) | Share::Percent(weight) => weight,
            Share::Absolute(megabytes) => megabytes as f64 / 1024.0,
            Share::Mixed => 1.0,
        };
        if label.is_empty() {
            table.set("weight", weight, written.origin);
        }
        if !label.is_empty() || !matches!(share, Share::Weight(_)) {
            table.set("guarantee", guarantee, written.origin);
        }
        Some(())
    });
    if let Some((max, origin)) = scope.value(&format!("{prefix}maximum-capacity"), amounts::maximum)
    {
        table.set("max", max, &origin);
    }
}

/// One key orders a leaf's applications and a parent's queues, with different words for each.
fn ordering(policy: Written, is_parent: bool, queue: &mut Table) -> Option<()> {
    let (path, value): (_, Value) = match java::simple_name(policy.text).to_lowercase().as_str() {
        "fifo" | "fifoorderingpolicy" | "fifo-with-partitions" | "fifo-for-pending-apps" => {
            ("order", "fifo".into())
        }
        "fair" | "fairorderingpolicy" => ("order", "fair".into()),
        "utilization" => ("capacity.order_by_priority", false.into()),
        "priority-utilization" => ("capacity.order_by_priority", true.into()),
        _ => {
            return policy.refuse(
                "a leaf takes fifo or fair, and a parent utilization or priority-utilization",
            );
        }
    };
    match (path == "order", is_parent) {
        (true, true) => policy.ignore(format!(
            "{} orders a leaf's applications, and Hadoop refuses it on a parent",
            policy.text
        )),
        (false, false) => policy.ignore(format!(
            "{} orders a parent's queues, and Hadoop refuses it on a leaf",
            policy.text
        )),
        _ => {
            queue.set(path, value, policy.origin);
            Some(())
        }
    }
}

/// Seconds. Zero lifts the parent's limit, and a negative number inherits it.
fn lifetime(written: Written) -> Option<Value> {
    match written.integer()? {
        ..0 => None,
        0 => Some("unlimited".into()),
        seconds => Some(time(seconds.saturating_mul(1000))),
    }
}
