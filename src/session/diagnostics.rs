//! Statements that ask about earlier ones, which may have run on other connections.

use std::ops::Range;

use super::leftovers::{SavedWarnings, Warnings};
use super::request::Request;
use super::settle::REPLICA_PATIENCE;
use super::statement::Planned;
use super::{End, SIDES, Session, Side, last_gtid};
use crate::cluster::PRIMARY;
use crate::net::LinkError;
use crate::pool::Want;
use crate::sql::{Diagnostic, Lasting, Plan, Recalled, Special};
use crate::wire::packet::put_counted;
use crate::wire::{Row, ServerError, code};

impl Session {
    /// Makes such a statement give the session's own values. Returns whether that has answered it.
    pub(super) async fn supply_diagnostics(
        &mut self,
        request: &mut Request,
        planned: &Planned,
    ) -> Result<bool, End> {
        let plan = &planned.plan;
        self.save_recalled_values(request, plan).await?;
        if let Some(name) = self.leftovers.find_lost_value(plan) {
            let cause = format!("the statement reads {name}, which only a closed connection had");
            return Err(End::ServerLost(LinkError::Unusable(cause)));
        }
        if plan.has_recall(Recalled::LastGtid) && self.leftovers.last_gtid.get().is_none() {
            let message = "Sluice did not record @@last_gtid for this session's last commit; it \
                           does for all later commits";
            self.refuse(request.next, ServerError::new(code::NOT_SUPPORTED, message)).await?;
            return Ok(true);
        }
        if !plan.recalls.is_empty() {
            // Locks and the process list show the id of the connection that the session is pinned
            // to. The session keeps that connection, so that `KILL` of the id reaches no other.
            let connection_id = self.is_free().then_some(self.handle.id);
            if connection_id.is_none() && plan.has_recall(Recalled::ConnectionId) {
                self.holds.add_lasting(Lasting::ConnectionId);
            }
            request.rewrite(|sql| self.leftovers.fill_in(sql, plan, connection_id));
        }
        if let Some(Special::ShowVariables { filter }) = &plan.special {
            self.supply_last_gtid_to_list(request, filter.clone());
        }
        // The primary has these, or is given them with the session's other state.
        if !plan.shows_diagnostics()
            || matches!(self.leftovers.warnings, Warnings::On(Side::Primary) | Warnings::Raised(_))
        {
            return Ok(false);
        }
        if matches!(self.leftovers.warnings, Warnings::None) {
            // The connection's own warnings will be cleared, along with what else is on it.
            self.settle(Side::Primary).await?;
        }
        let saved = self.leftovers.warnings.saved().cloned();
        match (&plan.special, saved) {
            (&Some(Special::ShowWarnings { errors_only, offset, limit }), Some(saved)) => {
                let is_wanted =
                    |row: &&Row| !errors_only || row.first() == Some(&Some(b"Error".into()));
                let count = |number: u64| number.try_into().unwrap_or(usize::MAX);
                let rows = (saved.shown.rows.iter().filter(is_wanted))
                    .skip(count(offset))
                    .take(limit.map_or(usize::MAX, count))
                    .map(|row| warning_row(row, request.execution().is_some()));
                let reply = saved.shown.reply(rows, self.profile.capabilities, self.status);
                self.leftovers.set_row_count(-1);
                self.client.write_packets(request.next, &reply).await?;
                return Ok(true);
            }
            (&Some(Special::CountWarnings { errors_only }), Some(saved)) => {
                let (name, count) = match errors_only {
                    true => ("@@session.error_count", saved.error_count),
                    false => ("@@session.warning_count", saved.warning_count),
                };
                request.rewrite(|_| {
                    format!("SELECT IF(TRUE, CAST({count} AS UNSIGNED), {name}) AS `{name}`").into()
                });
            }
            (Some(Special::GetDiagnostics(items)), saved)
                if saved.is_some() || asks_for_row_count(items) =>
            {
                let (sql, _) = request.sql().unwrap_or_default();
                let Some(set) = as_assignments(
                    sql,
                    items,
                    self.leftovers.row_count,
                    &saved.unwrap_or_default(),
                ) else {
                    let message = "Sluice has kept only the level, number and text of these conditions; use SHOW WARNINGS";
                    self.refuse(request.next, ServerError::new(code::NOT_SUPPORTED, message))
                        .await?;
                    return Ok(true);
                };
                request.rewrite(|_| set);
            }
            _ => {}
        }
        Ok(false)
    }

    /// Rewrites `SHOW VARIABLES` if the connection cannot be made to show the session's `last_gtid`.
    /// `filter` is the span of the statement's `LIKE` or `WHERE` clause.
    fn supply_last_gtid_to_list(&mut self, request: &mut Request, filter: Range<usize>) {
        let gtid = self.leftovers.last_gtid.get().unwrap_or_default();
        let connection = self.connections[Side::Primary as usize].as_ref();
        let is_on_connection =
            connection.is_some_and(|each| each.last_gtid.as_deref() == Some(gtid));
        if is_on_connection || gtid.is_empty() && self.is_free() {
            return;
        }
        request.rewrite(|sql| {
            let filter = &sql[filter];
            let is_pattern = filter.get(..4).is_some_and(|word| word.eq_ignore_ascii_case(b"like"));
            let select = format!(
                "SELECT * FROM (SELECT LOWER(variable_name) AS Variable_name, \
                 IF(variable_name = 'LAST_GTID', _utf8mb3 x'{}', variable_value) AS Value \
                 FROM information_schema.session_variables) AS variables {}",
                hex::encode(gtid),
                if is_pattern { "WHERE Variable_name " } else { "" }
            );
            [select.as_bytes(), filter, b" ORDER BY BINARY Variable_name"].concat()
        });
    }

    /// Reads the values that `plan` asks for from the connections that have them.
    async fn save_recalled_values(&mut self, request: &Request, plan: &Plan) -> Result<(), End> {
        if plan.has_recall(Recalled::FoundRows) || plan.hides_found_rows && !plan.counts_found_rows
        {
            self.save_found_rows().await?;
        }
        // A session without a default schema cannot go on using a connection that has one.
        let has_schema = self.settings.schema.is_some();
        let runs_with_warnings = self.leftovers.warnings.side() == Some(Side::Primary)
            && !self.needs_connection_reset(request, plan)
            && (self.connection(Side::Primary))
                .is_some_and(|connection| has_schema || connection.settings.schema.is_none());
        let needs_saved_warnings = match plan.shows_diagnostics() || plan.hides_warnings {
            true => !runs_with_warnings,
            false => {
                plan.has_recall(Recalled::WarningCount) || plan.has_recall(Recalled::ErrorCount)
            }
        };
        if needs_saved_warnings {
            self.save_warnings().await?;
        }
        let names_last_gtid = plan.has_recall(Recalled::LastGtid);
        let reads_last_gtid = names_last_gtid || plan.hides_last_gtid;
        if reads_last_gtid {
            if !matches!(&plan.special, Some(Special::ShowVariables { filter }) if filter.is_empty())
            {
                last_gtid::extend_tracking(names_last_gtid);
            }
            self.reclaim_last_gtid();
        }
        if reads_last_gtid && self.leftovers.last_gtid.is_on_primary()
            || plan.reads_insert_id && self.leftovers.has_lost_insert_id
        {
            self.settle(Side::Primary).await?;
        }
        Ok(())
    }

    /// Takes back the connection of an untracked commit, if nothing has run on it since.
    fn reclaim_last_gtid(&mut self) {
        let last_gtid = &self.leftovers.last_gtid;
        let is_unknown = last_gtid.get().is_none() && !last_gtid.is_on_primary();
        let Some(commit) = last_gtid.logged_commit.filter(|_| is_unknown) else { return };
        if self.connections[Side::Primary as usize].is_none() {
            let request = Want { last: Some(commit), ..self.want(PRIMARY, Some(&self.settings)) };
            self.connections[Side::Primary as usize] =
                self.worker.pool.take(&request, self.worker.cluster().now());
        }
        if self
            .connection(Side::Primary)
            .is_some_and(|connection| connection.row_count_of == commit)
        {
            self.leftovers.last_gtid.record_commit(Some(Box::default()));
        }
    }

    async fn save_warnings(&mut self) -> Result<(), End> {
        match self.leftovers.warnings.side() {
            Some(side) => self.settle(side).await,
            None => Ok(()),
        }
    }

    /// After a statement that sent no rows, the reply gives only a guess, so the connection is
    /// asked if nobody has used it since.
    async fn save_found_rows(&mut self) -> Result<(), End> {
        let mark = self.leftovers.found_rows_mark(self.handle.id);
        for side in SIDES {
            if self.connection(side).is_some_and(|own| own.found_rows_of == mark) {
                self.leftovers.found_rows_on = Some(side);
            }
        }
        if let Some(side) = self.leftovers.found_rows_on {
            return self.settle(side).await;
        }
        if let Some(mut connection) = self.worker.pool.take_marked(mark) {
            let asked = connection.link.rows("SELECT CAST(FOUND_ROWS() AS BINARY) LIMIT 1");
            if let Ok(rows) = LinkError::within(REPLICA_PATIENCE, asked).await {
                self.leftovers.found_rows = rows.number(0, 0).unwrap_or(self.leftovers.found_rows);
                (connection.found_rows_of, connection.has_warnings) = (Default::default(), true);
                self.worker.pool.give_back(connection, self.worker.cluster().now());
            }
        }
        Ok(())
    }
}

fn asks_for_row_count(items: &[(Range<usize>, Diagnostic)]) -> bool {
    items.iter().any(|(_, item)| *item == Diagnostic::RowCount)
}

/// A row of `SHOW WARNINGS` (level, number, text) in the text or the binary protocol.
fn warning_row(row: &Row, binary: bool) -> Vec<u8> {
    let mut out = if binary { vec![0, 0] } else { vec![] };
    for (column, value) in row.iter().enumerate() {
        let value = value.as_deref().unwrap_or_default();
        if binary && column == 1 {
            out.extend(String::from_utf8_lossy(value).parse::<u32>().unwrap_or(0).to_le_bytes());
        } else {
            put_counted(&mut out, value);
        }
    }
    out
}

/// A `SET` that does what a `GET DIAGNOSTICS` would, if all that it asks for was saved.
fn as_assignments(
    sql: &[u8],
    items: &[(Range<usize>, Diagnostic)],
    row_count: i64,
    saved: &SavedWarnings,
) -> Option<Vec<u8>> {
    let row = |condition: u64| usize::try_from(condition.checked_sub(1)?).ok();
    let unsigned = |number: usize| format!("CAST({number} AS UNSIGNED)");
    let assignment = |(target, item): &(Range<usize>, Diagnostic)| {
        let value = match *item {
            Diagnostic::Number => unsigned(saved.shown.rows.len()),
            Diagnostic::RowCount => row_count.to_string(),
            Diagnostic::Code { condition } => unsigned(saved.shown.number(row(condition)?, 1)?),
            Diagnostic::Message { condition } => {
                let text = saved.shown.text(row(condition)?, 2)?;
                format!("_utf8mb4 x'{}'", hex::encode(text))
            }
            Diagnostic::Other => return None,
        };
        Some([&sql[target.clone()], b" = ", value.as_bytes()].concat())
    };
    let assignments: Vec<_> = items.iter().map(assignment).collect::<Option<_>>()?;
    Some([b"SET ", &assignments.join(&b", "[..])[..]].concat())
}
