//! A full cluster of a few whole devices: who goes next, what is won back, and what stands idle.

mod guarantees;
mod holds;
pub(crate) mod lab;
mod people;
mod turns;
