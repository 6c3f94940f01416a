//! Sluice keeps up with views, triggers and foreign keys, whoever makes them.

use std::thread;
use std::time::Duration;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{APP, Cluster, Lab, Lease, Sql, wait_for};

use crate::raw::play;
use crate::support::*;

const AUDIT: &str = "SELECT n FROM audit";
const TRIGGER: &str =
    "CREATE TRIGGER audited AFTER UPDATE ON item FOR EACH ROW UPDATE audit SET n = n + 1";

/// Waits until Sluice knows all DDL so far. It keeps a table that it does not know on the primary.
fn await_catalog(lab: &Lab, reader: &mut Reader) {
    lab.direct().run("CREATE TABLE marker (id INT)");
    reader.await_replica("SELECT COUNT(*) FROM marker", 0);
}

/// Checks that a write to `item` takes `read` from 0 on a replica to 1 on the primary.
#[track_caller]
fn assert_follows_item(cluster: &Cluster, reader: &mut Reader, read: &str) {
    reader.await_replica(read, 0);
    let _frozen = cluster.freeze();
    reader.client.run("UPDATE item SET n = 1");
    reader.assert_on("primary", read, 1);
}

#[test]
fn a_trigger_made_through_sluice_counts_at_once() {
    let lab = lab(&tables("audit"), PATIENT);
    let mut reader = Reader::new(&lab);
    // The plan of the write is now cached, without the trigger.
    reader.client.run("UPDATE item SET n = 0");
    reader.client.run(TRIGGER);
    assert_follows_item(&lab, &mut reader, AUDIT);
}

#[test]
fn a_view_made_through_sluice_uses_its_readers_own_state_at_once() {
    play(
        "",
        "crowd 2
         a: CREATE VIEW last_id AS SELECT LAST_INSERT_ID() AS id
         a: SELECT id FROM last_id => 0
         a: CREATE VIEW job AS SELECT GET_LOCK('job', 0) AS taken
         a: SELECT taken FROM job => 1
         b: SELECT GET_LOCK('job', 0) => 0
         a: SELECT RELEASE_LOCK('job') => 1",
    );
}

#[test]
fn a_new_table_is_read_on_the_primary_until_the_replicas_have_it() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    let frozen = lab.freeze();
    lab.direct().run(&tables("fresh"));
    reader.assert_stays_on("primary", "SELECT n FROM fresh", 0);
    drop(frozen);
    reader.await_replica("SELECT n FROM fresh", 0);
}

#[test]
fn a_trigger_made_behind_sluice_is_noticed() {
    let lab = lab(&tables("audit"), PATIENT);
    let mut reader = Reader::new(&lab);
    reader.client.run("UPDATE item SET n = 0");
    lab.direct().run(TRIGGER);
    await_catalog(&lab, &mut reader);
    assert_follows_item(&lab, &mut reader, AUDIT);
}

#[test]
fn a_view_redefined_behind_sluice_is_noticed() {
    let lab = lab("CREATE VIEW v AS SELECT n FROM quiet", PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_replica("SELECT n FROM v", 0);
    lab.primary().root().run("ALTER VIEW shop.v AS SELECT n FROM shop.item");
    await_catalog(&lab, &mut reader);
    assert_follows_item(&lab, &mut reader, "SELECT n FROM v");
}

#[test]
fn a_cascade_added_behind_sluice_is_noticed() {
    let lab = lab(&(tables("child") + "CREATE UNIQUE INDEX n ON item (n)"), PATIENT);
    let mut reader = Reader::new(&lab);
    reader.client.run("UPDATE item SET n = 0");
    lab.direct().run("ALTER TABLE child ADD FOREIGN KEY (n) REFERENCES item (n) ON UPDATE CASCADE");
    await_catalog(&lab, &mut reader);
    assert_follows_item(&lab, &mut reader, "SELECT n FROM child");
}

/// How often the monitor has loaded the whole catalog. Only then does it ask for views.
fn whole_loads(reader: &Reader) -> usize {
    reader.watch.counts("information_schema.views")[0]
}

#[test]
fn table_ddl_through_sluice_loads_only_its_own_tables() {
    let lab = lab(&(tables("child Child") + "CREATE UNIQUE INDEX n ON item (n)"), PATIENT);
    let mut reader = Reader::new(&lab);
    // DDL that is running just as the monitor looks has everything loaded, so this may take a few tries.
    let mut round = 0;
    wait_for("DDL that loads only its own tables", || {
        round += 1;
        reader.await_replica(QUIET, 0);
        let before = whole_loads(&reader);
        reader.client.run("CREATE TEMPORARY TABLE scratch (id INT)");
        reader.client.run("DROP TEMPORARY TABLE scratch");
        reader.client.run(&format!("CREATE TABLE new{round} (id INT)"));
        reader.await_replica(&format!("SELECT COUNT(*) FROM new{round}"), 0);
        whole_loads(&reader) == before
    });
    let add = "ALTER TABLE child ADD FOREIGN KEY (n) REFERENCES item (n) ON UPDATE CASCADE";
    reader.client.run(add);
    reader.await_replica(QUIET, 0);
    // Its name differs only in case, and must take nothing of the other's with it.
    reader.client.run("DROP TABLE Child");
    assert_follows_item(&lab, &mut reader, "SELECT n FROM child");
}

#[test]
fn ddl_behind_sluice_does_not_hide_among_ddl_through_it() {
    let lab = lab(&(tables("child") + "CREATE UNIQUE INDEX n ON item (n)"), PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_replica(QUIET, 0);
    let add = "ALTER TABLE child ADD FOREIGN KEY (n) REFERENCES item (n) ON UPDATE CASCADE";
    lab.direct().run(add);
    // The server never counts the first, and counts the second.
    assert!(reader.client.query_drop("ALTER TABLE quiet NONSENSE").is_err());
    reader.client.run("ALTER TABLE quiet ENGINE = InnoDB");
    assert_follows_item(&lab, &mut reader, "SELECT n FROM child");
}

/// Runs DDL behind Sluice, which sees it start long before a lock on `item` lets it take effect.
fn run_after_a_lock_wait(lab: &Lab, reader: &mut Reader, ddl: &str) {
    let mut holder = lab.direct();
    holder.run("BEGIN; SELECT n FROM item FOR UPDATE");
    thread::scope(|scope| {
        scope.spawn(|| lab.direct().run(ddl));
        await_running(lab.primary(), ddl);
        await_catalog(lab, reader);
        drop(holder);
    });
}

#[test]
fn a_rename_that_first_waited_for_a_lock_is_noticed() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    run_after_a_lock_wait(&lab, &mut reader, "RENAME TABLE item TO renamed");
    reader.await_replica("SELECT n FROM renamed", 0);
}

#[test]
fn a_trigger_that_first_waited_for_a_lock_counts_after_max_lag() {
    let lab = lab(&tables("audit"), "");
    let mut reader = Reader::new(&lab);
    run_after_a_lock_wait(&lab, &mut reader, TRIGGER);
    thread::sleep(Duration::from_secs(1));
    assert_follows_item(&lab, &mut reader, AUDIT);
}

#[test]
fn a_monitor_that_cannot_see_triggers_sends_all_reads_to_the_primary() {
    let account = "CREATE USER blind IDENTIFIED BY 'monitor-secret';
                   GRANT SELECT, PROCESS, REPLICATION CLIENT /*M! , SLAVE MONITOR */ ON *.* TO blind";
    let cluster = Lease::shared(&format!("{}{TRIGGER}; {account}", tables("item quiet audit")));
    let proxy = start(&(cluster.config().replace("\"sluice\"", "\"blind\"") + PATIENT));
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    await_logged(&proxy, &["is serving reads"]);
    reader.assert_stays_on("primary", QUIET, 0);
    let advice = logged(&proxy, &["ERROR", "GRANT SHOW VIEW, TRIGGER ON *.* TO \"blind\""]);
    assert_eq!(advice.len(), 1);

    cluster.primary().root().run("GRANT SHOW VIEW, TRIGGER ON *.* TO blind");
    // A session that began without a catalog may have left anything on its connection.
    wait_for("a new client to reach a replica", || {
        reader.client = log_in(&proxy, APP);
        reader.server_of(QUIET, 0) != "primary"
    });
    assert_follows_item(&cluster, &mut reader, AUDIT);
}

#[test]
fn a_monitor_that_may_not_ask_for_positions_sends_all_reads_to_the_primary() {
    let account = "CREATE USER deaf IDENTIFIED BY 'monitor-secret';
                   GRANT SELECT, SHOW VIEW, TRIGGER, PROCESS ON *.* TO deaf";
    let cluster = Lease::shared(&(tables("quiet") + account));
    let proxy = start(&(cluster.config().replace("\"sluice\"", "\"deaf\"") + PATIENT));
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    await_logged(&proxy, &["gets no reads", "replica1", "privilege"]);
    reader.assert_stays_on("primary", QUIET, 0);
    assert_eq!(logged(&proxy, &["ERROR", "cannot monitor the primary", "privilege"]).len(), 1);
}
