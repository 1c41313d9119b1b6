//! Why a command was refused. A refused command changes nothing.

use crate::{AppId, AttemptId, ContainerId};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejected {
    #[error("invalid {field}: {cause}")]
    Invalid { field: &'static str, cause: String },
    #[error("there is no application {0}")]
    UnknownApp(AppId),
    #[error("{0} has already been submitted")]
    DuplicateApp(AppId),
    #[error("{0} has already ended")]
    AppEnded(AppId),
    #[error("{0} is not the current attempt of a live application with a master")]
    UnknownAttempt(AttemptId),
    #[error("there is no live container {0}")]
    UnknownContainer(ContainerId),
    #[error("there is no registered node {0:?}")]
    UnknownNode(String),
    #[error("there is no queue {name:?}; queues that take applications: {known}")]
    UnknownQueue { name: String, known: String },
    #[error("several queues are called {0:?}; give the full name")]
    AmbiguousQueue(String),
    #[error("{0} is a parent queue; name one of the queues under it")]
    NotALeaf(String),
    #[error("queue {0} is stopped and takes no new applications")]
    QueueStopped(String),
    #[error("no placement rule accepts the application: {0}")]
    Unplaced(String),
    #[error("user {user:?} may not {action}")]
    Denied { user: String, action: String },
    #[error("a container of {asked} was asked for, but {bound} is {maximum}")]
    TooLarge { asked: String, maximum: String, bound: &'static str },
    #[error("label {label:?} {cause}")]
    BadLabel { label: String, cause: String },
    /// A limit on counts, or a move past a queue's maximum. The text gives the numbers and the setting.
    #[error("{0}")]
    OverLimit(String),
    #[error("the master of {0} has not registered; register, then send every ask again")]
    NotRegistered(AttemptId),
    #[error("the master of {0} has already registered")]
    AlreadyRegistered(AttemptId),
    #[error("response id {got} is out of step; expected {expected}")]
    OutOfStep { expected: i32, got: i32 },
}

impl Rejected {
    pub fn invalid(field: &'static str, cause: impl Into<String>) -> Self {
        Self::Invalid { field, cause: cause.into() }
    }
}
