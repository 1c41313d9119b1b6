//! Tests that span crates.

#![cfg(test)]

mod full;
mod fuzz;
mod layers;
mod policies;
mod random;
mod reservations;
mod scheduling;

/// The first `usual` seeds, or those that `WARPLINE_SEEDS=FROM..TO` names.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("WARPLINE_SEEDS") else { return 0..usual };
    let (from, to) = range.split_once("..").expect("WARPLINE_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}
