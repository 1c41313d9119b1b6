//! Publishes the scheduler's metrics.
