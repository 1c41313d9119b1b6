//! The browsers that are signed in. They are stored, so that both a session and its end outlast a restart.

use warpline_core::Millis;
use warpline_engine::{Engine, now};
use warpline_store::{Batch, Table};

use super::token::random_hex;
use crate::error::ApiError;
use crate::shared::blocking;

/// A session is all in its key: `STARTED.TOKEN.RANDOM`, where `TOKEN` is an id. It is of no use without its signature.
const SESSIONS: Table = Table::new("sessions");
pub(crate) const SESSION_LIFE: Millis = 30 * 86_400_000;
const MAX_PER_TOKEN: usize = 100;

pub(super) struct Sessions(pub(super) Engine);

impl Sessions {
    /// Also drops the sessions that have run out, and the token's oldest if it has too many.
    pub(super) async fn begin(&self, token: String) -> Result<String, ApiError> {
        let session =
            format!("{:016}.{token}.{}", now(), random_hex::<16>().map_err(ApiError::internal)?);
        let engine = self.0.clone();
        let mut batch = blocking(move || {
            let (mut batch, mut own) = (Batch::new(), 0);
            for (key, _) in engine.store().scan(SESSIONS).rev().flatten() {
                let holder = str::from_utf8(&key).ok().and_then(token_of);
                let is_own = holder == Some(&token);
                own += usize::from(is_own);
                if holder.is_none() || (is_own && own >= MAX_PER_TOKEN) {
                    batch.delete(SESSIONS, &key);
                }
            }
            batch
        })
        .await?;
        batch.put(SESSIONS, &session, []);
        self.0.write(batch).await?;
        Ok(session)
    }

    pub(super) fn is_open(&self, session: &str) -> bool {
        self.0.store().get(SESSIONS, session).is_ok_and(|found| found.is_some())
    }

    pub(super) async fn end(&self, session: &str) -> Result<(), ApiError> {
        let mut batch = Batch::new();
        batch.delete(SESSIONS, session);
        Ok(self.0.write(batch).await?)
    }
}

/// The id of the token that a session was begun with, unless the session has run out.
pub(super) fn token_of(session: &str) -> Option<&str> {
    let mut parts = session.split('.');
    let started: Millis = parts.next()?.parse().ok()?;
    parts.next().filter(|_| now() < started.saturating_add(SESSION_LIFE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_runs_out_whatever_the_browser_keeps() {
        let begun = |ago: Millis| format!("{:016}.first.0a", now() - ago);
        assert_eq!(token_of(&begun(SESSION_LIFE / 2)), Some("first"));
        assert_eq!(token_of(&begun(SESSION_LIFE)), None);
    }
}
