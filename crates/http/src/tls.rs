//! The server's certificate. A renewed one is taken up at the next connection, with no restart.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::{TlsAcceptor, rustls};
use warpline_config::TlsConfig;

pub fn acceptor(files: &TlsConfig) -> Result<TlsAcceptor> {
    let current = Mutex::new((written(files), read(files)?));
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Renewing { files: files.clone(), current }));
    Ok(Arc::new(config).into())
}

type Written = [Option<SystemTime>; 2];

#[derive(Debug)]
struct Renewing {
    files: TlsConfig,
    current: Mutex<(Written, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let now = written(&self.files);
        let (seen, key) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(seen, now) != now {
            match read(&self.files) {
                Ok(renewed) => *key = renewed,
                Err(error) => tracing::warn!("keeping the previous certificate: {error:#}"),
            }
        }
        Some(Arc::clone(key))
    }
}

fn written(files: &TlsConfig) -> Written {
    [&files.certificate, &files.key].map(|file| file.metadata().ok()?.modified().ok())
}

fn read(files: &TlsConfig) -> Result<Arc<CertifiedKey>> {
    let (certificate, key_file) = (files.certificate.display(), files.key.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(&files.certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("server.tls_certificate: cannot read {certificate}"))?;
    ensure!(!chain.is_empty(), "server.tls_certificate: {certificate} holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_file(&files.key).with_context(|| {
        format!("server.tls_key: cannot read a PEM key without a password from {key_file}")
    })?;
    let certified = CertifiedKey::from_der(chain, key, &default_provider()).with_context(|| {
        format!(
            "server.tls_key: {key_file} does not go with the first certificate in {certificate}"
        )
    })?;
    Ok(Arc::new(certified))
}
