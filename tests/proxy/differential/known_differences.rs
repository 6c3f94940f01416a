//! The differences from one server that Sluice accepts, most of which `docs/clients.md` lists.
//! They are counted and printed, but do not fail the test. None of them is another client's value,
//! except where a comment says so. Remove an entry together with its limit.

use super::comparison::{Difference, DifferenceKind};
use super::model::Model;
use super::schedule::Command;
use crate::raw::{Reply, Status};

const NOT_SUPPORTED: &str = "error 1235";
/// Part of the state that the transaction tracker reports before a transaction uses a table.
const IDLE_TRACKER_STATE: &str = "_______";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KnownDifference {
    /// Error 1235 for an item that Sluice has not saved, or for a condition that does not exist.
    GetDiagnosticsRejected,
    /// Error 1235 if a batch or stored code reads diagnostics that no statement can recreate.
    DiagnosticsNotRestored,
    /// Sluice rewrites `GET DIAGNOSTICS` to a `SET`, which `session_track_state_change` reports.
    GetDiagnosticsTracked,
    /// MySQL repeats the previous warning count in the reply to a command without SQL. Sluice may
    /// send 0.
    RepeatedWarningCount,
    /// Saved warnings keep the column definitions of the character set that they were read in.
    SavedWarningsCharacterSet,
    /// `last_gtid` cannot be assigned. In `information_schema` it is empty on a reassigned
    /// connection, and in a pinned session it is the connection's, which may be another client's.
    LastGtidInSystemTable,
    /// To give the session's `last_gtid`, Sluice may rewrite `SHOW VARIABLES` to a `SELECT`, which
    /// has other column definitions and status flags.
    VariableListRewritten,
    /// MySQL repeats the previous statement's row count in the reply to a `CALL` that runs no
    /// statement. Sluice may send 0.
    RepeatedRowCount,
    /// In the reply to `COM_STMT_PREPARE`, the column's length is that of the connection's value.
    LastGtidColumnLength,
    /// The replies to Sluice's own queries and pings can take a pending report of the transaction
    /// tracker. MySQL also makes one after `LOCK TABLES`, even with the tracker off.
    TransactionTrackerReport,
    /// A statement that is prepared again on another connection does not report changed columns
    /// in its status flags. Its reply has the new columns.
    MetadataChangeFlag,
}

impl KnownDifference {
    pub fn classify(
        command: &Command,
        actual: &Reply,
        difference: &Difference,
        model: &Model,
        client_index: usize,
    ) -> Option<Self> {
        use DifferenceKind::{Message, PacketBytes, Rows, StatusFlags, WarningCount};
        let is_in_tracker_data = match difference.kind {
            StatusFlags(flags) => flags == Status::SERVER_SESSION_STATE_CHANGED,
            Message => actual.status.contains(Status::SERVER_SESSION_STATE_CHANGED),
            _ => false,
        };
        if is_in_tracker_data
            && (model.tracks_transactions(client_index)
                || [&difference.expected, &difference.actual]
                    .iter()
                    .any(|reply| reply.contains(IDLE_TRACKER_STATE)))
        {
            return Some(Self::TransactionTrackerReport);
        }
        let sql = match command {
            Command::Query(sql) | Command::Binary(sql) => sql,
            Command::Ping | Command::InitDb(_) | Command::MultiStatements(_) => {
                let is_zero = difference.kind == WarningCount && actual.warnings == 0;
                return is_zero.then_some(Self::RepeatedWarningCount);
            }
            _ => "",
        };
        let is_get_diagnostics = sql.starts_with("GET DIAGNOSTICS");
        let lists_last_gtid = sql.ends_with("LIKE 'last_gtid'");
        let shows_warnings = sql.starts_with("SHOW WARNINGS") || sql == "SHOW ERRORS";
        match difference.kind {
            _ if actual.text == NOT_SUPPORTED && actual.message.contains("cannot restore") => {
                Some(Self::DiagnosticsNotRestored)
            }
            _ if actual.text == NOT_SUPPORTED && is_get_diagnostics => {
                Some(Self::GetDiagnosticsRejected)
            }
            StatusFlags(Status::SERVER_SESSION_STATE_CHANGED) if is_get_diagnostics => {
                Some(Self::GetDiagnosticsTracked)
            }
            StatusFlags(Status::SERVER_STATUS_METADATA_CHANGED) => Some(Self::MetadataChangeFlag),
            PacketBytes if shows_warnings => Some(Self::SavedWarningsCharacterSet),
            PacketBytes if actual.text == "prepared" && sql == "SELECT @@last_gtid" => {
                Some(Self::LastGtidColumnLength)
            }
            PacketBytes | StatusFlags(_) if lists_last_gtid => Some(Self::VariableListRewritten),
            Rows if sql.ends_with("= 'LAST_GTID'") => (model.is_pinned(client_index)
                || actual.text.is_empty())
            .then_some(Self::LastGtidInSystemTable),
            Rows if (sql.contains("do_nothing(") || sql.contains("assign_output("))
                && actual.text == "ok 0" =>
            {
                Some(Self::RepeatedRowCount)
            }
            _ => None,
        }
    }

    /// Whether the states of the two sessions may differ afterwards.
    pub fn ends_schedule(self) -> bool {
        matches!(
            self,
            Self::GetDiagnosticsRejected | Self::DiagnosticsNotRestored | Self::RepeatedRowCount
        )
    }
}
