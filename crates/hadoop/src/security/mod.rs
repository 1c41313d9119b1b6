//! Keys, the tokens that they sign, and the files in which tokens travel.

mod credentials;
mod keys;
mod tokens;

pub(crate) use credentials::Credentials;
pub(crate) use keys::{KeyStore, Keys, Ring, TABLE, master_keys};
pub(crate) use tokens::{ContainerSigner, Grantee};
