use super::*;

const PLAIN: &str = "Routine MayCommit compound";
const LEAVES: &str = "Routine MayCommit compound leaves(Routine)";

#[track_caller]
fn check_bodies(dialect: Dialect, sql_mode: &str, cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        let catalog = Catalog::build(dialect, &fixture::results(body, sql_mode));
        let (plan, _) = Analyzer::new().plan(b"CALL p(1)", &context(utf8(dialect), &catalog));
        assert_eq!(describe(&plan), *expected, "{body}");
        assert!(plan.recalls.is_empty() && plan.special.is_none(), "{body}");
    }
}

#[test]
fn a_call_does_what_its_body_does() {
    let cases = [
        ("SELECT * FROM t", PLAIN),
        ("COMMIT", PLAIN),
        ("CALL p(1)", PLAIN),
        ("BEGIN SELECT SUM(v) INTO arg FROM t; SET ARG = ROW_COUNT(); END", PLAIN),
        ("BEGIN DECLARE a, sql_mode DECIMAL(3) DEFAULT 0; SET sql_mode = 1, a := 2; END", PLAIN),
        (
            "BEGIN DECLARE done INT; DECLARE c CURSOR FOR SELECT a FROM t; \
             DECLARE CONTINUE HANDLER FOR NOT FOUND SET done = 1; OPEN c; \
             l: LOOP FETCH c INTO arg; IF done THEN LEAVE l; END IF; END LOOP l; CLOSE c; \
             GET DIAGNOSTICS arg = NUMBER; SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'x'; END",
            PLAIN,
        ),
        ("INSERT INTO t VALUES (1)", "Routine +t MayCommit compound Assigns"),
        ("CALL other.p()", "Routine +other.t MayCommit compound"),
        ("IF bump() THEN DELETE FROM t; END IF", "Routine +ctr +t MayCommit compound"),
        ("BEGIN DECLARE a INT DEFAULT bump(); END", "Routine +ctr MayCommit compound"),
        ("BEGIN DECLARE EXIT HANDLER FOR 1062 DELETE FROM t; END", "Routine +t MayCommit compound"),
        ("DROP TABLE t", "Routine Catalog MayCommit compound"),
        ("SELECT @a", LEAVES),
        ("DO GET_LOCK('a', 0)", LEAVES),
        ("SELECT CONNECTION_ID()", LEAVES),
        ("CREATE TEMPORARY TABLE n (a INT)", LEAVES),
        ("SET timestamp = 1", LEAVES),
        ("BEGIN BEGIN DECLARE timestamp INT; END; SET timestamp = 1; END", LEAVES),
        ("SET time_zone = '+01:00'", "Routine MayCommit compound settings leaves(Routine)"),
        ("SET sql_log_bin = 0", "Routine MayCommit compound SetsLogging leaves(Routine)"),
        ("PREPARE q FROM 'DO 1'", "Routine MayCommit compound prepare(q) leaves(Routine)"),
        ("EXECUTE q", "anything"),
        ("BEGIN novel statement; END", "anything"),
        ("BEGIN DO 1;", "anything"),
        ("", "anything"),
    ];
    check_bodies(MYSQL, "", &cases);
    check_bodies(MARIADB, "", &cases);
    check(&[
        ("CALL missing", "anything"),
        ("CALL db.p(@out)", "Routine MayCommit compound leaves(UserVariable)"),
    ]);
}

#[test]
fn a_body_is_read_in_its_own_mode() {
    let writes = "Routine +t MayCommit compound";
    check_bodies(MYSQL, "ANSI_QUOTES", &[("DELETE FROM \"t\"", writes)]);
    check_bodies(MARIADB, "ORACLE", &[("BEGIN other_procedure; END", "anything")]);
}

#[test]
fn strings_whose_escapes_are_undone_hide_nothing() {
    let writes = "Routine +t MayCommit compound";
    check_bodies(
        MYSQL,
        "",
        &[
            (r"BEGIN DO 'a\'; DELETE FROM t; DO 'b\'; END", writes),
            ("BEGIN DO 'can't do'; DELETE FROM t; DO 'won't do'; END", writes),
            ("DO CONCAT('a', '', 'me@example.test', ', ', 'b; c (d)')", PLAIN),
            ("BEGIN DO 'a'; -- it's so\n DO 'b'; END", PLAIN),
            ("BEGIN DO 'O'Hara'; DELETE FROM t; DO 'O'Neil'; END", "anything"),
            ("BEGIN DO '''; DELETE FROM t; DO '''; END", "anything"),
            ("DO CONCAT(''', @a, ''')", "anything"),
            ("DO CONCAT(''', bump(), ''')", "anything"),
            ("BEGIN DO 'a' #1', @a\n; END", "anything"),
        ],
    );
    check_bodies(MARIADB, "", &[("DO CONCAT('it''s', '; a', ' @b')", PLAIN)]);
}

#[test]
fn dynamic_and_compound_statements_may_do_anything() {
    check_in(
        utf8(MARIADB),
        &[
            ("EXECUTE IMMEDIATE 'DO 1'", "anything"),
            ("BEGIN NOT ATOMIC DO 1; END", "anything"),
            ("IF 1 THEN DO 1; END IF", "anything"),
            ("l: LOOP DO 1; END LOOP", "anything"),
        ],
    );
    check_in(Mode::new(MARIADB, "utf8mb4", "ORACLE"), &[("BEGIN p; END", "anything")]);
}

#[test]
fn row_count_is_the_callers_until_the_program_has_run_a_statement() {
    for (body, is_callers) in [
        ("SELECT ROW_COUNT()", true),
        ("BEGIN DECLARE n INT; SET n = 1; GET DIAGNOSTICS n = ROW_COUNT; END", true),
        ("BEGIN IF arg THEN DELETE FROM t; END IF; SELECT ROW_COUNT(); END", true),
        ("IF arg THEN DELETE FROM t; ELSE SELECT ROW_COUNT(); END IF", true),
        ("BEGIN DECLARE EXIT HANDLER FOR 1062 ROLLBACK; SELECT ROW_COUNT(); END", true),
        ("BEGIN DELETE FROM t; IF ROW_COUNT() = 0 THEN DO 1; END IF; END", false),
        ("BEGIN IF arg THEN DO 1; ELSE BEGIN DO 2; END; END IF; SELECT ROW_COUNT(); END", false),
        ("BEGIN DECLARE EXIT HANDLER FOR 1062 BEGIN SELECT ROW_COUNT(); END; DO 1; END", false),
        ("IF arg THEN DELETE FROM t; SET arg = ROW_COUNT(); END IF", false),
    ] {
        let catalog = Catalog::build(MYSQL, &fixture::results(body, ""));
        let (plan, _) = Analyzer::new().plan(b"CALL p(1)", &context(utf8(MYSQL), &catalog));
        assert_eq!(
            [plan.hides_row_count, catalog.reads_caller_row_count],
            [is_callers; 2],
            "{body}"
        );
    }
    assert!(!plan("DELETE FROM t; SELECT ROW_COUNT()").hides_row_count);
    assert!(plan("GET DIAGNOSTICS @n = NUMBER; SELECT ROW_COUNT()").hides_row_count);
}

#[test]
fn call_runs_the_defaults_of_parameters() {
    for (parameter_list, expected) in [
        ("a INT DEFAULT bump()", "Routine +ctr MayCommit compound"),
        (
            r"a VARCHAR(9) DEFAULT 'it\'s', b INT DEFAULT (SELECT db.bump())",
            "Routine +ctr MayCommit compound",
        ),
        ("a INT DEFAULT @tenant", LEAVES),
        ("IN a DECIMAL(5, 2) DEFAULT 1.5, OUT b ENUM('x', 'y')", PLAIN),
    ] {
        let mut results = fixture::results("DO 1", "");
        results[5].push(fixture::row(&["db", "p", "PROCEDURE", "", parameter_list]));
        let catalog = Catalog::build(MARIADB, &results);
        let (plan, _) = Analyzer::new().plan(b"CALL p()", &context(utf8(MARIADB), &catalog));
        assert_eq!(describe(&plan), expected, "{parameter_list}");
    }
}
