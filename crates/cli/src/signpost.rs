//! What a running server leaves in its data folder for clients.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use warpline_tls::Identity;

/// The file in the data folder where `serve` leaves its URL.
pub(crate) const ADDRESS_FILE: &str = "address";
/// A link beside it to the server's certificate.
pub(crate) const CERTIFICATE_LINK: &str = "certificate.link";

/// Tells clients of the same data folder how to reach the server, for as long as it runs.
pub(crate) struct Signpost(PathBuf);

impl Signpost {
    pub(crate) fn put_up(folder: &Path, url: &str, identity: Option<Identity>) -> Result<Self> {
        let (link, address) = (folder.join(CERTIFICATE_LINK), folder.join(ADDRESS_FILE));
        let draft = address.with_extension("new");
        let write = || {
            let _ = fs::remove_file(&link);
            match identity {
                Some(Identity::Pem { certificate, .. }) => {
                    std::os::unix::fs::symlink(std::path::absolute(certificate)?, &link)?
                }
                Some(stored @ Identity::Stored { .. }) => keep_copy(stored, link)?,
                None => {}
            }
            fs::write(&draft, format!("{url}\n"))?;
            fs::rename(&draft, &address)
        };
        write().with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self(address))
    }
}

/// Clients have no password for a key store, so they get its certificate, and each that replaces it.
fn keep_copy(identity: Identity, place: PathBuf) -> io::Result<()> {
    let copy = move |identity: &Identity| {
        let der = BASE64_STANDARD.encode(&identity.read().map_err(io::Error::other)?.cert[0]);
        let draft = place.with_extension("new");
        fs::write(
            &draft,
            format!("-----BEGIN CERTIFICATE-----\n{der}\n-----END CERTIFICATE-----\n"),
        )?;
        fs::rename(&draft, &place)
    };
    let mut copied = identity.written();
    copy(&identity)?;
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_secs(1));
            let written = identity.written();
            if written != copied && copy(&identity).is_ok() {
                copied = written;
            }
        }
    });
    Ok(())
}

impl Drop for Signpost {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
