//! The engine without its threads, on a simulated disk and a clock that the simulation sets.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use crossbeam_channel::Receiver;
use tokio::sync::broadcast;
use warpline_config::Config;
use warpline_core::{Analysis, AppId, AppRecord, Millis};
use warpline_store::SimulatedDisk;

use crate::clock::Clock;
use crate::error::Result;
use crate::state::{Command, State};
use crate::{Candidate, Engine, Event, Options, configuration, history, recovery};

pub(super) struct ManualClock {
    wall: AtomicU64,
    steady: AtomicU64,
}

impl ManualClock {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { wall: 1_700_000_000_000.into(), steady: 0.into() })
    }

    pub(super) fn pass(&self, span: Millis) {
        self.wall.fetch_add(span, Ordering::Relaxed);
        self.steady.fetch_add(span, Ordering::Relaxed);
    }

    pub(super) fn jump(&self, by: i64) {
        self.wall.store(self.wall().saturating_add_signed(by), Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn wall(&self) -> Millis {
        self.wall.load(Ordering::Relaxed)
    }

    fn steady(&self) -> Millis {
        self.steady.load(Ordering::Relaxed)
    }
}

/// A call that has reached the engine. Dropping it loses the reply.
pub(super) struct Call<T>(Pin<Box<dyn Future<Output = Result<T>>>>, Option<Result<T>>);

impl<T> Call<T> {
    pub(super) fn reply(&mut self) -> Option<Result<T>> {
        match self.1.take().map_or_else(|| self.poll(), Poll::Ready) {
            Poll::Ready(reply) => Some(reply),
            Poll::Pending => None,
        }
    }

    fn poll(&mut self) -> Poll<Result<T>> {
        self.0.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }
}

pub(super) struct Manager {
    pub(super) engine: Engine,
    pub(super) state: State,
    pub(super) events: broadcast::Receiver<Event>,
    pub(super) disk: SimulatedDisk,
    commands: Receiver<Command>,
    analyses: Receiver<Analysis>,
}

impl Manager {
    pub(super) fn start(config: &Config, disk: &SimulatedDisk, clock: &Arc<ManualClock>) -> Self {
        let mut options = Options::new(config.clone(), "", Config::new_policy);
        options.clock = clock.clone();
        let (mut state, commands, planner) = recovery::recover(disk.open(), options).unwrap();
        let (analyst, analyses) = crossbeam_channel::unbounded();
        state.analyst = Some(analyst);
        let engine = Engine {
            shared: Arc::clone(&state.shared),
            planner: planner.link,
            threads: Arc::default(),
        };
        Self { events: engine.subscribe(), engine, state, disk: disk.clone(), commands, analyses }
    }

    pub(super) fn call<T: 'static>(
        &self,
        call: impl AsyncFnOnce(Engine) -> Result<T> + 'static,
    ) -> Call<T> {
        let engine = self.engine.clone();
        let mut call = Call(Box::pin(async move { call(engine).await }), None);
        if let Poll::Ready(reply) = call.poll() {
            call.1 = Some(reply);
        }
        call
    }

    /// One turn with up to this many of the waiting commands, and an audit.
    pub(super) fn turn(&mut self, commands: usize) {
        self.state.turn(self.commands.try_iter().take(commands));
        self.state.scheduler.audit().unwrap();
    }

    /// Does all that is left to do at this moment.
    pub(super) fn settle(&mut self) {
        self.analyse();
        self.turn(usize::MAX);
        self.disk.sync(usize::MAX);
    }

    /// Runs the starvation analyses that are out, however stale they have become.
    pub(super) fn analyse(&mut self) {
        for proposals in self.analyses.try_iter().map(Analysis::run) {
            let check = Command::new(move |state| state.scheduler.preempt(state.now, proposals));
            self.state.shared.commands.send(check).unwrap();
        }
    }

    pub(super) fn reload(&mut self, config: &Config) {
        self.turn(usize::MAX);
        let (shared, candidate) = (&*self.engine.shared, Candidate::Bundle(config.bundle.clone()));
        // A reload blocks its caller's thread until its one command has been answered.
        std::thread::scope(|scope| {
            let (ended, has_ended) = crossbeam_channel::bounded::<()>(0);
            let reload = scope.spawn(move || {
                let _ended = ended;
                configuration::reload(shared, candidate, "simulation").map(drop)
            });
            crossbeam_channel::select! {
                recv(self.commands) -> command => self.state.turn(command.into_iter()),
                recv(has_ended) -> _ => {}
            }
            self.disk.sync(usize::MAX);
            reload.join().unwrap().unwrap();
        });
    }

    /// Ends the calls that the engine has not read. They hold the channel, so it would outlive it.
    pub(super) fn hang_up(self) {
        self.commands.try_iter().for_each(drop);
    }

    /// An application as the scheduler has it, or else as the disk has it in history.
    pub(super) fn record(&self, id: AppId) -> Option<AppRecord> {
        let ended = || history::find(&self.state.shared, id).unwrap();
        let live = self.state.scheduler.app_record(id).cloned();
        live.or_else(|| Some(AppRecord::clone(&ended()?.view.record)))
    }
}
