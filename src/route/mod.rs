//! Where a read goes, and why. Nothing here does I/O or reads a clock.

mod balance;
mod choice;
mod ids;
mod moment;
mod reason;
mod rules;
mod stamps;
#[cfg(test)]
mod tests;
mod unreplicated;
mod write_set;

pub use balance::Balancer;
pub use choice::{Candidates, Freshness, Standing, candidates, is_fresh_enough};
pub use moment::{AtomicMoment, Moment};
pub use reason::Reason;
pub use rules::{Deciders, Policy, ReplicaSet, Rules, replicas};
pub use stamps::{RowWrites, Stamps};
pub use unreplicated::ChangedObjects;
pub use write_set::WriteSet;
