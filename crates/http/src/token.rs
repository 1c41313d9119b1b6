//! The first token: the file `token` in the data folder, which names the account that runs the server.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use warpline_service::random_bytes;

const MIN_LENGTH: usize = 16;

pub struct Token {
    secret: String,
    signer: Hmac<Sha256>,
}

impl Token {
    /// Reads the file, or makes it with a fresh token that only this account can read.
    pub fn load_or_create(path: &Path) -> anyhow::Result<Self> {
        let secret = match fs::read_to_string(path) {
            Ok(text) => text.trim_start_matches('\u{feff}').trim().to_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let token = Self::new(hex::encode(random_bytes(32)))?;
                return token.save(path).map(|()| token);
            }
            Err(error) => return Err(error).context(format!("cannot read {}", path.display())),
        };
        ensure!(
            secret.len() >= MIN_LENGTH && secret.bytes().all(|byte| byte.is_ascii_graphic()),
            "{} must hold one word of at least {MIN_LENGTH} characters; delete it to have a new token made",
            path.display()
        );
        Self::new(secret)
    }

    pub fn new(secret: String) -> anyhow::Result<Self> {
        Ok(Self { signer: Hmac::new_from_slice(secret.as_bytes())?, secret })
    }

    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        write(path, &self.secret).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Tells tokens apart, and gives none away.
    pub fn fingerprint(&self) -> String {
        hex::encode(Sha256::digest(&self.secret))
    }

    /// A word that only a holder of this token can derive from `text`.
    pub(super) fn sign(&self, text: &str) -> String {
        hex::encode(self.signer.clone().chain_update(text).finalize().into_bytes())
    }

    pub(super) fn is(&self, offered: &str) -> bool {
        self.secret.as_bytes().ct_eq(offered.trim().as_bytes()).into()
    }
}

fn write(path: &Path, secret: &str) -> std::io::Result<()> {
    // Renamed into place, so that neither a crash nor an eager client sees half a token.
    let draft = path.with_extension("new");
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{secret}")?;
    file.sync_all()?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_token_is_private_and_outlasts_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        let first = Token::load_or_create(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(Token::load_or_create(&path).unwrap().is(&first.secret));
        assert!(!first.is("") && !first.is(&first.sign("session")));
    }

    #[test]
    fn an_edited_file_is_read_as_typed_but_an_empty_one_opens_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        fs::write(&path, "\u{feff}correct-horse-battery\r\n").unwrap();
        assert!(Token::load_or_create(&path).unwrap().is("correct-horse-battery"));
        fs::write(&path, "\n").unwrap();
        assert!(Token::load_or_create(&path).is_err());
    }
}
