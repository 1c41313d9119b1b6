//! For tests alone: more people than devices, drawn from a seed, and a watch that sees whether any of them starves.
//!
//! The core's seeded tests and the engine's fault simulation both play these crowds. `cargo xtask starvation` runs 10,000.

mod crowd;
mod scene;
mod watch;

use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};

pub use crowd::{Arrival, Crowd};
pub use watch::{Tally, Watch};

/// Plays each seed under the policy. Fails with the seeds that panic, or if a property was never put to the test.
pub fn play_all(
    policy: &'static str,
    seeds: Range<u64>,
    play: impl Fn(Crowd) -> Tally + RefUnwindSafe,
) {
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in seeds.clone() {
        match catch_unwind(|| play(Crowd::draw(policy, seed))) {
            Ok(seen) => tally.merge(&seen),
            Err(_) => failed.push(seed),
        }
        if failed.len() == 5 {
            break;
        }
    }
    assert!(failed.is_empty(), "under {policy}, these seeds failed: {failed:?}");
    println!("under {policy}, seeds {seeds:?} passed, with {tally:?}");
    // A few seeds are one failure being replayed.
    let is_tested = tally.turns > 0 && tally.guarantees_won > 0 && tally.idle_rooms > 0;
    assert!(is_tested || seeds.count() < 8, "too little happened");
}
