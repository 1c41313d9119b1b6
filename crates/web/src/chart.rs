//! Amounts over time, drawn as SVG. The browser adds the ticks, since only it knows its zone.

use std::fmt::Write;
use std::ops::Range;

use askama::Template;
use warpline_core::Millis;
use warpline_service::trend;

/// How far up a chart its highest line is drawn.
const TOP: f64 = 0.8;
/// A server that has just started shows this much time, not an hour that is all but empty.
const MIN_SPAN: Millis = 10_000;

/// Charts side by side, with one legend.
#[derive(Template)]
#[template(path = "charts.html")]
pub(crate) struct Charts {
    pub(crate) charts: Vec<Chart>,
    /// The names of the filled area, of the lighter one above it, and of the line.
    pub(crate) legend: [&'static str; 3],
}

pub(crate) struct Chart {
    title: String,
    summary: String,
    span: Range<Millis>,
    /// Percentages of the height, and their labels.
    scale: Vec<(f64, String)>,
    /// What the pointer is told: `TIME=TEXT;` for each step.
    readings: String,
    /// Paths in a square of 1,000 units.
    filled: String,
    lighter: String,
    line: String,
}

/// From this time until the next step: the filled amount, the lighter amount on top of it, and the line's.
pub(crate) type Step = (Millis, [u64; 3]);

/// From the first sample of a trend until now.
pub(crate) fn lately(first: Option<Millis>, now: Millis) -> Range<Millis> {
    now.saturating_sub(now.saturating_sub(first.unwrap_or(now)).clamp(MIN_SPAN, trend::SPAN))..now
}

impl Chart {
    /// What is much higher than both the filled area and the line is cut off.
    pub(crate) fn new(
        title: impl Into<String>,
        summary: String,
        span: Range<Millis>,
        steps: &[Step],
        spell: impl Fn(u64) -> String,
    ) -> Self {
        let highest =
            steps.iter().map(|(_, [filled, _, line])| *filled.max(line)).max().unwrap_or(0);
        let lighter = steps.iter().map(|(_, [_, lighter, _])| *lighter).max().unwrap_or(0);
        let highest = if highest == 0 { lighter } else { highest };
        let height = |amount: u64| (amount as f64 * TOP / highest.max(1) as f64).min(1.0);
        let x = |at: Millis| {
            (at.saturating_sub(span.start) as f64 * 1000.0 / (span.end - span.start).max(1) as f64)
                .min(1000.0)
        };
        let outline = |amount: fn([u64; 3]) -> u64, end: &str| {
            let mut corners: Vec<_> = steps.iter().map(|&(at, all)| (at, amount(all))).collect();
            corners.dedup_by_key(|&mut (_, amount)| amount);
            let mut path = String::new();
            for (at, amount) in corners {
                let (x, y) = (x(at), 1000.0 - 1000.0 * height(amount));
                let _ = if path.is_empty() {
                    write!(path, "M{x:.1} {y:.0}")
                } else {
                    write!(path, "H{x:.1}V{y:.0}")
                };
            }
            if path.is_empty() { path } else { path + end }
        };
        let floor = format!("H1000V1000H{:.1}Z", steps.first().map_or(0.0, |&(at, _)| x(at)));
        let levels = [highest, highest / 2].into_iter().filter(|&level| level > 0);
        Self {
            title: title.into(),
            summary,
            scale: levels.map(|level| (100.0 * height(level), spell(level))).collect(),
            readings: String::new(),
            filled: outline(|[filled, ..]| filled, &floor),
            lighter: outline(|[filled, lighter, _]| filled.saturating_add(lighter), &floor),
            line: if steps.iter().all(|(_, [.., line])| *line == 0) {
                String::new()
            } else {
                outline(|[.., line]| line, "H1000")
            },
            span,
        }
    }

    pub(crate) fn reading(mut self, steps: &[Step], text: impl Fn([u64; 3]) -> String) -> Self {
        for same in steps.chunk_by(|one, other| one.1 == other.1) {
            let _ = write!(self.readings, "{}={};", same[0].0, text(same[0].1));
        }
        self
    }
}
