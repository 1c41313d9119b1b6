//! The capacity policy: each queue is guaranteed a part of the cluster, and borrows idle room up to its maximum.
#![allow(dead_code)]

mod figures;
mod guarantee;
mod limits;
mod measure;
mod settings;

pub use figures::{CapacityFigures, resolve};
pub use settings::{CapacityPreemption, CapacityQueue, CapacitySettings};
