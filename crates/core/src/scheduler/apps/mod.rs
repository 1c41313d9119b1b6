//! An application from its submission to its end.

pub(super) mod activation;
mod allocate;
mod attempts;
mod commands;
pub(super) mod deadlocks;
pub(super) mod dependencies;
mod feasibility;
mod job_control;
mod jobs;
pub(super) mod resizing;
pub(super) mod sizes;
mod submit;
pub(super) mod tiny;
