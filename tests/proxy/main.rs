//! The `sluice` binary in front of real, replicating servers.

mod admin;
mod catalog;
mod commands;
mod differences;
mod differential;
mod drivers;
mod failure;
mod filter;
mod freshness;
mod kill;
mod leftovers;
mod logging;
mod login;
mod monitor;
mod pool;
mod prepared;
mod protocol;
mod raw;
mod redis;
mod rules;
mod sharing;
mod startup;
mod state;
mod support;
mod tls;
