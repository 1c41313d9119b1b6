//! The HTTP server.

pub mod wire;
