//! Users and access control lists.

use std::fmt;

use crate::{QueueSpec, Settings};

/// Whoever submits or administers, with their groups already looked up. The first group is the primary one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl User {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), groups: Vec::new() }
    }

    #[must_use]
    pub fn with_groups(mut self, groups: Vec<String>) -> Self {
        self.groups = groups;
        self
    }
}

/// A set of users. The default is nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acl {
    pub everybody: bool,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

impl Acl {
    pub fn everybody() -> Self {
        Self { everybody: true, ..Self::default() }
    }

    pub fn nobody() -> Self {
        Self::default()
    }

    /// Reads Hadoop's spelling: users with commas between, one space, then groups. `*` for either is everybody.
    pub fn from_hadoop(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Self::everybody();
        }
        let names = |list: &str| {
            list.split([',', '\n'])
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect()
        };
        Self { everybody: false, users: names(users), groups: names(groups) }
    }

    pub fn allows(&self, user: &User) -> bool {
        self.everybody
            || self.users.contains(&user.name)
            || user.groups.iter().any(|group| self.groups.contains(group))
    }
}

/// Hadoop's spelling, in which nobody is one space.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.everybody {
            f.write_str("*")
        } else {
            write!(f, "{} {}", self.users.join(","), self.groups.join(","))
        }
    }
}

impl Settings {
    /// Whether the user may submit to a queue, and whether they may administer it. `lineage` leads from it to the root.
    pub fn rights<'a>(
        &self,
        lineage: impl Iterator<Item = &'a QueueSpec>,
        user: &User,
    ) -> (bool, bool) {
        let has = |acl: &Option<Acl>| acl.as_ref().is_some_and(|acl| acl.allows(user));
        let (mut submit, mut administer, mut root) = (false, !self.acls_enabled, None);
        for queue in lineage {
            submit |= has(&queue.submit_acl);
            administer |= has(&queue.admin_acl);
            root = Some(queue);
        }
        // A root that names nobody is open to all. That must not undo its own list of who may submit.
        (
            submit || administer || root.is_some_and(|root| root.submit_acl.is_none()),
            administer || has(&self.admin_acl) || root.is_some_and(|root| root.admin_acl.is_none()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_space_separates_users_from_groups() {
        let alice = User::new("alice").with_groups(vec!["staff".into(), "etl".into()]);
        for allowed in ["*", "* ", " *", "bob *", "alice", "bob,alice ", " etl", "bob ops, etl"] {
            assert!(Acl::from_hadoop(allowed).allows(&alice), "{allowed:?}");
        }
        for denied in ["", " ", "etl", " alice", "bob, alice", "Alice", "bob,* ops"] {
            assert!(!Acl::from_hadoop(denied).allows(&alice), "{denied:?}");
        }
    }

    #[test]
    fn a_list_is_written_as_it_is_read() {
        for text in ["*", " ", "a,b ", " g", "a g,h"] {
            assert_eq!(Acl::from_hadoop(text).to_string(), text);
        }
    }
}
