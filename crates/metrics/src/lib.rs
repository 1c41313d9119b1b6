//! Publishes the scheduler's figures: as Prometheus text, over OTLP, and as Hadoop's `/jmx` beans and their `/prom` form.
//!
//! The scheduler keeps plain counters. Each form is made on demand from one [`Reading`], so that nothing here runs on
//! the scheduler's thread, and a queue that is removed takes its series with it.

mod beans;
mod catalogue;
mod family;
mod jmx;
mod otlp;
mod pair;
mod process_beans;
mod queue_beans;
mod reading;
mod renewals;
mod reservations;
mod telemetry;
mod text;
mod timings;
mod totals;
mod trace;

pub use jmx::BadQuery;
pub use otlp::MetricsExport;
pub use pair::PairFigures;
pub use process_beans::{OpenConnection, RpcActivity};
pub use reading::Reading;
pub use renewals::RenewalFigures;
pub use reservations::{Latency, ReservationFigures};
pub use telemetry::{LogFormat, SetupError, Telemetry};
pub use timings::{Histogram, Timing, Timings};
pub use totals::{Entitlement, QueueTotals, fair_order};
pub use trace::trace_first_container;
