//! Keeps the pool's cached statements from causing error 1461 for a session's command.

use std::task::Context;

use super::patience::{Patience, Setback};
use super::prepared::retry_after_purge;
use super::relay::Tail;
use super::{Session, Side};
use crate::route::Moment;
use crate::sql::{Effect, Plan};
use crate::wire::code;

impl Session {
    /// Trims the statement caches of an idle session's connections, and has `cx` woken for the next
    /// trim.
    pub(super) fn trim_statement_caches(&mut self, cx: &Context<'_>) {
        for connection in self.connections.iter_mut().flatten() {
            if connection.has_cached_statements() {
                connection.trim_statement_cache(self.worker.cluster().now());
                self.worker.wake_at_next_trim(self.handle.id, cx.waker());
            }
        }
    }

    /// Makes `setback` retryable if it is error 1461, from preparing a statement again at or after
    /// `sent_at`, and a purge may make room.
    pub(super) fn allow_retry_after_purge(
        &mut self,
        mut setback: Setback,
        sent_at: Moment,
    ) -> Setback {
        setback.may_pass |= setback.error.code == code::TOO_MANY_STATEMENTS
            && (self.connection(Side::Primary))
                .is_some_and(|connection| connection.may_reclaim_statements(sent_at));
        setback
    }

    /// A batch or a routine cannot be retried, so it waits for a purge if its `PREPARE` statements
    /// may not fit.
    pub(super) fn purge_before_compound(
        &mut self,
        plan: &Plan,
        retry_budget: &mut Patience,
    ) -> Option<Setback> {
        let connection = self.connections[Side::Primary as usize].as_mut()?;
        let prepare_count = count_prepares(plan);
        if !plan.compound || prepare_count == 0 || !connection.may_block_statements(prepare_count) {
            return None;
        }
        connection.purge_statement_caches();
        let limit = connection.facts.max_prepared_statements;
        (!retry_budget.is_spent(self.worker.cluster())).then(|| retry_after_purge(limit))
    }

    /// Requests a purge if `tail` ends in error 1461. For a single text `PREPARE` that may succeed
    /// afterwards, also discards the response and returns the retry.
    pub(super) fn purge_after_limit_error(
        &mut self,
        plan: &Plan,
        tail: &Tail,
        sent_at: Moment,
    ) -> Option<Setback> {
        tail.outcome.error.filter(|&error| error == code::TOO_MANY_STATEMENTS)?;
        let connection = self.connection(Side::Primary)?;
        connection.purge_statement_caches();
        let is_single_prepare = !plan.compound && count_prepares(plan) == 1;
        if !is_single_prepare || !tail.is_whole || !connection.may_reclaim_statements(sent_at) {
            return None;
        }
        connection.link.channel.consume(tail.length);
        (connection.has_warnings, connection.row_count_of) = (true, Default::default());
        Some(retry_after_purge(connection.facts.max_prepared_statements))
    }
}

/// Code that Sluice cannot read counts as one.
fn count_prepares(plan: &Plan) -> usize {
    let prepares = plan.effects.iter().filter(|effect| matches!(effect, Effect::Prepare { .. }));
    prepares.count() + usize::from(plan.hides_code())
}
