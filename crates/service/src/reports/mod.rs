//! What is derived for a report, once. REST, RPC and the pages only spell it out.

mod apps;
mod cluster;
mod listing;
mod log_status;
mod queues;
mod runs;
mod summaries;
mod usage;

pub use {apps::*, cluster::*, log_status::*, queues::*, runs::*, summaries::*};
