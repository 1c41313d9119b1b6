//! The fair scheduling policy.
