//! The capacity policy: each queue is guaranteed a part of the cluster, and borrows idle room up to its maximum.

mod figures;
mod guarantee;
mod limits;
mod measure;
mod policy;
mod preempt;
mod rank;
mod settings;
mod table;
mod users;

pub use figures::{CapacityFigures, resolve};
pub use policy::Capacity;
pub use settings::{CapacityPreemption, CapacityQueue, CapacitySettings};
