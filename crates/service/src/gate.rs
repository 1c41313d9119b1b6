//! Who may use a service at all. A standby asks this too, so it needs no engine.

use std::net::IpAddr;
use std::sync::Arc;

use warpline_config::{Config, HostList, Service};
use warpline_core::{Acl, User};
use warpline_engine::Lookups;
use warpline_kerberos::{Login, Name, with_host};

use crate::principal::short_name;
use crate::{Active, ErrorKind, Principal, Proof, Result, own_account};

pub struct Gate<'a> {
    pub config: Arc<Config>,
    pub(crate) lookups: &'a Lookups,
}

impl Active {
    pub fn gate(&self) -> Gate<'_> {
        Gate { config: self.config(), lookups: self.engine.lookups() }
    }
}

impl<'a> Gate<'a> {
    /// The server's own principal, under Kerberos.
    pub fn login(&self) -> Option<&'a Login> {
        self.lookups.login(&self.config)
    }

    /// Whether the rules give the server's own principal this name.
    pub(crate) fn is_own(&self, name: &str) -> bool {
        self.login()
            .is_some_and(|own| short_name(&self.config, &own.principal).is_ok_and(|it| it == name))
    }

    pub async fn is_admin(&self, who: &Principal) -> bool {
        let is_own = if who.proof == Proof::Claim {
            who.name == own_account()
        } else {
            self.is_own(&who.name)
        };
        is_own
            || self.config.server.admins.allows(&self.lookups.user(&self.config, &who.name).await)
    }

    /// By the service's list. An administrator's token passes, or a wrong list could not be mended.
    pub async fn admit(&self, service: Service, who: &Principal) -> Result<()> {
        let is_bound = who.proof != (Proof::Token { admin: true });
        let Some(list) = self.config.security().services.get(&service).filter(|_| is_bound) else {
            return Ok(());
        };
        let Principal { name, from, .. } = who;
        let user = match &who.groups {
            Some(groups) => User::new(name).with_groups(groups.clone()),
            None if !list.block.groups.is_empty() => {
                self.lookups.try_user(&self.config, name).await.map_err(|error| {
                    ErrorKind::Unavailable.because(format!(
                        "cannot tell whether {name} is in a blocked group: {error}"
                    ))
                })?
            }
            None if !list.allow.groups.is_empty() => self.lookups.user(&self.config, name).await,
            None => User::new(name),
        };
        let names = |acl: &Acl| {
            let real_user = who.real_user.as_deref();
            acl.allows(&user)
                || real_user.is_some()
                    && acl.users.iter().any(|it| it.strip_prefix('~') == real_user)
        };
        let key = if !names(&list.allow) {
            "acl"
        } else if names(&list.block) {
            "acl.blocked"
        } else if !self.is_among(&list.hosts, *from).await {
            "hosts"
        } else if self.is_among(&list.blocked_hosts, *from).await {
            "hosts.blocked"
        } else {
            return Ok(());
        };
        let (prefix, service) = (service.hadoop_prefix(), service.name());
        Err(ErrorKind::Forbidden.because(format!(
            "user {name:?} at {from} may not use the {service} service; see {prefix}.{key}"
        )))
    }

    /// Whoever registers is handed the keys that start any container as any user, so it must be a NodeManager.
    pub async fn admit_node(&self, principal: &str, from: IpAddr) -> Result<()> {
        let pattern = self.config.security().kerberos.as_ref().map_or("", |it| &it.node_principal);
        let own_realm = self.login().and_then(|own| Name::parse(&own.principal).ok()?.realm);
        let in_full = match own_realm {
            Some(realm) if !pattern.contains('@') => format!("{pattern}@{realm}"),
            _ => pattern.into(),
        };
        let host = Name::parse(principal).ok().and_then(|name| name.host).unwrap_or_default();
        let is_anywhere = in_full == principal;
        if with_host(&in_full, || host.into()) != principal {
            let cause = format!("{principal} is not yarn.nodemanager.principal, {pattern}");
            return Err(ErrorKind::Forbidden.because(cause));
        }
        if is_anywhere || self.is_at(host, from).await {
            return Ok(());
        }
        Err(ErrorKind::Forbidden
            .because(format!("{principal} calls from {from}, which is not {host}")))
    }

    /// By the name's addresses. An address's name is only its owner's word.
    pub async fn is_at(&self, host: &str, address: IpAddr) -> bool {
        self.lookups.resolves_to(host, address.to_canonical()).await
    }

    pub(crate) async fn is_among(&self, hosts: &HostList, from: IpAddr) -> bool {
        let mut is_there = hosts.networks.iter().any(|network| network.contains(&from));
        for host in &hosts.names {
            is_there = is_there || self.lookups.addresses_of(host).await.contains(&from);
        }
        is_there
    }
}
