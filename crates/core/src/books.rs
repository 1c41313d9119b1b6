//! The state that policies read.

/// Usage by queue, user and partition.
#[derive(Debug)]
#[non_exhaustive]
pub struct Books;
