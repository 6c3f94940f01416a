//! Why a statement went where it did.

use crate::sql::PrimaryOnly;

macro_rules! reasons {
    ($($variant:ident = $label:literal: $meaning:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = $meaning] $variant,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The word for it in logs and metrics.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }

            /// One sentence, for an operator.
            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

reasons! {
    Fresh = "fresh": "A replica was fresh enough.",
    Repeated = "repeated": "Sluice repeated the primary's reply to a driver's opening statement.",
    Filter = "filter": "A filter lacks the key.",
    RepeatedMiss = "repeated_miss": "The same lookup had just found nothing.",
    FilterLearning = "filter_learning":
        "Sluice needed the primary's own reply to a miss before it could repeat that.",
    Write = "write": "It writes, or is DDL.",
    Transaction = "transaction": "It is part of a transaction.",
    Locking = "locking_read": "It locks rows.",
    SessionState = "session_state": "It uses variables, locks or other state of the session.",
    Routine = "routine": "It runs a stored program or an unknown function.",
    ServerSpecific = "server_specific": "Its answer may differ from server to server.",
    UnknownTable = "unknown_table": "It names a table that Sluice does not know.",
    Batch = "batch": "It is several statements in one.",
    Unrecognised = "unrecognised": "Sluice does not recognise the statement.",
    SessionHeld = "session_held":
        "The session holds state on the primary, such as a temporary table or a variable.",
    AutocommitOff = "autocommit_off":
        "The session has autocommit off, so it is always in a transaction.",
    SessionSetting = "session_setting": "The session uses READ UNCOMMITTED or sql_auto_is_null.",
    Cursor = "cursor": "It opens a cursor.",
    Rule = "rule": "The rules allow no replica for its tables.",
    Hint = "hint": "Its hint asks for the primary.",
    BadHint = "bad_hint": "Sluice does not understand its hint.",
    SchemaChange = "schema_change":
        "The catalog was out of date after DDL, or the monitor's account lacks a grant.",
    WriteInFlight = "write_in_flight": "A write to one of its tables or rows was under way.",
    RecentWrite = "recent_write": "No replica had yet applied the last write that it must see.",
    Lag = "lag": "The replicas that it may use were too far behind.",
    NoReplica = "no_replica": "No replica that it may use was in service.",
    ReplicaDiffers = "replica_differs":
        "The replicas differ from the primary in a setting that its result depends on.",
    Diverged = "diverged": "A write to one of its tables may differ on the replicas.",
    ReplicaFailed = "replica_failed": "A replica was tried, and failed or gave an error.",
}

impl Reason {
    pub fn needs_no_server(self) -> bool {
        matches!(self, Self::Repeated | Self::Filter | Self::RepeatedMiss)
    }
}

impl From<PrimaryOnly> for Reason {
    fn from(why: PrimaryOnly) -> Self {
        match why {
            PrimaryOnly::Write => Self::Write,
            PrimaryOnly::TransactionControl => Self::Transaction,
            PrimaryOnly::Locking => Self::Locking,
            PrimaryOnly::SessionState => Self::SessionState,
            PrimaryOnly::Routine => Self::Routine,
            PrimaryOnly::ServerSpecific => Self::ServerSpecific,
            PrimaryOnly::UnknownTable => Self::UnknownTable,
            PrimaryOnly::Batch => Self::Batch,
            PrimaryOnly::Unknown => Self::Unrecognised,
        }
    }
}
