//! What a statement's own text says, before the catalog is asked.

mod admin;
mod batch;
mod body;
mod caller_state;
mod data;
mod ddl;
mod ddl_targets;
mod diagnostics;
mod expression;
mod facts;
mod keyed;
mod parser;
mod program;
mod quotes;
mod set;
mod statement;
mod steady;
mod tables;

pub use batch::{Outcome, query};
pub use body::Body;
pub use ddl::object;
pub use facts::{Event, Facts, Reference, Usage};
pub use set::settings_end;
