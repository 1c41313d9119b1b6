//! The scheduler thread: what it owns, and one turn of its loop.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use warpline_core::{Analysis, AppId, Effect, Millis, Scheduler};
use warpline_metrics::Timing;
use warpline_store::Batch;

use crate::apps::LiveApp;
use crate::engine;
use crate::error::Result;
use crate::history::Recent;
use crate::nodes::Nodes;
use crate::outgoing::Outgoing;
use crate::shared::{Answer, Command, Shared, Work};
use crate::snapshot::Readers;

/// The most commands, and the most grants, in one turn. Both bound how long a reply can wait.
const COMMANDS_PER_TURN: usize = 1_024;
const GRANTS_PER_TURN: usize = 4_096;
/// How often silent nodes and old history are looked for.
const SWEEP_INTERVAL: Millis = 1_000;

pub(crate) struct State {
    pub(crate) shared: Arc<Shared>,
    pub(crate) scheduler: Scheduler,
    /// The time of this turn.
    pub(crate) now: Millis,
    /// The steady clock at this turn.
    pub(crate) steady: Millis,
    pub(crate) apps: HashMap<AppId, LiveApp>,
    /// Applications whose record must be stored at the end of this turn.
    pub(crate) changed_apps: Vec<AppId>,
    pub(crate) recent: Recent,
    pub(crate) nodes: Nodes,
    pub(crate) readers: Readers,
    /// What this turn stores, and what leaves once that is durable.
    pub(crate) records: Batch,
    pub(crate) outgoing: Outgoing,
    /// The number of the last batch that went to the store.
    pub(crate) submitted: u64,
    /// The last application's number, as the store has it.
    pub(crate) stored_number: u32,
    pub(crate) stopping: bool,
    /// Kept for its capacity.
    pub(crate) effects: Vec<Effect>,
    after_scheduling: Vec<Work>,
    /// The way to the thread of the starvation analysis, once that runs.
    pub(crate) analyst: Option<Sender<Analysis>>,
    out_of_budget: bool,
    recovering: bool,
    /// By the steady clock.
    next_sweep: Millis,
}

impl State {
    pub(crate) fn new(shared: Arc<Shared>, scheduler: Scheduler, recent: Recent) -> Self {
        let (now, steady) = (shared.clock.wall(), shared.clock.steady());
        Self {
            shared,
            scheduler,
            now,
            steady,
            apps: HashMap::new(),
            changed_apps: Vec::new(),
            recent,
            nodes: Nodes::default(),
            readers: Readers::default(),
            records: Batch::new(),
            outgoing: Outgoing::default(),
            submitted: 0,
            stored_number: 0,
            stopping: false,
            effects: Vec::new(),
            after_scheduling: Vec::new(),
            analyst: None,
            out_of_budget: false,
            recovering: true,
            next_sweep: steady + SWEEP_INTERVAL,
        }
    }

    pub(crate) fn run(mut self, commands: Receiver<Command>) {
        while !self.stopping {
            let first = commands.recv_timeout(self.patience()).ok();
            self.turn(first.into_iter().chain(commands.try_iter()).take(COMMANDS_PER_TURN));
        }
        // What waits for the disk leaves first.
        let _ = self.shared.store.write(Batch::new());
        // Dropping a command tells its caller that the engine has stopped.
        commands.try_iter().for_each(drop);
        drop(commands);
        self.disconnect_nodes();
    }

    /// How long the thread may sleep if no command comes.
    fn patience(&self) -> Duration {
        if self.out_of_budget {
            return Duration::ZERO;
        }
        let sweep = self.next_sweep.saturating_sub(self.steady);
        let core = self.scheduler.next_deadline().map_or(sweep, |at| at.saturating_sub(self.now));
        let timers = Duration::from_millis(sweep.min(core));
        self.readers.due().map_or(timers, |due| timers.min(due - Instant::now()))
    }

    pub(crate) fn turn(&mut self, commands: impl Iterator<Item = Command>) {
        let started = Instant::now();
        self.read_clock();
        let mut lag = None;
        for command in commands {
            lag.get_or_insert_with(|| started.saturating_duration_since(command.sent));
            (command.work)(self);
            self.absorb_effects();
        }
        if self.steady >= self.next_sweep {
            self.next_sweep = self.steady + SWEEP_INTERVAL;
            self.note_overdue_nodes();
            self.expire_silent_nodes();
            self.trim_recent();
        }
        let update = self.schedule();
        if self.recovering && !self.scheduler.cluster_view(self.now).recovering {
            self.recovering = false;
            self.list_absentees();
        }
        for work in std::mem::take(&mut self.after_scheduling) {
            work(self);
        }
        self.absorb_effects();
        self.store_changed_apps();
        self.store_last_number();
        let snapshot = self.serve_readers();
        self.publish(started, lag, update, snapshot);
        self.release();
    }

    /// Returns how long the round took if it held the periodic update.
    fn schedule(&mut self) -> Option<Duration> {
        let (last_update, started) = (self.scheduler.last_update(), Instant::now());
        self.out_of_budget = self.scheduler.schedule(self.now, GRANTS_PER_TURN);
        let update = (self.scheduler.last_update() != last_update).then(|| started.elapsed());
        self.absorb_effects();
        if let Some(analyst) = &self.analyst
            && let Some(analysis) = self.scheduler.analysis(self.now)
        {
            // The core has one analysis out at a time, bar one that a reload left behind.
            let _ = analyst.send(analysis);
        }
        update
    }

    fn publish(
        &mut self,
        started: Instant,
        lag: Option<Duration>,
        update: Option<Duration>,
        snapshot: Option<Duration>,
    ) {
        let mut published = self.shared.published();
        published.recovering = self.recovering;
        published.max_allocation = self.scheduler.max_allocation();
        for (timing, sample) in [
            (Timing::Step, Some(started.elapsed())),
            (Timing::Lag, lag),
            (Timing::Update, update),
            (Timing::Snapshot, snapshot),
        ] {
            sample.into_iter().for_each(|sample| published.stats.timings.record(timing, sample));
        }
    }

    /// A command that stores records which are not the scheduler's. They share its writes, and end with it.
    pub(crate) fn storing(records: Batch) -> impl FnOnce(&mut Self) -> Result<()> {
        |state| {
            state.records.append(records);
            Ok(())
        }
    }

    /// Does `work` now. Its outcome leaves with this turn's batch.
    pub(crate) fn answer<T: Send + 'static>(
        &mut self,
        answer: Answer<T>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) {
        let outcome = work(self);
        self.outgoing.reply(answer, outcome);
    }

    pub(crate) fn answer_after_scheduling<T: Send + 'static>(
        &mut self,
        answer: Answer<T>,
        work: impl FnOnce(&mut Self) -> Result<T> + Send + 'static,
    ) {
        self.after_scheduling.push(Box::new(move |state| state.answer(answer, work)));
    }
}

/// The second phase of preemption. It ends when the scheduler thread drops the sender.
pub(crate) fn start_analyst(shared: &Arc<Shared>) -> Result<Sender<Analysis>> {
    let (sender, analyses) = crossbeam_channel::bounded::<Analysis>(64);
    let shared = Arc::clone(shared);
    let analyse = move || {
        for analysis in analyses {
            let started = Instant::now();
            let proposals = analysis.run();
            shared.published().stats.timings.record(Timing::Analysis, started.elapsed());
            let check = Command::new(move |state| state.scheduler.preempt(state.now, proposals));
            let _ = shared.commands.send(check);
        }
    };
    engine::spawn("analysis", analyse)?;
    Ok(sender)
}
