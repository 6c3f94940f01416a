//! Server connections: what state each is in, and lending them to sessions.

mod connection;
mod error;
mod idle;
mod lane;
mod lanes;
mod obtain;
mod openings;
mod pace;
mod quota;
mod seat;
mod settings;
mod statement_sampler;
mod statement_usage;
mod statements;
#[cfg(test)]
mod tests;
mod want;

pub use connection::Connection;
pub use error::PoolError;
pub use idle::{Pool, limit};
pub use lane::was_scanned;
pub use lanes::{Lanes, Passenger};
pub use quota::Quota;
pub use seat::{Delivery, Seat};
pub use settings::{Settings, Timeouts, Variables};
pub use statements::{STATEMENT_TRIM_INTERVAL, StatementKey};
pub use want::{Mark, Profile, Want};
