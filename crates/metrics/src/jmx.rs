//! The two forms of Hadoop's beans: `/jmx`, with its queries, and `/prom`.

use std::collections::HashMap;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::beans::{Bean, Beans, Name, Tag};
use crate::family::Kind;
use crate::{Reading, text};

const MAX_QUERY_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the query is not a JMX name such as Hadoop:service=ResourceManager,name=QueueMetrics,*")]
pub struct BadQuery;

/// A JMX object name in which `*` and `?` match as in file names, and a lone `*` stands for any further keys.
struct Pattern<'a> {
    domain: &'a str,
    keys: Vec<(&'a str, &'a str)>,
    allows_more: bool,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (domain, keys) =
            text.trim().split_once(':').filter(|_| text.len() <= MAX_QUERY_BYTES)?;
        let named = keys.split(',').filter(|&key| key != "*").map(|key| key.split_once('='));
        Some(Self {
            domain,
            keys: named.collect::<Option<_>>()?,
            allows_more: keys.split(',').any(|key| key == "*"),
        })
    }

    fn matches(&self, name: &str) -> bool {
        let (domain, keys) = name.split_once(':').unwrap_or_default();
        let keys = || keys.split(',').filter_map(|key| key.split_once('='));
        let has = |&(wanted, pattern): &(&str, &str)| {
            keys().any(|(key, value)| key == wanted && glob(pattern, value))
        };
        glob(self.domain, domain)
            && self.keys.iter().all(has)
            && (self.allows_more || keys().count() == self.keys.len())
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let text: Vec<char> = text.chars().collect();
    // reached[n]: the pattern so far can match the first n characters.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for symbol in pattern.chars() {
        if symbol == '*' {
            (1..reached.len()).for_each(|n| reached[n] |= reached[n - 1]);
        } else {
            (1..reached.len()).rev().for_each(|n| {
                reached[n] = reached[n - 1] && (symbol == '?' || symbol == text[n - 1])
            });
            reached[0] = false;
        }
    }
    reached[text.len()]
}

impl Serialize for Bean<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.name())?;
        map.serialize_entry("modelerType", &[self.record, &self.path].concat())?;
        for (Tag(name, _), value) in &self.tags {
            map.serialize_entry(&["tag.", name].concat(), value)?;
        }
        for attribute in &self.attributes {
            map.serialize_entry(&attribute.name, &attribute.value)?;
        }
        map.end()
    }
}

pub(crate) fn to_json(
    reading: &Reading,
    query: &str,
    attribute: Option<&str>,
) -> Result<String, BadQuery> {
    let pattern = Pattern::parse(query).ok_or(BadQuery)?;
    let mut beans = Vec::new();
    let take = &mut |mut bean: Bean<'_>| {
        if let Some(wanted) = attribute {
            bean.tags.clear();
            bean.attributes.retain(|attribute| attribute.name == wanted);
        }
        // Indented, as Hadoop's is, for the many scripts that pick out a line.
        beans.push(serde_json::to_string_pretty(&bean).expect("a bean is plain data"));
    };
    Beans { reading, wanted: &|name| pattern.matches(name), take }.make_all();
    Ok(format!("{{\"beans\": [{}]}}\n", beans.join(", ")))
}

pub(crate) fn to_prometheus_text(reading: &Reading) -> String {
    // Each family's name and its lines, which the format wants together.
    let mut families: Vec<(String, String)> = Vec::new();
    let mut positions: HashMap<&str, HashMap<Name, usize>> = HashMap::new();
    let take = &mut |Bean { record, tags, attributes, .. }: Bean<'_>| {
        let mut labels = String::new();
        text::write_labels(&mut labels, tags.iter().map(|&(Tag(_, label), value)| (label, value)));
        let positions = positions.entry(record).or_default();
        for attribute in attributes {
            let Some(figure) = attribute.value.as_f64() else { continue };
            let at = *positions.entry(attribute.name).or_insert_with_key(|name| {
                let kind = if attribute.is_counter { Kind::Counter } else { Kind::Gauge };
                let (family, mut lines) =
                    ([snake_case(record), snake_case(name)].join("_"), String::new());
                text::write_head(&mut lines, &family, &format!("{name} of {record}"), kind);
                families.push((family, lines));
                families.len() - 1
            });
            let (family, lines) = &mut families[at];
            lines.extend([family.as_str(), &labels]);
            text::write_figure(lines, figure);
        }
    };
    Beans { reading, wanted: &|_| true, take }.make_all();
    families.into_iter().map(|(_, lines)| lines).collect::<Vec<_>>().concat()
}

/// Hadoop's rule: a word begins at a capital that follows anything but a capital, or that comes before a small letter.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let begins_word = letter.is_ascii_uppercase()
            && at > 0
            && (!letters[at - 1].is_ascii_uppercase()
                || letters.get(at + 1).is_some_and(char::is_ascii_lowercase));
        if (begins_word || !letter.is_ascii_alphanumeric()) && !snake.ends_with('_') {
            snake.push('_');
        }
        snake.extend(letter.is_ascii_alphanumeric().then(|| letter.to_ascii_lowercase()));
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_match_as_jmx_patterns_do() {
        let name = "Hadoop:service=ResourceManager,name=QueueMetrics,q0=root,q1=ml";
        for (query, matches) in [
            ("*:*", true),
            (name, true),
            ("Hadoop:q1=ml,q0=root,name=QueueMetrics,service=ResourceManager", true),
            ("Hadoop:service=ResourceManager,name=QueueMetrics,*", true),
            ("Had*:*,name=Q*Met?ics,q1=*", true),
            ("Hadoop:service=ResourceManager,name=QueueMetrics,q0=root", false),
            ("Hadoop:name=Queue,*", false),
            ("Hadoop:q2=*,*", false),
            ("java.lang:*", false),
        ] {
            assert_eq!(Pattern::parse(query).unwrap().matches(name), matches, "{query}");
        }
        assert!(
            Pattern::parse("QueueMetrics").is_none() && Pattern::parse("Hadoop:name").is_none()
        );
    }

    #[test]
    fn names_are_split_as_hadoop_splits_them() {
        for (name, snake) in [
            ("NumActiveNMs", "num_active_n_ms"),
            ("MaxAMShareMB", "max_am_share_mb"),
            ("PendingVCores", "pending_v_cores"),
            ("running_1440", "running_1440"),
            ("AllocatedResource.yarn.io/gpu", "allocated_resource_yarn_io_gpu"),
        ] {
            assert_eq!(snake_case(name), snake);
        }
    }
}
