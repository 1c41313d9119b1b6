//! One module for each subcommand.

pub(crate) mod apps;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod config;
pub(crate) mod convert;
pub(crate) mod demo;
pub(crate) mod drain;
pub(crate) mod explain;
pub(crate) mod history;
pub(crate) mod kill;
pub(crate) mod logs;
pub(crate) mod man;
pub(crate) mod move_app;
pub(crate) mod nodes;
pub(crate) mod preflight;
pub(crate) mod queues;
pub(crate) mod reload;
pub(crate) mod reservations;
pub(crate) mod reserve;
pub(crate) mod run;
pub(crate) mod serve;
pub(crate) mod simulate;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod token;
