//! Who is calling the client or the admin port, neither of which asks for proof.

use std::net::IpAddr;

use warpline_service::{Active, AuditEntry, Principal, Proof};

use crate::error::{Exception, Result};
use crate::messages::UserInformation;
use crate::rpc::Identity;

const MAX_NAME_BYTES: usize = 256;

/// As on Hadoop, the right to act for another is checked once for a connection.
pub(crate) async fn principal(
    active: &Active,
    peer: IpAddr,
    identity: Identity,
) -> Result<Principal> {
    let claim = names(identity)?;
    let name = short_name(&claim.effective_user)?;
    let Some(real_user) = claim.real_user else {
        return Ok(Principal::new(name, Proof::Claim, peer));
    };
    let acting =
        Principal::new(short_name(&real_user)?, Proof::Claim, peer).acting_for(name, active).await;
    acting.map_err(|refusal| Exception::Authorization.because(refusal))
}

pub(crate) fn names(identity: Identity) -> Result<UserInformation> {
    match identity {
        Identity::Claimed(claim) => Ok(claim),
        Identity::Token(_) => Err(Exception::AccessControl.because("this port takes no tokens")),
    }
}

/// What the audit log says of a change that was asked for.
pub(crate) fn audit_entry<T>(
    who: &Principal,
    method: &str,
    target: Option<String>,
    outcome: &Result<T>,
) -> AuditEntry {
    // The cause is left out: it may quote the request.
    let refused = outcome.as_ref().err().map(|error| format!("{:?}", error.kind));
    AuditEntry { target, refused, ..who.asked(method) }
}

/// `alice` for `alice/host@REALM`, as under Hadoop's simple authentication.
pub(crate) fn short_name(principal: &str) -> Result<&str> {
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
