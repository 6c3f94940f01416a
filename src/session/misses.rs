//! Lookups that a filter let through and that found nothing: its false positives, and rows that
//! have been deleted. A Bloom filter cannot forget those, so one worker remembers the replies.
//!
//! Only the primary's replies are cached. A replica's would outlive the replica's exclusion.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use lru::LruCache;
use tokio::sync::Notify;

use super::memo::Asker;
use crate::route::Moment;

const MOST_KEPT: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
/// Neither a longer command nor a longer reply is kept.
pub const LONGEST: usize = 8 << 10;

/// A replica's miss is confirmed on the primary if the lookup is repeated within this interval, and
/// at most once per interval, so that a table whose writes invalidate each reply stays offloaded.
const CONFIRMATION_INTERVAL: Duration = Duration::from_secs(1);

/// Who asked, and exactly what.
pub type Asked = Rc<(Asker, Vec<u8>)>;

pub enum Known {
    Miss {
        reply: Box<[u8]>,
        /// When the primary was queried.
        as_of: Moment,
        /// Of the view.
        version: u64,
    },
    /// It had rows, so waiting for an identical lookup gains nothing.
    Found,
    ReplicaMiss {
        missed_at: Moment,
        /// When the primary was last queried for this lookup, or `NEVER`.
        confirmed_at: Moment,
    },
}

impl Known {
    /// When the primary was last queried for this lookup, or `NEVER`.
    pub fn get_confirmation_time(&self) -> Moment {
        match *self {
            Self::Miss { as_of, .. } => as_of,
            Self::ReplicaMiss { confirmed_at, .. } => confirmed_at,
            Self::Found => Moment::NEVER,
        }
    }

    /// Whether the primary was queried for this lookup within [`CONFIRMATION_INTERVAL`] of `now`.
    pub fn is_recently_confirmed(&self, now: Moment) -> bool {
        let confirmed_at = self.get_confirmation_time();
        confirmed_at > Moment::NEVER && now.since(confirmed_at) < CONFIRMATION_INTERVAL
    }

    /// Whether a lookup that arrives at `now` should go to the primary, for a reply to cache.
    pub fn needs_confirmation(&self, now: Moment) -> bool {
        matches!(*self, Self::ReplicaMiss { missed_at, .. } if now.since(missed_at) < CONFIRMATION_INTERVAL)
            && !self.is_recently_confirmed(now)
    }
}

pub struct Misses {
    known: RefCell<LruCache<Asked, Rc<Known>, foldhash::fast::RandomState>>,
    in_flight: RefCell<HashMap<Asked, Rc<Notify>>>,
    /// Hashes of recent signatures, each in the place that it picks.
    seen: Box<[Cell<u64>]>,
}

/// A lookup that identical ones wait for, until this is dropped.
pub struct Leading<'a> {
    misses: &'a Misses,
    asked: Asked,
    done: Rc<Notify>,
}

impl Default for Misses {
    fn default() -> Self {
        Self {
            known: LruCache::with_hasher(MOST_KEPT, Default::default()).into(),
            in_flight: RefCell::default(),
            seen: vec![Cell::new(0); MOST_KEPT.get()].into(),
        }
    }
}

impl Misses {
    pub fn get(&self, asked: &Asked) -> Option<Rc<Known>> {
        self.known.borrow_mut().get(asked).cloned()
    }

    pub fn insert(&self, asked: Asked, known: Known) {
        self.known.borrow_mut().put(asked, Rc::new(known));
    }

    /// Whether this signature has come lately too, so that its reply is worth learning.
    pub fn has_seen(&self, signature: &[u8]) -> bool {
        let hash = foldhash::quality::FixedState::default().hash_one(signature);
        self.seen[hash as usize % self.seen.len()].replace(hash) == hash
    }

    /// Takes the lead, or else gives what is notified when the leader is done.
    pub fn lead(&self, asked: &Asked) -> Result<Leading<'_>, Rc<Notify>> {
        let mut in_flight = self.in_flight.borrow_mut();
        if let Some(done) = in_flight.get(asked) {
            return Err(done.clone());
        }
        let done = Rc::new(Notify::new());
        in_flight.insert(asked.clone(), done.clone());
        Ok(Leading { misses: self, asked: asked.clone(), done })
    }
}

impl Leading<'_> {
    pub fn has_followers(&self) -> bool {
        // This and the map hold the other two.
        Rc::strong_count(&self.done) > 2
    }
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.misses.in_flight.borrow_mut().remove(&self.asked);
        self.done.notify_waiters();
    }
}
