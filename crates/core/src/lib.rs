//! The deterministic scheduling state machine.
