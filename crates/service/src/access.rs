//! What a caller may do. No check holds up the scheduler: an owner's or an administrator's does not reach it at all.

use std::ops::Deref;
use std::sync::Arc;

use warpline_config::Service;
use warpline_core::{Acl, AppId, QueueView, Rejected, Snapshot, User};
use warpline_engine::Submitted;

use crate::{Active, AppDetail, Error, ErrorKind, Principal, Proof, Result, own_account};

const NEEDS_TOKEN: &str = "do this without an administrator's token";

/// A principal with their rights of this moment, in one active life.
#[derive(Clone)]
pub struct Caller {
    pub user: User,
    pub proof: Proof,
    /// Whether `user` administers the cluster.
    pub admin: bool,
    /// Why the administrators' service list keeps them from doing so, if it does.
    kept_out: Option<String>,
    /// The name before Kerberos's rules, and whoever acts for them.
    pub(crate) full_name: String,
    pub(crate) real_user: Option<String>,
    active: Arc<Active>,
}

impl Deref for Caller {
    type Target = Arc<Active>;

    fn deref(&self) -> &Arc<Active> {
        &self.active
    }
}

/// What may be done with an application. Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Right {
    None,
    View,
    Modify,
}

impl Right {
    /// As its owner, or by its own access lists.
    pub(crate) fn by_submission(app: &Submitted, user: &User) -> Self {
        let names = |list: &Option<String>| {
            list.as_ref().is_some_and(|list| Acl::from_hadoop(list).allows(user))
        };
        if app.spec.user.name == user.name || names(&app.launch.modify_acl) {
            Self::Modify
        } else if names(&app.launch.view_acl) {
            Self::View
        } else {
            Self::None
        }
    }
}

impl Active {
    /// For each call, since groups and administrators change while a connection lasts.
    pub async fn caller(self: &Arc<Self>, who: &Principal) -> Caller {
        let user = match &who.groups {
            Some(groups) => User::new(&who.name).with_groups(groups.clone()),
            None => self.user(&who.name).await,
        };
        let is_listed = self.config().server.admins.allows(&user);
        let admin = match who.proof {
            Proof::Token { admin } => is_listed || (admin && who.real_user.is_none()),
            // As on Hadoop, the manager's own account needs no place in the list.
            Proof::Claim => is_listed || user.name == own_account(),
            Proof::Ticket | Proof::Delegation => is_listed || self.gate().is_own(&user.name),
            Proof::Doubtful => false,
        };
        let gate = self.gate();
        let kept_out = if admin { gate.admit(Service::Admin, who).await.err() } else { None };
        let (kept_out, full_name, real_user) =
            (kept_out.map(|it| it.to_string()), who.full_name.clone(), who.real_user.clone());
        Caller {
            user,
            proof: who.proof,
            admin,
            kept_out,
            full_name,
            real_user,
            active: Arc::clone(self),
        }
    }

    /// Whether the user may submit to the queue, and whether they may administer it.
    pub fn queue_rights(
        &self,
        snapshot: &Snapshot,
        queue: &QueueView,
        user: &User,
    ) -> (bool, bool) {
        self.config()
            .cluster
            .settings
            .rights(snapshot.lineage(queue).map(|queue| &*queue.spec), user)
    }
}

impl Caller {
    pub fn is_proven(&self) -> bool {
        match self.proof {
            Proof::Token { .. } | Proof::Ticket | Proof::Delegation => true,
            Proof::Claim | Proof::Doubtful => false,
        }
    }

    pub(crate) fn is_from_realm(&self) -> bool {
        matches!(self.proof, Proof::Ticket | Proof::Delegation)
    }

    pub fn require_admin(&self) -> Result<()> {
        self.require(self.admin, || "administer the cluster".into())?;
        self.kept_out.as_ref().map_or(Ok(()), |cause| Err(ErrorKind::Forbidden.because(cause)))
    }

    /// For what would turn a claimed name into a proven one, or hand it everybody's secrets.
    pub fn require_proven_admin(&self) -> Result<()> {
        self.require_admin_of_secrets()?;
        self.require(self.is_proven(), || NEEDS_TOKEN.into())
    }

    /// Under Kerberos that takes a token: everybody is an administrator by Hadoop's default, and
    /// there that never gave them what other users submit.
    pub fn require_admin_of_secrets(&self) -> Result<()> {
        self.require_admin()?;
        self.require(!self.is_from_realm(), || NEEDS_TOKEN.into())
    }

    /// `server.rest_submissions = false` closes YARN's route to all, and ours to those without a token.
    pub fn require_rest_submissions(&self, token_will_do: bool) -> Result<()> {
        let is_open = self.config().server.rest_submissions || (token_will_do && self.is_proven());
        self.require(is_open, || {
            "submit over REST, which yarn.webapp.enable-rest-app-submissions turns off".into()
        })
    }

    /// For what is private to an application, such as its logs.
    pub async fn require_view(&self, id: AppId) -> Result<()> {
        self.require_right(id, Right::View, |_| format!("look into {id}")).await
    }

    pub async fn require_modify(&self, id: AppId) -> Result<()> {
        self.require_right(id, Right::Modify, |owner| {
            format!("change {id}, which belongs to {owner}")
        })
        .await
    }

    /// Under Kerberos only the owner speaks for a master, since by Hadoop's default everybody may kill it.
    pub async fn require_master_of(&self, id: AppId) -> Result<()> {
        self.require_modify(id).await?;
        if !self.is_from_realm() {
            return Ok(());
        }
        let app = self.app(id).await?;
        let owner = &app.view.record.spec.user.name;
        self.require(*owner == self.user.name, || {
            format!("be the master of {id}, which belongs to {owner}")
        })
    }

    async fn require_right(
        &self,
        id: AppId,
        right: Right,
        action: impl FnOnce(&str) -> String,
    ) -> Result<()> {
        let is_plain = |app| self.manages_all() || Right::by_submission(&app, &self.user) >= right;
        if self.admin || self.engine.submitted(id).is_some_and(is_plain) {
            return self.require(true, String::new);
        }
        let app = self.app(id).await?;
        self.require(self.has_right(&app, right).await?, || action(&app.view.record.spec.user.name))
    }

    pub(crate) async fn has_right(&self, app: &AppDetail, right: Right) -> Result<bool> {
        if self.manages_all() || Right::by_submission(&app.submitted(), &self.user) >= right {
            return Ok(true);
        }
        let queues = self.recent_queues(&app.view.record.queue).await?;
        let administers = |queue| self.queue_rights(&queues.snapshot, queue, &self.user).1;
        Ok(queues.get(&app.view.record.queue).is_some_and(administers))
    }

    /// Whether they have every right to every application.
    pub(crate) fn manages_all(&self) -> bool {
        let settings = &self.config().cluster.settings;
        self.admin
            || !settings.acls_enabled
            || settings.admin_acl.as_ref().is_some_and(|acl| acl.allows(&self.user))
    }

    fn require(&self, allowed: bool, action: impl FnOnce() -> String) -> Result<()> {
        if self.proof == Proof::Doubtful {
            return Err(ErrorKind::Forbidden
                .because("this is shown only under a host name in server.allowed_hosts"));
        }
        if allowed { Ok(()) } else { Err(self.denied(action())) }
    }

    /// The refusal of `action`, which completes "may not".
    pub(crate) fn denied(&self, action: String) -> Error {
        Rejected::Denied { user: self.user.name.clone(), action }.into()
    }
}
