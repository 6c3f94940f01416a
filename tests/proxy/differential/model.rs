//! A conservative model of the sessions, which rejects each step that could block or whose result
//! is undefined. It is applied when a schedule is played, so any subsequence is a valid schedule.
//!
//! It reads only the reference server's replies, and recognizes the SQL of `grammar.txt` by
//! substrings. Its pins are those in `docs/clients.md`: if Sluice pins a session for longer, another
//! client gets error 1040, which is reported as a difference.

use std::collections::{BTreeMap, BTreeSet};

use super::schedule::{CLIENT_NAMES, Command, ReplicaAction, Step};
use crate::raw::{Reply, Status};

pub const POOL_SIZE: usize = 2;

/// SQL that contains one of these pins its session until a reset.
const PERMANENT_PIN_MARKERS: &[&str] = &[
    "stateful_",
    "missing_routine",
    "missing_variable",
    "HANDLER ",
    "sequence_",
    "ORACLE",
    "EXECUTE IMMEDIATE",
    "BEGIN NOT ATOMIC",
    "RENAME",
    "CONNECTION_ID",
    "GET_LOCK(CONCAT",
    "sql_auto_is_null =",
    "timestamp =",
    "insert_id =",
    "completion_type =",
    "session_track_transaction_info =",
    "rand_seed1 =",
    "low_priority_updates =",
    "explicit_defaults_for_timestamp =",
];

const DDL_PREFIXES: [&str; 4] = ["CREATE TABLE", "ALTER TABLE", "DROP TABLE", "TRUNCATE"];
const ROUTINE_MARKERS: [&str; 5] = ["CALL ", "get_", "insert_item", "double_value", "count_digits"];
/// The error that the routines raise with `SIGNAL`.
const SIGNAL: &str = "error 1644";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Pin {
    Permanent,
    Role,
    NextTransaction,
    TemporaryTable(String),
    TableLock,
    NamedLock,
    TextStatement(String),
    Cursor(usize),
}

#[derive(Debug, Clone, Default)]
struct BinaryStatement {
    sql: String,
    has_types: bool,
    has_opened_cursor: bool,
}

/// Each flag is true if the state is possible, not only if it is certain.
#[derive(Debug, Clone, Default)]
struct SessionModel {
    pins: BTreeSet<Pin>,
    in_transaction: bool,
    is_serializable: bool,
    has_write_lock: bool,
    has_prepared_xa: bool,
    limits_join_size: bool,
    releases_on_commit: bool,
    tracks_transactions: bool,
    /// True only if it is certain.
    has_found_rows: bool,
    has_conditions: bool,
    /// MySQL adds the error of a failed fetch to the earlier conditions, which Sluice replaces.
    has_appended_condition: bool,
    text_statements: BTreeMap<String, String>,
    binary_statements: BTreeMap<usize, BinaryStatement>,
}

#[derive(Debug, Default)]
pub struct Model {
    sessions: [SessionModel; CLIENT_NAMES.len()],
}

impl Model {
    pub fn is_pinned(&self, client_index: usize) -> bool {
        self.sessions[client_index].is_pinned()
    }

    pub fn is_pinned_permanently(&self, client_index: usize) -> bool {
        self.sessions[client_index].pins.contains(&Pin::Permanent)
    }

    pub fn tracks_transactions(&self, client_index: usize) -> bool {
        self.sessions[client_index].tracks_transactions
    }

    pub fn count_other_pinned(&self, client_index: usize) -> usize {
        self.iter_others(client_index).filter(|(_, session)| session.is_pinned()).count()
    }

    /// Whether `step` would pin its session, which is not pinned yet. For the generator's bias only.
    pub fn adds_pin(&self, step: &Step) -> bool {
        let mut session = self.sessions[step.client_index].clone();
        let sql = session.get_executed_sql(&step.command);
        let was_pinned = session.is_pinned();
        session.acquire_state(&sql);
        let begins = ["BEGIN", "START", "autocommit = 0"].iter().any(|word| sql.contains(word));
        !was_pinned && (session.is_pinned() || begins)
    }

    /// Whether the server may close the connection after its reply to `step`.
    pub fn may_disconnect(&self, step: &Step) -> bool {
        let session = &self.sessions[step.client_index];
        let sql = session.get_executed_sql(&step.command);
        let releases = session.releases_on_commit || sql.contains("completion_type =");
        sql.starts_with("KILL")
            || (sql.contains("COMMIT") || sql.contains("ROLLBACK") || sql.contains("CALL"))
                && (releases || sql.contains(" RELEASE"))
    }

    pub fn allows(&self, step: &Step) -> bool {
        let session = &self.sessions[step.client_index];
        match step.command {
            // Synchronizing needs a free connection and a read on a replica. A write lock delays
            // the catalog, and an open XA transaction counts as a write to every table.
            Command::Replicas(ReplicaAction::Sync) => {
                return self.sessions.iter().filter(|session| session.is_pinned()).count()
                    < POOL_SIZE
                    && !self
                        .sessions
                        .iter()
                        .any(|session| session.has_write_lock || session.in_transaction);
            }
            Command::Replicas(_) | Command::Capabilities(_) => return true,
            _ => {}
        }
        // The first reset opens a connection, and after `SET ROLE` the session keeps its own too.
        let is_role_reset =
            matches!(step.command, Command::Reset) && session.pins.contains(&Pin::Role);
        self.count_other_pinned(step.client_index) + usize::from(is_role_reset) < POOL_SIZE
            && session.allows(step)
            && !self.may_wait_for_lock(step)
    }

    /// A client writes and locks only its own rows, so only reads of other clients' rows conflict.
    fn may_wait_for_lock(&self, step: &Step) -> bool {
        let session = &self.sessions[step.client_index];
        let sql = match &step.command {
            Command::Prepare { sql, .. } | Command::FieldList(sql) | Command::Query(sql)
                if !sql.starts_with("EXECUTE s") =>
            {
                sql.clone()
            }
            command => session.get_executed_sql(command),
        };
        let reads_lock_rows = (session.is_serializable || sql.contains("SERIALIZABLE"))
            && (session.is_pinned() || sql.contains(';'));
        if reads_lock_rows && sql.contains("FROM shared") {
            return true;
        }
        // The reply to DDL waits for the catalog, whose loading waits for write locks.
        let is_ddl = DDL_PREFIXES.iter().any(|prefix| sql.starts_with(prefix));
        if is_ddl && self.sessions.iter().any(|session| session.has_write_lock) {
            return true;
        }
        self.iter_others(step.client_index).any(|(name, other)| {
            let reads_other = sql.contains(&format!("item_{name}"));
            reads_other && (reads_lock_rows || other.has_write_lock)
                // An open transaction keeps the metadata locks of the tables that it has read.
                || takes_write_lock(&sql) && (other.in_transaction || other.has_prepared_xa)
        })
    }

    fn iter_others(&self, client_index: usize) -> impl Iterator<Item = (&str, &SessionModel)> {
        let sessions = CLIENT_NAMES.into_iter().zip(&self.sessions).enumerate();
        sessions.filter(move |(index, _)| *index != client_index).map(|(_, entry)| entry)
    }

    /// `reply` is the reference server's last reply to `step`, if the command has one.
    pub fn record_step(&mut self, step: &Step, reply: Option<&Reply>) {
        self.sessions[step.client_index].record_command(&step.command, reply);
    }

    pub fn record_disconnect(&mut self, client_index: usize) {
        self.sessions[client_index] = SessionModel::default();
    }
}

impl SessionModel {
    fn is_pinned(&self) -> bool {
        self.in_transaction || self.has_prepared_xa || !self.pins.is_empty()
    }

    /// The SQL that `command` executes, with prepared statements resolved. Empty if there is none.
    fn get_executed_sql(&self, command: &Command) -> String {
        match command {
            Command::Query(sql) if sql.starts_with("PREPARE ") => String::new(),
            Command::Query(sql) => match get_word_after(sql, "EXECUTE ") {
                Some(name) if self.text_statements.contains_key(name) => {
                    let using_clause = &sql["EXECUTE ".len() + name.len()..];
                    format!("{}{using_clause}", self.text_statements[name])
                }
                _ => sql.clone(),
            },
            Command::Binary(sql) => sql.clone(),
            Command::Execute { slot, .. } | Command::ExecuteUntyped { slot } => {
                self.binary_statements.get(slot).cloned().unwrap_or_default().sql
            }
            _ => String::new(),
        }
    }

    fn allows(&self, step: &Step) -> bool {
        let sql = self.get_executed_sql(&step.command);
        // A prepared XA transaction keeps its row locks, even after it has left the session.
        if self.has_prepared_xa {
            return sql.starts_with("XA ") || ["ping", "SELECT 1"].contains(&&*step.text);
        }
        // The manuals define FOUND_ROWS() only for the statement after a successful SELECT.
        let first_statement = sql.split(';').next().unwrap_or_default();
        let reads_found_rows = |sql: &str| sql.contains("FOUND_ROWS()") || sql.contains("_found(");
        if reads_found_rows(first_statement) && !self.has_found_rows
            || reads_found_rows(&sql[first_statement.len()..])
                && !first_statement.contains("SQL_CALC_FOUND_ROWS")
        {
            return false;
        }
        let lower_sql = sql.to_lowercase();
        if self.has_appended_condition
            && ["warning", "error", "diagnostics"].iter().any(|word| lower_sql.contains(word))
        {
            return false;
        }
        // Error 1104 depends on row estimates, which differ between two runs for a written table.
        if (self.limits_join_size || sql.contains("max_join_size ="))
            && ["item_", "child_", "shared", "audit", "scratch", "created_"]
                .iter()
                .any(|table| sql.contains(table))
        {
            return false;
        }
        let get_statement = |slot| self.binary_statements.get(slot);
        match &step.command {
            // MariaDB reads uninitialized memory for long data in a parameter that was a number.
            Command::Execute { value, .. } if value == "long_data" && !sql.contains("CONCAT(?") => {
                false
            }
            Command::Execute { slot, opens_cursor: true, .. } => {
                get_statement(slot).is_some() && sql.starts_with("SELECT") && !sql.contains("INTO")
            }
            // MySQL sends a malformed reply to a plain execution of a statement that had a cursor.
            Command::Execute { slot, .. } => {
                get_statement(slot).is_some_and(|statement| !statement.has_opened_cursor)
            }
            Command::ExecuteUntyped { slot } => get_statement(slot)
                .is_some_and(|statement| statement.has_types && !statement.has_opened_cursor),
            // MariaDB keeps the role of the previous account, which Sluice does not imitate.
            Command::ChangeUser(_) => !self.pins.contains(&Pin::Role),
            Command::Fetch { slot, .. }
            | Command::Close { slot }
            | Command::ResetStatement { slot } => get_statement(slot).is_some(),
            _ => true,
        }
    }

    fn record_command(&mut self, command: &Command, reply: Option<&Reply>) {
        let succeeded = reply.is_some_and(|reply| !reply.failed());
        let sql = self.get_executed_sql(command);
        self.acquire_state(&sql);
        // The name of the routine may not exist in the default schema, and Sluice assumes the worst.
        let calls_routine = ROUTINE_MARKERS.iter().any(|marker| sql.contains(marker));
        if calls_routine && !succeeded && reply.is_some_and(|reply| !reply.text.ends_with(SIGNAL)) {
            self.pins.insert(Pin::Permanent);
        }
        let has_new_conditions = reply.is_some_and(|reply| reply.failed() || reply.warnings > 0);
        if sql.is_empty() {
            self.has_appended_condition |= self.has_conditions && has_new_conditions;
            self.has_conditions |= has_new_conditions;
        } else if !sql.starts_with("SHOW") && !sql.starts_with("GET") {
            (self.has_conditions, self.has_appended_condition) = (has_new_conditions, false);
        }
        let is_compound = sql.contains(';') || sql.contains("CALL");
        if succeeded && !is_compound {
            self.release_state(&sql);
        }
        if !matches!(command, Command::Ping | Command::Close { .. }) {
            // MariaDB leaves FOUND_ROWS() unset, even uninitialized, if a MyISAM table is empty.
            self.has_found_rows =
                succeeded && !is_compound && sql.starts_with("SELECT") && !sql.contains("myisam_");
        }
        match reply {
            // The replies to other commands need not have status flags.
            Some(reply) if succeeded && !sql.is_empty() => {
                self.in_transaction = reply.status.contains(Status::SERVER_STATUS_IN_TRANS)
                    || !reply.status.contains(Status::SERVER_STATUS_AUTOCOMMIT);
            }
            _ => self.in_transaction |= is_compound,
        }
        match command {
            Command::Query(sql) => {
                if let Some(name) = get_word_after(sql, "PREPARE ") {
                    self.record_text_statement(name, sql, succeeded);
                }
            }
            Command::Prepare { slot, sql } => {
                self.pins.remove(&Pin::Cursor(*slot));
                self.binary_statements.remove(slot);
                let statement = BinaryStatement { sql: sql.clone(), ..Default::default() };
                self.binary_statements.extend(succeeded.then_some((*slot, statement)));
            }
            Command::Execute { slot, opens_cursor, .. } => {
                let statement = self.binary_statements.get_mut(slot).unwrap();
                statement.has_types = succeeded;
                statement.has_opened_cursor |= opens_cursor;
                self.pins.extend(opens_cursor.then_some(Pin::Cursor(*slot)));
                self.has_found_rows &= !opens_cursor;
            }
            Command::ResetStatement { slot } => drop(self.pins.remove(&Pin::Cursor(*slot))),
            Command::Close { slot } => {
                self.pins.remove(&Pin::Cursor(*slot));
                self.binary_statements.remove(slot);
            }
            Command::Reset => {
                let pins = self.pins.take(&Pin::Role).into_iter().collect();
                *self = Self { pins, ..Self::default() };
            }
            Command::ChangeUser(_) => *self = Self::default(),
            _ => {}
        }
    }

    fn record_text_statement(&mut self, name: &str, prepare_sql: &str, succeeded: bool) {
        self.pins.insert(Pin::TextStatement(name.into()));
        let (_, source) = prepare_sql.split_once(" FROM ").unwrap();
        if source.starts_with('@') {
            self.pins.insert(Pin::Permanent);
        }
        if succeeded {
            self.text_statements.insert(name.into(), source.trim_matches('"').into());
        }
    }

    /// Adds the state that `sql` may leave, even if it fails.
    fn acquire_state(&mut self, sql: &str) {
        let contains_any = |markers: &[&str]| markers.iter().any(|marker| sql.contains(marker));
        // Sluice cannot parse the rest of a batch that changes how SQL is tokenized.
        let is_opaque_batch = sql.contains(';') && contains_any(&["SET NAMES", "sql_mode ="]);
        if is_opaque_batch
            || contains_any(PERMANENT_PIN_MARKERS)
            || sql.replace("@@", "").contains('@')
        {
            self.pins.insert(Pin::Permanent);
        }
        for definition in sql.split("CREATE TEMPORARY TABLE ").skip(1) {
            let name = definition.split(' ').next().unwrap();
            // The schema of an unqualified name is not modelled.
            let is_qualified = name.contains('.');
            self.pins.insert(if is_qualified {
                Pin::TemporaryTable(name.into())
            } else {
                Pin::Permanent
            });
        }
        for (markers, pin) in [
            (&["SET TRANSACTION", "SET @@tx_", "SET @@transaction_"][..], Pin::NextTransaction),
            // The mode outlives a transaction that `SET autocommit = 1` or an error ends.
            (&["START TRANSACTION READ", "begin_read_only"], Pin::NextTransaction),
            (&["GET_LOCK"], Pin::NamedLock),
            (&["SET ROLE"], Pin::Role),
        ] {
            self.pins.extend(contains_any(markers).then_some(pin));
        }
        // So does the session's earlier mode, if that is changed inside the transaction.
        let sets_mode = contains_any(&["_read_only =", "_isolation =", "SESSION TRANSACTION"]);
        self.pins.extend((sets_mode && self.in_transaction).then_some(Pin::NextTransaction));
        self.pins.extend(takes_table_lock(sql).then_some(Pin::TableLock));
        self.has_write_lock |= takes_write_lock(sql);
        self.is_serializable |= sql.contains("SERIALIZABLE");
        self.limits_join_size |= sql.contains("max_join_size =");
        self.tracks_transactions |= sql.contains("session_track_transaction_info =");
        self.releases_on_commit |= sql.contains("completion_type =");
    }

    /// Applies the effects of `sql`, which is one statement and has succeeded.
    fn release_state(&mut self, sql: &str) {
        let released_pin = match sql {
            "COMMIT" | "ROLLBACK" => Some(Pin::NextTransaction),
            "UNLOCK TABLES" => Some(Pin::TableLock),
            "DO RELEASE_ALL_LOCKS()" => Some(Pin::NamedLock),
            _ => (get_word_after(sql, "DROP TEMPORARY TABLE IF EXISTS "))
                .or_else(|| get_word_after(sql, "DROP TEMPORARY TABLE "))
                .map(|name| Pin::TemporaryTable(name.into())),
        };
        self.pins.retain(|pin| Some(pin) != released_pin.as_ref());
        if let Some(name) = get_word_after(sql, "DEALLOCATE PREPARE ") {
            self.pins.remove(&Pin::TextStatement(name.into()));
            self.text_statements.remove(name);
        }
        self.has_write_lock &= sql != "UNLOCK TABLES";
        self.has_prepared_xa |= sql.starts_with("XA PREPARE");
        self.has_prepared_xa &= !sql.starts_with("XA COMMIT") && !sql.starts_with("XA ROLLBACK");
    }
}

fn takes_table_lock(sql: &str) -> bool {
    sql.replace("UNLOCK", "").contains("LOCK TABLES")
}

fn takes_write_lock(sql: &str) -> bool {
    takes_table_lock(sql) && sql.contains(" WRITE")
}

fn get_word_after<'a>(sql: &'a str, prefix: &str) -> Option<&'a str> {
    sql.strip_prefix(prefix)?.split(' ').next()
}
