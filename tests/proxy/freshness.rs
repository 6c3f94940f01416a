//! No read is stale. Frozen replicas look healthy and hold old rows, so any misrouted read shows.

mod indirect;
mod interrupted;
mod levels;
mod rows;
mod unlogged;
mod waiting;

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{APP, Lab, Lease, SCHEMA, Sql, wait_for};

use crate::support::*;

const BUMP: &str = "UPDATE item SET n = n + 1";

/// Checks that `read` goes from a replica to the primary when `write` changes its value, for the
/// writer and for another client, and back when the replicas have caught up.
#[track_caller]
fn assert_seen(lab: &Lab, read: &str, value: i64, write: impl FnOnce(&mut Reader)) {
    let mut reader = Reader::new(lab);
    let before = lab.direct().one(read);
    assert_ne!(before, value, "the write must change the answer to {read}");
    reader.await_replica(read, before);
    let frozen = lab.freeze();
    write(&mut reader);
    reader.assert_on("primary", read, value);
    let writer = std::mem::replace(&mut reader.client, lab.connect());
    reader.assert_on("primary", read, value);
    drop((writer, frozen));
    reader.await_replica(read, value);
}

/// As [`assert_seen`], and other tables stay on the replicas meanwhile.
#[track_caller]
fn assert_seen_alone(lab: &Lab, read: &str, value: i64, statements: &[&str]) {
    assert_seen(lab, read, value, |reader| {
        statements.iter().for_each(|sql| reader.client.run(sql));
        let other = std::mem::replace(&mut reader.client, lab.connect());
        reader.await_replica(QUIET, 0);
        reader.client = other;
    });
}

#[test]
fn a_write_moves_only_its_own_tables_reads_to_the_primary() {
    let lab = lab(&tables("other"), PATIENT);
    let sum = "SELECT COALESCE(SUM(n), 0) FROM item";
    for (write, value) in [
        (BUMP, 1),
        ("INSERT INTO item VALUES (2, 1)", 2),
        ("REPLACE INTO shop.item VALUES (2, 2)", 3),
        ("INSERT INTO `item` VALUES (2, 0) ON DUPLICATE KEY UPDATE n = 3", 4),
        ("UPDATE other o JOIN item i USING (id) SET i.n = 2", 5),
        ("DELETE i FROM item i JOIN other USING (id)", 3),
    ] {
        assert_seen_alone(&lab, sum, value, &[write]);
    }
}

#[test]
fn a_write_is_seen_through_joins_subqueries_and_unions() {
    let lab = lab("", PATIENT);
    let reads = [
        "SELECT item.n FROM quiet JOIN item USING (id)",
        "SELECT (SELECT n FROM item) FROM quiet",
        "WITH c AS (SELECT n FROM shop.item) SELECT n FROM c",
        "SELECT MAX(n) FROM (SELECT n FROM quiet UNION SELECT n FROM item) u",
    ];
    for (value, read) in (1..).zip(reads) {
        assert_seen_alone(&lab, read, value, &[BUMP]);
    }
}

#[test]
fn a_prepared_write_is_seen() {
    let lab = lab("", PATIENT);
    assert_seen(&lab, ITEM, 7, |reader| {
        reader.client.exec_drop("UPDATE item SET n = ?", (7,)).unwrap();
    });
    assert_seen(&lab, ITEM, 8, |reader| {
        reader.client.run(&format!("PREPARE bump FROM '{BUMP}'"));
        reader.client.run("EXECUTE bump");
    });
}

#[test]
fn a_transaction_is_seen_from_its_commit_however_that_comes() {
    let lab = lab("", PATIENT);
    let ways = [
        ("BEGIN", "COMMIT"),
        ("START TRANSACTION", "COMMIT AND CHAIN"),
        ("BEGIN", "BEGIN"),
        ("BEGIN", "LOCK TABLES item READ"),
        ("SET autocommit = 0", "COMMIT"),
        ("SET autocommit = 0", "SET autocommit = 1"),
        ("XA START 'x'", "XA END 'x'; XA COMMIT 'x' ONE PHASE"),
    ];
    for (value, (begin, commit)) in (1..).zip(ways) {
        assert_seen(&lab, ITEM, value, |reader| {
            let mut writer = lab.connect();
            writer.run(begin);
            writer.run(BUMP);
            assert_eq!(writer.one::<i64>(ITEM), value, "after {begin}");
            // The replicas are now fresher than the write, so only a stamp at the commit helps.
            reader.await_replica(&hinted("consistency=strict", QUIET), 0);
            reader.await_replica(ITEM, value - 1);
            commit.split("; ").for_each(|sql| writer.run(sql));
            reader.assert_on("primary", ITEM, value);
        });
    }
}

#[test]
fn reads_in_a_transaction_or_with_locks_use_the_primary() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_replica(ITEM, 0);
    reader.assert_on("primary", "SELECT n FROM item FOR UPDATE", 0);
    reader.assert_on("primary", "SELECT n FROM item LOCK IN SHARE MODE", 0);
    for (begin, end) in [("BEGIN", "ROLLBACK"), ("SET autocommit = 0", "SET autocommit = 1")] {
        reader.client.run(begin);
        reader.assert_on("primary", ITEM, 0);
        reader.client.run(end);
        reader.await_replica(ITEM, 0);
    }
}

#[test]
fn a_write_anywhere_in_a_batch_is_seen() {
    let lab = lab("", PATIENT);
    let batches =
        [format!("SELECT 1; {BUMP}"), format!("{BUMP}; DO 1"), format!("BEGIN; {BUMP}; COMMIT")];
    for (value, batch) in (1..).zip(batches) {
        assert_seen(&lab, ITEM, value, |reader| reader.client.run(&batch));
    }
}

#[test]
fn a_write_after_use_in_a_batch_is_seen_in_that_schema() {
    let setup = "CREATE DATABASE other; CREATE TABLE other.item AS SELECT * FROM item";
    let lab = lab(setup, PATIENT);
    let prefix = if lab.mysqld().is_mariadb { "SET STATEMENT sql_mode = '' FOR" } else { "" };
    assert_seen(&lab, "SELECT n FROM other.item", 1, |reader| {
        reader.client.run(&format!("{prefix} USE other; {BUMP}"));
    });
}

#[test]
fn writes_under_lock_tables_are_seen_only_when_it_ends() {
    let lab = lab("", PATIENT);
    let (mut reader, mut writer, mut waiter) = (Reader::new(&lab), lab.connect(), lab.connect());
    reader.await_replica(ITEM, 0);
    writer.run("LOCK TABLES item WRITE");
    writer.run(BUMP);
    // The replicas now hold a value that the primary shows to nobody else.
    reader.await_fresh_replicas();
    let read = thread::spawn(move || waiter.one::<i64>(ITEM));
    await_running(lab.primary(), ITEM);
    writer.run(BUMP);
    writer.run("UNLOCK TABLES");
    assert_eq!(read.join().unwrap(), 2);
    reader.await_replica(ITEM, 2);
}

#[test]
fn a_myisam_write_is_seen_before_its_transaction_ends() {
    let lab = lab("ALTER TABLE item ENGINE = MyISAM", PATIENT);
    assert_seen(&lab, ITEM, 1, |reader| {
        let mut writer = lab.connect();
        writer.run("BEGIN");
        writer.run(BUMP);
        reader.assert_on("primary", ITEM, 1);
        writer.run("ROLLBACK");
    });
}

#[test]
fn a_statement_that_wrote_and_then_failed_is_seen() {
    let setup = format!(
        "CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM;
         CREATE PROCEDURE fails() BEGIN {BUMP}; SIGNAL SQLSTATE '45000'; END"
    );
    let lab = lab(&setup, PATIENT);
    assert_seen(&lab, "SELECT COUNT(*) FROM plain", 1, |reader| {
        reader.client.query_drop("INSERT INTO plain VALUES (5), (5)").unwrap_err();
    });
    assert_seen(&lab, ITEM, 1, |reader| {
        reader.client.query_drop("CALL fails()").unwrap_err();
    });
    // DDL commits the open transaction even if it then fails.
    assert_seen(&lab, ITEM, 2, |reader| {
        reader.client.run("BEGIN");
        reader.client.run(BUMP);
        reader.client.query_drop("CREATE TABLE quiet (id INT)").unwrap_err();
    });
}

#[test]
fn ddl_is_seen() {
    let setup = tables("spare")
        + "UPDATE spare SET n = 5; CREATE DEFINER = app VIEW v AS SELECT n FROM quiet";
    let lab = lab(&setup, PATIENT);
    for (ddl, read, value) in [
        ("RENAME TABLE item TO old, spare TO item", ITEM, 5),
        ("CREATE OR REPLACE VIEW v AS SELECT n FROM item", "SELECT n FROM v", 5),
        ("ALTER TABLE item DROP n, ADD n INT DEFAULT 6", ITEM, 6),
        ("TRUNCATE item", "SELECT COUNT(*) FROM item", 0),
    ] {
        assert_seen(&lab, read, value, |reader| reader.client.run(ddl));
    }
}

#[test]
fn what_was_written_before_sluice_started_is_seen() {
    let cluster = Lease::shared(&tables("item"));
    let frozen = cluster.freeze();
    cluster.primary().root().run("UPDATE shop.item SET n = 1");
    let proxy = start(&(cluster.config() + PATIENT));
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    reader.assert_stays_on("primary", ITEM, 1);
    drop(frozen);
    reader.await_replica(ITEM, 1);
}

#[test]
fn racing_reads_never_go_back_in_time() {
    const WRITES: i64 = 40;
    let lab = lab("", &format!("threads = 2\n{PATIENT}"));
    let watch = lab.watch();
    // The newest value that any client has written or read.
    let known = AtomicI64::new(0);
    let replica_reads = || watch.counts(ITEM)[1..].iter().sum::<usize>();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut client = lab.connect();
                wait_for("the last write", || {
                    (0..5).any(|_| {
                        let least = known.load(SeqCst);
                        let value = client.one(ITEM);
                        assert!(value >= least, "read {value} after {least}");
                        known.fetch_max(value, SeqCst);
                        value == WRITES
                    })
                });
            });
        }
        let mut writer = lab.connect();
        for value in 1..=WRITES {
            // Pauses send the reads back to the replicas, so that later writes race with those.
            if value % 5 == 1 {
                let before = replica_reads();
                wait_for("reads on the replicas", || replica_reads() > before + 3);
            }
            writer.run(BUMP);
            known.fetch_max(value, SeqCst);
        }
    });
    assert_eq!(lab.direct().one::<i64>(ITEM), WRITES);
}
