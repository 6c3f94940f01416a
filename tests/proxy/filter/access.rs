//! Sessions, accounts and rules for which a filter must not answer.

use sluice_lab::{Lab, Lease, Sql, wait_for};

use super::ask::{lookup, text};
use super::gate::Gate;
use super::rig::{ANSWERING, Rig, filters, lone_primary, table};
use crate::raw::Login;
use crate::support::{PATIENT, SLUICE};

#[test]
fn a_read_that_is_bound_to_the_primary_is_never_answered() {
    let cluster = Lease::shared(&(table("t", "INT", &["1"]) + &table("bound", "INT", &["1"])));
    let rule = format!("{PATIENT}[[rule]]\ntable = 'bound'\nread = 'primary'\n");
    let mut rig = Rig::start_with(&cluster, "t bound", &rule);
    rig.await_stopped(&lookup("t", "99"));
    rig.assert_passed(&lookup("t", "99").hinted("using=primary"));
    rig.await_stopped(&lookup("bound", "99").hinted("using=replicas"));
    rig.assert_passed(&lookup("bound", "99"));
}

#[test]
fn a_session_that_can_see_more_than_the_log_is_never_answered() {
    let cluster = Lease::shared(&(table("t", "INT", &["1"]) + &table("u", "INT", &[])));
    let mut rig = Rig::start(&cluster, "t");
    let absent = lookup("t", "99");
    for (begin, end) in [
        ("BEGIN", "ROLLBACK"),
        ("START TRANSACTION READ ONLY", "COMMIT"),
        ("SET autocommit = 0", "SET autocommit = 1"),
        ("LOCK TABLES u READ", "UNLOCK TABLES"),
    ] {
        rig.await_stopped(&absent);
        rig.run_on_both(begin);
        rig.assert_passed(&absent);
        rig.run_on_both(end);
    }

    rig.await_stopped(&absent);
    rig.client.run("BEGIN");
    rig.client.run("INSERT INTO t (k) VALUES (5)");
    assert_eq!(rig.ask(&lookup("t", "5")).0.text, "1");
    rig.client.run("ROLLBACK");

    rig.root.run("BEGIN; INSERT INTO t (k) VALUES (6)");
    rig.await_stopped(&lookup("t", "6"));
    rig.run_on_both("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED");
    rig.assert_passed(&absent);
    rig.assert_found(&lookup("t", "6"));
    rig.root.run("ROLLBACK");

    rig.log_in(Login::app());
    rig.await_stopped(&absent);
    rig.run_on_both("CREATE TEMPORARY TABLE t (k INT)");
    rig.run_on_both("INSERT INTO t VALUES (7)");
    rig.assert_passed(&absent);
    rig.assert_found(&lookup("t", "7"));
}

#[test]
fn a_table_of_the_same_name_elsewhere_is_not_answered_for() {
    let cluster = Lease::shared(&format!(
        "{}{} CREATE DATABASE annex; {}",
        table("t", "INT", &["1"]),
        table("T", "INT", &["5"]),
        table("annex.t", "INT", &["5"])
    ));
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "5"));
    for other in ["T", "annex.t"] {
        rig.assert_passed(&lookup(other, "99"));
        rig.assert_found(&lookup(other, "5"));
    }
    rig.run_on_both("USE annex");
    rig.assert_passed(&lookup("t", "99"));
    rig.assert_found(&lookup("t", "5"));
    rig.await_stopped(&lookup("shop.t", "5"));
}

#[test]
fn an_account_gets_no_answer_that_the_server_would_refuse_it() {
    let cluster = Lease::shared(&format!(
        "{}{} CREATE USER clerk IDENTIFIED BY 'clerk-secret'; GRANT SELECT (k) ON shop.t TO clerk",
        table("t", "INT", &["1"]),
        table("u", "INT", &["1"])
    ));
    let user = format!("{PATIENT}[[user]]\nname = 'clerk'\npassword = 'clerk-secret'\n");
    let mut rig = Rig::start_with(&cluster, "t u", &user);
    let allowed = text("SELECT k FROM t WHERE k = 99");
    let refused = [(text("SELECT v FROM t WHERE k = 99"), 1143), (lookup("u", "99"), 1142)];
    refused.iter().for_each(|(ask, _)| rig.await_stopped(ask));

    rig.log_in(Login::of("clerk", "clerk-secret"));
    rig.await_stopped(&allowed);
    for (ask, code) in &refused {
        rig.assert_passed(ask);
        assert_eq!(rig.ask(ask).0.text, format!("error {code}"));
    }
    rig.root.run("GRANT SELECT ON shop.u TO clerk; REVOKE SELECT (k) ON shop.t FROM clerk");
    wait_for("the REVOKE to take effect", || rig.ask(&allowed).0.text == "error 1142");
    rig.await_stopped(&refused[1].0);
    rig.assert_passed(&allowed);
}

#[test]
fn with_replicas_a_missing_key_reaches_no_server_and_a_present_one_a_replica() {
    let lab = Lab::shared(SLUICE, &table("t", "INT", &["1"]), &(filters("t") + PATIENT));
    let (mut client, watch, mut asked) = (lab.connect(), lab.watch(), 0);
    let mut servers_of = |key: u8, rows: usize| {
        asked += 1;
        let sql = format!("SELECT v FROM t WHERE k = {key} /* {asked} */");
        assert_eq!(client.rows::<u8>(&sql).len(), rows);
        watch.ran_on(&sql).concat()
    };
    wait_for("a stopped lookup", || servers_of(99, 0).is_empty());
    wait_for("a lookup on a replica", || servers_of(1, 1).starts_with("replica"));

    // The filter follows the primary, so it is not held back with the replicas.
    let _frozen = lab.freeze();
    lab.connect().run("INSERT INTO t (k) VALUES (2)");
    wait_for("a stopped lookup", || servers_of(99, 0).is_empty());
    assert_eq!(servers_of(2, 1), "primary");
}

#[test]
fn a_cascade_is_not_overlooked_while_the_monitor_lacks_a_grant() {
    let cluster = lone_primary(
        &[],
        "CREATE TABLE parent (k INT PRIMARY KEY); INSERT INTO parent VALUES (1);
         CREATE TABLE t (v INT, k INT, FOREIGN KEY (k) REFERENCES parent (k) ON UPDATE CASCADE);
         INSERT INTO t VALUES (1, 1); REVOKE TRIGGER, SHOW VIEW ON *.* FROM sluice",
    );
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &filters("t"));
    rig.await_logged("t", "lacks a grant");
    rig.root.run("GRANT TRIGGER, SHOW VIEW ON *.* TO sluice");
    rig.await_logged("t", "ON UPDATE CASCADE");
    assert_eq!(rig.logged("t", ANSWERING), 0);
}

#[test]
fn misses_whose_other_values_never_repeat_stay_on_the_replicas() {
    let lab = Lab::shared(SLUICE, &table("t", "INT", &["1"]), &(filters("t") + PATIENT));
    let (mut client, watch, mut asked) = (lab.connect(), lab.watch(), 0);
    let mut servers_of = |key: u8, condition: &str| {
        asked += 1;
        let sql = format!("SELECT v FROM t WHERE k = {key} {condition} /* {asked} */");
        client.run(&sql);
        watch.ran_on(&sql).concat()
    };
    wait_for("a stopped lookup", || servers_of(99, "").is_empty());
    wait_for("a lookup on a replica", || servers_of(1, "").starts_with("replica"));
    for n in 0..20 {
        assert!(servers_of(99, &format!("AND v > {n}.5")).starts_with("replica"));
    }
    wait_for("a repeated value to be stopped", || servers_of(99, "AND v > 0.5").is_empty());
}
