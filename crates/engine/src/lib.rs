//! Runs the scheduler: its thread, its timers, its store, and the nodes that it talks to.
//!
//! [`Engine`] is its handle, which only the `service` crate is given. Each call ships a
//! closure to the one thread that owns the core. That thread drains a batch of them, schedules,
//! and hands what changed to the store. Replies, launches and events leave, in order, only once
//! the store has synced.

mod apps;
mod backups;
mod clock;
mod configuration;
mod effects;
mod engine;
mod error;
mod event;
mod forecasts;
mod history;
mod janitor;
mod launch;
mod lookup;
mod maintenance;
mod masters;
mod nodes;
mod outgoing;
mod reads;
mod recovery;
mod reservations;
mod shared;
mod snapshot;
mod state;
mod stats;
mod stored;
#[cfg(test)]
mod tests;

pub use apps::{AppDetail, Submitted};
pub use backups::latest_backup;
pub use clock::now;
pub use configuration::{AppChange, Candidate, ConfigVersion, DryRun, Reloaded, last_good_config};
pub use engine::{Engine, Options};
pub use error::{EngineError, ErrorKind};
pub use event::Event;
pub use forecasts::{BRIEF_PATIENCE, FORECAST_PATIENCE, Preview};
pub use launch::{Launch, LaunchSpec, Launcher, LocalFile, Signal};
pub use lookup::own_account;
pub use maintenance::{StateReport, back_up_state, restore_state, verify_state};
pub use nodes::{
    Decommission, Heartbeat, HeartbeatReply, LabelChange, NodeOrder, NodeRegistration, Utilisation,
};
pub use snapshot::ClusterSnapshot;
pub use stats::Stats;
pub use stored::open_store;
