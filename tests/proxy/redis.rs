//! The Redis port: a 0 is given only where an SQL lookup could have been stopped.

mod answers;
mod clients;
mod freshness;
mod operations;
mod rig;
