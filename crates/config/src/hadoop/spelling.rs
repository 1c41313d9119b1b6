//! Hadoop's values, respelt as `warpline.toml` writes them. Ranges are left to the reader of the document.

use std::time::Duration;

use warpline_core::{Acl, ResourceTypes};

use super::java;
use crate::diagnostic::{Origin, Report};
use crate::document::values::split_list;
use crate::document::{Table, Value};

/// One value as it stands in a file.
#[derive(Clone, Copy)]
pub(super) struct Written<'a> {
    /// Untrimmed.
    pub(super) text: &'a str,
    pub(super) origin: &'a Origin,
    pub(super) report: &'a Report,
    pub(super) types: &'a ResourceTypes,
}

/// `None` leaves the key unset, after an error or a warning if one is due.
pub(super) type Spelling = fn(Written) -> Option<Value>;

/// Hadoop's key, the dotted key in the document, and how the value changes on the way.
pub(super) type Key = (&'static str, &'static str, Spelling);

impl Written<'_> {
    pub(super) fn put(self, table: &mut Table, path: &str, spelling: Spelling) {
        if let Some(value) = spelling(self) {
            table.set(path, value, self.origin);
        }
    }

    pub(super) fn integer(self) -> Option<i64> {
        self.report.accept(self.origin, java::integer(self.text))
    }

    pub(super) fn float(self) -> Option<f64> {
        self.report.accept(self.origin, java::float(self.text))
    }

    /// Hadoop takes the default for anything but true and false.
    pub(super) fn boolean(self) -> Option<bool> {
        java::boolean(self.text)
            .or_else(|| self.ignore(format!("`{}` is neither true nor false", self.text.trim())))
    }

    pub(super) fn warn(self, message: impl Into<String>) {
        self.report.warn(self.origin, message);
    }

    pub(super) fn ignore<T>(self, why: impl AsRef<str>) -> Option<T> {
        self.warn(format!("ignored: {}", why.as_ref()));
        None
    }

    pub(super) fn refuse<T>(self, message: impl Into<String>) -> Option<T> {
        self.report.error(self.origin, message);
        None
    }
}

pub(super) fn flag(written: Written) -> Option<Value> {
    written.boolean().map(Value::from)
}

pub(super) fn not(written: Written) -> Option<Value> {
    written.boolean().map(|flag| (!flag).into())
}

pub(super) fn integer(written: Written) -> Option<Value> {
    written.integer().map(Value::from)
}

pub(super) fn float(written: Written) -> Option<Value> {
    written.float().map(Value::from)
}

pub(super) fn text(written: Written) -> Option<Value> {
    Some(written.text.trim().into())
}

pub(super) fn lower_case(written: Written) -> Option<Value> {
    Some(written.text.trim().to_lowercase().into())
}

pub(super) fn list(written: Written) -> Option<Value> {
    Some(Value::texts(split_list(written.text), written.origin))
}

/// A count for which a negative number means that none is set.
pub(super) fn count_if_set(written: Written) -> Option<Value> {
    written.integer().filter(|count| *count >= 0).map(Value::from)
}

/// A limit on applications. Java's largest `int` is the usual way to lift one.
pub(super) fn app_limit(written: Written) -> Option<Value> {
    let limit = written.integer()?;
    if limit < 0 {
        written.warn("a negative limit is taken as no limit; on Hadoop it lets nothing run");
    }
    Some(if (0..i64::from(i32::MAX)).contains(&limit) { limit.into() } else { "unlimited".into() })
}

/// A share that Hadoop brings into the range from 0 to 1.
pub(super) fn clamped_share(written: Written) -> Option<Value> {
    clamped(written, "a share", 1.0)
}

pub(super) fn clamped_percent(written: Written) -> Option<Value> {
    clamped(written, "a percentage", 100.0)
}

fn clamped(written: Written, what: &str, most: f64) -> Option<Value> {
    let number = written.float()?;
    let clamped = number.clamp(0.0, most);
    if clamped != number {
        written.warn(format!("this is {what} from 0 to {most}, so {number} counts as {clamped}"));
    }
    Some(clamped.into())
}

pub(super) fn master_share(written: Written) -> Option<Value> {
    match written.float()? {
        -1.0 => Some("unlimited".into()),
        share if share < 0.0 => {
            written.refuse(format!("{share} is neither a share from 0 to 1, nor -1 for no limit"))
        }
        _ => clamped_share(written),
    }
}

/// A number from 0 to 100.
pub(super) fn percent(written: Written) -> Option<Value> {
    Some(format!("{}%", written.float()?).into())
}

pub(super) fn time(millis: i64) -> Value {
    let millis = u64::try_from(millis).unwrap_or(0);
    // Beyond days the formatter rounds to months and years of odd lengths.
    match Duration::from_millis(millis) {
        time if time.as_secs() < 28 * 86_400 => humantime::format_duration(time).to_string().into(),
        time if millis % 86_400_000 == 0 => format!("{}d", time.as_secs() / 86_400).into(),
        _ => format!("{millis}ms").into(),
    }
}

pub(super) fn millis(written: Written) -> Option<Value> {
    written.integer().map(time)
}

/// Milliseconds, for the few keys on which Hadoop also takes a unit.
pub(super) fn millis_or_unit(written: Written) -> Option<Value> {
    written.report.accept(written.origin, java::millis(written.text)).map(time)
}

pub(super) fn seconds(written: Written) -> Option<Value> {
    Some(time(written.integer()?.saturating_mul(1000)))
}

/// Seconds, where a negative or enormous number is a time that never comes.
pub(super) fn seconds_or_never(written: Written) -> Option<Value> {
    let seconds = written.integer()?;
    Some(if (0..i64::from(i32::MAX)).contains(&seconds) {
        time(seconds * 1000)
    } else {
        "never".into()
    })
}

pub(super) fn acl(written: Written) -> Option<Value> {
    let text = written.text.replace('\u{a0}', " ");
    if text != written.text {
        written.warn("its no-break space is taken as a space; Hadoop takes it as part of a name");
    }
    let acl = Acl::from_hadoop(&text);
    let (users, groups) = text.split_once(' ').unwrap_or_default();
    if !acl.groups.is_empty() && (users.ends_with(',') || users.ends_with('\n')) {
        written.warn(format!(
            "the first space ends the users, so these are groups: {}",
            groups.trim()
        ));
    }
    if acl.users.iter().chain(&acl.groups).any(|name| name == "*") {
        written.warn("`*` means everybody only when it stands alone; in a list it is ignored");
    }
    Some(acl_value(&acl, written.origin))
}

pub(super) fn acl_value(acl: &Acl, origin: &Origin) -> Value {
    if acl.everybody {
        return "*".into();
    }
    let users = acl.users.iter().filter(|name| *name != "*").cloned();
    Value::texts(
        users.chain(acl.groups.iter().filter(|name| *name != "*").map(|group| format!("@{group}"))),
        origin,
    )
}
