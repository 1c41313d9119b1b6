//! The fair policy: active queues share the cluster by weight, between their minimums and maximums.

mod divide;
mod masters;
mod policy;
mod rank;
mod settings;
mod shares;
mod starvation;
mod table;

pub use policy::Fair;
pub use settings::{FairQueue, FairSettings, NEVER};
pub use shares::{FairFigures, resolve};
