//! Puts a server together: the policy that the configuration names, the ports, the signals and the role.

mod check;
mod export;
mod first_token;
mod pair;
mod role;
mod routes;
mod serve;

pub use check::check;
pub use ipnet::IpNet;
pub use serve::{Options, Server};
pub use warpline_hadoop::{Figure, Preflight, preflight};
pub use warpline_metrics::{LogFormat, Telemetry};
pub use warpline_service::reports::stored_state;
