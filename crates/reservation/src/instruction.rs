//! What the plan follower wants of the core. Deciding may take time; applying an instruction does not.

use std::sync::Arc;

use warpline_core::QueueSpec;

use crate::ReservationId;

/// Instructions must be applied in the order in which they were made.
#[derive(Clone, Debug)]
pub struct Instruction {
    plan: Arc<str>,
    action: Action,
}

#[derive(Clone, Debug)]
enum Action {
    Put(Box<QueueSpec>),
    Close(ReservationId, Leftovers),
}

/// What becomes of the applications in a queue that is closed.
#[derive(Clone, Debug)]
pub(crate) enum Leftovers {
    MoveTo(String),
    /// With these diagnostics.
    Kill(String),
    /// They finish where they are, without a booking.
    Drain,
}

impl Instruction {
    pub(crate) fn put(plan: Arc<str>, queue: QueueSpec) -> Self {
        Self { plan, action: Action::Put(Box::new(queue)) }
    }

    pub(crate) fn close(plan: Arc<str>, id: ReservationId, leftovers: Leftovers) -> Self {
        Self { plan, action: Action::Close(id, leftovers) }
    }
}
