//! `/metrics`.

use std::collections::BTreeSet;

use sluice_lab::mysql::Conn;
use sluice_lab::{APP, Account, Cluster, Lease, Options, SCHEMA, Sql, wait_for};

use super::rig::{Admin, TOKEN, assert_has, edit, lab, run};
use crate::filter::gate::Gate;
use crate::support::{QUIET, Reader, start};

/// `series` is the name and the labels' values, with spaces between them. One that is absent is 0.
fn value(admin: &Admin, series: &str) -> f64 {
    let text = admin.get("/metrics");
    let found = text.lines().filter_map(|line| line.rsplit_once(' ')).find(|(own, _)| {
        let name = own.split('{').take(1);
        name.chain(own.split('"').skip(1).step_by(2)).eq(series.split(' '))
    });
    found.map_or(0.0, |(_, value)| value.parse().unwrap())
}

#[test]
fn every_series_is_described_and_none_outlives_its_replica_or_filter() {
    let (lab, admin) = lab("", r#"filter = [{ table = 'shop.a\"b\\c', column = "d\ne" }]"#);
    let mut reader = Reader::new(&lab);
    reader.await_on("replica2", QUIET, 0);
    wait_for("its count", || value(&admin, "sluice_statements_total replica2 fresh") > 0.0);
    let reply = admin.ask("GET /metrics", &[]);
    assert_has(&reply.head, "content-type: text/plain; version=0.0.4");
    assert_has(&reply.body, r#"sluice_filter_keys{filter="shop.a\\\"b\\\\c.d\ne"} 0"#);
    assert_has(&reply.body, r#"sluice_server_connections_opened_total{server="replica2"}"#);
    let mut seen = BTreeSet::new();
    for line in reply.body.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let name = line.split(['{', ' ']).next().unwrap();
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        assert_has(&reply.body, &format!("# HELP {name} "));
        assert_eq!(reply.body.matches(&format!("# TYPE {name} {kind}\n")).count(), 1, "{name}");
        assert!(name.starts_with("sluice_") && seen.insert(line.rsplit_once(' ').unwrap().0));
        assert_has(include_str!("../../../docs/admin.md"), &format!("`{name}`"));
    }

    edit(&lab.proxy, "replica2", "renamed");
    edit(&lab.proxy, "filter = ", "# ");
    run(&lab.proxy, "reload", 0);
    let text = admin.get("/metrics");
    assert!(!text.contains("replica2") && !text.contains("sluice_filter"), "{text}");
    wait_for("the new name", || value(&admin, "sluice_server_up renamed") == 1.0);
    assert_eq!(value(&admin, "sluice_reloads_total applied"), 1.0);
}

#[test]
fn metrics_follow_statements_clients_lag_and_filters() {
    let options = Options { replicas: 1, binlog_format: "ROW".into(), ..Options::default() };
    let setup = "CREATE TABLE item (n INT); CREATE TABLE tag (k INT PRIMARY KEY); \
                 INSERT INTO tag VALUES (1), (2), (3)";
    let (cluster, admin) = (Lease::private(&options, setup), Admin::new());
    let gate = Gate::before(cluster.primary());
    let config = cluster.config().replace(&cluster.primary().address(), &gate.address())
        + "[server_tls]\nmode = 'off'\n[[filter]]\ntable = 'shop.tag'\ncolumn = 'k'\n";
    let proxy = start(&(config + &admin.section("127.0.0.1", TOKEN)));
    let connect = |account: Account| Conn::new(account.at(proxy.port()).db_name(Some(SCHEMA)));
    let (gauge, counter) = (|name| value(&admin, name), |name| value(&admin, name) as u64);

    let mut client = connect(APP).unwrap();
    wait_for("one client", || gauge("sluice_clients") == 1.0);
    connect(Account { password: "wrong", ..APP }).unwrap_err();
    assert_eq!(counter("sluice_logins_refused_total"), 1);

    wait_for("a read on the replica", || {
        client.run("SELECT n FROM item");
        counter("sluice_statements_total replica1 fresh") > 0
    });
    assert!(counter("sluice_server_connections_opened_total replica1") > 0);
    assert!(gauge("sluice_server_connections replica1") > 0.0);
    assert!(gauge("sluice_server_connections_limit primary") > 1.0);

    let lag = || gauge("sluice_replica_lag_seconds replica1");
    let frozen = cluster.freeze();
    (0..3).for_each(|_| client.run("INSERT INTO item VALUES (1)"));
    wait_for("three writes", || counter("sluice_statements_total primary write") == 3);
    wait_for("lag", || lag() > 0.3);
    drop(frozen);
    wait_for("no lag", || lag() == 0.0);
    cluster.replicas()[0].root().run("STOP REPLICA");
    wait_for("unknown lag", || lag().is_nan());
    wait_for("it to be down", || gauge("sluice_server_up replica1") == 0.0);

    metrics_follow_a_filter(&admin, &cluster, &gate, &mut client);
}

fn metrics_follow_a_filter(admin: &Admin, cluster: &Cluster, gate: &Gate, client: &mut Conn) {
    let level = |name: &str| value(admin, &format!("sluice_filter_{name} shop.tag.k"));
    let total = |name: &str| level(&format!("{name}_total")) as u64;
    let mut look_up = |key: u32| client.rows::<u32>(&format!("SELECT k FROM tag WHERE k = {key}"));
    let mut root = cluster.primary().root();
    wait_for("the filter", || level("answering") == 1.0 && level("keys") == 3.0);
    assert_eq!(level("building"), 0.0);
    // About 14.4 bits for each of the 10,000 keys that it has room for.
    assert!((17_000.0..19_000.0).contains(&level("bytes")), "{}", level("bytes"));

    (0..5).for_each(|_| assert_eq!(look_up(1), [1]));
    wait_for("five passed lookups", || total("passed") == 5);
    assert_eq!((total("stopped"), level("false_positive_ratio")), (0, 0.0));
    (100..200).for_each(|key| assert!(look_up(key).is_empty()));
    wait_for("all lookups", || total("passed") + total("stopped") == 105);
    assert!(total("stopped") > 0);
    wait_for("their reason", || {
        value(admin, "sluice_statements_total  filter") as u64 == total("stopped")
    });
    assert_eq!(value(admin, "sluice_reads_total sluice") as u64, total("stopped"));

    // A deleted key is let through in vain.
    root.run("USE shop; INSERT INTO tag VALUES (4); DELETE FROM tag WHERE k = 2");
    assert!(look_up(2).is_empty());
    let ratio = 1.0 / (total("stopped") + 1) as f64;
    wait_for("a false positive", || level("false_positive_ratio") == ratio && level("keys") == 4.0);

    gate.hold_log();
    root.run("INSERT INTO tag VALUES (6)");
    wait_for("the follower's lag", || level("lag_seconds") > 0.3);
    gate.release();
    wait_for("no lag", || level("lag_seconds") == 0.0);

    root.run("SET sql_log_bin = 0; INSERT INTO tag VALUES (5); SET sql_log_bin = 1");
    wait_for("the tripwire", || {
        (0..200).for_each(|_| drop(look_up(5)));
        total("mismatches") == 1
    });
    root.run("SET GLOBAL binlog_format = MIXED");
    wait_for("no filter", || level("answering") == 0.0 && level("bytes") == 0.0);
}
