//! The thread that owns the plans: it serves calls, and follows the plans at each step.
//!
//! All that it stores, and all its answers, go through the scheduler thread's channel. That keeps
//! them in order with each other, and lets them share the scheduler's writes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select_biased};
use warpline_config::Config;
use warpline_core::{AppRecord, Millis};
use warpline_reservation::{Dropped, Instruction, Nodes, Refused, Reservations};
use warpline_store::Store;

use crate::error::Result;
use crate::parts::Answer;
use crate::state::{Command, Shared, State};

/// Steps are due by the wall clock, which may jump while the thread sleeps.
const LONGEST_SLEEP: Millis = 1_000;

pub(super) type Task = Box<dyn FnOnce(&mut Planner) + Send>;

/// The way to the planner's thread.
pub(crate) struct PlannerLink {
    /// Calls that take next to no time. They go first, so that searches hold up no application and no scrape.
    pub(super) quick: Sender<Task>,
    pub(super) searches: Sender<Task>,
    pub(super) last_sequence: AtomicU64,
}

pub(crate) struct Planner {
    pub(crate) link: Arc<PlannerLink>,
    pub(super) plans: Reservations,
    shared: Arc<Shared>,
    /// The one that the plans have taken up.
    config: Arc<Config>,
    /// Its ends of the link's two lines.
    lines: [Receiver<Task>; 2],
    last_step: Millis,
}

impl Planner {
    /// Takes up the stored bookings.
    pub(crate) fn restore(shared: &Arc<Shared>) -> Result<Self> {
        let (config, started) = (shared.config.load_full(), Instant::now());
        let mut plans =
            Reservations::new(&config.cluster).with_stopwatch(move || started.elapsed());
        for unusable in plans.restore(&shared.store)? {
            tracing::warn!("{unusable}; it holds no room until the type is back");
        }
        // Bounded by their senders. Channels of this kind drop what waits in them when the thread ends.
        let [(quick, quick_end), (searches, searches_end)] =
            [(); 2].map(|()| crossbeam_channel::unbounded());
        let link = Arc::new(PlannerLink { quick, searches, last_sequence: AtomicU64::new(0) });
        let (shared, lines) = (Arc::clone(shared), [quick_end, searches_end]);
        Ok(Self { link, plans, shared, config, lines, last_step: 0 })
    }

    /// Decodes every stored booking.
    pub(crate) fn verify(store: &Store) -> Result<()> {
        Reservations::new(&Default::default()).restore(store)?;
        Ok(())
    }

    /// Makes the queue of a stored application's reservation, so that it can be restored there.
    pub(crate) fn readmit(&mut self, record: &AppRecord, state: &mut State) {
        if let Some(instruction) = self.plans.readmit(state.now, &record.queue, record.submitted) {
            instruction.apply(&mut state.scheduler, state.now);
        }
    }

    /// Gives the running bookings their queues before anything is granted.
    pub(crate) fn resume(&mut self, state: &mut State) {
        self.replan(state.now);
        let instructions = self.plans.follow(state.now);
        self.changes(instructions)(state);
    }

    pub(super) fn wall(&self) -> Millis {
        self.shared.clock.wall()
    }

    /// Returns when `stopped` loses its sender.
    pub(crate) fn run(mut self, stopped: &Receiver<()>) {
        let ([quick, searches], reloads) = (self.lines.clone(), self.shared.reloads.1.clone());
        loop {
            let now = self.wall();
            let due = self.plans.next_step(self.last_step);
            if due.is_some_and(|due| !(self.last_step..due).contains(&now)) {
                self.step();
            }
            let sleep = self.plans.next_step(self.last_step).unwrap_or(Millis::MAX);
            let sleep = sleep.saturating_sub(self.wall()).min(LONGEST_SLEEP);
            let task = select_biased! {
                recv(stopped) -> _ => return,
                recv(reloads) -> _ => Some(Box::new(Self::step) as Task),
                recv(quick) -> task => task.ok(),
                recv(searches) -> task => task.ok(),
                default(Duration::from_millis(sleep)) => None,
            };
            if let Some(task) = task {
                task(&mut self);
            }
        }
    }

    /// One step of the replanner and the plan follower.
    pub(super) fn step(&mut self) {
        self.last_step = self.wall();
        let (began, now) = (Instant::now(), self.catch_up());
        self.replan(now);
        let instructions = self.plans.follow(now);
        let changes = self.changes(instructions);
        self.wait_for_scheduler(changes);
        self.plans.followed(now, began.elapsed());
    }

    fn replan(&mut self, now: Millis) {
        for booking in self.plans.replan(now) {
            let (id, user) = (booking.id, &booking.user);
            match &booking.dropped {
                Some(Dropped { reason, .. }) => {
                    tracing::warn!(%id, user, reason, "reservation dropped")
                }
                None => tracing::info!(%id, user, "reservation restored"),
            }
        }
    }

    /// Takes up the configuration and the nodes as the scheduler has them, and returns its time.
    pub(super) fn catch_up(&mut self) -> Millis {
        let (config, nodes, work, now) = self.wait_for_scheduler(|state| {
            let mut nodes = Nodes::from(&state.scheduler.cluster_view(state.now));
            // Nothing starts on a draining node, so what it still uses cannot be promised.
            nodes.total -= &state.scheduler.draining_total();
            (
                state.shared.config.load_full(),
                nodes,
                state.scheduler.unpreemptable_work(),
                state.now,
            )
        });
        if !Arc::ptr_eq(&config, &self.config) {
            self.plans.reload(&config.cluster);
            self.config = config;
        }
        self.plans.set_nodes(nodes);
        self.plans.set_unpreemptable(work);
        now
    }

    /// Has `outcome` answered once what has changed is stored and the instructions are applied.
    pub(super) fn hand_over<T: Send + 'static>(
        &mut self,
        instructions: Vec<Instruction>,
        answer: Answer<T>,
        outcome: Result<T, Refused>,
    ) {
        let changes = self.changes(instructions);
        let _ = self.shared.commands.send(Command::new(move |state| {
            changes(state);
            state.outgoing.reply(answer, outcome.map_err(Into::into));
        }));
    }

    fn changes(&mut self, instructions: Vec<Instruction>) -> impl FnOnce(&mut State) + use<> {
        let records = self.plans.take_unsaved();
        move |state| {
            state.records.append(records);
            for instruction in instructions {
                instruction.apply(&mut state.scheduler, state.now);
            }
        }
    }

    /// Runs `work` on the scheduler thread. Unlike a client's call, it does not wait for the disk.
    fn wait_for_scheduler<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> T {
        let (answer, reply) = crossbeam_channel::bounded(1);
        let command = Command::new(move |state| drop(answer.send(work(state))));
        let _ = self.shared.commands.send(command);
        reply.recv().expect("the scheduler thread stops after this one")
    }
}
