//! Writes the tables of `docs/hadoop-keys.md`.

use std::fmt::Write;
use std::{env, fs};

use super::{Class, Only, RENAMED, TABLE};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/hadoop-keys.md");
const MARKER: &str = "<!-- The rest is made from the table in crates/config: UPDATE_DOCS=1 cargo test -p warpline-config -->\n";

/// The heading of a class's section, those of its table's last columns, and their cells.
fn section(class: Class) -> (&'static str, &'static str, String) {
    match class {
        Class::Guard { asks_for, unless } => {
            let passes = match unless {
                Only([]) => "No value".into(),
                Only(values) => quoted(values.iter().copied()),
            };
            ("Guards", "Asks for | Passes with", format!("{asks_for} | {passes}"))
        }
        Class::Honoured { needs } => ("Honoured", "Given", needs.into()),
        Class::Companion { of } => ("Honoured together with another", "With", of.into()),
        Class::Ignored { instead } => ("Harmless, with a warning", "Instead", instead.into()),
        Class::Harmless { why } => ("Harmless, in silence", "Why", why.into()),
        Class::Elsewhere { reader } => ("Other daemons'", "Read by", reader.into()),
    }
}

fn quoted<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.map(|word| format!("`{}`", word.replace('|', "\\|"))).collect::<Vec<_>>().join("<br>")
}

#[test]
fn the_manual_is_current() {
    let written = fs::read_to_string(PAGE).unwrap();
    let mut page = format!("{}{MARKER}", written.split_once(MARKER).expect("it has its marker").0);
    let mut headings = Vec::new();
    for (heading, columns, _) in TABLE.iter().map(|row| section(row.class)) {
        if !headings.contains(&(heading, columns)) {
            headings.push((heading, columns));
        }
    }
    for (heading, columns) in headings {
        let rule = "---|".repeat(columns.split('|').count() + 1);
        write!(page, "\n## {heading}\n\n| Keys | {columns} |\n|{rule}\n").unwrap();
        for row in TABLE.iter().filter(|row| section(row.class).0 == heading) {
            let (keys, cells) = (quoted(row.keys.split_whitespace()), section(row.class).2);
            writeln!(page, "| {keys} | {cells} |").unwrap();
        }
    }
    page.push_str("\n## Deprecated names\n\n| Name | Read as |\n|---|---|\n");
    RENAMED.iter().for_each(|(old, new)| writeln!(page, "| `{old}` | `{new}` |").unwrap());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, page).unwrap();
    } else {
        assert!(written == page, "docs/hadoop-keys.md is out of date: {MARKER}");
    }
}
