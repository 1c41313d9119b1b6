//! Kerberos: the system's GSSAPI library, loaded on first use, and Hadoop's rules for the names of principals.

mod gss;
mod keytab;
mod login;
mod name;
mod rules;

pub use gss::{Context, default_realm};
pub use login::{Accepted, Login, Target, negotiate_as_caller};
pub use name::{Name, canonical_host, with_host};
pub use rules::{NameRules, ShortName};

/// Why something could not be done, in words for an operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;
