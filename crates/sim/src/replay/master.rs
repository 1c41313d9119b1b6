//! What a job's master knows: which tasks are due, which wait, and which stage it is in.

use std::ops::Range;

use fastrand::Rng;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpline_core::{AskUpdate, AttemptId, ContainerId, Millis, Resources};

use super::ask::{Ask, Reach, Task};
use super::reasons::Waiter;
use crate::layout::Layout;
use crate::size::Size;
use crate::trace::{Job, Place, Tasks};

pub(super) struct Master<'a> {
    pub(super) job: &'a Job,
    /// The queue's number in the ledger.
    pub(super) account: usize,
    /// Set while the master is registered.
    pub(super) attempt: Option<AttemptId>,
    /// Since when it has waited for the container that it runs in itself.
    pub(super) awaits_own_container: Option<Millis>,
    pub(super) own_container: Option<ContainerId>,
    pub(super) has_had_container: bool,
    /// The time first given for its next container, by a hold.
    pub(super) promised: Option<Millis>,
    /// From when a forecast was made to when it said that the first container would come.
    pub(super) expected: Option<Range<Millis>>,
    pub(super) waiter: Waiter,
    /// How long the job would take if nothing ever waited.
    pub(super) unhindered: Millis,
    /// The asks of the present stage. One's request id is its position plus `first_request_id`.
    asks: Vec<Ask>,
    positions: FxHashMap<(&'a Size, Reach), usize>,
    first_request_id: i64,
    /// The groups of tasks that have not been asked for yet.
    to_come: &'a [Tasks],
    stage: Option<Stage>,
    /// Draws this job's durations and inputs, the same under every configuration.
    rng: Rng,
}

struct Stage {
    number: u32,
    began: Millis,
    unfinished: u64,
    /// The job's `unhindered` time before this stage.
    after: Millis,
}

/// What a master does next.
pub(super) enum Next {
    /// Nothing until a task ends.
    Wait,
    AskAgainAt(Millis),
    Finish,
}

impl<'a> Master<'a> {
    pub(super) fn new(job: &'a Job, account: usize, seed: u64) -> Self {
        Self {
            job,
            account,
            attempt: None,
            awaits_own_container: None,
            own_container: None,
            has_had_container: false,
            promised: None,
            expected: None,
            waiter: Waiter::default(),
            unhindered: 0,
            asks: Vec::new(),
            positions: FxHashMap::default(),
            first_request_id: 0,
            to_come: &job.tasks,
            stage: None,
            rng: Rng::with_seed(seed),
        }
    }

    /// How many containers the scheduler owes the job now, and the size of the first.
    pub(super) fn waiting_tasks(&self) -> (u64, Option<&Resources>) {
        let count = self.asks.iter().map(|ask| u64::from(ask.waiting())).sum();
        (count, self.asks.iter().find(|ask| ask.waiting() > 0).map(|ask| &ask.size))
    }

    /// Adds the tasks that are due to its asks, beginning the next stage if the last is done.
    pub(super) fn advance(
        &mut self,
        now: Millis,
        layout: &Layout,
        resources: impl Fn(&Size) -> Resources,
    ) -> Next {
        let mut stage = match (self.stage.take(), self.to_come.first()) {
            (Some(stage), next)
                if stage.unfinished > 0 || next.is_some_and(|next| next.stage == stage.number) =>
            {
                stage
            }
            (_, None) => return Next::Finish,
            (_, Some(next)) => {
                self.first_request_id += self.asks.len() as i64;
                self.asks.clear();
                self.positions.clear();
                Stage { number: next.stage, began: now, unfinished: 0, after: self.unhindered }
            }
        };
        let mut next = Next::Wait;
        while let Some((tasks, rest)) =
            self.to_come.split_first().filter(|(tasks, _)| tasks.stage == stage.number)
        {
            if stage.began + tasks.delay > now {
                next = Next::AskAgainAt(stage.began + tasks.delay);
                break;
            }
            let longest = self.add(tasks, now, layout, &resources);
            self.unhindered = self.unhindered.max(stage.after + tasks.delay + longest);
            stage.unfinished += u64::from(tasks.count);
            self.to_come = rest;
        }
        self.stage = Some(stage);
        next
    }

    /// Returns the longest duration drawn.
    fn add(
        &mut self,
        tasks: &'a Tasks,
        now: Millis,
        layout: &Layout,
        resources: impl Fn(&Size) -> Resources,
    ) -> Millis {
        let reach = match &tasks.place {
            Place::Anywhere => Reach::Anywhere,
            Place::Hosts(_) | Place::Replicas(_) => Reach::Near,
            Place::OnlyRacks(names) => {
                let racks: Vec<u32> =
                    names.iter().filter_map(|name| layout.rack_number(name)).collect();
                if racks.is_empty() { Reach::Anywhere } else { Reach::OnlyRacks(racks) }
            }
        };
        let position = *self.positions.entry((&tasks.size, reach.clone())).or_insert_with(|| {
            self.asks.push(Ask::new(resources(&tasks.size), reach));
            self.asks.len() - 1
        });
        let mut longest = 0;
        for _ in 0..tasks.count {
            let factor = 1.0 + f64::from(tasks.spread) * (2.0 * self.rng.f64() - 1.0);
            let duration = (tasks.duration as f64 * factor).round() as Millis;
            let nodes = match &tasks.place {
                Place::Hosts(hosts) => {
                    hosts.iter().map(|&host| layout.node_of_host[host as usize]).collect()
                }
                &Place::Replicas(copies) => draw_nodes(&mut self.rng, copies, layout.nodes.len()),
                _ => SmallVec::new(),
            };
            longest = longest.max(duration);
            self.asks[position].add(Task { duration, asked: now, nodes }, layout);
        }
        longest
    }

    pub(super) fn ask(&mut self, request_id: i64) -> &mut Ask {
        &mut self.asks[(request_id - self.first_request_id) as usize]
    }

    /// Returns whether that was the last task that has been asked for.
    pub(super) fn task_done(&mut self) -> bool {
        let stage = self.stage.as_mut().expect("a task runs in a stage");
        stage.unfinished -= 1;
        stage.unfinished == 0
    }

    pub(super) fn restate_asks(&mut self) {
        self.asks.iter_mut().for_each(Ask::restate);
    }

    pub(super) fn updates(&mut self, layout: &Layout) -> Vec<AskUpdate> {
        let mut updates = Vec::new();
        for (ask, request_id) in self.asks.iter_mut().zip(self.first_request_id..) {
            ask.updates(request_id, self.job, layout, &mut updates);
        }
        updates
    }
}

fn draw_nodes(rng: &mut Rng, copies: u8, nodes: usize) -> SmallVec<[u32; 4]> {
    let mut drawn = SmallVec::new();
    while drawn.len() < usize::from(copies).min(nodes) {
        let node = rng.u32(..nodes as u32);
        if !drawn.contains(&node) {
            drawn.push(node);
        }
    }
    drawn
}
