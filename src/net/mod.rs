//! Sockets: TLS, buffered packets, and a logged-in connection to a server.

mod activity;
mod buffer;
mod channel;
mod host_errors;
mod link;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

pub use activity::{note_read, take_has_read};
pub use buffer::recycle_payload;
pub use channel::{Channel, Packet};
pub use host_errors::{HostErrorGuard, MARIADB_USER_BLOCKED};
pub use link::{Answer, Dial, Link, LinkError};
pub use stream::Stream;
pub use tls::{Connector, TlsError, acceptor};

/// `ENFILE` and `EMFILE`, which have these numbers on every Unix and no `ErrorKind`.
pub fn is_out_of_descriptors(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(23 | 24))
}
