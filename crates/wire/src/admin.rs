//! What administrators manage: tokens, versions of the configuration, and the stored state.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Whom a new token names.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub user: String,
    /// The primary group comes first. Left out, the user's groups are looked up at each request.
    pub groups: Option<Vec<String>>,
    /// Whether its holder may do everything, also under another user's name.
    #[serde(default)]
    pub admin: bool,
    /// How long it works. Left out, until it is revoked.
    pub lifetime_ms: Option<u64>,
}

/// A token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    /// Not a secret. It is also the middle part of the token.
    pub id: String,
    pub user: String,
    pub groups: Option<Vec<String>>,
    pub admin: bool,
    pub created_at: u64,
    pub created_by: String,
    pub expires_at: Option<u64>,
}

/// A token that has just been made.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// What to send as `Authorization: Bearer`. It cannot be shown again.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

/// The tokens that have not been revoked, oldest first. The first token is not among them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tokens {
    pub tokens: Vec<TokenInfo>,
}

/// A configuration that was once in force.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Configuration {
    pub version: u64,
    pub accepted_at: u64,
    /// A user, or what else caused it.
    pub by: String,
    pub policy: String,
    /// The file or folder that it was read from; absent for the defaults.
    pub source: Option<String>,
    /// The version that this one brought back.
    pub restored_from: Option<u64>,
    /// Whether it was put in force without the files being changed.
    pub overrides_files: bool,
    /// Its settings, as a `warpline.toml`. Absent in a listing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toml: Option<String>,
}

/// The versions that are kept, the one in force first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Configurations {
    pub configurations: Vec<Configuration>,
}

/// What a store holds, every record of which was read and found whole.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StoredState {
    pub records: u64,
    pub live_apps: u64,
    pub ended_apps: u64,
    /// Each try counts.
    pub runs: u64,
    pub nodes: u64,
    pub configurations: u64,
}
