//! The binary log's stream: what it needs of the server, and what happens when it breaks.

use sluice_lab::{Lease, Sql, wait_for};

use super::ask::lookup;
use super::gate::Gate;
use super::rig::{ANSWERING, DOWN, Rig, SCAN, filters, lone_primary, numbers, root, table};
use crate::raw::{Login, com};
use crate::support::PATIENT;

#[test]
fn one_stream_serves_all_filters_across_rotations() {
    let cluster = Lease::shared(&(table("t", "INT", &[]) + &table("u", "INT", &[])));
    let mut rig = Rig::start(&cluster, "t u");
    for key in ["1", "2"] {
        rig.root.run(&format!(
            "INSERT INTO t (k) VALUES ({key}); FLUSH BINARY LOGS; FLUSH BINARY LOGS;
             INSERT INTO u (k) VALUES ({key}); FLUSH BINARY LOGS"
        ));
        for name in ["t", "u"] {
            rig.assert_holds(name, &[key]);
            rig.assert_built_once(name);
        }
    }
    assert_eq!(rig.gate.count_since(0, |command| command[0] == com::BINLOG_DUMP), 1);
}

#[test]
fn a_row_that_was_lost_with_the_stream_is_not_hidden() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    Rig::start(&cluster, "t").assert_upset("t", DOWN, "2", |rig| {
        rig.gate.hold_log();
        rig.root.run("INSERT INTO t (k) VALUES (2)");
        rig.gate.cut_log();
    });
}

#[test]
fn a_reset_of_the_log_or_a_crash_hides_nothing() {
    let cluster = lone_primary(&[], &table("t", "INT", &["1"]));
    let is_old = cluster.mysqld().is_mariadb || cluster.mysqld().version < (8, 2, 0);
    let reset = if is_old { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" };
    root(&cluster).run("FLUSH BINARY LOGS");
    Rig::start(&cluster, "t").assert_upset("t", "binary log", "2", |rig| {
        rig.root.run(&format!("{reset}; INSERT INTO t (k) VALUES (2)"));
    });

    // Here the new file has the old one's name, and outgrows it before Sluice next looks.
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "99"));
    let status = if is_old { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" };
    rig.gate.hold(status);
    rig.root.run(&format!("{reset}; INSERT INTO t (k) SELECT n + 100 FROM {}", numbers(1000)));
    rig.gate.release();
    rig.assert_holds("t", &["100", "1099"]);
    drop(rig);

    let mut rig = Rig::start(&cluster, "t");
    rig.gate.hold_log();
    rig.root.run("INSERT INTO t (k) VALUES (3)");
    cluster.primary().restart();
    rig.gate.release();
    rig.await_logged("t", DOWN);
    wait_for("a new build", || rig.logged("t", ANSWERING) > 1);
    rig.log_in(Login::app());
    rig.assert_holds("t", &["3"]);
}

#[test]
fn the_log_names_the_grant_or_the_format_that_is_needed() {
    let cluster = lone_primary(&[], &table("t", "INT", &["1"]));
    root(&cluster).run("REVOKE REPLICATION SLAVE ON *.* FROM sluice");
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &(filters("t") + PATIENT));
    rig.await_logged("t", "GRANT REPLICATION SLAVE ON *.* TO \"sluice\"");
    rig.assert_passed(&lookup("t", "99"));
    assert_eq!(rig.gate.count(SCAN), 0);
    rig.root.run("INSERT INTO t (k) VALUES (2); GRANT REPLICATION SLAVE ON *.* TO sluice");
    rig.assert_holds("t", &["1", "2"]);

    rig.root.run("SET GLOBAL binlog_format = MIXED");
    rig.await_logged("t", "binlog_format is MIXED; set it to ROW");
    root(&cluster).run("INSERT INTO t VALUES (30, 3, 0)");
    rig.assert_passed(&lookup("t", "99"));
    rig.root.run("SET GLOBAL binlog_format = ROW");
    rig.assert_holds("t", &["3"]);
}

#[test]
fn a_log_that_leaves_schemas_out_is_refused() {
    let cluster = lone_primary(&["--binlog-ignore-db=shop"], &table("t", "INT", &["1"]));
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &(filters("t") + PATIENT));
    rig.await_logged("t", "remove binlog_do_db and binlog_ignore_db");
    rig.root.run("INSERT INTO t (k) VALUES (2)");
    rig.assert_passed(&lookup("t", "99"));
    rig.assert_found(&lookup("t", "2"));
}
