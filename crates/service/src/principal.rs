//! Who is asking, for whom, and how we know. Every front end makes one of these, and the rules go by it.

use std::net::IpAddr;

use ipnet::IpNet;
use warpline_core::Rejected;

use crate::{Active, AuditEntry, ErrorKind, Result};

/// How a caller's name is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// By a token, which may be an administrator's.
    Token { admin: bool },
    /// By the caller's word, as in Hadoop's simple authentication.
    Claim,
    /// By the word of a browser that another site may be driving. It earns no rights.
    Doubtful,
}

#[derive(Clone, Debug)]
pub struct Principal {
    /// Whose rights count, and who owns what is submitted.
    pub name: String,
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

impl Principal {
    pub fn new(name: &str, proof: Proof, from: IpAddr) -> Self {
        let (name, from) = (name.into(), from.to_canonical());
        Self { name, groups: None, proof, token: None, from, real_user: None }
    }

    /// With that user's rights alone, if the configuration allows it from there. An administrator's
    /// token may act for anybody. A refusal is audited.
    pub async fn acting_for(self, name: &str, active: &Active) -> Result<Self> {
        let (config, real_user, from) = (active.config(), self.name.clone(), self.from);
        let acting = Self { name: name.into(), groups: None, real_user: Some(self.name), ..self };
        let rule = config.hadoop.as_ref().and_then(|hadoop| hadoop.proxy_users.get(&real_user));
        let action = match rule {
            _ if acting.proof == (Proof::Token { admin: true }) => return Ok(acting),
            Some(rule) if rule.users.allows(&active.user(name).await) => {
                let mut is_there = rule.networks.iter().any(|network| network.contains(&from));
                for host in &rule.hosts {
                    is_there = is_there || active.engine.addresses_of(host).await.contains(&from);
                }
                if is_there {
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
