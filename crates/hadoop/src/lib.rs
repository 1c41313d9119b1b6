//! Hadoop's RPC and the YARN protocols.

#![allow(dead_code, unused_imports)]

mod convert;
mod error;
mod log_status;
mod messages;
mod rpc;
mod security;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What these locks guard is whole between any two statements, so poison carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
