//! Settings move with a session.

use sluice_lab::{Proxy, Sql, wait_for};

use crate::raw::{Login, SLUICE, Status, compare, play, private};

#[test]
fn settings_follow_the_session_and_reach_nobody_else() {
    play(
        "",
        r"a: SET time_zone = '+05:00', sql_mode = 'PIPES_AS_CONCAT', group_concat_max_len = 5
          a: SET SESSION sql_select_limit = 2, lc_time_names = 'de_DE'
          crowd 2
          a: SELECT FROM_UNIXTIME(n), 'a' || n FROM digit WHERE n = 0 => 1970-01-01 05:00:00,a0
          a: SELECT n, MONTHNAME('2020-03-01') FROM digit => 0,März;1,März
          a: SELECT GROUP_CONCAT(n), 1 / 3 FROM digit FOR UPDATE => 0,1,2,0.3333
          b: SELECT n, MONTHNAME('2020-03-01') FROM digit WHERE n < 3 => 0,March;1,March;2,March
          b: SELECT @@time_zone, @@sql_mode = @@global.sql_mode => SYSTEM,1
          a: SET sql_select_limit = DEFAULT, time_zone = CONCAT('+0', 1 + 1, ':00')
          a: SET time_zone = '+03:00', sql_mode = 'nonsense' => error 1231
          crowd 2
          a: SELECT HOUR(FROM_UNIXTIME(0)) FROM digit WHERE n < 3 => 2;2;2
          a: SET time_zone = '+04:00'; SELECT nothing => ok 0 / error 1054
          crowd 2
          a: SELECT HOUR(FROM_UNIXTIME(n)) FROM digit WHERE n = 0 => 4",
    );
}

#[test]
fn character_sets_follow_the_session() {
    compare("INSERT INTO item VALUES (3, 'é')", |stage| {
        let mut latin = stage.client_as(Login { collation: 8, ..Login::app() });
        let mut other = stage.client();
        let read = "SELECT name FROM item WHERE id = 3";
        stage.crowd(2);
        assert!(latin.query(read).packets.contains(&vec![1, 0xe9]));
        other.check(read, "é");
        other.run("SET NAMES utf8mb4 COLLATE utf8mb4_bin");
        latin.run("SET character_set_results = NULL");
        stage.crowd(2);
        latin.check(read, "é");
        other.check("SELECT 'a' = 'A' FROM digit WHERE n = 1", "0");
        latin.run("SET CHARACTER SET cp1251");
        stage.crowd(2);
        latin.check("SELECT @@character_set_client, @@character_set_connection", "cp1251,utf8mb4");
    });
}

#[test]
fn columns_are_described_in_the_sessions_collation() {
    compare("", |stage| {
        let mut client = stage.client_as(Login { collation: 45, ..Login::app() });
        for sql in ["DO 1", "SET NAMES utf8mb4 COLLATE utf8mb4_unicode_ci", "SET NAMES utf8mb4"] {
            client.run(sql);
            stage.crowd(2);
            client.check("SELECT name FROM item", "one;two");
            client.check("SELECT name FROM item FOR UPDATE", "one;two");
        }
    });
}

#[test]
fn the_default_schema_follows_the_session() {
    play(
        "CREATE DATABASE `größe`; CREATE TABLE `größe`.digit (n INT);
         INSERT INTO `größe`.digit VALUES (42)",
        "a: USE `größe`
         crowd 2
         a: SELECT n FROM digit => 42
         b: SELECT MAX(n), DATABASE() FROM digit => 9,shop
         a: USE missing => error 1049
         crowd 2
         a: SELECT n, DATABASE() FROM digit FOR UPDATE => 42,größe
         a: DROP DATABASE `größe`
         crowd 2
         a: SELECT DATABASE() => NULL
         a: SELECT n FROM digit => error 1046",
    );
}

#[test]
fn a_new_client_gets_the_character_set_of_an_altered_schema() {
    play(
        "",
        "a: BEGIN
         b: BEGIN
         b: SELECT @@character_set_database => utf8mb4
         a: COMMIT
         a: ALTER DATABASE shop CHARACTER SET latin1
         b: COMMIT
         c: BEGIN
         c: SELECT @@character_set_database => latin1
         d: SELECT @@character_set_database => latin1",
    );
}

#[test]
fn every_session_gets_the_primarys_defaults() {
    private(1, &[], "", |stage| {
        let (primary, replica) = (stage.cluster.primary(), &stage.cluster.replicas()[0]);
        primary.root().run(
            "SET GLOBAL time_zone = '+02:00', GLOBAL sql_mode = 'PIPES_AS_CONCAT',
                 GLOBAL init_connect = 'SET div_precision_increment = 1'",
        );
        replica.root().run(
            "SET GLOBAL time_zone = '-07:00', GLOBAL sql_mode = '', GLOBAL autocommit = 0,
                 GLOBAL init_connect = 'SET NAMES latin1, div_precision_increment = 7'",
        );
        let proxy = Proxy::start(SLUICE, stage.cluster, "");
        let read = "SELECT name || 'é', HOUR(FROM_UNIXTIME(0)), 1 / 3, LENGTH('é') FROM place";
        let mut early = Login::app().connect(proxy.port());
        early.await_replica();
        early.check(read, "replicaé,2,0.3,2");
        assert!(early.query(read).status.contains(Status::SERVER_STATUS_AUTOCOMMIT));

        primary.root().run("SET GLOBAL time_zone = '+03:00'");
        wait_for("new sessions to get the new default", || {
            Login::app().connect(proxy.port()).run(read) == "replicaé,3,0.3,2"
        });
        early.await_replica();
        early.check(read, "replicaé,2,0.3,2");

        primary.root().run("SET GLOBAL autocommit = 0");
        wait_for("new sessions to start without autocommit", || {
            let mut client = Login::app().connect(proxy.port());
            client.run("SELECT @@autocommit") == "0" && client.place() == "primary"
        });
        early.check("SELECT @@autocommit", "1");
    });
}
