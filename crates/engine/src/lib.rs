//! The scheduler thread, recovery and the embedded node.
