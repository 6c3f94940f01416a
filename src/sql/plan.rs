//! The result of analysing a statement: all that routing and the session need to know about it.

use std::hash::BuildHasher;
use std::ops::Range;

use super::lookup::Lookup;
use super::rows::Keyed;
use super::sensitivity::Sensitivity;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// Why the primary must run it. `None` for a read that is known to be safe on a replica.
    pub primary_only: Option<PrimaryOnly>,
    /// The tables of such a read. A view counts as itself and the tables under it.
    pub reads: Vec<Table>,
    /// What the result of such a read depends on, besides the rows of `reads`.
    pub sensitivity: Sensitivity,
    /// If it is such a read of one table, by a key.
    pub lookup: Option<Lookup>,
    pub writes: Writes,
    /// If such a read, or the write, reaches only the rows of one table that have certain primary keys.
    pub keyed: Option<Keyed>,
    pub change: Change,
    pub logging: Logging,
    /// If it is a lone statement that the server counts as table or index DDL, and that changes
    /// the catalog for no other tables than these.
    pub redefines: Option<Vec<ExactName>>,
    /// Whether it creates code that later statements may run: a trigger, a routine, a view, or
    /// a default that uses session state.
    pub defines_program: bool,
    pub transaction: Transaction,
    /// Whether it is a lone `BEGIN` or `START TRANSACTION`, which ends `LOCK TABLES`.
    pub begins: bool,
    /// Whether it is such a statement without options, which fixes nothing until a table is used.
    pub begins_plainly: bool,
    /// Whether it sets an isolation level or access mode, which a transaction that ends without
    /// `COMMIT` or `ROLLBACK` can leave behind on the connection.
    pub sets_transaction_mode: bool,
    /// Whether it is a batch or a procedure in which a statement begins a transaction.
    pub contains_begin: bool,
    /// Whether it is a lone `ROLLBACK` of the whole transaction.
    pub rolls_back: bool,
    /// For a lone `COMMIT` or `ROLLBACK` of the whole transaction, whether the server disconnects.
    pub release: Option<Release>,
    /// Whether it opens a table or a derived table, which is what clears warnings on MariaDB.
    pub uses_tables: bool,
    /// Whether only the functions that it calls do so, which does not clear them.
    pub only_functions_use_tables: bool,
    /// Whether it is a command without SQL, which leaves the warnings as they are if it succeeds.
    pub keeps_warnings: bool,
    /// Whether it may change the default schema or a movable variable.
    pub changes_settings: bool,
    /// What it does to state that cannot move to another connection.
    pub effects: Vec<Effect>,
    /// Whether it is a batch or runs a procedure or dynamic SQL, so that an error may come after
    /// part of it has taken effect.
    pub compound: bool,
    /// Whether the same text gives the same reply and the same settings to any session that has
    /// equal settings and holds nothing.
    pub repeatable: bool,
    pub insert_id: InsertId,
    /// Whether it may read `LAST_INSERT_ID()`. Every insert has an `insert_id` of at least `Reads`.
    pub reads_insert_id: bool,
    /// Whether `FOUND_ROWS()` afterwards is not the number of rows sent, because of
    /// `SQL_CALC_FOUND_ROWS` or an offset.
    pub counts_found_rows: bool,
    /// The same holds if its offset is a parameter that is not 0. They are counted from the last.
    pub offset_parameter: Option<usize>,
    /// Whether it sets `FOUND_ROWS()` even if it sends no rows, as `SELECT .. INTO` does.
    pub selects_unseen: bool,
    /// Whether it calls these where no value can be put in their place: in stored code, or later
    /// in a batch.
    pub hides_found_rows: bool,
    /// Only for the count of the statement before the query, not for one of its own statements.
    pub hides_row_count: bool,
    /// Whether that is certain, because no statement of its own can come before.
    pub requires_row_count: bool,
    pub hides_last_gtid: bool,
    /// The same for the warnings and errors of the statement before the query.
    pub hides_warnings: bool,
    /// Where it asks for a value that belongs to the session and not to the connection.
    pub recalls: Vec<Recall>,
    /// The select items that hold a recall and have no alias, so that their text names a column.
    pub unnamed_items: Vec<Range<usize>>,
    pub special: Option<Special>,
}

impl Plan {
    /// Whether it reads the warnings and leaves them as they are.
    pub fn shows_diagnostics(&self) -> bool {
        use Special::{CountWarnings, GetDiagnostics, ShowWarnings};
        matches!(self.special, Some(ShowWarnings { .. } | CountWarnings { .. } | GetDiagnostics(_)))
    }

    pub fn has_recall(&self, what: Recalled) -> bool {
        self.recalls.iter().any(|recall| recall.what == what)
    }

    /// The plan for a statement of which nothing is known.
    pub fn anything() -> Self {
        Self {
            primary_only: Some(PrimaryOnly::Unknown),
            writes: Writes { everything: true, ..Writes::default() },
            change: Change::Catalog,
            transaction: Transaction::MayCommit,
            uses_tables: true,
            changes_settings: true,
            effects: vec![Effect::Lasting(Lasting::Unknown)],
            compound: true,
            insert_id: InsertId::Assigns,
            reads_insert_id: true,
            counts_found_rows: true,
            ..Self::default()
        }
    }

    /// Whether it may change rows or definitions. `LOCK TABLES` and `XA COMMIT` have `writes` only
    /// to keep reads on the primary.
    pub fn changes_data(&self) -> bool {
        let Writes { tables, unlisted, everything, .. } = &self.writes;
        let has_targets = *everything
            || !(tables.is_empty() && unlisted.is_empty() && self.logging.ddl_targets.is_empty());
        let only_blocks_reads = self.primary_only == Some(PrimaryOnly::TransactionControl)
            || !self.compound && self.effects.contains(&Effect::LockTables);
        has_targets && !only_blocks_reads
    }

    /// Whether it runs code that Sluice cannot read.
    pub fn hides_code(&self) -> bool {
        self.effects.contains(&Effect::Lasting(Lasting::Unknown))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PrimaryOnly {
    /// It writes, or is DDL.
    Write,
    /// `BEGIN`, `COMMIT`, savepoints, XA.
    TransactionControl,
    /// `FOR UPDATE` and its kin.
    Locking,
    /// It reads or sets variables, diagnostics, locks or other state of the session or the server.
    SessionState,
    /// It runs a stored program, or a function that is not a known harmless built-in.
    Routine,
    /// `SHOW`, `EXPLAIN`, a system schema, or a table whose rows do not replicate.
    ServerSpecific,
    /// It names a table that the catalog does not have.
    UnknownTable,
    /// Several statements in one query.
    Batch,
    Unknown,
}

/// A table or view, with both names in lower case. Names that differ only in case count as one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Table {
    pub schema: Box<str>,
    pub name: Box<str>,
    /// A hash of both names, equal on every thread.
    pub hash: u64,
}

impl Table {
    pub fn new(schema: &str, name: &str) -> Self {
        let (schema, name) = (schema.to_lowercase(), name.to_lowercase());
        let hash = foldhash::quality::FixedState::default().hash_one((&schema, &name));
        Self { schema: schema.into(), name: name.into(), hash }
    }
}

/// A table's name exactly as it was written, with the default schema filled in.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExactName {
    pub schema: Box<[u8]>,
    pub name: Box<[u8]>,
}

impl ExactName {
    pub fn to_table(&self) -> Table {
        Table::new(&String::from_utf8_lossy(&self.schema), &String::from_utf8_lossy(&self.name))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Writes {
    /// With those reached through views, triggers and cascading foreign keys, and those that it
    /// locks against reads.
    pub tables: Vec<Table>,
    /// Targets that the catalog does not have. Each means every table, unless the session knows
    /// it as a temporary one.
    pub unlisted: Vec<ExactName>,
    pub everything: bool,
    /// Whether one of `tables` has no transactions, so that others see the write at once.
    pub immediate: bool,
    /// If it adds no row and runs no other code: the names, in lower case, among which are all the
    /// columns that it assigns.
    pub assigns_only: Option<Vec<Box<str>>>,
}

/// What decides whether the replicas get the same changes from a statement as the primary.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Logging {
    /// Whether it may give `sql_log_bin` or `server_id` a value with which replicas miss writes.
    pub may_disable: bool,
    /// Whether it has a construct that can be unsafe for `binlog_format = STATEMENT`.
    pub may_be_unsafe: bool,
    /// Whether it may suppress the note with which the server reports such a statement.
    pub may_hide_notes: bool,
    /// The tables that a write reads, which replicas read too if it is logged as a statement.
    pub source_tables: Vec<Table>,
    /// Whether it names a table that the catalog does not have, such as a temporary one.
    pub uses_unlisted_table: bool,
    /// The objects that its DDL defines, other than the tables in [`Plan::writes`].
    pub ddl_targets: Vec<DdlTarget>,
}

impl Logging {
    pub(super) fn merge(&mut self, other: &Self) {
        self.may_disable |= other.may_disable;
        self.may_be_unsafe |= other.may_be_unsafe;
        self.may_hide_notes |= other.may_hide_notes;
        self.ddl_targets.extend_from_slice(&other.ddl_targets);
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum DdlTarget {
    /// A table, a view or a sequence.
    Table(ExactName),
    /// A schema, or a routine, trigger or event in it.
    Schema(Box<[u8]>),
    /// An account, another object of the whole server, or a name that cannot be decoded.
    Server,
}

/// What it changes on the server apart from rows. Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    #[default]
    Nothing,
    /// The columns or indexes of the tables in `writes`, and of the catalog at most their keys.
    Columns,
    /// Tables, views, triggers, foreign keys, routines or schemas.
    Catalog,
    /// Accounts, grants or global variables: what a new connection starts with.
    Logins,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Transaction {
    /// It neither starts nor ends one, and never commits: `SET time_zone`, `USE`, `SELECT 1`.
    #[default]
    Apart,
    /// It joins an open transaction and never commits it: reads, DML, savepoints.
    Joins,
    /// A lone `COMMIT` or `ROLLBACK` of the whole transaction.
    Ends,
    /// It may commit or begin one: DDL, `BEGIN`, `SET autocommit`, `CALL`, a batch.
    MayCommit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    Always,
    /// If `completion_type` is `RELEASE`.
    ByDefault,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// State that stays until the connection is reset.
    Lasting(Lasting),
    CreateTemporary(ExactName),
    /// `DROP [TEMPORARY] TABLE`.
    DropTable(ExactName),
    /// Any rename of a table, which may be a temporary one.
    RenameTable,
    LockTables,
    /// `FLUSH TABLES .. WITH READ LOCK` or `FOR EXPORT`.
    FlushLock,
    UnlockTables,
    /// `GET_LOCK` of a plain string of printable ASCII with no quote or backslash in it.
    GetLock(Box<str>),
    /// `RELEASE_LOCK` or `RELEASE_ALL_LOCKS`.
    ReleaseLock,
    /// Text `PREPARE`, with the name in lower case, and the statement if it is one plain literal.
    Prepare {
        name: Box<[u8]>,
        text: Option<Box<[u8]>>,
    },
    Deallocate {
        name: Box<[u8]>,
    },
    /// Characteristics for the next transaction only.
    NextTransaction,
    /// It assigns `sql_log_bin`, `server_id` or `binlog_format`.
    SetsLogging,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lasting {
    UserVariable,
    /// A session variable that is not movable.
    Setting,
    /// A lock whose name is not known, or a backup lock.
    Lock,
    /// `CONNECTION_ID()` inside a larger statement, which must keep its value.
    ConnectionId,
    /// A sequence's last value.
    Sequence,
    Handler,
    /// A routine, trigger or view that leaves or reads state, or whose body is not known.
    Routine,
    /// `SET ROLE`, which outlives a reset.
    Role,
    Unknown,
}

/// What it does with `LAST_INSERT_ID()`. Each includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum InsertId {
    #[default]
    Untouched,
    /// It may read it, itself or through a trigger, view or function.
    Reads,
    /// It may change it, but not if its reply is an OK packet whose insert id is 0.
    Generates,
    /// It may change it without the reply showing so.
    Assigns,
}

/// A call or variable in the statement's text that the session can replace with its value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recall {
    pub what: Recalled,
    pub span: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recalled {
    RowCount,
    FoundRows,
    WarningCount,
    ErrorCount,
    LastGtid,
    /// Only as a whole item of a `SELECT` with no tables.
    ConnectionId,
}

/// Statements that the session handles in a way of their own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Special {
    /// `KILL` of a connection or its query.
    Kill { id: KillId, query_only: bool },
    /// `SHOW WARNINGS` or `SHOW ERRORS`.
    ShowWarnings { errors_only: bool, offset: u64, limit: Option<u64> },
    /// A `SHOW VARIABLES` that may list `last_gtid`, with the span of its `LIKE` or `WHERE` clause.
    ShowVariables { filter: Range<usize> },
    /// `SHOW COUNT(*) WARNINGS` or `ERRORS`.
    CountWarnings { errors_only: bool },
    /// `GET DIAGNOSTICS`, with the span of each target variable.
    GetDiagnostics(Vec<(Range<usize>, Diagnostic)>),
    /// Text `EXECUTE`, with the name in lower case. The plan is that of its `USING` list alone.
    Execute { name: Box<[u8]> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KillId {
    Literal(u64),
    /// The only parameter of a prepared statement.
    Parameter,
    Expression,
}

/// An item of `GET DIAGNOSTICS`. Conditions count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Diagnostic {
    Number,
    RowCount,
    Code {
        condition: u64,
    },
    Message {
        condition: u64,
    },
    /// Any other item, or a condition number that is not a literal.
    Other,
}

/// A leading `/* sluice: using=NAME consistency=LEVEL */` comment. The words are not checked here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Hint<'a> {
    pub using: Option<&'a [u8]>,
    pub consistency: Option<&'a [u8]>,
    /// The first part that is neither, such as a misspelt key.
    pub stray: Option<&'a [u8]>,
}
