//! `docs/configuration.md` and `examples/` against the code.

use std::collections::BTreeSet;
use std::fs;

use super::{FAIR, folder, meaning, xml};
use crate::bundle::Files;
use crate::config::{Overrides, interpret};
use crate::diagnostic::Report;
use crate::{Bundle, Config, Source};

const PAGE: &str = include_str!("../../../../docs/configuration.md");

const LOGIN: &str = "principal = \"rm\"\nkeytab = \"k\"";

/// One row of a table of keys.
struct Row {
    kind: &'static str,
    /// Each cell with its heading.
    cells: Vec<(&'static str, &'static str)>,
}

impl Row {
    fn quoted(&self, heading: &str) -> Vec<&'static str> {
        let cell =
            self.cells.iter().find(|(name, _)| *name == heading).map_or("", |(_, cell)| cell);
        cell.split('`').skip(1).step_by(2).collect()
    }
}

fn rows() -> Vec<Row> {
    let cells = |line: &'static str| line.split('|').map(str::trim);
    let table = |text: &'static str| {
        let (kind, text) = text.split_once(" -->\n").unwrap();
        let lines: Vec<&str> = text.lines().take_while(|line| line.starts_with('|')).collect();
        let heading = lines[0];
        lines
            .into_iter()
            .skip(2)
            .map(move |line| Row { kind, cells: cells(heading).zip(cells(line)).collect() })
    };
    PAGE.split("<!-- keys: ").skip(1).flat_map(table).collect()
}

/// A valid file that ends inside a table of this kind.
fn inside(kind: &str) -> String {
    match kind {
        "top" => "# The top level.".to_owned(),
        "queue" => "[queues.q]".to_owned(),
        "queue.fair" | "queue.capacity" => kind.replace("queue", "[queues.q") + "]",
        "auto_create" => "[queues.q.auto_create]".to_owned(),
        "by_name" => "[queues.q.auto_create.by_name.x]".to_owned(),
        "per_label" => "[queues.q.per_label.x]".to_owned(),
        "priority" => "[[queues.q.priorities]]\nwho = []\nmax = 1".to_owned(),
        "placement" => "[[placement]]\nqueue = \"default\"".to_owned(),
        "node.resource" => "[node.resources.x]".to_owned(),
        "resource" | "user" | "label" => format!("[{kind}s.x]"),
        "node_size" => "[hadoop.node_sizes.'x:1']".to_owned(),
        "proxy_user" => "[hadoop.proxy_users.x]".to_owned(),
        "failover" => {
            "[failover]\nzookeeper = \"z\"\ncluster = \"c\"\nmembers.a = \"a:1\"".to_owned()
        }
        "service" => "[hadoop.services.client]".to_owned(),
        "ldap" => "[groups.ldap.x]\nurls = \"ldap://x\"".to_owned(),
        "hadoop.kerberos" => format!("[{kind}]\n{LOGIN}\nnode_principal = \"nm\""),
        "hadoop.spnego" => format!("[{kind}]\n{LOGIN}"),
        "failover.kerberos" => format!("{}\n[{kind}]\n{LOGIN}", inside("failover")),
        "reservations" => "[queues.q]\nreservable = true\n[reservations]".to_owned(),
        "capacity" | "capacity.preemption" => format!("policy = \"capacity\"\n[{kind}]"),
        _ => format!("[{kind}]"),
    }
}

#[test]
fn the_page_lists_exactly_the_keys_that_are_read() {
    let (rows, report) = (rows(), Report::default());
    for kind in rows.iter().map(|row| row.kind).collect::<BTreeSet<_>>() {
        let bundle = Bundle::new(Source::Toml("w".into())).with_file("w", inside(kind));
        interpret(&Files::replay(&bundle), &Overrides::default(), &report);
    }
    let listed = rows
        .iter()
        .flat_map(|row| row.quoted("Key").into_iter().map(|key| format!("{}:{key}", row.kind)));
    let (listed, read) = (listed.collect::<BTreeSet<_>>(), report.known_keys.take());
    assert_eq!(listed.symmetric_difference(&read).collect::<Vec<_>>(), Vec::<&String>::new());
    let of_a_queue: BTreeSet<&str> =
        read.iter().filter_map(|key| key.strip_prefix("queue:")).collect();
    assert_eq!(of_a_queue, crate::read::queue::KEYS.into());
}

#[test]
fn writing_out_a_default_changes_nothing() {
    for row in rows() {
        let Some((_, default)) =
            row.cells.iter().find(|(heading, cell)| *heading == "Default" && cell.starts_with('`'))
        else {
            continue;
        };
        let (without, line) =
            (inside(row.kind), format!("{} = {}", row.quoted("Key")[0], default.trim_matches('`')));
        let [without, with] = [without.clone(), format!("{without}\n{line}")]
            .map(|text| Config::from_toml(&text).unwrap());
        assert_eq!(meaning(&with), meaning(&without), "{line}");
    }
}

#[test]
fn every_hadoop_key_on_the_page_is_known() {
    let mut tried = 0;
    for row in rows() {
        for (column, key) in ["Hadoop", "Fair file", "Capacity file"]
            .iter()
            .flat_map(|column| row.quoted(column).into_iter().map(move |key| (*column, key)))
        {
            let key = key
                .replace('…', "yarn.resourcemanager.monitor.capacity.preemption")
                .replace('*', "capacity");
            let (mut site, mut allocations) =
                ("yarn.resource-types = NAME".to_owned(), String::new());
            match column {
                "Capacity file" => {
                    let creation = if key.contains("v2") {
                        "auto-queue-creation-v2"
                    } else {
                        "auto-create-child-queue"
                    };
                    let lines = [
                        "queues = q".to_owned(),
                        format!("q.{creation}.enabled = true"),
                        format!("q.{key} = 1"),
                    ];
                    site.extend(lines.map(|line| format!("\nyarn.scheduler.capacity.root.{line}")));
                }
                "Fair file" => allocations = format!("<queue name=\"q\"><{key}>1</{key}></queue>"),
                _ if key.contains('.') => site += &format!("\n{key} = 1"),
                _ => allocations = format!("<{key}>1</{key}>"),
            }
            if !allocations.is_empty()
                || key.contains("scheduler.fair")
                || key.contains("increment")
            {
                site += &format!("\n{FAIR}");
            }
            let allocations = format!("<allocations>{allocations}</allocations>");
            let files = [
                ("yarn-site.xml", &*xml("", &site)),
                ("fair-scheduler.xml", &allocations),
                ("capacity-scheduler.xml", "<configuration/>"),
            ];
            let found =
                folder(&files).map_or_else(|invalid| invalid.diagnostics, |config| config.warnings);
            let unknown = found.iter().find(|found| {
                ["unknown key", "unknown element"].iter().any(|words| found.message.contains(words))
            });
            assert_eq!(unknown, None);
            tried += 1;
        }
    }
    assert!(tried > 100);
}

#[test]
fn the_pages_files_and_the_examples_load_without_a_warning() {
    for block in PAGE.split("```toml\n").skip(1) {
        assert_eq!(Config::from_toml(block.split("```").next().unwrap()).unwrap().warnings, []);
    }
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).unwrap();
    let paths = examples.map(|entry| entry.unwrap().path());
    let configurations: Vec<_> = paths
        .filter(|path| {
            path.join("yarn-site.xml").exists() || path.extension().is_some_and(|end| end == "toml")
        })
        .collect();
    assert!(configurations.len() >= 5);
    for path in configurations {
        let config = Config::load(&Source::of(&path)).unwrap();
        assert_eq!(config.warnings, [], "{}", path.display());
        assert_eq!(meaning(&Config::from_toml(&config.to_toml()).unwrap()), meaning(&config));
    }
}
