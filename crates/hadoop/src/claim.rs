//! Who is calling the client or the admin port.

use std::net::IpAddr;

use warpline_config::{Config, Service};
use warpline_service::{Active, AuditEntry, Principal, Proof};

use crate::error::{Exception, RemoteError, Result};
use crate::rpc::Identity;

const MAX_NAME_BYTES: usize = 256;

/// As on Hadoop, the right to act for another is checked once for a connection.
pub(crate) async fn principal(
    active: &Active,
    peer: IpAddr,
    identity: Identity,
) -> Result<Principal> {
    match caller(&active.config(), peer, identity)? {
        (caller, None) => Ok(caller),
        (caller, Some(name)) => caller.acting_for(&name, active).await.map_err(unauthorized),
    }
}

/// The same, if the service's list has them.
pub(crate) async fn admitted(
    active: &Active,
    service: Service,
    peer: IpAddr,
    identity: Identity,
) -> Result<Principal> {
    let who = principal(active, peer, identity).await?;
    active.gate().admit(service, &who).await.map_err(unauthorized)?;
    Ok(who)
}

/// Who is really calling, and for whom they ask to act.
pub(crate) fn caller(
    config: &Config,
    peer: IpAddr,
    identity: Identity,
) -> Result<(Principal, Option<String>)> {
    match identity {
        Identity::Claimed(claim) => {
            let name = short_name(&claim.effective_user)?;
            let caller = claim.real_user.as_deref().map_or(Ok(name), short_name)?;
            Ok((
                Principal::new(caller, Proof::Claim, peer),
                claim.real_user.as_ref().map(|_| name.into()),
            ))
        }
        Identity::Ticket { principal, acts_for } => {
            let caller = Principal::of_realm(config, &principal, Proof::Ticket, peer);
            Ok((caller.map_err(|cause| Exception::AccessControl.because(cause))?, acts_for))
        }
        Identity::Token(_) => Err(Exception::AccessControl.because("this port takes no tokens")),
    }
}

pub(crate) fn unauthorized(refusal: warpline_service::Error) -> RemoteError {
    Exception::Authorization.because(refusal)
}

pub(crate) fn not_admin(name: &str) -> RemoteError {
    Exception::AccessControl.because(format!("user {name:?} is not in yarn.admin.acl"))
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
