//! Limits how often each logging call site writes, unless it reports an operator event.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::{DROPPED_LINES, DropReason};

pub const BURST_LINE_COUNT: u32 = 30;
pub const REFILL_INTERVAL: Duration = Duration::from_secs(5);

/// The modules whose events are paced by a background task or by an operator, with their
/// submodules. Every other module is rate-limited, so a new call site is limited by default.
const OPERATOR_MODULES: [&str; 5] = [
    "sluice::admin::drain",
    "sluice::cluster",
    "sluice::filter",
    "sluice::reload",
    "sluice::server",
];
/// The submodules of those in which a client causes events.
const CLIENT_MODULES: [&str; 2] = ["sluice::server::listener", "sluice::server::worker"];

/// Debug events are opt-in, so they are complete unless the queue is full.
fn is_debug_event(metadata: &Metadata<'_>) -> bool {
    *metadata.level() > Level::INFO
}

pub fn is_operator_event(metadata: &Metadata<'_>) -> bool {
    !is_debug_event(metadata) && is_operator_target(metadata.target())
}

pub fn is_operator_target(target: &str) -> bool {
    let contains_target = |module: &&str| {
        target.strip_prefix(*module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    };
    OPERATOR_MODULES.iter().any(contains_target) && !CLIENT_MODULES.iter().any(contains_target)
}

/// Holds up to `BURST_LINE_COUNT` tokens, and gains one every `REFILL_INTERVAL`.
pub struct TokenBucket {
    full_at: Instant,
}

impl TokenBucket {
    pub fn new(now: Instant) -> Self {
        Self { full_at: now }
    }

    pub fn try_acquire(&mut self, now: Instant) -> bool {
        let full_at = self.full_at.max(now) + REFILL_INTERVAL;
        let has_token = full_at - now <= REFILL_INTERVAL * BURST_LINE_COUNT;
        if has_token {
            self.full_at = full_at;
        }
        has_token
    }
}

/// One bucket for each call site, so that a flood of one message suppresses no other.
#[derive(Default)]
pub struct RateLimitLayer(Mutex<HashMap<Identifier, TokenBucket>>);

impl<S: Subscriber> Layer<S> for RateLimitLayer {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        if is_debug_event(metadata) || is_operator_event(metadata) {
            return true;
        }
        let (now, mut buckets) = (Instant::now(), self.0.lock());
        let bucket = buckets.entry(metadata.callsite()).or_insert_with(|| TokenBucket::new(now));
        let has_token = bucket.try_acquire(now);
        if !has_token {
            DROPPED_LINES.add(DropReason::RateLimit, 1);
        }
        has_token
    }
}
