//! Commands other than queries, pipelining, and statements that touch files.

use std::fs;

use crate::raw::{Caps, Client, Expect, Int, Login, com, compare, compare_with, play, through};

const GUEST: &str = "CREATE USER guest IDENTIFIED BY 'pw'; GRANT SELECT, FILE ON *.* TO guest";
const GUEST_CONFIG: &str = "[[user]]\nname = 'guest'\npassword = 'pw'\n";

/// Returns the id of a prepared statement.
fn gather_state(client: &mut Client) -> u32 {
    client.run("INSERT INTO item (name) VALUES ('kept')");
    client.run("SET time_zone = '+01:00', @mine = 1, NAMES latin1");
    client.run("CREATE TEMPORARY TABLE scratch (n INT); DO GET_LOCK('job', 0)");
    client.run("BEGIN; DELETE FROM item");
    client.prepare("SELECT 1")
}

fn assert_no_state(client: &mut Client, statement: u32) {
    client.check(
        "SELECT @@time_zone, LAST_INSERT_ID(), IS_FREE_LOCK('job'), COUNT(*) FROM shop.item",
        "SYSTEM,0,1,3",
    );
    client.run("SELECT @@character_set_client, @@collation_connection, DATABASE()");
    client.check("SELECT n FROM shop.scratch", "error 1146");
    client.unrecorded(|client| assert_eq!(client.execute(statement, &[]).text, "error 1243"));
    client.check("SELECT @mine IS NULL", "1");
}

#[test]
fn a_reset_clears_all_state_but_the_schema() {
    compare("", |stage| {
        let mut client = stage.client();
        let statement = gather_state(&mut client);
        assert_eq!(client.command(&[com::RESET]).text, "ok 0");
        stage.crowd(2);
        assert_no_state(&mut client, statement);
    });
}

#[test]
fn a_reset_clears_a_session_that_holds_nothing() {
    play(
        "CREATE DATABASE other",
        "a: INSERT IGNORE INTO item (name) VALUES ('too long')
         a: SET autocommit = 0, sql_mode = 'ANSI'; USE other
         a: reset
         a: SHOW WARNINGS => empty
         a: SELECT LAST_INSERT_ID(), @@autocommit, DATABASE() => 0,1,other
         a: SELECT @@sql_mode = @@global.sql_mode => 1",
    );
}

#[test]
fn a_change_of_user_starts_afresh_as_that_user() {
    compare_with(GUEST, GUEST_CONFIG, |stage| {
        let mut client = stage.client();
        let statement = gather_state(&mut client);
        let guest = Login { collation: 51, ..Login::of("guest", "pw").schema("") };
        assert_eq!(client.change_user(guest).text, "ok 0");
        stage.crowd(2);
        client.check("SELECT CURRENT_USER(), DATABASE()", "guest@%,NULL");
        client.check("DELETE FROM shop.item", "error 1142");
        assert_no_state(&mut client, statement);
        assert_eq!(client.change_user(Login::app()).text, "ok 0");
        client.check("DELETE FROM item", "ok 3");
    });
}

#[test]
fn a_failed_change_of_user_grants_nothing() {
    compare_with(GUEST, GUEST_CONFIG, |stage| {
        let wrong = Login { password: "wrong", ..Login::app() };
        for (login, error) in [(wrong, "error 1045"), (Login::app().schema("absent"), "error 1049")]
        {
            let mut client = stage.client_as(Login::of("guest", "pw"));
            assert_eq!(client.change_user(login).text, error);
            let after = client.unrecorded(|client| client.query("SELECT CURRENT_USER()"));
            if stage.cluster.mysqld().is_mariadb {
                assert_eq!(after.text, "guest@%");
            } else {
                assert!(after.failed(), "{after}");
            }
        }
    });
}

#[test]
fn mariadb_takes_no_change_of_user_after_three_that_failed() {
    compare_with(GUEST, GUEST_CONFIG, |stage| {
        let mut client = stage.client_as(Login::of("guest", "pw"));
        let wrong = Login { password: "wrong", ..Login::app() };
        assert_eq!(client.change_user(wrong).text, "error 1045");
        // MySQL has hung up by now.
        if stage.cluster.mysqld().is_mariadb {
            (0..2).for_each(|_| assert_eq!(client.change_user(wrong).text, "error 1045"));
            assert_eq!(client.change_user(Login::app()).text, "error 1047");
            client.check("SELECT CURRENT_USER()", "guest@%");
        }
    });
}

#[test]
fn a_result_that_a_handler_cuts_short_is_relayed() {
    let setup = "CREATE PROCEDURE cut_short() BEGIN
        DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;
        SELECT n, (SELECT id FROM item WHERE id <= n) FROM digit;
        SELECT 'after';
    END";
    compare(setup, |stage| {
        for eof in [Caps::empty(), Caps::CLIENT_DEPRECATE_EOF] {
            let mut client = stage.client_as(Login::app().with(eof));
            let wanted = "0,NULL;1,1 / after / ok 0";
            let reply = client.query("CALL cut_short()");
            assert_eq!(reply.text, wanted);
            // MySQL ends it in the classic way whatever the client asked for.
            let has_classic = reply.packets.iter().any(|own| matches!(own[..], [0xfe, _, _, _, _]));
            assert_eq!(has_classic, eof.is_empty() || !stage.cluster.mysqld().is_mariadb);
            assert_eq!(client.query_prepared("CALL cut_short()", &[]).text, wanted);
        }
    });
}

#[test]
fn resetting_a_statement_affects_no_rows() {
    compare("", |stage| {
        let mut client = stage.client();
        let id = client.prepare("SELECT 1");
        client.check("DELETE FROM item", "ok 2");
        assert_eq!(client.reset_statement(id).text, "ok 0");
        client.check("SELECT ROW_COUNT()", "0");
    });
}

#[test]
fn init_db_and_field_list_use_the_sessions_schema() {
    compare("CREATE DATABASE other; CREATE TABLE other.item (a INT, b INT DEFAULT 4)", |stage| {
        for eof in [Caps::empty(), Caps::CLIENT_DEPRECATE_EOF] {
            let mut client = stage.client_as(Login::app().with(eof));
            let fields = [&[com::FIELD_LIST][..], b"item\0"].concat();
            let init_db = |name: &str| [&[com::INIT_DB], name.as_bytes()].concat();
            assert_eq!(client.ask(&fields, Expect::Fields).text, "id,name");
            assert_eq!(client.command(&init_db("other")).text, "ok 0");
            assert_eq!(client.command(&init_db("absent")).text, "error 1049");
            assert_eq!(client.command(&init_db("")).text, "error 1046");
            stage.crowd(2);
            assert_eq!(client.ask(&fields, Expect::Fields).text, "a,b");
            let missing = [&[com::FIELD_LIST][..], b"digit\0"].concat();
            assert_eq!(client.ask(&missing, Expect::Fields).text, "error 1146");
        }
    });
}

#[test]
fn rare_commands_are_relayed_or_refused_as_a_server_would() {
    through("", "", |stage| {
        let mut client = stage.client();
        client.send(&[com::STATISTICS]);
        assert!(client.packet().unwrap().starts_with(b"Uptime: "));
        assert_eq!(client.command(&[0x7f]).text, "error 1047");
        assert_eq!(client.command(&[]).text, "error 1047");
        let dump = client.command(&[com::BINLOG_DUMP, 4, 0, 0, 0, 0, 0, 9, 0, 0, 0]);
        assert_eq!(dump.text, "error 1047");
        client.check("", "error 1065");
        client.check("/* nothing */", "ok 0");
        client.await_replica();
    });
}

#[test]
fn pipelined_commands_are_answered_in_order() {
    compare("", |stage| {
        let mut client = stage.client();
        let id = client.prepare("SELECT n FROM digit WHERE n = ?");
        let query = |sql| (client.query_payload(sql), Expect::Results);
        let commands = [
            query("SELECT n FROM digit WHERE n = 1"),
            query("INSERT INTO item (name) VALUES ('new')"),
            (vec![com::PING], Expect::Results),
            query("SELECT name FROM item WHERE id = 3"),
            query("SELECT nothing"),
            (client.execute_payload(id, &[Int(5)], true, false), Expect::BinaryResults),
            query("SET time_zone = '+01:00'"),
            query("SELECT HOUR(FROM_UNIXTIME(n)), LAST_INSERT_ID() FROM digit WHERE n = 0"),
        ];
        let replies = client.pipeline(&commands);
        assert_eq!(replies, ["1", "ok 1", "ok 0", "new", "error 1054", "5", "ok 0", "1,3"]);
    });
}

#[test]
fn load_data_local_takes_the_clients_bytes() {
    // A real file, which Sluice must not read in place of what the client sends.
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "666\n").unwrap();
    let path = file.path().display();
    let load = format!("LOAD DATA LOCAL INFILE '{path}' INTO TABLE loaded");
    compare("CREATE TABLE loaded (n INT)", |stage| {
        let mut client = stage.client_as(Login::app().with(Caps::CLIENT_LOCAL_FILES));
        // Enough packets for the sequence number to wrap, and then an empty file.
        for (sql, packets, expected) in
            [(load.clone(), 300, "ok 30000"), (format!("{load}; SELECT 1"), 0, "ok 0 / 1")]
        {
            client.check(&sql, &format!("file {path}"));
            (0..packets).for_each(|_| client.write("1\n".repeat(100).as_bytes()));
            client.write(&[]);
            assert_eq!(client.finish(), expected);
        }
        client.check("SELECT SUM(n) FROM loaded", "30000");
        stage.client().check(&load, stage.by_flavour("error 4166", "error 3948"));
    });
}

#[test]
fn statements_on_the_servers_files_run_once_on_the_primary() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("digits").display().to_string();
    through(GUEST, GUEST_CONFIG, |stage| {
        let mut client = stage.client_as(Login::of("guest", "pw"));
        client.await_replica();
        let watch = stage.cluster.watch();
        // Whether the server then allows them is up to its secure_file_priv.
        client.query(&format!("SELECT n FROM digit INTO OUTFILE '{path}'"));
        client.query(&format!("SELECT n INTO DUMPFILE '{path}2' FROM digit LIMIT 1"));
        client.query(&format!("SELECT LOAD_FILE('{path}') FROM digit"));
        for word in ["OUTFILE", "DUMPFILE", "LOAD_FILE"] {
            assert_eq!(watch.counts(word), [1, 0, 0], "{word}");
        }
    });
}
