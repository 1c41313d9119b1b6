//! Warpline's scheduling state machine: commands in, effects out.
//!
//! The core has no clock, thread, lock, socket or disk, and breaks every tie by id, so the same commands always give
//! the same result. The server, the simulator, the dry run and the tests all drive this one `Scheduler`.

mod acl;
mod ask;
mod blocked;
mod books;
mod by_index;
mod container;
mod effect;
mod fifo;
mod forecast;
mod fractions;
mod ids;
mod locality;
mod metrics;
mod need;
mod nodes;
mod place_map;
mod placement;
mod policy;
mod preempt;
mod prefetch;
mod ranking;
mod record;
mod rejected;
mod resource_types;
mod resources;
mod scheduler;
mod setting;
mod shapes;
mod slab;
mod spec;
mod tags;
mod units;
mod view;

pub use acl::*;
pub use blocked::*;
pub use books::*;
pub use container::*;
pub use effect::*;
pub use fifo::Fifo;
pub use forecast::*;
pub use fractions::*;
pub use ids::*;
pub use metrics::*;
pub use placement::*;
pub use policy::*;
pub use preempt::*;
pub use record::*;
pub use rejected::*;
pub use resource_types::*;
pub use resources::*;
use scheduler::Timer;
pub use scheduler::{
    AttributeChange, BookedAhead, Charge, ChargeItem, CopyDraft, Ending, MAX_DEPARTED_NODES,
    OpenCharge, Scheduler, SnapshotDraft, StateCopy, Unpreemptable, reported_attributes,
};
pub use setting::*;
pub use spec::*;
pub use units::*;
pub use view::*;

/// Runs the example policy in the architecture page.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/architecture.md")]
struct ArchitecturePage;
