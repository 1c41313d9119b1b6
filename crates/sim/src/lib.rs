//! Replays workloads through the scheduler in virtual time.
//!
//! [`Trace::read`] and [`Cluster::read`] take the files. A [`Simulation`] runs the trace under each [`Setup`] and gives a
//! [`Report`], which a [`Gate`] can judge. The same input and seed always give the same report.

mod cluster;
mod gate;
mod input;
mod layout;
mod replay;
mod report;
mod simulation;
mod size;
mod trace;

pub use cluster::{Cluster, Node};
pub use gate::Gate;
pub use input::{LeftOut, ReadError};
pub use report::Report;
pub use simulation::{Setup, Simulation, SimulationError};
pub use size::Size;
pub use trace::{Format, Job, Model, Tasks, Trace};
