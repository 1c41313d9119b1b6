//! The time that the core is given. It follows the wall clock, but never stands still or goes back.

use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use warpline_core::Millis;

use crate::state::State;

/// The scheduler thread turns at least once a second. A gap this long is a pause of the whole
/// process or a jump of the clock, and says nothing about whether nodes and masters are alive.
const LONGEST_GAP: Millis = 5_000;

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

impl State {
    pub(crate) fn read_clock(&mut self) {
        let (wall, steady) = (self.shared.clock.wall(), self.shared.clock.steady());
        let steady_before = std::mem::replace(&mut self.steady, steady);
        // Once the wall clock has been set back, time runs at half speed until it is caught up.
        let now = wall.max(self.now + (steady / 2 - steady_before / 2));
        let gap = now - std::mem::replace(&mut self.now, now);
        if gap > LONGEST_GAP {
            tracing::warn!("the server was paused, or the clock jumped, for {} s", gap / 1000);
            self.scheduler.overlook(gap);
        }
        if steady - steady_before > LONGEST_GAP {
            self.shared.unattended.fetch_add(steady - steady_before, Ordering::Relaxed);
        }
    }
}
