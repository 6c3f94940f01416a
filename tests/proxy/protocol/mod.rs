//! The protocol beyond plain queries.

mod capabilities;
mod commands;
mod mistakes;
mod sizes;
