//! Why a call was refused. A refused call changes no plan.

use std::fmt;
use std::sync::Arc;

use warpline_core::{Dialect, Millis, ResourceTypes, Resources, Setting, Span, moment};

use crate::{Interval, ReservationId};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("invalid {field}: {cause}")]
    Invalid { field: &'static str, cause: String },
    #[error("{name:?} is not a reservable queue; {}", choices(known))]
    NotReservable { name: String, known: Vec<Arc<str>> },
    #[error("there is no reservation {0}")]
    Unknown(ReservationId),
    #[error("{0} is already booked with another definition; update it, or take a new id")]
    Duplicate(ReservationId),
    #[error("user {user:?} may not {action}")]
    Denied { user: String, action: String },
    /// An application named a booking that has ended or was dropped.
    #[error("{id} {why}")]
    Over { id: ReservationId, why: String },
    /// A stated limit, or a stopped queue.
    #[error("{0}")]
    OverLimit(String),
    #[error(
        "the nodes are still reporting after a restart, so the plan's size is not known; try again in a moment"
    )]
    Recovering,
    #[error("{0}")]
    NoRoom(Box<NoRoom>),
}

impl Refused {
    pub fn invalid(field: &'static str, cause: impl Into<String>) -> Self {
        Self::Invalid { field, cause: cause.into() }
    }
}

fn choices(known: &[Arc<str>]) -> String {
    match known {
        [] => "the configuration makes no queue reservable".into(),
        _ => format!("these are: {}", known[..known.len().min(20)].join(", ")),
    }
}

/// A sound request that does not fit.
#[derive(Clone, Debug, PartialEq)]
pub struct NoRoom {
    pub queue: Arc<str>,
    pub limit: Limit,
    /// The size of that limit.
    pub allowed: Resources,
    /// `None` if it was too much work to find.
    pub shortfall: Option<Shortfall>,
    /// Where the request would land at the earliest if it had no deadline. Asking for this window succeeds.
    pub earliest: Option<Interval>,
    /// The most of the plan that work which cannot be preempted may hold within the request's window.
    pub unpreemptable: Resources,
    pub types: Arc<ResourceTypes>,
    pub(crate) dialect: Dialect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Plan,
    UserMax,
    /// The user's average over a window of this length.
    UserAverage(Millis),
}

/// How much larger the limit would have to be for the request to fit in its window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub amount: Resources,
    /// The first moment at which it lacks.
    pub at: Millis,
}

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (queue, allowed) = (&self.queue, self.types.describe(&self.allowed));
        f.write_str("the request does not fit: ")?;
        match self.limit {
            Limit::Plan => write!(
                f,
                "the plan of {queue} has {allowed}, the queue's due when all are busy (set by {})",
                Setting::QueueShare.key(self.dialect)
            )?,
            Limit::UserMax => write!(
                f,
                "one user may hold {allowed} of {queue} at a time (user_max, instantaneous-max-capacity)"
            )?,
            Limit::UserAverage(window) => write!(
                f,
                "one user may hold {allowed} of {queue} on average over {} (user_average, average-capacity)",
                Span(window).exact()
            )?,
        }
        if !self.unpreemptable.is_zero() {
            let (held, key) =
                (self.types.describe(&self.unpreemptable), Setting::Preemptable.key(self.dialect));
            write!(f, "; work that cannot be preempted holds {held} of the plan (set by {key})")?;
        }
        if let Some(Shortfall { amount, at }) = &self.shortfall {
            write!(f, "; the shortfall is {} at {}", self.types.describe(amount), moment(*at))?;
        }
        match &self.earliest {
            Some(fits) => {
                write!(
                    f,
                    "; the earliest start that fits is {}, ending {}",
                    moment(fits.start),
                    moment(fits.end)
                )
            }
            None => f.write_str("; no later start was found that fits"),
        }
    }
}
