//! Runs the scheduler: its thread, its timers, its store, and the nodes that it talks to.
//!
//! [`Engine`] is its handle, which only the `service` crate is given. Each call ships a
//! closure to the scheduler's thread, which drains a batch of them, schedules, and hands what changed
//! to the store. A master's call that finds that thread idle takes such a turn in its place. Replies,
//! launches and events leave, in order, only once the store has synced.
//!
//! Imports go one way: `parts` and `state` are the data, `engine` is the handle, each topic adds its methods to
//! both, and `recovery` starts it all.

mod accounts;
mod apps;
mod backups;
mod clock;
mod commands;
mod configuration;
mod effects;
mod engine;
mod error;
mod event;
mod forecasts;
mod handover;
mod history;
mod janitor;
mod jobs;
mod launch;
mod ldap;
mod link;
mod lookup;
mod maintenance;
mod masters;
mod nodes;
mod outgoing;
mod parts;
mod reads;
mod recovery;
mod reservations;
mod runs;
mod seat;
mod snapshot;
mod state;
mod stats;
mod stored;
#[cfg(test)]
mod tests;
mod turn;

pub use accounts::DAY;
pub use backups::latest_backup;
pub use clock::now;
pub use configuration::{AppChange, Candidate, DryRun, Reloaded, last_good_config};
pub use engine::Engine;
pub use error::{EngineError, ErrorKind};
pub use event::Event;
pub use forecasts::{BRIEF_PATIENCE, FORECAST_PATIENCE, Preview};
pub use handover::{Changes, Handover, is_live, last_start, next_epoch};
pub use launch::{JobTexts, Launch, LaunchSpec, Launcher, LocalFile, Signal, default_job_name};
pub use link::{HeartbeatReply, NodeOrder, Utilisation};
pub use lookup::own_account;
pub use maintenance::{StateReport, back_up_state, restore_state, verify_state};
pub use nodes::{Decommission, Heartbeat, LabelChange, NodeRegistration};
pub use parts::{AppDetail, ClusterSnapshot, DayTotals, Lookups, Submitted};
pub use recovery::Options;
pub use stats::{PendingSetting, RefusedReload, Stats};
pub use stored::{ConfigVersion, FIRST_TOKEN, essential_records, open_store};

/// Ignores poison: what it guards is whole between any two statements, or a panic there ends the process.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A panic in `work` ends the process, rather than leave it serving stale state.
fn or_exit(thread: &str, work: impl FnOnce()) {
    use std::io::Write;
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
        // The panic has printed its own message.
        let _ =
            writeln!(std::io::stderr(), "stopping: the {thread} thread panicked, which is a bug");
        std::process::exit(1)
    }
}
