//! State that a pooled connection keeps after a statement, and that no other client may see.

use sluice_lab::{Proxy, Sql};

use crate::raw::{Login, SLUICE, TIGHT, com, play, private, through};

#[test]
fn transaction_mode_that_outlives_its_transaction_stays_with_its_session() {
    play(
        "",
        "a: SET autocommit = 0
         a: START TRANSACTION READ ONLY
         a: SELECT n FROM digit WHERE n = 1
         a: SET autocommit = 1
         crowd 1
         b: UPDATE item SET name = 'b'
         a: UPDATE item SET name = 'a' => error 1792
         a: quit
         c: SET SESSION TRANSACTION READ ONLY
         c: SET autocommit = 0
         c: SELECT n FROM digit WHERE n = 1
         c: SET SESSION TRANSACTION READ WRITE
         c: SET autocommit = 1
         crowd 1
         b: UPDATE item SET name = 'c'
         c: quit
         d: SET SESSION TRANSACTION READ ONLY
         d: SET autocommit = 0
         d: SELECT n FROM digit WHERE n = 1
         d: SET SESSION TRANSACTION READ WRITE; SET autocommit = 1
         crowd 1
         b: UPDATE item SET name = 'd'",
    );
}

#[test]
fn variable_lists_show_the_sessions_insert_id() {
    play(
        "",
        "a: INSERT INTO item (name) VALUES ('a')
         crowd 2
         b: SHOW VARIABLES LIKE 'last_insert_id' => last_insert_id,0
         crowd 2
         b: binary SHOW SESSION VARIABLES WHERE Variable_name = 'identity' => identity,0
         a: SHOW VARIABLES LIKE 'last_insert_id' => last_insert_id,3",
    );
}

#[test]
fn last_gtid_is_the_sessions_own() {
    through("", TIGHT, |stage| {
        let (mut writer, mut reader) = (stage.client(), stage.client());
        writer.run("UPDATE item SET name = 'x'");
        if !stage.cluster.mysqld().is_mariadb {
            return writer.check("SELECT @@last_gtid", "error 1193");
        }
        let gtid: String = stage.cluster.primary().root().one("SELECT @@gtid_binlog_pos");
        for (sql, expected) in [
            ("SELECT @@last_gtid = ''", "1"),
            ("DO 1; SELECT @@session.last_gtid = ''", "ok 0 / 1"),
            ("SHOW VARIABLES LIKE 'last_gtid'", "last_gtid,"),
            (
                "SELECT variable_value = '' FROM information_schema.session_variables \
                 WHERE variable_name = 'last_gtid'",
                "1",
            ),
        ] {
            stage.crowd(2);
            reader.check(sql, expected);
        }
        stage.crowd(2);
        writer.run("UPDATE item SET name = 'y' WHERE id = 99");
        let expected = match sluice_lab::Options::default().binlog_format.as_str() {
            // A statement that changes no row is logged only as a statement.
            "ROW" => gtid,
            _ => stage.cluster.primary().root().one("SELECT @@gtid_binlog_pos"),
        };
        stage.crowd(2);
        writer.check("SELECT @@last_gtid", &expected);
        writer.check("SHOW VARIABLES LIKE 'last_gtid'", &format!("last_gtid,{expected}"));
        stage.crowd(2);
        reader.run("BEGIN");
        reader.check("SHOW VARIABLES WHERE Variable_name = 'last_gtid'", "last_gtid,");
        assert!(reader.run("SHOW VARIABLES").contains(";last_gtid,;last_insert_id,0;"));
        reader.run("COMMIT");
        stage.crowd(2);
        reader.run("PREPARE question FROM 'SELECT LENGTH(@@last_gtid)'");
        reader.check("EXECUTE question", "0");
    });
}

#[test]
fn last_gtid_is_read_from_the_connection_of_an_untracked_commit() {
    through("", TIGHT, |stage| {
        let mut writer = stage.client();
        for _ in 0..1100 {
            writer.run("UPDATE item SET id = id + 2 WHERE name = 'two'");
        }
        let mut root = stage.cluster.primary().root();
        let expected = match stage.cluster.mysqld().is_mariadb {
            true => root.one("SELECT @@gtid_binlog_pos"),
            false => "error 1193".to_owned(),
        };
        writer.check("SELECT @@last_gtid", &expected);
    });
}

#[test]
fn stored_code_gets_the_row_count_of_its_caller() {
    play(
        "CREATE PROCEDURE report() SELECT ROW_COUNT();
         CREATE PROCEDURE diagnose() BEGIN DECLARE n INT; GET DIAGNOSTICS n = ROW_COUNT; SELECT n; END;
         CREATE FUNCTION count_changed() RETURNS INT NO SQL RETURN ROW_COUNT()",
        "a: UPDATE item SET name = 'x'
         b: UPDATE digit SET n = n + 10 WHERE n < 7
         a: CALL report() => 2 / ok 0
         a: UPDATE item SET name = 'y'
         crowd 2
         a: CALL diagnose() => 2 / ok 0
         a: SET max_join_size = 20
         a: UPDATE digit SET n = n + 100
         crowd 2
         a: SELECT count_changed() => 10",
    );
}

#[test]
fn found_rows_is_restored_under_max_join_size() {
    play(
        "CREATE FUNCTION total() RETURNS INT NO SQL RETURN FOUND_ROWS()",
        "a: SELECT SQL_CALC_FOUND_ROWS a.n FROM digit a, digit b LIMIT 1
         a: SET max_join_size = 5
         crowd 2
         a: SELECT total() => 100",
    );
}

#[test]
fn read_waits_for_the_write_lock_of_another_session() {
    play(
        "CREATE VIEW item_names AS SELECT name FROM item",
        "a: SET lock_wait_timeout = 1
         b: LOCK TABLES item_names WRITE, digit READ
         a: SELECT name FROM item WHERE id = 1 => error 1205
         a: SELECT n FROM digit WHERE n = 1 => 1
         b: UNLOCK TABLES
         a: SELECT name FROM item WHERE id = 1 => one",
    );
}

#[test]
fn reset_removes_the_state_of_init_connect() {
    private(0, &["--init-connect=SET @tenant = 5"], "", |stage| {
        let proxy = Proxy::start(SLUICE, stage.cluster, TIGHT);
        for port in [stage.port(), proxy.port()] {
            for first_statement in ["DO 1", "BEGIN", "INSERT INTO item (name) VALUES ('a')"] {
                let mut client = Login::app().connect(port);
                client.command(&[com::RESET]);
                client.run(first_statement);
                client.check("SELECT @tenant IS NULL", "1");
                Login::app().connect(port).check("SELECT @tenant", "5");
            }
            let mut client = Login::app().connect(port);
            assert!(!client.change_user(Login::app()).failed());
            client.check("SELECT @tenant IS NULL", "1");
        }
    });
}

#[test]
fn idle_client_gets_the_servers_timeout_error() {
    through("", "", |stage| {
        let clients = ["DO 1", "SET @pinned = 1"].map(|sql| {
            let mut client = stage.client();
            client.run(sql);
            client.run("SET wait_timeout = 1");
            client
        });
        for mut client in clients {
            let code = client.packet().map(|packet| u16::from_le_bytes([packet[1], packet[2]]));
            assert_eq!(code, stage.by_flavour(None, Some(4031)));
        }
    });
}
