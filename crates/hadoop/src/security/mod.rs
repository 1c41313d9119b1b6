//! Keys, the tokens that they sign, and the files in which tokens travel.

mod client_keys;
mod credentials;
pub(crate) mod delegation;
mod keys;
mod tokens;
pub(crate) mod writable;

pub(crate) use client_keys::ClientKeys;
pub(crate) use credentials::Credentials;
pub(crate) use delegation::Delegations;
pub(crate) use keys::{KeyStore, Keys, Ring, TABLE, master_keys};
pub(crate) use tokens::{ContainerSigner, Grantee};
