//! Plans that book capacity ahead of time.
//!
//! [`Reservations`] holds one plan for each queue that went through [`make_reservable`]. An agent finds a place for a
//! [`Request`] within the sharing policy's caps, or says what it lacks and when it would fit. The plan follower turns
//! the plans into [`Instruction`]s for the core. Nothing here reads a clock or knows which scheduling policy runs.

mod agent;
mod contract;
mod effort;
mod id;
mod instruction;
mod load;
mod metrics;
mod plan;
mod record;
mod recurrence;
mod refused;
mod replanner;
mod request;
mod reservation;
mod settings;
mod size;
pub mod stored;
mod system;
mod terms;
#[cfg(test)]
mod tests;
mod timeline;

pub use id::ReservationId;
pub use instruction::Instruction;
pub use metrics::{Figures, Metrics, Timed};
pub use record::UnknownType;
pub use recurrence::Zone;
pub use refused::{Limit, NoRoom, Refused, Shortfall};
pub use request::{Interpreter, MAX_STAGES, Request, Stage};
pub use reservation::{Block, Dropped, Reservation, State};
pub use settings::{Agent, OnExpiry, PlanSettings, Prefer, Sharing, make_reservable, simple_name};
pub use system::{Admission, Filter, Nodes, PlanView, Reservations};
pub use terms::Booker;
pub use timeline::{Interval, Timeline};
