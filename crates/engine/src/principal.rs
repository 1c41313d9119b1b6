//! Who is asking, for whom, and how we know. Every front end makes one of these, and the rules go by it.

use std::net::IpAddr;

use warpline_core::{Rejected, User};

use crate::error::Result;
use crate::{AuditEntry, Engine, own_account};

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
    pub user: User,
    /// Who is really calling, if they act for `user`. The proof is then theirs.
    pub real_user: Option<String>,
    pub proof: Proof,
    /// Whether `user` administers the cluster.
    pub admin: bool,
}

impl Principal {
    /// The user whose rights the engine must check; an administrator has them all.
    pub fn by(&self) -> Option<User> {
        (!self.admin).then(|| self.user.clone())
    }

    pub fn is_proven(&self) -> bool {
        match self.proof {
            Proof::Token { .. } => true,
            Proof::Claim | Proof::Doubtful => false,
        }
    }

    /// The refusal of `action`, which completes "may not".
    pub fn denied(&self, action: impl Into<String>) -> Rejected {
        Rejected::Denied { user: self.user.name.clone(), action: action.into() }
    }
}

impl Engine {
    /// A `real_user` must have passed [`check_proxy`](Self::check_proxy), or hold an administrator's token.
    pub fn principal(&self, user: User, real_user: Option<String>, proof: Proof) -> Principal {
        let is_listed = self.config().server.admins.allows(&user);
        let admin = match proof {
            Proof::Token { admin } => is_listed || (admin && real_user.is_none()),
            // As on Hadoop, the manager's own account needs no place in the list.
            Proof::Claim => is_listed || user.name == own_account(),
            Proof::Doubtful => false,
        };
        Principal { user, real_user, proof, admin }
    }

    /// Passes if the configuration lets `real_user`, calling `from` there, act for `name`. A refusal is audited.
    pub async fn check_proxy(&self, real_user: &str, name: &str, from: IpAddr) -> Result<()> {
        let (config, from) = (self.config(), from.to_canonical());
        let rule = config.hadoop.as_ref().and_then(|hadoop| hadoop.proxy_users.get(real_user));
        let action = match rule {
            Some(rule) if rule.users.allows(&self.user(name).await) => {
                let mut is_there = rule.networks.iter().any(|network| network.contains(&from));
                for host in &rule.hosts {
                    is_there = is_there || self.addresses_of(host).await.contains(&from);
                }
                if is_there {
                    return Ok(());
                }
                format!("act as {name:?} from {from}; see hadoop.proxyuser.{real_user}.hosts")
            }
            Some(_) | None => format!("act as {name:?}; see hadoop.proxyuser.{real_user}.users"),
        };
        let mut entry = AuditEntry::new(name, "act for another user");
        (entry.real_user, entry.from) = (Some(real_user.into()), Some(from));
        entry.refused = Some("not a proxy user of theirs from there".into());
        self.audit(entry).await;
        Err(Rejected::Denied { user: real_user.into(), action }.into())
    }
}
