//! One client: turns operations into SQL, and records how each went. It never tries one again.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use sluice_lab::SCHEMA;
use sluice_lab::mysql::prelude::{FromRow, Queryable};
use sluice_lab::mysql::{self, Conn};

use crate::history::{Action, Key, Operation, Outcome, Read, Source, Time, Write};
use crate::stage::Stage;
use crate::tables::{COUNTERS, FILLED, TABLES};

/// Stands in a row until its transaction gives it the real key.
const DRAFT: Key = 1 << 29;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// One statement with all the rows.
    Autocommit,
    /// A statement for each row, between `BEGIN` and `COMMIT`.
    Begin,
    /// The same, but the rows get their key from an `UPDATE`.
    Rekey,
    AutocommitOff,
    RollBack,
}

impl Style {
    pub const MIX: [Style; 8] = {
        use Style::*;
        [Autocommit, Autocommit, Autocommit, Autocommit, Begin, Rekey, AutocommitOff, RollBack]
    };
}

pub struct Client<'a> {
    stage: &'a Stage,
    sluice: usize,
    connection: Option<Conn>,
    /// Whether statements with keys are prepared, or sent as text.
    pub prepares: bool,
}

impl<'a> Client<'a> {
    pub fn new(stage: &'a Stage, sluice: usize) -> Self {
        Client { stage, sluice, connection: None, prepares: false }
    }

    pub fn log_out(&mut self) {
        self.connection = None;
    }

    pub fn write(&mut self, table: usize, key: Key, rows: usize, style: Style, dawdle: Duration) {
        let Some(start) = self.log_in() else { return };
        let is_transaction = style != Style::Autocommit;
        let mut write = Write { table, key, rows, is_transaction, outcome: Outcome::Undone };
        let result = match style {
            Style::Autocommit if table == COUNTERS => {
                self.commit(&count_up(key, rows), &[key], &mut write)
            }
            Style::Autocommit => {
                let values = format!(", (?, SLEEP({}))", if dawdle.is_zero() { 0.0 } else { 0.03 });
                let values = &values.repeat(rows)[2..];
                let sql = format!("INSERT INTO {} (k, slept) VALUES {values}", TABLES[table]);
                self.commit(&sql, &vec![key; rows], &mut write)
            }
            _ => self.transact(&mut write, style, dawdle),
        };
        let has_second_id =
            result.is_ok() && style == Style::Autocommit && rows > 1 && table != COUNTERS;
        self.record(start, Action::Write(write), result);
        if has_second_id {
            self.fetch_new_row(table, key, rows);
        }
    }

    /// By the second id that an insert was given, which its reply does not name.
    fn fetch_new_row(&mut self, table: usize, key: Key, rows: usize) {
        let (start, id) = (self.stage.now(), self.connection().last_insert_id() + 1);
        let sql = format!("SELECT k FROM {} WHERE id = ?", TABLES[table]);
        let result = self.run(&sql, &[id as Key]);
        let found = result.iter().flatten().flat_map(|&row| vec![row as Key; rows]).collect();
        let read = Read { table, keys: key..key + 1, found, is_lookup: false, source: None };
        self.record(start, Action::Read(read), result);
    }

    fn transact(&mut self, write: &mut Write, style: Style, dawdle: Duration) -> mysql::Result<()> {
        let (table, key) = (TABLES[write.table], write.key);
        let rekeys = style == Style::Rekey && write.table != COUNTERS;
        let first_key = if rekeys { DRAFT + key } else { key };
        self.run(if style == Style::AutocommitOff { "SET autocommit = 0" } else { "BEGIN" }, &[])?;
        for _ in 0..write.rows {
            let insert = format!("INSERT INTO {table} (k) VALUES (?)");
            self.run(
                &if write.table == COUNTERS { count_up(key, 1) } else { insert },
                &[first_key],
            )?;
            thread::sleep(dawdle);
        }
        if rekeys {
            // By primary key, since locks on the gaps between keys would deadlock the writers.
            for id in self.run(&format!("SELECT id FROM {table} WHERE k = ?"), &[first_key])? {
                self.run(&format!("UPDATE {table} SET k = ? WHERE id = ?"), &[key, id as Key])?;
            }
        }
        if style == Style::RollBack {
            return self.run("ROLLBACK", &[]).map(drop);
        }
        self.commit("COMMIT", &[], write)?;
        if style == Style::AutocommitOff {
            self.run("SET autocommit = 1", &[])?;
        }
        Ok(())
    }

    /// Runs the statement that decides a write's outcome.
    fn commit(&mut self, sql: &str, keys: &[Key], write: &mut Write) -> mysql::Result<()> {
        let result = self.run(sql, keys).map(drop);
        write.outcome = match &result {
            Ok(()) => Outcome::Acknowledged,
            // An application takes an error on a connection that lives on to mean no.
            Err(mysql::Error::MySqlError(_)) if self.connection().ping().is_ok() => Outcome::Undone,
            Err(_) => Outcome::Unknown,
        };
        result
    }

    /// A read that no filter answers, and that tells where it ran.
    pub fn scan(&mut self, table: usize, keys: Range<Key>, on_primary: bool) {
        let Some(start) = self.log_in() else { return };
        let hint = if on_primary { "/* sluice: using=primary */ " } else { "" };
        let sql = format!(
            "{hint}SELECT k FROM {} WHERE k >= ? AND k < ? UNION ALL SELECT -1 - place FROM server",
            TABLES[table]
        );
        let leader = self.stage.leader();
        let result = self.run(&sql, &[keys.start, keys.end]);
        let rows = result.as_deref().unwrap_or_default();
        let found = rows.iter().filter_map(|&row| row.try_into().ok()).collect();
        let source = self.source(rows.iter().find_map(|row| (-1 - row).try_into().ok()), leader);
        let read = Read { table, keys, found, is_lookup: false, source };
        self.record(start, Action::Read(read), result);
    }

    /// `leader` is from before the read.
    fn source(&self, server: Option<usize>, leader: usize) -> Option<Source> {
        let is_replica = |server| server != leader && server != self.stage.leader();
        server.map(|server| Source { server, is_replica: is_replica(server) })
    }

    fn read_counters(&mut self, keys: Range<Key>) {
        let Some(start) = self.log_in() else { return };
        let (sql, leader) = (
            format!("SELECT k, n, place FROM counters WHERE k {}", among(&keys)),
            self.stage.leader(),
        );
        let result = self.rows::<(Key, usize, Option<usize>)>(&sql, &Vec::from_iter(keys.clone()));
        let rows = result.as_deref().unwrap_or_default();
        let found = rows.iter().flat_map(|&(key, count, _)| vec![key; count]).collect();
        let source = self.source(rows.iter().find_map(|row| row.2), leader);
        let read = Read { table: COUNTERS, keys, found, is_lookup: false, source };
        self.record(start, Action::Read(read), result);
    }

    pub fn look_up(&mut self, table: usize, keys: Range<Key>) {
        if table == COUNTERS {
            return self.read_counters(keys);
        }
        let Some(start) = self.log_in() else { return };
        let sql = format!("SELECT k FROM {} WHERE k {}", TABLES[table], among(&keys));
        let result = self.run(&sql, &Vec::from_iter(keys.clone()));
        let found = result.iter().flatten().map(|&row| row as Key).collect();
        let read = Read { table, keys, found, is_lookup: true, source: None };
        self.record(start, Action::Read(read), result);
    }

    /// Makes sure of a connection, and returns the time after that.
    fn log_in(&mut self) -> Option<Time> {
        if self.connection.is_none() {
            let options = self.stage.sluices[self.sluice].proxy.options().db_name(Some(SCHEMA));
            let start = self.stage.now();
            let result = Conn::new(options).map(|connection| self.connection = Some(connection));
            self.record(start, Action::LogIn, result);
        }
        self.connection.as_ref().map(|_| self.stage.now())
    }

    fn connection(&mut self) -> &mut Conn {
        self.connection.as_mut().expect("each operation logs in first")
    }

    /// With a key for each `?`. Returns the one column of the result.
    fn run(&mut self, sql: &str, keys: &[Key]) -> mysql::Result<Vec<i64>> {
        self.rows(sql, keys)
    }

    fn rows<T: FromRow>(&mut self, sql: &str, keys: &[Key]) -> mysql::Result<Vec<T>> {
        if self.prepares && !keys.is_empty() {
            return self.connection().exec(sql, keys.to_vec());
        }
        let fill = |sql: String, key: &Key| sql.replacen('?', &key.to_string(), 1);
        self.connection().query(keys.iter().fold(sql.to_owned(), fill))
    }

    fn record<T>(&mut self, start: Time, action: Action, result: mysql::Result<T>) {
        let (stage, error) = (self.stage, result.err().map(|error| error.to_string()));
        // Leaving also ends whatever is left of a transaction.
        if error.is_some() {
            self.log_out();
        }
        // The time is taken under the lock, which keeps the history in order.
        let mut history = stage.history();
        let end = stage.now();
        history.operations.push(Operation { sluice: self.sluice, start, end, action, error });
    }
}

/// A comparison with a `?` for each key.
fn among(keys: &Range<Key>) -> String {
    match keys.len() {
        1 => "= ?".to_owned(),
        length => format!("IN ({})", vec!["?"; length].join(", ")),
    }
}

/// With a `?` for the key.
fn count_up(key: Key, by: usize) -> String {
    let assignments = format!("n = n + {by}, place = NULL");
    if key < FILLED && key.is_multiple_of(2) {
        format!("UPDATE counters SET {assignments} WHERE k = ?")
    } else {
        format!(
            "INSERT INTO counters (k, n) VALUES (?, {by}) ON DUPLICATE KEY UPDATE {assignments}"
        )
    }
}
