//! Hadoop's property files: later values win unless an earlier one is final, files include others, and values refer
//! to other properties and to the environment.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::keys::current_name;
use super::xml::Element;
use crate::bundle::{self, Files};
use crate::diagnostic::{Origin, Report, suggestion};

/// Hadoop's own limit on the `${variables}` replaced in one value.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_EXPANDED_BYTES: usize = 1 << 20;
const MAX_EXPANDED_BYTES_IN_ALL: usize = 64 << 20;
const MAX_INCLUDES: usize = 1000;
const MAX_INCLUDE_DEPTH: usize = 16;

struct Stored {
    /// `None` for a property that is final but has no value.
    value: Option<String>,
    origin: Origin,
    is_final: bool,
    /// A different value for the same key that lost, and why. Worth a warning only if the key is ours.
    loser: Option<(Origin, String)>,
    used: Cell<bool>,
}

/// A property with its variables replaced.
pub(crate) struct Property {
    pub(crate) value: String,
    pub(crate) origin: Origin,
}

pub(crate) struct Properties<'a> {
    stored: BTreeMap<String, Stored>,
    includes: usize,
    /// The bytes that have taken the place of variables.
    expanded: Cell<usize>,
    pub(crate) files: &'a Files<'a>,
    pub(crate) report: &'a Report,
}

impl<'a> Properties<'a> {
    pub(crate) fn new(files: &'a Files<'a>, report: &'a Report) -> Self {
        Self { stored: BTreeMap::new(), includes: 0, expanded: Cell::new(0), files, report }
    }

    /// Lays a file over what is here, and says whether it exists.
    pub(crate) fn add_file(&mut self, path: &Path) -> bool {
        let bytes = self.files.optional(path, self.report);
        if let Some(root) =
            bytes.and_then(|bytes| Element::parse(&bytes, &bundle::origin(path), self.report))
        {
            self.add_root(&root, path);
        }
        !self.files.is_absent(path)
    }

    pub(crate) fn add_root(&mut self, root: &Element, path: &Path) {
        self.add_element(root, &mut vec![path.to_owned()]);
    }

    /// `chain` holds the files being read, outermost first.
    fn add_element(&mut self, element: &Element, chain: &mut Vec<PathBuf>) {
        match element.name.as_str() {
            "property" => self.add_property(element),
            "include" => self.add_include(element, chain),
            other => {
                if other != "configuration" && other != "fallback" {
                    let near = suggestion(other, ["property", "configuration"]);
                    self.report.warn(&element.origin, format!("unknown element, ignored{near}"));
                }
                // Hadoop takes a property at any depth.
                let nested = |child: &&Element| {
                    !["name", "value", "description"].contains(&child.name.as_str())
                };
                element
                    .children
                    .iter()
                    .filter(nested)
                    .for_each(|child| self.add_element(child, chain));
            }
        }
    }

    fn add_include(&mut self, include: &Element, chain: &mut Vec<PathBuf>) {
        let href = include.attribute("href").unwrap_or_default().trim();
        let folder = chain.last().and_then(|file| file.parent()).unwrap_or(Path::new(""));
        let Some(path) = self.report.accept(&include.origin, local_path(href, folder)) else {
            return;
        };
        self.includes += 1;
        if chain.contains(&path) {
            return self.report.error(&include.origin, format!("{href} includes itself"));
        }
        if self.includes > MAX_INCLUDES || chain.len() > MAX_INCLUDE_DEPTH {
            let limit = format!(
                "a configuration may have {MAX_INCLUDES} includes, {MAX_INCLUDE_DEPTH} deep"
            );
            return self.report.error(&include.origin, limit);
        }
        match (self.files.optional(&path, self.report), include.child("fallback")) {
            (Some(bytes), _) => {
                let Some(root) = Element::parse(&bytes, &bundle::origin(&path), self.report) else {
                    return;
                };
                chain.push(path);
                self.add_element(&root, chain);
                chain.pop();
            }
            (None, Some(fallback)) => self.add_element(fallback, chain),
            (None, None) => {
                self.report.error(&include.origin, format!("cannot include {}", path.display()))
            }
        }
    }

    fn add_property(&mut self, property: &Element) {
        const FIELDS: [&str; 6] = ["name", "value", "final", "description", "source", "tag"];
        let field = |name| {
            property.child(name).map(|child| child.text.as_str()).or(property.attribute(name))
        };
        let name = field("name").unwrap_or_default().trim();
        let origin = property
            .child("value")
            .or(property.child("name"))
            .unwrap_or(property)
            .origin
            .with_key(name);
        for child in &property.children {
            if child.name == "property" {
                self.add_property(child);
            } else if child.name == "name" && child.text.trim() != name {
                let message =
                    format!("ignored, because the same <property> goes on to name {name}");
                self.report.warn(&child.origin.with_key(child.text.trim()), message);
            } else if !FIELDS.contains(&child.name.as_str())
                && !child.text.trim().is_empty()
                && field("value").is_none()
            {
                let message = format!(
                    "unknown element <{}>, ignored{}",
                    child.name,
                    suggestion(&child.name, FIELDS)
                );
                self.report.warn(&child.origin.with_key(name), message);
            }
        }
        let value = field("value").filter(|value| !value.is_empty());
        if !name.is_empty() {
            self.insert(
                current_name(name),
                value,
                field("final").is_some_and(|text| text.trim() == "true"),
                origin,
            );
        } else if value.is_some() {
            self.report.warn(&property.origin, "has no <name>, so it is ignored");
        }
    }

    /// As on Hadoop, an empty value sets nothing, and so does not undo an earlier one.
    fn insert(&mut self, name: &str, value: Option<&str>, is_final: bool, origin: Origin) {
        let Some(earlier) = self.stored.get_mut(name) else {
            let stored = Stored {
                value: value.map(str::to_owned),
                origin,
                is_final,
                loser: None,
                used: false.into(),
            };
            self.stored.insert(name.to_owned(), stored);
            return;
        };
        let differs = earlier.value.as_deref().map(str::trim) != value.map(str::trim);
        let place = |at: &Origin| format!("{}:{}", at.file, at.line.unwrap_or_default());
        if earlier.is_final || value.is_none() {
            let why = if earlier.is_final { "is final" } else { "is not undone by an empty value" };
            if differs {
                earlier.loser = Some((
                    origin,
                    format!("ignored: the value at {} {why}", place(&earlier.origin)),
                ));
            }
        } else {
            if differs && earlier.value.is_some() && earlier.origin.file == origin.file {
                earlier.loser = Some((
                    earlier.origin.clone(),
                    format!("ignored: set again at {}", place(&origin)),
                ));
            }
            (earlier.value, earlier.origin) = (value.map(str::to_owned), origin);
        }
        earlier.is_final |= is_final;
    }

    /// The property as written, spaces included. From now on it counts as honoured.
    pub(crate) fn raw(&self, key: &str) -> Option<Property> {
        #[cfg(test)]
        self.report.known_keys.borrow_mut().insert(key.to_owned());
        let stored = self.stored.get(key)?;
        if let (false, Some((origin, why))) = (stored.used.replace(true), &stored.loser) {
            self.report.warn(origin, why);
        }
        let value = self.report.accept(&stored.origin, self.expand(stored.value.as_deref()?))?;
        // A password is never shown, so nothing else would say why it is wrong.
        if let Some(name) = innermost_variable(&value).and_then(|it| it.1.strip_prefix("env.")) {
            self.report.warn(&stored.origin, format!("{name} is not set in the environment"));
        }
        Some(Property { value, origin: stored.origin.clone() })
    }

    /// The property trimmed; a blank one is unset.
    pub(crate) fn get(&self, key: &str) -> Option<Property> {
        let Property { value, origin } = self.raw(key)?;
        (!value.trim().is_empty()).then(|| Property { value: value.trim().to_owned(), origin })
    }

    /// The keys with a value that start with `prefix`, without it.
    pub(crate) fn keys_under<'s>(&'s self, prefix: &'s str) -> impl Iterator<Item = &'s str> {
        let from = self.stored.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map_while(move |(key, stored)| Some((key.strip_prefix(prefix)?, stored)))
            .filter_map(|(suffix, stored)| stored.value.is_some().then_some(suffix))
    }

    /// The properties with a value that nobody has read, by their current names, with their values as written.
    pub(crate) fn unused(&self) -> impl Iterator<Item = (&str, &Origin, &str)> {
        let unused = self.stored.iter().filter(|(_, stored)| !stored.used.get());
        unused
            .filter_map(|(key, it)| Some((key.as_str(), &it.origin, it.value.as_deref()?.trim())))
            .filter(|(.., value)| !value.is_empty())
    }

    /// The properties whose keys start with `prefix`, without counting them as honoured.
    pub(crate) fn all_under(&self, prefix: &str) -> BTreeMap<String, String> {
        let expanded = |suffix| {
            let key = format!("{prefix}{suffix}");
            let value = self.expand(self.stored[&key].value.as_deref()?).ok()?;
            Some((key, value))
        };
        self.keys_under(prefix).filter_map(expanded).collect()
    }

    /// Replaces variables, innermost first. An unset one ends the replacing and stays as written, as on Hadoop.
    fn expand(&self, value: &str) -> Result<String, String> {
        let mut text = value.to_owned();
        for _ in 0..=MAX_SUBSTITUTIONS {
            let Some((start, name)) = innermost_variable(&text) else { return Ok(text) };
            let Some(replacement) = self.variable(name) else { return Ok(text) };
            self.expanded.update(|bytes| bytes + replacement.len());
            if self.expanded.get() > MAX_EXPANDED_BYTES_IN_ALL {
                let most = MAX_EXPANDED_BYTES_IN_ALL >> 20;
                return Err(format!(
                    "a configuration's ${{variables}} may expand to {most} MiB in all"
                ));
            }
            text.replace_range(start..start + name.len() + "${}".len(), &replacement);
            if text.len() > MAX_EXPANDED_BYTES {
                return Err(format!(
                    "its ${{variables}} expand to more than {MAX_EXPANDED_BYTES} bytes"
                ));
            }
        }
        Err(format!(
            "its ${{variables}} refer to each other in a circle, or number more than {MAX_SUBSTITUTIONS}"
        ))
    }

    fn variable(&self, name: &str) -> Option<String> {
        if let Some(name) = name.strip_prefix("env.") {
            return match name.split_once('-') {
                None => self.files.variable(name),
                Some((name, default)) => match name.strip_suffix(':') {
                    Some(name) => self.files.variable(name).filter(|value| !value.is_empty()),
                    None => self.files.variable(name),
                }
                .or_else(|| Some(default.to_owned())),
            };
        }
        match (self.stored.get(current_name(name)), name) {
            (Some(stored), _) => stored.value.clone(),
            // The Java system properties that site files use.
            (None, "user.name") => self.files.variable("USER"),
            (None, "user.home") => self.files.variable("HOME"),
            (None, "hadoop.home.dir") => self.files.variable("HADOOP_HOME"),
            (None, "yarn.home.dir") => self.files.variable("HADOOP_YARN_HOME"),
            // The defaults that other values are commonly built from.
            (None, "yarn.resourcemanager.max-completed-applications") => Some("1000".to_owned()),
            (None, "yarn.resourcemanager.hostname") => Some("0.0.0.0".to_owned()),
            (None, _) => None,
        }
    }
}

fn innermost_variable(text: &str) -> Option<(usize, &str)> {
    text.match_indices("${").find_map(|(start, _)| {
        let rest = &text[start + 2..];
        let end = rest.find(['}', '$', ' '])?;
        (end > 0 && rest[end..].starts_with('}')).then(|| (start, &rest[..end]))
    })
}

/// A path or `file:` URL, relative to `folder`. Nothing is ever fetched.
pub(crate) fn local_path(location: &str, folder: &Path) -> Result<PathBuf, String> {
    let path =
        location.strip_prefix("file://").or(location.strip_prefix("file:")).unwrap_or(location);
    if path.is_empty() || path.contains("://") {
        return Err(format!(
            "`{location}` is not a file on this machine; copy it here and name the copy"
        ));
    }
    Ok(folder.join(path))
}
