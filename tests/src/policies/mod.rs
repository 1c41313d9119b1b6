//! The fair and capacity policies, from an operator's files to where containers settle.

mod limits;
mod masters;
mod preemption;
mod scenarios;
mod shares;
mod stage;
