//! When waiting applications are expected to start. [`Scheduler::forecast`] works it out.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{AppId, AppView, Blocked, Millis, NodeInfo, Scheduler, moment};

/// What changes the scheduler at set times from outside it: the reservations' plans.
pub trait Calendar {
    /// Applies what is due, and returns when something next is.
    fn follow(&mut self, scheduler: &mut Scheduler, now: Millis) -> Option<Millis>;
}

/// Nothing is booked.
impl Calendar for () {
    fn follow(&mut self, _: &mut Scheduler, _: Millis) -> Option<Millis> {
        None
    }
}

/// When an application gets its next container, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedStart {
    pub at: Millis,
    pub basis: Basis,
    pub node: Arc<NodeInfo>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Time limits, lifetimes and bookings alone. Work that ends early brings the start forward.
    Limits,
    /// Also how long finished runs took or when preemption will act, or too far ahead to try every loan.
    Estimate,
}

/// Why no start can be named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unforeseen {
    NoLimits,
    Never,
    TooFar,
    OnHold,
    /// It began to wait after the forecast was made.
    #[default]
    TooNew,
}

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub made: Millis,
    starts: FxHashMap<AppId, Option<ExpectedStart>>,
    /// For those that waited and have no start.
    rest: Unforeseen,
}

impl Forecast {
    pub(crate) fn new(
        made: Millis,
        starts: FxHashMap<AppId, Option<ExpectedStart>>,
        rest: Unforeseen,
    ) -> Self {
        Self { made, starts, rest }
    }

    pub fn start_of(&self, app: AppId) -> Result<ExpectedStart, Unforeseen> {
        self.starts.get(&app).ok_or(Unforeseen::TooNew)?.clone().ok_or(self.rest)
    }

    /// Gives the view of an application that waits its expected start.
    pub fn annotate(&self, app: &mut AppView) {
        app.expected = app.wait.as_ref().map(|wait| match wait.reason {
            Blocked::OnHold => Err(Unforeseen::OnHold),
            _ => self.start_of(app.record.id),
        });
    }
}

impl Basis {
    /// A stable name, for APIs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Limits => "limits",
            Self::Estimate => "estimate",
        }
    }
}

/// In UTC, to the second.
impl fmt::Display for ExpectedStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = moment(self.at.div_ceil(1000).saturating_mul(1000));
        match self.basis {
            Basis::Limits => write!(f, "Expected to start by {at}, going by time limits"),
            Basis::Estimate => write!(f, "Expected to start at about {at}"),
        }
    }
}

impl fmt::Display for Unforeseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoLimits => {
                "work that it waits for has no time limit, and no finished run to go by"
            }
            Self::Never => "it would not start even if everything else ended",
            Self::OnHold => "it is on hold",
            Self::TooFar => "too much is ahead of it to work out",
            Self::TooNew => "it has not been worked out yet",
        })
    }
}
