//! SIGHUP.

use sluice_lab::{APP, Lease, MONITOR, Options, Port, Proxy, Sql, wait_for};

use super::*;
use crate::support::*;

const ANSWERING: &str = "the filter is answering";

#[test]
fn rules_and_servers_change_under_open_sessions() {
    let cluster = Lease::shared(&tables("item quiet other"));
    let all = cluster.config() + PATIENT;
    let proxy = start(&without(&all, &cluster.replicas()[1]));
    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    let mut writer = in_transaction(proxy.port(), "other");
    reader.await_on("replica1", ITEM, 0);

    assert!(proxy.reload(&format!("{all}[[rule]]\ntable = 'item'\nread = 'replica2'")));
    reader.await_on("replica2", ITEM, 0);
    reader.assert_on("replica2", ITEM, 0);
    assert_eq!(logged(&proxy, &["replica1", "is serving reads"]).len(), 1, "it was withdrawn");

    // The second replica moves up to the place of the first.
    assert!(proxy.reload(&without(&all, &cluster.replicas()[0])));
    let frozen = cluster.freeze();
    reader.client.run("UPDATE item SET n = 1");
    reader.assert_on("primary", ITEM, 1);
    drop(frozen);
    reader.await_on("replica2", ITEM, 1);
    reader.assert_on("replica2", QUIET, 0);
    let connections = "SELECT COUNT(*) FROM information_schema.processlist \
                       WHERE user IN ('app', 'sluice')";
    wait_for("the removed replica to be left", || {
        cluster.replicas()[0].root().one::<u32>(connections) == 0
    });
    writer.run("COMMIT");
    assert_eq!(reader.read("SELECT n FROM other").0, 7);
}

#[test]
fn a_removed_user_is_disconnected_and_others_stay_themselves() {
    let cluster = Lease::shared(&(tables("item quiet") + ADD_ADMIN));
    let admin = Login::of(ADMIN.user, ADMIN.password);
    let proxy = Proxy::start(SLUICE, &cluster, "");
    let (port, config) = (proxy.port(), cluster.config());
    let mut app = Login::app().connect(port);
    assert_eq!(admin.outcome(port), "error 1045");

    // The new user comes first in the file, where `app` was.
    assert!(proxy.reload(&format!("{ALLOW_ADMIN}{config}")));
    let mut removed = admin.connect(port);
    removed.run("BEGIN");
    removed.run("UPDATE item SET n = 1");
    app.check("SELECT CURRENT_USER()", "app@%");

    assert!(proxy.reload(&config));
    removed.await_close();
    assert_eq!(admin.outcome(port), "error 1045");
    app.check("SELECT CURRENT_USER(), n FROM item FOR UPDATE", "app@%,0");
}

#[test]
fn a_new_password_applies_without_dropping_a_client() {
    let lab = lab(ADD_ADMIN, ALLOW_ADMIN);
    let (port, before) = (lab.proxy.port(), Login::of(ADMIN.user, ADMIN.password));
    let mut client = before.connect(port);
    lab.primary().root().run("ALTER USER admin IDENTIFIED BY 'changed'");
    assert!(lab.proxy.reload(&(ALLOW_ADMIN.replace(ADMIN.password, "changed") + &lab.config())));
    client.check("UPDATE item SET n = 1", "ok 1");
    assert_eq!(before.outcome(port), "error 1045");
    Login::of(ADMIN.user, "changed").connect(port).check(ITEM, "1");
}

#[test]
fn a_bad_file_changes_nothing_and_says_why() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    let unused = Port::free();
    let good = format!("{}{PATIENT}[[rule]]\ntable = 'item'\nread = 'primary'\n", lab.config());
    let elsewhere = format!("127.0.0.1:{}", unused.number());
    for (text, why) in [
        (format!("{good}[[rule]"), "config.toml:"),
        (format!("{good}[[rule]]\ntable = 'a'\nread = 'nowhere'"), "rule.read"),
        (format!("{good}[tls]\ncert = 'config.toml'\nkey = 'config.toml'"), "in PEM form"),
        (good.replace(&lab.primary().address(), &elsewhere), &elsewhere),
        (good.replace(MONITOR.password, "mistyped"), "error 1045"),
    ] {
        assert!(!lab.proxy.reload(&text), "{why}");
        await_logged(&lab.proxy, &["stays as it was", why]);
        reader.await_replica(ITEM, 0);
    }
    assert!(!lab.proxy.log().contains("mistyped"));
    assert!(lab.proxy.reload(&format!("threads = 7\n{good}")));
    await_logged(&lab.proxy, &["only a restart changes threads"]);
    reader.assert_on("primary", ITEM, 0);
}

#[test]
fn filters_come_and_go_and_those_that_stay_are_not_rebuilt() {
    let options = Options { replicas: 0, binlog_format: "ROW".into(), ..Options::default() };
    let cluster = Lease::private(&options, &tables("item quiet"));
    let filter = |table| format!("[[filter]]\ntable = 'shop.{table}'\ncolumn = 'id'\n");
    let proxy = Proxy::start(SLUICE, &cluster, PATIENT);
    let reload = |filters: &str| assert!(proxy.reload(&(cluster.config() + PATIENT + filters)));
    let (mut client, watch) = (Login::app().connect(proxy.port()), cluster.watch());
    let mut is_stopped = |table| {
        let sql = format!("SELECT n FROM {table} WHERE id = 99");
        let before = watch.counts(&sql)[0];
        client.check(&sql, "empty");
        watch.counts(&sql)[0] == before
    };
    reload(&filter("quiet"));
    wait_for("the first filter", || is_stopped("quiet"));

    // This write began before there was a filter on its table.
    let mut writer = Login::app().connect(proxy.port());
    writer.run("BEGIN");
    writer.run("INSERT INTO item VALUES (2, 5)");
    reload(&(filter("item") + &filter("quiet")));
    wait_for("the second filter", || is_stopped("item"));
    writer.run("COMMIT");
    writer.check("SELECT n FROM item WHERE id = 2", "5");
    assert_eq!(logged(&proxy, &[ANSWERING, "quiet"]).len(), 1);

    reload(&filter("item"));
    wait_for("the filter that stays", || is_stopped("item"));
    assert!(!is_stopped("quiet"));
    assert_eq!(logged(&proxy, &[ANSWERING, "item"]).len(), 1);
    reload("");
    assert!(!is_stopped("item"));
    writer.run("INSERT INTO item VALUES (3, 6)");
    reload(&filter("item"));
    wait_for("the filter again", || is_stopped("item"));
    writer.check("SELECT n FROM item WHERE id = 3", "6");
}

#[test]
fn a_long_read_goes_on_when_an_earlier_replica_is_removed() {
    let cluster = Lease::shared(&tables("item quiet"));
    let [first, second] = cluster.replicas() else { unreachable!() };
    let config =
        format!("{}{PATIENT}[[rule]]\ntable = 'item'\nread = 'replica2'", cluster.config());
    let proxy = start(&config);
    Reader::with(&cluster, log_in(&proxy, APP)).await_on("replica2", ITEM, 0);
    let mut blocker = second.root();
    blocker.run("LOCK TABLES shop.item WRITE");
    let mut client = Login::app().connect(proxy.port());
    client.start(ITEM);
    await_running(second, ITEM);

    let watch = cluster.watch();
    assert!(proxy.reload(&without(&config, first)));
    // Longer than Sluice waits for a server that it no longer watches.
    std::thread::sleep(std::time::Duration::from_secs(12));
    blocker.run("UNLOCK TABLES");
    assert_eq!(client.finish(), "0");
    assert_eq!(watch.counts(ITEM), [0, 0, 0], "it was sent again");
}

#[test]
fn a_read_on_a_removed_replica_that_hangs_runs_again_elsewhere() {
    let cluster = Lease::shared(&tables("item quiet"));
    let [first, second] = cluster.replicas() else { unreachable!() };
    let (relay, config) = behind_relay(&cluster, second);
    let proxy = start(&format!("threads = 1\n{}{PATIENT}", without(&config, first)));
    Reader::with(&cluster, log_in(&proxy, APP)).await_on("replica2", ITEM, 0);
    let mut blocker = second.root();
    blocker.run("LOCK TABLES shop.item WRITE");
    let mut client = Login::app().connect(proxy.port());
    client.start(ITEM);
    await_running(second, ITEM);

    assert!(proxy.reload(&(without(&cluster.config(), second) + PATIENT)));
    relay.black_hole();
    assert_eq!(client.finish(), "0");
}
