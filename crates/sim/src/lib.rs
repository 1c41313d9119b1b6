//! Replays workloads through the scheduler in virtual time.
