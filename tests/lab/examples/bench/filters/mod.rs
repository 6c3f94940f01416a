//! Key filters at scale. These take minutes and gigabytes, so they run only when they are named.

mod build;
mod structure;

use crate::{Args, Result};

pub const GROUP: &str = "filters";
const STRUCTURE: &str = "filter-structure";
const BUILD: &str = "filter-build";
pub const NAMES: [&str; 3] = [GROUP, STRUCTURE, BUILD];

pub fn run(args: &Args) -> Result<()> {
    let is_named = |name| !args.only.is_empty() && args.wants(GROUP, name);
    if is_named(STRUCTURE) {
        structure::run(args.keys, args.rounds.unwrap_or(5))?;
    }
    if is_named(BUILD) {
        build::run(&args.sluice, args.rows, args.rounds.unwrap_or(3))?;
    }
    Ok(())
}
