//! The bodies of `/api/v1`, shared by the server and its Rust clients.
//!
//! Times are milliseconds since the Unix epoch. Later releases add fields, so clients must ignore unknown ones.

mod admin;
mod apps;
mod jobs;
mod masters;
mod nodes;
mod queues;
mod reservations;
mod usage;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use admin::*;
pub use apps::*;
pub use jobs::*;
pub use masters::*;
pub use nodes::*;
pub use queues::*;
pub use reservations::*;
pub use usage::*;

/// An amount of each resource type, in that type's own unit: `{"memory-mb": 1024, "vcores": 1, "gpu": 2}`.
pub type Amounts = BTreeMap<String, u64>;

/// The body of every refusal outside YARN's routes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// The kind of refusal, such as `invalid` or `not_found`.
    pub error: String,
    /// The cause, in words.
    pub message: String,
}

/// Sent with any value, it has a member of a pair answer with the URLs of all, with commas between.
pub const MEMBERS_HEADER: &str = "warpline-members";

/// With a 401 to a caller on the server's machine: the path of the Unix socket, whose name begins with the prefix.
pub const SOCKET_HEADER: &str = "warpline-socket";
pub const SOCKET_PREFIX: &str = "warpline-socket-";
