//! Warpline's HTTP server: YARN's REST API, our own, the metrics and the web pages.
//!
//! It composes the policy that the configuration names and translates requests for the engine. It holds no scheduling rule.

mod api;
mod auth;
mod body;
mod connections;
mod error;
mod followers;
mod observe;
mod pages;
mod policies;
mod proxy;
mod routes;
mod serve;
mod shared;
mod tls;
mod trend;
pub mod wire;
mod yarn;

pub use ipnet::IpNet;
pub use policies::compose_policy;
pub use serve::{Options, Server, check};
pub use warpline_metrics::{LogFormat, Telemetry};
