//! Which certificates a server may show.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::rustls;

use crate::KeyStore;

impl KeyStore {
    /// Trusts a server that shows one of its certificates, or one for its name that they have signed.
    pub fn trusted(&self) -> Result<ClientConfig> {
        let (named, mut roots) = (self.certificates()?, RootCertStore::empty());
        roots.add_parsable_certificates(named.iter().cloned());
        ensure!(
            !roots.is_empty(),
            "{} holds no certificate in PEM form, JKS or PKCS12",
            self.path.display()
        );
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let signed = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Named { named, signed: signed.build()? }))
            .with_no_client_auth())
    }
}

/// The usual checks refuse what `openssl req -x509` makes, and a server reached at 127.0.0.1 under a
/// certificate for its name. Showing the very certificate, and proving its key, is as good.
#[derive(Debug)]
struct Named {
    named: Vec<CertificateDer<'static>>,
    signed: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Named {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.named.iter().any(|named| named == shown) {
            return Ok(ServerCertVerified::assertion());
        }
        self.signed.verify_server_cert(shown, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signed.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signed.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signed.supported_verify_schemes()
    }
}
