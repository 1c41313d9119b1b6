//! The report's plots.

use std::collections::BTreeMap;

use super::figure::show_seconds;
use super::svg::{COLOUR_COUNT, Plot};
use super::{ALL, QueueResult, Report, Run};

const OTHERS: &str = "other queues";
const WIDE: f64 = 1040.0;
const THIRD: f64 = 336.0;
/// Round spans of time, in seconds, with their labels.
const SPANS: [(f64, &str); 4] = [(1.0, "s"), (60.0, "m"), (3600.0, "h"), (86_400.0, "d")];
const WAIT_TICKS: [(f64, &str); 7] = [
    (1.0, "1s"),
    (10.0, "10s"),
    (60.0, "1m"),
    (600.0, "10m"),
    (3600.0, "1h"),
    (86_400.0, "1d"),
    (2_592_000.0, "30d"),
];

impl Report {
    /// The queues that get a colour and a plot of their own: the busiest, by name.
    pub(super) fn plotted_queues(&self) -> Vec<&str> {
        let mut usage: BTreeMap<&str, f64> = BTreeMap::new();
        for result in self.runs.iter().flat_map(|run| &run.queues) {
            *usage.entry(&result.queue).or_default() +=
                result.figures.get("utilisation").unwrap_or(0.0);
        }
        let mut names: Vec<&str> = usage.keys().copied().collect();
        names.sort_by(|a, b| usage[b].total_cmp(&usage[a]));
        names.truncate(COLOUR_COUNT - 1);
        names.sort_unstable();
        names
    }

    /// The bands of a usage plot, from the bottom.
    pub(super) fn usage_bands(&self) -> Vec<&str> {
        let mut bands = self.plotted_queues();
        if self
            .runs
            .iter()
            .flat_map(|run| &run.queues)
            .any(|result| !bands.contains(&&*result.queue))
        {
            bands.push(OTHERS);
        }
        bands
    }

    /// Every run's usage on the same axes, queue stacked on queue.
    pub(super) fn usage_plots(&self) -> Vec<Plot> {
        let bands = self.usage_bands();
        let stacks: Vec<_> = self.runs.iter().map(|run| stack(run, &bands)).collect();
        let peak = stacks.iter().flatten().flatten().copied().fold(0.0, f64::max);
        let top = [0.004, 0.02, 0.1, 0.2, 0.4].into_iter().find(|&top| peak <= top).unwrap_or(1.0);
        let end = self.runs.iter().map(|run| run.end).max().unwrap_or(0).max(1) as f64;
        let plot = |(run, stack): (&Run, &Vec<Vec<f64>>)| {
            let mut plot = Plot::new(&run.name, WIDE, 200.0, 48.0);
            let starts = run.all.usage.iter().map(|&(start, _)| start);
            let edges: Vec<f64> = starts.chain([run.end]).map(|time| time as f64 / end).collect();
            // The highest band goes first, and each lower one is painted over it.
            for (band, heights) in stack.iter().enumerate().rev() {
                let steps = edges
                    .windows(2)
                    .zip(heights)
                    .flat_map(|(at, height)| [(at[0], height / top), (at[1], height / top)]);
                plot.area(
                    band,
                    bands[band],
                    steps.chain([(run.end as f64 / end, 0.0), (0.0, 0.0)]),
                );
            }
            plot.percentages(top);
            time_ticks(&mut plot, end / 1000.0);
            plot
        };
        self.runs.iter().zip(&stacks).map(plot).collect()
    }

    /// For each queue, the share of its containers that waited at most so long, a line for each run.
    pub(super) fn wait_plots(&self) -> Vec<Plot> {
        let longest =
            self.runs.iter().filter_map(|run| run.all.figures.get("wait_max")).fold(10.0, f64::max);
        // Logarithmic, but with a place for no wait at all.
        let x = |seconds: f64| (seconds * 4.0).ln_1p() / (longest * 4.0).ln_1p();
        let plot = |queue: &str| {
            let mut plot = Plot::new(queue, THIRD, 190.0, 42.0);
            plot.percentages(1.0);
            plot.x_tick(0.0, "0");
            WAIT_TICKS
                .iter()
                .filter(|(at, _)| *at <= longest)
                .for_each(|(at, label)| plot.x_tick(x(*at), label));
            for (series, run) in self.runs.iter().enumerate() {
                let waits = run.queue(queue).map_or(&[][..], |result| &result.wait_percentiles);
                let points = waits
                    .iter()
                    .zip(0..)
                    .map(|(&wait, percent)| (x(wait), f64::from(percent) / 100.0));
                plot.line(series, &run.name, points.chain(waits.first().map(|_| (1.0, 1.0))));
            }
            plot
        };
        self.plotted_with_sum().into_iter().map(plot).collect()
    }

    /// Bars that set the runs against each other, queue by queue.
    pub(super) fn difference_plots(&self) -> Vec<Plot> {
        let queues = self.plotted_with_sum();
        let rows = (queues.len() * (self.runs.len() + 1)) as f64;
        let plot = |(name, title): (&str, &str)| {
            let value = |run: &Run, queue: &str| run.queue(queue)?.figures.get(name);
            let values = queues
                .iter()
                .flat_map(|queue| self.runs.iter().filter_map(|run| value(run, queue)));
            let longest = values.fold(0.001, f64::max);
            let mut plot = Plot::new(title, THIRD, 34.0 + rows * 15.0, 100.0);
            for (group, queue) in queues.iter().enumerate() {
                let top = 1.0 - (group * (self.runs.len() + 1)) as f64 / rows;
                plot.y_label(top - self.runs.len() as f64 / 2.0 / rows, &shortened(queue));
                for (series, run) in self.runs.iter().enumerate() {
                    let Some(seconds) = value(run, queue) else { continue };
                    let high = top - series as f64 / rows;
                    plot.bar(
                        series,
                        &run.name,
                        [high - 0.85 / rows, high],
                        seconds / longest * 0.85,
                        &show_seconds(seconds),
                    );
                }
            }
            plot
        };
        [
            ("wait_p95", "Wait, p95"),
            ("first_container_p95", "First container, p95"),
            ("completion_p95", "Completion, p95"),
        ]
        .map(plot)
        .into()
    }

    fn plotted_with_sum(&self) -> Vec<&str> {
        let mut queues = self.plotted_queues();
        if queues.len() > 1 {
            queues.push(ALL);
        }
        queues
    }
}

/// The height of the top of each band in each period.
fn stack(run: &Run, bands: &[&str]) -> Vec<Vec<f64>> {
    let band_of = |result: &QueueResult| {
        bands.iter().position(|name| **name == *result.queue).unwrap_or(bands.len() - 1)
    };
    let mut stack = vec![vec![0.0; run.all.usage.len()]; bands.len()];
    for result in &run.queues {
        for heights in &mut stack[band_of(result)..] {
            heights.iter_mut().zip(&result.usage).for_each(|(height, (_, used))| *height += used);
        }
    }
    stack
}

fn time_ticks(plot: &mut Plot, seconds: f64) {
    let (unit, suffix) =
        SPANS.into_iter().rev().find(|(unit, _)| seconds >= unit * 3.0).unwrap_or(SPANS[0]);
    let steps = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0];
    let step = steps
        .into_iter()
        .find(|step| seconds / unit / step <= 12.0)
        .unwrap_or((seconds / unit / 10.0).round());
    for tick in (0..).map(|count| f64::from(count) * step).take_while(|tick| tick * unit <= seconds)
    {
        plot.x_tick(tick * unit / seconds, &format!("{tick}{suffix}"));
    }
}

/// The end of a queue's name, short enough for an axis.
fn shortened(queue: &str) -> String {
    let name = queue.strip_prefix("root.").unwrap_or(queue);
    match name.char_indices().nth_back(12) {
        Some((start, _)) if start > 1 => format!("…{}", &name[start..]),
        _ => name.to_owned(),
    }
}
