//! The browsers that are signed in. They are stored, so that both a session and its end outlast a restart.

use warpline_core::Millis;
use warpline_store::{Batch, Table};

use crate::{Active, Pair, Result, blocking, now, random_bytes};

/// A session is all in its key: `STARTED.TOKEN.RANDOM`, where `TOKEN` is an id. It is of no use without its signature.
const SESSIONS: Table = Table::new("sessions");
pub const SESSION_LIFE: Millis = 30 * 86_400_000;
const MAX_PER_TOKEN: usize = 100;

impl Active {
    /// Also drops the sessions that have run out, and the token's oldest if it has too many.
    pub async fn begin_session(&self, token: String) -> Result<String> {
        let session = format!("{:016}.{token}.{}", now(), hex::encode(random_bytes(16)));
        let store = self.store().clone();
        let mut batch = blocking(move || {
            let (mut batch, mut own) = (Batch::new(), 0);
            for (key, _) in store.scan(SESSIONS).rev().flatten() {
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
        self.write(batch).await?;
        Ok(session)
    }

    pub fn has_session(&self, session: &str) -> bool {
        self.store().get(SESSIONS, session).is_ok_and(|found| found.is_some())
    }

    pub async fn end_session(&self, session: &str) -> Result<()> {
        let mut batch = Batch::new();
        batch.delete(SESSIONS, session);
        self.write(batch).await
    }
}

impl Pair {
    pub fn has_session(&self, session: &str) -> bool {
        self.store.get(SESSIONS, session).is_ok_and(|found| found.is_some())
    }
}

/// The id of the token that a session was begun with, unless the session has run out.
pub fn token_of(session: &str) -> Option<&str> {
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
