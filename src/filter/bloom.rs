//! A Bloom filter that can be extended once, when a table turns out larger than its estimate.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastbloom::AtomicBloomFilter;
use foldhash::quality::RandomState;

use super::size::Size;

/// An extension that had less than this share of the error rate would take too much memory.
const LEAST_SHARE: f64 = 0.05;

pub struct Bloom {
    first: Layer,
    /// Takes all new keys once it is there.
    extension: OnceLock<Layer>,
}

struct Layer {
    /// A check is nearly all cache misses, and more of them overlap behind a short hash than behind
    /// SipHash. Each build has a new seed.
    bits: AtomicBloomFilter<RandomState>,
    size: Size,
    /// Keys that set a new bit, which is nearly all distinct ones while it is not overfull.
    count: AtomicU64,
}

impl Layer {
    fn new(size: Size) -> Self {
        let bits = AtomicBloomFilter::with_false_pos(size.error_rate)
            .hasher(RandomState::default())
            .expected_items(size.capacity as usize);
        Self { bits, size, count: 0.into() }
    }

    fn insert(&self, hash: u64) {
        if !self.bits.insert_hash(hash) {
            self.count.fetch_add(1, Relaxed);
        }
    }

    fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    fn error_rate(&self) -> f64 {
        self.bits.expected_false_pos(self.count() as usize)
    }
}

impl Bloom {
    /// Writes to all of its memory, which takes about a second for a billion keys.
    pub fn new(size: Size) -> Self {
        Self { first: Layer::new(size), extension: OnceLock::new() }
    }

    pub fn insert(&self, key: &[u8]) {
        let hash = self.first.bits.source_hash(key);
        match self.extension.get() {
            None => self.first.insert(hash),
            Some(_) if self.first.bits.contains_hash(hash) => {}
            Some(extension) => extension.insert(hash),
        }
    }

    pub fn may_hold(&self, key: &[u8]) -> bool {
        let hash = self.first.bits.source_hash(key);
        self.layers().any(|layer| layer.bits.contains_hash(hash))
    }

    pub fn count(&self) -> u64 {
        self.layers().map(Layer::count).sum()
    }

    pub fn capacity(&self) -> u64 {
        match self.extension.get() {
            None => self.first.size.capacity,
            Some(extension) => self.first.count() + extension.size.capacity,
        }
    }

    pub fn bytes(&self) -> usize {
        self.layers().map(|layer| layer.bits.num_bits() / 8).sum()
    }

    /// The share of absent keys that it should let through, as full as it is.
    pub fn expected_error_rate(&self) -> f64 {
        self.layers().map(Layer::error_rate).sum()
    }

    /// Whether it can take so many keys in all.
    pub fn suits(&self, keys: u64) -> bool {
        match self.extension.get() {
            None => self.first.size.suits(keys),
            Some(_) => keys <= self.capacity(),
        }
    }

    /// The extension that makes room for so many keys in all, if one can. The layers' error rates
    /// add up, so it gets what the first has not used.
    pub fn extension_for(&self, keys: u64) -> Option<Size> {
        let whole = Size::new(keys, None, self.first.size.error_rate);
        let unused = whole.error_rate - self.first.error_rate();
        let rest = whole.capacity.checked_sub(self.first.count()).filter(|&rest| rest > 0)?;
        (self.extension.get().is_none() && unused >= LEAST_SHARE * whole.error_rate)
            .then(|| Size::new(0, Some(rest), unused))
    }

    pub fn extend(&self, size: Size) {
        self.extension.get_or_init(|| Layer::new(size));
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.first).chain(self.extension.get())
    }
}
