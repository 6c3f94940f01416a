use super::*;

#[test]
fn a_batch_is_the_union_of_what_it_may_acquire() {
    check(&[
        ("SELECT ';' FROM t;; -- done", "replica t"),
        ("SELECT 1; SELECT 2", "Batch MayCommit compound"),
        ("SELECT 1; DELETE FROM t; UPDATE u SET a = 1;", "Batch +t +u MayCommit compound"),
        ("COMMIT; INSERT INTO t VALUES (1); DO 1", "Batch +t MayCommit compound Assigns"),
        ("SET NAMES utf8mb4; SET time_zone = '+04:00'", "Batch MayCommit compound settings"),
        ("SET autocommit = 0; DO 'it\\'s'", "Batch MayCommit compound settings"),
        ("CALL p(@a); SELECT @a", "Batch MayCommit compound leaves(UserVariable)"),
        ("USE other; DELETE FROM t", "Batch +other.t MayCommit compound settings"),
        ("LOCK TABLES t READ; UNLOCK TABLES", "Batch MayCommit compound LockTables"),
        (
            "CREATE TEMPORARY TABLE n (a INT); DROP TEMPORARY TABLE n",
            "Batch MayCommit compound create(n)",
        ),
        ("PREPARE q FROM 'DO 1'; DROP PREPARE q", "Batch MayCommit compound prepare(q)"),
        ("DELETE FROM t; SELECT 'open", "Batch +t MayCommit compound"),
        ("DO 1; EXECUTE q", "anything"),
    ]);
    assert_eq!(plan("SHOW WARNINGS; KILL 1").special, None);
}

#[test]
fn what_follows_a_change_of_meaning_is_unknown() {
    check(&[
        ("SET sql_mode = ''; SELECT 'x'", "Batch MayCommit compound settings"),
        ("SET sql_mode = ''; SELECT 'x\\''", "anything"),
        ("SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT 'x\\'; DO bump() -- '", "anything"),
        ("SET sql_mode = 'ANSI_QUOTES'; DO \"bump\"()", "anything"),
        ("SET NAMES gbk; SELECT 'é'", "anything"),
        ("CREATE TABLE a (a INT); CREATE TABLE b (a INT)", "Batch Catalog MayCommit compound"),
        ("CREATE TRIGGER n BEFORE DELETE ON t FOR EACH ROW SET @a = 1; DELETE FROM t", "anything"),
    ]);
    check_in(utf8(MARIADB), &[("SET sql_mode = 'oracle'; SELECT s.nextval", "anything")]);
}
