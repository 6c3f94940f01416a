//! Polling, for what takes an unknown time.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a server to start on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Returns once `ready` holds, and panics if that takes a minute.
#[track_caller]
pub fn wait_for(what: &str, ready: impl FnMut() -> bool) {
    assert!(poll(ready), "waited {PATIENCE:?} for {what}");
}

/// Whether `ready` came to hold in time.
pub(crate) fn poll(mut ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !ready() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
