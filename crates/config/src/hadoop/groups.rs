//! `hadoop.security.group.mapping`: the machine's groups, a directory's, or several of those.

use super::properties::Property;
use super::security::set_file;
use super::spelling::{Key, flag, integer, list, millis, text};
use super::{Site, java};
use crate::document::values::split_list;
use crate::document::{Table, Value};

const MAPPING: &str = "hadoop.security.group.mapping";

const LDAP_KEYS: &[Key] = &[
    ("base", "base", text),
    ("userbase", "user_base", text),
    ("groupbase", "group_base", text),
    ("search.filter.user", "user_filter", text),
    ("search.filter.group", "group_filter", text),
    ("group.search.filter.pattern", "filter_attributes", list),
    ("search.attr.member", "member_attribute", text),
    ("search.attr.group.name", "name_attribute", text),
    ("search.attr.memberof", "member_of_attribute", text),
    ("posix.attr.uid.name", "uid_attribute", text),
    ("posix.attr.gid.name", "gid_attribute", text),
    ("search.group.hierarchy.levels", "nesting", integer),
    // 0 is no limit there, and would let a directory that hangs keep every caller waiting.
    ("directory.search.timeout", "timeout", |it| millis(it).filter(|_| it.text != "0")),
    ("ssl.truststore.password", "trust_store_password", text),
];

pub(super) fn translate(site: &Site, document: &mut Table) {
    let Some(Property { value: class, origin }) = site.properties.get(MAPPING) else { return };
    let mut add_directory = |name: &str, prefix: &str| {
        let directory = ldap(site, &format!("{prefix}.ldap."), &origin);
        document.table("groups", &origin).table("ldap", &origin).push(name, directory, &origin);
    };
    match java::simple_name(&class) {
        "LdapGroupsMapping" => add_directory("directory", MAPPING),
        "CompositeGroupsMapping" => {
            let (providers, mut sources) =
                (site.properties.get(&format!("{MAPPING}.providers")), Vec::new());
            for name in providers.iter().flat_map(|list| split_list(&list.value)) {
                let prefix = format!("{MAPPING}.provider.{name}");
                match site.properties.get(&prefix).as_ref().map(|it| java::simple_name(&it.value)) {
                    Some("LdapGroupsMapping") => {
                        add_directory(name, &prefix);
                        sources.push(name);
                    }
                    Some(class) if class.contains("UnixGroupsMapping") => sources.push("machine"),
                    _ => site
                        .report
                        .error(&origin, format!("{prefix} must name LDAP's or Unix's mapping")),
                }
            }
            document.set("groups.sources", Value::texts(sources, &origin), &origin);
            site.copy(MAPPING, &[(".providers.combined", "groups.combined", flag)], document);
        }
        _ => {}
    }
}

fn ldap(site: &Site, prefix: &str, by: &crate::diagnostic::Origin) -> Table {
    let (mut table, get) =
        (Table::default(), |key: &str| site.properties.get(&format!("{prefix}{key}")));
    site.copy(prefix, LDAP_KEYS, &mut table);
    let Property { value: urls, origin } = get("url").unwrap_or_else(|| {
        site.report.error(by, format!("needs {prefix}url"));
        Property { value: "ldap://missing".into(), origin: by.clone() }
    });
    let is_tls = site.is_on_or_refuse(&format!("{prefix}ssl"));
    let urls = split_list(&urls)
        .map(|url| if is_tls { url.replacen("ldap://", "ldaps://", 1) } else { url.into() });
    table.set("urls", Value::texts(urls, &origin), &origin);
    // Of several users to bind as, the first will do.
    let user = get("bind.users")
        .and_then(|it| Some(format!("bind.users.{}.", split_list(&it.value).next()?)));
    let user = user.unwrap_or_default();
    let keys =
        [("bind.user", "bind_user", text as _), ("bind.password", "bind_password", text as _)];
    site.copy(&format!("{prefix}{user}"), &keys, &mut table);
    for (key, path) in [
        (format!("{user}bind.password.file"), "bind_password_file"),
        ("ssl.truststore".into(), "trust_store"),
    ] {
        get(&key).inspect(|file| set_file(site, file, path, &mut table));
    }
    if let Some(file) =
        get("ssl.truststore.password.file").filter(|_| table.get("trust_store_password").is_none())
        && let Some(bytes) =
            site.properties.files.required(&site.folder.join(&file.value), site.report)
    {
        table.set(
            "trust_store_password",
            crate::bundle::decode_lossily(&bytes).trim(),
            &file.origin,
        );
    }
    table
}
