//! Accounts, roles and privileges that only one server has.

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Account, Sql, wait_for};

use super::{DIFFERS, assert_reported, list_subjects, run_locally, start_lab, wait_for_subjects};
use crate::support::{ITEM, QUIET, Reader, await_logged, hinted, log_in, logged};

const CLERK: Account = Account { user: "clerk", password: "clerk-secret" };
const SETUP: &str =
    "CREATE USER clerk IDENTIFIED BY 'clerk-secret'; GRANT SELECT ON quiet TO clerk;";
const CONFIG: &str = "[[user]]\nname = 'clerk'\npassword = 'clerk-secret'\n";

#[track_caller]
fn assert_denied(reader: &mut Reader<'_>, sql: &str) {
    for _ in 0..4 {
        assert!(reader.client.query_drop(sql).is_err(), "{sql} returned rows");
    }
}

#[test]
fn a_privilege_that_only_the_replica_has_allows_no_read() {
    let (lab, _admin) = start_lab(SETUP, CONFIG);
    let replica = &lab.replicas()[0];
    let default_role = if lab.mysqld().is_mariadb { "FOR" } else { "TO" };
    let role = format!(
        "CREATE ROLE outer_role; CREATE ROLE inner_role; GRANT SELECT ON shop.item TO inner_role;
         GRANT inner_role TO outer_role; GRANT outer_role TO clerk;
         SET DEFAULT ROLE outer_role {default_role} clerk"
    );
    let account = "CREATE USER clerk@'127.0.0.1' IDENTIFIED BY 'clerk-secret';
                   GRANT SELECT ON *.* TO clerk@'127.0.0.1'";
    let mut cases: Vec<_> =
        ["SELECT ON *.*", "SELECT ON `sh%`.*", "SELECT ON shop.item", "SELECT (n) ON shop.item"]
            .map(|grant| (format!("GRANT {grant} TO clerk"), format!("REVOKE {grant} FROM clerk")))
            .into();
    cases.push((account.into(), "DROP USER clerk@'127.0.0.1'".into()));
    if lab.mysqld().is_mariadb {
        let public = ["GRANT SELECT ON shop.* TO PUBLIC", "REVOKE SELECT ON shop.* FROM PUBLIC"];
        cases.push(public.map(String::from).into());
    }
    cases.push((role, "DROP ROLE outer_role, inner_role".into()));
    let mut reader = Reader::with(&lab, log_in(&lab.proxy, CLERK));
    for (grant, revoke) in cases {
        run_locally(replica, &grant);
        wait_for_subjects(&lab, &["grants of clerk"]);
        assert_denied(&mut reader, ITEM);
        let clerk = std::mem::replace(&mut reader.client, lab.connect());
        reader.await_replica(ITEM, 0);
        reader.client = clerk;
        assert_reported(&lab, "clerk has other grants (only it has");
        run_locally(replica, &revoke);
        reader.await_replica(QUIET, 0);
        assert_denied(&mut reader, ITEM);
    }
}

#[test]
fn a_view_is_not_read_with_privileges_that_its_definer_has_only_on_the_replica() {
    let setup = "CREATE USER author; CREATE DEFINER = author VIEW report AS SELECT n FROM item";
    let (lab, _admin) = start_lab(setup, "");
    run_locally(&lab.replicas()[0], "CREATE USER backup; GRANT SELECT ON *.* TO backup, author");
    wait_for_subjects(&lab, &["grants of 'author'@'%'"]);
    assert_reported(&lab, "so it gets no reads of views");
    let mut reader = Reader::new(&lab);
    reader.await_replica(ITEM, 0);
    assert_denied(&mut reader, "SELECT n FROM report");
}

#[test]
fn lag_behind_a_replicated_grant_is_not_reported() {
    let (lab, _admin) = start_lab(&format!("{SETUP} GRANT SELECT ON item TO clerk"), CONFIG);
    let mut reader = Reader::with(&lab, log_in(&lab.proxy, CLERK));
    reader.await_replica(ITEM, 0);
    let frozen = lab.freeze();
    lab.primary()
        .root()
        .run("REVOKE SELECT ON shop.item FROM clerk; GRANT SELECT ON sys.* TO clerk");
    let eventual = |sql| hinted("consistency=eventual", sql);
    wait_for("the replica to be excluded", || {
        reader.read(&eventual(QUIET));
        !logged(&lab.proxy, &["replica_differs"]).is_empty()
    });
    reader.assert_stays_on("primary", &eventual(QUIET), 0);
    assert_denied(&mut reader, &eventual(ITEM));
    assert!(list_subjects(&lab).is_empty());
    drop(frozen);
    reader.await_replica(QUIET, 0);
    assert_eq!(logged(&lab.proxy, &[DIFFERS]), [""; 0]);

    // Without SELECT on the replica the monitor cannot read its grant tables.
    let replica = &lab.replicas()[0];
    run_locally(replica, "REVOKE SELECT ON *.* FROM sluice");
    let threads = "SELECT id FROM information_schema.processlist WHERE user = 'sluice'";
    for thread_id in replica.root().rows::<u64>(threads) {
        replica.root().run(&format!("KILL {thread_id}"));
    }
    await_logged(&lab.proxy, &[DIFFERS, "it cannot be compared with the primary"]);
    reader.assert_on("primary", QUIET, 0);
    run_locally(replica, "GRANT SELECT ON *.* TO sluice");
    reader.await_replica(QUIET, 0);
}
