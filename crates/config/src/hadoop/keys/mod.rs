//! What Warpline makes of each key that Hadoop's manager reads.

#[cfg(test)]
mod manual;
mod table;
mod verdicts;

use crate::document::values::split_list;
use table::{RENAMED, TABLE};
pub(super) use verdicts::{refuse_guards, warn_of_unread};

/// The key that lists the guards which an operator has chosen to do without.
const UNENFORCED: &str = "warpline.unenforced";

/// Keys of one class. Each is a pattern in which `*` stands for any text, and white space parts them.
struct Row {
    class: Class,
    keys: &'static str,
}

#[derive(Clone, Copy)]
enum Class {
    /// It stops the start unless its value asks for nothing.
    Guard { asks_for: &'static str, unless: Only },
    /// Its reader acts on it. Where none came to it, `needs` says why.
    Honoured { needs: &'static str },
    /// It is read once something else is turned on, and passes in silence until then.
    Companion {
        #[cfg_attr(not(test), expect(dead_code, reason = "for the manual"))]
        of: &'static str,
    },
    /// It protects nothing. It gets a warning, unless `=VALUE|VALUE` after its pattern names its value.
    Ignored { instead: &'static str },
    /// It protects nothing, and nobody would miss it.
    Harmless {
        #[cfg_attr(not(test), expect(dead_code, reason = "for the manual"))]
        why: &'static str,
    },
    /// The manager is not its reader.
    Elsewhere {
        #[cfg_attr(not(test), expect(dead_code, reason = "for the manual"))]
        reader: &'static str,
    },
}

/// The values of a guard's key that Warpline lives up to. `~` stands for `org.apache.hadoop`.
#[derive(Clone, Copy)]
struct Only(&'static [&'static str]);

impl Only {
    fn holds_for(self, value: &str) -> bool {
        let is = |known: &str, item: &str| in_full(known).eq_ignore_ascii_case(item);
        split_list(value).all(|item| self.0.iter().any(|it| is(it, item)))
    }
}

fn in_full(class: &str) -> String {
    class.replacen('~', "org.apache.hadoop", 1)
}

/// One pattern of the table.
#[derive(Clone, Copy)]
struct Entry {
    pattern: &'static str,
    /// The values that pass in silence, with `|` between.
    usual: &'static str,
    class: Class,
}

impl Row {
    fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        let class = self.class;
        self.keys.split_whitespace().map(move |word| {
            let (pattern, usual) = word.split_once('=').unwrap_or((word, ""));
            Entry { pattern, usual, class }
        })
    }
}

fn entries() -> &'static [Entry] {
    static ENTRIES: std::sync::LazyLock<Vec<Entry>> =
        std::sync::LazyLock::new(|| TABLE.iter().flat_map(Row::entries).collect());
    &ENTRIES
}

/// The longest pattern that fits wins, so a family never takes in a key that is named by itself.
fn find(key: &str) -> Option<Entry> {
    let fitting = entries().iter().filter(|entry| fits(entry.pattern, key));
    fitting.max_by_key(|entry| (entry.pattern == key, entry.pattern.len())).copied()
}

/// A pattern has one `*` at most.
fn fits(pattern: &str, key: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == key,
    }
}

/// Hadoop takes a deprecated name for the key that replaced it.
pub(super) fn current_name(key: &str) -> &str {
    RENAMED.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| new)
}

/// Whether the table of Hadoop's keys has a class for this one.
pub fn is_classed(key: &str) -> bool {
    find(current_name(key)).is_some()
}

#[cfg(test)]
pub(crate) fn honoured() -> impl Iterator<Item = &'static str> {
    let honoured = entries().iter().filter(|it| matches!(it.class, Class::Honoured { .. }));
    honoured.map(|entry| entry.pattern)
}

#[cfg(test)]
pub(crate) fn is_acted_on(key: &str) -> bool {
    find(key).is_some_and(|it| {
        matches!(it.class, Class::Honoured { .. } | Class::Companion { .. } | Class::Guard { .. })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_stands_once_and_has_one_star_at_most() {
        let mut seen = std::collections::BTreeSet::new();
        for Entry { pattern, usual, class } in entries() {
            assert!(seen.insert(pattern) && pattern.matches('*').count() <= 1, "{pattern}");
            assert!(usual.is_empty() || matches!(class, Class::Ignored { .. }), "{pattern}");
            assert_eq!(current_name(pattern), *pattern);
        }
        assert!(RENAMED.iter().all(|(old, _)| is_classed(old)));
    }

    /// Hadoop adds its guards in these places, where a new key must come to light.
    #[test]
    fn no_family_covers_a_whole_place_where_guards_live() {
        for prefix in verdicts::MANAGERS {
            assert!(!is_classed(&format!("{prefix}novelty")), "{prefix}");
        }
    }
}
