//! MariaDB's `@@last_gtid`, which no response carries and no statement can assign.
//!
//! Saving it can cost a round trip for each commit, so it is tracked only for the first commits
//! of the process, and for all once a client has asked for it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::pool::Mark;

const TRIAL_COMMIT_COUNT: u32 = 1000;
const UNLIMITED: u32 = u32::MAX;

/// How many more commits are tracked, over all sessions.
static REMAINING_COMMIT_COUNT: AtomicU32 = AtomicU32::new(TRIAL_COMMIT_COUNT);

pub fn is_tracked() -> bool {
    REMAINING_COMMIT_COUNT.load(Relaxed) > 0
}

/// Tracks every later commit if a client has named the variable, and otherwise, as for
/// a `LIKE` pattern that matches it, a limited number.
pub fn extend_tracking(is_named: bool) {
    REMAINING_COMMIT_COUNT
        .fetch_max(if is_named { UNLIMITED } else { TRIAL_COMMIT_COUNT }, Relaxed);
}

/// Returns whether the commit is tracked.
pub fn count_commit() -> bool {
    let decrement = |count: u32| count.checked_sub(1).filter(|_| count != UNLIMITED);
    REMAINING_COMMIT_COUNT.fetch_update(Relaxed, Relaxed, decrement) != Err(0)
}

/// The value of one session.
#[derive(Debug, Default)]
pub struct LastGtid {
    value: Box<str>,
    is_unknown: bool,
    /// While the session's value may be only on its connection, the connection's earlier value.
    /// A commit that logs nothing leaves that, and it may be another session's.
    baseline: Option<Box<str>>,
    /// The session's last commit, if its response shows that it changed rows.
    pub logged_commit: Option<Mark>,
}

impl LastGtid {
    pub fn get(&self) -> Option<&str> {
        (!self.is_unknown && !self.is_on_primary()).then_some(&self.value)
    }

    pub fn is_on_primary(&self) -> bool {
        self.baseline.is_some()
    }

    /// `baseline` is the connection's value before the commit, if that is known and tracked.
    pub fn record_commit(&mut self, baseline: Option<Box<str>>) {
        if !self.is_on_primary() {
            self.is_unknown |= baseline.is_none();
            self.baseline = baseline;
        }
    }

    pub fn save(&mut self, connection_value: &str) {
        if self.baseline.take().is_some_and(|baseline| *baseline != *connection_value) {
            (self.value, self.is_unknown) = (connection_value.into(), false);
        }
    }

    pub fn record_connection_loss(&mut self) {
        self.is_unknown |= self.baseline.take().is_some();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commit_that_logs_nothing_keeps_the_session_value() {
        let mut last_gtid = LastGtid::default();
        for (baseline, connection_value) in [("0-1-4", "0-1-5"), ("0-1-9", "0-1-9")] {
            last_gtid.record_commit(Some(baseline.into()));
            assert_eq!(last_gtid.get(), None);
            last_gtid.save(connection_value);
            assert_eq!(last_gtid.get(), Some("0-1-5"));
        }
    }

    #[test]
    fn untracked_or_lost_commit_makes_the_value_unknown_until_the_next() {
        let mut last_gtid = LastGtid::default();
        last_gtid.record_commit(None);
        assert_eq!(last_gtid.get(), None);
        last_gtid.record_commit(Some("".into()));
        last_gtid.save("0-1-7");
        assert_eq!(last_gtid.get(), Some("0-1-7"));
        last_gtid.record_commit(Some("0-1-7".into()));
        last_gtid.record_connection_loss();
        assert_eq!(last_gtid.get(), None);
    }
}
