//! A client that keeps adding, changing and deleting keys.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use sluice_lab::mysql::Conn;
use sluice_lab::{Random, Sql};

use super::keys::Column;

/// What the writers have done. Each write puts a new version in `v`, which is odd if it went
/// behind Sluice's back.
pub struct History {
    pub seed: u64,
    pub columns: Vec<Column>,
    /// For each table, the number of keys handed out.
    pub keys: Vec<AtomicU64>,
    /// When each write behind Sluice's back was acknowledged.
    behind: Mutex<Vec<Instant>>,
}

impl History {
    pub fn new(seed: u64, columns: Vec<Column>) -> Self {
        let keys = columns.iter().map(|_| 0.into()).collect();
        Self { seed, columns, keys, behind: Mutex::default() }
    }

    /// Whether a causal lookup that starts now must see this version, which has been committed.
    pub fn is_due(&self, version: u64, max_lag: Duration) -> bool {
        let is_old = |written: &Instant| written.elapsed() > max_lag;
        version.is_multiple_of(2)
            || self.behind.lock().unwrap().get(version as usize / 2).is_some_and(is_old)
    }
}

pub struct Writer<'a> {
    history: &'a History,
    connection: Conn,
    random: Random,
    version: u64,
    /// Tables and ids. No other writer touches these rows.
    rows: Vec<(usize, u64)>,
}

impl<'a> Writer<'a> {
    pub fn new(history: &'a History, mut connection: Conn, is_behind: bool) -> Self {
        // Without gap locks, the writers cannot deadlock.
        connection.run("SET NAMES utf8mb4");
        connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
        let version = u64::from(is_behind);
        Self {
            history,
            connection,
            random: Random(history.seed ^ (version + 1)),
            version,
            rows: Vec::new(),
        }
    }

    fn new_key(&mut self, table: usize) -> String {
        let handed_out = &self.history.keys[table];
        // An old key may have been deleted, and its miss remembered.
        let n = match handed_out.load(SeqCst) {
            count @ 1.. if self.random.one_in(4) => self.random.below(count),
            _ => handed_out.fetch_add(1, SeqCst),
        };
        self.history.columns[table].stored(self.history.seed, n, self.random.below(2)).sql()
    }

    pub fn insert(&mut self, table: usize, count: u64) {
        let version = self.version;
        let row = |at| {
            let id = version * 100 + at;
            self.rows.push((table, id));
            format!("({id}, {}, {version})", self.new_key(table))
        };
        let rows = (0..count).map(row).collect::<Vec<_>>().join(", ");
        self.connection.run(&format!("INSERT INTO t{table} VALUES {rows}"));
    }

    pub fn acknowledge(&mut self) {
        if !self.version.is_multiple_of(2) {
            self.history.behind.lock().unwrap().push(Instant::now());
        }
        self.version += 2;
    }

    pub fn write(&mut self) {
        let table = self.random.below(self.history.columns.len() as u64) as usize;
        let old = (!self.rows.is_empty()).then(|| *self.random.pick(&self.rows));
        let version = self.version;
        match (self.random.below(10), old) {
            (0 | 1, Some((table, id))) => {
                let key = self.new_key(table);
                self.connection
                    .run(&format!("UPDATE t{table} SET k = {key}, v = {version} WHERE id = {id}"));
            }
            (2, Some((table, id))) => {
                let key = self.new_key(table);
                self.connection
                    .run(&format!("REPLACE INTO t{table} VALUES ({id}, {key}, {version})"));
            }
            (3, Some((table, id))) => {
                self.connection.run(&format!("DELETE FROM t{table} WHERE id = {id}"))
            }
            (choice @ (4 | 5), _) => {
                self.connection.run("BEGIN");
                self.insert(table, 3);
                self.connection.run(if choice == 4 { "COMMIT" } else { "ROLLBACK" });
            }
            _ => self.insert(table, 1),
        }
        self.acknowledge();
    }
}
