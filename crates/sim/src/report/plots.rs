//! The report's plots.

use std::cmp::Ordering;

use super::figure::show_seconds;
use super::svg::{COLOUR_COUNT, Plot};
use super::{ALL, QueueResult, Report, Run};

const OTHERS: &str = "other queues";
/// The last colour is for all others.
const MOST_QUEUES: usize = COLOUR_COUNT - 1;
/// Of a queue's name, so many characters fit across a narrow plot.
const LABEL_CHARS: usize = 40;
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
    /// The queues with the most of a measure, the first by name among equals, as many as there are colours for.
    fn foremost<M: PartialOrd>(&self, measure: impl Fn(&str) -> M) -> Vec<&str> {
        let names = self.queue_names().into_iter().filter(|&name| name != ALL);
        let mut measured: Vec<_> = names.map(|name| (name, measure(name))).collect();
        measured.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(Ordering::Equal));
        measured.into_iter().take(MOST_QUEUES).map(|(name, _)| name).collect()
    }

    /// A figure of one queue under each configuration, or zero.
    fn figures_of(&self, queue: &str, figure: &str) -> impl Iterator<Item = f64> {
        self.runs
            .iter()
            .map(move |run| run.queue(queue).and_then(|it| it.figures.get(figure)).unwrap_or(0.0))
    }

    fn busiest_queues(&self) -> Vec<&str> {
        self.foremost(|queue| self.figures_of(queue, "utilisation").sum::<f64>())
    }

    /// Those that changed most: first in what they leave undone, then in their times. With one configuration, the busiest.
    fn plotted_queues(&self) -> Vec<&str> {
        self.foremost(|queue| {
            let range = |figure| {
                let all = || self.figures_of(queue, figure);
                all().fold(0.0, f64::max) - all().fold(f64::INFINITY, f64::min)
            };
            let used: f64 = self.figures_of(queue, "utilisation").sum();
            (range("unfinished"), range("wait_p95") + range("completion_p95"), used)
        })
    }

    /// Which queues have plots, unless all have.
    pub(super) fn choice_of_plotted(&self) -> String {
        self.choice(if self.runs.len() > 1 { "that changed most" } else { "that are busiest" })
    }

    pub(super) fn choice_of_busiest(&self) -> String {
        self.choice("that are busiest")
    }

    fn choice(&self, which: &str) -> String {
        match self.queue_names().iter().filter(|&&name| name != ALL).count() {
            ..=MOST_QUEUES => String::new(),
            all => format!("The {MOST_QUEUES} of {all} queues {which}. The tables have them all."),
        }
    }

    /// The bands of a usage plot, from the bottom.
    pub(super) fn usage_bands(&self) -> Vec<&str> {
        let mut bands = self.busiest_queues();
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
        let labels: Vec<_> = queues.iter().map(|queue| lines_of(queue)).collect();
        let rows = labels.iter().map(|lines| lines.len() + self.runs.len()).sum::<usize>() as f64;
        let plot = |(name, title): (&str, &str)| {
            let value = |run: &Run, queue: &str| run.queue(queue)?.figures.get(name);
            let values = queues
                .iter()
                .flat_map(|queue| self.runs.iter().filter_map(|run| value(run, queue)));
            let longest = values.fold(0.001, f64::max);
            let mut plot = Plot::new(title, THIRD, 34.0 + rows * 16.0, 2.0);
            let mut top = 1.0;
            for (queue, lines) in queues.iter().zip(&labels) {
                for line in lines {
                    plot.caption(top - 0.5 / rows, line);
                    top -= 1.0 / rows;
                }
                for (series, run) in self.runs.iter().enumerate() {
                    let undone = run.queue(queue).map_or(0, |it| it.count("unfinished"));
                    let mut label = value(run, queue).map_or("-".into(), show_seconds);
                    if undone > 0 {
                        label += &format!(", {undone} unfinished");
                    }
                    plot.bar(
                        series,
                        &run.name,
                        [top - 0.85 / rows, top],
                        value(run, queue).unwrap_or(0.0) / longest * 0.6,
                        &label,
                    );
                    top -= 1.0 / rows;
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

/// A queue's whole name, since names may differ in any part.
fn lines_of(queue: &str) -> Vec<String> {
    let characters: Vec<char> = queue.chars().collect();
    characters.chunks(LABEL_CHARS).map(String::from_iter).collect()
}
