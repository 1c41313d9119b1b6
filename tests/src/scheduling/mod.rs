//! What the core does whatever the policy; every test runs under all three.

mod asks;
mod delay;
mod holds;
mod lifecycles;
mod locality;
mod nodes;
mod rig;
