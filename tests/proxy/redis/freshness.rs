//! A filter that is not sure says 1.

use std::thread;
use std::time::Duration;

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lease, Port, Sql};

use super::rig::{NO_PASSWORD, Redis, exists, section, start};
use crate::filter::gate::Gate;
use crate::filter::rig::{DOWN, Rig, SCAN, filters, table};
use crate::support::{ADD_ADMIN, ADMIN, ALLOW_ADMIN, PATIENT, await_running, log_in};

#[test]
fn a_key_that_was_inserted_through_sluice_is_never_absent() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let (mut rig, mut redis, _port) = start(&cluster, "t", PATIENT);
    redis.await_absent("t", "99");
    let mut absent = 0;
    for key in 100..300 {
        rig.client.run(&format!("INSERT INTO t (k) VALUES ({key})"));
        assert!(redis.exists("t", key.to_string()), "{key}");
        absent += usize::from(!redis.exists("t", "99"));
    }
    // The monitor's own samples are too rare for this, so the lookups have waited for the follower.
    assert!(absent > 50, "{absent}");

    rig.gate.hold_log();
    rig.client.run("DELETE FROM t WHERE k = 100");
    assert!(!redis.exists("t", "99"));
    rig.client.run("INSERT INTO t (k) VALUES (1)");
    assert_eq!(redis.ask("BF.MEXISTS shop.t.k 1 99"), "*2 :1 :1");
    rig.gate.release();
    redis.await_absent("t", "99");
    assert!(redis.exists("t", "1"));
}

#[test]
fn a_command_is_judged_as_of_its_last_byte_and_a_transaction_as_of_exec() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let (mut rig, mut split, port) = start(&cluster, "t", PATIENT);
    let mut queued = Redis::connect(&port);
    split.await_absent("t", "1");
    rig.gate.hold_log();
    let two = exists("t", "1").repeat(2);
    split.send(&two[..two.len() - 1]);
    assert_eq!(split.reply(), ":0");
    assert_eq!([queued.ask("MULTI"), queued.ask("BF.EXISTS shop.t.k 1")], ["+OK", "+QUEUED"]);
    rig.client.run("INSERT INTO t (k) VALUES (1)");
    split.send(b"\n");
    assert_eq!([split.reply(), queued.ask("EXEC")], [":1", "*1 :1"]);
}

#[test]
fn the_rules_that_name_no_user_apply() {
    const NAMES: &str = "plain bound careful lax brief personal";
    let tables: String = NAMES.split(' ').map(|name| table(name, "INT", &[])).collect();
    let cluster = Lease::shared(&tables);
    let rules = "rule = [
        { table = 'personal', user = 'app', read = 'primary' },
        { table = 'bound', read = 'primary' },
        { table = 'careful', consistency = 'strict' },
        { table = 'lax', consistency = 'eventual' },
        { table = 'brief', max_lag = '300ms' }]\n";
    let (mut rig, mut redis, _port) = start(&cluster, NAMES, &format!("{rules}{PATIENT}"));
    NAMES.split(' ').filter(|&name| name != "bound").for_each(|name| redis.await_absent(name, "1"));
    assert!(redis.exists("bound", "1"));

    rig.gate.hold_log();
    rig.root.run("INSERT INTO careful (k) VALUES (1)");
    assert!(redis.exists("careful", "1"));
    rig.client.run("INSERT INTO lax (k) VALUES (1)");
    assert!(!redis.exists("lax", "1"));
    thread::sleep(Duration::from_millis(301));
    assert!(redis.exists("brief", "1"));
    assert!(!redis.exists("plain", "1"));
}

#[test]
fn a_filter_that_is_building_or_down_says_1() {
    let cluster = Lease::shared(&table("t", "INT", &[]));
    let (gate, port) = (Gate::before(cluster.primary()), Port::free());
    gate.hold(SCAN);
    let config = format!("{PATIENT}{}{}", filters("t"), section("127.0.0.1", &port, NO_PASSWORD));
    let rig = Rig::launch(&cluster, gate, &config);
    let mut redis = Redis::connect(&port);
    rig.gate.await_held();
    assert!(redis.exists("t", "99"));
    assert_eq!(redis.ask("BF.INFO shop.t.k FILTERS"), "*1 :0");
    redis.assert_error("BF.CARD shop.t.k", "ERR the filter is not built");
    rig.gate.release();
    redis.await_absent("t", "99");

    rig.gate.hold(SCAN);
    rig.gate.cut_log();
    rig.await_logged("t", DOWN);
    assert!(redis.exists("t", "99"));
}

#[test]
fn so_does_one_during_ddl_and_an_unlogged_insert_is_rejected() {
    let cluster = Lease::shared(&(table("t", "INT", &[]) + &table("u", "INT", &[]) + ADD_ADMIN));
    // Write stamps do not hold back an eventual read, so they are not the cause.
    let config = format!("{PATIENT}consistency = 'eventual'\n{ALLOW_ADMIN}");
    let (mut rig, mut redis, _port) = start(&cluster, "t", &config);
    let mut admin = log_in(&rig.proxy, ADMIN);
    redis.await_absent("t", "1");
    rig.root.run("BEGIN; INSERT INTO u (k) VALUES (1)");
    thread::scope(|scope| {
        scope.spawn(|| admin.run("DROP TABLE u"));
        await_running(cluster.primary(), "DROP TABLE u");
        let exists = redis.exists("t", "1");
        rig.root.run("COMMIT");
        assert!(exists);
    });
    redis.await_absent("t", "1");
    admin.run("SET sql_log_bin = 0");
    assert!(admin.query_drop("INSERT INTO t (k) VALUES (1)").is_err());
    assert_eq!(rig.root.one::<i64>("SELECT COUNT(*) FROM t"), 0);
    redis.await_absent("t", "1");
}
