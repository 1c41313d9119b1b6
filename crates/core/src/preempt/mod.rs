mod census;
pub use census::{AppCensus, Bound, Census, Preemptor, QueueCensus, Scope, Starved, TenantCensus};
