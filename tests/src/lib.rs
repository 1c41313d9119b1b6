//! Tests that span crates.

#![cfg(test)]

mod compose;
mod policies;
mod random;
mod reservations;
mod scheduling;
