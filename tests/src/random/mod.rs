//! Seeded random commands through each policy, with the books audited after every one.
//!
//! `WARPLINE_SEEDS=0..5000 cargo test -p warpline-tests random` tries more seeds than the usual few.

mod commands;
mod configuration;
mod constraints;
mod crowds;
mod world;

use std::panic::catch_unwind;

use world::World;

use crate::seeds;

const USUAL_SEEDS: u64 = 20;
const COMMANDS: usize = 250;

fn play(policy: &'static str, seed: u64) -> World {
    let mut world = World::new(policy, seed);
    for _ in 0..COMMANDS {
        world.random_command();
        world.scheduler.audit().unwrap();
        if world.random.bool() {
            world.round();
        }
    }
    world.finish_everything();
    world
}

fn holds_for_every_seed(policy: &'static str) {
    let (mut started, mut tagged, mut resized, mut failed) = (0, 0, 0, Vec::new());
    for seed in seeds(USUAL_SEEDS) {
        match catch_unwind(|| play(policy, seed)) {
            Ok(world) => {
                started += world.started.len();
                (tagged, resized) = (tagged + world.tagged, resized + world.resizes_made);
            }
            Err(_) => {
                eprintln!("The failure above is seed {seed} under {policy}.");
                failed.push(seed);
            }
        }
    }
    assert!(failed.is_empty(), "failing seeds: {failed:?}");
    assert!(started > 20 * seeds(USUAL_SEEDS).count(), "only {started} containers were started");
    assert!(tagged.min(resized) > seeds(USUAL_SEEDS).count(), "{tagged} tagged, {resized} resized");
}

#[test]
fn fifo_keeps_its_books_and_leaves_nothing_waiting() {
    holds_for_every_seed("fifo");
}

#[test]
fn fair_keeps_its_books_and_leaves_nothing_waiting() {
    holds_for_every_seed("fair");
}

#[test]
fn capacity_keeps_its_books_and_leaves_nothing_waiting() {
    holds_for_every_seed("capacity");
}

#[test]
fn the_same_commands_give_the_same_placements() {
    for (policy, seed) in [("fifo", 1), ("fair", 2), ("capacity", 3)] {
        assert_eq!(play(policy, seed).started, play(policy, seed).started, "{policy}");
    }
}
