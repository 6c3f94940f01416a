//! One build of a filter: the Bloom filter of a column's keys, and how it has worn.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use super::Trouble;
use super::bloom::Bloom;
use super::column::Column;
use super::key::NoKey;
use super::memory::Claim;
use super::size::Size;
use crate::cluster::Probe;

/// Fewer false positives than this say little about their rate.
const ENOUGH_TO_JUDGE: u64 = 20;

pub struct Keys {
    pub column: Column,
    pub(super) bloom: Bloom,
    /// For the Bloom filter and its extension. They come after it, to be dropped after it.
    _claim: Claim,
    extension_claim: OnceLock<Claim>,
    /// Rows inserted less rows deleted, since the build began.
    pub growth: AtomicI64,
    /// Rows deleted, and keys replaced, since the build began.
    pub removed: AtomicU64,
    /// Lookups of one absent key, and those of them that it let through.
    pub absent: AtomicU64,
    pub false_positives: AtomicU64,
}

impl Keys {
    pub(super) fn new(column: Column, size: Size, claim: Claim) -> Self {
        let (extension_claim, growth, removed, absent, false_positives) = Default::default();
        Self {
            column,
            bloom: Bloom::new(size),
            _claim: claim,
            extension_claim,
            growth,
            removed,
            absent,
            false_positives,
        }
    }

    pub(super) fn extend(&self, size: Size, claim: Claim) {
        self.extension_claim.get_or_init(|| claim);
        self.bloom.extend(size);
    }

    pub fn insert(&self, key: &[u8]) {
        self.bloom.insert(key);
    }

    pub fn may_hold(&self, key: &[u8]) -> bool {
        self.bloom.may_hold(key)
    }

    pub fn count(&self) -> u64 {
        self.bloom.count()
    }

    /// The keys that it can hold at its error rate.
    pub fn capacity(&self) -> u64 {
        self.bloom.capacity()
    }

    pub fn bytes(&self) -> usize {
        self.bloom.bytes()
    }

    pub fn measured_error_rate(&self) -> f64 {
        self.false_positives.load(Relaxed) as f64 / self.absent.load(Relaxed).max(1) as f64
    }

    /// Whether a new build would let fewer absent keys through than `error_rate`, and this does not.
    pub fn is_worn(&self, error_rate: f64) -> bool {
        let (count, removed) = (self.count(), self.removed.load(Relaxed));
        count > self.capacity() || self.has_let_through(error_rate * 1.2) && removed > count / 20
    }

    /// Whether it is so worn that a new build is worth a time without any.
    pub(super) fn is_spent(&self, error_rate: f64) -> bool {
        let too_many = (10.0 * error_rate).min(error_rate.midpoint(1.0));
        self.bloom.expected_error_rate() > too_many || self.has_let_through(too_many)
    }

    fn has_let_through(&self, share: f64) -> bool {
        self.false_positives.load(Relaxed) >= ENOUGH_TO_JUDGE && self.measured_error_rate() > share
    }

    /// Adds a value as a scan gives it, first learning any weights that it needs.
    pub(super) async fn insert_scanned(
        &self,
        value: &[u8],
        scratch: &mut Vec<u8>,
        probe: &mut Probe,
    ) -> Result<(), Trouble> {
        loop {
            scratch.clear();
            match self.column.key_type.of_scanned(value, scratch) {
                Ok(()) => break,
                Err(NoKey::Unlearnt(block)) => self.column.learn(block, probe).await?,
                Err(NoKey::Doubtful) => return Err(Trouble::undecodable()),
            }
        }
        self.insert(scratch);
        Ok(())
    }
}
