//! The scheduler thread, recovery and the embedded node.

pub mod node;
