//! Who may connect, and who they are: tower layers, and the [`Caller`] that handlers receive.

mod audit;
mod identity;
mod issued;
mod perimeter;
mod token;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use warpline_core::{AppId, User};

use crate::error::ApiError;
use crate::shared::Shared;
pub(crate) use audit::{Target, audit};
use identity::Identity;
pub(crate) use identity::{Credentials, checked_name, identify};
pub(crate) use perimeter::{Perimeter, guard};
pub(crate) use token::Token;

/// Whoever sent the request.
pub(crate) struct Caller {
    pub(crate) user: User,
    pub(crate) admin: bool,
    /// The request may come from a page of another site, so it is shown only what everybody is.
    suspect: bool,
}

impl Caller {
    /// The user whose rights the engine must check; an administrator has them all.
    pub(crate) fn by(&self) -> Option<User> {
        (!self.admin).then(|| self.user.clone())
    }

    pub(crate) fn require_admin(&self) -> Result<(), ApiError> {
        self.require(self.admin, || "administer the cluster".into())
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
        if self.suspect {
            return Err(ApiError::forbidden(
                "this is shown only under a host name in server.allowed_hosts",
            ));
        }
        if !allowed {
            return Err(ApiError::forbidden(format!(
                "user {:?} may not {}",
                self.user.name,
                action()
            )));
        }
        Ok(())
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
        let admin = identity.admin || shared.engine.config().server.admins.allows(&user);
        Ok(Self { user, admin: admin && !identity.suspect, suspect: identity.suspect })
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    // A value that is not text is still present, and must match nothing.
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
