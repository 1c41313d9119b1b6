//! Tests of the real binary, one module for each topic.

mod as_in_a_shell;
mod check;
mod commands;
mod crash;
mod forecasts;
mod hadoop;
mod harness;
mod lab;
mod limits;
mod local;
mod node;
mod node_recovery;
mod node_upgrade;
mod output;
mod reservations;
mod rest;
mod run;
mod simulate;
mod state;
mod terminal;
mod tls;
mod tokens;
mod upgrade;
mod upkeep;
