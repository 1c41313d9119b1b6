//! Hadoop's rules about the capacities of siblings.

use std::collections::{BTreeMap, BTreeSet};

use super::amounts::Share;
use crate::diagnostic::{Origin, Report, Severity};

/// How far percentages may be from adding up.
const TOLERANCE: f64 = 0.05;

/// A queue's capacities by label; the empty label is for nodes without one. `None` is one that could not be read.
pub(super) type Shares = BTreeMap<String, (Option<Share>, Origin)>;

pub(super) struct Family<'a> {
    pub(super) parent: &'a str,
    pub(super) own: &'a Shares,
    pub(super) children: Vec<(&'a str, Shares)>,
    /// The parent's `queues` key.
    pub(super) origin: &'a Origin,
    pub(super) allows_zero_sum: bool,
    /// Outside Hadoop's legacy mode, kinds may be mixed and percentages need not add up.
    pub(super) legacy: bool,
}

impl Family<'_> {
    pub(super) fn check(&self, report: &Report) {
        let labels: BTreeSet<&str> = self
            .children
            .iter()
            .flat_map(|(_, shares)| shares.keys().map(String::as_str))
            .collect();
        for label in labels.into_iter().chain([""]) {
            let set =
                self.children.iter().filter_map(|(name, shares)| Some((*name, shares.get(label)?)));
            let shares: Option<Vec<_>> =
                set.map(|(name, (share, origin))| Some((name, (*share)?, origin))).collect();
            if let Some(shares) = shares {
                self.check_label(label, &shares, report);
            }
        }
    }

    fn check_label(&self, label: &str, shares: &[(&str, Share, &Origin)], report: &Report) {
        let mut counted = shares.iter().filter(|(_, share, _)| *share != Share::Percent(0.0));
        let first = counted.next();
        let odd = first
            .and_then(|(_, first, _)| counted.find(|(_, share, _)| share.kind() != first.kind()));
        if let (true, Some((first_name, first, _)), Some((_, share, origin))) =
            (self.legacy, first, odd)
        {
            let kinds = format!(
                "is {} while the capacity of its sibling {first_name} is {}",
                share.kind(),
                first.kind()
            );
            return report.error(
                origin,
                format!("{kinds}; mixing them takes legacy-queue-mode.enabled = false"),
            );
        }
        let percents: Vec<(&str, f64)> = shares
            .iter()
            .filter_map(|(name, share, _)| {
                if let Share::Percent(percent) = share { Some((*name, *percent)) } else { None }
            })
            .collect();
        let sum: f64 = percents.iter().map(|(_, percent)| percent).sum();
        let under =
            if label.is_empty() { String::new() } else { format!(" under the label {label}") };
        let own = self.own.get(label).and_then(|(share, _)| *share);
        let parent_has_some =
            self.parent == "root" || own.is_some_and(|share| share != Share::Percent(0.0));
        if first.is_some() && !parent_has_some {
            report.warn(
                self.origin,
                format!(
                    "{} has no capacity{under}, so its children's come to nothing",
                    self.parent
                ),
            );
        }
        if first.is_none()
            && parent_has_some
            && label.is_empty()
            && self.legacy
            && !self.allows_zero_sum
        {
            report.warn(
                self.origin,
                "none of these queues has a capacity, so they only borrow idle room",
            );
        }
        let short = self.legacy && sum > TOLERANCE && sum < 100.0 - TOLERANCE;
        if short || sum > 100.0 + TOLERANCE {
            let terms: Vec<String> =
                percents.iter().map(|(name, percent)| format!("{name} {percent}")).collect();
            let sum = (sum * 1e4).round() / 1e4;
            let message = format!(
                "the capacities under {}{under} add up to {sum}, not 100: {}",
                self.parent,
                terms.join(", ")
            );
            let refused = self.legacy && (label.is_empty() || parent_has_some);
            report.add(
                if refused { Severity::Error } else { Severity::Warning },
                self.origin,
                message,
            );
        }
    }
}
