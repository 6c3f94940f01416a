//! Gives the primary connection the session state that the next command depends on.

use super::effects::may_be_logged_alone;
use super::leftovers::Warnings;
use super::request::Request;
use super::{Session, Side, last_gtid};
use crate::cluster::PRIMARY;
use crate::net::LinkError;
use crate::pool::Settings;
use crate::sql::{InsertId, Plan, PrimaryOnly, Transaction};
use crate::wire::{Expect, ServerError, code, command};

const SIDE: Side = Side::Primary;

impl Session {
    pub(super) async fn restore_session_state(
        &mut self,
        request: &mut Request,
        plan: &Plan,
        settings: &Settings,
    ) -> Result<(), LinkError> {
        let Some(connection) = &mut self.connections[SIDE as usize] else { return Ok(()) };
        // Once a write has been sent, nothing can show that the connection was dead beforehand.
        connection.is_suspect &= !plan.hides_row_count;
        connection.verify().await.inspect_err(|_| self.worker.pool.close_suspects(PRIMARY))?;
        if self.needs_connection_reset(request, plan) {
            Box::pin(self.reset_connection()).await?;
        }
        if self.has_unread_initial_logging(plan) {
            Box::pin(self.check_initial_logging(plan)).await?;
        }
        let Some(connection) = &mut self.connections[SIDE as usize] else { return Ok(()) };
        if request.payload.first() == Some(&command::INIT_DB) {
            connection.adopt_variables(&settings.variables).await?;
        } else if !self.unlearnt && !request.is_ready_on(connection, settings) {
            request.make_ready(connection, settings).await?;
        }
        if self.transaction.must_begin_again {
            connection.query("START TRANSACTION").await?;
            self.transaction.must_begin_again = false;
        }
        if connection.last_gtid.is_none()
            && last_gtid::is_tracked()
            && (plan.changes_data() || may_be_logged_alone(plan) || self.transaction.has_written())
            && !self.leftovers.last_gtid.is_on_primary()
            && self.leftovers.found_rows_on != Some(SIDE)
        {
            let row = Box::pin(connection.read(&["@@last_gtid".to_owned()], false)).await?;
            let value = row.first().and_then(Option::as_deref);
            connection.last_gtid = value.map(|value| String::from_utf8_lossy(value).into());
        }
        // The response to a command that keeps the warnings has their count.
        let may_show_warnings =
            plan.compound || plan.shows_diagnostics() || plan.hides_warnings || plan.keeps_warnings;
        if may_show_warnings
            && connection.has_warnings
            && self.leftovers.warnings.side() != Some(SIDE)
            && self.leftovers.found_rows_on != Some(SIDE)
        {
            connection.clear_warnings();
        }
        if plan.insert_id >= InsertId::Reads && !self.leftovers.insert_id_on_primary {
            connection.adopt_insert_id(self.leftovers.insert_id);
        }
        // Code that counts its own rows is taken to ask only about those.
        if plan.hides_found_rows && !plan.counts_found_rows {
            connection.adopt_found_rows(self.leftovers.found_rows);
        }
        if plan.hides_row_count || plan.hides_warnings || plan.shows_diagnostics() {
            Box::pin(self.restore_diagnostics(plan)).await?;
        } else if plan.compound
            && plan.primary_only == Some(PrimaryOnly::Routine)
            && !connection.facts.dialect.mariadb
            && connection.row_count_of != self.leftovers.last_mark(self.handle.id)
        {
            // MySQL's response to a `CALL` that runs no statement has the connection's last count.
            connection.adopt_row_count(0).await?;
        }
        Ok(())
    }

    /// Restores the row count and the warnings for a statement that reads them on the server.
    async fn restore_diagnostics(&mut self, plan: &Plan) -> Result<(), LinkError> {
        let Some(connection) = &mut self.connections[SIDE as usize] else { return Ok(()) };
        let leftovers = &mut self.leftovers;
        // In a lone `GET DIAGNOSTICS`, any other count has been replaced by its value, or is still
        // on the connection.
        if plan.hides_row_count
            && (!plan.shows_diagnostics() || leftovers.row_count < 0)
            && connection.row_count_of != leftovers.last_mark(self.handle.id)
        {
            // These merely may read it, and must not fail for an account that cannot restore it.
            let is_optional =
                !plan.requires_row_count || plan.primary_only == Some(PrimaryOnly::Write);
            match connection.adopt_row_count(leftovers.row_count).await {
                Err(LinkError::Server(_)) if is_optional => connection.adopt_row_count(0).await?,
                result => result?,
            }
        }
        let must_restore = match leftovers.warnings {
            Warnings::Raised(_) => plan.hides_warnings || plan.shows_diagnostics(),
            Warnings::Saved(_) => plan.hides_warnings,
            _ => false,
        };
        let max_length = connection.get_max_signal_length();
        // Raising a condition sets the row count: to -1 for an error, and to 0 for a warning.
        let keeps_row_count = |&(_, is_error): &(ServerError, bool)| {
            !plan.requires_row_count || leftovers.row_count == -i64::from(is_error)
        };
        let condition = leftovers.warnings.get_single_condition(max_length).filter(keeps_row_count);
        match must_restore.then_some(condition) {
            Some(Some((condition, is_error))) => {
                connection.adopt_condition(&condition, is_error).await?;
                leftovers.warnings = Warnings::On(SIDE);
            }
            Some(None) if !plan.hides_code() => {
                let message = "Sluice cannot restore the previous statement's warnings for this \
                               batch or stored code; send SHOW WARNINGS alone";
                return Err(ServerError::new(code::NOT_SUPPORTED, message).into());
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether `plan` could see state that is not the session's, and that only a reset removes.
    pub(super) fn needs_connection_reset(&self, request: &Request, plan: &Plan) -> bool {
        let Some(connection) = &self.connections[SIDE as usize] else { return false };
        let shows_other_gtid = plan.hides_last_gtid
            && connection.facts.dialect.mariadb
            && (connection.last_gtid.is_none()
                || connection.last_gtid.as_deref() != self.leftovers.last_gtid.get());
        let shows_init_connect_state = || {
            // A connection cannot be reset once a transaction or a cursor is open on it.
            let may_use_state = !plan.effects.is_empty()
                || request.expect() == Expect::Cursor
                || plan.primary_only == Some(PrimaryOnly::UnknownTable)
                || plan.transaction == Transaction::MayCommit
                || self.settings.variables.finds_last_insert
                || !self.autocommits();
            let init_connect = connection.facts.global("init_connect").as_bytes();
            may_use_state
                && !init_connect.is_empty()
                && !self
                    .analyze(init_connect, &self.settings, &self.worker.view())
                    .0
                    .effects
                    .is_empty()
        };
        let needs_first_reset =
            self.holds.is_reset && !connection.is_reset && shows_init_connect_state();
        // `sql_auto_is_null` pins a session, but its connection has no state before an insert.
        let has_state =
            self.transaction.is_open() || !self.holds.is_empty() || self.prepared.has_cursors();
        !self.unlearnt && (shows_other_gtid && self.is_free() || needs_first_reset && !has_state)
    }

    async fn reset_connection(&mut self) -> Result<(), LinkError> {
        if self.leftovers.is_on(SIDE) {
            self.save(SIDE).await?;
        }
        if let Some(connection) = self.connection(SIDE) {
            let was_spoiled = connection.spoiled;
            connection.reset().await?;
            // Without `init_connect`, it is as good as a new connection.
            connection.spoiled = was_spoiled || !connection.facts.global("init_connect").is_empty();
        }
        Ok(())
    }
}
