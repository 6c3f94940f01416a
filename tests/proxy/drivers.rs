//! What drivers and frameworks send as they connect, and around their transactions.

use sluice_lab::{Proxy, Sql, wait_for};

use crate::raw::{Caps, Client, Int, Login, SLUICE, Stage, com, compare, private, through};

/// Fills in the variables that the two flavours name differently.
fn spell(stage: &Stage, sql: &str) -> String {
    let prefix = stage.by_flavour("tx", "transaction");
    sql.replace("$ISOLATION", &format!("{prefix}_isolation"))
        .replace("$READ_ONLY", &format!("{prefix}_read_only"))
        .replace("$CACHE", stage.by_flavour("@@query_cache_size, @@query_cache_type,", ""))
}

fn open(stage: &Stage, caps: Caps, opening: &[&str]) -> Client {
    let mut client = stage.client_as(Login::app().with(caps));
    for sql in opening {
        let reply = match sql.strip_prefix("binary ") {
            Some(sql) => client.query_prepared(sql, &[]),
            None => client.query(&spell(stage, sql)),
        };
        assert!(!reply.failed(), "{sql}: {reply}");
    }
    client
}

/// The opening gets the primary's replies, leaves reads free to move, and is free the second time.
fn assert_harmless(caps: Caps, opening: &[&str]) {
    compare("", |stage| {
        for _ in 0..2 {
            let mut client = open(stage, caps, opening);
            client.run("SHOW WARNINGS");
            client.run("SELECT @@sql_mode, @@autocommit, @@character_set_results, @@wait_timeout");
        }
    });
    through("", "threads = 1", |stage| {
        open(stage, caps, opening).await_replica();
        let watch = stage.cluster.watch();
        // A change that the monitor notices empties the memory, so one quiet opening is enough.
        let mut attempts = Vec::new();
        let is_free = (0..5).any(|_| {
            let before = watch.statements();
            let client = open(stage, caps, opening);
            client.quit();
            let sent = watch.statements().into_iter().zip(before);
            let mut sent: Vec<_> =
                sent.flat_map(|(mut all, old)| all.split_off(old.len())).collect();
            let is_part = |sql: &str| {
                opening.iter().any(|own| spell(stage, own).trim_start_matches("binary ") == sql)
            };
            sent.retain(|sql| is_part(sql));
            attempts.push(sent);
            attempts.last().unwrap().is_empty()
        });
        assert!(is_free, "these reached a server: {attempts:#?}");
        // Nor does the login, or anything that Sluice might send in their place.
        stage.cluster.primary().pause();
        let mut client = open(stage, caps, opening);
        stage.cluster.primary().resume();
        client.await_replica();
    });
}

#[test]
fn django() {
    assert_harmless(
        Caps::CLIENT_FOUND_ROWS,
        &[
            "SET NAMES utf8mb4",
            "set autocommit=0",
            "set autocommit=1",
            "\n SELECT VERSION(),\n @@sql_mode, @@default_storage_engine, @@sql_auto_is_null, \
             @@lower_case_table_names, CONVERT_TZ('2001-01-01 01:00:00', 'UTC', 'UTC') IS NOT NULL",
            "SET SQL_AUTO_IS_NULL = 0",
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        ],
    );
}

#[test]
fn django_with_both_settings_in_one_query() {
    let both = "SET SQL_AUTO_IS_NULL = 0; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
    through("", "", |stage| open(stage, Caps::CLIENT_FOUND_ROWS, &[both]).await_replica());
}

#[test]
fn django_finds_time_zones_that_are_loaded_later() {
    let probe = "SELECT VERSION() IS NULL, CONVERT_TZ('2001-01-01', 'Zone', 'Zone') IS NOT NULL";
    private(1, &[], "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, "");
        let connect = || Login::app().connect(proxy.port());
        connect().await_replica();
        connect().check(probe, "0,0");
        stage.cluster.primary().root().run(
            "INSERT INTO mysql.time_zone VALUES (9000, 'N');
             INSERT INTO mysql.time_zone_transition_type VALUES (9000, 0, 0, 0, 'UTC');
             INSERT INTO mysql.time_zone_name VALUES ('Zone', 9000)",
        );
        wait_for("a new client to find the zone", || connect().run(probe) == "0,1");
    });
}

#[test]
fn mysqldumps_versioned_comment_is_offloaded() {
    through("", "", |stage| {
        let (mut client, read) = (stage.client(), "SELECT /*!40001 SQL_NO_CACHE */ * FROM `place`");
        wait_for("a replica", || client.run(read) == "replica");
    });
}

#[test]
fn rails() {
    assert_harmless(
        Caps::CLIENT_FOUND_ROWS | Caps::CLIENT_SESSION_TRACK,
        &["SET NAMES utf8mb4 COLLATE utf8mb4_unicode_ci,  @@SESSION.sql_mode = \
           CONCAT(CONCAT(@@sql_mode, ',STRICT_ALL_TABLES'), ',NO_AUTO_VALUE_ON_ZERO'),  \
           @@SESSION.sql_auto_is_null = 0, @@SESSION.wait_timeout = 2147483"],
    );
}

#[test]
fn laravel() {
    assert_harmless(
        Caps::empty(),
        &[
            "use `shop`;",
            "SET NAMES 'utf8mb4' COLLATE 'utf8mb4_unicode_ci', time_zone='+00:00', SESSION \
             sql_mode='ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,\
             ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION';",
        ],
    );
}

#[test]
fn laravel_reads_are_offloaded_after_prepared_settings() {
    through("", "", |stage| {
        let opening = ["binary set names 'utf8mb4'", "binary set session sql_mode='ANSI_QUOTES'"];
        let mut client = open(stage, Caps::empty(), &opening);
        let read = r#"select "name" from "place" where ? limit 1"#;
        wait_for("a replica", || client.query_prepared(read, &[Int(1)]).text == "replica");
    });
}

const SQLALCHEMY: [&str; 8] = [
    "SET NAMES utf8mb4",
    "SET AUTOCOMMIT = 0",
    "SELECT VERSION()",
    "SELECT DATABASE()",
    "SELECT @@$ISOLATION",
    "SELECT @@sql_mode",
    "SELECT @@lower_case_table_names",
    "ROLLBACK",
];

#[test]
fn sqlalchemy_in_autocommit_mode() {
    assert_harmless(Caps::CLIENT_FOUND_ROWS, &[&SQLALCHEMY[..], &["SET AUTOCOMMIT = 1"]].concat());
}

#[test]
fn sqlalchemy_by_default_reads_from_the_primary_and_the_log_says_why() {
    through("", "[pool]\nmax_connections = 1", |stage| {
        let mut clients = [(); 3].map(|()| open(stage, Caps::empty(), &SQLALCHEMY));
        for client in &mut clients {
            assert_eq!(client.place(), "primary");
            // This is what lets the next client have the only connection.
            client.run("ROLLBACK");
        }
        assert!(stage.proxy.unwrap().log().contains("autocommit_off"));
    });
}

#[test]
fn connector_j() {
    assert_harmless(
        Caps::CLIENT_FOUND_ROWS | Caps::CLIENT_DEPRECATE_EOF | Caps::CLIENT_QUERY_ATTRIBUTES,
        &[
            "/* mysql-connector-j-8.4.0 (Revision: 1c3f5c1) */SELECT  \
             @@session.auto_increment_increment AS auto_increment_increment, \
             @@character_set_client AS character_set_client, \
             @@character_set_connection AS character_set_connection, \
             @@character_set_results AS character_set_results, \
             @@character_set_server AS character_set_server, @@collation_server AS collation_server, \
             @@collation_connection AS collation_connection, @@init_connect AS init_connect, \
             @@interactive_timeout AS interactive_timeout, @@license AS license, \
             @@lower_case_table_names AS lower_case_table_names, \
             @@max_allowed_packet AS max_allowed_packet, @@net_write_timeout AS net_write_timeout, \
             @@performance_schema AS performance_schema, $CACHE @@sql_mode AS sql_mode, \
             @@system_time_zone AS system_time_zone, @@time_zone AS time_zone, \
             @@$ISOLATION AS transaction_isolation, @@wait_timeout AS wait_timeout",
            "SET NAMES utf8mb4",
            "SET character_set_results = NULL",
            "SET autocommit=1",
            "SELECT @@session.$READ_ONLY",
        ],
    );
}

#[test]
fn mariadb_jdbc() {
    assert_harmless(
        Caps::CLIENT_FOUND_ROWS | Caps::CLIENT_DEPRECATE_EOF | Caps::CLIENT_SESSION_TRACK,
        &[
            "set sql_mode=CONCAT(@@sql_mode,',STRICT_TRANS_TABLES'),session_track_system_variables = \
             CONCAT(@@global.session_track_system_variables,',$ISOLATION'),autocommit=1,NAMES utf8mb4",
            "SELECT @@max_allowed_packet, @@wait_timeout",
        ],
    );
}

#[test]
fn spring_transactions_leave_the_session_free() {
    let read_only = [
        "set session transaction read only",
        "SET autocommit=0",
        "select i1_0.id,i1_0.name from item i1_0 where i1_0.id=1",
        "commit",
        "SET autocommit=1",
        "set session transaction read write",
        "SELECT @@session.$READ_ONLY",
    ];
    compare("", |stage| {
        let mut client = open(stage, Caps::empty(), &[read_only, read_only].concat());
        client.check("DELETE FROM item WHERE id = 2", "ok 1");
        client.run(read_only[0]);
        stage.crowd(2);
        client.check("DELETE FROM item", "error 1792");
    });
    let settings: Vec<_> =
        read_only.into_iter().filter(|sql| !sql.contains("item") && *sql != "commit").collect();
    assert_harmless(Caps::empty(), &settings);
    through("", "", |stage| open(stage, Caps::empty(), &read_only).await_replica());
}

#[test]
fn django_atomic_blocks_need_no_begin() {
    compare("", |stage| {
        let (mut client, mut other) = (stage.client(), stage.client());
        for (ending, left) in [("rollback", "2"), ("commit", "1")] {
            client.run("set autocommit=0");
            client.run("DELETE FROM item WHERE id = 1");
            client.run("SAVEPOINT `s1_x1`");
            client.run("DELETE FROM item");
            client.run("ROLLBACK TO SAVEPOINT `s1_x1`");
            client.check("SELECT COUNT(*) FROM item", "1");
            other.check("SELECT COUNT(*) FROM item", "2");
            client.run(ending);
            client.run("set autocommit=1");
            assert_eq!(client.command(&[com::PING]).text, "ok 0");
            stage.crowd(2);
            other.check("SELECT COUNT(*) FROM item", left);
        }
    });
}
