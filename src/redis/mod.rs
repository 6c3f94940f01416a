//! A port on which Redis clients ask the key filters, with RedisBloom's commands.
//!
//! Only `connection` has a socket or reads a clock.

mod access;
mod batch;
mod bloom;
mod command;
mod connection;
mod decoder;
mod dialogue;
mod introspection;
mod port;
mod replies;
#[cfg(test)]
mod tests;

pub use access::Access;
pub use connection::serve;
pub use port::Port;
pub use replies::refusal;
