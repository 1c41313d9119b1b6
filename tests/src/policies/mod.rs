//! The policies, from an operator's files to where containers settle.

mod analysis;
mod gangs;
mod limits;
mod masters;
mod placement;
mod preemption;
mod scenarios;
mod shares;
mod stage;
mod swap;
