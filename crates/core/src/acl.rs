//! Users and access control lists.

/// Whoever submits or administers, with their groups already looked up. The first group is the primary one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct Acl {
    pub everybody: bool,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

impl Acl {
    pub fn allows(&self, user: &User) -> bool {
        self.everybody
            || self.users.contains(&user.name)
            || user.groups.iter().any(|group| self.groups.contains(group))
    }
}
