//! The layers around the routes: connections, TLS, who may connect and who they are, bodies, and refusals.
//!
//! It knows no route. A handler takes [`By`], or [`Serving`] if it does not matter who calls.

mod audit;
mod body;
pub mod connections;
mod error;
mod extract;
mod identity;
mod local;
mod perimeter;
mod secure;
mod spnego;
pub mod standby;
pub mod tls;
mod token;

use axum::http::{HeaderMap, HeaderName};

pub use audit::{Audited, Target, audit};
pub use body::{JsonBody, MAX_BODY_BYTES, parse_json, read_body, typed};
pub use error::{ApiError, Result};
pub use extract::{By, Id, Serving, while_active};
pub use identity::{Credentials, believes_names, checked_name, identify};
pub use local::{Peer, WithSocket};
pub use perimeter::{Perimeter, guard};
pub use secure::ask_for_ticket;
pub use spnego::Spnego;
pub use token::Token;

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    // A value that is not text is still present, and must match nothing.
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
