//! Who may connect, and who they are: tower layers, and the [`Caller`] that handlers receive.

mod audit;
mod identity;
mod issued;
mod perimeter;
mod sessions;
mod token;

use std::ops::Deref;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use warpline_core::{AppId, AppView, User};
use warpline_engine::{AppDetail, Principal, Proof, Seen, Viewer};

use crate::error::ApiError;
use crate::shared::Shared;
pub(crate) use audit::{Target, audit};
use identity::Identity;
pub(crate) use identity::{Credentials, believes_names, checked_name, identify};
pub(crate) use perimeter::{Perimeter, guard};
pub(crate) use sessions::SESSION_LIFE;
pub(crate) use token::Token;

/// Whoever sent the request.
pub(crate) struct Caller(Principal);

impl Deref for Caller {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.0
    }
}

impl Caller {
    pub(crate) fn require_admin(&self) -> Result<(), ApiError> {
        self.require(self.admin, || "administer the cluster".into())
    }

    /// For what would turn a claimed name into a proven one, or hand it everybody's secrets.
    pub(crate) fn require_proven_admin(&self) -> Result<(), ApiError> {
        self.require_admin()?;
        self.require(self.is_proven(), || "do this without an administrator's token".into())
    }

    /// `server.rest_submissions = false` closes YARN's route to all, and ours to those without a token.
    pub(crate) fn require_submissions(
        &self,
        shared: &Shared,
        token_will_do: bool,
    ) -> Result<(), ApiError> {
        let is_open =
            shared.engine.config().server.rest_submissions || (token_will_do && self.is_proven());
        self.require(is_open, || {
            "submit over REST, which yarn.webapp.enable-rest-app-submissions turns off".into()
        })
    }

    /// What listings are made from.
    pub(crate) async fn viewer(&self, shared: &Shared) -> Result<Viewer, ApiError> {
        Ok(shared.engine.viewer(self).await?)
    }

    /// An application, or its outline. YARN's routes tell that much to whoever has the id.
    pub(crate) async fn app(&self, shared: &Shared, id: AppId) -> Result<AppView, ApiError> {
        Ok(shared.engine.see(self, id).await?.app.view)
    }

    /// The same, but only if the caller's listings have it.
    pub(crate) async fn listed_app(
        &self,
        shared: &Shared,
        id: AppId,
    ) -> Result<AppDetail, ApiError> {
        let Seen { app, is_listed, .. } = shared.engine.see(self, id).await?;
        if is_listed { Ok(app) } else { Err(self.denied(format!("look into {id}")).into()) }
    }

    /// An application that the caller may look into.
    pub(crate) async fn viewable_app(
        &self,
        shared: &Shared,
        id: AppId,
    ) -> Result<AppView, ApiError> {
        let Seen { app, may_view, .. } = shared.engine.see(self, id).await?;
        if may_view { Ok(app.view) } else { Err(self.denied(format!("look into {id}")).into()) }
    }

    /// For what is private to an application, such as its logs.
    pub(crate) async fn require_view(&self, shared: &Shared, app: AppId) -> Result<(), ApiError> {
        let allowed = self.admin || shared.engine.access(app, self.user.clone()).await?.view;
        self.require(allowed, || format!("look into {app}"))
    }

    pub(crate) async fn require_modify(&self, shared: &Shared, app: AppId) -> Result<(), ApiError> {
        let allowed = self.admin || shared.engine.access(app, self.user.clone()).await?.modify;
        self.require(allowed, || format!("act for {app}"))
    }

    fn require(&self, allowed: bool, action: impl FnOnce() -> String) -> Result<(), ApiError> {
        if self.proof == Proof::Doubtful {
            return Err(ApiError::forbidden(
                "this is shown only under a host name in server.allowed_hosts",
            ));
        }
        if allowed { Ok(()) } else { Err(self.denied(action()).into()) }
    }
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, shared: &Shared) -> Result<Self, ApiError> {
        let identity = parts.extensions.get::<Identity>();
        let identity = identity.ok_or_else(|| {
            ApiError::internal("this route is outside the layer that names users")
        })?;
        let user = match &identity.groups {
            Some(groups) => User::new(&identity.name).with_groups(groups.clone()),
            None => shared.engine.user(&identity.name).await,
        };
        Ok(Self(shared.engine.principal(user, identity.real_user.clone(), identity.proof)))
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    // A value that is not text is still present, and must match nothing.
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
