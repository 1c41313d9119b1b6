//! What is wrong with a configuration, and where.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The most errors, and again warnings, that are kept. The wrong file can have one on every line.
const MAX_LISTED: usize = 1000;

/// Whether a diagnostic stops the configuration from being used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// One finding, at the place where the user can mend it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Diagnostic {
    pub file: String,
    /// Counted from 1. Absent when the finding is about the whole file.
    pub line: Option<u32>,
    pub severity: Severity,
    /// The key as that file spells it. Empty when there is none, as for a syntax error.
    pub key: String,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        f.write_str(if self.severity == Severity::Error { ": error: " } else { ": warning: " })?;
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(&self.message)
    }
}

/// A refused configuration: every error and warning, in file and line order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    pub diagnostics: Vec<Diagnostic>,
}

impl Invalid {
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.diagnostics.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Invalid {}

/// Where a value was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Origin {
    pub(crate) file: Arc<str>,
    pub(crate) line: Option<u32>,
    pub(crate) key: Arc<str>,
}

impl Origin {
    pub(crate) fn file(file: &str) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    pub(crate) fn at_line(&self, line: usize) -> Self {
        Self { line: u32::try_from(line).ok(), ..self.clone() }
    }

    pub(crate) fn with_key(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }
}

/// Collects findings, so that reading goes on past the first.
#[derive(Default)]
pub(crate) struct Report {
    errors: RefCell<BTreeSet<Diagnostic>>,
    warnings: RefCell<BTreeSet<Diagnostic>>,
    /// How many XML elements have been read, over all files.
    pub(crate) elements: Cell<usize>,
    /// Every key that the readers looked for, to compare with the reference page.
    #[cfg(test)]
    pub(crate) known_keys: RefCell<BTreeSet<String>>,
}

impl Report {
    pub(crate) fn error(&self, at: &Origin, message: impl Into<String>) {
        self.add(Severity::Error, at, message.into());
    }

    pub(crate) fn warn(&self, at: &Origin, message: impl Into<String>) {
        self.add(Severity::Warning, at, message.into());
    }

    pub(crate) fn add(&self, severity: Severity, at: &Origin, message: String) {
        let (mut found, what) = match severity {
            Severity::Error => (self.errors.borrow_mut(), "errors"),
            Severity::Warning => (self.warnings.borrow_mut(), "warnings"),
        };
        let (key, message) = match found.len() {
            ..MAX_LISTED => (printable(&at.key), printable(&message)),
            MAX_LISTED => (String::new(), format!("only the first {MAX_LISTED} {what} are listed")),
            _ => return,
        };
        found.insert(Diagnostic {
            file: at.file.to_string(),
            line: at.line,
            severity,
            key,
            message,
        });
    }

    /// The value, or `None` once its error is recorded.
    pub(crate) fn accept<T>(&self, at: &Origin, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.error(at, message)).ok()
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.borrow().is_empty()
    }

    /// The warnings, if there is nothing worse.
    pub(crate) fn finish(self) -> Result<Vec<Diagnostic>, Invalid> {
        let failed = self.has_errors();
        let mut found = self.errors.into_inner();
        found.extend(self.warnings.into_inner());
        let diagnostics = Vec::from_iter(found);
        if failed { Err(Invalid { diagnostics }) } else { Ok(diagnostics) }
    }
}

/// Messages quote the file, which may hold anything; each stays one line of bounded length.
fn printable(text: &str) -> String {
    const LONGEST: usize = 1000;
    let mut line: String =
        text.chars().take(LONGEST).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(LONGEST).is_some() {
        line.push('…');
    }
    line
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 2);
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let close = candidate.len().abs_diff(word.len()) <= allowed;
        let edits = close
            .then(|| strsim::osa_distance(&word, &candidate))
            .filter(|edits| *edits <= allowed);
        // `maximum` for `max`, or `mem` for `memory`. Dotted keys extend one another without being alike.
        let [short, long] =
            if word.len() < candidate.len() { [&word, &candidate] } else { [&candidate, &word] };
        let cut =
            short.len() >= 3 && long.starts_with(short.as_str()) && !long.contains(['.', '-']);
        edits.or(cut.then_some(allowed + long.len() - short.len()))
    };
    candidates
        .into_iter()
        .filter_map(|candidate| Some((distance(candidate)?, candidate)))
        .min()
        .map(|(_, near)| near)
}

/// The end of a message about an unknown word: empty, or a question that names the nearest known one.
pub(crate) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}
