//! The admin port, and the commands that talk to it.

mod access;
mod commands;
mod health;
mod metrics;
mod page;
pub mod rig;
mod status;
