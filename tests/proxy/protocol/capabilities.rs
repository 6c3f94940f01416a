//! What a client asks for in the handshake follows that client, and not the pool.

use crate::raw::{Caps, Expect, Int, Login, Status, com, compare, through};

#[test]
fn the_greeting_is_the_primarys_without_what_sluice_lacks() {
    through("", "", |stage| {
        let (client, direct) =
            (stage.client(), Login::app().connect(stage.cluster.primary().port()));
        assert_eq!(client.version, direct.version);
        assert_eq!(client.offered - direct.offered - Caps::CLIENT_SSL, Caps::empty());
        let lacking = Caps::CLIENT_COMPRESS
            | Caps::CLIENT_ZSTD_COMPRESSION_ALGORITHM
            | Caps::CLIENT_OPTIONAL_RESULTSET_METADATA
            | Caps::MULTI_FACTOR_AUTHENTICATION;
        assert_eq!(client.offered & lacking, Caps::empty());
        let kept = Caps::CLIENT_DEPRECATE_EOF
            | Caps::CLIENT_SESSION_TRACK
            | Caps::CLIENT_QUERY_ATTRIBUTES
            | Caps::CLIENT_LOCAL_FILES;
        assert_eq!(client.offered & kept, direct.offered & kept);
    });
}

#[test]
fn each_client_gets_the_behaviour_it_asked_for() {
    compare("", |stage| {
        let mut plain = stage.client_as(Login::app().without(Caps::CLIENT_MULTI_STATEMENTS));
        let extras =
            Caps::CLIENT_FOUND_ROWS | Caps::CLIENT_IGNORE_SPACE | Caps::CLIENT_DEPRECATE_EOF;
        let mut fancy = stage.client_as(Login::app().with(extras));
        for _ in 0..2 {
            let unchanged = plain.query("UPDATE item SET name = name");
            assert_eq!(unchanged.text, "ok 0");
            assert!(unchanged.message.contains("Rows matched: 2  Changed: 0"), "{unchanged}");
            fancy.check("UPDATE item SET name = name", "ok 2");
            plain.check("SELECT 1; SELECT 2", "error 1064");
            fancy.check("SELECT 1; SELECT 2", "1 / 2");
            assert!(plain.query("SELECT COUNT (*) FROM digit").failed());
            fancy.check("SELECT COUNT (*) FROM digit", "10");
            for client in [&mut plain, &mut fancy] {
                client.check("SELECT n FROM digit WHERE n > 9", "empty");
                client.check("SELECT '', NULL FROM digit WHERE n = 1", ",NULL");
                client.run("SELECT @@sql_mode");
                client.query_prepared("SELECT n FROM digit WHERE n = ?", &[Int(1)]);
                client.run("SELECT CAST('x' AS SIGNED) FROM digit WHERE n = 1");
                client.run("SHOW WARNINGS");
            }
        }
    });
}

#[test]
fn replies_carry_the_sessions_status_flags() {
    compare("", |stage| {
        // The second client gets the first one's replies from memory.
        for _ in 0..2 {
            let mut client = stage.client();
            client.run("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
            stage.crowd(2);
            let flags =
                Status::SERVER_STATUS_NO_BACKSLASH_ESCAPES | Status::SERVER_STATUS_AUTOCOMMIT;
            assert_eq!(client.command(&[com::PING]).status, flags);
            let read = client.query(r"SELECT '\' FROM digit WHERE n = 1");
            assert_eq!((&*read.text, read.status & flags), (r"\", flags));
            for sql in ["SET autocommit = 0", "DELETE FROM item", "ROLLBACK", "SET sql_mode = ''"] {
                client.run(sql);
                client.command(&[com::PING]);
            }
            client.run("START TRANSACTION READ ONLY");
            assert!(client.command(&[com::PING]).status.contains(Status::SERVER_STATUS_IN_TRANS));
            client.run("COMMIT");
        }
    });
}

#[test]
fn session_tracking_reaches_only_those_who_asked() {
    compare("CREATE DATABASE other", |stage| {
        for _ in 0..2 {
            let tracking = Caps::CLIENT_SESSION_TRACK | Caps::CLIENT_DEPRECATE_EOF;
            let mut tracker = stage.client_as(Login::app().with(tracking));
            let mut plain = stage.client();
            for (sql, news) in [("USE other", "other"), ("SET time_zone = '+01:00'", "+01:00")] {
                assert!(tracker.query(sql).message.contains(news), "{sql}");
                assert_eq!(plain.query(sql).message, "");
            }
            stage.crowd(2);
            // Bringing a connection up to date is no news to the client.
            assert_eq!(tracker.query("SELECT n FROM shop.digit WHERE n = 1").message, "");
            assert_eq!(tracker.query("DO 1").message, "");
            tracker.run("SET session_track_state_change = ON");
            stage.crowd(2);
            tracker.run("SELECT LAST_INSERT_ID()");
            let changed = tracker.query("SET div_precision_increment = 2").status;
            assert!(changed.contains(Status::SERVER_SESSION_STATE_CHANGED));
        }
    });
}

#[test]
fn query_attributes_are_not_taken_for_sql() {
    through("", "", |stage| {
        let mut client = stage.client_as(Login::app().with(Caps::CLIENT_QUERY_ATTRIBUTES));
        let has_attributes = client.caps.contains(Caps::CLIENT_QUERY_ATTRIBUTES);
        assert_eq!(has_attributes, stage.by_flavour(false, true));
        // One string, named `tag`, whose value looks like a write.
        let attribute = b"\x01\x01\x00\x01\xfe\x00\x03tag\x10DELETE FROM item";
        let query = [&[com::QUERY][..], attribute, b"SELECT name FROM place"].concat();
        sluice_lab::wait_for("the expected answer", || {
            client.ask(&query, Expect::Results).text == stage.by_flavour("error 1064", "replica")
        });
        client.check("SELECT COUNT(*) FROM item", "2");
    });
}

#[test]
fn set_option_switches_batches_for_one_client() {
    compare("", |stage| {
        let (mut client, mut other) = (stage.client(), stage.client());
        assert!(!client.command(&[com::SET_OPTION, 1, 0]).failed());
        other.check("SELECT 1; SELECT 2", "1 / 2");
        stage.crowd(2);
        client.check("SELECT 1; SELECT 2", "error 1064");
        assert_eq!(client.command(&[com::SET_OPTION, 9, 0]).text, "error 1047");
        client.run("BEGIN");
        assert!(!client.command(&[com::SET_OPTION, 0, 0]).failed());
        client.check("COMMIT; SELECT 2", "ok 0 / 2");
        stage.crowd(2);
        client.check("SELECT 1; SELECT 2", "1 / 2");
    });
}

#[test]
fn a_client_that_insists_on_compression_is_told_so() {
    through("", "", |stage| {
        assert_eq!(Login::app().with(Caps::CLIENT_COMPRESS).outcome(stage.port()), "error 1235");
    });
}

#[test]
fn mariadbs_names_for_types_reach_only_those_who_asked() {
    const EXTENDED_TYPES: u32 = 1 << 3;
    compare("CREATE TABLE doc (body JSON)", |stage| {
        for mariadb_caps in [EXTENDED_TYPES, 0, EXTENDED_TYPES, 0] {
            let mut client = stage.client_as(Login { mariadb_caps, ..Login::app() });
            let sql = "SELECT body FROM doc";
            for reply in [client.query(sql), client.try_prepare(sql)] {
                let is_named = reply.packets[1].windows(4).any(|bytes| bytes == b"json");
                assert_eq!(is_named, stage.by_flavour(mariadb_caps != 0, false));
            }
            client.check("SELECT CAST('1x' AS SIGNED) FROM digit WHERE n = 1", "1");
            client.run("SHOW WARNINGS");
        }
    });
}

#[test]
fn bulk_execution_works_where_the_server_has_it() {
    const BULK: u32 = 1 << 2;
    compare("", |stage| {
        let mut client = stage.client_as(Login { mariadb_caps: BULK, ..Login::app() });
        assert_eq!(client.offered_by_mariadb & BULK, stage.by_flavour(BULK, 0));
        let id = client.prepare("INSERT INTO item (name) VALUES (?)");
        // The flags and types, then each row's indicator and value.
        for rest in [&b"\x80\0\xfe\0\0\x01a\0\x01b"[..], b"\0\0\0\x01c\0\x01d"] {
            let reply =
                client.command(&[&[com::BULK_EXECUTE][..], &id.to_le_bytes(), rest].concat());
            assert_eq!(reply.text, stage.by_flavour("ok 2", "error 1047"));
            stage.crowd(2);
        }
        client.check("SELECT name FROM item WHERE id > 2", stage.by_flavour("a;b;c;d", "empty"));
    });
}
