//! The plans used most recently, bounded in number and in bytes.

use std::rc::Rc;

use lru::LruCache;

use super::plan::Plan;
use super::usage::Usage;

const MAX_ENTRIES: usize = 8192;
const MAX_BYTES: usize = 8 << 20;
/// One statement may not push out more than a small part of the rest.
const MAX_ENTRY_BYTES: usize = MAX_BYTES / 32;
/// A generous guess at a table or an effect with its names.
const BYTES_PER_ITEM: usize = 128;

pub type Entry = (Rc<Plan>, Rc<Usage>);

pub struct Cache {
    plans: LruCache<Box<[u8]>, Entry, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Default for Cache {
    fn default() -> Self {
        Self { plans: LruCache::unbounded_with_hasher(Default::default()), bytes: 0 }
    }
}

impl Cache {
    pub fn get(&mut self, key: &[u8]) -> Option<Entry> {
        self.plans.get(key).cloned()
    }

    /// Adds a plan under a key that `get` has just missed.
    pub fn insert(&mut self, key: &[u8], entry: &Entry) {
        let bytes = weight(key, entry);
        if bytes > MAX_ENTRY_BYTES {
            return;
        }
        self.bytes += bytes;
        self.plans.put(key.into(), entry.clone());
        while (self.bytes > MAX_BYTES || self.plans.len() > MAX_ENTRIES)
            && let Some((key, entry)) = self.plans.pop_lru()
        {
            self.bytes -= weight(&key, &entry);
        }
    }
}

fn weight(key: &[u8], (plan, usage): &Entry) -> usize {
    let writes = plan.writes.tables.len() + plan.writes.unlisted.len();
    let items = plan.reads.len() + writes + plan.effects.len();
    key.len() + usage.text.len() + size_of::<(Plan, Usage)>() + items * BYTES_PER_ITEM
}
