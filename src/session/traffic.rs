//! Where statements have gone since the start, summed over the workers.

use std::collections::BTreeMap;

use super::busiest::Busiest;
use crate::route::Reason;

#[derive(Default)]
pub struct Traffic {
    /// By the server's name, which is empty for those that Sluice answered itself.
    pub statements: BTreeMap<String, ByReason>,
    pub reads: ByReason,
    pub shapes: Busiest,
}

#[derive(Debug, Clone, Default)]
pub struct ByReason([u64; Reason::ALL.len()]);

impl ByReason {
    pub fn add(&mut self, reason: Reason, count: u64) {
        self.0[reason as usize] += count;
    }

    /// Those that are not 0.
    pub fn iter(&self) -> impl Iterator<Item = (Reason, u64)> {
        Reason::ALL.iter().copied().zip(self.0).filter(|&(_, count)| count > 0)
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}
