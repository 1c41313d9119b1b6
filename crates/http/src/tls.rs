//! The server's certificate. A renewed one is taken up at the next connection, with no restart.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::{TlsAcceptor, rustls};
use warpline_tls::Identity;

pub fn acceptor(files: &Identity) -> Result<TlsAcceptor> {
    let current = Mutex::new((files.written(), files.read()?.into()));
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Renewing { files: files.clone(), current }));
    Ok(Arc::new(config).into())
}

type Written = [Option<SystemTime>; 2];

#[derive(Debug)]
struct Renewing {
    files: Identity,
    current: Mutex<(Written, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let now = self.files.written();
        let (seen, key) = &mut *self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(seen, now) != now {
            match self.files.read() {
                Ok(renewed) => *key = renewed.into(),
                Err(error) => tracing::warn!("keeping the previous certificate: {error:#}"),
            }
        }
        Some(Arc::clone(key))
    }
}
