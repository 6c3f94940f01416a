//! What the statement caches of all connections to one server use of its `max_prepared_stmt_count`.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::route::{AtomicMoment, Moment};

/// After error 1461, statements that clients have closed are not cached for this long.
const PURGE_COOLDOWN: Duration = Duration::from_secs(10);
/// `COM_STMT_CLOSE` has no response, so the server is assumed to have run it after this long.
const CLOSE_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct StatementUsage {
    pub cached_count: AtomicUsize,
    /// The part of `cached_count` that no client has open, as of each cache's last trim.
    pub closed_count: AtomicUsize,
    /// When a cache last evicted a statement. Set before `cached_count` is reduced.
    pub evicted_at: AtomicMoment,
    /// Held by the worker that samples the server's `Prepared_stmt_count`.
    pub sampler_lock: tokio::sync::Mutex<()>,
    /// The server's statements that are in no cache, as of the last sample.
    uncached_count: AtomicUsize,
    /// A cache that has not seen this value must evict all of its statements.
    purge_epoch: AtomicU64,
    purged_at: AtomicMoment,
}

impl StatementUsage {
    /// Has every cache evict all of its statements, because the server has returned error 1461.
    pub fn request_purge(&self, now: Moment) {
        self.purged_at.raise(now);
        self.purge_epoch.fetch_add(1, SeqCst);
    }

    pub fn get_purge_epoch(&self) -> u64 {
        self.purge_epoch.load(SeqCst)
    }

    /// Whether cached statements may have caused error 1461 for a command sent at `sent_at`.
    pub fn may_have_exhausted_limit(&self, sent_at: Moment) -> bool {
        self.cached_count.load(SeqCst) > 0 || is_within(self.evicted_at.get(), CLOSE_DELAY, sent_at)
    }

    /// Whether any cache holds a statement, or has evicted one recently.
    pub fn is_in_use(&self, now: Moment) -> bool {
        self.cached_count.load(SeqCst) > 0 || is_within(self.evicted_at.get(), PURGE_COOLDOWN, now)
    }

    pub fn record_server_count(&self, server_count: usize) {
        let uncached_count = server_count.saturating_sub(self.cached_count.load(SeqCst));
        self.uncached_count.store(uncached_count, SeqCst);
    }

    /// An estimate of how many more statements the server can prepare.
    pub fn count_free(&self, server_limit: usize) -> usize {
        server_limit
            .saturating_sub(self.uncached_count.load(SeqCst) + self.cached_count.load(SeqCst))
    }

    /// By how many the closed statements exceed their budget: a quarter of `server_limit`, and at
    /// most half of what all other statements leave of it.
    pub fn count_excess(&self, server_limit: usize, now: Moment) -> usize {
        let closed_count = self.closed_count.load(SeqCst);
        if is_within(self.purged_at.get(), PURGE_COOLDOWN, now) {
            return closed_count;
        }
        let budget = (server_limit / 4).min((self.count_free(server_limit) + closed_count) / 2);
        closed_count.saturating_sub(budget)
    }
}

fn is_within(event: Moment, interval: Duration, now: Moment) -> bool {
    event > Moment::NEVER && now.since(event) < interval
}
