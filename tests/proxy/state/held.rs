//! What cannot move holds a connection, for as long as it must.

use crate::raw::{Login, Status, TIGHT, com, play, through};

#[test]
fn user_variables_are_private() {
    play(
        "CREATE PROCEDURE remember() SET @kept = 'routine';
         CREATE TRIGGER remember AFTER INSERT ON item FOR EACH ROW SET @kept = 'trigger'",
        "a: SET @kept = 'set'
         crowd 1
         b: SELECT @kept IS NULL => 1
         b: quit
         a: SELECT @kept FROM digit WHERE n = 1 => set
         a: quit
         c: SELECT n INTO @kept FROM digit WHERE n = 4
         crowd 1
         c: SELECT @kept => 4
         c: quit
         d: CALL remember()
         crowd 1
         d: SELECT @kept => routine
         d: quit
         e: INSERT INTO item VALUES (3, '')
         crowd 1
         f: SELECT @kept IS NULL => 1
         e: SELECT @kept => trigger",
    );
}

#[test]
fn a_temporary_table_hides_a_real_one_for_its_owner_only() {
    play(
        "CREATE PROCEDURE scratch() CREATE TEMPORARY TABLE made AS SELECT 5 AS n",
        "a: CREATE TEMPORARY TABLE digit AS SELECT 42 AS n
         crowd 1
         a: SELECT n FROM digit => 42
         b: SELECT COUNT(*) FROM digit FOR UPDATE => 10
         a: ALTER TABLE digit RENAME TO renamed
         a: DROP TABLE IF EXISTS shop.absent
         crowd 1
         a: SELECT n FROM renamed => 42
         a: quit
         b: SELECT n FROM renamed => error 1146
         b: CALL scratch()
         crowd 1
         c: SELECT n FROM made => error 1146
         b: SELECT n FROM made => 5",
    );
}

#[test]
fn named_locks_belong_to_their_session() {
    play(
        "",
        "a: SELECT GET_LOCK('job', 0), GET_LOCK('job', 0) => 1,1
         b: SELECT GET_LOCK('job', 0) => 0
         b: SELECT RELEASE_LOCK('job') => 0
         a: SELECT RELEASE_LOCK('job') => 1
         crowd 1
         b: SELECT IS_FREE_LOCK('job') => 0
         a: SELECT RELEASE_LOCK('job') => 1
         crowd 2
         b: SELECT GET_LOCK(CONCAT('j', 'ob'), 0) => 1
         b: quit
         a: SELECT GET_LOCK('job', 30) => 1",
    );
}

#[test]
fn a_lock_name_that_is_too_long_does_not_end_the_transaction() {
    let (long, longer) = ("x".repeat(65), "x".repeat(200));
    let script = format!(
        "a: BEGIN
         a: DELETE FROM item WHERE id = 1
         a: SELECT GET_LOCK('{longer}', 0) AS taken => error 1059 || error 4163
         a: SELECT GET_LOCK('{long}', 0) AS taken => 1 || error 4163
         a: COMMIT
         b: SELECT id FROM item => 2"
    );
    play("", &script);
}

#[test]
fn text_prepare_and_xa_stay_with_their_session() {
    play(
        "",
        "a: PREPARE p FROM 'INSERT INTO item (name) VALUES (''p'')'
         crowd 1
         b: EXECUTE p => error 1243
         a: EXECUTE p => ok 1
         a: DEALLOCATE PREPARE p
         crowd 2
         a: SELECT LAST_INSERT_ID(), COUNT(*) FROM item => 3,3
         a: XA START 'x'
         a: DELETE FROM item => ok 3
         a: XA END 'x'
         crowd 1
         a: XA PREPARE 'x'
         b: SELECT COUNT(*) FROM item => 3
         a: XA COMMIT 'x'
         crowd 2
         b: SELECT COUNT(*) FROM item => 0",
    );
}

#[test]
fn settings_that_cannot_move_still_apply_and_do_not_leak() {
    play(
        "",
        "a: SET timestamp = 1000
         crowd 1
         a: SELECT UNIX_TIMESTAMP() FROM digit WHERE n = 1 => 1000
         a: quit
         b: SELECT UNIX_TIMESTAMP() > 1000 FROM digit WHERE n = 1 FOR UPDATE => 1
         b: SET TRANSACTION READ ONLY
         crowd 1
         b: BEGIN
         b: DELETE FROM item => error 1792
         b: COMMIT
         b: SET insert_id = 70
         crowd 1
         b: INSERT INTO item (name) VALUES ('')
         b: SELECT MAX(id) FROM item => 70",
    );
}

#[test]
fn transactions_are_isolated_and_end_as_on_the_server() {
    play(
        "",
        "a: SET autocommit = 0
         a: SAVEPOINT start
         crowd 1
         a: DELETE FROM item
         b: SELECT COUNT(*) FROM item => 2
         a: ROLLBACK TO start
         a: DELETE FROM item WHERE id = 1
         a: SET autocommit = 1
         crowd 2
         b: SELECT COUNT(*) FROM item => 1
         a: BEGIN
         a: COMMIT AND CHAIN
         a: DELETE FROM item
         crowd 1
         a: ROLLBACK
         a: BEGIN
         a: INSERT INTO item VALUES (5, '')
         a: CREATE TABLE item (n INT) => error 1050
         a: DO 1
         crowd 2
         a: ROLLBACK
         b: SELECT id FROM item => 2;5",
    );
}

#[test]
fn a_connection_is_held_only_as_long_as_needed() {
    let states = [
        ("BEGIN", "COMMIT"),
        ("SET autocommit = 0", "SET autocommit = 1"),
        ("CREATE TEMPORARY TABLE t (n INT)", "DROP TEMPORARY TABLE t"),
        ("CREATE TEMPORARY TABLE shop.t (n INT)", "DROP TABLE IF EXISTS t"),
        ("LOCK TABLES shop.place READ", "UNLOCK TABLES"),
        ("FLUSH TABLES WITH READ LOCK", "UNLOCK TABLES"),
        ("SELECT GET_LOCK('job', 0)", "SELECT RELEASE_LOCK('job')"),
        ("DO GET_LOCK('a', 0), GET_LOCK('b', 0)", "DO RELEASE_ALL_LOCKS()"),
        ("PREPARE p FROM 'SELECT 1'", "DROP PREPARE P"),
        ("XA START 'x'", "XA END 'x'; XA ROLLBACK 'x'"),
    ];
    through("", "[pool]\nmax_connections = 1", |stage| {
        let (mut client, mut other) = (stage.client(), stage.client());
        for (gain, lose) in states {
            client.run(gain);
            assert_eq!(client.place(), "primary", "after {gain}");
            client.run(lose);
            other.check("SELECT n FROM digit WHERE n = 1 FOR UPDATE", "1");
            client.await_replica();
        }
    });
}

#[test]
fn begin_ends_lock_tables_and_an_unknown_function_holds_nothing() {
    through("", "[pool]\nmax_connections = 1", |stage| {
        let (mut client, mut other) = (stage.client(), stage.client());
        for sql in ["LOCK TABLES shop.place READ", "BEGIN", "COMMIT"] {
            client.run(sql);
        }
        other.check("DELETE FROM item WHERE id = 1", "ok 1");
        client.await_replica();
        client.check("SELECT missing(1)", "error 1305");
        other.check("DELETE FROM item WHERE id = 2", "ok 1");
        client.await_replica();
    });
}

#[test]
fn a_global_read_lock_and_admin_statements_stay_on_the_primary() {
    let setup = "CREATE USER boss IDENTIFIED BY 'pw'; GRANT ALL ON *.* TO boss";
    through(setup, &format!("{TIGHT}[[user]]\nname = 'boss'\npassword = 'pw'"), |stage| {
        let mut boss = stage.client_as(Login::of("boss", "pw"));
        let mut other = stage.client();
        let watch = stage.cluster.watch();
        boss.run("FLUSH TABLES WITH READ LOCK");
        other.run("SET lock_wait_timeout = 1");
        other.check("DELETE FROM item", "error 1205");
        boss.run("UNLOCK TABLES");
        other.check("DELETE FROM item", "ok 2");
        let statements = [
            "SET GLOBAL max_connect_errors = @@global.max_connect_errors",
            "SHOW BINARY LOGS",
            "CHECK TABLE digit",
            "SHOW GLOBAL VARIABLES LIKE 'server_id'",
        ];
        for sql in statements {
            boss.await_replica();
            boss.run(sql);
            assert_eq!(watch.counts(sql), [1, 0, 0], "{sql}");
        }
        boss.check("SHOW REPLICA STATUS", "empty");
        assert_eq!(watch.ran_on("WITH READ LOCK"), ["primary"]);
    });
}

#[test]
fn a_lock_timeout_keeps_the_transaction_and_a_deadlock_ends_it() {
    through("", TIGHT, |stage| {
        let (mut heavy, mut light, mut third) = (stage.client(), stage.client(), stage.client());
        let is_in_transaction = |status: Status| status.contains(Status::SERVER_STATUS_IN_TRANS);
        // The server rolls back the transaction that has done less.
        heavy.run(
            "BEGIN; INSERT INTO litter (n) SELECT n FROM digit; DELETE FROM item WHERE id = 1",
        );
        light.run("SET innodb_lock_wait_timeout = 1");
        light.run("BEGIN");
        light.run("UPDATE item SET name = 'light' WHERE id = 2");
        light.check("DELETE FROM item WHERE id = 1", "error 1205");
        assert!(is_in_transaction(light.command(&[com::PING]).status));
        light.check("SELECT name FROM item WHERE id = 2", "light");

        heavy.start("UPDATE item SET name = 'heavy' WHERE id = 2");
        stage.await_running("UPDATE item SET name = 'heavy'");
        light.check("DELETE FROM item WHERE id = 1", "error 1213");
        assert_eq!(heavy.finish(), "ok 1");
        third.check("SELECT name FROM place FOR UPDATE", "primary");
        assert!(!is_in_transaction(light.command(&[com::PING]).status));
        light.await_replica();
    });
}
