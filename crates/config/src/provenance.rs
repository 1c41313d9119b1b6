//! The settings that apply to one queue, and where each was written.

use crate::Config;
use crate::diagnostic::{Origin, Report};
use crate::document::{Node, Section, Table, Value, inline, same_key};
use crate::read::queue::{KEYS, MERGED};
use crate::read::tree::Declared;

/// A queue that sets none of these has its parent's.
const INHERITED: [&str; 14] = [
    "max_allocation",
    "tag_priorities",
    "default_lifetime",
    "max_lifetime",
    "preemptable",
    "labels",
    "default_label",
    "fair.min_share_timeout",
    "fair.fair_share_timeout",
    "fair.fair_share_threshold",
    "fair.preempt_masters",
    "capacity.order_by_priority",
    "capacity.preempt_within",
    "capacity.user_weights",
];
/// An ancestor's apply beside a queue's own.
const CUMULATIVE: [&str; 6] =
    ["max", "per_label", "max_running_apps", "state", "submit", "administer"];

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSetting {
    /// As `warpline.toml` spells them.
    pub key: String,
    pub value: String,
    pub source: SettingSource,
    /// The file and line, and the key if that file has another.
    pub place: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SettingSource {
    Own,
    /// Each with a queue's full name.
    Template(String),
    Inherited(String),
    Above(String),
    QueueDefaults,
    Cluster,
}

impl Config {
    /// What is written for a queue, by its full name, or for what it is part of. The nearest come first.
    pub fn queue_settings(&self, name: &str, is_leaf: bool) -> Vec<QueueSetting> {
        let report = Report::default();
        let tree =
            Declared::tree(&Section::new("top", &self.document, &Origin::default(), &report));
        let (mut declared, mut path) =
            (Some(&tree), vec![("root".to_owned(), Some(&tree.settings), SettingSource::Own)]);
        let mut template = Template::of("root", &tree.settings);
        let mut parts = name.split('.').skip(1).peekable();
        while let Some(part) = parts.next() {
            let full = format!("{}.{part}", path[path.len() - 1].0);
            declared = declared.and_then(|it| it.children.iter().find(|child| child.name == part));
            let (table, source) = match (declared, &template) {
                (Some(own), _) => (Some(&own.settings), SettingSource::Own),
                (None, Some(it)) => (
                    it.made(part, is_leaf && parts.peek().is_none()),
                    SettingSource::Template(it.owner.clone()),
                ),
                (None, None) => (None, SettingSource::Own),
            };
            template = table
                .and_then(|it| Template::of(&full, it))
                .or(template.filter(|_| declared.is_none()));
            path.push((full, table, source));
        }

        let mut found = Found { all: Vec::new(), policy: self.policy.name() };
        let section = |key| self.document.find(key).and_then(Node::as_table);
        let (_, own, source) = path.pop().expect("it has the root");
        found.add("", own, &source, |_, is_set| !is_set);
        found
            .add("", section("queue_defaults"), &SettingSource::QueueDefaults, |_, is_set| !is_set);
        for (name, table, _) in path.into_iter().rev() {
            found.add("", table, &SettingSource::Inherited(name.clone()), |key, is_set| {
                !is_set && INHERITED.contains(&key)
            });
            found.add("", table, &SettingSource::Above(name), |key, _| CUMULATIVE.contains(&key));
        }
        for name in [found.policy, "preemption"] {
            found.add(&format!("{name}."), section(name), &SettingSource::Cluster, |_, is_set| {
                !is_set
            });
        }
        found.all
    }
}

/// The `auto_create` of a queue.
struct Template<'a> {
    owner: String,
    table: &'a Table,
}

impl<'a> Template<'a> {
    fn of(owner: &str, settings: &'a Table) -> Option<Self> {
        Some(Self { owner: owner.into(), table: settings.find("auto_create")?.as_table()? })
    }

    fn made(&self, name: &str, is_leaf: bool) -> Option<&'a Table> {
        let by_name =
            self.table.find("by_name").and_then(|it| it.as_table()?.get(name)?.as_table());
        by_name.unwrap_or(self.table).find(if is_leaf { "leaf" } else { "parent" })?.as_table()
    }
}

struct Found {
    all: Vec<QueueSetting>,
    policy: &'static str,
}

impl Found {
    /// `applies` is given a key, and whether something nearer has set it.
    fn add(
        &mut self,
        prefix: &str,
        table: Option<&Table>,
        source: &SettingSource,
        applies: impl Fn(&str, bool) -> bool + Copy,
    ) {
        for (written, Node { value, origin }) in table.iter().flat_map(|table| &table.entries) {
            let name = written.trim().to_lowercase().replace('-', "_");
            let key = format!("{prefix}{name}");
            if let Value::Table(table) = value
                && MERGED.contains(&&*key)
            {
                if key == self.policy || key == "reservations" {
                    self.add(&format!("{key}."), Some(table), source, applies);
                }
                continue;
            }
            // The cluster's `fair.order` stands in for a queue's `order`.
            let is_set = self
                .all
                .iter()
                .any(|it| it.key == key || *source == SettingSource::Cluster && it.key == name);
            if applies(&key, is_set) && (!prefix.is_empty() || KEYS.contains(&&*key)) {
                let line = origin.line.map_or(String::new(), |line| format!(":{line}"));
                let is_same = origin.key.is_empty()
                    || origin.key.rsplit('.').next().is_some_and(|it| same_key(it, &name))
                        && origin.file.ends_with(".toml");
                let spelling = if is_same { String::new() } else { format!(" {}", origin.key) };
                let place = Some(format!("{}{line}{spelling}", origin.file));
                self.all.push(QueueSetting {
                    key,
                    value: inline(value),
                    source: source.clone(),
                    place,
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_comes_from_the_nearest_place_that_has_it() {
        let config = Config::from_toml(
            "fair = { order = 'drf', master_share = 0.3 }
            queue_defaults = { weight = 2, max_running_apps = 9 }
            [queues.a]
            max = '50%'
            weight = 5
            preemptable = false
            auto_create.leaf = { master_share = 0.1, max_running_apps = 3, capacity.priority = 1 }",
        );
        let settings = config.unwrap().queue_settings("root.a.ann", true);
        let told = settings.iter().map(|it| {
            format!("{} = {}, {:?}, {}", it.key, it.value, it.source, it.place.as_ref().unwrap())
        });
        assert_eq!(
            told.collect::<Vec<_>>(),
            [
                "master_share = 0.1, Template(\"root.a\"), warpline.toml:7",
                "max_running_apps = 3, Template(\"root.a\"), warpline.toml:7",
                "weight = 2, QueueDefaults, warpline.toml:2",
                "preemptable = false, Inherited(\"root.a\"), warpline.toml:6",
                "max = \"50%\", Above(\"root.a\"), warpline.toml:4",
                "fair.order = \"drf\", Cluster, warpline.toml:1",
            ]
        );
    }
}
