//! `filter_memory`, which all filters and their builds share.

use sluice_lab::{Cluster, Lease, Sql, wait_for};

use super::ask::lookup;
use super::gate::Gate;
use super::rig::{ANSWERING, DOWN, Rig, SCAN, filters, numbers, table};
use super::sizing::{EMPTY, underestimated};
use crate::admin::rig::{assert_has, command, run};
use crate::support::PATIENT;

const ONE_MB: &str = "filter_memory = '1MB'";
const TWO_MIB: &str = "filter_memory = '2MiB'";
const NEEDS: &str = "it needs 877.5 KiB for 500000 keys, beside the 877.5 KiB that filters already \
    take, and filter_memory is 976.6 KiB; set it to \"2MiB\" or more";

/// The filters `a` and `b`, of which one fits in a megabyte.
fn two_filters<'a>(cluster: &'a Cluster, limit: &str) -> Rig<'a> {
    let [a, b] = ["a", "b"].map(|name| filters(name) + "capacity = 500_000\n");
    Rig::launch(cluster, Gate::before(cluster.primary()), &format!("{limit}\n{PATIENT}{a}{b}"))
}

fn two_tables() -> Lease {
    Lease::shared(&(table("a", "INT", &["1"]) + &table("b", "INT", &["1"])))
}

#[test]
fn a_filter_that_does_not_fit_is_refused_until_a_reload_raises_the_limit() {
    let cluster = two_tables();
    let mut rig = two_filters(&cluster, ONE_MB);
    rig.await_logged("b", NEEDS);
    assert_has(&run(&rig.proxy, "status", 0), &format!("shop.b.k: {NEEDS}"));
    rig.assert_holds("a", &["1"]);
    rig.assert_passed(&lookup("b", "99"));
    rig.assert_found(&lookup("b", "1"));
    assert_eq!(rig.gate.count(SCAN), 1);

    rig.change(ONE_MB, TWO_MIB);
    rig.assert_holds("b", &["1"]);
    rig.assert_built_once("a");
}

#[test]
fn check_and_explain_say_what_does_not_fit() {
    let cluster = two_tables();
    let rig = two_filters(&cluster, ONE_MB);
    let checked = run(&rig.proxy, "check", 1);
    assert_has(&checked, "shop.a.k can be built");
    let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&unwrapped(&checked), &format!("shop.b.k cannot be built: {NEEDS}"));
    let explain = |table: &str| {
        let sql = format!("SELECT v FROM shop.{table} WHERE k = 1");
        let output = command(&rig.proxy, "explain").arg(sql).output().unwrap();
        unwrapped(&String::from_utf8(output.stdout).unwrap())
    };
    assert_has(&explain("a"), "Filter Yes");
    assert_has(&explain("b"), &format!("it cannot be built: {NEEDS}"));
}

#[test]
fn a_reload_that_lowers_the_limit_gives_memory_back() {
    let cluster = two_tables();
    let rig = two_filters(&cluster, TWO_MIB);
    rig.await_logged("b", ANSWERING);
    rig.change(TWO_MIB, ONE_MB);
    let status =
        rig.admin.await_status("a refusal", |status| status.to_string().contains("it needs"));
    let bytes = |at: usize| status["filters"][at]["bytes"].as_u64().unwrap();
    assert!((1..=1_000_000).contains(&(bytes(0) + bytes(1))), "{status}");
}

#[test]
fn a_filter_beyond_the_default_limit_is_refused() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    let config = filters("t") + "capacity = 1_000_000_000_000\nerror_rate = 1e-100\n";
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &config);
    rig.await_logged("t", "TiB for 1000000000000 keys");
    rig.assert_found(&lookup("t", "1"));
}

#[test]
fn a_worn_filter_makes_way_for_a_new_build_only_once_it_is_of_little_use() {
    let insert = format!("INSERT INTO t (k) SELECT n + 100 FROM {}", numbers(1000));
    let cluster = Lease::shared(&(table("t", "INT", &[]) + &insert));
    let config = format!("{ONE_MB}\n{PATIENT}{}capacity = 500_000\n", filters("t"));
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &config);
    rig.assert_holds("t", &["100"]);
    rig.root.run("DELETE FROM t WHERE k >= 600");
    rig.assert_holds("t", &["100"]);
    let ask = |rig: &mut Rig, keys: std::ops::Range<u32>| {
        keys.for_each(|key| drop(lookup("t", &key.to_string()).send(&mut rig.client)));
    };
    // Under one in a hundred gets through.
    ask(&mut rig, 10_000..14_000);
    ask(&mut rig, 600..625);
    rig.await_logged("t", "could not be built again: it needs");
    assert_has(&run(&rig.proxy, "status", 0), "shop.t.k: it needs");
    rig.assert_holds("t", &["100"]);
    rig.assert_built_once("t");

    ask(&mut rig, 625..800);
    // Ends the pause before the next try.
    run(&rig.proxy, "reload", 0);
    wait_for("a new build", || rig.logged("t", ANSWERING) == 2);
    assert_eq!((rig.logged("t", "badly worn"), rig.logged("t", DOWN)), (1, 1));
    rig.assert_holds("t", &["100", "599"]);
    rig.await_stopped(&lookup("t", "900"));
}

#[test]
fn a_table_that_proves_too_large_is_refused_and_not_read_again() {
    let cluster = Lease::shared(EMPTY);
    let rig = underestimated(&cluster, 3, ONE_MB, 84_000);
    rig.await_logged("t", "for 600000 keys");
    let tries = rig.gate.count("SHOW INDEX");
    wait_for("two more tries", || {
        run(&rig.proxy, "reload", 0);
        rig.gate.count("SHOW INDEX") >= tries + 2
    });
    assert_eq!(rig.gate.count(SCAN), 1);
}

#[test]
fn a_filter_that_was_refused_is_built_once_its_table_has_shrunk_enough() {
    let rows =
        format!("INSERT INTO t (k) SELECT n + 100 FROM {}; ANALYZE TABLE t", numbers(100_000));
    let cluster = Lease::shared(&(table("t", "INT", &[]) + &rows));
    let config = format!("{TWO_MIB}\n{PATIENT}{}error_rate = 1e-12\n", filters("t"));
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &config);
    rig.await_logged("t", ANSWERING);
    rig.change(TWO_MIB, ONE_MB);
    rig.await_logged("t", "it needs");
    rig.root.run("DELETE FROM t WHERE k >= 60100");
    wait_for("a new build", || {
        rig.root.run("ANALYZE TABLE t");
        run(&rig.proxy, "reload", 0);
        rig.logged("t", ANSWERING) > 1
    });
    rig.assert_holds("t", &["100", "60099"]);
}
