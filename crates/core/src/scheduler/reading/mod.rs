//! What only reads: views, reasons, copies, forecasts and the audit.

mod audit;
mod audit_constraints;
pub(super) mod charges;
pub(super) mod copy;
pub(super) mod explain;
mod forecast;
pub(super) mod snapshot;
mod views;
