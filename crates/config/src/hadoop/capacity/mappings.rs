//! The capacity scheduler's mapping rules, in the legacy form and in JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::PREFIX;
use crate::bundle;
use crate::diagnostic::{Origin, suggestion};
use crate::document::values::split_list;
use crate::document::{Node, Table};
use crate::hadoop::Site;
use crate::hadoop::properties::local_path;
use crate::hadoop::spelling::Written;

const BY_APPLICATION: &str = "yarn.scheduler.queue-placement-rules.app-name";

pub(super) fn translate(site: &Site, document: &mut Table) {
    let is_json = site.with(&format!("{PREFIX}mapping-rule-format"), |format| {
        match format.text.to_lowercase().as_str() {
            "json" => Some(true),
            "legacy" => Some(false),
            _ => format.refuse("must be legacy or json"),
        }
    });
    let legacy_keys = [format!("{PREFIX}queue-mappings"), BY_APPLICATION.to_owned()];
    let json_keys =
        [format!("{PREFIX}mapping-rule-json"), format!("{PREFIX}mapping-rule-json-file")];
    let (mut rules, unread, format) = if is_json == Some(true) {
        let rules = site.with(&json_keys[0], |text| json(site, text.text, text.origin));
        (
            rules
                .or_else(|| site.with(&json_keys[1], |path| json_file(site, path)))
                .unwrap_or_default(),
            legacy_keys,
            "legacy",
        )
    } else {
        let rules = legacy_keys
            .iter()
            .filter_map(|key| site.with(key, |list| Some(legacy(list, key == BY_APPLICATION))));
        (rules.flatten().collect(), json_keys, "json")
    };
    for key in unread {
        site.with(&key, |written| {
            written.ignore::<()>(format!("it is read only if mapping-rule-format is {format}"))
        });
    }
    if !site.is_on(&format!("{PREFIX}queue-mappings-override.enable"), false) {
        rules.iter_mut().for_each(|(rule, origin)| rule.set("named", false, origin));
    }
    if !rules.is_empty() {
        let rules: Vec<Node> =
            rules.into_iter().map(|(rule, origin)| Node::new(rule, &origin)).collect();
        document.set("placement", rules, &site.origin);
    }
}

type Rules = Vec<(Table, Origin)>;

/// `u:USER:QUEUE` and `g:GROUP:QUEUE`, or `APPLICATION:QUEUE`, with commas between.
fn legacy(list: Written, by_application: bool) -> Rules {
    let rule = |mapping: &str| {
        let parts: Vec<&str> = mapping.split(':').map(str::trim).collect();
        let (subject, name, queue) = match (by_application, parts.as_slice()) {
            (false, ["u", user, queue]) => ("user", user, queue),
            (false, ["g", group, queue]) => ("group", group, queue),
            (true, [application, queue]) => ("application", application, queue),
            (false, _) => {
                return list
                    .refuse(format!("`{mapping}` is neither u:USER:QUEUE nor g:GROUP:QUEUE"));
            }
            (true, _) => return list.refuse(format!("`{mapping}` is not APPLICATION:QUEUE")),
        };
        let mut rule = condition(list, subject, name);
        rule.set("queue", *queue, list.origin);
        rule.set("create", true, list.origin);
        rule.set("otherwise", "default", list.origin);
        Some((rule, list.origin.clone()))
    };
    split_list(list.text).filter_map(rule).collect()
}

/// A variable that stands for the subject itself matches everybody.
fn condition(written: Written, subject: &str, name: &str) -> Table {
    let mut rule = Table::default();
    if name == "*" {
        written.warn(format!("as on Hadoop, `*` matches only a {subject} of that very name"));
    }
    if !matches!(
        (subject, name),
        ("user", "%user") | ("group", "%primary_group") | ("application", "%application")
    ) {
        rule.set(subject, name, written.origin);
    }
    rule
}

#[derive(Deserialize)]
struct JsonRules {
    rules: Vec<JsonRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonRule {
    r#type: Subject,
    matches: String,
    policy: JsonPolicy,
    parent_queue: Option<String>,
    fallback_result: Option<JsonFallback>,
    /// Files have both `true` and `"true"`.
    create: Option<serde_json::Value>,
    value: Option<String>,
    custom_placement: Option<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

const OPTIONAL_FIELDS: [&str; 5] =
    ["parentQueue", "fallbackResult", "create", "value", "customPlacement"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Subject {
    User,
    Group,
    Application,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JsonPolicy {
    Specified,
    Reject,
    DefaultQueue,
    User,
    PrimaryGroup,
    SecondaryGroup,
    PrimaryGroupUser,
    SecondaryGroupUser,
    ApplicationName,
    SetDefaultQueue,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JsonFallback {
    Skip,
    Reject,
    PlaceDefault,
}

fn json_file(site: &Site, path: Written) -> Option<Rules> {
    let file = site.report.accept(path.origin, local_path(path.text, site.folder))?;
    let Some(bytes) = site.properties.files.optional(&file, site.report) else {
        let missing = format!("{} does not exist", file.display());
        return if site.alone { path.ignore(missing) } else { path.refuse(missing) };
    };
    let origin = bundle::origin(&file);
    json(site, &bundle::decode(&bytes, &origin, site.report)?, &origin)
}

fn json(site: &Site, text: &str, origin: &Origin) -> Option<Rules> {
    let parsed = serde_json::from_str::<JsonRules>(text).map_err(|error| {
        let at = if origin.line.is_some() { origin.clone() } else { origin.at_line(error.line()) };
        site.report.error(&at, format!("the JSON rules are wrong: {error}"));
    });
    let written = site.written(text, origin);
    Some(
        parsed
            .ok()?
            .rules
            .iter()
            .filter_map(|rule| Some((json_rule(rule, written)?, origin.clone())))
            .collect(),
    )
}

fn json_rule(json: &JsonRule, written: Written) -> Option<Table> {
    let origin = written.origin;
    for field in json.unknown.keys() {
        let near = suggestion(field, OPTIONAL_FIELDS);
        written.warn(format!("a rule's unknown field `{field}` is ignored{near}"));
    }
    let mut rule = match json.r#type {
        Subject::User if json.matches == "*" => Table::default(),
        Subject::User => condition(written, "user", &json.matches),
        Subject::Group => condition(written, "group", &json.matches),
        Subject::Application => condition(written, "application", &json.matches),
    };
    let under_parent = |leaf: &str| {
        json.parent_queue.as_ref().map_or(leaf.to_owned(), |parent| format!("{parent}.{leaf}"))
    };
    let required = |field: &Option<String>, name: &str| {
        field.clone().or_else(|| written.refuse(format!("a rule lacks its {name}")))
    };
    let queue = match json.policy {
        JsonPolicy::Reject => {
            rule.set("reject", true, origin);
            return Some(rule);
        }
        JsonPolicy::SetDefaultQueue => {
            rule.set("default", required(&json.value, "value")?, origin);
            return Some(rule);
        }
        JsonPolicy::Specified => "%specified".to_owned(),
        JsonPolicy::DefaultQueue => "%default".to_owned(),
        JsonPolicy::Custom => required(&json.custom_placement, "customPlacement")?,
        JsonPolicy::User => under_parent("%user"),
        JsonPolicy::PrimaryGroup => under_parent("%primary_group"),
        JsonPolicy::SecondaryGroup => under_parent("%secondary_group"),
        JsonPolicy::PrimaryGroupUser => under_parent("%primary_group.%user"),
        JsonPolicy::SecondaryGroupUser => under_parent("%secondary_group.%user"),
        JsonPolicy::ApplicationName => under_parent("%application"),
    };
    let forbids_creation =
        json.create.as_ref().is_some_and(|create| *create == false || *create == "false");
    rule.set("queue", queue, origin);
    rule.set(
        "create",
        !forbids_creation && !matches!(json.policy, JsonPolicy::DefaultQueue),
        origin,
    );
    match json.fallback_result {
        Some(JsonFallback::Reject) => rule.set("otherwise", "reject", origin),
        Some(JsonFallback::PlaceDefault) => rule.set("otherwise", "default", origin),
        Some(JsonFallback::Skip) | None => {}
    }
    Some(rule)
}
