//! The one document model. `warpline.toml` is parsed into it and Hadoop's files are translated into it, each value
//! with the place it came from. Meaning and validation are attached afterwards, so they cannot differ by format.

mod parse;
mod section;
pub(crate) mod values;
mod write;

pub(crate) use parse::parse_toml;
pub(crate) use section::{Section, same_key};
pub(crate) use write::{inline, write_toml};

use crate::diagnostic::Origin;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Table(Table),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) value: Value,
    pub(crate) origin: Origin,
}

/// Keys in the order they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Table {
    pub(crate) entries: Vec<(String, Node)>,
}

impl Node {
    pub(crate) fn new(value: impl Into<Value>, origin: &Origin) -> Self {
        Self { value: value.into(), origin: origin.clone() }
    }

    pub(crate) fn as_table(&self) -> Option<&Table> {
        match &self.value {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }
}

impl Value {
    pub(crate) fn texts<S: AsRef<str>>(
        items: impl IntoIterator<Item = S>,
        origin: &Origin,
    ) -> Self {
        Self::List(items.into_iter().map(|item| Node::new(item.as_ref(), origin)).collect())
    }
}

impl Table {
    /// The value at a dotted path.
    pub(crate) fn get(&self, path: &str) -> Option<&Node> {
        let (key, rest) =
            path.split_once('.').map_or((path, None), |(key, rest)| (key, Some(rest)));
        let (_, node) = self.entries.iter().find(|(name, _)| name == key)?;
        rest.map_or(Some(node), |rest| node.as_table()?.get(rest))
    }

    /// The value under one key, matched as the readers match it.
    pub(crate) fn find(&self, key: &str) -> Option<&Node> {
        self.entries.iter().find(|(name, _)| same_key(name, key)).map(|(_, node)| node)
    }

    /// Sets the value at a dotted path, making the tables on the way.
    pub(crate) fn set(&mut self, path: &str, value: impl Into<Value>, origin: &Origin) {
        let (table, key) = match path.rsplit_once('.') {
            Some((parents, key)) => {
                (parents.split('.').fold(self, |table, key| table.table(key, origin)), key)
            }
            None => (self, path),
        };
        *table.slot(key, origin) = Node::new(value, origin);
    }

    pub(crate) fn set_if_absent(&mut self, path: &str, value: impl Into<Value>, origin: &Origin) {
        if self.get(path).is_none() {
            self.set(path, value, origin);
        }
    }

    /// The table under `key`, which may contain dots; made if need be.
    pub(crate) fn table(&mut self, key: &str, origin: &Origin) -> &mut Table {
        match &mut self.slot(key, origin).value {
            Value::Table(table) => table,
            _ => unreachable!("the translation uses {key} both as a table and as a value"),
        }
    }

    /// Adds a key that is known to be new, without searching.
    pub(crate) fn push(&mut self, key: &str, value: impl Into<Value>, origin: &Origin) {
        self.entries.push((key.to_owned(), Node::new(value, origin)));
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Node> {
        let index = self.entries.iter().position(|(name, _)| name == key)?;
        Some(self.entries.remove(index).1)
    }

    fn slot(&mut self, key: &str, origin: &Origin) -> &mut Node {
        let index = self.entries.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
            self.push(key, Table::default(), origin);
            self.entries.len() - 1
        });
        &mut self.entries[index].1
    }
}

macro_rules! value_from {
    ($($variant:ident($source:ty)),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Text(&str),
    List(Vec<Node>),
    Table(Table)
);
