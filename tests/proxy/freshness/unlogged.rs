//! Writes that the replicas would miss, or would apply with another result.

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::mysql::{Conn, Error};
use sluice_lab::{APP, Lab, Lease, MONITOR, Options, Proxy, Sql};

use super::BUMP;
use crate::support::*;

const ITEM_RULE: &str = "[[rule]]\ntable = \"shop.item\"\nread = \"primary\"";
const RANDOMIZE: &str = "SET n = 1 + CRC32(UUID()) % 1000000";

#[track_caller]
fn assert_rejected(client: &mut Conn, sql: &str, expected_rule: &str) {
    let Err(Error::MySqlError(error)) = client.query_drop(sql) else {
        panic!("{sql} was not rejected");
    };
    assert!(error.code == 1105 && error.message.ends_with(expected_rule), "{sql}: {error}");
}

#[test]
fn write_that_replicas_would_miss_is_rejected_with_the_rule_to_add() {
    let setup = format!(
        "{ADD_ADMIN} CREATE PROCEDURE bump_unlogged() \
         BEGIN SET sql_log_bin = 0; {BUMP}; SET sql_log_bin = 1; END"
    );
    let lab = lab(&setup, &format!("{PATIENT}{ALLOW_ADMIN}"));
    let mut reader = Reader::new(&lab);
    reader.await_replica(ITEM, 0);
    let mut settings =
        vec!["SET sql_log_bin = 0", "SET @off = 0; SET @@session.sql_log_bin = @off"];
    let mut single_queries =
        vec![format!("SET sql_log_bin = 0; {BUMP}"), "CALL bump_unlogged()".into()];
    if lab.mysqld().is_mariadb {
        settings.push("SET server_id = 2");
        single_queries.push(format!("SET STATEMENT sql_log_bin = 0 FOR {BUMP}"));
    }
    for setting in settings {
        let mut admin = log_in(&lab.proxy, ADMIN);
        admin.run(setting);
        admin.run(&format!("PREPARE bump FROM '{BUMP}'"));
        for sql in [BUMP, "EXECUTE bump", "TRUNCATE item", "DROP TABLE item"] {
            assert_rejected(&mut admin, sql, ITEM_RULE);
        }
        assert!(admin.exec_drop(BUMP, ()).unwrap_err().to_string().contains(ITEM_RULE));
        assert_rejected(&mut admin, "CREATE USER stray", "table = \"*\"\nread = \"primary\"");
        admin.run("CREATE TEMPORARY TABLE scratch (n INT)");
        admin.run("INSERT INTO scratch SELECT n FROM item");
        admin.run("DROP TABLE scratch");
    }
    for sql in &single_queries {
        assert_rejected(&mut log_in(&lab.proxy, ADMIN), sql, ITEM_RULE);
    }
    let mut admin = log_in(&lab.proxy, ADMIN);
    for sql in ["SET sql_log_bin = 0", "SET sql_log_bin = 1", BUMP] {
        admin.run(sql);
    }
    reader.await_replica(ITEM, 1);
}

#[test]
fn unlogged_write_to_primary_only_tables_leaves_other_tables_offloaded() {
    let rules = format!("{ITEM_RULE}\n[[rule]]\ntable = 'scratch.*'\nread = 'primary'\n");
    let lab = lab(ADD_ADMIN, &format!("{PATIENT}{ALLOW_ADMIN}{rules}"));
    let mut admin = log_in(&lab.proxy, ADMIN);
    for sql in [
        "SET sql_log_bin = 0",
        BUMP,
        "CREATE DATABASE scratch",
        "DROP TABLE IF EXISTS scratch.imported",
        "CREATE TABLE scratch.imported (n INT)",
        "LOCK TABLES scratch.imported WRITE",
        "INSERT INTO scratch.imported VALUES (1)",
        "UNLOCK TABLES",
        "DROP DATABASE scratch",
    ] {
        admin.run(sql);
    }
    let mut reader = Reader::new(&lab);
    reader.await_fresh_replicas();
    reader.assert_on("primary", &hinted("using=replica1 consistency=eventual", ITEM), 1);
}

#[test]
fn dynamic_sql_that_disables_logging_unseen_makes_every_table_primary_only() {
    let lab = lab(ADD_ADMIN, &format!("{PATIENT}{ALLOW_ADMIN}"));
    let mut reader = Reader::new(&lab);
    reader.await_replica(ITEM, 0);
    let mut admin = log_in(&lab.proxy, ADMIN);
    admin.run(&format!(
        "SET @q = CONCAT('SET sql_log', '_bin = 0'); PREPARE q FROM @q; EXECUTE q; {BUMP}"
    ));
    await_logged(&lab.proxy, &["WARN", "kept out of the binary log"]);
    reader.assert_stays_on("primary", ITEM, 1);
    assert_rejected(&mut admin, BUMP, ITEM_RULE);
}

#[test]
fn write_is_rejected_if_init_connect_has_disabled_logging() {
    let cluster = Lease::private(&Options { replicas: 1, ..Options::default() }, &tables("item"));
    let privilege =
        if cluster.mysqld().is_mariadb { "BINLOG ADMIN" } else { "SESSION_VARIABLES_ADMIN" };
    // `init_connect` fails for an account without the privilege.
    cluster.primary().root().run(&format!(
        "GRANT {privilege} ON *.* TO {}, {}; SET GLOBAL init_connect = 'SET sql_log_bin = 0'",
        APP.user, MONITOR.user
    ));
    let proxy = Proxy::start(SLUICE, &cluster, PATIENT);
    assert_rejected(&mut log_in(&proxy, APP), BUMP, ITEM_RULE);
}

#[test]
fn denied_attempt_to_disable_logging_changes_nothing() {
    let lab = lab("", PATIENT);
    let mut reader = Reader::new(&lab);
    let error = reader.client.query_drop("SET sql_log_bin = 0").unwrap_err();
    assert!(error.to_string().contains("1227"), "{error}");
    reader.client.run(BUMP);
    Reader::new(&lab).await_replica(ITEM, 1);
}

#[test]
fn write_that_is_unsafe_for_statement_logging_makes_its_table_primary_only() {
    let unsafe_writes: [(&str, &[&str]); 8] = [
        ("plain", &["UPDATE plain $"]),
        ("committed", &["BEGIN", "UPDATE committed $", "COMMIT"]),
        ("no_notes", &["SET sql_notes = 0", "UPDATE no_notes $"]),
        ("no_list", &["SET max_error_count = 0", "UPDATE no_list $"]),
        ("batched", &["UPDATE batched $; SELECT n FROM batched"]),
        ("called", &["CALL randomize()"]),
        ("copied", &["UPDATE copied SET n = (SELECT n FROM plain)"]),
        (
            "staged",
            &[
                "CREATE TEMPORARY TABLE staging AS SELECT 0 AS n",
                "UPDATE staging $",
                "UPDATE staged SET n = (SELECT n FROM staging)",
            ],
        ),
    ];
    let setup = tables("item quiet plain committed no_notes no_list batched called copied staged")
        + ADD_ADMIN
        + &format!("CREATE PROCEDURE randomize() BEGIN UPDATE called {RANDOMIZE}; DO 1; END");
    let options = Options { replicas: 1, binlog_format: "STATEMENT".into(), ..Options::default() };
    let lab = Lab::private(SLUICE, &options, &setup, &format!("{PATIENT}{ALLOW_ADMIN}"));
    let mut reader = Reader::new(&lab);
    reader.await_replica(ITEM, 0);
    for (table, statements) in unsafe_writes {
        // On MySQL, setting `max_error_count` needs a privilege.
        let mut writer = if table == "no_list" { log_in(&lab.proxy, ADMIN) } else { lab.connect() };
        statements.iter().for_each(|sql| writer.run(&sql.replace('$', RANDOMIZE)));
    }
    // Neither another warning nor a construct that the server finds safe has that effect.
    reader.client.run("INSERT IGNORE INTO item VALUES (1, 5)");
    assert_eq!(reader.client.one::<(String, u16, String)>("SHOW WARNINGS").1, 1062);
    reader.client.run("INSERT INTO item SELECT 2, 1 FROM DUAL WHERE FALSE");
    reader.client.run(BUMP);
    reader.await_replica(ITEM, 1);
    for (table, _) in unsafe_writes {
        let sql = format!("SELECT n FROM {table}");
        reader.assert_on("primary", &sql, lab.direct().one(&sql));
        await_logged(&lab.proxy, &["WARN", "unsafe for binlog_format", &format!("shop.{table}")]);
    }
    await_logged(&lab.proxy, &["reason=\"diverged\""]);
}

#[test]
fn session_binlog_format_decides_whether_a_write_is_unsafe() {
    let options = Options { replicas: 1, binlog_format: "MIXED".into(), ..Options::default() };
    let (setup, config) = (tables("item quiet") + ADD_ADMIN, format!("{PATIENT}{ALLOW_ADMIN}"));
    let lab = Lab::private(SLUICE, &options, &setup, &config);
    let mut admin = log_in(&lab.proxy, ADMIN);
    admin.run("SET sql_notes = 0");
    admin.run(&format!("UPDATE quiet {RANDOMIZE}"));
    admin.run("SET binlog_format = STATEMENT");
    admin.run(&format!("UPDATE item {RANDOMIZE}"));
    lab.sync();
    let mut reader = Reader::new(&lab);
    reader.await_replica(QUIET, lab.direct().one(QUIET));
    reader.assert_stays_on("primary", ITEM, lab.direct().one(ITEM));
}
