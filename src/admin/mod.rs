//! The HTTP port for operators (health checks, metrics, a JSON API and a page), and the commands
//! that talk to it.

mod access;
mod client;
mod command;
mod drain;
mod history;
mod page;
mod port;
mod prometheus;
mod readiness;
mod reply;
mod routes;
mod status;
#[cfg(test)]
mod tests;
mod text;

pub use command::Command;
pub(crate) use port::Port;
