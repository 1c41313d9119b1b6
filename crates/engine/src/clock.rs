//! The time that the core is given. It follows the wall clock, but never stands still or goes back.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use warpline_core::Millis;

/// The wall clock.
pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

pub(crate) trait Clock: Send + Sync {
    fn wall(&self) -> Millis;

    /// Counts from any origin, and cannot be set.
    fn steady(&self) -> Millis;
}

pub(crate) struct SystemClock(pub(crate) Instant);

impl Clock for SystemClock {
    fn wall(&self) -> Millis {
        now()
    }

    fn steady(&self) -> Millis {
        self.0.elapsed().as_millis() as Millis
    }
}
