//! Amounts over time, drawn as SVG.

use askama::Template;
use warpline_core::Millis;

/// Charts side by side, with one legend.
#[derive(Template)]
#[template(path = "charts.html")]
pub(crate) struct Charts {
    pub(crate) charts: Vec<Chart>,
    /// The names of the filled area, of the lighter one above it, and of the line.
    pub(crate) legend: [&'static str; 3],
}

pub(crate) struct Chart {
    pub(crate) title: String,
    pub(crate) summary: String,
    /// The labels of the left and right ends.
    pub(crate) ends: [String; 2],
    pub(crate) shapes: Shapes,
}

/// From this time until the next step: the filled amount, the lighter amount on top of it, and the line's.
pub(crate) type Step = (Millis, [u64; 3]);

/// Paths in a square of 1,000 units.
pub(crate) struct Shapes {
    filled: String,
    lighter: String,
    line: String,
}

impl Shapes {
    /// The line's highest point is drawn a little below the top; what is higher than the top is cut off.
    pub(crate) fn new(steps: &[Step], from: Millis, to: Millis) -> Self {
        let top =
            steps.iter().map(|(_, [filled, _, line])| *filled.max(line)).max().unwrap_or(0).max(1)
                as f64
                * 1.25;
        let x = |at: Millis| {
            (at.saturating_sub(from) as f64 * 1000.0 / to.saturating_sub(from).max(1) as f64)
                .min(1000.0)
        };
        let outline = |height: fn([u64; 3]) -> u64| {
            let mut corners: Vec<_> =
                steps.iter().map(|&(at, amounts)| (at, height(amounts))).collect();
            corners.dedup_by_key(|&mut (_, amount)| amount);
            let corners = corners.into_iter().enumerate().map(|(position, (at, amount))| {
                let y = 1000.0 - (amount as f64 * 1000.0 / top).min(1000.0);
                if position == 0 {
                    format!("M{:.1} {y:.0}", x(at))
                } else {
                    format!("H{:.1}V{y:.0}", x(at))
                }
            });
            corners.collect::<String>()
        };
        let left = steps.first().map_or(0.0, |&(at, _)| x(at));
        let closed =
            |outline: String, end: &str| if outline.is_empty() { outline } else { outline + end };
        let floor = format!("H1000V1000H{left:.1}Z");
        Self {
            filled: closed(outline(|[filled, ..]| filled), &floor),
            lighter: closed(outline(|[filled, lighter, _]| filled.saturating_add(lighter)), &floor),
            line: closed(outline(|[.., line]| line), "H1000"),
        }
    }
}
