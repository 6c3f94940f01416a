//! Key filters: they stop lookups of missing keys, and never hide a row.

mod access;
pub mod ask;
mod columns;
mod events;
mod freshness;
pub mod gate;
mod held_commit;
mod memory;
mod misses;
mod random;
mod replicas;
pub mod rig;
mod scan;
mod shapes;
mod sizing;
mod spellings;
mod stream;
mod throttle;
mod tripwire;
mod wear;
