//! Errors as Hadoop's clients expect them: the name of a Java class to throw, and a message.

use std::io;

use warpline_core::Rejected;
use warpline_service::Error;

pub(crate) type Result<T, E = RemoteError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RemoteError {
    pub(crate) kind: Exception,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    Yarn,
    Unsupported,
    AccessControl,
    Authorization,
    InvalidToken,
    AppNotFound,
    AttemptNotFound,
    ContainerNotFound,
    MasterNotRegistered,
    InvalidMasterRequest,
    InvalidResource,
    InvalidLabel,
    NoSuchMethod,
    NoSuchProtocol,
    Malformed,
    /// Has a client try the next member.
    Standby,
    Unhealthy,
    ServiceFailed,
    /// Clients do not retry a call that was refused, so the server waits and tries it again itself.
    Overloaded,
    /// Never sent: the connection is closed instead, which clients do retry.
    Stopping,
}

impl Exception {
    pub(crate) fn because(self, message: impl ToString) -> RemoteError {
        RemoteError { kind: self, message: message.to_string() }
    }

    pub(crate) fn class(self) -> String {
        let class = match self {
            Self::Yarn | Self::Overloaded | Self::Stopping => "yarn.exceptions.YarnException",
            Self::Unsupported => "yarn.exceptions.YARNFeatureNotEnabledException",
            Self::AccessControl => "security.AccessControlException",
            Self::Authorization => "security.authorize.AuthorizationException",
            Self::InvalidToken => "security.token.SecretManager$InvalidToken",
            Self::AppNotFound => "yarn.exceptions.ApplicationNotFoundException",
            Self::AttemptNotFound => "yarn.exceptions.ApplicationAttemptNotFoundException",
            Self::ContainerNotFound => "yarn.exceptions.ContainerNotFoundException",
            Self::MasterNotRegistered => "yarn.exceptions.ApplicationMasterNotRegisteredException",
            Self::InvalidMasterRequest => {
                "yarn.exceptions.InvalidApplicationMasterRequestException"
            }
            Self::InvalidResource => "yarn.exceptions.InvalidResourceRequestException",
            Self::InvalidLabel => "yarn.exceptions.InvalidLabelResourceRequestException",
            Self::NoSuchMethod => "ipc.RpcNoSuchMethodException",
            Self::NoSuchProtocol => "ipc.RpcNoSuchProtocolException",
            Self::Malformed => "ipc.RpcServerException",
            Self::Standby => "ipc.StandbyException",
            Self::Unhealthy => "ha.HealthCheckFailedException",
            Self::ServiceFailed => "ha.ServiceFailedException",
        };
        format!("org.apache.hadoop.{class}")
    }
}

pub(crate) fn unsupported(feature: &str) -> RemoteError {
    Exception::Unsupported.because(format!("Warpline does not support {feature}"))
}

pub(crate) fn no_such_method(method: &str) -> RemoteError {
    Exception::NoSuchMethod.because(format!("Warpline does not know the call {method:.100}"))
}

impl From<Rejected> for RemoteError {
    fn from(rejected: Rejected) -> Self {
        let kind = match &rejected {
            Rejected::UnknownApp(_) => Exception::AppNotFound,
            Rejected::UnknownAttempt(_) => Exception::AttemptNotFound,
            Rejected::UnknownContainer(_) => Exception::ContainerNotFound,
            Rejected::NotRegistered(_) => Exception::MasterNotRegistered,
            Rejected::AlreadyRegistered(_) | Rejected::OutOfStep { .. } => {
                Exception::InvalidMasterRequest
            }
            Rejected::TooLarge { .. } => Exception::InvalidResource,
            Rejected::BadLabel { .. } => Exception::InvalidLabel,
            _ => Exception::Yarn,
        };
        kind.because(rejected)
    }
}

impl From<Error> for RemoteError {
    fn from(error: Error) -> Self {
        match error {
            Error::Rejected(rejected) => rejected.into(),
            Error::NoSuchAttempt(_) => Exception::AttemptNotFound.because(error),
            Error::Overloaded => Exception::Overloaded.because(error),
            Error::Stopped => Exception::Stopping.because(error),
            _ => Exception::Yarn.because(error),
        }
    }
}

impl From<prost::DecodeError> for RemoteError {
    fn from(error: prost::DecodeError) -> Self {
        Exception::Malformed.because(error)
    }
}

/// What goes wrong on a connection itself.
impl From<io::Error> for RemoteError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Exception::AccessControl.because(error),
            _ => Exception::Malformed.because(error),
        }
    }
}
