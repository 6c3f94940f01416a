//! Keeps logins to a locked account from getting Sluice's host blocked.
//!
//! MariaDB counts each such login against the host's `max_connect_errors`, and any successful login
//! from the host resets that count. MySQL does not count them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Semaphore;

use super::{Dial, Link, LinkError};
use crate::config::Account;

pub const MARIADB_USER_BLOCKED: u16 = 4150;
/// Bounds the errors that the primary can count before the first reset.
const MAX_CONCURRENT_LOGINS: usize = 4;

pub struct HostErrorGuard {
    /// Whether the primary is a MariaDB with `max_password_errors`.
    is_concurrency_limited: AtomicBool,
    primary_permits: Semaphore,
}

impl Default for HostErrorGuard {
    fn default() -> Self {
        Self {
            is_concurrency_limited: false.into(),
            primary_permits: Semaphore::new(MAX_CONCURRENT_LOGINS),
        }
    }
}

impl HostErrorGuard {
    pub fn set_concurrency_limited(&self, is_limited: bool) {
        self.is_concurrency_limited.store(is_limited, Relaxed);
    }

    /// [`Link::open`] for a client's account. If that is locked, this also logs in as `monitor`.
    pub async fn open_link(
        &self,
        dial: &Dial<'_>,
        monitor: &Account,
        is_primary: bool,
    ) -> Result<Link, LinkError> {
        let _permit = match is_primary && self.is_concurrency_limited.load(Relaxed) {
            true => self.primary_permits.acquire().await.ok(),
            false => None,
        };
        let result = Link::open(dial).await;
        if matches!(&result, Err(LinkError::Server(error)) if error.code == MARIADB_USER_BLOCKED) {
            let _ = Box::pin(Link::open(&Dial::own(dial.address, monitor, dial.connector))).await;
        }
        result
    }
}
