//! Sizes that have files of their own: resource profiles, and nodes in `dynamic-resources.xml`.

use serde_json::Value as Json;

use super::properties::{Property, local_path};
use super::spelling::{integer, millis};
use super::{Site, resource_types};
use crate::bundle;
use crate::document::Table;
use crate::document::values::split_list;

const PROFILES: &str = "yarn.resourcemanager.resource-profiles";
const DYNAMIC: &str = "yarn.resource.dynamic";

pub(super) fn translate(site: &Site, document: &mut Table) {
    let file = site.properties.get(&format!("{PROFILES}.source-file"));
    if site.is_on(&format!("{PROFILES}.enabled"), false) {
        profiles(site, file, document);
    }
    site.with(&format!("{DYNAMIC}.nodes"), |nodes| {
        for id in split_list(nodes.text) {
            // What the file leaves out is Hadoop's default, not the node's own.
            let mut size = Table::default();
            site.defaults(&mut size, &[("memory", 8192), ("vcores", 8i64)]);
            let timeout =
                |written: super::Written| (written.integer()? >= 0).then(|| millis(written))?;
            site.copy(
                &format!("{DYNAMIC}.{id}."),
                &[
                    ("memory", "memory", integer),
                    ("vcores", "vcores", integer),
                    ("overcommittimeout", "timeout", timeout),
                ],
                &mut size,
            );
            let sizes = document.table("hadoop", nodes.origin).table("node_sizes", nodes.origin);
            *sizes.table(id, nodes.origin) = size;
        }
        Some(())
    });
}

fn profiles(site: &Site, file: Option<Property>, document: &mut Table) -> Option<()> {
    let path = match file {
        Some(named) => site.report.accept(&named.origin, local_path(&named.value, site.folder))?,
        None => site.folder.join("resource-profiles.json"),
    };
    let (origin, report) = (bundle::origin(&path), site.report);
    let text = bundle::decode(&site.properties.files.required(&path, report)?, &origin, report)?;
    let parsed = serde_json::from_str::<serde_json::Map<String, Json>>(&text);
    let parsed = parsed.map_err(|error| format!("this is not a JSON object of profiles: {error}"));
    for (name, profile) in report.accept(&origin, parsed)? {
        let Json::Object(amounts) = profile else { continue };
        let (origin, mut size) = (origin.with_key(&name), Table::default());
        for (kind, amount) in &amounts {
            let amount = amount.as_str().map_or_else(|| amount.to_string(), String::from);
            let written = site.written(&amount, &origin);
            let Some(index) = resource_types::index(written, kind) else { continue };
            let name = resource_types::document_name(&site.types, index);
            size.remove(name);
            size.push(name, resource_types::amount(written, index, &amount)?, &origin);
        }
        *document.table("hadoop", &origin).table("profiles", &origin).table(&name, &origin) = size;
    }
    Some(())
}
