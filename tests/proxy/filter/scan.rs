//! The scan that fills a filter, and the writes that race it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use sluice_lab::{Cluster, Lease, Sql, wait_for};

use super::ask::lookup;
use super::gate::Gate;
use super::held_commit::HeldCommit;
use super::rig::{ANSWERING, Rig, SCAN, filters, lone_primary, numbers, root, table};
use crate::support::PATIENT;

/// A scan waits for open transactions as long as this many keys would take to read: five seconds.
const LARGE: &str = "capacity = 5_000_000\n";
const FIRST_OF_TWO: &str = "LEVEL READ UNCOMMITTED";

/// Returns when the first scan of `t` has got as far as a command that contains `text`.
fn held_at<'a>(cluster: &'a Cluster, text: &str) -> Rig<'a> {
    held_with(cluster, text, "")
}

fn held_with<'a>(cluster: &'a Cluster, text: &str, settings: &str) -> Rig<'a> {
    let gate = Gate::before(cluster.primary());
    gate.hold(text);
    let rig = Rig::launch(cluster, gate, &(filters("t") + settings + PATIENT));
    rig.gate.await_held();
    rig
}

#[test]
fn lookups_go_to_the_server_until_the_scan_is_done() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    let mut rig = held_at(&cluster, SCAN);
    rig.assert_passed(&lookup("t", "99"));
    rig.assert_found(&lookup("t", "1"));
    rig.gate.release();
    rig.assert_holds("t", &["1"]);
}

#[test]
fn an_xa_transaction_that_was_prepared_before_the_scan_hides_nothing() {
    let cluster = Lease::shared(&table("t", "INT", &["1", "2"]));
    let prepare = |name: &str, write: &str| {
        let mut writer = root(&cluster);
        writer.run(&format!("XA START '{name}'; {write}; XA END '{name}'; XA PREPARE '{name}'"));
        writer
    };
    let mut adds = prepare("adds", "INSERT INTO t (k) VALUES (3); UPDATE t SET k = 4 WHERE id = 1");
    let mut deletes = prepare("deletes", "DELETE FROM t WHERE id = 2");
    let mut rig = Rig::start(&cluster, "t");
    rig.assert_holds("t", &["1", "2"]);
    adds.run("XA COMMIT 'adds'");
    deletes.run("XA ROLLBACK 'deletes'");
    rig.assert_holds("t", &["2", "3", "4"]);
    rig.assert_built_once("t");
    assert_eq!(rig.gate.count(FIRST_OF_TWO), 1);
}

#[test]
fn a_large_table_is_read_once_when_a_prepared_transaction_has_ended() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    // Its connection goes, so that only the server's list of transactions has it.
    root(&cluster).run("XA START 'x'; INSERT INTO t (k) VALUES (2); XA END 'x'; XA PREPARE 'x'");
    let gate = Gate::before(cluster.primary());
    let mut rig = Rig::launch(&cluster, gate, &(filters("t") + LARGE + PATIENT));
    wait_for("three looks at the transactions", || rig.gate.count(".innodb_trx") >= 3);
    let pages = rig.gate.count("FORCE INDEX");
    rig.root.run("XA COMMIT 'x'");
    rig.assert_holds("t", &["1", "2"]);
    assert_eq!((pages, rig.gate.count("FORCE INDEX")), (0, 1));
}

#[test]
fn a_commit_that_is_logged_but_not_yet_visible_is_waited_for() {
    let cluster = lone_primary(&[], &table("t", "INT", &["1"]));
    let commit = HeldCommit::of(&cluster, "INSERT INTO t (k) VALUES (2)");
    let gate = Gate::before(cluster.primary());
    let mut rig = Rig::launch(&cluster, gate, &(filters("t") + LARGE + PATIENT));
    wait_for("three looks at the transactions", || rig.gate.count(".innodb_trx") >= 3);
    assert_eq!(rig.root.one::<u64>("SELECT COUNT(*) FROM t"), 1);
    commit.finish();
    rig.assert_holds("t", &["1", "2"]);
    assert_eq!(rig.gate.count("FORCE INDEX"), 1);
}

#[test]
fn an_old_copy_of_the_list_of_transactions_is_not_believed() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    let (mut poller, mut writer) = (root(&cluster), root(&cluster));
    let mut poll = || poller.run("SELECT * FROM information_schema.innodb_trx");
    poll();
    writer.run("XA START 'x'; INSERT INTO t (k) VALUES (2); XA END 'x'; XA PREPARE 'x'");
    let is_built = AtomicBool::new(false);
    let mut rig = thread::scope(|scope| {
        // The server makes no new copy while it is asked this often.
        scope.spawn(|| {
            wait_for("the filter", || {
                poll();
                is_built.load(SeqCst)
            })
        });
        let rig = Rig::start(&cluster, "t");
        is_built.store(true, SeqCst);
        rig
    });
    writer.run("XA COMMIT 'x'");
    rig.assert_holds("t", &["1", "2"]);
    rig.assert_built_once("t");
}

#[test]
fn other_filters_follow_the_log_during_a_scan() {
    let cluster = Lease::shared(&(table("first", "INT", &[]) + &table("t", "INT", &[])));
    let gate = Gate::before(cluster.primary());
    gate.hold("`t` FORCE INDEX");
    let mut rig = Rig::launch(&cluster, gate, &(filters("first t") + PATIENT));
    rig.gate.await_held();
    rig.root.run("INSERT INTO first (k) VALUES (1)");
    rig.assert_holds("first", &["1"]);
}

#[test]
fn transactions_that_end_during_or_after_the_scan_hide_nothing() {
    let cluster = Lease::shared(&table("t", "INT", &["1", "2", "3", "4"]));
    let begin = |write: &str| {
        let mut writer = root(&cluster);
        writer.run(&format!("BEGIN; {write}"));
        writer
    };
    let mut during = begin("DELETE FROM t WHERE id = 1; UPDATE t SET k = 12 WHERE id = 2");
    let mut after = begin("DELETE FROM t WHERE id = 3; UPDATE t SET k = 14 WHERE id = 4");
    let mut rig = held_at(&cluster, "LEVEL READ COMMITTED");
    during.run("ROLLBACK");
    // Neither pass sees this row.
    let mut late = begin("INSERT INTO t (k) VALUES (5)");
    rig.gate.release();
    rig.await_logged("t", ANSWERING);
    after.run("ROLLBACK");
    late.run("COMMIT");
    rig.assert_holds("t", &["1", "2", "3", "4", "5"]);
    rig.assert_built_once("t");
}

#[test]
fn no_key_is_lost_between_pages() {
    // Three rows share each key, so the first page ends among those of the 3,334th.
    let text = "CONCAT(IF(n % 2, 'é', 'E'), LPAD(n DIV 3, 4, '0'))";
    let cases = [
        ("signed", "k INT, KEY (k DESC)", "n DIV 3 - 4000", ""),
        ("text", "k VARCHAR(9) COLLATE utf8mb4_unicode_ci, KEY (k, id)", text, "e"),
        ("latin", "k VARCHAR(9) CHARSET latin1, KEY (k)", text, "e"),
        ("bytes", "k VARBINARY(9), KEY (k)", "CONCAT('é', LPAD(n DIV 3, 4, '0'))", "é"),
        ("prefixed", "k VARCHAR(9), KEY (k(4))", text, "e"),
        ("unindexed", "k INT", "n DIV 3 - 4000", ""),
    ];
    let (mut setup, mut config) = (String::from("SET NAMES utf8mb4;"), String::from(PATIENT));
    setup += &format!("CREATE TEMPORARY TABLE counted SELECT n FROM {};", numbers(10_100));
    for (name, column, key, _) in cases {
        setup += &format!(
            "CREATE TABLE {name}_key (id INT PRIMARY KEY, {column});
             INSERT INTO {name}_key SELECT n, {key} FROM counted;"
        );
        config += &(filters(&format!("{name}_key")) + LARGE);
    }
    let cluster = Lease::shared(&setup);
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &config);
    for (name, _, _, start) in cases {
        let key = |n: i32| match start {
            "" => (n - 4000).to_string(),
            _ => format!("'{start}{n:04}'"),
        };
        let name = format!("{name}_key");
        rig.assert_holds(&name, &[0, 3332, 3333, 3334, 3366].map(key));
        assert_eq!(rig.gate.count(&format!("`{name}` FORCE INDEX")), 2, "one pass of two pages");
    }
}

#[test]
fn a_table_without_any_index_is_read_whole() {
    let cluster = Lease::shared(&format!(
        "CREATE TABLE t (k INT); INSERT INTO t SELECT n + 100 FROM {}; INSERT INTO t VALUE (NULL)",
        numbers(10_100)
    ));
    Rig::start(&cluster, "t").assert_holds("t", &["100", "10099", "10100", "10199"]);
}

#[test]
fn a_row_that_moves_behind_the_scan_is_not_lost() {
    let cluster = Lease::shared(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT); INSERT INTO t SELECT n, n + 100 FROM {}",
        numbers(10_100)
    ));
    let second_page = "`id` > ";
    let mut rig = held_with(&cluster, second_page, LARGE);
    rig.root.run("UPDATE t SET id = -1 WHERE id = 10050");
    rig.gate.release();
    rig.assert_holds("t", &["10150"]);
    rig.assert_built_once("t");
    drop(rig);

    // The follower hears of this one only when the last page has been read.
    let mut rig = held_with(&cluster, second_page, LARGE);
    rig.gate.hold_log();
    rig.root.run("SET binlog_row_image = MINIMAL; UPDATE t SET id = -2 WHERE id = 10060");
    rig.gate.hold("no command");
    rig.await_step("awaiting_log");
    rig.gate.release();
    rig.await_logged("t", "keep binlog_row_image = FULL");
    rig.assert_holds("t", &["10160"]);
}

#[test]
fn no_key_is_lost_between_pages_where_an_index_pads_values_and_comparisons_do_not() {
    let cluster = Lease::shared("");
    let collation = if cluster.mysqld().is_mariadb { "nopad_bin" } else { "0900_bin" };
    let kind = format!("CHAR(10) COLLATE utf8mb4_{collation}");
    // The first page ends with the second of these, which is before the first only if padded.
    root(&cluster).run(&format!(
        "{} INSERT INTO t (k) SELECT CONCAT('a', n) FROM {}; INSERT INTO t (k) SELECT CONCAT('z', n) FROM {}",
        table("t", &kind, &["'m'", "'m\\t'"]),
        numbers(9999),
        numbers(1500)
    ));
    Rig::start(&cluster, "t").assert_holds("t", &["'m'", "'m\\t'"]);
}
