//! `[hosts]` and `[topology]`, and the files that they name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Context;
use crate::bundle;
use crate::diagnostic::{Origin, Report};
use crate::document::Section;
use crate::document::values::{name, names, split_list};
use crate::hadoop::{Element, java};
use crate::settings::{Hosts, Topology};

/// Stands for a drain without a deadline.
const FOR_EVER: Duration = Duration::from_secs(i32::MAX as u64);
const LISTS_NOBODY: &str = "it lists no host";

pub(super) fn hosts(section: &Section, context: &Context) -> Hosts {
    let list = |inline: &'static str, file: Option<File>| {
        let mut hosts: Vec<_> =
            section.get(inline, names).into_iter().flatten().map(|host| (host, None)).collect();
        hosts.extend(file.iter().flat_map(|file| host_file(file, section.report)));
        hosts.into_iter().map(|(host, timeout)| (host.to_lowercase(), timeout))
    };
    let include = named_file(section, "include_file", "the server would not start here", context);
    let exclude = named_file(section, "exclude_file", LISTS_NOBODY, context);
    Hosts {
        include: list("include", include).map(|(host, _)| host).collect(),
        exclude: list("exclude", exclude).collect(),
        missing_include: section
            .get("include_file", context.path())
            .filter(|path| context.files.is_absent(path)),
    }
}

pub(super) fn topology(section: &Section, context: &Context) -> Topology {
    let mut table = named_file(section, "table_file", LISTS_NOBODY, context)
        .map(|file| rack_table(&file, section.report))
        .unwrap_or_default();
    for (rack, hosts) in section.map::<_, Vec<_>>("racks", names) {
        for host in hosts {
            if table
                .insert(host.to_lowercase(), rack_path(&rack))
                .is_some_and(|other| other != rack_path(&rack))
            {
                section.error("racks", format!("{host} is in two racks"));
            }
        }
    }
    match section.get("script", name) {
        Some(script) => {
            if !table.is_empty() {
                section.error("script", "racks come from a script or a table, not both");
            }
            // A bare name is a command on the PATH.
            let path =
                if script.contains('/') { context.folder.join(script) } else { script.into() };
            Topology::Script { path }
        }
        None if table.is_empty() => Topology::Flat,
        None => Topology::Table(table),
    }
}

struct File {
    path: PathBuf,
    bytes: Vec<u8>,
}

/// If it does not exist, a warning says what follows from that.
fn named_file(
    section: &Section,
    key: &'static str,
    outcome: &str,
    context: &Context,
) -> Option<File> {
    let path = section.get(key, context.path())?;
    let bytes = context.files.optional(&path, section.report);
    if context.files.is_absent(&path) {
        let message = format!("{} does not exist, so {outcome}", path.display());
        section.warn(key, message);
    }
    Some(File { path, bytes: bytes? })
}

/// Each line's words, up to any `#`. Names are ASCII, so a comment may be in any encoding.
fn lines(file: &File) -> Vec<(Origin, Vec<String>)> {
    let origin = bundle::origin(&file.path);
    let text = bundle::decode_lossily(&file.bytes).replace("\r\n", "\n").replace('\r', "\n");
    let words = |line: &str| {
        let line = line.split('#').next().unwrap_or_default();
        split_list(line).flat_map(str::split_whitespace).map(str::to_owned).collect()
    };
    text.lines().enumerate().map(|(index, line)| (origin.at_line(index + 1), words(line))).collect()
}

fn host_file(file: &File, report: &Report) -> Vec<(String, Option<Duration>)> {
    if !is_xml(&file.path) {
        return lines(file)
            .into_iter()
            .flat_map(|(_, hosts)| hosts)
            .map(|host| (host, None))
            .collect();
    }
    let Some(root) = Element::parse(&file.bytes, &bundle::origin(&file.path), report) else {
        return Vec::new();
    };
    let mut hosts = Vec::new();
    for host in root.children.iter().filter(|child| child.name == "host") {
        let seconds = host
            .child("timeout")
            .and_then(|time| report.accept(&time.origin, java::integer(&time.text)));
        let timeout = seconds.map(|seconds| {
            u64::try_from(seconds).map_or(FOR_EVER, Duration::from_secs).min(FOR_EVER)
        });
        match host.child("name") {
            Some(names) => {
                hosts.extend(split_list(&names.text).map(|name| (name.to_owned(), timeout)))
            }
            None => report.error(&host.origin, "has no <name>"),
        }
    }
    hosts
}

fn is_xml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
}

fn rack_table(file: &File, report: &Report) -> BTreeMap<String, String> {
    let mut table = BTreeMap::new();
    for (origin, words) in lines(file) {
        match words.as_slice() {
            [] => {}
            [host, rack] => drop(table.insert(host.to_lowercase(), rack_path(rack))),
            _ => report.warn(&origin, "ignored: a line of a rack table is a host and its rack"),
        }
    }
    table
}

fn rack_path(rack: &str) -> String {
    format!("/{}", rack.trim_start_matches('/'))
}
