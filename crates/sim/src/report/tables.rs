//! The report's tables, as cells that the terminal and the page both lay out.

use std::collections::BTreeSet;

use super::figure::{Unit, show_seconds};
use super::verdict::Change;
use super::{ALL, QueueResult, Report, Run};

/// How a compared figure ends.
pub(super) const BETTER: &str = "better)";
pub(super) const WORSE: &str = "worse)";
const LIGHTER_LOAD: &str = "less ran)";

pub(super) struct Table {
    /// A heading may have two lines, and so may a figure.
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
    /// How many columns on the left hold names; the others hold numbers.
    pub(super) name_columns: usize,
}

/// A figure's name, its heading, and whether its column is left out when it holds only zeros.
type Column = (&'static str, &'static str, bool);

const TIMES: [Column; 13] = [
    ("jobs", "\njobs", false),
    ("unfinished", "\nunfinished", true),
    ("refused", "of those,\nrefused", true),
    ("wait_mean", "wait\nmean", false),
    ("wait_p50", "\nmedian", false),
    ("wait_p95", "\np95", false),
    ("wait_p99", "\np99", false),
    ("first_container_p50", "first container\nmedian", false),
    ("first_container_p95", "\np95", false),
    ("first_container_p99", "\np99", false),
    ("completion_p50", "completion\nmedian", false),
    ("completion_p95", "\np95", false),
    ("completion_p99", "\np99", false),
];

const SHARES: [Column; 14] = [
    ("utilisation", "\nutilisation", false),
    ("below_guarantee", "below\nguarantee", false),
    ("fairness", "\nfairness", false),
    ("node_local", "node\nlocal", false),
    ("rack_local", "rack\nlocal", false),
    ("preempted", "\npreempted", true),
    ("work_lost", "work\nlost", true),
    ("bookings", "\nbookings", true),
    ("bookings_refused", "bookings\nrefused", true),
    ("deadlines_missed", "deadlines\nmissed", true),
    ("promises", "starts\npromised", true),
    ("promises_broken", "promises\nbroken", true),
    ("forecast_error_p50", "forecast error\nmedian", false),
    ("recorded_wait_mean", "mean wait\nin trace", true),
];

const COMPARED: [Column; 8] = [
    ("unfinished", "\nunfinished", true),
    ("wait_mean", "wait\nmean", false),
    ("wait_p95", "wait\np95", false),
    ("first_container_p95", "first container\np95", false),
    ("completion_p95", "completion\np95", false),
    ("below_guarantee", "below\nguarantee", true),
    ("node_local", "node\nlocal", false),
    ("work_lost", "work\nlost", true),
];

/// The columns that have something to show for any of `results`.
fn shown<'a>(
    columns: &[Column],
    results: impl Iterator<Item = &'a QueueResult> + Clone,
) -> Vec<Column> {
    let has_value = |&(name, _, needs_more_than_zero): &Column| {
        results
            .clone()
            .filter_map(|result| result.figures.get(name))
            .any(|value| value > 0.0 || !needs_more_than_zero)
    };
    columns.iter().copied().filter(has_value).collect()
}

impl Run {
    /// Each queue, and their sum if there are several.
    fn results(&self) -> impl Iterator<Item = &QueueResult> + Clone {
        self.queues.iter().chain((self.queues.len() > 1).then_some(&self.all))
    }

    pub(super) fn tables(&self) -> Vec<Table> {
        let table = |columns: &[Column]| {
            let columns = shown(columns, self.results());
            let row = |result: &QueueResult| {
                let figures = columns.iter().map(|(name, ..)| result.figures.show(name));
                [result.queue.to_string()].into_iter().chain(figures).collect()
            };
            let headings = columns.iter().map(|&(_, heading, _)| heading);
            Table {
                header: ["\nqueue"].into_iter().chain(headings).map(str::to_owned).collect(),
                rows: self.results().map(row).collect(),
                name_columns: 1,
            }
        };
        [table(&TIMES), table(&SHARES), self.reasons()]
            .into_iter()
            .filter(|table| !table.rows.is_empty())
            .collect()
    }

    /// Each queue's reasons for waiting, but for those under a thousandth of the queue's whole.
    fn reasons(&self) -> Table {
        let mut rows = Vec::new();
        for result in &self.queues {
            let whole: f64 = result.waiting.iter().map(|cost| cost.job_seconds).sum();
            for cost in result.waiting.iter().filter(|cost| cost.job_seconds >= whole / 1000.0) {
                rows.push(vec![
                    result.queue.to_string(),
                    cost.reason.replace('_', " "),
                    cost.setting_in_words(),
                    Unit::Fraction.show(cost.job_seconds / whole),
                    show_seconds(cost.job_seconds),
                    show_seconds(cost.container_seconds),
                ]);
            }
        }
        let header = ["queue", "waits for", "setting", "share", "job time", "container time"];
        Table { header: header.map(str::to_owned).into(), rows, name_columns: 3 }
    }
}

impl Report {
    /// The queues of every run, by name, and their sum if there are several.
    pub(super) fn queue_names(&self) -> Vec<&str> {
        let names: BTreeSet<&str> =
            self.runs.iter().flat_map(|run| &run.queues).map(|result| &*result.queue).collect();
        let sum = (names.len() > 1).then_some(ALL);
        names.into_iter().chain(sum).collect()
    }

    /// The configurations side by side, each with its change from the first.
    pub(super) fn comparison(&self) -> Option<Table> {
        let [first, _, ..] = &self.runs[..] else { return None };
        let columns = shown(&COMPARED, self.runs.iter().map(|run| &run.all));
        let does_less: Vec<_> = self.runs.iter().map(|run| run.does_less_than(first)).collect();
        let mut rows = Vec::new();
        for queue in self.queue_names() {
            for (position, run) in self.runs.iter().enumerate() {
                let Some(result) = run.queue(queue) else { continue };
                let before = first.queue(queue).filter(|_| position > 0);
                let cell = |&(name, ..): &Column| {
                    let shown = result.figures.show(name);
                    let Some(change) = before.and_then(|before| Change::of(name, before, result))
                    else {
                        return shown;
                    };
                    let mark = match change.is_better {
                        true if does_less[position] && name != "unfinished" => LIGHTER_LOAD,
                        true => BETTER,
                        false => WORSE,
                    };
                    format!("{shown}\n({}, {mark}", change.amount)
                };
                rows.push(
                    [queue.to_owned(), run.name.clone()]
                        .into_iter()
                        .chain(columns.iter().map(cell))
                        .collect(),
                );
            }
        }
        let headings = columns.iter().map(|&(_, heading, _)| heading);
        let header =
            ["\nqueue", "\nconfiguration"].into_iter().chain(headings).map(str::to_owned).collect();
        Some(Table { header, rows, name_columns: 2 })
    }
}
