//! Who is calling the client or the admin port, neither of which asks for proof.

use std::net::IpAddr;

use warpline_engine::AuditEntry;

use crate::error::{Exception, Result};
use crate::rpc::Identity;

const MAX_NAME_BYTES: usize = 256;

pub(crate) struct Caller {
    pub(crate) name: String,
    pub(crate) peer: IpAddr,
}

impl Caller {
    pub(crate) fn new(peer: IpAddr, identity: Identity) -> Result<Self> {
        let Identity::Claimed(principal) = identity else {
            return Err(Exception::AccessControl.because("this port takes no tokens"));
        };
        Ok(Self { name: short_name(&principal)?.into(), peer: peer.to_canonical() })
    }

    /// What the audit log says of a change that this caller asked for.
    pub(crate) fn audit_entry<T>(&self, method: &str, outcome: &Result<T>) -> AuditEntry {
        let mut entry = AuditEntry::new(&self.name, method);
        entry.from = Some(self.peer);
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
