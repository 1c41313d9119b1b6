//! In a pair the first token is the cluster's, so that it, and the sessions that it signs, outlast a failover.
//!
//! Each member copies it from the store into its file. One whose file has been changed since puts
//! that token in the store when it next becomes active. So does one whose store has none, as after a restore.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use warpline_engine::FIRST_TOKEN;
use warpline_http::{Credentials, Token};
use warpline_service::lock;
use warpline_store::{Batch, Store};

const INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct FirstToken {
    file: PathBuf,
    /// Holds a fingerprint of the token that was last copied.
    note: PathBuf,
    credentials: Arc<Credentials>,
    /// What the store had when it was last looked at.
    seen: Mutex<Option<Vec<u8>>>,
}

impl FirstToken {
    pub(crate) fn new(file: &Path, credentials: Arc<Credentials>) -> Self {
        Self {
            file: file.into(),
            note: file.with_extension("shared"),
            credentials,
            seen: Mutex::default(),
        }
    }

    pub(crate) async fn follow(self: Arc<Self>, store: Store) {
        loop {
            let (this, store) = (Arc::clone(&self), store.clone());
            if let Ok(Err(error)) =
                tokio::task::spawn_blocking(move || this.copy_from(&store)).await
            {
                tracing::error!("cannot take the cluster's first token: {error:#}");
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Before callers are let in.
    pub(crate) fn lead(&self, store: &Store) -> Result<()> {
        let own = Token::load_or_create(&self.file)?;
        if store.get(FIRST_TOKEN, "")?.is_none() || self.is_changed(&own) {
            let mut batch = Batch::new();
            batch.put(FIRST_TOKEN, "", own.secret());
            store.write(batch)?;
        }
        lock(&self.seen).take();
        self.copy_from(store)
    }

    fn is_changed(&self, own: &Token) -> bool {
        fs::read_to_string(&self.note).is_ok_and(|copied| copied != own.fingerprint())
    }

    fn copy_from(&self, store: &Store) -> Result<()> {
        let mut seen = lock(&self.seen);
        let stored = store.get(FIRST_TOKEN, "").unwrap_or_default();
        let Some(stored) = stored.filter(|stored| seen.as_ref() != Some(stored)) else {
            return Ok(());
        };
        let shared = Token::new(String::from_utf8_lossy(seen.insert(stored)).into_owned())?;
        let own = Token::load_or_create(&self.file)?;
        if own.secret() == shared.secret() || !self.is_changed(&own) {
            shared.save(&self.file)?;
            fs::write(&self.note, shared.fingerprint())
                .with_context(|| format!("cannot write {}", self.note.display()))?;
        }
        self.credentials.replace_first(shared);
        Ok(())
    }
}
