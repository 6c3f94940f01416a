//! A replica that has transactions which the primary lacks gets no reads.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use sluice_lab::{APP, Cluster, Lease, Options, Proxy, Server, Sql, wait_for};

use crate::admin::rig::{Admin, TOKEN, assert_has, run};
use crate::support::*;

const ERRANT: &str = "it has errant transactions";
const LOST_COMMITS: &str = "it was ahead of the primary, which has lost commits";

fn start_cluster(options: Options) -> Lease {
    Lease::private(&options, &tables("item quiet other"))
}

fn create_reader<'a>(cluster: &'a Cluster, proxy: &Proxy) -> Reader<'a> {
    Reader::with(cluster, log_in(proxy, APP))
}

fn reset_binlog(cluster: &Cluster, server: &Server) {
    let is_legacy = cluster.mysqld().is_mariadb || cluster.mysqld().version < (8, 2, 0);
    server.root().run(if is_legacy { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
}

#[test]
fn replica_with_an_errant_transaction_gets_no_reads() {
    let cluster = start_cluster(Options { replicas: 1, gtid: true, ..Options::default() });
    let ([primary, replica], admin) = (cluster.servers(), Admin::new()) else { unreachable!() };
    let sections = PATIENT.to_owned() + &admin.section("127.0.0.1", TOKEN);
    let proxy = Proxy::start(SLUICE, &cluster, &sections);
    let mut reader = create_reader(&cluster, &proxy);
    reader.await_replica(QUIET, 0);
    replica.root().run("UPDATE shop.other SET n = 8; UPDATE shop.other SET n = 9");
    await_logged(&proxy, &["WARN", "replica1", ERRANT]);
    // On MariaDB this overwrites the replica's gtid_binlog_pos.
    (0..3).for_each(|_| reader.client.run("UPDATE item SET n = n + 1"));
    cluster.sync();
    reader.assert_stays_on("primary", "SELECT n FROM other", 0);
    assert_has(admin.status()["servers"][1]["why"].as_str().unwrap(), ERRANT);
    assert_has(&run(&proxy, "check", 1), ERRANT);
    assert_eq!(logged(&proxy, &[ERRANT]).len(), 1);

    let later_proxy = Proxy::start(SLUICE, &cluster, PATIENT);
    await_logged(&later_proxy, &[ERRANT]);
    assert_eq!(logged(&later_proxy, &["is serving reads"]), [""; 0]);

    let name = "name = \"replica1\"";
    let allowing =
        cluster.config().replace(name, &format!("{name}\nallow_errant_transactions = true"));
    assert!(proxy.reload(&(sections.clone() + &allowing)));
    reader.await_replica(ITEM, 3);
    assert!(!run(&proxy, "check", 0).contains(ERRANT));
    assert!(proxy.reload(&(sections + &cluster.config())));
    reader.assert_on("primary", ITEM, 3);

    if cluster.mysqld().is_mariadb {
        reset_binlog(&cluster, replica);
    } else {
        let uuid: String = replica.root().one("SELECT @@server_uuid");
        for number in 1..=2 {
            primary.root().run(&format!("SET gtid_next = '{uuid}:{number}'; BEGIN; COMMIT"));
        }
    }
    reader.await_replica(ITEM, 3);
}

#[test]
fn errant_write_is_found_with_replication_by_file_and_position() {
    let cluster = start_cluster(Options { replicas: 1, gtid: false, ..Options::default() });
    let proxy = Proxy::start(SLUICE, &cluster, PATIENT);
    let mut reader = create_reader(&cluster, &proxy);
    for value in 1..=3 {
        reader.client.run("UPDATE item SET n = n + 1");
        cluster.replicas()[0].root().run("FLUSH LOCAL BINARY LOGS");
        reader.await_replica(ITEM, value);
    }
    assert_eq!(logged(&proxy, &[ERRANT]), [""; 0]);
    wait_for("the exclusion", || {
        cluster.replicas()[0].root().run("UPDATE shop.other SET n = n + 1");
        !logged(&proxy, &[ERRANT]).is_empty()
    });
    reader.assert_stays_on("primary", "SELECT n FROM other", 0);
}

#[test]
fn replica_stays_excluded_after_the_primary_has_lost_commits() {
    let (cluster, admin) = (start_cluster(Options::default()), Admin::new());
    let [primary, ahead, behind] = cluster.servers() else { unreachable!() };
    let sections = PATIENT.to_owned() + &admin.section("127.0.0.1", TOKEN);
    let proxy = Proxy::start(SLUICE, &cluster, &sections);
    behind.root().run("STOP REPLICA");
    let data_directory: PathBuf = primary.root().one::<String>("SELECT @@datadir").into();
    let backup_directory = data_directory.with_file_name("backup");
    primary.terminate();
    wait_for("the primary to stop", || !primary.is_running());
    let copy = Command::new("cp").arg("-R").arg(&data_directory).arg(&backup_directory).status();
    assert!(copy.unwrap().success());
    primary.restart();

    let mut reader = create_reader(&cluster, &proxy);
    reader.client.run("UPDATE other SET n = 1");
    reader.await_on(ahead.name(), "SELECT n FROM other", 1);
    assert_eq!(logged(&proxy, &[LOST_COMMITS]), [""; 0]);
    drop(reader);
    ahead.root().run("STOP REPLICA");
    primary.kill();
    fs::remove_dir_all(&data_directory).unwrap();
    fs::rename(&backup_directory, &data_directory).unwrap();
    primary.restart();
    await_logged(&proxy, &["WARN", "replica1", LOST_COMMITS]);
    assert_has(&run(&proxy, "check", 1), LOST_COMMITS);

    // The primary reuses the lost GTID and position, so that replication resumes without an error.
    let mut reader = create_reader(&cluster, &proxy);
    reader.client.run("UPDATE item SET n = 1");
    reader.client.run("UPDATE item SET n = 0");
    ahead.follow(primary);
    behind.root().run("START REPLICA");
    reader.await_on(behind.name(), "SELECT n FROM other", 0);
    assert!(proxy.reload(&(sections + &cluster.config())));
    reader.assert_stays_on("primary", &hinted("using=replica1", "SELECT n FROM other"), 0);
    assert_has(admin.status()["servers"][1]["why"].as_str().unwrap(), LOST_COMMITS);

    run(&proxy, "resume replica1", 0);
    reader.await_on(ahead.name(), &hinted("using=replica1", QUIET), 0);
    assert_eq!(logged(&proxy, &["replica2", LOST_COMMITS]), [""; 0]);
}

#[test]
fn replica_that_is_ahead_of_the_promoted_primary_gets_no_reads() {
    let cluster = start_cluster(Options::default());
    let [old, new, ahead] = cluster.servers() else { unreachable!() };
    let proxy = Proxy::start(SLUICE, &cluster, PATIENT);
    let mut reader = create_reader(&cluster, &proxy);
    new.root().run("STOP REPLICA IO_THREAD");
    reader.client.run("UPDATE other SET n = 1");
    reader.await_on(ahead.name(), "SELECT n FROM other", 1);
    drop(reader);
    old.kill();
    await_logged(&proxy, &["cannot monitor the primary"]);
    new.root().run("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF");
    let (from, to) = (old.address(), new.address());
    let swapped = cluster.config().replace(&from, "#").replace(&to, &from).replace('#', &to);
    assert!(proxy.reload(&format!("{PATIENT}{swapped}")));
    let mut client = log_in(&proxy, APP);
    (0..3).for_each(|_| client.run("UPDATE item SET n = n + 1"));
    if cluster.mysqld().is_mariadb {
        // It would otherwise ask for a GTID that the new primary does not have.
        let position: String = new.root().one("SELECT @@gtid_slave_pos");
        ahead.root().run(&format!("STOP REPLICA; SET GLOBAL gtid_slave_pos = '{position}'"));
    }
    ahead.follow(new);
    await_logged(&proxy, &["replica2", "transactions of a former primary"]);
    for _ in 0..8 {
        assert_eq!(client.one::<i64>(&hinted("consistency=eventual", "SELECT n FROM other")), 0);
    }
}

/// MySQL has no domains, and runs this with a replica that applies in parallel.
#[test]
fn new_gtid_domain_does_not_make_a_blocked_replica_look_fresh() {
    for gtid in [true, false] {
        let flags = vec!["--loose-slave-parallel-threads=4".into()];
        let cluster = start_cluster(Options { replicas: 1, gtid, flags, ..Options::default() });
        let proxy = Proxy::start(SLUICE, &cluster, PATIENT);
        let mut reader = create_reader(&cluster, &proxy);
        reader.await_replica(ITEM, 0);
        let mut blocker = cluster.replicas()[0].root();
        blocker.run("BEGIN; SELECT * FROM shop.item FOR UPDATE");
        reader.client.run("UPDATE item SET n = 1");
        reader.assert_stays_on("primary", ITEM, 1);
        let mut root = cluster.primary().root();
        root.run("SET autocommit = 1 /*M! , gtid_domain_id = 1 */; UPDATE shop.other SET n = 1");
        root.run("FLUSH LOCAL BINARY LOGS");
        reader.assert_stays_on("primary", ITEM, 1);
        blocker.run("ROLLBACK");
        reader.await_replica(ITEM, 1);
    }
}
