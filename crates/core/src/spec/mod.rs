//! What callers hand to the core: the configuration, nodes, applications and asks.

mod app;
mod ask;
mod cluster;
mod constraint;
mod node;
mod queue;
mod quota;

pub use app::{AppKind, AppSpec, Dependency, JobSpec, OffEmbedded, Outcome, Registration, Subset};
pub use ask::{AllocateRequest, AskUpdate, Direction, Location, Resize};
pub use cluster::{ClusterSpec, Delay, Label, NodeChoice, PreemptionSettings, Settings};
pub use constraint::*;
pub use node::{NodeInfo, NodeKind, NodeSpec, NodeState, ReportedContainer};
pub use queue::{AppOrder, Booking, Extensions, PartitionQuota, PriorityAcl, QueueSpec, Template};
pub use quota::{Amount, Quota};
