//! Plans that book capacity ahead of time.

mod settings;

pub use settings::{Agent, OnExpiry, PlanSettings, Prefer, Sharing, make_reservable};
