//! Conditions on a report's figures, for failing a build.

use std::str::FromStr;

use crate::report::{FIGURES, Figure, QueueResult, Report, Run, Unit};

/// `[QUEUE:]FIGURE>LIMIT`, with `>`, `>=`, `<` or `<=`: `prod:wait_p95>30s`, `*:node_local<90%`, `wait_mean>+10%`.
///
/// No queue means all of them together, and `*` each in turn. A limit with a sign is a change from the first run.
#[derive(Clone, Debug)]
pub struct Gate {
    text: String,
    queue: Option<String>,
    figure: &'static Figure,
    above: bool,
    or_equal: bool,
    limit: Limit,
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    Absolute(f64),
    /// So much more than in the first run.
    Difference(f64),
    /// So many times the figure of the first run.
    Factor(f64),
}

impl FromStr for Gate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let at =
            text.find(['<', '>']).ok_or("write a condition such as 'wait_p95>30s', in quotes")?;
        let (queue, name) = text[..at]
            .rsplit_once(':')
            .map_or((None, &text[..at]), |(queue, name)| (Some(queue), name));
        let name = name
            .trim()
            .to_lowercase()
            .replace('-', "_")
            .replace("median", "p50")
            .replace("utilization", "utilisation");
        let figure = Figure::named(&name).ok_or_else(|| {
            let names: Vec<&str> = FIGURES.iter().map(|figure| figure.name).collect();
            format!("there is no figure {name:?}; the figures are {}", names.join(", "))
        })?;
        let or_equal = text[at + 1..].starts_with('=');
        let limit = text[at + 1 + usize::from(or_equal)..].trim();
        let sign = if limit.starts_with('-') { -1.0 } else { 1.0 };
        let limit = match limit.strip_prefix(['+', '-']) {
            Some(change) if change.ends_with('%') => {
                Limit::Factor(1.0 + sign * percentage(change)?)
            }
            Some(change) => Limit::Difference(sign * amount(change, figure.unit)?),
            None => Limit::Absolute(amount(limit, figure.unit)?),
        };
        let queue = queue.map(|queue| queue.trim().to_owned());
        Ok(Self {
            text: text.trim().to_owned(),
            queue,
            figure,
            above: text[at..].starts_with('>'),
            or_equal,
            limit,
        })
    }
}

fn number(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("{text:?} is not a number"))
}

fn percentage(text: &str) -> Result<f64, String> {
    Ok(number(text.trim_end_matches('%'))? / 100.0)
}

fn amount(text: &str, unit: Unit) -> Result<f64, String> {
    match unit {
        Unit::Count => number(text),
        Unit::Seconds => number(text).or_else(|_| {
            let duration = warpline_core::parse_duration(text);
            duration
                .map(|duration| duration.as_secs_f64())
                .map_err(|_| format!("{text:?} is not a time such as 30s or 5m"))
        }),
        Unit::Fraction | Unit::Index if text.ends_with('%') => percentage(text),
        Unit::Fraction | Unit::Index => match number(text)? {
            fraction if fraction <= 1.0 => Ok(fraction),
            _ => Err(format!("this figure is at most 1; write {text}% for a percentage")),
        },
    }
}

impl Gate {
    /// A sentence for each run and queue that meets a condition.
    ///
    /// No figure has the jobs that never finished, so they meet any condition on their queue, unless one says how many may not.
    /// A condition that nothing in the report can be held against is an error: it must not pass unnoticed.
    pub fn judge(gates: &[Self], report: &Report) -> Result<Vec<String>, String> {
        let mut all = Vec::new();
        for gate in gates {
            let undone = gate.undone(gates, report);
            // A queue whose every job was refused has no figures.
            all.extend(
                gate.breaches(report)
                    .or_else(|cause| if undone.is_empty() { Err(cause) } else { Ok(Vec::new()) })?,
            );
            all.extend(undone);
        }
        Ok(all)
    }

    /// A change from the first run is held against only what that run did finish.
    fn undone(&self, gates: &[Self], report: &Report) -> Vec<String> {
        let is_change = !matches!(self.limit, Limit::Absolute(_));
        let runs =
            report.runs.iter().filter(|run| !is_change || run.does_less_than(&report.runs[0]));
        let results = runs.flat_map(|run| self.queues_of(run).into_iter().map(move |it| (run, it)));
        let sentence = |(run, result): (&Run, &QueueResult)| {
            let is_told =
                |figure| gates.iter().any(|it| it.figure.name == figure && it.covers(run, result));
            let untold = |it: &QueueResult| match (is_told("unfinished"), is_told("refused")) {
                (true, _) => 0,
                (_, true) => it.count("unfinished").saturating_sub(it.count("refused")),
                _ => it.count("unfinished"),
            };
            let first = report.runs[0].queue(&result.queue).filter(|_| is_change);
            let (undone, jobs, queue) = (untold(result), result.count("jobs"), &result.queue);
            let what =
                format!("{undone} of the {jobs} jobs of {queue} are refused or never finish");
            (undone > first.map_or(0, untold))
                .then(|| format!("{} holds for {}: {what}", self.text, run.name))
        };
        results.filter_map(sentence).collect()
    }

    /// A condition on all queues, together or in turn, speaks for each.
    fn covers(&self, run: &Run, result: &QueueResult) -> bool {
        matches!(self.queue.as_deref(), None | Some("root" | "all" | "*"))
            || self.queues_of(run).iter().any(|it| it.queue == result.queue)
    }

    pub(crate) fn breaches(&self, report: &Report) -> Result<Vec<String>, String> {
        let is_change = !matches!(self.limit, Limit::Absolute(_));
        let (mut breaches, mut has_judged) = (Vec::new(), false);
        for run in report.runs.iter().skip(usize::from(is_change)) {
            for result in self.queues_of(run) {
                let before = || report.runs[0].queue(&result.queue)?.figures.get(self.figure.name);
                let limit = match self.limit {
                    Limit::Absolute(limit) => Some(limit),
                    Limit::Difference(more) => before().map(|before| before + more),
                    Limit::Factor(times) => before().map(|before| before * times),
                };
                let Some((value, limit)) = result.figures.get(self.figure.name).zip(limit) else {
                    continue;
                };
                has_judged = true;
                if (value == limit && self.or_equal)
                    || (value != limit && (value > limit) == self.above)
                {
                    let [value, limit] = [value, limit].map(|number| self.figure.unit.show(number));
                    let (run, queue, figure) = (&run.name, &result.queue, self.figure.name);
                    breaches.push(format!(
                        "{} holds for {run}: {figure} of {queue} is {value}, against {limit}",
                        self.text
                    ));
                }
            }
        }
        match has_judged {
            true => Ok(breaches),
            false if is_change && report.runs.len() < 2 => Err(format!(
                "{} compares with the first configuration, and there is no other",
                self.text
            )),
            false => Err(format!(
                "{} cannot be judged: no such queue had jobs that give this figure",
                self.text
            )),
        }
    }

    fn queues_of<'a>(&self, run: &'a Run) -> Vec<&'a QueueResult> {
        match self.queue.as_deref() {
            None | Some("root" | "all") => vec![&run.all],
            Some("*") => run.queues.iter().collect(),
            Some(name) => {
                let ending = format!(".{name}");
                run.queues
                    .iter()
                    .filter(|result| *result.queue == *name || result.queue.ends_with(&ending))
                    .collect()
            }
        }
    }
}
