//! Tests of the real binary, one module for each topic.

mod check;
mod harness;
mod node;
mod node_recovery;
