//! Who is asking, for whom, and how we know. Every front end makes one of these, and the rules go by it.

use std::net::IpAddr;

use ipnet::IpNet;
use warpline_config::Config;
use warpline_core::Rejected;

use crate::{Active, AuditEntry, ErrorKind, Result};

const MAX_NAME_BYTES: usize = 256;

/// How a caller's name is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// By a token, which may be an administrator's.
    Token { admin: bool },
    /// By a Kerberos ticket.
    Ticket,
    /// By a delegation token, which was got with one.
    Delegation,
    /// By the caller's word, as in Hadoop's simple authentication.
    Claim,
    /// By the word of a browser that another site may be driving. It earns no rights.
    Doubtful,
}

#[derive(Clone, Debug)]
pub struct Principal {
    /// Whose rights count, and who owns what is submitted.
    pub name: String,
    /// The same before Kerberos's name rules.
    pub full_name: String,
    /// Those that a token names, in place of a look-up.
    pub groups: Option<Vec<String>>,
    pub proof: Proof,
    /// The id of the token that was shown.
    pub token: Option<String>,
    pub from: IpAddr,
    /// Who is really calling, if they act for `name`. The proof is then theirs.
    pub(crate) real_user: Option<String>,
}

/// Whether a peer may connect at all: from loopback, or from one of `networks`.
pub fn check_peer(networks: &[IpNet], peer: IpAddr) -> Result<()> {
    let peer = peer.to_canonical();
    if peer.is_loopback() || networks.iter().any(|network| network.contains(&peer)) {
        return Ok(());
    }
    Err(ErrorKind::Forbidden.because(format!("{peer} is in no network named by --trust-network")))
}

pub(crate) fn short_name(config: &Config, principal: &str) -> Result<String> {
    let short = config.security().name_rules.short_name(principal);
    let name = short.map_err(|cause| ErrorKind::Forbidden.because(cause))?.name;
    // Nodes name a folder after it.
    if name.len() > MAX_NAME_BYTES
        || name.split('/').any(|part| matches!(part.trim(), "" | "." | ".."))
    {
        return Err(ErrorKind::Forbidden.because(format!("{name:.100} cannot be a user's name")));
    }
    Ok(name)
}

impl Principal {
    pub fn new(name: &str, proof: Proof, from: IpAddr) -> Self {
        let (name, full_name, from) = (name.into(), name.into(), from.to_canonical());
        Self { name, full_name, groups: None, proof, token: None, from, real_user: None }
    }

    /// Under the name that the rules give a Kerberos principal.
    pub fn of_realm(config: &Config, principal: &str, proof: Proof, from: IpAddr) -> Result<Self> {
        let name = short_name(config, principal)?;
        Ok(Self { full_name: principal.into(), ..Self::new(&name, proof, from) })
    }

    /// With that user's rights alone, if the configuration allows it from there. An administrator's
    /// token may act for anybody. A refusal is audited.
    pub async fn acting_for(self, name: &str, active: &Active) -> Result<Self> {
        let (config, real_user, from) = (active.config(), self.name.clone(), self.from);
        let full_name = name.to_owned();
        let name = &match self.proof {
            Proof::Ticket => short_name(&config, name)?,
            _ => full_name.clone(),
        };
        let acting =
            Self { name: name.into(), full_name, groups: None, real_user: Some(self.name), ..self };
        let rule = config.hadoop.as_ref().and_then(|hadoop| hadoop.proxy_users.get(&real_user));
        let action = match rule {
            _ if acting.proof == (Proof::Token { admin: true }) => return Ok(acting),
            _ if acting.proof == Proof::Delegation => format!("act as {name:?} without a ticket"),
            Some(rule) if rule.users.allows(&active.user(name).await) => {
                if active.gate().is_among(&rule.hosts, from).await {
                    return Ok(acting);
                }
                format!("act as {name:?} from {from}; see hadoop.proxyuser.{real_user}.hosts")
            }
            Some(_) | None => format!("act as {name:?}; see hadoop.proxyuser.{real_user}.users"),
        };
        let refused = Some("not a proxy user of theirs from there".into());
        active
            .audit_log
            .record(AuditEntry { refused, ..acting.asked("act for another user") })
            .await;
        Err(Rejected::Denied { user: real_user, action }.into())
    }

    /// What the audit log says of a change that they asked for, short of its target and outcome.
    pub fn asked(&self, action: impl Into<String>) -> AuditEntry {
        let Self { name, real_user, token, from, .. } = self.clone();
        AuditEntry {
            user: name,
            real_user,
            token,
            from: Some(from),
            action: action.into(),
            ..AuditEntry::default()
        }
    }
}
