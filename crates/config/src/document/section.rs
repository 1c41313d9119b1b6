//! Typed reading of one table. What nobody asked for is reported when the section is dropped.

use std::cell::RefCell;

use super::write::inline;
use super::{Node, Table, Value};
use crate::diagnostic::{Origin, Report, suggestion};

static EMPTY: Table = Table { entries: Vec::new() };

pub(crate) struct Section<'a> {
    pub(crate) table: &'a Table,
    pub(crate) origin: Origin,
    pub(crate) report: &'a Report,
    /// The table's heading in the reference page, such as `queue.fair`.
    #[cfg_attr(not(test), expect(dead_code))]
    kind: &'static str,
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Section<'a> {
    pub(crate) fn new(
        kind: &'static str,
        table: &'a Table,
        origin: &Origin,
        report: &'a Report,
    ) -> Self {
        Self { table, origin: origin.clone(), report, kind, asked: RefCell::default() }
    }

    /// A node that should be a table. Anything else is reported and reads as an empty one.
    pub(crate) fn of(kind: &'static str, node: &'a Node, report: &'a Report) -> Self {
        let table = report.accept(&node.origin, table(&node.value));
        Self::new(kind, table.unwrap_or(&EMPTY), &node.origin, report)
    }

    pub(crate) fn node(&self, key: &'static str) -> Option<&'a Node> {
        #[cfg(test)]
        self.report.known_keys.borrow_mut().insert(format!("{}:{key}", self.kind));
        self.asked.borrow_mut().push(key);
        let mut found =
            self.table.entries.iter().filter(|(name, _)| same_key(name, key)).map(|(_, node)| node);
        let first = found.next()?;
        for repeated in found {
            self.report.error(&repeated.origin, format!("`{key}` is set twice"));
        }
        Some(first)
    }

    /// The key's value, if it is there and `parse` takes it.
    pub(crate) fn get<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&Value) -> Result<T, String>,
    ) -> Option<T> {
        let node = self.node(key)?;
        self.report.accept(&node.origin, parse(&node.value))
    }

    /// Overwrites a default with the key's value.
    pub(crate) fn read<T>(
        &self,
        key: &'static str,
        target: &mut T,
        parse: impl FnOnce(&Value) -> Result<T, String>,
    ) {
        if let Some(value) = self.get(key, parse) {
            *target = value;
        }
    }

    /// The table under a key; an absent one reads as empty.
    pub(crate) fn section(&self, key: &'static str, kind: &'static str) -> Section<'a> {
        match self.node(key) {
            Some(node) => Self::of(kind, node, self.report),
            None => Self::new(kind, &EMPTY, &self.origin, self.report),
        }
    }

    /// The table under a key whose presence turns something on.
    pub(crate) fn if_present(&self, key: &'static str, kind: &'static str) -> Option<Section<'a>> {
        self.node(key).map(|node| Self::of(kind, node, self.report))
    }

    /// The entries of a table whose keys are the user's own names.
    pub(crate) fn named(&self, key: &'static str) -> &'a [(String, Node)] {
        let table =
            self.node(key).and_then(|node| self.report.accept(&node.origin, table(&node.value)));
        &table.unwrap_or(&EMPTY).entries
    }

    /// The same, with each value parsed.
    pub(crate) fn map<T, C>(
        &self,
        key: &'static str,
        parse: impl Fn(&Value) -> Result<T, String>,
    ) -> C
    where
        C: FromIterator<(String, T)>,
    {
        let parsed = |(name, node): &(String, Node)| {
            Some((name.trim().to_owned(), self.report.accept(&node.origin, parse(&node.value))?))
        };
        self.named(key).iter().filter_map(parsed).collect()
    }

    /// The tables of a list of tables; one table stands for a list of one.
    pub(crate) fn list(&self, key: &'static str, kind: &'static str) -> Vec<Section<'a>> {
        let items = self.node(key).map_or(&[][..], |node| match &node.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(node),
        });
        items.iter().map(|item| Self::of(kind, item, self.report)).collect()
    }

    /// Where a key is set, or else where this table is.
    pub(crate) fn origin_of(&self, key: &str) -> Origin {
        self.table.find(key).map_or(&self.origin, |node| &node.origin).clone()
    }

    pub(crate) fn error(&self, key: &str, message: impl Into<String>) {
        self.report.error(&self.origin_of(key), message);
    }

    pub(crate) fn warn(&self, key: &str, message: impl Into<String>) {
        self.report.warn(&self.origin_of(key), message);
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.table.find(key).is_some()
    }
}

impl Drop for Section<'_> {
    fn drop(&mut self) {
        let asked = self.asked.borrow();
        for (name, node) in self
            .table
            .entries
            .iter()
            .filter(|(name, _)| !asked.iter().any(|key| same_key(name, key)))
        {
            if name == "policy" {
                // In TOML a key below a header belongs to that table, however it is indented.
                self.report
                    .error(&node.origin, "`policy` must come before the first [table] of the file");
            } else {
                let near = suggestion(name, asked.iter().copied());
                self.report.warn(&node.origin, format!("unknown key, ignored{near}"));
            }
        }
    }
}

/// Keys are matched without regard to letter case, and `-` stands for `_`.
pub(crate) fn same_key(written: &str, key: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    written.trim().bytes().map(plain).eq(key.trim().bytes().map(plain))
}

fn table(value: &Value) -> Result<&Table, String> {
    match value {
        Value::Table(table) => Ok(table),
        other => Err(format!("expected a table, found {}", inline(other))),
    }
}
