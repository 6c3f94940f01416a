//! The MySQL protocol as bytes in and bytes out. Nothing here does I/O.

pub mod auth;
pub mod binlog;
pub mod command;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gate;
pub mod handshake;
mod message;
pub mod packet;
mod parameter;
mod reply;
mod rows;
#[cfg(test)]
mod tests;
pub mod user_name;

pub use gate::Gate;
pub use message::{ServerError, code, end_of_rows, ok, set_status_of_eofs};
pub use mysql_common::constants::{CapabilityFlags as Capabilities, StatusFlags as Status};
pub use packet::Malformed;
pub use parameter::{Parameter, widen};
pub use reply::{Expect, Outcome, Reply};
pub use rows::{RawRows, Row, Rows};
