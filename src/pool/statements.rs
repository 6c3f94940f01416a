//! The statements that are prepared on one server connection.
//!
//! A statement stays cached after its client has closed it, for drivers that prepare, execute and
//! close for each query. It still counts against the server's `max_prepared_stmt_count`, so such
//! statements have a budget and expire.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use lru::LruCache;

use super::statement_usage::StatementUsage;
use super::{Quota, Settings};
use crate::route::Moment;

/// How often a connection that is not running a command has its cache trimmed.
pub const STATEMENT_TRIM_INTERVAL: Duration = Duration::from_millis(100);
/// A closed statement expires when it has not been used for one to two of these intervals.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(3);
const MOST_PER_CONNECTION: usize = 512;
/// Of their texts, which outlive the clients that prepared them.
const MOST_BYTES: usize = 16 << 20;

/// A statement's text, with the settings that give it its meaning.
#[derive(Debug, Clone)]
pub struct StatementKey {
    pub sql: Box<[u8]>,
    pub settings: Settings,
    hash: u64,
}

impl StatementKey {
    pub fn new(sql: &[u8], settings: Settings) -> Arc<Self> {
        let hash = foldhash::quality::FixedState::default().hash_one((sql, &settings.schema));
        Arc::new(Self { sql: sql.into(), settings, hash })
    }

    /// Whether its text means under `settings` what it meant when it was prepared.
    pub fn parses_alike(&self, settings: &Settings) -> bool {
        self.settings.schema == settings.schema
            && self.settings.variables.parses_like(&settings.variables)
    }
}

impl PartialEq for StatementKey {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.sql == other.sql && self.parses_alike(&other.settings)
    }
}

impl Eq for StatementKey {}

impl Hash for StatementKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// A statement as one server connection has it.
struct ServerStatement {
    id: u32,
    /// For each parameter, the type that it has been executed with. MySQL goes on using that for
    /// later values of a similar type, and would round an integer after a double.
    types: Vec<[u8; 2]>,
    /// The key of a client that has used it. A close, a reset or a disconnect drops that key.
    client_key: Weak<StatementKey>,
    /// Whether it has been used since the last expiry check.
    was_used: bool,
}

impl ServerStatement {
    fn is_closed(&self) -> bool {
        self.client_key.strong_count() == 0
    }

    /// Takes on `types`, unless one differs from its own. NULL goes with any.
    fn accepts(&mut self, types: &[[u8; 2]]) -> bool {
        const NULL: u8 = 6;
        self.types.resize(types.len(), [NULL, 0]);
        let agree =
            |(own, new): (&[u8; 2], &[u8; 2])| own == new || own[0] == NULL || new[0] == NULL;
        let accepts = self.types.iter().zip(types).all(agree);
        if accepts {
            self.types
                .iter_mut()
                .zip(types)
                .filter(|(own, _)| own[0] == NULL)
                .for_each(|(own, new)| *own = *new);
        }
        accepts
    }
}

/// Least recently used first out. All are counted in the server's [`Quota`].
pub struct Statements {
    /// The keys are copies, so that they do not keep a `client_key` alive.
    ids: LruCache<StatementKey, ServerStatement>,
    quota: Arc<Quota>,
    /// This cache's part of the server's `closed_count`.
    closed_count: usize,
    /// Whether a `COM_STMT_CLOSE` may be queued and not yet written.
    pub has_unsent_closes: bool,
    purge_epoch: u64,
    trimmed_at: Moment,
    expiry_checked_at: Moment,
}

impl Statements {
    pub fn new(quota: Arc<Quota>) -> Self {
        Self {
            ids: LruCache::unbounded(),
            closed_count: 0,
            has_unsent_closes: false,
            purge_epoch: quota.statements.get_purge_epoch(),
            trimmed_at: Moment::NEVER,
            expiry_checked_at: Moment::NEVER,
            quota,
        }
    }

    pub fn get_usage(&self) -> &StatementUsage {
        &self.quota.statements
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn get(&mut self, key: &Arc<StatementKey>, types: &[[u8; 2]]) -> Option<u32> {
        let statement = self.ids.get_mut(&**key)?;
        statement.was_used = true;
        if statement.is_closed() {
            statement.client_key = Arc::downgrade(key);
        }
        statement.accepts(types).then_some(statement.id)
    }

    /// Returns the id that it replaces, which must be closed.
    pub fn insert(&mut self, key: &Arc<StatementKey>, id: u32) -> Option<u32> {
        if self.ids.is_empty() {
            self.purge_epoch = self.get_usage().get_purge_epoch();
        }
        let client_key = Arc::downgrade(key);
        let statement = ServerStatement { id, types: Vec::new(), client_key, was_used: true };
        let replaced = self.ids.put(StatementKey::clone(key), statement);
        self.get_usage().cached_count.fetch_add(replaced.is_none().into(), SeqCst);
        replaced.map(|statement| statement.id)
    }

    pub fn remove(&mut self, key: &StatementKey) -> Option<u32> {
        self.ids.pop(key).map(|statement| self.uncount_statement(statement))
    }

    pub fn remove_oldest(&mut self) -> Option<u32> {
        self.ids.pop_lru().map(|(_, statement)| self.uncount_statement(statement))
    }

    /// Returns the id of `statement`, which has been removed from `ids`.
    fn uncount_statement(&mut self, statement: ServerStatement) -> u32 {
        self.get_usage().cached_count.fetch_sub(1, SeqCst);
        self.set_closed_count(self.closed_count.min(self.ids.len()));
        statement.id
    }

    fn set_closed_count(&mut self, closed_count: usize) {
        let change = closed_count.wrapping_sub(self.closed_count);
        self.get_usage().closed_count.fetch_add(change, SeqCst);
        self.closed_count = closed_count;
    }

    pub fn must_purge(&self) -> bool {
        !self.ids.is_empty() && self.purge_epoch != self.get_usage().get_purge_epoch()
    }

    pub fn is_trim_due(&self, now: Moment) -> bool {
        // Half of the interval, so that a timer's jitter does not make it skip every other tick.
        self.must_purge()
            || !self.ids.is_empty() && now.since(self.trimmed_at) >= STATEMENT_TRIM_INTERVAL / 2
    }

    /// Evicts all statements if a purge was requested, and otherwise the closed ones that have
    /// expired or exceed their budget. Returns their ids, which must be closed on the server.
    pub fn trim(&mut self, server_limit: usize, now: Moment) -> Vec<u32> {
        self.trimmed_at = now;
        if self.must_purge() {
            self.get_usage().evicted_at.raise(now);
            return std::iter::from_fn(|| self.remove_oldest()).collect();
        }
        let closed_count = self.ids.iter().filter(|(_, statement)| statement.is_closed()).count();
        self.set_closed_count(closed_count);
        let excess_count = self.get_usage().count_excess(server_limit, now);
        let is_expiry_due = now.since(self.expiry_checked_at) >= EXPIRY_INTERVAL;
        if is_expiry_due {
            self.expiry_checked_at = now;
        } else if excess_count == 0 {
            return Vec::new();
        }
        let mut evicted_keys = Vec::new();
        for (key, statement) in self.ids.iter_mut().rev() {
            let has_expired = is_expiry_due && !std::mem::take(&mut statement.was_used);
            if statement.is_closed() && (has_expired || evicted_keys.len() < excess_count) {
                evicted_keys.push(key.clone());
            }
        }
        if !evicted_keys.is_empty() {
            self.get_usage().evicted_at.raise(now);
            self.set_closed_count(closed_count.saturating_sub(evicted_keys.len()));
        }
        evicted_keys.iter().filter_map(|key| self.remove(key)).collect()
    }

    /// Whether the texts leave no room for this one.
    pub fn is_too_heavy_for(&self, key: &StatementKey) -> bool {
        self.ids.iter().map(|(own, _)| own.sql.len()).sum::<usize>() + key.sql.len() > MOST_BYTES
    }

    /// Whether one should go before another comes. A quarter of the server's limit is left to others.
    pub fn is_full(&self, server_limit: usize) -> bool {
        self.ids.len() >= MOST_PER_CONNECTION
            || self.get_usage().cached_count.load(SeqCst) >= server_limit / 4 * 3
    }
}

impl Drop for Statements {
    fn drop(&mut self) {
        self.set_closed_count(0);
        self.get_usage().cached_count.fetch_sub(self.ids.len(), SeqCst);
    }
}
