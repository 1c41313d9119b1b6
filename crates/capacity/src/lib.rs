//! The capacity scheduling policy.
