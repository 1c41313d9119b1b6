//! The capacity scheduler's two ways of creating queues on demand.

use super::queues::settings;
use super::scope::Scope;
use crate::diagnostic::Origin;
use crate::document::{Node, Table, Value};
use crate::hadoop::spelling::{integer, time};

const FLEXIBLE: &str = "auto-queue-creation-v2";
const MAX_CHILDREN: i64 = 1000;
/// Deeper than anybody nests them; each level is written out.
const MAX_LEVELS: i64 = 8;

/// The `auto_create` table of a declared queue, if it has one.
pub(super) fn translate(scope: &Scope, name: &str) -> Option<Node> {
    let switch =
        |key: &str| scope.with(key, |written| written.boolean()?.then(|| written.origin.clone()));
    match (switch("auto-create-child-queue.enabled"), switch(&format!("{FLEXIBLE}.enabled"))) {
        (Some(origin), _) => Some(Node::new(legacy(scope, name, &origin), &origin)),
        (None, Some(origin)) => {
            let depth_key = format!("{FLEXIBLE}.maximum-queue-depth");
            let everywhere =
                scope.site.with(&format!("{}{depth_key}", super::PREFIX), |depth| depth.integer());
            let depth = scope.with(&depth_key, |depth| depth.integer()).or(everywhere).unwrap_or(2);
            Some(Node::new(flexible(scope, name, depth.min(MAX_LEVELS), &origin), &origin))
        }
        (None, None) => None,
    }
}

/// Leaves directly under the queue, which stay for ever.
fn legacy(scope: &Scope, name: &str, origin: &Origin) -> Table {
    let template = Scope::new(scope.site, scope.known, [format!("{name}.leaf-queue-template")]);
    let (mut leaf, shares) = settings(&template, false);
    if !shares.contains_key("") {
        leaf.set("guarantee", "0% of parent", origin);
    }
    let mut table = Table::default();
    table.set("max_children", MAX_CHILDREN, origin);
    scope.copy(&[("auto-create-child-queue.max-queues", "max_children", integer)], &mut table);
    table.set("remove_after", "never", origin);
    table.set("leaf", leaf, origin);
    table
}

/// `path` ends in a `*` for each level that is itself created on demand.
fn flexible(scope: &Scope, path: &str, levels: i64, origin: &Origin) -> Table {
    let site = scope.site;
    let template = |kind: &str| {
        let paths = [kind, "template"]
            .into_iter()
            .flat_map(|kind| wildcards(path).map(move |path| format!("{path}.{FLEXIBLE}.{kind}")));
        Scope::new(site, scope.known, paths)
    };
    let mut table = Table::default();
    table.set("max_children", MAX_CHILDREN, origin);
    if !path.ends_with('*') {
        scope.copy(&[("auto-queue-creation-v2.max-queues", "max_children", integer)], &mut table);
    }

    let leaf_scope = template("leaf-template");
    let expiry = site
        .with(&format!("{}{FLEXIBLE}.queue-expiration-time", super::PREFIX), |seconds| {
            seconds.integer()
        });
    let removed = leaf_scope
        .with(&format!("{FLEXIBLE}.queue-auto-removal.enable"), |removed| removed.boolean());
    let after = if removed == Some(false) {
        Value::from("never")
    } else {
        time(expiry.unwrap_or(300).saturating_mul(1000))
    };
    table.set("remove_after", after, origin);

    let (mut leaf, _) = settings(&leaf_scope, false);
    leaf.set_if_absent("master_share", 1.0, origin);
    leaf.set_if_absent("capacity.user_limit_factor", "unlimited", origin);
    table.set("leaf", leaf, origin);
    if levels > 1 {
        let (mut parent, _) = settings(&template("parent-template"), true);
        parent.set(
            "auto_create",
            flexible(scope, &format!("{path}.*"), levels - 1, origin),
            origin,
        );
        table.set("parent", parent, origin);
    }
    table
}

/// The path, then with its last part a `*`, then its last two, and so on up to the root.
fn wildcards(path: &str) -> impl Iterator<Item = String> {
    let parts: Vec<&str> = path.split('.').collect();
    let named = parts.iter().take_while(|part| **part != "*").count();
    (1..=named).rev().map(move |kept| parts[..kept].join(".") + &".*".repeat(parts.len() - kept))
}
