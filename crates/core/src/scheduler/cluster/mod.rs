//! Nodes, labels and queues coming, changing and going.

pub(super) mod attributes;
pub(super) mod departed;
pub(super) mod failing_nodes;
mod labels;
mod nodes;
mod overcommit;
mod queues;
