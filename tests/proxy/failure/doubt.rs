//! While it is in doubt which server is the primary, nothing is written and the cause is reported.

use std::thread;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lease, Options, Proxy, Sql, wait_for};

use super::*;
use crate::admin::rig::{Admin, TOKEN, assert_has, run};
use crate::support::*;

const IN_DOUBT: &str = "the primary is in doubt";
const PROMOTE: &str = "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF";

fn start_cluster(replica_count: usize) -> Lease {
    Lease::private(
        &Options { replicas: replica_count, ..Options::default() },
        &tables("item quiet other"),
    )
}

/// The error that each of `statements` gets from a new client. They wait concurrently.
fn collect_errors<const N: usize>(proxy: &Proxy, statements: [&str; N]) -> [String; N] {
    thread::scope(|scope| {
        let threads = statements.map(|sql| {
            let mut client = log_in(proxy, sluice_lab::APP);
            scope.spawn(move || client.query_drop(sql).unwrap_err().to_string())
        });
        threads.map(|thread| thread.join().unwrap())
    })
}

#[test]
fn primary_that_returns_after_a_refused_promotion_gets_no_statements() {
    let (cluster, admin) = (start_cluster(2), Admin::new());
    let [old, new, other] = cluster.servers() else { unreachable!() };
    let sections = admin.section("127.0.0.1", TOKEN);
    let proxy = Proxy::start(SLUICE, &cluster, &sections);
    let mut client = log_in(&proxy, sluice_lab::APP);
    cluster.delay(3600);
    client.run("UPDATE item SET n = 1");
    await_logged(&proxy, &["replica1", "more than 1s behind"]);
    old.kill();
    await_logged(&proxy, &["cannot monitor the primary"]);
    let mut failover = cluster.switchover(new);
    failover.detach();
    failover.repoint_one(other);
    other.delay(0);
    new.root().run("SET GLOBAL read_only = OFF; UPDATE shop.item SET n = 2");
    other.catch_up_with(new);
    await_logged(&proxy, &["replica1", "gets no writes"]);
    let error = client.query_drop("UPDATE item SET n = 3").unwrap_err().to_string();
    assert_has(&error, "replica1 looks promoted, but gets no writes");

    old.restart();
    await_logged(&proxy, &[IN_DOUBT, "replica1 is writable", &new.address()]);
    assert!(proxy.reload(&(sections.clone() + &cluster.config())));
    let eventual_read = hinted("consistency=eventual", ITEM);
    for error in collect_errors(&proxy, ["UPDATE item SET n = 3", ITEM, &eventual_read]) {
        assert_has(
            &error,
            "1105 (HY000): Sluice cannot use the primary: it may have been replaced",
        );
    }
    assert_has(&run(&proxy, "health", 1), "in doubt which server is the primary");
    let primary = &admin.status()["servers"][0];
    assert_eq!(primary["state"], "out");
    assert_has(primary["why"].as_str().unwrap(), "If replica1 is the primary now");
    assert_has(&run(&proxy, "check", 1), "either could be the primary");

    // A restart turns read_only on at the promoted server, which still has the followers.
    new.restart();
    await_logged(&proxy, &[IN_DOUBT, "has transactions that it lacks"]);
    assert_has(&run(&proxy, "check", 1), "other replicas replicate from replica1");
    new.set_read_only(false);
    let (from, to) = (old.address(), new.address());
    let swapped = cluster.config().replace(&from, "#").replace(&to, &from).replace('#', &to);
    assert!(proxy.reload(&(sections + &swapped)));
    client.run("UPDATE item SET n = n + 10");
    assert_eq!((stored(old), stored(new)), (1, 12));
    assert_eq!(run(&proxy, "health", 0), "ready\n");
}

#[test]
fn writable_replica_of_the_real_primary_gets_no_writes() {
    let cluster = start_cluster(1);
    let [old, new] = cluster.servers() else { unreachable!() };
    cluster.switchover(new).run();
    old.set_read_only(false);
    let proxy = Proxy::start(SLUICE, &cluster, "");
    log_in(&proxy, sluice_lab::APP).run("UPDATE item SET n = 1");
    assert_eq!((stored(new), logged(&proxy, &["now gets the writes"]).len()), (1, 1));
    assert_has(&run(&proxy, "check", 1), "it is set to replicate from replica1");
    cluster.sync();

    // With stopped threads, it may have been promoted again. The write waits until they run.
    old.root().run("STOP REPLICA");
    let proxy = Proxy::start(SLUICE, &cluster, "");
    let mut client = Login::app().connect(proxy.port());
    await_logged(&proxy, &[IN_DOUBT, "it is set to replicate from replica1"]);
    client.start("UPDATE item SET n = 2");
    old.root().run("START REPLICA");
    assert_eq!((&*client.finish(), stored(new)), ("ok 1", 2));
    cluster.sync();

    // In a cycle, until one member is read-only.
    if cluster.mysqld().is_mariadb {
        new.root().run("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos");
    }
    new.follow(old);
    let proxy = Proxy::start(SLUICE, &cluster, "");
    let mut client = Login::app().connect(proxy.port());
    await_logged(&proxy, &[IN_DOUBT, "it is set to replicate from replica1"]);
    client.start("UPDATE item SET n = 3");
    new.set_read_only(true);
    assert_eq!((&*client.finish(), stored(old)), ("ok 1", 3));
    await_logged(&proxy, &["no longer in doubt"]);
}

#[test]
fn second_root_that_answers_late_holds_writes_and_commits() {
    let cluster = start_cluster(1);
    let [primary, second] = cluster.servers() else { unreachable!() };
    second.root().run(&format!("{PROMOTE}; UPDATE shop.quiet SET n = 1"));
    let (relay, config) = behind_relay(&cluster, second);
    relay.refuse();
    let proxy = start(&config);
    // A replica that is down does not hold writes for long.
    let mut committing = in_transaction(proxy.port(), "item");
    let mut rolling_back = in_transaction(proxy.port(), "quiet");
    let mut blocked = Login::app().connect(proxy.port());
    let mut blocker = primary.root();
    blocker.run("BEGIN; INSERT INTO shop.other VALUES (2, 0)");
    blocked.start("INSERT INTO other VALUES (2, 0)");
    await_running(primary, "INSERT INTO other");
    relay.resume();
    await_logged(&proxy, &[IN_DOUBT, "replica1 is writable"]);
    rolling_back.run("ROLLBACK");
    // An outage of the second root does not end the doubt.
    relay.refuse();
    blocker.run("ROLLBACK");
    committing.check("COMMIT", NO_PRIMARY);
    assert_eq!(blocked.packet(), None, "a write that committed during the doubt was acknowledged");
    committing.await_close();
    assert_eq!(stored(primary), 0);

    rolling_back.start("UPDATE item SET n = 5");
    assert!(proxy.reload(&without(&cluster.config(), second)));
    assert_eq!((&*rolling_back.finish(), stored(primary)), ("ok 1", 5));
}

#[test]
fn stray_holds_writes_only_once_it_is_written() {
    let cluster = start_cluster(1);
    let [primary, stray] = cluster.servers() else { unreachable!() };
    let proxy = Proxy::start(SLUICE, &cluster, "");
    let mut client = Login::app().connect(proxy.port());
    client.run("UPDATE item SET n = 1");
    stray.root().run(PROMOTE);
    await_logged(&proxy, &["replica1", "it does not replicate from anything"]);
    client.run("UPDATE item SET n = 2");
    assert_eq!(logged(&proxy, &[IN_DOUBT]), [""; 0]);

    wait_for("the doubt", || {
        stray.root().run("UPDATE shop.quiet SET n = n + 1");
        !logged(&proxy, &[IN_DOUBT, "has transactions that it lacks"]).is_empty()
    });
    client.start("UPDATE item SET n = 3");
    stray.set_read_only(true);
    assert_eq!((&*client.finish(), stored(primary)), ("ok 1", 3));
}
