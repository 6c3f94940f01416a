//! Finds what a history should not contain. It knows nothing but the history.

mod errors;
mod rows;
mod tests;

use std::collections::BTreeMap;

pub use self::errors::PRIMARY_PATIENCE;
use crate::history::{History, Operation};

const EXAMPLES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A read lacked a write that had been acknowledged before it started.
    StaleRead,
    /// The same, of a lookup.
    FalseMiss,
    /// A read lacked a write that an earlier one had seen.
    BackInTime,
    /// A server ended up without a write that was acknowledged, or was seen.
    LostWrite,
    DoubledWrite,
    PartialTransaction,
    /// Rows of a write that was undone, had not started, or was not asked for.
    Phantom,
    /// The servers ended up disagreeing on a write whose outcome was unknown.
    Divergence,
    /// No fault at the time allows it.
    ClientError,
}

#[derive(Debug)]
pub struct Anomaly {
    pub kind: Kind,
    pub evidence: String,
}

/// Takes time in proportion to the history's length.
pub fn check(history: &History) -> Vec<Anomaly> {
    let mut found = rows::check(history);
    found.extend(errors::check(history));
    found
}

/// How many there are of each kind, and the first few.
pub fn summary(anomalies: &[Anomaly]) -> String {
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for Anomaly { kind, evidence } in anomalies {
        by_kind.entry(kind).or_default().push(&**evidence);
    }
    let describe = |(kind, all): (_, Vec<_>)| {
        format!("{} of {kind:?}\n  {}\n", all.len(), all[..all.len().min(EXAMPLES)].join("\n  "))
    };
    by_kind.into_iter().map(describe).collect()
}

/// With the last fault that had begun by its end.
fn describe(operation: &Operation, history: &History) -> String {
    let Operation { sluice, start, end, action, error } = operation;
    let upset = history.upsets.iter().rfind(|upset| upset.time.start < *end);
    let upset = upset.map_or("none", |upset| &upset.name);
    let error = error.as_ref().map_or(String::new(), |error| format!(": {error}"));
    format!("{start:.4?}..{end:.4?} on sluice {sluice} (last fault: {upset}) {action:?}{error}")
}
