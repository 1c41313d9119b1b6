//! Keeps the stores of several managers equal, and lets one at a time write, through ZooKeeper.
//!
//! A [`Member`] is a standby until it wins Hadoop's own lock, which also raises the *term*. Each
//! commit of the active is one transaction in ZooKeeper that checks the term and adds to a log;
//! standbys apply that log. A snapshot lets the log be trimmed, and lets an empty member lead.
//! What a record means is the caller's business.

mod access;
mod election;
mod ensemble;
mod error;
mod hadoop;
mod layout;
mod log;
mod member;
mod mirror;
mod parts;
mod replica;
mod settings;
mod shipment;
mod status;
#[cfg(test)]
mod tests;
mod upkeep;
mod view;
mod zookeeper;

pub use error::FailoverError;
pub use member::{Control, Manager, Member};
pub use mirror::{Edit, HadoopStore, HadoopZnodes, HeldZnodes, Mirror};
pub use replica::leave;
pub use settings::{Essentials, Kerberos, Settings, Tls};
pub use status::{Peer, Status};
