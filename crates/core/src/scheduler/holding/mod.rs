//! Room that is kept for large asks and for bookings, and lent meanwhile.

pub(super) mod booked_ahead;
mod due;
pub(super) mod holds;
mod lenders;
mod loans;
mod precedence;
