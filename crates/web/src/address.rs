//! A page's address, which holds all of its state: filters, order and place in each list.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use warpline_http::{ApiError, Result};

#[derive(Clone)]
pub(crate) struct Address {
    path: String,
    /// None has an empty value.
    parameters: Vec<(String, String)>,
}

impl Address {
    pub(crate) fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), parameters: Vec::new() }
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn parameters(&self) -> &[(String, String)] {
        &self.parameters
    }

    /// Empty if it is not given.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.parameters.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let wrong = |_| ApiError::invalid(format!("{name} must be a whole number within range"));
        Some(self.get(name).trim())
            .filter(|text| !text.is_empty())
            .map(str::parse)
            .transpose()
            .map_err(wrong)
    }

    /// An empty value takes the parameter out.
    pub(crate) fn with(&self, name: &str, value: impl Display) -> Self {
        let (mut changed, value) = (self.clone(), value.to_string());
        changed.parameters.retain(|(known, _)| known != name);
        changed.parameters.extend((!value.is_empty()).then(|| (name.into(), value)));
        changed
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = serde_urlencoded::to_string(&self.parameters).map_err(|_| fmt::Error)?;
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

impl<S: Sync> FromRequestParts<S> for Address {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let query = parts.uri.query().unwrap_or_default();
        let mut parameters: Vec<(String, String)> =
            serde_urlencoded::from_str(query).unwrap_or_default();
        parameters.retain(|(_, value)| !value.is_empty());
        Ok(Self { path: parts.uri.path().into(), parameters })
    }
}

/// `path` with those of the parameters that have a value.
pub(crate) fn link(path: &str, parameters: &[(&str, &str)]) -> String {
    parameters
        .iter()
        .fold(Address::new(path), |address, (name, value)| address.with(name, value))
        .to_string()
}
