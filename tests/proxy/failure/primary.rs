//! A primary that is down, silent or cut off.

use std::thread;
use std::time::Duration;

use sluice_lab::{Lease, Options, Proxy, Sql, wait_for};

use super::*;
use crate::raw::Int;
use crate::support::*;

const LOST: &[&str] = &["cannot monitor the primary"];

#[test]
fn new_kinds_of_client_log_in_and_read_while_it_is_down() {
    let lab = private_lab(Options::default());
    let port = lab.proxy.port();
    Reader::new(&lab).await_replica(ITEM, 0);
    lab.primary().kill();
    await_logged(&lab.proxy, LOST);

    // The primary has seen neither this collation nor these statements.
    let mut client = Login { collation: 8, ..Login::app() }.connect(port);
    client.run("SET time_zone = '+03:00', SESSION sql_mode = 'ANSI'");
    client.check("SELECT @@time_zone", "+03:00");
    client.check("SELECT FROM_UNIXTIME(n) || '!' FROM \"item\"", "1970-01-01 03:00:00!");
    assert_eq!(client.query_prepared("SELECT n + 5 FROM item WHERE id = ?", &[Int(1)]).text, "5");
    assert_eq!(Login::of("app", "wrong").outcome(port), "error 1045");
    assert_eq!(Login::app().schema("absent").outcome(port), "error 1049");

    client.check("UPDATE item SET n = 1", NO_PRIMARY);
    client.check(ITEM, "0");
    client.start("UPDATE item SET n = n + 2");
    let mut leaver = Login::app().connect(port);
    leaver.start("UPDATE item SET n = n + 10");
    drop(leaver);
    let mut polite = Login::app().connect(port);
    polite.start("UPDATE item SET n = n + 100");
    polite.send(&[0x01]);
    drop(polite);
    lab.primary().restart();
    assert_eq!(client.finish(), "ok 1");
    client.check("SELECT @@time_zone, n FROM item", "+03:00,2");
    assert_eq!(stored(lab.primary()), 2, "the write of a client that had left was run");
}

#[test]
fn while_it_is_silent_reads_move_to_a_replica_and_a_sent_write_is_never_repeated() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (relay, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&format!("threads = 1\n{config}"));
    let mut reader = Reader::with(&cluster, log_in(&proxy, sluice_lab::APP));
    let [mut writer, mut pinger] = [(); 2].map(|()| Login::app().connect(proxy.port()));
    // Each lingers on its connection, for the sake of the warning.
    for client in [&mut writer, &mut pinger] {
        client.run("SELECT CAST('x' AS SIGNED) FROM item FOR UPDATE");
    }
    reader.await_fresh_replicas();

    relay.black_hole();
    writer.start("UPDATE item SET n = n + 1");
    pinger.send(&[0x0e]);
    // By now the replicas look stale, so the read starts out for the primary.
    thread::sleep(Duration::from_millis(1100));
    assert!(reader.server_of(QUIET, 0).starts_with("replica"));
    assert_eq!(pinger.finish(), "ok 0");
    writer.await_close();

    relay.resume();
    await_logged(&proxy, &["the primary is back"]);
    wait_for("the write to arrive late", || stored(cluster.primary()) == 1);
    reader.await_replica(ITEM, 1);
    assert_eq!(reader.watch.counts("UPDATE item SET n = n + 1")[0], 1);
}

#[test]
fn a_commit_whose_outcome_is_unknown_ends_the_session() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (relay, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&config);
    let (mut client, watch) = (in_transaction(proxy.port(), "item"), cluster.watch());
    relay.black_hole_open();
    client.start("COMMIT /* the one */");
    relay.cut();
    assert_eq!(client.packet(), None);
    Login::app().connect(proxy.port()).check("SELECT n FROM item FOR UPDATE", "0");
    assert_eq!(watch.counts("the one")[0], 0);
}

#[test]
fn a_result_that_breaks_off_ends_the_session_and_is_not_begun_again() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (relay, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&format!("{config}[routing]\nread = 'primary'"));
    let mut client = Login::app().connect(proxy.port());
    let row = "SELECT REPEAT('x', 10000000) FROM item";
    client.start(&[row; 20].join(" UNION ALL "));
    assert_eq!(client.packet(), Some(vec![1]));
    relay.cut();
    // The column, an EOF, and then only whole rows, but not all of them.
    let lengths: Vec<_> = std::iter::from_fn(|| Some(client.packet()?.len())).skip(2).collect();
    assert!(lengths.len() < 20 && lengths.iter().all(|&bytes| bytes > 10_000_000), "{lengths:?}");
}

#[test]
fn connections_that_were_closed_while_idle_go_unnoticed() {
    let lab = lab("", PATIENT);
    let mut client = Login::app().connect(lab.proxy.port());
    for round in 1..=5 {
        client.check("UPDATE item SET n = n + 1", "ok 1");
        client.check(ITEM, &round.to_string());
        client.check(QUIET, "0");
        let watch = lab.watch();
        client.run(&format!("SET time_zone = CONCAT('+0', {round}, ':00')"));
        wait_for("the setting to be read back", || watch.counts("@@warning_count")[0] > 0);
        for server in lab.servers() {
            let mut root = server.root();
            let list = "SELECT id FROM information_schema.processlist WHERE user = 'app'";
            root.rows::<u64>(list).iter().for_each(|id| root.run(&format!("KILL {id}")));
            wait_for("them to end", || root.rows::<u64>(list).is_empty());
        }
        client.check("SELECT @@time_zone", &format!("+0{round}:00"));
    }
}

#[test]
fn connections_that_a_firewall_forgot_while_idle_go_unnoticed() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (primary, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&format!("threads = 1\n{config}{PATIENT}"));
    let mut client = Login::app().connect(proxy.port());
    client.run("UPDATE item SET n = n + 1");
    // Only a connection that has been idle for five seconds is tried before it is used.
    thread::sleep(Duration::from_millis(5500));
    primary.black_hole_open();
    client.check("UPDATE item SET n = n + 1", "ok 1");
    primary.cut();
    assert_eq!(stored(cluster.primary()), 2);
}

/// Leaves so many connections to the primary idle in the pool.
fn fill_pool(port: u16, count: usize) {
    let mut clients: Vec<_> = (0..count).map(|_| Login::app().connect(port)).collect();
    for sql in ["BEGIN", QUIET, "ROLLBACK"] {
        clients.iter_mut().for_each(|client| drop(client.run(sql)));
    }
}

#[test]
fn a_read_outlasts_any_number_of_connections_that_have_broken_unseen() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (primary, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&format!("threads = 1\n{config}"));
    let mut client = Login::app().connect(proxy.port());
    let read = hinted("using=primary", ITEM);
    fill_pool(proxy.port(), 8);
    primary.doom_newest(7, 0);
    client.check(&read, "0");
    fill_pool(proxy.port(), 8);
    primary.doom_newest(7, 0);
    assert_eq!(client.query_prepared(&read, &[]).text, "0");
}

#[test]
fn a_setting_outlasts_a_connection_that_breaks_just_after_it() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (primary, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&format!("threads = 1\n{config}"));
    let mut client = Login::app().connect(proxy.port());
    for (set, read, value) in [
        ("SET time_zone = '+03:00'", "SELECT @@time_zone, n FROM item FOR UPDATE", "+03:00,0"),
        ("SET autocommit = 0", "SELECT @@autocommit + 0, n FROM item", "0,0"),
    ] {
        primary.doom_newest(1, 1);
        client.run(set);
        client.check(read, value);
    }
}

#[test]
fn while_it_is_down_reads_outlast_a_reload_and_a_lost_monitor_connection() {
    let cluster = Lease::private(&Options::default(), &(tables("item quiet") + ADD_ADMIN));
    let proxy = Proxy::start(SLUICE, &cluster, ALLOW_ADMIN);
    let [first, second] = cluster.replicas() else { unreachable!() };
    Reader::with(&cluster, log_in(&proxy, sluice_lab::APP)).await_fresh_replicas();
    let mut client = Login::app().connect(proxy.port());
    client.check(ITEM, "0");
    cluster.primary().kill();
    await_logged(&proxy, LOST);

    // A user goes, and the second replica moves up to the place of the first.
    assert!(proxy.reload(&without(&cluster.config(), first)));
    client.check(ITEM, "0");

    let mut root = second.root();
    let list = "SELECT id FROM information_schema.processlist WHERE user = 'sluice'";
    root.rows::<u64>(list).iter().for_each(|id| root.run(&format!("KILL {id}")));
    await_logged(&proxy, &["replica2", "it cannot be monitored"]);
    client.check(ITEM, "0");
    let opened = "SHOW GLOBAL STATUS LIKE 'Connections'";
    let before = root.one::<(String, u64)>(opened).1;
    (0..20).for_each(|_| client.check(ITEM, "0"));
    assert!(root.one::<(String, u64)>(opened).1 < before + 10, "connections were not reused");
}

#[test]
fn a_new_kind_of_lookup_of_a_missing_key_is_answered_while_it_is_down() {
    let options = Options { binlog_format: "ROW".into(), ..Options::default() };
    let filter = "[[filter]]\ntable = 'shop.item'\ncolumn = 'id'\n";
    let cluster = Lease::private(&options, &tables("item quiet"));
    let (relay, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&format!("{config}{PATIENT}{filter}"));
    await_logged(&proxy, &["the filter is answering"]);
    Reader::with(&cluster, log_in(&proxy, sluice_lab::APP)).await_fresh_replicas();
    let mut client = Login::app().connect(proxy.port());
    client.check(QUIET, "0");
    relay.black_hole();
    client.check("SELECT n FROM item WHERE id = 99", "empty");
}

#[test]
fn a_write_does_not_wait_for_ever_once_the_route_to_it_is_gone() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (relay, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&config);
    let mut writer = in_transaction(proxy.port(), "item");
    // New connections fail at once, and those that are open hear nothing.
    relay.refuse_new();
    relay.black_hole_open();
    writer.start("COMMIT");
    writer.await_close();
}

#[test]
fn a_read_that_a_clean_shutdown_interrupts_runs_again() {
    let cluster = Lease::private(&Options { replicas: 0, ..Options::default() }, &tables("item"));
    let proxy = Proxy::start(SLUICE, &cluster, "");
    let mut client = Login::app().connect(proxy.port());
    let slow = "SELECT COUNT(*) FROM item a, item b, item c WHERE a.n + b.n + c.n = 0";
    // After the restart the table has lost these rows, and the read is quick.
    let rows: Vec<_> = (2..5000).map(|id| format!("({id}, 0)")).collect();
    client.run("ALTER TABLE item ENGINE = MEMORY");
    client.run(&format!("INSERT INTO item VALUES {}", rows.join(",")));
    client.start(slow);
    await_running(cluster.primary(), slow);
    cluster.primary().terminate();
    wait_for("the server to stop", || !cluster.primary().is_running());
    cluster.primary().restart();
    assert_eq!(client.finish(), "0");
}
