//! A start: from the store and a configuration to a scheduler that is ready for its first turn.

use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use crossbeam_channel::Receiver;
use tokio::sync::broadcast;
use warpline_core::{AppKind, AppRecord, RunRecord, Scheduler};
use warpline_store::{Batch, Store};

use crate::apps::LiveApp;
use crate::configuration::Versions;
use crate::error::Result;
use crate::history::{self, Recent};
use crate::lookup::Lookups;
use crate::reservations::{Planner, PlannerLink};
use crate::shared::{Command, MAX_QUEUED, Shared};
use crate::state::State;
use crate::stored::{self, APPS, LAUNCHES, PAST_USE, Start};
use crate::{LaunchSpec, Options, nodes};
use warpline_node::Logs;

const EVENTS_KEPT: usize = 4_096;

pub(crate) fn recover(
    store: Store,
    options: Options,
) -> Result<(State, Receiver<Command>, Planner)> {
    let Options { config, data_dir, compose, clock, run_env } = options;
    let mut records = Batch::new();
    let start = Start::after(Start::load(&store)?, clock.wall());
    start.save(&mut records);
    let last_number = stored::last_number(&store)?;
    let (versions, config) = Versions::resume(&store, config, &mut records)?;
    let config = Arc::new(config);
    let scheduler = Scheduler::new(config.cluster.clone(), compose(&config), start.epoch)?;
    let recent = Recent::load(&store, scheduler.types(), &config.history)?;

    let (commands, receiver) = crossbeam_channel::bounded(MAX_QUEUED);
    let (planner, lines) = PlannerLink::new();
    let config_version = versions.latest();
    let shared = Arc::new(Shared {
        commands,
        planner,
        logs: Logs::new(&data_dir),
        compose,
        versions: Mutex::new(versions),
        data_dir,
        unattended: AtomicU64::new(clock.steady()),
        clock,
        cluster_timestamp: start.cluster_timestamp,
        epoch: start.epoch,
        last_sequence: AtomicU32::new(last_number),
        released: AtomicU64::new(0),
        free_bytes: AtomicU64::new(store.free_bytes()?),
        links: Default::default(),
        embedded_node: config.node.as_ref().map(nodes::embedded_id),
        lookups: Lookups::new(),
        forecasts: Default::default(),
        submitted: Mutex::new(recent.submitted()),
        failure: Default::default(),
        events: broadcast::Sender::new(EVENTS_KEPT),
        published: Default::default(),
        config: ArcSwap::new(Arc::clone(&config)),
        started_with: config,
        store,
    });
    shared.published().stats.config_version = config_version;

    let mut planner = Planner::restore(&shared, lines)?;
    let mut state = State::new(shared, scheduler, recent);
    state.stored_number = last_number;
    state.restore_labels()?;
    state.restore_apps(&mut planner)?;
    state.restore_past_use()?;
    planner.resume(&mut state);
    state.await_known_nodes()?;
    // Only a start that has come this far is recorded, and no container id is made before it is.
    state.shared.store.write(records)?;
    state.start_embedded_node(run_env)?;
    state.resume_embedded_drain()?;
    state.turn(std::iter::empty());
    Ok((state, receiver, planner))
}

impl State {
    fn restore_past_use(&mut self) -> Result<()> {
        let store = self.shared.store.clone();
        for row in store.scan(PAST_USE) {
            let (key, bytes) = row?;
            let past = stored::decode(&store, &bytes, self.scheduler.types())?;
            if !self.scheduler.restore_past_use(self.now, past) {
                self.records.delete(PAST_USE, key);
            }
        }
        Ok(())
    }

    fn restore_apps(&mut self, planner: &mut Planner) -> Result<()> {
        let (store, types) = (self.shared.store.clone(), Arc::clone(self.scheduler.types()));
        let mut apps = Vec::new();
        // Both tables have the same keys.
        for (app, launch) in store.scan(APPS).zip(store.scan(LAUNCHES)) {
            let (record, lost_types) = stored::decode_noting::<AppRecord>(&store, &app?.1, &types)?;
            let launch: LaunchSpec = stored::decode(&store, &launch?.1, &types)?;
            apps.push((record, launch, lost_types));
        }
        apps.sort_by_key(|(record, ..)| (record.submitted, record.id));
        for (mut record, launch, lost_types) in apps {
            // Records of format 1 do not say it.
            launch.confine(Arc::make_mut(&mut record.spec));
            let id = record.id;
            let runs = match record.spec.kind {
                AppKind::Job(_) => latest_tries(history::tries(&store, id, 0))?,
                _ => Vec::new(),
            };
            self.apps.insert(id, LiveApp::new(&self.shared, &record, launch));
            planner.readmit(&record, self);
            self.scheduler.restore_app(self.now, record, runs)?;
            if let Some(name) = lost_types.first() {
                let cause =
                    format!("The resource type {name}, which it uses, is no longer configured.");
                let _ = self.scheduler.kill(self.now, id, &cause);
            }
        }
        Ok(())
    }
}

fn latest_tries(tries: impl Iterator<Item = Result<RunRecord>>) -> Result<Vec<RunRecord>> {
    let mut runs = Vec::<RunRecord>::new();
    for run in tries {
        let run = run?;
        runs.pop_if(|earlier| earlier.index == run.index);
        runs.push(run);
    }
    Ok(runs)
}
