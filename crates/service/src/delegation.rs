//! Delegation tokens: who may get, renew and cancel ours, and what becomes of those that applications bring.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use warpline_core::{AppId, Millis};
use warpline_metrics::RenewalFigures;

use crate::principal::short_name;
use crate::{Active, Caller, ErrorKind, LaunchSpec, Principal, Proof, Result};

#[derive(Clone, Default)]
pub struct Delegation {
    /// The whole token, as Hadoop spells it in a URL.
    pub text: String,
    /// The name before Kerberos's rules.
    pub owner: String,
    /// Each is empty if there is none.
    pub renewer: String,
    pub real_user: String,
    pub sequence: i32,
    pub expires: Millis,
    pub max_date: Millis,
}

/// Makes and keeps our tokens. Under Kerberos, [attach](Active::attach) it as an `Arc<dyn DelegationStore>`.
pub trait DelegationStore: Send + Sync {
    /// Unless it is forged, cancelled or expired.
    fn find(&self, text: &str) -> Result<Delegation>;

    fn issue(
        &self,
        owner: String,
        renewer: String,
        real_user: String,
    ) -> BoxFuture<'_, Result<Delegation>>;

    /// Returns its new expiry.
    fn renew(&self, sequence: i32) -> BoxFuture<'_, Result<Millis>>;

    fn cancel(&self, sequence: i32) -> BoxFuture<'_, Result<()>>;
}

/// Keeps applications' tokens alive. It is attached likewise.
pub trait AppTokens: Send + Sync {
    /// Renews those of a submission, which is refused if that fails.
    fn try_out<'a>(
        &'a self,
        id: AppId,
        user: &'a str,
        launch: &'a LaunchSpec,
    ) -> BoxFuture<'a, Result<()>>;

    /// For an application's diagnostics.
    fn note(&self, app: AppId) -> Option<String>;

    fn figures(&self) -> RenewalFigures;
}

impl Active {
    pub(crate) fn app_tokens(&self) -> Option<Arc<dyn AppTokens>> {
        self.part()
    }

    fn delegations(&self) -> Result<Arc<dyn DelegationStore>> {
        let cause = "delegation tokens need Kerberos, which this server does not use";
        self.part().ok_or_else(|| ErrorKind::Forbidden.because(cause))
    }

    pub fn find_delegation(&self, text: &str) -> Result<Delegation> {
        self.delegations()?.find(text)
    }

    /// Whom a token names. Whoever got it for another user was checked then.
    pub fn delegated(&self, token: &Delegation, from: IpAddr) -> Result<Principal> {
        let config = self.config();
        let mut who = Principal::of_realm(&config, &token.owner, Proof::Delegation, from)?;
        let real_user = Some(&token.real_user).filter(|it| !it.is_empty() && **it != token.owner);
        who.real_user = real_user.map(|name| short_name(&config, name)).transpose()?;
        who.token = Some(format!("delegation {}", token.sequence));
        Ok(who)
    }
}

impl Caller {
    /// A token must not be able to prolong itself.
    pub fn require_ticket(&self) -> Result<()> {
        self.with_ticket().map(drop)
    }

    fn with_ticket(&self) -> Result<Arc<dyn DelegationStore>> {
        let store = self.delegations()?;
        match self.proof {
            Proof::Ticket => Ok(store),
            _ => Err(self.denied(
                "get, renew or cancel a delegation token without a Kerberos ticket".into(),
            )),
        }
    }

    pub async fn issue_delegation(&self, renewer: &str) -> Result<Delegation> {
        let store = self.with_ticket()?;
        let renewer = match renewer.trim() {
            "" => String::new(),
            name => short_name(&self.config(), name)?,
        };
        store
            .issue(self.full_name.clone(), renewer, self.real_user.clone().unwrap_or_default())
            .await
    }

    pub async fn renew_delegation(&self, text: &str) -> Result<Millis> {
        let store = self.with_ticket()?;
        let token = store.find(text)?;
        if !self.renews(&token) {
            return Err(self.denied(format!("renew a token whose renewer is {:?}", token.renewer)));
        }
        store.renew(token.sequence).await
    }

    pub async fn cancel_delegation(&self, text: &str) -> Result<()> {
        let store = self.with_ticket()?;
        let token = store.find(text)?;
        if token.owner != self.full_name && !self.renews(&token) {
            return Err(self.denied("cancel a token that they neither own nor renew".into()));
        }
        store.cancel(token.sequence).await
    }

    fn renews(&self, token: &Delegation) -> bool {
        let is_server = self.gate().login().is_some_and(|own| own.principal == self.full_name);
        !token.renewer.is_empty() && (token.renewer == self.user.name || is_server)
    }
}
