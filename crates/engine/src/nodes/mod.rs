//! Nodes: who is registered, what each has been told, and what an operator does to them.

mod admin;
mod attributes;
mod embedded;
mod gpus;
mod heartbeat;
mod labels;
mod registry;
mod roster;

pub use admin::Decommission;
pub(crate) use embedded::embedded_id;
pub use heartbeat::Heartbeat;
pub use labels::LabelChange;
pub use registry::NodeRegistration;
