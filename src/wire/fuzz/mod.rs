//! What must hold of the protocol's parsers for any input.

mod commands;
mod handshake;
mod reply;

pub use commands::COMMANDS;
pub use handshake::HANDSHAKE;
pub use reply::REPLY;
