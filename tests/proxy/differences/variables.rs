//! System variables that differ between servers, or change on the primary.

use sluice::sql::variables::{MATCHED, TUNING, VariableClass, classify_variable};
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::mysql::{Conn, Error};
use sluice_lab::{APP, Lease, Sql, wait_for};

use super::{assert_reported, run_locally, start_lab, wait_for_subjects};
use crate::support::{QUIET, Reader};

fn list_variables(connection: &mut Conn, scope: &str) -> Vec<String> {
    let rows = connection.rows::<(String, Option<String>)>(&format!("SHOW {scope} VARIABLES"));
    rows.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn every_variable_of_the_server_is_classified() {
    let cluster = Lease::shared("");
    let mut app = cluster.direct();
    let (globals, mut names) =
        (list_variables(&mut app, "GLOBAL"), list_variables(&mut app, "SESSION"));
    names.extend(globals.iter().cloned());
    assert!(globals.len() > 500);
    let is_unclassified =
        |name: &&String| matches!(classify_variable(name), VariableClass::Unclassified { .. });
    let unclassified: Vec<_> = names.iter().filter(is_unclassified).collect();
    assert!(unclassified.is_empty(), "add {unclassified:?} to src/sql/variables/names.rs");

    for name in globals.iter().filter(|&name| name != "gtid_owned") {
        let has_session_value = app.query_drop(format!("SELECT @@session.{name}")).is_ok();
        let is_local = classify_variable(name) == VariableClass::ServerLocal;
        assert!(!(has_session_value && is_local), "connections copy {name}, so it is not local");
        // Sluice assigns these for accounts that have no administrative privilege.
        if MATCHED.iter().chain(TUNING).any(|carried| carried == name) {
            app.run(&format!("SET SESSION {name} = @@session.{name}"));
        }
    }
}

#[test]
fn only_the_affected_reads_avoid_a_replica_with_other_variables() {
    let setup =
        "CREATE TABLE product (name TEXT, FULLTEXT (name)); INSERT INTO product VALUE ('oak')";
    let (lab, _admin) = start_lab(setup, "");
    let replica = &lab.replicas()[0];
    let long_value = "SELECT COALESCE(LENGTH(REPEAT('x', 2000000 + n)), -1) FROM quiet";
    let search = "SELECT COUNT(*) FROM product WHERE MATCH (name) AGAINST ('oak' IN BOOLEAN MODE)";
    let mut reader = Reader::new(&lab);
    reader.await_replica(search, 1);

    replica.root().run("SET GLOBAL max_allowed_packet = 1048576");
    assert_reported(&lab, "its max_allowed_packet is 1048576 and the primary's is 67108864");
    // Replaces the pooled connections with ones that copy the lower limit.
    reader.client.run("FLUSH PRIVILEGES");
    reader.await_replica(search, 1);
    reader.assert_on("primary", long_value, 2_000_000);
    replica.root().run("SET GLOBAL max_allowed_packet = 67108864");
    reader.await_replica(long_value, 2_000_000);

    replica.root().run("SET GLOBAL init_connect = 'SET timestamp = 86400'");
    wait_for_subjects(&lab, &["init_connect"]);
    reader.assert_on("primary", QUIET, 0);
    replica.root().run("SET GLOBAL init_connect = 'SET @a = 1, time_zone = \"+03:00\"'");
    reader.await_replica("SELECT YEAR(NOW()) > 1970 FROM quiet", 1);
    drop(reader);

    replica.restart_with(&["--innodb-ft-min-token-size=4"], &[]);
    let mut reader = Reader::new(&lab);
    reader.await_replica(long_value, 2_000_000);
    reader.assert_on("primary", search, 1);
    assert_reported(&lab, "its innodb_ft_min_token_size is 4 and the primary's is 3");
}

#[test]
fn a_session_has_the_primarys_statement_timeout_on_a_replica() {
    let digits: Vec<_> = (0..10).map(|digit| format!("({digit})")).collect();
    let setup =
        format!("CREATE TABLE digit (n INT); INSERT INTO digit VALUES {}", digits.join(","));
    let (lab, _admin) = start_lab(&setup, "");
    let (primary, replica) = (lab.primary(), &lab.replicas()[0]);
    let is_mariadb = lab.mysqld().is_mariadb;
    let (variable, short) =
        if is_mariadb { ("max_statement_time", "0.2") } else { ("max_execution_time", "200") };
    let build_join = |table_count: u32| {
        let tables: Vec<_> = (0..table_count).map(|index| format!("digit t{index}")).collect();
        format!("SELECT SUM(RAND() < 2) FROM {}", tables.join(", "))
    };
    replica.root().run(&format!("SET GLOBAL {variable} = {short}"));
    if is_mariadb {
        run_locally(replica, "ALTER USER app WITH MAX_STATEMENT_TIME 0.1");
    }
    lab.connect().run("FLUSH PRIVILEGES");
    let mut reader = Reader::new(&lab);
    reader.await_replica(QUIET, 0);
    reader.await_replica(&build_join(7), 10_000_000);
    reader.client.run(&format!("SET {variable} = 0"));
    reader.await_replica(&build_join(7), 10_000_000);

    replica.root().run(&format!("SET GLOBAL {variable} = 0"));
    if is_mariadb {
        run_locally(replica, "ALTER USER app WITH MAX_STATEMENT_TIME 0");
        run_locally(primary, "ALTER USER app WITH MAX_STATEMENT_TIME 0.2");
    } else {
        primary.root().run(&format!("SET GLOBAL {variable} = {short}"));
    }
    wait_for("new sessions to get the timeout", || {
        reader.client = lab.connect();
        reader.client.one::<f64>(&format!("SELECT @@{variable}")) > 0.0
    });
    reader.await_replica(QUIET, 0);
    let result = reader.client.query::<u64, _>(format!("{} /* endless */", build_join(12)));
    assert!(matches!(result, Err(Error::MySqlError(error)) if [1969, 3024].contains(&error.code)));
    assert!(reader.watch.ran_on("/* endless */").contains(&"replica1"));
}

#[test]
fn a_changed_global_reaches_new_sessions_and_no_open_session() {
    let (lab, _admin) = start_lab("", "");
    let mut root = lab.primary().root();
    let read_variable = |connection: &mut Conn, name: &str| {
        connection.one::<String>(&format!("SELECT CONCAT(@@session.{name}) FROM quiet"))
    };
    lab.replicas()[0].root().run("SET GLOBAL max_error_count = 10");
    let mut open_session = lab.connect();
    for (name, value, is_carried) in [
        ("completion_type", "'CHAIN'", true),
        ("sort_buffer_size", "524288", true),
        ("wait_timeout", "1000", true),
        ("binlog_row_image", "'NOBLOB'", false),
        ("max_seeks_for_key", "1000", false),
        ("max_error_count", "10", false),
    ] {
        let before = read_variable(&mut open_session, name);
        root.run(&format!("SET GLOBAL {name} = {value}"));
        let expected = read_variable(&mut lab.direct(), name);
        assert_ne!(before, expected);
        wait_for(name, || read_variable(&mut lab.connect(), name) == expected);
        let after = read_variable(&mut open_session, name);
        assert_eq!(after, if is_carried { before } else { expected }, "{name}");
    }

    // Neither a commit nor a server-local variable replaces the pooled connections.
    let threads =
        format!("SELECT MAX(id) FROM information_schema.processlist WHERE user = '{}'", APP.user);
    let mut reader = Reader::with(&lab, open_session);
    reader.await_replica(QUIET, 0);
    reader.client.run("UPDATE item SET n = 1");
    let newest_thread: u64 = root.one(&threads);
    root.run("SET GLOBAL table_open_cache = 1000; UPDATE shop.item SET n = 2");
    let polls = reader.watch.counts("Com_revoke")[0];
    wait_for("the monitor to poll", || reader.watch.counts("Com_revoke")[0] > polls + 2);
    reader.client.run("UPDATE item SET n = 3");
    assert!(root.one::<u64>(&threads) <= newest_thread);
}
