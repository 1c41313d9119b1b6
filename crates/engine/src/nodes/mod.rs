//! Nodes: who is registered, what each has been told, and what an operator does to them.

mod admin;
mod embedded;
mod heartbeat;
mod labels;
mod link;
mod registry;
mod roster;

pub use admin::Decommission;
pub(crate) use embedded::{embedded_id, run_id};
pub use heartbeat::{Heartbeat, HeartbeatReply, NodeOrder, Utilisation};
pub use labels::LabelChange;
pub(crate) use labels::StoredLabels;
pub(crate) use link::{NodeLink, Order};
pub use registry::NodeRegistration;
pub(crate) use registry::Nodes;
pub(crate) use roster::{DepartedNode, Description, StoredNode};
