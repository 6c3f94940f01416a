//! Each way in which the binary log can tell of a new key, or fail to.

use std::time::Duration;
use std::{fs, thread};

use sluice_lab::mysql::Row;
use sluice_lab::{Cluster, Lease, Sql};

use super::ask::lookup;
use super::rig::{Rig, SCAN, lone_primary, root, table};

const STATEMENT: &str = "a write was logged as a statement";
const DDL: &str = "DDL may have changed its table";
const OMITTED: &str = "keep binlog_row_image = FULL";

/// Whether the present file has an event whose type contains `kind`.
fn has_event(cluster: &Cluster, kind: &str) -> bool {
    let sql = format!("SHOW BINLOG EVENTS IN '{}'", cluster.primary().position().0);
    let events = root(cluster).rows::<Row>(&sql);
    events.iter().any(|event| event.get::<String, _>("Event_type").unwrap().contains(kind))
}

#[test]
fn every_kind_of_write_in_rows_adds_its_keys() {
    let cluster = Lease::shared(&format!(
        "{}{} CREATE TRIGGER copy AFTER INSERT ON u FOR EACH ROW INSERT INTO t (k) VALUES (NEW.k);
         CREATE TABLE made (id INT PRIMARY KEY, k INT AS (id * 2) STORED, KEY (k))",
        table("t", "INT", &["1"]),
        table("u", "INT", &[])
    ));
    let mut rig = Rig::start(&cluster, "t made");
    for (write, key) in [
        ("INSERT INTO t (k) VALUES (NULL), (2), (3)", "3"),
        ("UPDATE t SET k = 4 WHERE k IS NULL", "4"),
        ("REPLACE INTO t (id, k) VALUES (1, 5)", "5"),
        ("INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE k = 6", "6"),
        ("INSERT INTO u (k) VALUES (7)", "7"),
        ("UPDATE u, t SET u.v = 1, t.k = 8 WHERE t.k = u.k", "8"),
        (
            "BEGIN; INSERT INTO t (k) VALUES (9); SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT",
            "9",
        ),
        (
            "XA START 'x'; INSERT INTO t (k) VALUES (10); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'",
            "10",
        ),
        ("CREATE TABLE other SELECT 1 AS n; ANALYZE TABLE t; INSERT INTO t (k) VALUES (11)", "11"),
        ("CREATE USER clerk; GRANT SELECT ON shop.t TO clerk; INSERT INTO t (k) VALUES (12)", "12"),
    ] {
        rig.root.run(write);
        rig.assert_holds("t", &[key]);
    }
    rig.root.run("INSERT INTO made (id) VALUES (1), (2); UPDATE made SET id = 3 WHERE id = 1");
    rig.assert_holds("made", &["4", "6"]);
    rig.assert_built_once("t");
    rig.assert_built_once("made");
}

#[test]
fn a_write_that_is_logged_as_a_statement_stands_the_filter_down() {
    let cluster = Lease::shared(&format!(
        "{}{} CREATE TRIGGER copy AFTER INSERT ON u FOR EACH ROW INSERT INTO t VALUES (NEW.k, NEW.k, 0);
         CREATE FUNCTION put(n INT) RETURNS INT DETERMINISTIC
         BEGIN INSERT INTO t VALUES (n, n, 0); RETURN n; END",
        table("t", "INT", &["1"]),
        table("u", "INT", &[])
    ));
    let file: String = root(&cluster).one("SELECT CONCAT(@@secure_file_priv, UUID())");
    root(&cluster).run(&format!("SELECT 6, 6, 0 INTO OUTFILE '{file}'"));
    for (format, write, key, why) in [
        ("STATEMENT", "INSERT INTO t VALUES (2, 2, 0)", "2", STATEMENT),
        ("MIXED", "INSERT INTO t VALUES (3, 3, 0)", "3", STATEMENT),
        // These two do not name the table.
        ("STATEMENT", "INSERT INTO u VALUES (4, 4, 0)", "4", STATEMENT),
        ("STATEMENT", "SELECT put(5)", "5", STATEMENT),
        (
            "STATEMENT",
            &format!("LOAD DATA INFILE '{file}' INTO TABLE t"),
            "6",
            "can add keys unseen",
        ),
    ] {
        // A new Sluice has no earlier upset to make it wait longer.
        Rig::start(&cluster, "t").assert_upset("t", why, key, |rig| {
            rig.root.run(&format!("SET binlog_format = {format}; {write}"));
        });
    }
}

#[test]
fn a_busy_source_of_statements_causes_few_scans() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "99"));
    rig.root.run("SET binlog_format = STATEMENT");
    // Each of the six longer pauses would be enough for a scan, if Sluice did not back off.
    for (key, pause) in (100..).zip([10, 10, 10, 350, 10, 600].repeat(3)) {
        rig.root.run(&format!("INSERT INTO t VALUES ({key}, {key}, 0)"));
        rig.assert_found(&lookup("t", &key.to_string()).strict());
        thread::sleep(Duration::from_millis(pause));
    }
    let scans = rig.gate.count(SCAN) - 1;
    assert!(scans <= 3, "{scans} more scans");
    assert!(rig.logged("t", STATEMENT) <= scans + 1, "the log repeats itself");
    rig.assert_holds("t", &["100", "117"]);
}

#[test]
fn a_partial_image_is_followed_if_it_has_the_key_and_stands_the_filter_down_if_not() {
    let cluster = Lease::shared(
        "CREATE TABLE t (id INT PRIMARY KEY, body TEXT, k INT DEFAULT 7, v INT, KEY (k));
         CREATE TABLE bare (k INT DEFAULT 7, KEY (k));
         CREATE TABLE made (id INT PRIMARY KEY, v INT, k INT AS (v * 2) STORED, KEY (k))",
    );
    let mut rig = Rig::start(&cluster, "t bare made");
    for (image, key) in [("NOBLOB", 10), ("MINIMAL", 20)] {
        rig.root.run(&format!(
            "SET binlog_row_image = {image};
             INSERT INTO t (id, k) VALUES ({key}, {key}), ({key} + 1, 1), ({key} + 2, 1);
             UPDATE t SET k = {key} + 1 WHERE id = {key} + 1;
             UPDATE t SET v = {key}; UPDATE t SET body = '{image}', id = id + 100;
             DELETE FROM t WHERE k = 1"
        ));
        rig.assert_holds("t", &[key.to_string(), (key + 1).to_string()]);
    }
    // MariaDB's updates that leave the key out cannot be told from a REPLACE.
    assert_eq!(rig.logged("t", OMITTED) > 0, rig.is_mariadb());
    rig.assert_upset("t", OMITTED, "7", |rig| rig.root.run("INSERT INTO t (id, v) VALUES (1, 1)"));

    // Servers differ in whether they log the key here.
    rig.root.run("INSERT INTO bare VALUES ()");
    rig.assert_holds("bare", &["7"]);
    rig.root.run("INSERT INTO made (id, v) VALUES (1, 1); UPDATE made SET v = 4");
    rig.assert_holds("made", &["8"]);
}

#[test]
fn a_replace_that_gives_the_key_its_default_is_not_missed() {
    let cluster = Lease::shared(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT DEFAULT 7, v INT, KEY (k));
         INSERT INTO t VALUES (1, 1, 0)",
    );
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "7").strict());
    rig.root.run("SET binlog_row_image = MINIMAL; REPLACE INTO t (id, v) VALUES (1, 5)");
    rig.assert_holds("t", &["7"]);
}

#[test]
fn a_partial_update_of_json_is_stepped_over() {
    let cluster = Lease::shared(
        "CREATE TABLE t (id INT PRIMARY KEY, a JSON, b JSON, k INT, KEY (k));
         INSERT INTO t SELECT 1, JSON_OBJECT('n', 1, 'pad', REPEAT('x', 200)), '[1]', 1;
         INSERT INTO t SELECT 2, a, NULL, 2 FROM t",
    );
    let mut rig = Rig::start(&cluster, "t");
    // MariaDB's JSON is text, which it always logs whole.
    if !rig.is_mariadb() {
        rig.root.run("SET binlog_row_value_options = PARTIAL_JSON");
    }
    for (image, n) in [("FULL", 1), ("MINIMAL", 2)] {
        rig.root.run(&format!("SET binlog_row_image = {image}"));
        rig.root.run("UPDATE t SET a = JSON_SET(a, '$.n', k + 1), k = k + 10");
        rig.assert_holds("t", &[format!("{n}1"), format!("{n}2")]);
    }
    assert_eq!(has_event(&cluster, "Update_rows_partial"), !rig.is_mariadb());
    rig.assert_built_once("t");
}

#[test]
fn ddl_that_brings_keys_stands_the_filter_down() {
    let int = |name: &str, key| table(name, "INT", &[key]);
    let parted = |name: &str, key| {
        format!(
            "CREATE TABLE {name} (k INT PRIMARY KEY) PARTITION BY HASH (k) PARTITIONS 1;
             CREATE TABLE {name}_side (k INT PRIMARY KEY); INSERT INTO {name}{key}"
        )
    };
    let cluster = Lease::shared(
        &[
            int("renamed", "1"),
            int("ghost", "7"),
            parted("gains", "_side VALUES (7);"),
            parted("gives", " VALUES (7);"),
            table("retyped", "VARCHAR(9)", &["'007'"]),
            int("moved", "1"),
            int("remade", "1"),
            int("bystander", "1"),
        ]
        .concat(),
    );
    let mut rig = Rig::start(&cluster, "renamed gains gives_side retyped moved remade bystander");
    for (name, ddl) in [
        ("renamed", "rename /* tool */ table `shop`.`renamed` to gone, ghost to `shop`.`renamed`"),
        ("gains", "ALTER TABLE gains EXCHANGE PARTITION p0 WITH TABLE gains_side"),
        ("gives_side", "ALTER TABLE gives EXCHANGE PARTITION p0 WITH TABLE gives_side"),
        ("moved", "/* a */ ALTER TABLE moved DROP k, ADD k INT DEFAULT 7 FIRST"),
        ("remade", "DROP TABLE remade; CREATE TABLE remade (k INT PRIMARY KEY) SELECT 7 AS k"),
    ] {
        rig.assert_upset(name, DDL, "7", |rig| rig.root.run(ddl));
    }
    rig.await_stopped(&lookup("retyped", "'7'"));
    rig.root.run("ALTER TABLE retyped MODIFY k INT");
    rig.assert_holds("retyped", &["'7'"]);
    // The key is now in another place in each row.
    rig.root.run("INSERT INTO moved (k) VALUES (8)");
    rig.assert_holds("moved", &["8"]);
    rig.assert_built_once("bystander");

    rig.assert_upset("bystander", DDL, "7", |rig| {
        rig.root.run(&format!(
            "DROP DATABASE shop; CREATE DATABASE shop; USE shop; {}",
            int("bystander", "7")
        ));
    });
}

#[test]
fn an_imported_tablespace_stands_the_filter_down() {
    let cluster = lone_primary(&[], &(table("t", "INT", &["1"]) + &table("u", "INT", &["7"])));
    Rig::start(&cluster, "t").assert_upset("t", DDL, "7", |rig| {
        let folder: String = rig.root.one("SELECT CONCAT(@@datadir, 'shop')");
        rig.root.run("ALTER TABLE t DISCARD TABLESPACE; FLUSH TABLES u FOR EXPORT");
        for kind in ["ibd", "cfg"] {
            fs::copy(format!("{folder}/u.{kind}"), format!("{folder}/t.{kind}")).unwrap();
        }
        rig.root.run("UNLOCK TABLES; ALTER TABLE t IMPORT TABLESPACE");
    });
}

#[test]
fn a_compressed_log_is_followed_with_and_without_checksums() {
    let cluster =
        lone_primary(&[], "CREATE TABLE t (id INT PRIMARY KEY, body TEXT, k INT, KEY (k))");
    let mut rig = Rig::start(&cluster, "t");
    let (setting, event) = if rig.is_mariadb() {
        ("GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10", "rows_compressed")
    } else {
        ("binlog_transaction_compression = ON", "Transaction_payload")
    };
    rig.root.run(&format!("SET {setting}"));
    for (checksum, n) in [("CRC32", 1), ("NONE", 2), ("CRC32", 3)] {
        rig.root.run(&format!(
            "SET GLOBAL binlog_checksum = {checksum}; DELETE FROM t; BEGIN;
             INSERT INTO t VALUES (1, REPEAT('a', 900), {n}1), (2, REPEAT('b', 900), 0);
             UPDATE t SET k = {n}2 WHERE id = 2; COMMIT"
        ));
        assert!(has_event(&cluster, event));
        rig.assert_holds("t", &[format!("{n}1"), format!("{n}2")]);
    }
    rig.assert_built_once("t");
    rig.assert_upset("t", STATEMENT, "7", |rig| {
        let body = "c".repeat(900);
        rig.root
            .run(&format!("SET binlog_format = STATEMENT; INSERT INTO t VALUES (7, '{body}', 7)"));
    });
}
