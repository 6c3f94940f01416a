//! What a session's last statements left for later ones: `LAST_INSERT_ID()`, `ROW_COUNT()`,
//! `FOUND_ROWS()` and warnings. Each is known from the replies, or is still on a connection.

use std::ops::Range;
use std::sync::Arc;

use super::Side;
use super::last_gtid::LastGtid;
use crate::pool::Mark;
use crate::sql::{InsertId, Plan, Recalled};
use crate::wire::{Outcome, Rows, ServerError};

/// Stands for a `LAST_INSERT_ID()` that was lost with its connection. It can be given to another
/// connection, and is still there afterwards unless a statement has generated an id.
pub const LOST_INSERT_ID: u64 = u64::MAX - 0x0051_01ce;

#[derive(Debug, Default)]
pub struct Leftovers {
    /// While it is on the primary connection, this is the last one that a reply carried.
    pub insert_id: u64,
    pub insert_id_on_primary: bool,
    /// Whether the running statement is an insert that leaves every id to the server.
    pub generates_all_ids: bool,
    /// Whether `insert_id` is certain although it has not been read from the connection.
    is_insert_id_exact: bool,
    /// Whether `LAST_INSERT_ID()` may still be [`LOST_INSERT_ID`].
    pub has_lost_insert_id: bool,
    pub row_count: i64,
    /// Whether the connection is retained because stored code may read `row_count` there.
    pub row_count_on_primary: bool,
    pub last_gtid: LastGtid,
    pub found_rows: u64,
    pub found_rows_on: Option<Side>,
    pub has_lost_found_rows: bool,
    /// The number of the last statement, and of the one that `found_rows` comes from.
    statement: u32,
    found_rows_of: u32,
    pub warnings: Warnings,
}

#[derive(Debug, Clone, Default)]
pub enum Warnings {
    #[default]
    None,
    On(Side),
    Saved(Arc<SavedWarnings>),
    /// The last command got this error from Sluice itself.
    Raised(Box<ServerError>),
    /// The connection that had them broke.
    Lost,
}

#[derive(Debug, Default)]
pub struct SavedWarnings {
    /// The result of `SHOW WARNINGS`.
    pub shown: Rows,
    pub warning_count: u64,
    pub error_count: u64,
}

impl Warnings {
    pub fn side(&self) -> Option<Side> {
        if let Self::On(side) = self { Some(*side) } else { None }
    }

    pub fn saved(&self) -> Option<&Arc<SavedWarnings>> {
        if let Self::Saved(saved) = self { Some(saved) } else { None }
    }

    /// The condition and whether it is an error, if there is exactly one that `SIGNAL` can raise.
    /// Only the message of Sluice's own error may be longer than `max_length` characters.
    pub fn get_single_condition(&self, max_length: usize) -> Option<(ServerError, bool)> {
        let shown = match self {
            Self::Raised(error) => return Some((ServerError::clone(error), true)),
            Self::Saved(saved) if saved.warning_count == 1 => &saved.shown,
            _ => return None,
        };
        let level = shown.text(0, 0).filter(|&level| level != "Note")?;
        let message = shown.rows.first()?.get(2)?.clone()?;
        if String::from_utf8_lossy(&message).chars().count() > max_length {
            return None;
        }
        Some((ServerError::new(shown.number(0, 1)?, message), level == "Error"))
    }

    /// The values of `@@warning_count` and `@@error_count`, unless they are on a connection.
    fn get_counts(&self) -> Option<(u64, u64)> {
        match self {
            Self::On(_) => None,
            Self::Saved(saved) => Some((saved.warning_count, saved.error_count)),
            Self::Raised(_) => Some((1, 1)),
            Self::None | Self::Lost => Some((0, 0)),
        }
    }
}

/// What a statement does to the warnings of the connection that runs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WarningsAfter {
    Kept,
    Cleared,
    New,
}

impl WarningsAfter {
    pub fn of(plan: &Plan, outcome: &Outcome, mariadb: bool) -> Self {
        // An earlier statement of a batch or a procedure may have left them.
        let may_have_left_some = plan.compound
            && (mariadb && plan.uses_tables || outcome.has_earlier_warnings || plan.hides_warnings);
        if plan.shows_diagnostics() {
            Self::Kept
        } else if outcome.left_warnings() || may_have_left_some {
            Self::New
        } else if plan.keeps_warnings {
            Self::Kept
        } else if plan.uses_tables && !plan.only_functions_use_tables || !mariadb {
            Self::Cleared
        } else {
            Self::Kept
        }
    }
}

impl Leftovers {
    pub fn is_on(&self, side: Side) -> bool {
        self.found_rows_on == Some(side)
            || self.warnings.side() == Some(side)
            || side == Side::Primary
                && (self.insert_id_on_primary
                    || self.row_count_on_primary
                    || self.last_gtid.is_on_primary())
    }

    pub fn clear(&mut self) {
        let statement = self.statement.wrapping_add(1);
        *self = Self { statement, found_rows_of: statement, ..Self::default() };
    }

    /// Forgets what a read of a table is about to replace.
    pub fn supersede(&mut self) {
        (self.found_rows_on, self.row_count_on_primary) = (None, false);
        self.warnings = Warnings::None;
    }

    pub fn last_mark(&self, session: u32) -> Mark {
        Mark { session, statement: self.statement }
    }

    pub fn found_rows_mark(&self, session: u32) -> Mark {
        Mark { session, statement: self.found_rows_of }
    }

    pub fn record_warnings(&mut self, after: WarningsAfter, side: Side) {
        match after {
            WarningsAfter::Kept => {}
            WarningsAfter::Cleared => self.warnings = Warnings::None,
            WarningsAfter::New => self.warnings = Warnings::On(side),
        }
    }

    /// Notes the counts and the id that a statement left. Returns whether it set `FOUND_ROWS()`.
    pub fn record(&mut self, plan: &Plan, outcome: &Outcome, side: Side) -> bool {
        self.set_row_count(outcome.affected.map_or(-1, u64::cast_signed));
        // An OK packet's id may be one that the statement gave, which LAST_INSERT_ID() ignores.
        let may_change_insert_id = match plan.insert_id {
            InsertId::Untouched | InsertId::Reads => false,
            InsertId::Generates => outcome.insert_id != 0 || outcome.affected.is_none(),
            InsertId::Assigns => true,
        };
        if may_change_insert_id {
            self.insert_id_on_primary = true;
            self.insert_id = outcome.insert_id;
            self.is_insert_id_exact = self.generates_all_ids
                && plan.insert_id == InsertId::Generates
                && outcome.error.is_none();
        }
        let found = outcome.rows.or(outcome.affected.filter(|_| plan.selects_unseen));
        let counted = plan.counts_found_rows || found.is_some() && !plan.shows_diagnostics();
        if counted {
            self.found_rows = found.unwrap_or(self.found_rows);
            self.found_rows_on = plan.counts_found_rows.then_some(side);
            self.found_rows_of = self.statement;
            self.has_lost_found_rows = false;
        }
        counted
    }

    /// Records the count of a command. No connection has that count until it is marked.
    pub fn set_row_count(&mut self, row_count: i64) {
        self.statement = self.statement.wrapping_add(1);
        (self.row_count, self.row_count_on_primary) = (row_count, false);
    }

    /// Records an error that Sluice has answered a command with.
    pub fn refused(&mut self, error: ServerError) {
        self.set_row_count(-1);
        self.warnings = Warnings::Raised(Box::new(error));
    }

    /// Records that the connection of `side` has gone, with the values that only it had.
    pub fn lose(&mut self, side: Side) {
        if side == Side::Primary {
            if std::mem::take(&mut self.insert_id_on_primary) {
                self.has_lost_insert_id = !self.is_insert_id_exact;
                if self.has_lost_insert_id {
                    self.insert_id = LOST_INSERT_ID;
                }
            }
            self.row_count_on_primary = false;
            self.last_gtid.record_connection_loss();
        }
        self.has_lost_found_rows |= self.found_rows_on.take_if(|on| *on == side).is_some();
        if self.warnings.side() == Some(side) {
            self.warnings = Warnings::Lost;
        }
    }

    /// The name of a value that `plan` reads, and that was lost with its connection.
    pub fn find_lost_value(&self, plan: &Plan) -> Option<&'static str> {
        let reads_found_rows = plan.has_recall(Recalled::FoundRows)
            || plan.hides_found_rows && !plan.counts_found_rows;
        let reads_warnings = plan.shows_diagnostics()
            || plan.hides_warnings
            || plan.has_recall(Recalled::WarningCount)
            || plan.has_recall(Recalled::ErrorCount);
        if plan.reads_insert_id && self.has_lost_insert_id {
            Some("LAST_INSERT_ID()")
        } else if reads_found_rows && self.has_lost_found_rows {
            Some("FOUND_ROWS()")
        } else {
            (reads_warnings && matches!(self.warnings, Warnings::Lost)).then_some("the warnings")
        }
    }

    /// `sql` with the session's own values in place of the connection's. All must have been saved.
    /// Without `connection_id`, the server gives its own.
    pub fn fill_in(&self, sql: &[u8], plan: &Plan, connection_id: Option<u32>) -> Vec<u8> {
        let mut edits: Vec<(Range<usize>, Vec<u8>)> = Vec::new();
        for recall in &plan.recalls {
            let unsigned = |value: u64| format!("CAST({value} AS UNSIGNED)");
            // The original stays as the branch not taken, which keeps the column's type.
            let mut original = &sql[recall.span.clone()];
            let value = match recall.what {
                Recalled::RowCount => self.row_count.to_string(),
                Recalled::FoundRows => self.found_rows.to_string(),
                Recalled::WarningCount | Recalled::ErrorCount => match self.warnings.get_counts() {
                    Some((count, _)) if recall.what == Recalled::WarningCount => unsigned(count),
                    Some((_, error_count)) => unsigned(error_count),
                    None => continue,
                },
                Recalled::ConnectionId => match connection_id {
                    Some(id) => unsigned(id.into()),
                    None => continue,
                },
                // The length of this column is that of its value.
                Recalled::LastGtid => {
                    original = b"NULL";
                    format!("_utf8mb3 x'{}'", hex::encode(self.last_gtid.get().unwrap_or_default()))
                }
            };
            let call = [format!("IF(TRUE, {value}, ").as_bytes(), original, b")"].concat();
            edits.push((recall.span.clone(), call));
        }
        // Such a column is named by its text, which must stay what it was.
        for item in &plan.unnamed_items {
            let name = &sql[item.clone()];
            if name.is_ascii() {
                let name = String::from_utf8_lossy(name).replace('`', "``");
                edits.push((item.end..item.end, format!(" AS `{name}`").into()));
            }
        }
        edits.sort_by_key(|(span, _)| span.start);
        let (mut out, mut copied) = (Vec::new(), 0);
        for (span, text) in edits {
            // Spans overlap only in text that the server will refuse.
            let Some(between) = sql.get(copied..span.start) else { continue };
            out.extend_from_slice(between);
            out.extend(text);
            copied = span.end;
        }
        out.extend_from_slice(&sql[copied..]);
        out
    }
}
