//! What a statement on the primary does to the write stamps and to the session's own state.

use super::request::Request;
use super::statement::Planned;
use super::{Session, Side, last_gtid};
use crate::cluster::{InFlight, Trust};
use crate::route::WriteSet;
use crate::sql::{self, Change, Effect, Lasting, Plan, PrimaryOnly, RowKeys};
use crate::wire::{Outcome, Status, code};

const SIDE: Side = Side::Primary;

impl Session {
    pub(super) fn autocommits(&self) -> bool {
        self.status.contains(Status::SERVER_STATUS_AUTOCOMMIT)
    }

    /// Marks what the statement may make visible as in flight. Returns whether it may commit, in
    /// which case the last of the connection's marks is for this statement alone.
    pub(super) fn start_writes(&mut self, request: &Request, planned: &Planned) -> bool {
        let Planned { plan, view, .. } = planned;
        let is_locked =
            self.holds.has_locked_tables() || plan.effects.contains(&Effect::LockTables);
        // Each row would otherwise add a mark, for as long as the lock lasts.
        let is_by_row = !plan.writes.tables.is_empty() && !is_locked;
        let rows = is_by_row.then(|| self.rows_of(request, plan)).flatten();
        self.leftovers.generates_all_ids =
            rows.as_ref().is_some_and(|rows| rows.generates && rows.hashes.is_empty());
        let (mut writes, is_guess) = self.writes_of(plan, rows.as_ref());
        writes.everything |= (is_guess || view.trust != Trust::Current) && !writes.is_empty();
        let autocommit = self.autocommits();
        let commit = (self.transaction.start(plan, &writes, autocommit, view.generation))
            .filter(|(writes, _)| !writes.is_empty() || plan.change != Change::Nothing);
        let cluster = self.worker.cluster();
        let Some(connection) = &mut self.connections[SIDE as usize] else { return false };
        // Without transactions a write shows at once, yet may reach the binary log only at the end.
        // Under LOCK TABLES it reaches the replicas at once, though nobody may see it before the end.
        if (plan.writes.immediate || writes.everything || is_locked && !writes.is_empty())
            && !connection.in_flight.iter().any(|own| own.covers(&writes))
        {
            connection.in_flight.push(InFlight::begin(
                cluster,
                writes,
                Change::Nothing,
                view.generation,
            ));
        }
        let Some((writes, generation)) = commit else { return false };
        connection.in_flight.push(InFlight::begin(cluster, writes, plan.change, generation));
        true
    }

    /// The tables that the plan names, and whether the catalog lacks one, which may reach any.
    fn writes_of(&self, plan: &Plan, rows: Option<&RowKeys>) -> (WriteSet, bool) {
        let mut writes = WriteSet::default();
        match rows {
            Some(rows) => writes = self.worker.cluster().write_set(rows),
            None => plan.writes.tables.iter().for_each(|table| writes.insert(table)),
        }
        self.worker.filters().stamp(&plan.writes, &mut writes);
        writes.everything |= plan.writes.everything;
        let mut is_guess = false;
        for name in plan.writes.unlisted.iter().filter(|name| !self.holds.is_temporary(name)) {
            writes.insert(&name.to_table());
            is_guess = true;
        }
        (writes, is_guess)
    }

    /// Stamps the row that an insert was given, so that its lookup does not try a replica first.
    fn record_new_row(&mut self, Planned { plan, view, .. }: &Planned, id: u64) {
        let Some(row) = plan.keyed.as_ref().and_then(|keyed| keyed.generated(id)) else { return };
        let writes = self.worker.cluster().write_set(&row);
        if self.autocommits() && !self.transaction.is_open() {
            drop(InFlight::begin(self.worker.cluster(), writes, Change::Nothing, view.generation));
        } else {
            self.transaction.add(&writes);
        }
    }

    pub(super) fn record_effects(&mut self, planned: &Planned, outcome: &Outcome) {
        let Planned { plan, view, .. } = planned;
        let succeeded = outcome.error.is_none();
        if outcome.insert_id != 0 {
            self.record_new_row(planned, outcome.insert_id);
        }
        let is_typo = outcome.error == Some(code::NO_SUCH_ROUTINE)
            && plan.primary_only != Some(PrimaryOnly::Batch)
            && self.is_free();
        let Some(connection) = &mut self.connections[SIDE as usize] else { return };
        // What could not be learnt while the password had expired can be now.
        self.unlearnt |= succeeded && plan.change == Change::Logins && connection.password_expired;
        if is_typo {
            // A misspelt name must not keep the session here. Closing ends whatever ran before it.
            connection.spoiled = true;
        } else {
            self.holds.record(plan, succeeded, &self.settings);
        }
        if view.trust == Trust::Blind && plan.uses_tables {
            self.holds.add_lasting(Lasting::Routine);
        }
        // A `SET` that fails may have made the assignments before the failing one. A `COM_INIT_DB`
        // that fails leaves the connection's schema, which may not be the session's.
        let is_command = plan.keeps_warnings;
        self.unlearnt |= plan.changes_settings && (succeeded || !is_command)
            || (plan.effects.iter())
                .any(|effect| *effect == Effect::SetsLogging || is_about_named_locks(effect));
        self.record_leftovers(plan, outcome, SIDE, view.primary.dialect.mariadb);
        self.leftovers.row_count_on_primary =
            view.catalog.reads_caller_row_count && self.leftovers.row_count > 0;
    }

    /// Records that MariaDB may have given the statement a GTID.
    pub(super) fn record_last_gtid(&mut self, plan: &Plan, may_commit: bool, outcome: &Outcome) {
        let may_be_logged = may_commit || may_be_logged_alone(plan);
        let Some(connection) = self.connection(SIDE).filter(|_| may_be_logged) else { return };
        let baseline = connection.last_gtid.take();
        let is_tracked = last_gtid::count_commit();
        self.leftovers.last_gtid.record_commit(baseline.filter(|_| is_tracked));
        let has_changed_rows = plan.transaction == sql::Transaction::Ends && !plan.rolls_back
            || outcome.affected.is_some_and(|row_count| row_count > 0);
        self.leftovers.last_gtid.logged_commit =
            (may_commit && has_changed_rows).then(|| self.leftovers.last_mark(self.handle.id));
    }

    pub(super) fn finish_transaction(&mut self, plan: &Plan, succeeded: bool, outcome: &Outcome) {
        self.set_status(outcome);
        let was_open = self.transaction.is_open();
        let is_settled = self.transaction.finish(plan, succeeded, self.status);
        let runs_transaction = was_open
            || self.transaction.is_open()
            || plan.contains_begin
            || plan.compound && plan.uses_tables;
        self.holds.has_transaction_mode |= plan.sets_transaction_mode && runs_transaction;
        if !is_settled {
            return;
        }
        let is_explicit_end = succeeded && plan.transaction == sql::Transaction::Ends;
        let has_ended = was_open || is_explicit_end || self.holds.has_transaction_mode;
        if has_ended && !plan.effects.contains(&Effect::NextTransaction) {
            // `SET autocommit = 1` and a deadlock end a transaction and leave its mode in force.
            self.holds.transaction_ended(plan.changes_settings || !succeeded);
        }
        if !self.holds.has_locked_tables()
            && let Some(connection) = self.connection(SIDE)
        {
            connection.in_flight.clear();
        }
    }
}

/// Whether such a lock is held afterwards depends on the result, so the server is asked.
pub fn is_about_named_locks(effect: &Effect) -> bool {
    matches!(effect, Effect::GetLock(_) | Effect::ReleaseLock)
}

/// Whether the server may log the statement although it changes no row, as it does `ANALYZE TABLE`.
pub fn may_be_logged_alone(plan: &Plan) -> bool {
    plan.change != Change::Nothing
        || plan.transaction == sql::Transaction::MayCommit && !(plan.repeatable || plan.begins)
}
