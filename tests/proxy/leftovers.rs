//! What one statement leaves for the next, even if others have had the connection in between.

use crate::raw::{Int, TIGHT, compare, play, through};

#[test]
fn last_insert_id_follows_the_session() {
    play(
        "",
        "a: INSERT INTO item (name) VALUES ('a'), ('b')
         a: SELECT LAST_INSERT_ID() => 3
         crowd 2
         a: SELECT LAST_INSERT_ID() => 3
         b: SELECT LAST_INSERT_ID() => 0
         a: INSERT INTO item VALUES (50, 'given')
         crowd 2
         a: SELECT LAST_INSERT_ID(), @@last_insert_id, @@identity => 3,3,3
         a: INSERT INTO item VALUES (50, 'twice') => error 1062
         crowd 2
         a: SELECT name FROM item WHERE id = LAST_INSERT_ID() => a
         a: binary INSERT INTO item (name) VALUES (LAST_INSERT_ID())
         crowd 2
         a: binary SELECT id, name FROM item WHERE id = LAST_INSERT_ID() => 51,3",
    );
}

#[test]
fn last_insert_id_can_be_assigned() {
    play(
        "",
        "a: UPDATE item SET name = LAST_INSERT_ID(77) WHERE id = 1
         crowd 2
         a: SELECT LAST_INSERT_ID() => 77
         a: SELECT LAST_INSERT_ID(n) FROM digit WHERE n = 8 => 8
         crowd 2
         a: SELECT LAST_INSERT_ID() => 8
         a: DO LAST_INSERT_ID(0)
         crowd 2
         a: SELECT LAST_INSERT_ID() => 0
         a: SET last_insert_id = 18446744073709551615
         crowd 1
         a: SELECT LAST_INSERT_ID() => 18446744073709551615",
    );
}

#[test]
fn last_insert_id_passes_into_and_out_of_stored_programs() {
    play(
        "CREATE PROCEDURE add_item() INSERT INTO item (name) VALUES ('p');
         CREATE FUNCTION last_id() RETURNS INT NO SQL RETURN LAST_INSERT_ID();
         CREATE VIEW last_item AS SELECT LAST_INSERT_ID() AS id;
         CREATE TABLE note (n INT);
         CREATE TRIGGER note_id BEFORE INSERT ON note FOR EACH ROW SET NEW.n = LAST_INSERT_ID()",
        "a: CALL add_item()
         crowd 2
         a: SELECT last_id() => 3
         crowd 2
         a: SELECT id FROM last_item => 3
         crowd 2
         a: INSERT INTO note VALUES (0)
         a: SELECT n FROM note => 3
         b: INSERT INTO item (name) VALUES ('x'); INSERT INTO item VALUES (40, 'y'); DO 1
         crowd 1
         b: SELECT LAST_INSERT_ID() => 4",
    );
}

#[test]
fn row_count_follows_the_session() {
    play(
        "",
        "a: UPDATE item SET name = 'x'
         crowd 2
         a: SELECT ROW_COUNT() => 2
         a: SELECT ROW_COUNT() => -1
         a: DELETE FROM item WHERE id = 1
         crowd 2
         a: INSERT INTO item VALUES (7, ROW_COUNT())
         a: SELECT name FROM item WHERE id = 7 => 1
         a: SET NAMES utf8mb4
         a: SELECT ROW_COUNT() AS n => 0
         a: INSERT INTO item VALUES (7, '') => error 1062
         crowd 2
         a: SELECT ROW_COUNT() + 1 => 0
         a: REPLACE INTO item VALUES (7, 'new')
         a: binary SELECT ROW_COUNT() => 2
         a: DELETE FROM item
         a: ping
         a: SELECT ROW_COUNT() => 0",
    );
}

#[test]
fn found_rows_follows_the_session() {
    play(
        "",
        "a: SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < 7 LIMIT 2 => 0;1
         a: SELECT FOUND_ROWS() => 7
         a: SELECT FOUND_ROWS() => 1
         a: SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < 6 LIMIT 1 => 0
         crowd 2
         a: SELECT FOUND_ROWS() => 6
         a: SELECT n FROM digit WHERE n < 4 => 0;1;2;3
         crowd 2
         a: SELECT FOUND_ROWS() => 4
         a: SELECT n FROM digit LIMIT 3, 2 => 3;4
         a: SELECT FOUND_ROWS() => 5
         a: binary SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < 8 LIMIT 1 FOR UPDATE => 0
         crowd 2
         a: binary SELECT FOUND_ROWS() => 8",
    );
}

#[test]
fn found_rows_counts_the_rows_that_an_offset_skipped() {
    play(
        "",
        "a: SELECT n FROM digit LIMIT 3, 2 => 3;4
         crowd 2
         a: SELECT FOUND_ROWS() => 5
         a: SELECT n FROM digit LIMIT 1 OFFSET 6 FOR UPDATE => 6
         crowd 2
         a: SELECT FOUND_ROWS() => 7
         a: binary SELECT n FROM digit LIMIT 2 OFFSET 4 => 4;5
         crowd 2
         a: binary SELECT FOUND_ROWS() => 6",
    );
    compare("", |stage| {
        let mut client = stage.client();
        for limit in ["?, 2", "2 OFFSET ?"] {
            let sql = format!("SELECT n FROM digit LIMIT {limit}");
            assert_eq!(client.query_prepared(&sql, &[Int(6)]).text, "6;7");
            stage.crowd(2);
            client.check("SELECT FOUND_ROWS()", "8");
        }
    });
}

#[test]
fn found_rows_passes_into_stored_programs_and_along_a_batch() {
    play(
        "CREATE PROCEDURE report() SELECT FOUND_ROWS();
         CREATE FUNCTION total() RETURNS INT NO SQL RETURN FOUND_ROWS()",
        "a: SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < 7 LIMIT 1
         crowd 2
         a: CALL report() => 7 / ok 0
         a: SELECT SQL_CALC_FOUND_ROWS a.n FROM digit a, digit b LIMIT 1
         crowd 2
         a: SELECT total() => 100
         a: SELECT n FROM digit WHERE n > 9 => empty
         crowd 2
         a: CALL report() => 0 / ok 0
         a: SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < 6 LIMIT 1
         crowd 2
         a: SET time_zone = '+01:00'; SELECT FOUND_ROWS() => ok 0 / 6",
    );
}

#[test]
fn found_rows_is_set_by_statements_that_send_no_rows() {
    play(
        "",
        "a: INSERT INTO litter (n) SELECT n FROM digit WHERE n < 4
         crowd 2
         a: SELECT FOUND_ROWS() => 4
         a: SELECT n FROM digit WHERE n < 5
         a: UPDATE item SET name = 'x'
         crowd 2
         a: SELECT FOUND_ROWS() => 5 || 2
         a: SELECT n FROM digit
         a: SELECT n INTO @first FROM digit LIMIT 1
         crowd 1
         a: SELECT FOUND_ROWS() => 1",
    );
}

#[test]
fn columns_that_use_row_count_keep_their_names() {
    let long = "CONCAT('The last statement has changed ', ROW_COUNT(), ' rows of the table')";
    compare("", |stage| {
        let mut client = stage.client();
        for (item, value) in [
            ("CASE WHEN ROW_COUNT() > 0 THEN 'some' ELSE 'none' END", "some"),
            ("ROW_COUNT() IS NULL", "0"),
            ("ROW_COUNT() = 2 IS TRUE", "1"),
            ("ROW_COUNT() IS FALSE", "0"),
            (long, "The last statement has changed 2 rows of the table"),
        ] {
            client.run("UPDATE item SET id = id + 10");
            stage.crowd(2);
            let reply = client.query(&format!("SELECT {item}"));
            assert_eq!((&*reply.text, &reply.columns[..]), (value, &[item.to_owned()][..]));
        }
    });
}

#[test]
fn a_column_that_compares_row_count_with_a_string_keeps_its_name() {
    play(
        "",
        "a: UPDATE item SET name = 'x'
         crowd 2
         a: SELECT ROW_COUNT() LIKE '2' => 1",
    );
}

#[test]
fn a_syntax_error_around_row_count_is_only_an_error() {
    through("", TIGHT, |stage| {
        let mut client = stage.client();
        for sql in ["SELECT ROW_COUNT()+@@,.warning_count", "SELECT ROW_COUNT())"] {
            stage.crowd(2);
            client.check(sql, "error 1064");
            client.check("SELECT ROW_COUNT()", "-1");
        }
    });
}

#[test]
fn warnings_follow_the_session() {
    play(
        "",
        "a: INSERT IGNORE INTO item VALUES (1, 'dup'), (3, 'too long')
         a: SHOW WARNINGS
         crowd 2
         b: SHOW WARNINGS => empty
         a: SHOW WARNINGS
         a: SHOW WARNINGS LIMIT 1, 1
         a: SHOW ERRORS => empty
         a: SHOW COUNT(*) WARNINGS => 2
         a: SHOW WARNINGS
         a: SELECT @@warning_count, @@error_count => 2,0
         a: SELECT n FROM digit WHERE n = 1
         a: SHOW WARNINGS => empty",
    );
}

#[test]
fn warnings_of_a_read_come_from_the_server_that_ran_it() {
    play(
        "",
        "a: SELECT CAST('7up' AS SIGNED) FROM digit WHERE n = 1 => 7
         a: SHOW WARNINGS => Warning,1292,Truncated incorrect INTEGER value: '7up'
         a: SELECT CAST('8up' AS SIGNED) FROM digit WHERE n = 1 => 8
         crowd 2
         a: SHOW WARNINGS => Warning,1292,Truncated incorrect INTEGER value: '8up'
         a: SELECT 1
         a: SHOW COUNT(*) WARNINGS => 1 || 0
         a: SET NAMES utf8mb4
         a: SHOW COUNT(*) WARNINGS => 1 || 0",
    );
}

#[test]
fn errors_stay_for_show_errors() {
    play(
        "",
        "a: SELECT nothing FROM digit => error 1054
         crowd 2
         a: SHOW ERRORS
         a: SHOW COUNT(*) ERRORS => 1
         a: SELEC 1 => error 1064
         crowd 2
         a: SHOW WARNINGS
         a: binary SELECT * FROM missing => error 1146
         crowd 2
         a: SHOW ERRORS => Error,1146,Table 'shop.missing' doesn't exist",
    );
}

#[test]
fn get_diagnostics_follows_the_session() {
    play(
        "",
        "a: INSERT IGNORE INTO item VALUES (1, 'dup'), (3, 'new')
         crowd 2
         a: GET DIAGNOSTICS @count = NUMBER, @rows = ROW_COUNT
         a: SELECT @count + 0, @rows + 0 => 1,1
         a: quit
         b: INSERT INTO item VALUES (1, 'dup') => error 1062
         crowd 2
         b: GET DIAGNOSTICS CONDITION 1 @code = MYSQL_ERRNO, @text = MESSAGE_TEXT
         b: SELECT @code = 1062, @text LIKE 'Duplicate entry%' => 1,1
         b: quit
         c: INSERT INTO item VALUES (1, 'dup') => error 1062
         c: GET DIAGNOSTICS CONDITION 1 @state = RETURNED_SQLSTATE
         c: SELECT @state => 23000",
    );
}

#[test]
fn a_new_client_sees_nothing_of_earlier_ones() {
    play(
        "",
        "crowd 2
         a: SHOW WARNINGS => empty
         crowd 2
         b: SELECT @@warning_count, LAST_INSERT_ID() => 0,0
         crowd 2
         c: SHOW COUNT(*) WARNINGS => 0
         crowd 2
         d: DO 1; SHOW WARNINGS; SELECT LAST_INSERT_ID() => ok 0 / empty / 0
         crowd 2
         e: GET DIAGNOSTICS @count = NUMBER
         e: SELECT @count + 0 => 0",
    );
}

#[test]
fn a_batch_never_shows_another_clients_warnings() {
    compare("", |stage| {
        let mut client = stage.client();
        client.run("INSERT IGNORE INTO item VALUES (1, 'dup')");
        stage.crowd(2);
        let shown = client.unrecorded(|client| client.run("SHOW WARNINGS; DO 1"));
        assert!(!shown.contains("litter"), "{shown}");
    });
}

#[test]
fn a_batch_gets_the_sessions_own_counts() {
    play(
        "",
        "a: UPDATE item SET name = 'x'
         crowd 2
         a: SELECT ROW_COUNT(); DO 1 => 2 / ok 0
         a: SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < 6 LIMIT 1
         crowd 2
         a: SELECT FOUND_ROWS(); DO 1 => 6 / ok 0
         a: DELETE FROM item; SELECT ROW_COUNT() => ok 2 / 2
         a: SELECT SQL_CALC_FOUND_ROWS n FROM digit LIMIT 1; SELECT FOUND_ROWS() => 0 / 10",
    );
}

#[test]
fn leftovers_survive_inside_a_transaction() {
    play(
        "",
        "a: INSERT INTO item (name) VALUES ('a')
         crowd 2
         a: BEGIN
         a: SELECT LAST_INSERT_ID() => 3
         a: INSERT INTO item VALUES (1, 'dup') => error 1062
         a: SELECT ROW_COUNT() => -1
         a: INSERT IGNORE INTO item VALUES (1, 'dup'), (9, 'new')
         crowd 1
         a: SHOW COUNT(*) WARNINGS => 1
         a: SELECT SQL_CALC_FOUND_ROWS n FROM digit LIMIT 1
         a: COMMIT
         crowd 2
         a: SELECT FOUND_ROWS(), LAST_INSERT_ID() => 10,3",
    );
}
