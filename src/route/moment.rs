//! Points in time that fit in an atomic.

use std::ops::Add;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// Nanoseconds on a monotonic clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    /// Before anything that happened.
    pub const NEVER: Self = Self(0);

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }

    pub fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

#[derive(Debug, Default)]
pub struct AtomicMoment(AtomicU64);

impl AtomicMoment {
    pub fn get(&self) -> Moment {
        Moment(self.0.load(SeqCst))
    }

    pub fn set(&self, moment: Moment) {
        self.0.store(moment.0, SeqCst);
    }

    pub fn raise(&self, moment: Moment) {
        self.0.fetch_max(moment.0, SeqCst);
    }
}
