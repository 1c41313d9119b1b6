//! Who is calling the client or the admin port, neither of which asks for proof.

use std::net::IpAddr;

use warpline_engine::{AuditEntry, Engine, Principal, Proof};

use crate::error::{Exception, Result};
use crate::rpc::Identity;

const MAX_NAME_BYTES: usize = 256;

pub(crate) struct Caller {
    name: String,
    real_user: Option<String>,
    pub(crate) peer: IpAddr,
}

impl Caller {
    /// As on Hadoop, the right to act for another is checked once for a connection.
    pub(crate) async fn new(engine: &Engine, peer: IpAddr, identity: Identity) -> Result<Self> {
        let Identity::Claimed(claim) = identity else {
            return Err(Exception::AccessControl.because("this port takes no tokens"));
        };
        let name = short_name(&claim.effective_user)?;
        let real_user = claim.real_user.as_deref().map(short_name).transpose()?;
        if let Some(real_user) = real_user {
            let allowed = engine.check_proxy(real_user, name, peer).await;
            allowed.map_err(|refusal| Exception::Authorization.because(refusal))?;
        }
        Ok(Self {
            name: name.into(),
            real_user: real_user.map(Into::into),
            peer: peer.to_canonical(),
        })
    }

    /// For each call, since groups and administrators change while a connection lasts.
    pub(crate) async fn principal(&self, engine: &Engine) -> Principal {
        engine.principal(engine.user(&self.name).await, self.real_user.clone(), Proof::Claim)
    }

    /// What the audit log says of a change that this caller asked for.
    pub(crate) fn audit_entry<T>(&self, method: &str, outcome: &Result<T>) -> AuditEntry {
        let mut entry = AuditEntry::new(&self.name, method);
        (entry.real_user, entry.from) = (self.real_user.clone(), Some(self.peer));
        // The cause is left out: it may quote the request.
        entry.refused = outcome.as_ref().err().map(|error| format!("{:?}", error.kind));
        entry
    }
}

/// `alice` for `alice/host@REALM`, as under Hadoop's simple authentication.
fn short_name(principal: &str) -> Result<&str> {
    let name = principal.split(['/', '@']).next().unwrap_or_default();
    // Nodes name a folder after it.
    let is_usable = !matches!(name.trim(), "" | "." | "..")
        && name.len() <= MAX_NAME_BYTES
        && !name.contains(char::is_control);
    if !is_usable {
        let shown: String = principal.chars().take(100).collect();
        return Err(Exception::AccessControl.because(format!("{shown:?} cannot be a user's name")));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_is_cut_to_a_name_that_can_be_a_folder() {
        for principal in ["alice", "alice@EXAMPLE.COM", "alice/gateway@EXAMPLE.COM"] {
            assert_eq!(short_name(principal), Ok("alice"));
        }
        for principal in ["", " ", "..", "../alice", "/alice", "ali\nce", &"a".repeat(257)] {
            assert!(short_name(principal).is_err(), "{principal:?}");
        }
    }
}
