//! TOML text into a document.

use std::collections::BTreeSet;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::write::quoted_key;
use super::{Node, Table, Value};
use crate::diagnostic::{Origin, Report};

pub(crate) fn parse_toml(text: &str, file: &Origin, report: &Report) -> Option<Table> {
    let line_starts =
        std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let parser = Parser { text, line_starts, file, report };
    let (root, errors) = DeTable::parse_recoverable(text);
    let mut reported_lines = BTreeSet::new();
    for error in &errors {
        let offset = error.span().map_or(0, |span| span.start);
        // One slip often trips the parser several times on its line.
        if reported_lines.insert(parser.line(offset)) {
            let message = format!("{}, in `{}`", error.message(), parser.line_text(offset));
            report.error(&file.at_line(parser.line(offset)), message);
        }
    }
    // After any other slip the table may lack whole sections, and reading it would report what is not wrong.
    let is_whole = errors.iter().all(|error| error.message() == "duplicate key");
    is_whole.then(|| parser.table(root.get_ref(), ""))
}

struct Parser<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    file: &'a Origin,
    report: &'a Report,
}

impl Parser<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    fn line_text(&self, offset: usize) -> &str {
        self.text[self.line_starts[self.line(offset) - 1]..]
            .lines()
            .next()
            .unwrap_or_default()
            .trim()
    }

    fn table(&self, table: &DeTable<'_>, path: &str) -> Table {
        let entries = table.iter().map(|(key, value)| {
            let name = quoted_key(key.get_ref());
            let path = if path.is_empty() { name } else { format!("{path}.{name}") };
            (key.get_ref().to_string(), self.node(value, &path, key.span().start))
        });
        Table { entries: entries.collect() }
    }

    fn node(&self, value: &Spanned<DeValue<'_>>, path: &str, offset: usize) -> Node {
        let origin = self.file.at_line(self.line(offset)).with_key(path);
        let value = match value.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Boolean(flag) => Value::Bool(*flag),
            DeValue::Datetime(time) => Value::Text(time.to_string()),
            DeValue::Float(float) => Value::Float(float.as_str().parse().unwrap_or(f64::NAN)),
            DeValue::Integer(integer) => {
                let parsed = i64::from_str_radix(integer.as_str(), integer.radix());
                let parsed = self
                    .report
                    .accept(&origin, parsed.map_err(|_| format!("{integer} is too large")));
                Value::Integer(parsed.unwrap_or(1))
            }
            DeValue::Array(items) => Value::List(
                items.iter().map(|item| self.node(item, path, item.span().start)).collect(),
            ),
            DeValue::Table(table) => Value::Table(self.table(table, path)),
        };
        Node { value, origin }
    }
}
