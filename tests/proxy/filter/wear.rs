//! How many absent keys a filter lets through, and how it is rebuilt when they grow too many.

use std::ops::Range;

use sluice_lab::{Cluster, Lease, Sql, wait_for};

use super::ask::lookup;
use super::gate::{Gate, contains};
use super::rig::{ANSWERING, DOWN, Rig, SCAN, filters, numbers, table};
use crate::raw::Expect;
use crate::support::PATIENT;

fn with_settings<'a>(cluster: &'a Cluster, settings: &str) -> Rig<'a> {
    let config = format!("{PATIENT}{}{settings}", filters("t"));
    let mut rig = Rig::launch(cluster, Gate::before(cluster.primary()), &config);
    rig.await_stopped(&lookup("t", "99"));
    rig
}

/// Adds keys from 100 on.
fn insert(count: usize) -> String {
    format!("INSERT INTO t (k) SELECT n + 100 FROM {}", numbers(count))
}

/// How many lookups of these keys, which are all absent, reach the primary.
fn passed(rig: &mut Rig, keys: Range<u32>) -> usize {
    let mark = rig.gate.mark();
    let command =
        |key: u32| (rig.client.query_payload(lookup("t", &key.to_string()).sql), Expect::Results);
    for batch in keys.map(command).collect::<Vec<_>>().chunks(250) {
        assert!(rig.client.pipeline(batch).iter().all(|reply| reply == "empty"));
    }
    rig.gate.count_since(mark, |command| contains(command, "FROM t WHERE k = "))
}

/// Among twenty absent keys, a filter that is nearly full is still sure to stop one.
fn await_current(rig: &mut Rig) {
    let mut keys = (1..20).cycle();
    wait_for("a stopped lookup", || {
        rig.compare(&lookup("t", &keys.next().unwrap().to_string()).strict()).1
    });
}

#[test]
fn a_full_filter_lets_through_the_share_that_error_rate_says() {
    const LOOKUPS: u32 = 30_000;
    // The table is empty at first, so that no estimate of its size can raise the capacity.
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let mut rig = with_settings(&cluster, "error_rate = 0.03\ncapacity = 20_000");
    rig.root.run(&insert(20_000));
    await_current(&mut rig);
    let rate = passed(&mut rig, 100_000..100_000 + LOOKUPS) as f64 / f64::from(LOOKUPS);
    println!("error_rate 0.03: {rate:.4} of {LOOKUPS} lookups reached the server");
    assert!((0.8 * 0.03..=1.2 * 0.03).contains(&rate), "{rate}");
    rig.assert_built_once("t");
}

#[test]
fn a_filter_that_has_been_outgrown_is_rebuilt_without_a_gap() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let mut rig = with_settings(&cluster, "capacity = 1000");
    rig.gate.hold("LEVEL READ COMMITTED");
    rig.root.run(&insert(2500));
    rig.gate.await_held();
    await_current(&mut rig);
    let worn = passed(&mut rig, 100_000..101_000);
    assert!((20..500).contains(&worn), "{worn} of 1,000 passed during the scan");

    // Both builds need these. The new one can get the second only from the log.
    rig.root.run("INSERT INTO t (k) VALUES (50); BEGIN; INSERT INTO t (k) VALUES (51)");
    await_current(&mut rig);
    rig.assert_found(&lookup("t", "50"));
    rig.gate.release();
    wait_for("a new build", || rig.logged("t", ANSWERING) == 2);
    rig.root.run("COMMIT");
    rig.assert_holds("t", &["50", "51", "100", "2599"]);
    assert!(passed(&mut rig, 100_000..101_000) < 10);
    assert_eq!((rig.logged("t", DOWN), rig.gate.count(SCAN)), (0, 2));
}

#[test]
fn a_filter_is_rebuilt_without_a_gap_once_deleted_keys_are_asked_for() {
    let cluster = Lease::shared(&(table("t", "INT", &[]) + &insert(1000)));
    let mut rig = with_settings(&cluster, "");
    rig.gate.hold(SCAN);
    rig.root.run("DELETE FROM t WHERE k >= 600");
    await_current(&mut rig);
    assert_eq!(passed(&mut rig, 600..700), 100);
    rig.gate.await_held();
    rig.assert_holds("t", &["100"]);
    rig.gate.release();
    wait_for("a new build", || rig.logged("t", ANSWERING) == 2);
    rig.assert_holds("t", &["100", "599"]);
    assert_eq!(passed(&mut rig, 700..1100), 0);
    assert_eq!((rig.logged("t", DOWN), rig.gate.count(SCAN)), (0, 2));
}
