//! Sluice: a MySQL proxy that sends reads to replicas only when they cannot be stale.
//!
//! `docs/architecture.md` says how the modules fit together.

pub mod admin;
mod auth;
mod cluster;
pub mod commands;
pub mod config;
mod filter;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
pub mod log;
mod net;
pub mod output;
mod pool;
mod redis;
mod reload;
mod route;
pub mod server;
mod session;
pub mod sql;
mod wire;

/// The structure behind a key filter, for the benchmarks.
pub use filter::{Bloom, Size};
