//! What a reader must know first: the work that was not done, then what is better and what is worse.

use std::collections::HashSet;

use super::figure::{Figure, Unit};
use super::{QueueResult, Report, Run, counted};

/// A setting that is behind less of the waiting than this is not worth naming.
const LEAST_COST: f64 = 0.01;
const QUEUES_NAMED: usize = 3;

/// The figures that a verdict goes by.
const JUDGED: [(&str, &str); 6] = [
    ("wait_mean", "the mean wait"),
    ("wait_p95", "the p95 wait"),
    ("completion_p95", "the p95 completion time"),
    ("below_guarantee", "the time below a guarantee"),
    ("node_local", "node locality"),
    ("work_lost", "the work lost"),
];

/// How a figure differs from that of the first configuration.
pub(super) struct Change {
    /// Such as `-40%` or `from 0`.
    pub(super) amount: String,
    pub(super) is_better: bool,
}

impl Change {
    /// `None` if it is too small to show.
    pub(super) fn of(name: &str, before: &QueueResult, after: &QueueResult) -> Option<Self> {
        let (unit, from, to) =
            (Figure::named(name)?.unit, before.figures.get(name)?, after.figures.get(name)?);
        let amount = match to / from {
            _ if unit.show(from) == unit.show(to) => return None,
            _ if unit == Unit::Fraction => format!("{:+.1} points", (to - from) * 100.0),
            _ if unit == Unit::Count => format!("{:+.0}", to - from),
            _ if from == 0.0 || to == 0.0 => format!("was {}", unit.show(from)),
            0.995..=1.005 => return None,
            times @ 10.0.. => format!("{times:.0}x"),
            part @ ..=0.1 => format!("1/{:.0}", 1.0 / part),
            times => format!("{:+.0}%", (times - 1.0) * 100.0),
        };
        // Of the figures that are compared, only locality is a fraction, and only there is more better.
        Some(Self { amount, is_better: (to > from) == (unit == Unit::Fraction) })
    }
}

impl QueueResult {
    pub(crate) fn count(&self, figure: &str) -> u64 {
        self.figures.get(figure).unwrap_or(0.0) as u64
    }
}

impl Run {
    /// Whether it leaves a job undone that `first` finishes. Its waits are then those of a lighter load.
    pub(crate) fn does_less_than(&self, first: &Self) -> bool {
        let before: HashSet<_> = first.unfinished.iter().map(|it| (it.line, &it.job)).collect();
        self.unfinished.len() > first.unfinished.len()
            || self.unfinished.iter().any(|it| !before.contains(&(it.line, &it.job)))
    }

    fn undone(&self) -> Option<String> {
        let [jobs, unfinished, refused] =
            ["jobs", "unfinished", "refused"].map(|it| self.all.count(it));
        let fate = match (refused, unfinished - refused.min(unfinished)) {
            (0, 0) => return None,
            (refused, 0) => format!("Refuses {refused}"),
            (0, stuck) => format!("Never finishes {stuck}"),
            (refused, stuck) => format!("Refuses {refused} and never finishes {stuck}"),
        };
        let mut queues: Vec<_> =
            self.queues.iter().filter(|it| it.count("unfinished") > 0).collect();
        queues.sort_by_key(|it| std::cmp::Reverse(it.count("unfinished")));
        let named = queues.iter().take(QUEUES_NAMED).map(|it| {
            format!("{} of {} in {}", it.count("unfinished"), it.count("jobs"), it.queue)
        });
        let more = queues.len().checked_sub(QUEUES_NAMED).filter(|&more| more > 0);
        let more = more.map(|more| format!("and some in {}", counted(more as u64, "other queue")));
        Some(format!(
            "{fate} of {} ({}). The first: {}. Waits and completion times leave these out.",
            counted(jobs, "job"),
            named.chain(more).collect::<Vec<_>>().join(", "),
            self.unfinished.first()?.in_words().trim_end_matches('.'),
        ))
    }

    fn against(&self, first: &Self) -> String {
        let name = &first.name;
        if self.does_less_than(first) {
            return format!(
                "Worse than {name}: it leaves jobs undone that {name} finishes, so its shorter waits prove nothing."
            );
        }
        let judged = [("unfinished", "unfinished jobs")].into_iter().chain(JUDGED);
        let changes: Vec<_> = judged
            .filter_map(|(figure, words)| Some((words, Change::of(figure, &first.all, &self.all)?)))
            .collect();
        let [better, worse] = [true, false].map(|is_better| {
            let those = changes.iter().filter(|(_, change)| change.is_better == is_better);
            let those: Vec<_> =
                those.map(|(words, it)| format!("{words} ({})", it.amount)).collect();
            those.join(", ")
        });
        match (&*better, &*worse) {
            ("", "") => format!("Over all queues, no different from {name}."),
            (_, "") => format!("Over all queues, better than {name} in {better}."),
            ("", _) => format!("Over all queues, worse than {name} in {worse}."),
            _ => format!("Over all queues, better than {name} in {better}; worse in {worse}."),
        }
    }

    fn cause_of_waits(&self) -> String {
        let all: f64 = self.all.waiting.iter().map(|cost| cost.job_seconds).sum();
        let share = |cost: &super::WaitCost| cost.job_seconds / all;
        match self.costliest_setting.as_ref().filter(|cost| share(cost) >= LEAST_COST) {
            Some(cost) => format!(
                "The setting that costs most is {}: {} of the time that jobs wait.",
                cost.setting_in_words(),
                Unit::Fraction.show(share(cost))
            ),
            None if !self.all.waiting.is_empty() => {
                "Jobs wait for room or for their turn; no setting is behind 1% of that time.".into()
            }
            None if self.unfinished.is_empty() => "Nothing waits.".into(),
            None => "What does run does not wait.".into(),
        }
    }
}

impl Report {
    /// Gives each run its sentences, the gravest first.
    pub(super) fn judge(&mut self) {
        for at in 0..self.runs.len() {
            let run = &self.runs[at];
            let undone = run.undone().unwrap_or("Finishes every job.".into());
            let against = (at > 0).then(|| run.against(&self.runs[0]));
            let verdict =
                [undone].into_iter().chain(against).chain([run.cause_of_waits()]).collect();
            self.runs[at].verdict = verdict;
        }
    }
}
