//! Limits the rate of failed logins from one client address.
//!
//! The errors of a throttled address are sent `FAILURE_INTERVAL` apart. That alone would limit
//! nothing: a client could treat a slow response as a failure and open more connections. So a
//! password is checked only with a permit, which a failed attempt keeps until its error is due,
//! even if its client has disconnected. A correct login waits only while no permit is free.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep_until, timeout};

/// The failures from one address that are answered without a delay.
const UNTHROTTLED_FAILURE_COUNT: u32 = 10;
const FAILURE_INTERVAL: Duration = Duration::from_millis(100);
const PERMITS_PER_ADDRESS: usize = 32;
/// An address or a user name is forgotten this long after its last failure.
const FAILURE_TTL: Duration = Duration::from_secs(60);
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();
/// With failures for this many user names, an address is throttled for every name.
const MAX_USERS_PER_ADDRESS: usize = 16;

pub struct LoginThrottle {
    addresses: Mutex<LruCache<IpAddr, AddressState>>,
    user_hasher: RandomState,
}

struct AddressState {
    failure_count: u32,
    /// The hash of each user name with a recent failure, and the time of the last one.
    failed_users: Vec<(u64, Instant)>,
    permits: Arc<Semaphore>,
    /// When the error of the latest throttled failure is due.
    last_error_due: Instant,
}

impl AddressState {
    fn new() -> Self {
        Self {
            failure_count: 0,
            failed_users: Vec::new(),
            permits: Semaphore::new(PERMITS_PER_ADDRESS).into(),
            last_error_due: Instant::now(),
        }
    }

    fn remove_expired_failures(&mut self) {
        self.failed_users.retain(|(_, failed_at)| failed_at.elapsed() < FAILURE_TTL);
        if self.failed_users.is_empty() {
            self.failure_count = 0;
        }
    }

    fn is_throttled(&self, user_hash: u64) -> bool {
        self.failure_count >= UNTHROTTLED_FAILURE_COUNT
            && (self.failed_users.len() >= MAX_USERS_PER_ADDRESS
                || self.failed_users.iter().any(|(hash, _)| *hash == user_hash))
    }
}

/// Permission to check one password. Dropping it lets the next attempt in the queue proceed.
pub struct LoginAttempt<'a> {
    throttle: &'a LoginThrottle,
    address: IpAddr,
    user_hash: u64,
    permit: Option<OwnedSemaphorePermit>,
}

impl Default for LoginThrottle {
    fn default() -> Self {
        Self { addresses: LruCache::new(MAX_ADDRESSES).into(), user_hasher: RandomState::default() }
    }
}

impl LoginThrottle {
    /// Waits until a password for `user` from `address` may be checked, for up to `QUEUE_TIMEOUT`.
    pub async fn begin_attempt(
        &self,
        address: IpAddr,
        user: &[u8],
    ) -> Result<LoginAttempt<'_>, Elapsed> {
        let (address, user_hash) = (get_address_key(address), self.user_hasher.hash_one(user));
        let permits = self.addresses.lock().get_mut(&address).and_then(|state| {
            state.remove_expired_failures();
            state.is_throttled(user_hash).then(|| state.permits.clone())
        });
        let permit = match permits {
            Some(permits) => timeout(QUEUE_TIMEOUT, permits.acquire_owned()).await?.ok(),
            None => None,
        };
        Ok(LoginAttempt { throttle: self, address, user_hash, permit })
    }
}

impl LoginAttempt<'_> {
    pub fn is_throttled(&self) -> bool {
        self.permit.is_some()
    }

    /// Call this without awaiting after the password check, so that concurrent attempts see it.
    pub fn record_failure(&self) {
        let mut addresses = self.throttle.addresses.lock();
        let state = addresses.get_or_insert_mut(self.address, AddressState::new);
        state.failure_count = state.failure_count.saturating_add(1);
        state.failed_users.retain(|(hash, _)| *hash != self.user_hash);
        if state.failed_users.len() >= MAX_USERS_PER_ADDRESS {
            state.failed_users.remove(0);
        }
        state.failed_users.push((self.user_hash, Instant::now()));
    }

    /// Ends a failed attempt. If it is throttled, this waits until its error is due.
    pub async fn delay_failure(self) {
        if !self.is_throttled() {
            return;
        }
        let error_due = {
            let mut addresses = self.throttle.addresses.lock();
            let state = addresses.get_or_insert_mut(self.address, AddressState::new);
            state.last_error_due = state.last_error_due.max(Instant::now()) + FAILURE_INTERVAL;
            state.last_error_due
        };
        sleep_until(error_due).await;
    }
}

/// An IPv6 host can use any address of its /64 network.
fn get_address_key(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    async fn record_failures(throttle: &LoginThrottle, address: &str, user: &str, count: u32) {
        for _ in 0..count {
            let attempt = throttle.begin_attempt(address.parse().unwrap(), user.as_bytes()).await;
            attempt.unwrap().record_failure();
        }
    }

    async fn is_throttled(throttle: &LoginThrottle, address: &str, user: &str) -> bool {
        let attempt = throttle.begin_attempt(address.parse().unwrap(), user.as_bytes()).await;
        attempt.unwrap().is_throttled()
    }

    #[tokio::test]
    async fn only_the_failing_address_and_user_are_throttled() {
        let throttle = LoginThrottle::default();
        record_failures(&throttle, "192.0.2.1", "app", UNTHROTTLED_FAILURE_COUNT - 1).await;
        assert!(!is_throttled(&throttle, "192.0.2.1", "app").await);
        record_failures(&throttle, "192.0.2.1", "app", 1).await;
        record_failures(&throttle, "2001:db8::1", "app", UNTHROTTLED_FAILURE_COUNT).await;
        for (address, user, expected) in [
            ("192.0.2.1", "app", true),
            ("::ffff:192.0.2.1", "app", true),
            ("192.0.2.1", "other", false),
            ("192.0.2.2", "app", false),
            ("2001:db8::2", "app", true),
            ("2001:db8:0:1::1", "app", false),
        ] {
            assert_eq!(is_throttled(&throttle, address, user).await, expected, "{user}@{address}");
        }
    }

    #[tokio::test]
    async fn failures_for_many_users_throttle_every_user() {
        let throttle = LoginThrottle::default();
        for index in 0..100 {
            record_failures(&throttle, "192.0.2.1", &format!("user{index}"), 1).await;
        }
        assert!(is_throttled(&throttle, "192.0.2.1", "other").await);
        let addresses = throttle.addresses.lock();
        assert!(
            addresses.iter().all(|(_, state)| state.failed_users.len() == MAX_USERS_PER_ADDRESS)
        );
    }

    #[tokio::test]
    async fn failures_expire() {
        let throttle = LoginThrottle::default();
        record_failures(&throttle, "192.0.2.1", "app", UNTHROTTLED_FAILURE_COUNT).await;
        for (_, state) in throttle.addresses.lock().iter_mut() {
            state.failed_users[0].1 -= FAILURE_TTL;
        }
        record_failures(&throttle, "192.0.2.1", "app", 1).await;
        assert!(!is_throttled(&throttle, "192.0.2.1", "app").await);
    }

    #[tokio::test]
    async fn the_address_count_is_bounded() {
        let throttle = LoginThrottle::default();
        for bits in 0..20_000 {
            record_failures(&throttle, &Ipv4Addr::from_bits(bits).to_string(), "app", 1).await;
        }
        assert_eq!(throttle.addresses.lock().len(), MAX_ADDRESSES.get());
    }
}
