//! From an ask to a container: who is next, what holds it back, and where it goes.

pub(super) mod asks;
mod constraints;
pub(super) mod containers;
mod deferred;
mod gangs;
mod listing;
mod node_choice;
mod offers;
mod past_use;
pub(super) mod read_ahead;
mod round;
mod user_caps;
pub(super) mod waiting;
