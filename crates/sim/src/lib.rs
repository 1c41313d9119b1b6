//! Replays workloads through the scheduler in virtual time.

mod cluster;
mod input;
mod size;
mod trace;

pub use cluster::{Cluster, Node};
pub use input::{LeftOut, ReadError};
pub use size::Size;
pub use trace::{Format, Job, Model, Tasks, Trace};
