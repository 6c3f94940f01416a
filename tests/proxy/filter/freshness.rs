//! A filter whose follower lags answers only what a replica as stale as that could.

use std::time::Instant;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lease, Sql, wait_for};

use super::ask::lookup;
use super::rig::{Rig, table};
use crate::support::{ADD_ADMIN, ADMIN, ALLOW_ADMIN, PATIENT, log_in};

#[test]
fn a_causal_lookup_sees_every_key_written_through_sluice() {
    let cluster = Lease::shared(&format!(
        "{}{}{} CREATE TRIGGER copy AFTER INSERT ON u FOR EACH ROW INSERT INTO t (k) VALUES (NEW.k);
         CREATE TRIGGER derive BEFORE UPDATE ON derived FOR EACH ROW SET NEW.k = NEW.v;
         CREATE PROCEDURE put(n INT) INSERT INTO t (k) VALUES (n);
         CREATE VIEW renamed AS SELECT id, k AS code FROM t;
         CREATE TABLE made (v INT PRIMARY KEY, k INT AS (v * 2) STORED, KEY (k));
         INSERT INTO made (v) VALUES (1)",
        table("t", "INT", &["1"]),
        table("u", "INT", &[]),
        table("derived", "INT", &["1"])
    ));
    let mut rig = Rig::start(&cluster, "t derived made");
    for (name, write, key) in [
        ("t", "INSERT INTO t (k) VALUES (2)", "2"),
        ("t", "UPDATE t SET v = 1, `K` = 3 WHERE id = 1", "3"),
        ("t", "REPLACE INTO t (id, k) VALUES (1, 4)", "4"),
        ("t", "INSERT INTO t (id) VALUES (1) ON DUPLICATE KEY UPDATE k = 5", "5"),
        ("t", "INSERT INTO u (k) VALUES (6)", "6"),
        ("t", "UPDATE u JOIN t x ON x.id = u.id SET x.k = 7", "7"),
        ("t", "CALL put(8)", "8"),
        ("t", "UPDATE renamed SET code = 9 WHERE id = 1", "9"),
        ("t", "BEGIN; INSERT INTO t (k) VALUES (10); COMMIT", "10"),
        ("t", "UPDATE t SET v = (SELECT 1 FROM u WHERE id = 1), k := 11 WHERE id = 1", "11"),
        ("derived", "UPDATE derived SET v = 12", "12"),
        ("made", "UPDATE made SET v = 7", "14"),
    ] {
        rig.await_stopped(&lookup(name, key).strict());
        rig.gate.hold_log();
        write.split("; ").for_each(|statement| drop(rig.client.run(statement)));
        assert_eq!(rig.ask(&lookup(name, key)).0.text, "1", "after {write}");
        rig.gate.release();
        rig.assert_holds(name, &[key]);
    }
}

#[test]
fn a_write_that_can_add_no_key_does_not_hold_the_filter_back() {
    let cluster = Lease::shared(&(table("t", "INT", &["1", "2"]) + &table("u", "INT", &[])));
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "99").strict());
    rig.gate.hold_log();
    for write in
        ["UPDATE t SET v = 1 WHERE k = 1", "DELETE FROM t WHERE k = 2", "INSERT INTO u VALUES ()"]
    {
        rig.client.run(write);
        rig.await_stopped(&lookup("t", "99"));
    }
}

#[test]
fn strict_sees_every_write_at_once_and_eventual_need_not() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "99").strict());
    rig.gate.hold_log();
    rig.root.run("INSERT INTO t (k) VALUES (2)");
    rig.assert_found(&lookup("t", "2").strict());
    rig.assert_passed(&lookup("t", "99").strict());
    rig.await_stopped(&lookup("t", "99"));

    rig.client.run("INSERT INTO t (k) VALUES (3)");
    rig.assert_passed(&lookup("t", "99"));
    rig.await_stopped(&lookup("t", "99").eventual());
    rig.gate.release();
    rig.assert_holds("t", &["2", "3"]);
    rig.assert_found(&lookup("t", "3").eventual());
}

#[test]
fn a_follower_that_is_behind_by_more_than_max_lag_answers_nothing() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    let routing = "[routing]\nconsistency = 'eventual'\nmax_lag = '500ms'";
    let mut rig = Rig::start_with(&cluster, "t", routing);
    rig.await_stopped(&lookup("t", "2"));
    rig.gate.hold_log();
    rig.root.run("INSERT INTO t (k) VALUES (2)");
    let written = Instant::now();
    wait_for("the row", || {
        let age = written.elapsed();
        let is_found = rig.ask(&lookup("t", "2")).0.text == "1";
        assert!(is_found || age.as_millis() <= 500, "the row was hidden for {age:?}");
        age.as_millis() > 500
    });
    rig.assert_passed(&lookup("t", "99"));
    rig.gate.release();
    rig.assert_holds("t", &["2"]);
    rig.assert_built_once("t");
}

#[test]
fn a_write_through_sluice_that_is_kept_out_of_the_log_is_not_hidden() {
    let cluster = Lease::shared(&(table("t", "INT", &["1"]) + ADD_ADMIN));
    let mut rig = Rig::start_with(&cluster, "t", &format!("{PATIENT}{ALLOW_ADMIN}"));
    rig.await_stopped(&lookup("t", "2"));
    let mut admin = log_in(&rig.proxy, ADMIN);
    admin.run("SET sql_log_bin = 0");
    assert!(admin.query_drop("INSERT INTO t (k) VALUES (2)").is_err());
    rig.await_stopped(&lookup("t", "2"));

    // The rule allows the write, and the filter must stay disabled after the rule is removed.
    let rule = "[[rule]]\ntable = 't'\nread = 'primary'\n[primary]";
    rig.change("[primary]", rule);
    admin.run("INSERT INTO t (k) VALUES (2)");
    rig.change(rule, "[primary]");
    rig.assert_found(&lookup("t", "2").strict());
    rig.assert_passed(&lookup("t", "2"));
}
