//! Writes that would make the replicas differ from the primary. One that they will not get is
//! rejected, and one that they may apply differently makes its tables primary-only.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tracing::warn;

use super::statement::Planned;
use super::{Session, Side};
use crate::cluster::{Cluster, InFlight, Trust, View};
use crate::net::LinkError;
use crate::route::{ChangedObjects, WriteSet};
use crate::sql::{Change, Effect, Plan, PrimaryOnly, Writes};
use crate::wire::{Outcome, ServerError, code};

const CATALOG_TIMEOUT: Duration = Duration::from_secs(10);

/// The session variables that decide how writes reach the replicas.
#[derive(Debug, Default)]
pub struct LoggingState {
    /// Whether a statement that Sluice could analyse has assigned one of them.
    pub is_assigned: bool,
    /// The setting with which the replicas miss the session's writes.
    disabled_by: Option<&'static str>,
    /// `None` until the session may have changed `binlog_format`.
    is_statement_format: Option<bool>,
    /// Whether an unsafe statement has written one of the session's temporary tables.
    has_diverged_temporary_table: bool,
}

/// A write under `binlog_format = STATEMENT`. If it is dropped while `is_unsafe` is set, as when
/// the session ends before the response, the tables become primary-only.
pub struct UnsafeWriteGuard {
    cluster: Arc<Cluster>,
    changed: ChangedObjects,
    is_unsafe: bool,
    /// Whether it reads a table that differs on the replicas, which the server does not know.
    has_diverged_source: bool,
    may_write_temporary_table: bool,
    /// Whether the server reports an unsafe statement among the warnings of the response.
    has_reliable_notes: bool,
    /// Keeps reads on the primary until the response's warnings have been read, with their count.
    pending_check: Option<(InFlight, u16)>,
}

impl Session {
    /// Whether the statement must be planned again once the catalog has the latest DDL.
    pub(super) fn needs_current_catalog(&self, planned: &Planned) -> bool {
        planned.view.trust == Trust::Changing
            && self.find_disabling_setting(&planned.plan).is_some()
    }

    pub(super) async fn wait_for_catalog(&self) {
        let _ = timeout(CATALOG_TIMEOUT, self.worker.cluster().knowledge.caught_up()).await;
    }

    fn find_disabling_setting(&self, plan: &Plan) -> Option<&'static str> {
        let assigned = plan.logging.may_disable.then_some("sql_log_bin or server_id assigned");
        self.holds.logging.disabled_by.or(assigned)
    }

    fn find_changed_objects(&self, plan: &Plan) -> ChangedObjects {
        ChangedObjects::from_plan(plan, |name| self.holds.is_temporary(name))
    }

    /// Rejects a write that the replicas will not get, unless none of them serves its tables.
    pub(super) fn check_unreplicated_write(
        &self,
        plan: &Plan,
        view: &View,
    ) -> Result<(), ServerError> {
        let Some(setting) = self.find_disabling_setting(plan) else { return Ok(()) };
        let mut changed = self.find_changed_objects(plan);
        // Without the catalog, the tables that triggers and cascades reach are not known.
        changed.is_unbounded |= view.trust == Trust::Blind && !changed.tables.is_empty();
        if !changed.is_primary_only(&self.worker.cluster().setup().config, &view.catalog) {
            metrics::counter!("sluice_unreplicated_writes_rejected_total").increment(1);
            let message = format!(
                "Sluice rejected this write, because with {setting} the replicas would not get \
                 it. To allow it, add this rule before all others and reload Sluice:\n{}",
                changed.format_rule()
            );
            return Err(ServerError::new(code::UNKNOWN_ERROR, message));
        }
        // A hint, the Redis port or a later configuration could still use a stale source.
        let mut writes = to_write_set(&changed);
        let tables = changed.tables.iter().cloned().collect();
        self.worker.filters().stamp(&Writes { tables, ..Writes::default() }, &mut writes);
        mark_diverged(self.worker.cluster(), &writes, &changed, UNREPLICATED);
        Ok(())
    }

    /// Whether `init_connect` may have assigned logging variables that have not been read yet.
    pub(super) fn has_unread_initial_logging(&self, plan: &Plan) -> bool {
        let Some(connection) = &self.connections[Side::Primary as usize] else { return false };
        self.holds.logging.is_statement_format.is_none() && plan.changes_data() && {
            let init_connect = connection.facts.global("init_connect").to_ascii_lowercase();
            ["sql_log_bin", "server_id", "binlog_format"]
                .iter()
                .any(|name| init_connect.contains(name))
        }
    }

    /// Reads them before the session's first write, and checks that write.
    pub(super) async fn check_initial_logging(&mut self, plan: &Plan) -> Result<(), LinkError> {
        self.holds.logging.is_assigned = true;
        self.load_logging_state().await?;
        Ok(self.check_unreplicated_write(plan, &self.worker.view())?)
    }

    /// Reads the session's logging variables. On MySQL this raises a deprecation warning, so the
    /// session's warnings must have been saved.
    pub(super) async fn load_logging_state(&mut self) -> Result<(), LinkError> {
        let Some(connection) = self.connection(Side::Primary) else { return Ok(()) };
        let conditions = [
            "@@sql_log_bin + 0",
            "@@server_id = @@global.server_id",
            "@@binlog_format = 'STATEMENT'",
        ];
        let row = connection.read(&conditions.map(String::from), false).await?;
        let [is_logged, has_global_server_id, is_statement_format] =
            [0, 1, 2].map(|index| row.get(index).and_then(Option::as_deref) == Some(b"1"));
        let state = &mut self.holds.logging;
        let was_disabled = state.disabled_by.is_some();
        state.is_statement_format = Some(is_statement_format);
        state.disabled_by = match (is_logged, has_global_server_id) {
            (false, _) => Some("sql_log_bin = 0"),
            (true, false) => Some("the session's server_id"),
            (true, true) => None,
        };
        // Dynamic SQL that has disabled logging may have written anything afterwards. A new
        // `server_id` also applies to what the open transaction has written.
        let has_missed_writes = !state.is_assigned || self.transaction.has_written();
        if state.disabled_by.is_some() && !was_disabled && has_missed_writes {
            let changed = ChangedObjects::everything();
            mark_diverged(self.worker.cluster(), &to_write_set(&changed), &changed, UNREPLICATED);
        }
        Ok(())
    }

    /// Returns a guard if the statement that is about to be sent may be logged as a statement.
    pub(super) fn guard_unsafe_write(&self, plan: &Plan) -> Option<Box<UnsafeWriteGuard>> {
        let connection = self.connections[Side::Primary as usize].as_ref()?;
        let is_statement_format = || {
            (self.holds.logging.is_statement_format)
                .unwrap_or_else(|| connection.facts.global("binlog_format") == "STATEMENT")
        };
        let cluster = self.worker.cluster();
        let creates_temporary_table =
            plan.effects.iter().any(|effect| matches!(effect, Effect::CreateTemporary(_)));
        if !(plan.changes_data() || creates_temporary_table)
            || !(plan.effects.contains(&Effect::SetsLogging) || is_statement_format())
            || cluster.setup().config.replicas.is_empty()
        {
            return None;
        }
        let has_notes = !plan.logging.may_hide_notes
            && !matches!(self.settings.variables.text("sql_notes"), "0" | "OFF");
        // A procedure's handlers and later statements can remove a note.
        let is_procedure = plan.primary_only == Some(PrimaryOnly::Routine) && plan.compound;
        let has_diverged_source = cluster.has_diverged(&plan.logging.source_tables)
            // A multi-table `UPDATE` or `DELETE` reads the tables that it may write.
            || plan.writes.tables.len() > 1 && cluster.has_diverged(&plan.writes.tables)
            || plan.logging.uses_unlisted_table && self.holds.logging.has_diverged_temporary_table;
        Some(Box::new(UnsafeWriteGuard {
            cluster: cluster.clone(),
            changed: self.find_changed_objects(plan),
            is_unsafe: has_diverged_source
                || plan.logging.may_be_unsafe
                || !has_notes && plan.hides_code(),
            has_diverged_source,
            may_write_temporary_table: creates_temporary_table || !plan.writes.unlisted.is_empty(),
            has_reliable_notes: has_notes && !is_procedure,
            pending_check: None,
        }))
    }

    /// Reads the warnings of the guarded write, if they decide whether it was unsafe.
    pub(super) async fn check_unsafe_write(
        &mut self,
        mut guard: Box<UnsafeWriteGuard>,
    ) -> Result<(), LinkError> {
        if let (Some((_, warning_count)), Some(connection)) =
            (&guard.pending_check, self.connection(Side::Primary))
        {
            let warnings = connection.query("SHOW WARNINGS").await?;
            let row_count = warnings.rows.len();
            let is_reported =
                (0..row_count).any(|row| warnings.number(row, 1) == Some(code::UNSAFE_FOR_BINLOG));
            // `max_error_count` cuts the list.
            let is_complete = guard.has_reliable_notes && row_count >= usize::from(*warning_count);
            guard.is_unsafe = is_reported || guard.is_unsafe && !is_complete;
        }
        self.holds.logging.has_diverged_temporary_table |=
            guard.is_unsafe && guard.may_write_temporary_table;
        Ok(())
    }
}

impl UnsafeWriteGuard {
    /// Call this while the write still counts as in flight.
    pub fn record_response(&mut self, Planned { plan, view, .. }: &Planned, outcome: &Outcome) {
        self.has_reliable_notes &= !outcome.has_earlier_warnings;
        if outcome.error.is_some() && !plan.compound && !plan.writes.immediate {
            // It has been rolled back.
            self.is_unsafe = false;
        } else if self.has_diverged_source {
            self.is_unsafe = true;
        } else if outcome.left_warnings() {
            let writes = to_write_set(&self.changed);
            let in_flight =
                InFlight::begin(&self.cluster, writes, Change::Nothing, view.generation);
            self.pending_check = Some((in_flight, outcome.warnings));
        } else {
            self.is_unsafe &= !self.has_reliable_notes;
        }
        if self.is_unsafe && self.pending_check.is_none() {
            // The guard is dropped only after the client has the response.
            mark_diverged(&self.cluster, &to_write_set(&self.changed), &self.changed, UNSAFE);
        }
    }
}

impl Drop for UnsafeWriteGuard {
    fn drop(&mut self) {
        if self.is_unsafe {
            mark_diverged(&self.cluster, &to_write_set(&self.changed), &self.changed, UNSAFE);
        }
    }
}

const UNREPLICATED: &str = "a write was kept out of the binary log or from the replicas";
const UNSAFE: &str = "a write was unsafe for binlog_format = STATEMENT (use ROW or MIXED)";

fn to_write_set(changed: &ChangedObjects) -> WriteSet {
    let mut writes = WriteSet::default();
    writes.everything = changed.is_unbounded;
    changed.tables.iter().for_each(|table| writes.insert(table));
    writes
}

fn mark_diverged(cluster: &Cluster, writes: &WriteSet, changed: &ChangedObjects, cause: &str) {
    if !writes.is_empty() && cluster.mark_diverged(writes) {
        metrics::counter!("sluice_diverging_writes_total").increment(1);
        warn!(
            "{cause}, so the replicas may differ from the primary, and the tables of this rule are \
             primary-only until Sluice restarts; repair the replicas before that, or add the rule: {}",
            changed.format_rule().replace('\n', " ")
        );
    }
}
