//! Finds the keys of one queue or template, and explains the keys that belong to none.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

use super::PREFIX;
use crate::diagnostic::{Origin, suggestion};
use crate::document::{Table, Value};
use crate::hadoop::Site;
use crate::hadoop::properties::Property;
use crate::hadoop::spelling::{Key, Spelling, Written};

/// The queues that were declared, and the keys that were looked for under them.
#[derive(Default)]
pub(crate) struct QueueKeys {
    pub(super) queues: RefCell<HashSet<String>>,
    keys: RefCell<BTreeSet<String>>,
}

impl QueueKeys {
    /// Why a key under the root queue was not read.
    pub(crate) fn explain(&self, key: &str) -> Option<String> {
        let (queues, keys) = (self.queues.borrow(), self.keys.borrow());
        let path = key.strip_prefix(PREFIX)?;
        if queues.is_empty() {
            return None;
        }
        if queues.contains(&format!("root.{}", path.split('.').next()?)) {
            return Some(format!("a queue's keys start with {PREFIX}root."));
        }
        let splits = path.rmatch_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
        let (queue, rest) = splits.clone().find(|(queue, _)| queues.contains(*queue))?;
        // A right key under a short name that is not a queue's is no misspelling of that key.
        let near = suggestion(
            rest,
            keys.iter().map(String::as_str).filter(|key| !rest.ends_with(&format!(".{key}"))),
        );
        Some(match rest.split_once('.') {
            _ if keys.contains(rest) => format!("it has no effect on {queue}"),
            _ if rest == "acl_submit_jobs" => {
                "as on Hadoop, it is now called acl_submit_applications".to_owned()
            }
            _ if rest == "acl_administer_jobs" => {
                "as on Hadoop, it is now called acl_administer_queue".to_owned()
            }
            _ if !near.is_empty() => format!("unknown key{near}"),
            _ if rest.contains("template.") => {
                format!("{queue} creates no queues that this would apply to")
            }
            Some((child, _)) if splits.into_iter().any(|(_, key)| keys.contains(key)) => {
                format!("{queue}.queues does not list `{child}`")
            }
            _ => "Warpline does not honour this key".to_owned(),
        })
    }
}

/// The prefixes under which one queue's keys may stand; the first that has a key wins.
pub(super) struct Scope<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) known: &'a QueueKeys,
    prefixes: Vec<String>,
}

impl<'a> Scope<'a> {
    /// Each path is a full name, perhaps followed by the name of a template.
    pub(super) fn new(
        site: &'a Site<'a>,
        known: &'a QueueKeys,
        paths: impl IntoIterator<Item = String>,
    ) -> Self {
        let prefixes = paths.into_iter().map(|path| format!("{PREFIX}{path}."));
        // Most templates and many queues have no keys at all.
        let prefixes =
            prefixes.filter(|prefix| site.properties.keys_under(prefix).next().is_some()).collect();
        Self { site, known, prefixes }
    }

    pub(super) fn is_root(&self) -> bool {
        self.prefixes.first().is_some_and(|prefix| prefix.strip_prefix(PREFIX) == Some("root."))
    }

    /// A property as written: a blank access list or label means something.
    pub(super) fn raw(&self, key: &str) -> Option<Property> {
        if !self.known.keys.borrow().contains(key) {
            self.known.keys.borrow_mut().insert(key.to_owned());
        }
        // All are read, so that one that loses to another does not count as unknown.
        let found =
            self.prefixes.iter().map(|prefix| self.site.properties.raw(&format!("{prefix}{key}")));
        found.fold(None, Option::or)
    }

    pub(super) fn with<T>(&self, key: &str, read: impl FnOnce(Written) -> Option<T>) -> Option<T> {
        let Property { value, origin } =
            self.raw(key).filter(|property| !property.value.trim().is_empty())?;
        read(self.site.written(value.trim(), &origin))
    }

    /// A property as the document spells it.
    pub(super) fn value(&self, key: &str, spelling: Spelling) -> Option<(Value, Origin)> {
        self.with(key, |written| Some((spelling(written)?, written.origin.clone())))
    }

    pub(super) fn is_on(&self, key: &str) -> bool {
        self.with(key, |written| written.boolean()).unwrap_or(false)
    }

    pub(super) fn copy(&self, keys: &[Key], table: &mut Table) {
        for (key, path, spelling) in keys {
            if let Some((value, origin)) = self.value(key, *spelling) {
                table.set(path, value, &origin);
            }
        }
    }

    pub(super) fn copy_raw(&self, keys: &[Key], table: &mut Table) {
        for (key, path, spelling) in keys {
            if let Some(Property { value, origin }) = self.raw(key) {
                self.site.written(&value, &origin).put(table, path, *spelling);
            }
        }
    }

    /// The names in keys of the form `before` NAME `after`, for any of the endings.
    pub(super) fn names_between(&self, before: &str, endings: &[&str]) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for prefix in &self.prefixes {
            let prefix = format!("{prefix}{before}");
            let keys = self.site.properties.keys_under(&prefix);
            names.extend(keys.filter_map(|key| {
                Some(endings.iter().find_map(|after| key.strip_suffix(after))?.to_owned())
            }));
        }
        names
    }
}
