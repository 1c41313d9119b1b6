//! `hadoop.security.auth_to_local`: from a principal to the name that queues and access lists know.

use std::fmt;

use regex_lite::{Captures, Regex};

use crate::{Error, Name, Result, default_realm};

#[derive(Clone)]
pub struct NameRules {
    rules: Vec<Rule>,
    /// Whether a principal that no rule shortens is kept whole, as MIT does, or refused.
    pub keeps_unmatched: bool,
}

#[derive(Clone)]
struct Rule {
    written: String,
    /// `None` for `DEFAULT`.
    rewrite: Option<Rewrite>,
}

#[derive(Clone)]
struct Rewrite {
    parts: usize,
    format: String,
    filter: Option<Regex>,
    /// What is replaced, by what, and how often; 0 is always.
    substitution: Option<(Regex, String, usize)>,
    lower_case: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ShortName<'a> {
    pub name: String,
    /// The rule that gave it, as it is written.
    pub rule: Option<&'a str>,
}

impl Default for NameRules {
    fn default() -> Self {
        Self {
            rules: vec![Rule { written: "DEFAULT".into(), rewrite: None }],
            keeps_unmatched: false,
        }
    }
}

impl fmt::Debug for NameRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules: Vec<_> = self.rules.iter().map(|rule| &rule.written).collect();
        write!(f, "{rules:?} {}", self.keeps_unmatched)
    }
}

impl PartialEq for NameRules {
    fn eq(&self, other: &Self) -> bool {
        format!("{self:?}") == format!("{other:?}")
    }
}

impl NameRules {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let start = rest;
            let rewrite = Rewrite::take(&mut rest).map_err(|cause| {
                let shown = start.split_whitespace().next().unwrap_or_default();
                Error(format!("the rule `{shown:.200}` {cause}"))
            })?;
            rules.push(Rule { written: start[..start.len() - rest.len()].into(), rewrite });
            rest = rest.trim_start();
        }
        Ok(Self { rules, keeps_unmatched: false })
    }

    pub fn short_name(&self, principal: &str) -> Result<ShortName<'_>> {
        self.in_realm(principal, default_realm)
    }

    fn in_realm(
        &self,
        principal: &str,
        default_realm: impl Fn() -> Result<&'static str>,
    ) -> Result<ShortName<'_>> {
        let name = Name::parse(principal)?;
        let whole = ShortName { name: principal.into(), rule: None };
        if name.host.is_none() && name.realm.is_none() {
            return Ok(whole);
        }
        for Rule { written, rewrite } in &self.rules {
            let result = match rewrite {
                Some(rewrite) => rewrite.apply(name),
                None => (name.realm == Some(default_realm()?)).then(|| name.primary.into()),
            };
            match result {
                Some(short) if short.contains(['/', '@']) && !self.keeps_unmatched => {
                    return Err(Error(format!(
                        "`{written}` makes {principal} into {short}, which still has a / or an @"
                    )));
                }
                Some(name) => return Ok(ShortName { name, rule: Some(written) }),
                None => {}
            }
        }
        let refusal = format!("no rule of hadoop.security.auth_to_local takes {principal}");
        self.keeps_unmatched.then_some(whole).ok_or(Error(refusal))
    }
}

impl Rewrite {
    /// Takes one rule off the front.
    fn take(rest: &mut &str) -> Result<Option<Self>, String> {
        let mut rewrite = None;
        if !skip(rest, "DEFAULT") {
            if !skip(rest, "RULE:[") {
                return Err("is neither DEFAULT nor RULE:[N:FORMAT](FILTER)s/FROM/TO/".into());
            }
            let parts = until(rest, ':')?.parse().map_err(|_| "has no count of parts")?;
            let format = until(rest, ']')?.to_owned();
            if references(&format).any(|(_, number)| number.is_some_and(|it| it > parts)) {
                return Err(format!("names a part after number {parts}"));
            }
            let filter = skip(rest, "(").then(|| pattern(until(rest, ')')?, true)).transpose()?;
            let substitution = skip(rest, "s/").then(|| {
                let (from, to) = (pattern(until(rest, '/')?, false)?, until(rest, '/')?);
                Ok::<_, String>((from, to.to_owned(), usize::from(!skip(rest, "g"))))
            });
            let substitution = substitution.transpose()?;
            rewrite = Some(Self { parts, format, filter, substitution, lower_case: false });
        }
        skip(rest, "/");
        let lower_case = skip(rest, "L");
        Ok(rewrite.map(|rewrite| Self { lower_case, ..rewrite }))
    }

    fn apply(&self, name: Name) -> Option<String> {
        let parts = [name.realm.unwrap_or_default(), name.primary, name.host.unwrap_or_default()];
        if self.parts != 1 + usize::from(name.host.is_some()) {
            return None;
        }
        let pieces = references(&self.format);
        let mut text: String =
            pieces.flat_map(|(text, number)| [text, number.map_or("", |it| parts[it])]).collect();
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&text)) {
            return None;
        }
        if let Some((from, to, times)) = &self.substitution {
            text = from.replacen(&text, *times, |found: &Captures| expand(to, found)).into();
        }
        Some(if self.lower_case { text.to_lowercase() } else { text })
    }
}

fn skip(rest: &mut &str, word: &str) -> bool {
    rest.strip_prefix(word).map(|after| *rest = after).is_some()
}

fn until<'a>(rest: &mut &'a str, end: char) -> Result<&'a str, String> {
    let (taken, after) = rest.split_once(end).ok_or_else(|| format!("lacks a `{end}`"))?;
    *rest = after;
    Ok(taken)
}

/// A format as pieces of text, each with the `$N` that follows it.
fn references(mut format: &str) -> impl Iterator<Item = (&str, Option<usize>)> {
    std::iter::from_fn(move || {
        let (text, after) = format.split_once('$').unwrap_or((format, ""));
        let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let has_number = text.len() < format.len();
        let number =
            has_number.then(|| after[..after.len() - rest.len()].parse().unwrap_or(usize::MAX));
        (!std::mem::replace(&mut format, rest).is_empty()).then_some((text, number))
    })
}

/// One of Java's patterns, in which `\Q` and `\E` quote what is between them.
fn pattern(java: &str, is_whole: bool) -> Result<Regex, String> {
    let (mut text, mut rest) = (String::new(), java);
    while let Some((before, after)) = rest.split_once('\\') {
        text += before;
        let escaped = after.chars().next().map_or(0, char::len_utf8);
        (text, rest) = match after.strip_prefix('Q') {
            Some(quoted) => {
                let (quoted, rest) = quoted.split_once("\\E").unwrap_or((quoted, ""));
                (text + &regex_lite::escape(quoted), rest)
            }
            None => (text + "\\" + &after[..escaped], &after[escaped..]),
        };
    }
    text += rest;
    let text = if is_whole { format!("^(?:{text})$") } else { text };
    Regex::new(&text).map_err(|cause| format!("has a pattern that cannot be used: {cause}"))
}

/// As Java reads a replacement: `$1x` is group 1 and an x, and a backslash quotes.
fn expand(replacement: &str, found: &Captures) -> String {
    let (mut text, mut chars) = (String::new(), replacement.chars().peekable());
    while let Some(next) = chars.next() {
        match (next, chars.peek().and_then(|digit| digit.to_digit(10))) {
            ('\\', _) => text.extend(chars.next()),
            ('$', Some(first)) => {
                let mut group = first as usize;
                chars.next();
                while let Some(digit) = chars.peek().and_then(|digit| digit.to_digit(10))
                    && group * 10 + (digit as usize) < found.len()
                {
                    group = group * 10 + digit as usize;
                    chars.next();
                }
                text += found.get(group).map_or("", |group| group.as_str());
            }
            (other, _) => text.push(other),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(rules: &NameRules, principal: &str) -> Option<String> {
        rules.in_realm(principal, || Ok("HOME.COM")).ok().map(|it| it.name)
    }

    #[test]
    fn the_first_rule_with_a_result_wins() {
        for (rules, principal, name) in [
            ("DEFAULT", "ada@HOME.COM", Some("ada")),
            ("DEFAULT", "nm/n1@HOME.COM", Some("nm")),
            ("DEFAULT", "ada@AWAY.COM", None),
            ("DEFAULT/L", "Ada@HOME.COM", Some("Ada")),
            ("RULE:[1:$1]", "ada", Some("ada")),
            ("RULE:[2:$1@$0]([rn]m@HOME.COM)s/.*/yarn/ DEFAULT", "nm/n1@HOME.COM", Some("yarn")),
            ("RULE:[2:$1@$0](nm)s/.*/yarn/\r\n DEFAULT", "nm/n1@HOME.COM", Some("nm")),
            ("RULE:[2:$1](a|b)s/.*/x/", "ab/h@R", None),
            (r"RULE:[1:$1@$0](.*@\QAD.COM\E$)s/@\QAD.COM\E$///L", "Ada@AD.COM", Some("ada")),
            (r"RULE:[1:$1@$0](.*@\QAD.COM\E$)s/@.*//", "ada@ADxCOM", None),
            (r"RULE:[1:$1]s/(.)(.*)/$2x$1\$/L", "ADA@R", Some("daxa$")),
            ("RULE:[1:$1]s/(a)/$10/", "ada@R", Some("a0da")),
            ("RULE:[1:$1]s/a/o/g", "ada@R", Some("odo")),
            ("RULE:[2:$2-$1]/L", "Ada/Ops@R", Some("ops-ada")),
            ("RULE:[1:$1@$0] DEFAULT", "ada@HOME.COM", None),
        ] {
            let found = short(&NameRules::parse(rules).unwrap(), principal);
            assert_eq!(found.as_deref(), name, "{rules} {principal}");
        }
    }

    #[test]
    fn the_other_mechanism_keeps_what_no_rule_shortens() {
        let rules = NameRules { keeps_unmatched: true, ..NameRules::default() };
        assert_eq!(short(&rules, "ada@AWAY.COM").unwrap(), "ada@AWAY.COM");
    }

    #[test]
    fn a_wrong_rule_is_quoted_with_its_fault() {
        for (rules, fault) in [
            ("DEFAULT default", "`default` is neither"),
            ("RULE:[1:$2]", "names a part after number 1"),
            ("RULE:[1:$x]", "names a part"),
            ("RULE:[1:$1](a", "lacks a `)`"),
            ("RULE:[1:$1]s/a/b", "lacks a `/`"),
            ("RULE:[1:$1]s/a(?=b)/c/", "cannot be used"),
        ] {
            let said = NameRules::parse(rules).unwrap_err().0;
            assert!(said.contains(fault), "{said}");
        }
    }

    #[test]
    fn fuzzed_rules() {
        let examples = [r"RULE:[2:$1@$0]([rn]m@\QR\E)s/(.)(.*)/$2\$/g/L DEFAULT", "RULE:[1:$1]/L"];
        warpline_fuzz::fuzz(3000, &examples, |input| {
            let Ok(rules) = NameRules::parse(&String::from_utf8_lossy(input)) else { return false };
            for name in ["nm/n1@R", "ada@HOME.COM"].iter().filter_map(|it| short(&rules, it)) {
                assert!(!name.contains(['/', '@']));
            }
            true
        });
    }
}
