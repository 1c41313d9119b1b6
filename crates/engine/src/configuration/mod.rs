//! Changing the configuration while running, and remembering the ones that were accepted.

mod dry_run;
mod reload;
mod versions;
mod watch;

pub use dry_run::{AppChange, DryRun};
pub use reload::Reloaded;
pub(crate) use reload::{load, reload};
pub use versions::{Candidate, last_good_config};
pub(crate) use watch::Watch;
