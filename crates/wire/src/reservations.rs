//! Plans and their bookings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Amounts;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plans {
    /// The server's clock.
    pub now: u64,
    /// The stretch of time that `booked` covers.
    pub from: u64,
    pub to: u64,
    pub plans: Vec<Plan>,
}

/// A reservable queue.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub queue: String,
    /// The most that can be booked at any moment.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub capacity: Amounts,
    /// Bookings start and end on multiples of this.
    pub step_ms: u64,
    /// What everybody together has booked, in order of time, without the stretches that are free.
    pub booked: Vec<Booked>,
}

/// An amount from `start` until just before `end`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Booked {
    pub start: u64,
    pub end: u64,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
}

/// In order of their first start.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reservations {
    pub reservations: Vec<Reservation>,
    /// How many match, on all pages.
    pub total: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    /// Absent in the preview of a new booking.
    pub id: Option<String>,
    pub name: String,
    pub queue: String,
    pub user: String,
    /// `upcoming`, `active`, `ended` or `dropped`.
    pub state: String,
    /// Why it is dropped. It is restored when it fits again.
    pub reason: Option<String>,
    pub accepted_at: u64,
    pub priority: i32,
    pub period_ms: Option<u64>,
    /// The zone whose clocks a period of whole days follows.
    pub time_zone: Option<String>,
    /// The occurrence that is running, or else the next, or else the last.
    pub start: u64,
    pub end: u64,
    /// The most that it holds at any moment.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub peak: Amounts,
    /// Where the stages of that occurrence have landed.
    pub blocks: Vec<Block>,
}

/// Containers of one stage that start together. `resources` is their sum.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Block {
    /// Counted from 0.
    pub stage: usize,
    pub containers: u64,
    #[serde(flatten)]
    pub booked: Booked,
}

/// What a request would get. One of the two fields is set.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub reservation: Option<Reservation>,
    pub no_room: Option<NoRoom>,
}

/// Why a request does not fit.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NoRoom {
    /// All of the below, in words.
    pub message: String,
    /// `plan`, `user_max` or `user_average`.
    pub limit: String,
    /// The size of that limit.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub allowed: Amounts,
    /// How much larger it would have to be, and the first moment at which it lacks.
    #[schema(value_type = Option<BTreeMap<String, u64>>)]
    pub shortfall: Option<Amounts>,
    pub shortfall_at: Option<u64>,
    /// An arrival and a deadline that would fit.
    pub earliest_start: Option<u64>,
    pub earliest_end: Option<u64>,
}

/// Parents before their children.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReservationMetrics {
    pub queues: Vec<QueueReservationMetrics>,
}

/// The sums over the plans at and below a queue, under the names that they have in `/jmx`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueReservationMetrics {
    pub queue: String,
    pub counters: BTreeMap<String, u64>,
    pub latencies: BTreeMap<String, WindowedLatency>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WindowedLatency {
    /// Since the start.
    pub count: u64,
    /// How far back the percentiles look.
    pub window_ms: u64,
    pub p50_ms: f64,
    pub p75_ms: f64,
    pub p90_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
}
