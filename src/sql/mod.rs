//! What a statement reads, writes and leaves behind. Nothing here does I/O.
//!
//! The lexer reduces a query to its shape, which keys a cache of plans. On a miss, `analysis`
//! gathers what the text itself says, and `resolve` follows its names through the catalog.

mod analysis;
mod analyzer;
mod builtins;
mod cache;
pub mod catalog;
mod constant;
#[cfg(any(test, feature = "fuzzing"))]
mod fixture;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
mod heads;
mod hint;
mod integer;
mod key;
mod lexer;
mod logged;
mod lookup;
mod mode;
mod obstacle;
mod outline;
mod plan;
pub mod queries;
mod resolve;
mod rows;
mod sensitivity;
mod shape;
#[cfg(test)]
mod tests;
mod tokens;
mod usage;
pub mod variables;

pub use analyzer::{Analyzer, Context};
pub use catalog::Catalog;
pub use constant::{Constant, constants};
pub use integer::{IntegerType, digits};
pub use key::is_plain_collation;
pub use logged::Logged;
pub use lookup::{Lookup, Places, Term};
pub use mode::{Dialect, Mode};
pub use obstacle::Obstacle;
pub use plan::*;
pub use rows::{Keyed, RowKeys, Run};
pub use sensitivity::Sensitivity;
pub use usage::Usage;
