//! Preparing and closing statements, so that the server has just those in the connection's cache.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::Connection;
use crate::net::{Answer, LinkError};
use crate::pool::StatementKey;
use crate::route::Moment;
use crate::wire::{Expect, code, command};

impl Connection {
    /// The id of a statement that can be executed with parameters of these types.
    pub fn prepared(&mut self, key: &Arc<StatementKey>, types: &[[u8; 2]]) -> Option<u32> {
        // MariaDB works out the types afresh at each execution.
        self.statements.get(key, if self.facts.dialect.mariadb { &[] } else { types })
    }

    /// Prepares a statement under the connection's present settings, and keeps it.
    pub async fn prepare(&mut self, key: &Arc<StatementKey>) -> Result<Answer, LinkError> {
        self.evict_statements(self.cluster.now());
        if self.statements.is_full(self.get_statement_limit()) {
            self.close_oldest_statement();
        }
        while self.statements.is_too_heavy_for(key) && self.close_oldest_statement() {}
        let payload = [&[command::STMT_PREPARE], &*key.sql].concat();
        loop {
            let answer = self.ask(&payload, Expect::Prepared).await?;
            if let Some(prepared) = answer.outcome.prepared
                && let Some(replaced) = self.statements.insert(key, prepared.id)
            {
                self.close_statement(replaced);
            }
            if answer.outcome.error != Some(code::TOO_MANY_STATEMENTS) {
                return Ok(answer);
            }
            // The server closes this connection's statements before it runs the next command.
            let can_retry = !self.statements.is_empty();
            self.purge_statement_caches();
            if !can_retry {
                return Ok(answer);
            }
        }
    }

    /// For error 1461: has every connection to this server, on any worker, close its cached
    /// statements. The others do so at their next [`Self::trim_statement_cache`].
    pub fn purge_statement_caches(&mut self) {
        let now = self.cluster.now();
        self.statements.get_usage().request_purge(now);
        self.trim_statement_cache(now);
    }

    /// Whether a command that was sent at `sent_at` and got error 1461 may succeed after a purge.
    pub fn may_reclaim_statements(&self, sent_at: Moment) -> bool {
        self.statements.get_usage().may_have_exhausted_limit(sent_at)
    }

    /// Whether cached statements may keep the server from preparing `count` more.
    pub fn may_block_statements(&self, count: usize) -> bool {
        let usage = self.statements.get_usage();
        usage.count_free(self.get_statement_limit()) < count
            && usage.may_have_exhausted_limit(self.cluster.now())
    }

    pub fn has_cached_statements(&self) -> bool {
        !self.statements.is_empty() || self.statements.has_unsent_closes
    }

    pub(in crate::pool) fn must_purge_statements(&self) -> bool {
        self.statements.must_purge()
    }

    /// Closes the statements that should no longer be cached. No command may be queued or running.
    pub fn trim_statement_cache(&mut self, now: Moment) {
        if self.statements.is_trim_due(now) {
            self.evict_statements(now);
        }
        if self.statements.has_unsent_closes {
            // An incomplete write is continued by the next call, or by the next command.
            let sent = self.link.poll_send(&mut Context::from_waker(Waker::noop()));
            self.statements.has_unsent_closes = !matches!(sent, Poll::Ready(Ok(())));
        }
    }

    fn evict_statements(&mut self, now: Moment) {
        for id in self.statements.trim(self.get_statement_limit(), now) {
            self.close_statement(id);
        }
    }

    /// The server's current `max_prepared_stmt_count`.
    fn get_statement_limit(&self) -> usize {
        let facts = self.cluster.servers[self.server].facts();
        facts.as_ref().unwrap_or(&self.facts).max_prepared_statements
    }

    /// Takes a statement out of the cache, for a use that leaves state in it.
    pub fn withdraw_statement(&mut self, key: &Arc<StatementKey>) -> Option<u32> {
        self.statements.remove(key)
    }

    /// The server does not answer this, so it goes out with the next write or trim.
    pub fn close_statement(&mut self, id: u32) {
        self.link.queue(&command::close_statement(id));
        self.statements.has_unsent_closes = true;
    }

    pub(super) fn close_oldest_statement(&mut self) -> bool {
        self.statements.remove_oldest().inspect(|&id| self.close_statement(id)).is_some()
    }
}
