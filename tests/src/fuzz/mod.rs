//! Damaged files are refused in words, and whatever is taken can be used.

mod configurations;
mod names;
mod traces;
