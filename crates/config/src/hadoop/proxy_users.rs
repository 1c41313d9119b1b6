//! Who may act for whom: `hadoop.proxyuser.NAME.*`, and the manager's own keys over those.

use std::collections::BTreeSet;

use warpline_core::Acl;

use super::Site;
use super::spelling::acl_value;
use crate::document::values::split_list;
use crate::document::{Table, Value};

/// The later wins, key by key.
const PREFIXES: [&str; 2] = ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."];

pub(super) fn translate(site: &Site, document: &mut Table) {
    let keys = PREFIXES.iter().flat_map(|prefix| site.properties.keys_under(prefix));
    let names: BTreeSet<&str> = keys.filter_map(|key| Some(key.rsplit_once('.')?.0)).collect();
    for name in names {
        // Read raw, since a blank value takes back what the shared key allows.
        let [users, groups, hosts] = ["users", "groups", "hosts"].map(|part| {
            let [shared, own] =
                PREFIXES.map(|it| site.properties.raw(&format!("{it}{name}.{part}")));
            own.or(shared)
        });
        let Some(origin) = [&hosts, &users, &groups].into_iter().flatten().next() else { continue };
        let origin = &origin.origin;
        let [users, groups, hosts] = [&users, &groups, &hosts]
            .map(|list| Vec::from_iter(list.iter().flat_map(|list| split_list(&list.value))));
        let acl = Acl::from_hadoop(&format!("{} {}", users.join(","), groups.join(",")));
        // `*` counts only where it stands alone.
        let hosts = hosts.iter().filter(|host| **host != "*" || hosts.len() == 1);
        let mut rule = Table::default();
        rule.push("users", acl_value(&acl, origin), origin);
        rule.push("hosts", Value::texts(hosts, origin), origin);
        document.table("hadoop", origin).table("proxy_users", origin).push(name, rule, origin);
    }
}
