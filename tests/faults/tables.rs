//! The tables that clients use, and what the servers hold in the end.

use sluice_lab::{Cluster, SCHEMA, Sql};

use crate::history::{Audit, Key};
use crate::stage::Stage;

/// A busy table is nearly always read from the primary, so it is the quiet ones that replicas and
/// filters answer for. Those with `keys` in their names have filters.
pub const TABLES: [&str; 5] = ["busy", "busy_keys", "quiet", "quiet_keys", "counters"];
pub const BUSY: [usize; 2] = [0, 1];
pub const QUIET: [usize; 2] = [2, 3];
/// Busy too, but written and read by primary key. A key's `n` stands for its number of rows, and
/// until it is written, its `place` tells which server has been read.
pub const COUNTERS: usize = 4;
/// The even keys below this have a row from the start.
pub const FILLED: Key = 4000;

pub fn create(cluster: &Cluster) {
    let mut root = cluster.leader().root();
    root.run(&format!("CREATE DATABASE {SCHEMA}; USE {SCHEMA}; CREATE TABLE server (place INT)"));
    for table in &TABLES[..COUNTERS] {
        root.run(&format!(
            "CREATE TABLE {table} (id BIGINT AUTO_INCREMENT PRIMARY KEY, k INT, slept INT, KEY (k))"
        ));
    }
    let rows: Vec<_> = (0..FILLED).step_by(2).map(|key| format!("({key}, 0)")).collect();
    root.run("CREATE TABLE counters (k INT PRIMARY KEY, n INT, place INT)");
    root.run(&format!("INSERT INTO counters (k, n) VALUES {}", rows.join(",")));
    cluster.sync();
    // Each server has its own row, so a read can tell where it ran and yet be safe on a replica.
    for (place, server) in cluster.servers().iter().enumerate() {
        server.root().run(&format!(
            "SET sql_log_bin = 0; USE {SCHEMA}; INSERT server VALUE ({place}); UPDATE counters SET place = {place}"
        ));
    }
}

/// Adds to the history what each server holds, once the clients have stopped.
pub fn audit(stage: &Stage) {
    stage.cluster.sync();
    for (place, server) in stage.cluster.servers().iter().enumerate() {
        let mut audit = Audit { server: place, rows: Default::default() };
        for (table, name) in TABLES.iter().enumerate() {
            let sql = match table {
                COUNTERS => format!("SELECT k, n FROM {SCHEMA}.{name} WHERE n > 0"),
                _ => format!("SELECT k, COUNT(*) FROM {SCHEMA}.{name} GROUP BY k"),
            };
            let counts = server.root().rows::<(Key, usize)>(&sql);
            audit.rows.extend(counts.into_iter().map(|(key, rows)| ((table, key), rows)));
        }
        stage.history().audits.push(audit);
    }
}
