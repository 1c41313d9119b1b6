//! Keys, the tokens that they sign, and the files in which tokens travel.

mod credentials;
mod keys;
mod tokens;

pub(crate) use credentials::Credentials;
pub(crate) use keys::{KeyStore, Keys, Ring};
pub(crate) use tokens::{ContainerSigner, Grantee};

pub(crate) fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
