//! The sample of stopped lookups that is checked against the primary.

use std::time::Instant;

use sluice_lab::{Lease, Sql, wait_for};

use super::ask::lookup;
use super::rig::{ANSWERING, Rig, table};
use crate::raw::Expect;

const ALARM: &str = "THE FILTER HID A ROW";

fn flood(rig: &mut Rig, table: &str, key: &str, count: usize) {
    let command = (rig.client.query_payload(lookup(table, key).sql), Expect::Results);
    for _ in 0..count / 250 {
        rig.client.pipeline(&vec![command.clone(); 250]);
    }
}

#[test]
fn a_row_that_is_not_in_the_log_trips_it() {
    let kinds =
        [("number", "INT", "5"), ("word", "VARCHAR(9)", "'é5'"), ("bytes", "VARBINARY(9)", "'é5'")];
    let cluster = Lease::shared(&kinds.map(|(name, kind, _)| table(name, kind, &[])).concat());
    let mut rig = Rig::start(&cluster, "number word bytes");
    for (name, _, key) in kinds {
        rig.await_stopped(&lookup(name, key));
        rig.root.run(&format!("SET sql_log_bin = 0; INSERT INTO {name} (k) VALUES ({key})"));
        wait_for("the alarm", || {
            flood(&mut rig, name, key, 250);
            rig.logged(name, ALARM) > 0
        });
        rig.await_logged(name, "it lacked a key that the primary has");
        rig.assert_holds(name, &[key]);
        assert_eq!((rig.logged(name, ALARM), rig.logged(name, ANSWERING)), (1, 2));
    }
}

#[test]
fn a_row_that_the_follower_has_yet_to_read_does_not_trip_it() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let mut rig = Rig::start(&cluster, "t");
    let await_check = |rig: &mut Rig, key: &str| {
        wait_for("a check", || {
            flood(rig, "t", key, 250);
            rig.gate.count(&format!("IN ({key})")) > 0
        });
    };
    rig.await_stopped(&lookup("t", "5").strict());
    rig.gate.hold_log();
    rig.root.run("INSERT INTO t (k) VALUES (5)");
    await_check(&mut rig, "5");
    flood(&mut rig, "t", "5", 1000);
    rig.gate.release();
    // Checks run one at a time, so the first has been judged by now.
    await_check(&mut rig, "99");
    rig.assert_holds("t", &["5"]);
    rig.assert_built_once("t");
}

#[test]
fn it_checks_one_lookup_in_a_thousand_and_ten_a_second_at_most() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let mut rig = Rig::start(&cluster, "t");
    let started = Instant::now();
    flood(&mut rig, "t", "99", 5500);
    wait_for("a check", || rig.gate.count("IN (99)") > 0);
    let checks = rig.gate.count("IN (99)") as u128;
    assert!(checks <= 5.min(1 + started.elapsed().as_millis() / 100), "{checks} checks");
}
