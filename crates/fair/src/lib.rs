//! The fair policy: active queues share the cluster by weight, between their minimums and maximums.
#![allow(dead_code)]

mod divide;
mod settings;
mod shares;

pub use settings::{FairQueue, FairSettings, NEVER};
pub use shares::{FairFigures, resolve};
