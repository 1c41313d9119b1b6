//! A server's certificate and key.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tokio_rustls::rustls;

use crate::KeyStore;

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Pem { certificate: PathBuf, key: PathBuf },
    Stored { store: KeyStore, key_password: Option<String> },
}

impl Identity {
    /// When its files were last written.
    pub fn written(&self) -> [Option<SystemTime>; 2] {
        let files = match self {
            Self::Pem { certificate, key } => [certificate, key],
            Self::Stored { store, .. } => [&store.path; 2],
        };
        files.map(|file| file.metadata().ok()?.modified().ok())
    }

    pub fn read(&self) -> Result<CertifiedKey> {
        match self {
            Self::Pem { certificate, key } => read_pem(certificate, key),
            Self::Stored { store, key_password } => {
                let (chain, key) = store.key(key_password.as_deref())?;
                CertifiedKey::from_der(chain, key, &default_provider())
                    .with_context(|| format!("cannot use the key in {}", store.path.display()))
            }
        }
    }
}

fn read_pem(certificate: &Path, key: &Path) -> Result<CertifiedKey> {
    let (chain_file, key_file) = (certificate.display(), key.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("server.tls_certificate: cannot read {chain_file}"))?;
    ensure!(!chain.is_empty(), "server.tls_certificate: {chain_file} holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| {
        format!("server.tls_key: cannot read a PEM key without a password from {key_file}")
    })?;
    CertifiedKey::from_der(chain, key, &default_provider()).with_context(|| {
        format!("server.tls_key: {key_file} does not go with the first certificate in {chain_file}")
    })
}
