//! Promotions that Sluice follows, and those that it must not.

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lab, Lease, Options, Proxy, Sql, wait_for};

use super::*;
use crate::support::*;

const PROMOTED: &[&str] = &["now gets the writes"];
const FILTER: &str = "[[filter]]\ntable = 'shop.key_'\ncolumn = 'id'\n";

fn three_servers(config: &str) -> Lab {
    let options = Options { binlog_format: "ROW".into(), ..Options::default() };
    let lab = Lab::private(SLUICE, &options, &tables("item quiet other key_"), config);
    Reader::new(&lab).await_fresh_replicas();
    lab
}

#[test]
fn a_planned_switchover_costs_no_error_outside_a_transaction() {
    let lab = three_servers(FILTER);
    let (port, [old, new, _]) = (lab.proxy.port(), lab.servers()) else { unreachable!() };
    let connect = || Login::app().connect(port);
    let [mut plain, mut implicit, mut late, mut reading, mut holder] = [(); 5].map(|()| connect());
    let mut writing = in_transaction(port, "other");
    await_logged(&lab.proxy, &["the filter is answering"]);
    plain.run("SET time_zone = '+03:00'");
    implicit.run("SET autocommit = 0");
    reading.run("BEGIN");
    reading.check(QUIET, "0");
    holder.run("SET @kept = 1");

    let mut switchover = lab.switchover(new);
    switchover.demote();
    await_logged(&lab.proxy, &["the primary is read-only"]);
    // Part of it might have taken effect, so it is not tried again.
    assert!(plain.query("DO 1; UPDATE item SET n = n + 100").text.ends_with("error 1290"));
    writing.check("UPDATE other SET n = 8", "error 1290");
    plain.start("UPDATE item SET n = n + 1");
    implicit.start("INSERT INTO key_ VALUES (2, 0)");
    late.start("BEGIN");
    switchover.detach();
    switchover.repoint();
    switchover.unlock();

    assert_eq!([plain.finish(), implicit.finish(), late.finish()], ["ok 1", "ok 1", "ok 0"]);
    implicit.run("COMMIT");
    plain.check("SELECT n FROM key_ WHERE id = 2", "0");
    late.run("UPDATE item SET n = n + 10");
    late.run("COMMIT");
    plain.check("SELECT @@time_zone, @@port, n FROM item", &format!("+03:00,{},11", new.port()));
    // Transactions on the former primary may end there, but other state is lost with it.
    reading.run("COMMIT");
    writing.run("ROLLBACK");
    [reading, writing].iter_mut().for_each(|client| client.check(ITEM, "11"));
    holder.start("SELECT @kept");
    holder.await_close();

    // The former primary serves in its successor's place, even after a reload of the old file.
    assert!(lab.proxy.reload(&format!("{FILTER}{}", lab.config())));
    Reader::new(&lab).await_on(old.name(), &hinted("using=replica1", ITEM), 11);
    wait_for("a new filter", || logged(&lab.proxy, &["the filter is answering"]).len() == 2);
    wait_for("a lookup to be stopped", || {
        plain.check("SELECT n FROM key_ WHERE id = 99", "empty");
        !logged(&lab.proxy, &["reason=\"filter\""]).is_empty()
    });
    plain.check("SELECT n FROM key_ WHERE id = 2", "0");

    // So does a Sluice that starts with the old file.
    let second = Proxy::start(SLUICE, &lab, "");
    Login::app().connect(second.port()).run("UPDATE item SET n = n + 100");
    assert_eq!(stored(new), 111);
    let without = lab.config().replace(&new.address(), "127.0.0.1:1");
    assert!(!lab.proxy.reload(&without));
    await_logged(&lab.proxy, &[&new.address(), "the file no longer has it"]);

    lab.switchover(old).run();
    plain.run("UPDATE item SET n = 0");
    assert_eq!((stored(old), logged(&lab.proxy, PROMOTED).len()), (0, 2));
}

#[test]
fn a_transaction_that_has_only_begun_moves_to_the_new_primary() {
    let lab = three_servers("");
    let (port, [old, new, _]) = (lab.proxy.port(), lab.servers()) else { unreachable!() };
    let [mut refused, mut idle, mut reading, mut snapshot] =
        [(); 4].map(|()| Login::app().connect(port));
    // The same happens to one that begins just after the demotion, before Sluice has seen that.
    refused.run("BEGIN");
    idle.run("START TRANSACTION");
    reading.run("BEGIN");
    reading.check(QUIET, "0");
    snapshot.run("START TRANSACTION WITH CONSISTENT SNAPSHOT");

    let mut switchover = lab.switchover(new);
    switchover.demote();
    for bound in [&mut reading, &mut snapshot] {
        bound.check("UPDATE item SET n = 9", "error 1290");
    }
    refused.start("UPDATE item SET n = n + 1");
    switchover.detach();
    switchover.repoint();
    switchover.unlock();

    assert_eq!(refused.finish(), "ok 1");
    assert_eq!(stored(new), 0, "it ran outside a transaction");
    refused.run("COMMIT");
    idle.check("UPDATE item SET n = n + 10", "ok 1");
    idle.run("ROLLBACK");
    lab.sync();
    assert_eq!((stored(old), stored(new)), (1, 1));
}

#[test]
fn after_a_failover_the_former_primary_gets_nothing_and_its_answers_are_dropped() {
    let lab = three_servers("threads = 1");
    let (port, [old, new, other]) = (lab.proxy.port(), lab.servers()) else { unreachable!() };
    let (mut committer, mut client) = (in_transaction(port, "other"), Login::app().connect(port));
    old.pause();
    committer.start("COMMIT");
    await_logged(&lab.proxy, &["cannot monitor the primary"]);
    let mut failover = lab.switchover(new);
    failover.detach();
    failover.repoint_one(other);
    failover.unlock();
    await_logged(&lab.proxy, PROMOTED);
    old.resume();
    assert_eq!(committer.packet(), None, "a commit on the former primary was acknowledged");

    client.run("UPDATE item SET n = 1");
    await_logged(&lab.proxy, &["replica1", "it does not replicate from anything"]);
    client.run("UPDATE item SET n = 2");
    let mut reader = Reader::new(&lab);
    reader.await_on(other.name(), ITEM, 2);
    assert_eq!((stored(old), stored(new)), (0, 2));
    assert!(!reader.servers_of(ITEM, 2).contains(&old.name().to_owned()));
}

#[test]
fn neither_a_stray_nor_a_replica_that_is_behind_becomes_the_primary() {
    let lab = three_servers("");
    let [primary, stray, behind] = lab.servers() else { unreachable!() };
    let mut client = lab.connect();
    behind.delay(3600);
    client.run("UPDATE item SET n = 1");
    stray.catch_up_with(primary);
    // It has every write, so only the order of events tells it from a successor.
    stray.root().run("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF");
    await_logged(&lab.proxy, &["replica1", "it does not replicate from anything"]);

    let mut second = Proxy::launch(SLUICE, &lab.config());
    assert_eq!(second.await_exit().code(), Some(1));
    await_logged(&second, &[&stray.address(), "both writable and replicate from nothing"]);

    primary.kill();
    behind.root().run("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF");
    let error = client.query_drop("UPDATE item SET n = 2").unwrap_err();
    assert!(error.to_string().contains("cannot use the primary"), "{error}");
    await_logged(&lab.proxy, &["replica2", "gets no writes"]);
    assert_eq!((stored(stray), stored(behind)), (1, 0));

    // The operator has the last word.
    let (from, to) = (primary.address(), stray.address());
    assert!(lab.proxy.reload(&lab.config().replace(&to, "127.0.0.1:1").replace(&from, &to)));
    client.run("UPDATE item SET n = 2");
    assert_eq!((stored(stray), stored(behind)), (2, 0));
}

#[test]
fn a_read_only_primary_holds_a_write_for_a_while_and_then_refuses_it() {
    let options = Options { replicas: 0, ..Options::default() };
    let cluster = Lease::private(&options, &(tables("item") + ADD_ADMIN));
    let proxy = Proxy::start(SLUICE, &cluster, ALLOW_ADMIN);
    let mut client = Login::app().connect(proxy.port());
    cluster.primary().set_read_only(true);
    client.check("UPDATE item SET n = n + 1", "error 1290");
    let watch = cluster.watch();
    client.start("UPDATE item SET n = n + 2");
    wait_for("a second attempt", || watch.counts("n + 2")[0] > 1);
    cluster.primary().set_read_only(false);
    assert_eq!((&*client.finish(), stored(cluster.primary())), ("ok 1", 2));

    cluster.primary().set_read_only(true);
    client.start("LOCK TABLES item WRITE");
    wait_for("a second attempt", || watch.counts("item WRITE")[0] > 1);
    cluster.primary().set_read_only(false);
    assert_eq!(client.finish(), "ok 0");
}
