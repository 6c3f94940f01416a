//! Lookups that pass the filter and still find nothing, such as those of a deleted row.

use std::time::Instant;

use sluice_lab::{Cluster, Lease, Sql, wait_for};

use super::ask::{Ask, Value, lookup, prepared, text};
use super::gate::contains;
use super::rig::{Rig, table};
use crate::raw::Login;
use crate::support::PATIENT;

/// The filter has the keys 1 to 3, and the table only 3. Each worker has a cache of its own.
fn with_deleted_rows(cluster: &Cluster) -> Rig<'_> {
    let mut rig = Rig::start_with(cluster, "t", &format!("threads = 1\n{PATIENT}"));
    rig.root.run("DELETE FROM t WHERE k < 3");
    rig.await_stopped(&lookup("t", "99").strict());
    rig
}

#[track_caller]
fn await_cached(rig: &mut Rig, ask: &Ask) {
    let wanted = ask.send(&mut rig.direct);
    wait_for(&format!("{ask} to be cached"), || {
        let (got, is_stopped) = rig.ask_exactly(ask);
        assert_eq!(got.packets, wanted.packets, "{ask}");
        is_stopped
    });
}

#[test]
fn a_repeated_miss_is_answered_until_a_write_may_have_changed_it() {
    let cluster = Lease::shared(&table("t", "INT", &["1", "2", "3"]));
    let mut rig = with_deleted_rows(&cluster);
    let bound = |key| prepared("SELECT 1 FROM t WHERE k = ?", &[Value::Int(key)]);
    for ask in [lookup("t", "1"), bound(1), text("SELECT COUNT(*) FROM t WHERE k = 1")] {
        await_cached(&mut rig, &ask);
        assert_eq!(rig.ask_exactly(&bound(3)).0.text, "1");
        rig.client.run("INSERT INTO t (k) VALUES (1)");
        // A reply with a row is never kept.
        for _ in 0..3 {
            let (answer, is_stopped) = rig.ask_exactly(&ask);
            assert_eq!((&*answer.text, is_stopped), ("1", false), "{ask}");
        }
        rig.client.run("DELETE FROM t WHERE k = 1");
    }

    // Unlike the filter, the cache is outdated by a write to any column.
    let narrowed = text("SELECT 1 FROM t WHERE k = 3 AND v = 5");
    await_cached(&mut rig, &narrowed);
    rig.client.run("UPDATE t SET v = 5");
    assert_eq!(rig.ask_exactly(&narrowed).0.text, "1");

    let strict = lookup("t", "2").strict();
    for _ in 0..3 {
        assert!(!rig.ask_exactly(&strict).1);
    }
}

#[test]
fn a_remembered_miss_lasts_no_longer_than_max_lag() {
    let cluster = Lease::shared(&table("t", "INT", &["1"]));
    let mut rig = Rig::start_with(&cluster, "t", "[routing]\nmax_lag = '500ms'");
    rig.root.run("DELETE FROM t");
    await_cached(&mut rig, &lookup("t", "1"));
    rig.root.run("INSERT INTO t (k) VALUES (1)");
    let written = Instant::now();
    wait_for("the row", || {
        let age = written.elapsed();
        let is_found = rig.ask_exactly(&lookup("t", "1")).0.text == "1";
        assert!(is_found || age.as_millis() <= 500, "the row was hidden for {age:?}");
        is_found
    });
}

#[test]
fn identical_lookups_share_one_query() {
    let cluster = Lease::shared(&table("t", "INT", &["1", "2", "3"]));
    let mut rig = with_deleted_rows(&cluster);
    let mut clients: Vec<_> = (0..8).map(|_| Login::app().connect(rig.proxy.port())).collect();
    let mut round = 0;
    let mut queries_for = |key: u8, wanted: &str| {
        round += 1;
        let sql = format!("SELECT 1 FROM t WHERE k = {key} /* round {round} */");
        let mark = rig.gate.mark();
        // The first stays in flight until the others have reached Sluice.
        rig.gate.hold(&sql);
        clients.iter_mut().for_each(|client| client.start(&sql));
        rig.gate.await_held();
        rig.ask(&lookup("t", "99"));
        rig.gate.release();
        clients.iter_mut().for_each(|client| assert_eq!(client.finish(), wanted));
        rig.gate.count_since(mark, |command| contains(command, &sql))
    };
    // They wait for each other only briefly, which a busy machine can outlast.
    wait_for("eight lookups to share a query", || queries_for(1, "empty") == 1);
    assert_eq!(queries_for(3, "1"), 8);
}
