//! A file of certificates and keys. As in Java, its first bytes say what it is, whatever it is called.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls;

use crate::jks;

type Chain = Vec<CertificateDer<'static>>;

/// JKS, PKCS12, or certificates in PEM form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyStore {
    pub path: PathBuf,
    pub password: String,
}

/// A key with its chain, or one certificate that is trusted.
struct Entry {
    alias: Vec<u8>,
    key: Option<Key>,
    chain: Chain,
}

enum Key {
    Plain(Vec<u8>),
    /// Under a password of its own.
    Java(Vec<u8>),
}

impl KeyStore {
    fn entries(&self) -> Result<Vec<Entry>> {
        let bytes = std::fs::read(&self.path)?;
        let wrong = "the password is wrong, or the file is damaged";
        let entry = |alias: &[u8], key, chain: &[&[u8]]| Entry {
            alias: alias.into(),
            key,
            chain: chain.iter().map(|der| der.to_vec().into()).collect(),
        };
        Ok(match bytes[..] {
            _ if bytes.starts_with(&jks::MAGIC) => {
                let entries = jks::entries(&bytes, &self.password).context(wrong)?.into_iter();
                entries
                    .map(|it| entry(it.alias, it.key.map(|key| Key::Java(key.into())), &it.chain))
                    .collect()
            }
            [0xce, 0xce, 0xce, 0xce, ..] => {
                bail!("it is a JCEKS file; `keytool -importkeystore` makes a PKCS12 one of it")
            }
            [0x30, ..] => {
                let policy = Pkcs12ImportPolicy::Strict;
                let store = p12_keystore::KeyStore::from_pkcs12(&bytes, &self.password, policy)
                    .context(wrong)?;
                let entries = store.entries().filter_map(|(alias, found)| match found {
                    KeyStoreEntry::Certificate(it) => {
                        Some(entry(alias.as_bytes(), None, &[it.as_der()]))
                    }
                    KeyStoreEntry::PrivateKeyChain(it) => {
                        let chain: Vec<_> = it.certs().iter().map(|it| it.as_der()).collect();
                        Some(entry(
                            alias.as_bytes(),
                            Some(Key::Plain(it.key().as_der().into())),
                            &chain,
                        ))
                    }
                    KeyStoreEntry::Secret(_) => None,
                });
                entries.collect()
            }
            _ => {
                let found = CertificateDer::pem_slice_iter(&bytes);
                found.map(|der| Ok(entry(&[], None, &[&der?]))).collect::<Result<_>>()?
            }
        })
    }

    /// As in Java, the certificate of a key counts too.
    pub(crate) fn certificates(&self) -> Result<Chain> {
        let unreadable = || format!("cannot read the certificates in {}", self.path.display());
        let entries = self.entries().with_context(unreadable)?.into_iter();
        Ok(entries.filter_map(|entry| entry.chain.into_iter().next()).collect())
    }

    /// The key whose alias comes first, with its chain.
    pub(crate) fn key(&self, password: Option<&str>) -> Result<(Chain, PrivateKeyDer<'static>)> {
        let read = || {
            let keys =
                self.entries()?.into_iter().filter_map(|it| Some((it.alias, it.key?, it.chain)));
            let first = keys.min_by(|a, b| a.0.cmp(&b.0));
            let (_, key, chain) =
                first.context("it is no JKS or PKCS12 file with a private key")?;
            let key = match key {
                Key::Plain(key) => Some(key),
                Key::Java(key) => jks::decrypt(&key, password.unwrap_or(&self.password)),
            };
            anyhow::Ok((
                chain,
                PrivatePkcs8KeyDer::from(key.context("the key's own password is wrong")?).into(),
            ))
        };
        read().with_context(|| format!("cannot read the key store {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use p12_keystore::{Certificate, PrivateKey, PrivateKeyChain};

    use super::*;
    use crate::Identity;

    /// A certificate, and a JKS and a PKCS12 file of it and its key.
    fn stores() -> (Vec<u8>, [Vec<u8>; 2]) {
        let made = rcgen::generate_simple_self_signed(["rm.example".into()]).unwrap();
        let (der, key) = (made.cert.der().to_vec(), made.signing_key.serialize_der());
        let (mut store, mut java) = (::jks::KeyStore::new(), Vec::new());
        let entry = ::jks::PrivateKeyEntry {
            creation_time: SystemTime::now(),
            private_key: key.clone(),
            certificate_chain: vec![::jks::Certificate {
                cert_type: "X509".into(),
                content: der.clone(),
            }],
        };
        store.set_private_key_entry("rm", entry, b"for the key").unwrap();
        store.store(&mut java, b"for the store").unwrap();
        let (mut store, key) = (p12_keystore::KeyStore::new(), PrivateKey::from_der(&key).unwrap());
        let entry = PrivateKeyChain::new(vec![1], key, [Certificate::from_der(&der).unwrap()]);
        store.add_entry("rm", KeyStoreEntry::PrivateKeyChain(entry));
        let writer = store.writer("for the store").encryption_iterations(1).mac_iterations(1);
        (der, [java, writer.write().unwrap()])
    }

    #[test]
    fn both_kinds_open_under_any_name_and_a_wrong_password_is_said() {
        let (file, (certificate, stores)) = (tempfile::NamedTempFile::new().unwrap(), stores());
        for bytes in stores {
            std::fs::write(&file, bytes).unwrap();
            let store =
                |password: &str| KeyStore { path: file.path().into(), password: password.into() };
            let key_password = Some("for the key".into());
            let identity = Identity::Stored { store: store("for the store"), key_password };
            assert_eq!(*identity.read().unwrap().cert[0], *certificate);
            assert_eq!(*store("for the store").certificates().unwrap()[0], *certificate);
            let said = format!("{:#}", store("a guess").key(None).unwrap_err());
            assert!(said.contains("the password is wrong") && !said.contains("guess"), "{said}");
        }
    }

    #[test]
    fn fuzzed_stores() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let store = KeyStore { path: file.path().into(), password: String::new() };
        warpline_fuzz::fuzz(500, &stores().1[..1], |input| {
            std::fs::write(&file, input).unwrap();
            assert!(store.key(None).is_err());
            store.certificates().inspect(|found| assert!(found.len() <= input.len())).is_ok()
        });
    }
}
