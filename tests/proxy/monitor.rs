//! A replica that cannot be trusted gets no reads, is named once in the log, and rejoins by itself.

use std::thread;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Frozen, Lab, Options, Server, Sql, wait_for};

use crate::support::*;

const FIRST: &str = "replica=\"replica1\"";

/// What the log has said against `replica1`.
fn complaints(lab: &Lab) -> Vec<String> {
    logged(&lab.proxy, &["WARN", "gets no reads", FIRST])
}

/// Breaks `replica1`, checks that `replica2` takes over, and repairs it. Returns the complaints
/// that the log had by the time of the repair, of which just one gives `reason`.
#[track_caller]
fn outage<T>(
    lab: &Lab,
    reason: &str,
    damage: impl FnOnce(&Server) -> T,
    repair: impl FnOnce(&Server, T),
) -> Vec<String> {
    let (mut reader, replica) = (Reader::new(lab), &lab.replicas()[0]);
    reader.await_fresh_replicas();
    let earlier = complaints(lab).len();
    let damaged = damage(replica);
    wait_for(reason, || complaints(lab)[earlier..].iter().any(|line| line.contains(reason)));
    reader.client.run("UPDATE item SET n = 1");
    reader.await_on("replica2", ITEM, 1);
    reader.assert_stays_on("primary", &hinted("using=replica1 consistency=eventual", QUIET), 0);
    let lines = complaints(lab).split_off(earlier);
    assert_eq!(lines.iter().filter(|line| line.contains(reason)).count(), 1, "{lines:#?}");

    let rejoins = || logged(&lab.proxy, &["is serving reads", FIRST]).len();
    let before = rejoins();
    repair(replica, damaged);
    reader.await_on("replica1", ITEM, 1);
    wait_for("the log to say that it is back", || rejoins() > before);
    lines
}

fn run(sql: &str) -> impl FnOnce(&Server) {
    move |server| server.root().run(sql)
}

fn restart_replication(server: &Server, (): ()) {
    server.root().run("START REPLICA");
}

#[test]
fn a_stopped_sql_thread() {
    let lab = lab("", PATIENT);
    let stop = run("STOP REPLICA SQL_THREAD");
    assert_eq!(outage(&lab, "SQL thread is stopped", stop, restart_replication).len(), 1);
}

#[test]
fn a_stopped_io_thread() {
    let lab = lab("", PATIENT);
    let stop = run("STOP REPLICA IO_THREAD");
    assert_eq!(outage(&lab, "IO thread is not connected", stop, restart_replication).len(), 1);
}

#[test]
fn a_stuck_replica_whose_threads_say_that_they_run() {
    let lab = lab(&tables("other"), "");
    let stick = |replica: &Server| {
        let frozen = Frozen::new([replica]);
        lab.direct().run("UPDATE other SET n = 1");
        frozen
    };
    let lines = outage(&lab, "more than 1s behind", stick, |replica, _frozen| {
        assert!(replica.replica_status().is_running());
    });
    assert_eq!(lines.len(), 1, "{lines:#?}");
}

#[test]
fn a_delayed_replica() {
    let lab = lab(&tables("other"), "");
    let delay = |replica: &Server| {
        replica.delay(3600);
        lab.direct().run("UPDATE other SET n = 1");
    };
    outage(&lab, "more than 1s behind", delay, |replica, ()| replica.delay(0));
}

#[test]
fn a_filter_set_while_sluice_runs() {
    let lab = lab("", PATIENT);
    let ignore = |replica: &Server, table: &str| {
        let change = match lab.mysqld().is_mariadb {
            true => format!("SET GLOBAL replicate_ignore_table = '{table}'"),
            false => format!("CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = ({table})"),
        };
        replica.root().run(&format!("STOP REPLICA; {change}; START REPLICA"));
    };
    let reason = "filters what it applies (Replicate_Ignore_Table)";
    outage(&lab, reason, |replica| ignore(replica, "shop.x"), |replica, ()| ignore(replica, ""));
}

#[test]
fn a_replica_of_another_source() {
    let lab = lab("", PATIENT);
    let chain = |replica: &Server| replica.follow(&lab.replicas()[1]);
    outage(&lab, "does not replicate directly from the primary", chain, |replica, ()| {
        wait_for("the write", || replica.root().one::<i64>("SELECT n FROM shop.item") == 1);
        replica.follow(lab.primary());
    });
}

#[test]
fn a_replica_that_does_not_answer() {
    let lab = lab("", PATIENT);
    let lines = outage(&lab, "cannot be monitored", Server::pause, |replica, ()| replica.resume());
    assert_eq!(lines.len(), 1, "{lines:#?}");
}

#[test]
fn a_read_that_waits_on_a_silent_replica_runs_again_on_the_primary() {
    let lab = lab("", PATIENT);
    let (mut reader, read) = (Reader::new(&lab), hinted("using=replica1", ITEM));
    reader.await_on("replica1", &read, 0);
    lab.replicas()[0].pause();
    let server = reader.server_of(&read, 0);
    lab.replicas()[0].resume();
    assert_eq!(server, "primary");
}

#[test]
fn a_replica_that_crashes_under_a_read() {
    // Without GTIDs or this flag, a crashed replica can fetch and apply events a second time.
    let lab = private_lab(Options { flags: vec!["--relay-log-recovery".into()], ..<_>::default() });
    let (mut reader, replica) = (Reader::new(&lab), &lab.replicas()[0]);
    reader.await_replica(ITEM, 0);
    let earlier = complaints(&lab).len();
    let mut holder = replica.root();
    holder.run("LOCK TABLES shop.item WRITE");
    thread::scope(|scope| {
        scope.spawn(|| {
            await_running(replica, ITEM);
            replica.kill();
        });
        assert_eq!(reader.server_of(ITEM, 0), "primary+replica1");
    });
    reader.client.run("UPDATE item SET n = 1");
    wait_for("a complaint", || complaints(&lab).len() > earlier);
    reader.assert_stays_on("primary", QUIET, 0);
    let lines = complaints(&lab).split_off(earlier);

    replica.restart();
    lab.sync();
    let Reader { client, watch } = reader;
    drop(watch);
    Reader::with(&lab, client).await_replica(ITEM, 1);
    assert_eq!(lines.len(), 1, "{lines:#?}");
}

#[test]
fn while_the_primary_is_down_replicas_that_had_caught_up_serve_reads() {
    let lab = private_lab(Options::default());
    let mut reader = Reader::new(&lab);
    reader.client.run("UPDATE item SET n = 1");
    reader.await_replica(ITEM, 1);
    lab.primary().kill();
    await_logged(&lab.proxy, &["ERROR", "cannot monitor the primary"]);
    wait_for("the replica to lose its source", || !lab.replicas()[0].replica_status().is_running());
    reader.assert_stays_on("replica1", ITEM, 1);
    let lines = logged(&lab.proxy, &["cannot monitor the primary"]);

    let error = reader.client.query_drop(hinted("consistency=strict", QUIET)).unwrap_err();
    assert!(error.to_string().contains("cannot use the primary"), "{error}");

    drop(reader);
    lab.primary().restart();
    await_logged(&lab.proxy, &["the primary is back"]);
    let mut reader = Reader::new(&lab);
    reader.client.run("UPDATE item SET n = 2");
    reader.await_replica(ITEM, 2);
    assert_eq!(lines.len(), 1, "{lines:#?}");
}

#[test]
fn a_reset_binary_log_does_not_make_a_replica_look_fresh() {
    let lab = private_lab(Options::default());
    let mut root = lab.primary().root();
    root.run("FLUSH BINARY LOGS");
    lab.sync();
    let mut reader = Reader::new(&lab);
    reader.await_replica(&hinted("consistency=strict", ITEM), 0);
    // Its position and its GTIDs will now be beyond those of every new write.
    let _frozen = lab.freeze();
    let old = lab.mysqld().is_mariadb || lab.mysqld().version < (8, 2, 0);
    root.run(if old { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
    reader.client.run("UPDATE item SET n = 1");
    reader.assert_stays_on("primary", ITEM, 1);
    wait_for("a complaint", || !complaints(&lab).is_empty());
    reader.assert_on("primary", QUIET, 0);
}

#[test]
fn replication_by_file_and_position_is_followed_across_log_files() {
    let lab = private_lab(Options { gtid: false, ..Options::default() });
    let mut reader = Reader::new(&lab);
    for value in 1..=2 {
        reader.await_replica(ITEM, value - 1);
        let frozen = lab.freeze();
        reader.client.run("UPDATE item SET n = n + 1");
        reader.assert_stays_on("primary", ITEM, value);
        reader.await_replica(QUIET, 0);
        // The new file's offset is below the one that the replica is at.
        lab.primary().root().run("FLUSH BINARY LOGS");
        reader.assert_stays_on("primary", ITEM, value);
        drop(frozen);
    }
    reader.await_replica(ITEM, 2);
}
