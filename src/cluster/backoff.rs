//! Pauses between attempts to connect.

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Writes are waiting for the primary, so it is tried more often than a replica.
pub const MOST_FOR_PRIMARY: Duration = Duration::from_secs(1);
pub const MOST_FOR_REPLICA: Duration = Duration::from_secs(2);

pub struct Backoff {
    next: Duration,
    most: Duration,
}

impl Backoff {
    pub fn up_to(most: Duration) -> Self {
        Self { next: FIRST_PAUSE, most }
    }

    /// A connection has failed. If it had lasted, the pauses start afresh.
    pub fn was_connected_since(&mut self, connected: Instant) {
        if connected.elapsed() > self.most {
            self.next = FIRST_PAUSE;
        }
    }

    pub async fn pause(&mut self) {
        sleep(self.next).await;
        self.next = self.most.min(2 * self.next);
    }
}
