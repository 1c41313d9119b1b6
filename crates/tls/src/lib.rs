//! Certificates and keys, from PEM files and Java's key stores: what a server shows, and what a client trusts.

mod identity;
mod jks;
mod store;
mod trust;

pub use identity::Identity;
pub use store::KeyStore;
pub use tokio_rustls::rustls::ClientConfig;
