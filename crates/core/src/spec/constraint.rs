//! Node attributes, allocation tags, and the placement constraints that read both.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::app::RUN_TAG;
use crate::{AppId, Rejected};

/// Starts the name of an attribute that an operator has set.
pub const CENTRAL_PREFIX: &str = "rm.yarn.io";
/// Starts the name of an attribute that a node reports of itself.
pub const REPORTED_PREFIX: &str = "nm.yarn.io";

const MAX_TEXT: usize = 255;
const MAX_TAGS: usize = 32;
/// Tests, values and conjunctions in one constraint.
const MAX_PARTS: usize = 256;
const MAX_WEIGHT: usize = 20_000;

/// Values by full name, which is a prefix, a slash and a name.
pub type Attributes = BTreeMap<String, String>;

/// What containers are known by to constraints. `None` is no tags, and costs nothing.
pub type AllocationTags = Option<Arc<Vec<String>>>;

/// The tags that an ask's containers carry, and where they may go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlacementTerms {
    pub tags: AllocationTags,
    pub constraint: Option<Arc<Constraint>>,
}

/// Must hold on a node just before a container is granted there. Nothing is moved if it stops holding later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    Cardinality(Cardinality),
    Attribute(AttributeTest),
    And(Vec<Constraint>),
    Or(Vec<Constraint>),
}

/// From `min` to `max` containers with a tag are on the node, or in its rack, already.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cardinality {
    pub domain: Domain,
    pub namespace: Namespace,
    pub tag: String,
    pub min: u32,
    pub max: u32,
}

/// Where tags are counted: YARN's scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    Node,
    Rack,
}

/// Whose containers are counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespace {
    Own,
    Others,
    All,
    App(AppId),
    /// Applications that were submitted with this tag.
    AppTag(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AttributeTest {
    /// Without a prefix, it is the operator's attribute of that name, or failing that the node's own.
    pub name: String,
    /// Any one will do. With none, any value will.
    pub values: Vec<String>,
    pub negated: bool,
}

impl PlacementTerms {
    pub fn new(tags: impl IntoIterator<Item = String>, constraint: Option<Constraint>) -> Self {
        Self { tags: allocation_tags(tags), constraint: constraint.map(Arc::new) }
    }

    pub fn tags(&self) -> &[String] {
        self.tags.as_deref().map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.tags.is_none() && self.constraint.is_none()
    }

    /// The bounds that hold whatever else does, on tags that the ask's own containers add to.
    pub(crate) fn own_bounds(&self) -> impl Iterator<Item = &Cardinality> {
        let conjuncts = self.constraint.iter().flat_map(|it| it.conjuncts());
        conjuncts.filter_map(Constraint::as_cardinality).filter(|it| self.adds_to(it))
    }

    fn adds_to(&self, bound: &Cardinality) -> bool {
        bound.namespace != Namespace::Others && self.tags().contains(&bound.tag)
    }

    /// How many tests and values it has.
    pub fn weight(&self) -> usize {
        let weight = |part: &Constraint| match part {
            Constraint::Cardinality(_) => 1,
            Constraint::Attribute(test) => test.values.len().max(1),
            Constraint::And(parts) | Constraint::Or(parts) => usize::from(parts.is_empty()),
        };
        self.constraint.iter().flat_map(|it| it.parts()).map(weight).sum()
    }

    /// Refuses more than the [weight](Self::weight) that all of an attempt's asks may have.
    pub fn check_total(weight: usize) -> Result<(), Rejected> {
        let cause = || format!("an attempt's constraints may have {MAX_WEIGHT} tests in all");
        if weight > MAX_WEIGHT { Err(Rejected::OverLimit(cause())) } else { Ok(()) }
    }

    pub fn check(&self, is_gang: bool) -> Result<(), Rejected> {
        let refuse = |cause: String| Err(Rejected::invalid("placement constraint", cause));
        let parts = self.constraint.iter().flat_map(|it| it.parts());
        let (mut count, mut texts, mut on_own_tags) = (0, Vec::from_iter(self.tags()), 0);
        for part in parts {
            count += 1;
            match part {
                Constraint::Cardinality(bound) if bound.min > bound.max => {
                    return refuse(format!("no count is from {} to {}", bound.min, bound.max));
                }
                Constraint::Cardinality(bound) => {
                    texts.push(&bound.tag);
                    on_own_tags += usize::from(self.adds_to(bound));
                }
                Constraint::Attribute(test) => {
                    count += test.values.len();
                    test.check()?;
                }
                Constraint::And(_) | Constraint::Or(_) => {}
            }
        }
        if count > MAX_PARTS || self.tags().len() > MAX_TAGS {
            return refuse(format!("an ask may have {MAX_TAGS} tags, and {MAX_PARTS} tests"));
        }
        if texts.iter().any(|tag| tag.len() > MAX_TEXT) {
            return refuse(format!("a tag is longer than {MAX_TEXT} bytes"));
        }
        // Otherwise whether a gang fits would depend on the order in which it is placed.
        if is_gang && self.own_bounds().filter(|it| it.min == 0).count() < on_own_tags {
            return refuse("a gang may put only maximums on its own tags, and not under OR".into());
        }
        Ok(())
    }
}

/// Sorted, and without repeats.
pub fn allocation_tags(tags: impl IntoIterator<Item = String>) -> AllocationTags {
    let mut tags = Vec::from_iter(tags);
    tags.sort_unstable();
    tags.dedup();
    (!tags.is_empty()).then(|| Arc::new(tags))
}

impl Constraint {
    /// No container of the application with this tag is there yet.
    pub fn anti_affinity(domain: Domain, tag: impl Into<String>) -> Self {
        let (namespace, tag) = (Namespace::Own, tag.into());
        Self::Cardinality(Cardinality { domain, namespace, tag, min: 0, max: 0 })
    }

    /// `None` if there is nothing to meet.
    pub fn all(mut parts: Vec<Self>) -> Option<Self> {
        if parts.len() > 1 { Some(Self::And(parts)) } else { parts.pop() }
    }

    /// Whether it holds, given the verdict on each test.
    #[inline]
    pub(crate) fn holds(
        &self,
        attributes: &Attributes,
        is_within: &impl Fn(&Cardinality) -> bool,
    ) -> bool {
        match self {
            Self::Cardinality(bound) => is_within(bound),
            Self::Attribute(test) => test.passes(attributes),
            Self::And(parts) => parts.iter().all(|part| part.holds(attributes, is_within)),
            Self::Or(parts) => parts.iter().any(|part| part.holds(attributes, is_within)),
        }
    }

    /// Each bound on a tag, at any depth.
    pub(crate) fn for_each_bound(&self, visit: &mut impl FnMut(&Cardinality)) {
        match self {
            Self::Cardinality(bound) => visit(bound),
            Self::Attribute(_) => {}
            Self::And(parts) | Self::Or(parts) => {
                parts.iter().for_each(|part| part.for_each_bound(visit))
            }
        }
    }

    fn as_cardinality(&self) -> Option<&Cardinality> {
        if let Self::Cardinality(bound) = self { Some(bound) } else { None }
    }

    /// Itself and all within it.
    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.walk(true)
    }

    /// The parts that must each hold.
    fn conjuncts(&self) -> impl Iterator<Item = &Self> {
        self.walk(false)
    }

    fn walk(&self, enters_or: bool) -> impl Iterator<Item = &Self> {
        let mut stack = smallvec::SmallVec::<[&Self; 8]>::from_elem(self, 1);
        std::iter::from_fn(move || {
            let part = stack.pop()?;
            match part {
                Self::And(parts) => stack.extend(parts),
                Self::Or(parts) if enters_or => stack.extend(parts),
                Self::Or(_) | Self::Cardinality(_) | Self::Attribute(_) => {}
            }
            Some(part)
        })
    }
}

impl Cardinality {
    #[inline]
    pub(crate) fn admits(&self, count: u32) -> bool {
        (self.min..=self.max).contains(&count)
    }
}

impl Domain {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Rack => "rack",
        }
    }
}

impl FromStr for Domain {
    type Err = Rejected;

    fn from_str(text: &str) -> Result<Self, Rejected> {
        let found = [Self::Node, Self::Rack]
            .into_iter()
            .find(|it| it.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| {
            Rejected::invalid("scope", format!("'{text:.300}' is neither node nor rack"))
        })
    }
}

impl AttributeTest {
    pub fn passes(&self, attributes: &Attributes) -> bool {
        let is_named = |name: &String| {
            name.strip_suffix(&self.name).is_some_and(|it| it.is_empty() || it.ends_with('/'))
        };
        // The operator's prefix sorts last.
        let value = attributes.iter().rfind(|(name, _)| is_named(name)).map(|(_, value)| value);
        value.is_some_and(|it| self.values.is_empty() || self.values.contains(it)) != self.negated
    }

    fn check(&self) -> Result<(), Rejected> {
        check_attribute(&self.name, "")?;
        self.values.iter().try_for_each(|value| check_attribute(&self.name, value))
    }
}

/// Hadoop's rules, so that its clients can show whatever is accepted. The name may have a prefix.
pub fn check_attribute(name: &str, value: &str) -> Result<(), Rejected> {
    let is_word = |text: &str, marks: &str| {
        text.len() <= MAX_TEXT
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let (prefix, bare) = name.split_once('/').unwrap_or((CENTRAL_PREFIX, name));
    let (text, marks) = match is_word(prefix, "-_.") && is_word(bare, "-_") {
        false => (name, "hyphens and underscores"),
        true if value.is_empty() || is_word(value, "-_.") => return Ok(()),
        true => (value, "dots, hyphens and underscores"),
    };
    let rule =
        format!("up to {MAX_TEXT} letters, digits, {marks}, starting with a letter or digit");
    Err(Rejected::invalid("attribute", format!("'{text:.300}' must be {rule}")))
}

/// Reads `NAME=VALUE,...`, `NAME!=VALUE,...`, `NAME` or `!NAME`.
impl FromStr for AttributeTest {
    type Err = Rejected;

    fn from_str(text: &str) -> Result<Self, Rejected> {
        let (name, values, negated) = match text.split_once('=') {
            Some((name, values)) => {
                let values = values.strip_prefix('=').unwrap_or(values).split(',');
                let values = values.map(|value| value.trim().to_owned()).collect();
                (name.strip_suffix('!').unwrap_or(name), values, name.ends_with('!'))
            }
            None => {
                let name = text.trim();
                (name.strip_prefix('!').unwrap_or(name), Vec::new(), name.starts_with('!'))
            }
        };
        let test = Self { name: name.trim().into(), values, negated };
        if test.values.iter().any(String::is_empty) {
            return Err(Rejected::invalid("attribute", format!("'{text:.300}' lacks a value")));
        }
        test.check().map(|()| test)
    }
}

impl fmt::Display for AttributeTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = if self.negated { "!" } else { "" };
        match self.values.is_empty() {
            true => write!(f, "{not}{}", self.name),
            false => write!(f, "{}{not}={}", self.name, self.values.join(",")),
        }
    }
}

/// Reads YARN's spelling.
impl FromStr for Namespace {
    type Err = Rejected;

    fn from_str(text: &str) -> Result<Self, Rejected> {
        let words: Vec<_> = text.split('/').filter(|word| !word.is_empty()).collect();
        match words[..] {
            [] | ["self"] => Ok(Self::Own),
            ["not-self"] => Ok(Self::Others),
            ["all"] => Ok(Self::All),
            ["app-id", id] if let Ok(id) = id.parse() => Ok(Self::App(id)),
            ["app-tag", tag] if tag.len() <= MAX_TEXT => Ok(Self::AppTag(tag.to_lowercase())),
            _ => Err(Rejected::invalid(
                "namespace",
                format!("'{text:.300}' is none of self, not-self, all, app-id/ID and app-tag/TAG"),
            )),
        }
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own => f.write_str("self"),
            Self::Others => f.write_str("not-self"),
            Self::All => f.write_str("all"),
            Self::App(id) => write!(f, "app-id/{id}"),
            Self::AppTag(tag) => write!(f, "app-tag/{tag}"),
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, word) = match self {
            Self::Attribute(test) => return test.fmt(f),
            Self::Cardinality(bound) => return bound.fmt(f),
            Self::And(parts) => (parts, " and "),
            Self::Or(parts) => (parts, " or "),
        };
        let spell = |part: &Self| match part {
            Self::And(_) | Self::Or(_) => format!("({part})"),
            Self::Cardinality(_) | Self::Attribute(_) => part.to_string(),
        };
        f.write_str(&parts.iter().map(spell).collect::<Vec<_>>().join(word))
    }
}

impl fmt::Display for Cardinality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} with ", if self.domain == Domain::Node { "node" } else { "rack" })?;
        match (self.min, self.max) {
            (_, 0) if self.namespace == Namespace::Own && self.tag == RUN_TAG => {
                return write!(f, "no other run of the job");
            }
            (_, 0) => write!(f, "no "),
            (0, max) => write!(f, "at most {max} "),
            (min, u32::MAX) => write!(f, "at least {min} "),
            (min, max) => write!(f, "{min} to {max} "),
        }?;
        if self.namespace != Namespace::Own {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_spread_is_put_in_words_without_its_tag() {
        let apart = Constraint::anti_affinity(Domain::Rack, RUN_TAG);
        assert_eq!(apart.to_string(), "a rack with no other run of the job");
    }

    #[test]
    fn a_test_is_read_as_people_type_it() {
        let node =
            [("nm.yarn.io/disk", "hdd"), ("rm.yarn.io/disk", "nvme"), ("nm.yarn.io/os", "9")];
        let node: Attributes = node.map(|(name, value)| (name.into(), value.into())).into();
        for (text, spelt, passes) in [
            ("disk=nvme", "disk=nvme", true),
            (" disk == ssd , nvme ", "disk=ssd,nvme", true),
            ("disk != nvme", "disk!=nvme", false),
            ("nm.yarn.io/disk=hdd", "nm.yarn.io/disk=hdd", true),
            ("rm.yarn.io/os=9", "rm.yarn.io/os=9", false),
            ("os", "os", true),
            ("s", "s", false),
            ("!gpu", "!gpu", true),
            ("gpu!=a100", "gpu!=a100", true),
        ] {
            let test: AttributeTest = text.parse().unwrap();
            assert_eq!((test.to_string().as_str(), test.passes(&node)), (spelt, passes));
        }
        for bad in ["", "=x", "disk=", "disk=a,", "a=1,b=2", "disk nvme", "mem>4", "a/b/c=1"] {
            assert!(bad.parse::<AttributeTest>().is_err(), "{bad}");
        }
    }
}
