//! Writes whose client or server connection goes before they have ended.

use super::*;

/// Makes writes to `item` wait until the result is dropped.
fn lock_item(mut holder: Conn) -> Conn {
    holder.run("BEGIN; SELECT n FROM item FOR UPDATE");
    holder
}

#[test]
fn a_write_that_commits_after_its_client_has_gone_is_seen() {
    let lab = lab("", PATIENT);
    assert_seen(&lab, ITEM, 1, |reader| {
        let holder = lock_item(lab.direct());
        let options = lab.proxy.options().db_name(Some(SCHEMA));
        let options = options.read_timeout(Some(Duration::from_millis(300)));
        // On a busy machine the login itself may take too long.
        wait_for("a client to give up on its write", || {
            Conn::new(options.clone()).is_ok_and(|mut client| client.query_drop(BUMP).is_err())
        });
        await_running(lab.primary(), BUMP);
        reader.await_replica(&hinted("consistency=strict", QUIET), 0);
        drop(holder);
        wait_for("the write to commit", || lab.direct().one::<i64>(ITEM) == 1);
    });
}

#[test]
fn a_write_that_commits_after_its_server_connection_broke_is_seen() {
    let cluster = Lease::shared(&tables("item quiet"));
    let (relay, config) = behind_relay(&cluster, cluster.primary());
    let proxy = start(&(config + PATIENT));
    let holder = lock_item(cluster.direct());
    let mut writer = log_in(&proxy, APP);
    let write = thread::spawn(move || writer.query_drop(BUMP));
    await_running(cluster.primary(), BUMP);
    relay.cut();
    write.join().unwrap().unwrap_err();

    let mut reader = Reader::with(&cluster, log_in(&proxy, APP));
    reader.await_fresh_replicas();
    let frozen = cluster.freeze();
    reader.assert_stays_on("primary", ITEM, 0);
    drop(holder);
    wait_for("the write to commit", || cluster.direct().one::<i64>(ITEM) > 0);
    reader.assert_stays_on("primary", ITEM, 1);
    drop(frozen);
    reader.await_replica(ITEM, 1);
}

#[test]
fn a_write_whose_server_thread_is_killed_fails_and_is_not_repeated() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    let holder = lock_item(lab.direct());
    let mut writer = lab.connect();
    let write = thread::spawn(move || writer.query_drop(BUMP));
    lab.primary().root().run(&format!("KILL {}", await_running(lab.primary(), BUMP)));
    write.join().unwrap().unwrap_err();
    reader.await_replica(ITEM, 0);
    drop(holder);
    let sent = reader.watch.statements().concat();
    assert_eq!(sent.iter().filter(|sql| *sql == BUMP).count(), 1);
}
