use super::*;

#[test]
fn safe_reads_name_exactly_their_tables() {
    check(&[
        ("SELECT 1", "replica"),
        ("SELECT NOW(), RAND(), UUID() FROM DUAL", "replica"),
        ("select * from T where id = ?;", "replica t"),
        ("SELECT u, ctr AS audit FROM t total", "replica t"),
        ("SELECT db.t.id FROM `db` . `t`, other.t AS o", "replica t other.t"),
        ("SELECT 1 FROM t LEFT JOIN (u, ctr) USING (id), audit", "replica audit ctr t u"),
        ("SELECT 1 FROM t STRAIGHT_JOIN u ON t.a IN (1, 2), ctr", "replica ctr t u"),
        ("SELECT STRAIGHT_JOIN a, b FROM t GROUP BY a, b WITH ROLLUP", "replica t"),
        ("SELECT 1 FROM t USE INDEX FOR ORDER BY (a), u", "replica t u"),
        ("SELECT 1 FROM t FORCE INDEX FOR JOIN (a) JOIN u", "replica t u"),
        ("SELECT 1 FROM { OJ t LEFT JOIN u ON 1 }", "replica t u"),
        ("SELECT (SELECT 1 FROM u) FROM t WHERE EXISTS (SELECT 1 FROM ctr)", "replica ctr t u"),
        ("(SELECT v FROM t) UNION (SELECT v FROM u) ORDER BY v, u", "replica t u"),
        ("SELECT a FROM (SELECT 1) AS d (a), (SELECT 2) e (b)", "replica"),
        ("SELECT EXTRACT(DAY FROM d), TRIM(BOTH 'x' FROM s) FROM t", "replica t"),
        ("SELECT SUM(a) OVER w FROM t WINDOW w AS (ORDER BY a), x AS (w)", "replica t"),
        ("SELECT 1 FROM t, JSON_TABLE(j, '$' COLUMNS (a CHAR(3) PATH '$')) j", "replica t"),
        ("SELECT 1 FROM t WHERE MATCH (a, b) AGAINST ('x' IN BOOLEAN MODE)", "replica t"),
        ("SELECT CAST(a AS DATETIME(6)), CONVERT(a, DECIMAL(6, 2)) FROM t", "replica t"),
        ("SELECT `insert`, get_lock, t.for, 'for update' FROM updates t", "replica updates"),
        ("SELECT REPLACE(a, 1, 2), INSERT(a, 1, 2, 3), TRUNCATE(a, 1) FROM t", "replica t"),
        ("SELECT count (*) FROM t WHERE a = ANY (SELECT 1)", "replica t"),
        ("SELECT * FROM GRÖßE", "replica größe"),
        ("SELECT SQL_CALC_FOUND_ROWS id FROM t LIMIT 1", "replica t found_rows"),
        ("SELECT s FROM sums", "replica sums t v other.t"),
    ]);
    check_in(
        utf8(MYSQL),
        &[
            ("TABLE t ORDER BY a, b", "replica t"),
            ("VALUES ROW(1, 2), ROW(3, (SELECT 1 FROM t))", "replica t"),
            ("SELECT 1 FROM t WHERE a IN (TABLE u)", "replica t u"),
            ("SELECT 1 FROM t, LATERAL (SELECT a FROM u) d", "replica t u"),
        ],
    );
}

#[test]
fn what_frameworks_write_is_parsed_in_full() {
    for rest in [
        "WHERE `t`.`a` LIKE BINARY 'x%' AND NOT (b <=> ? OR c IS NOT NULL) ORDER BY a DESC LIMIT 21",
        "WHERE a BETWEEN NOW() - INTERVAL 1 DAY AND CURRENT_TIMESTAMP LIMIT ? OFFSET ?",
        "t1 INNER JOIN t t2 ON t1.a != t2.a LEFT OUTER JOIN t t3 ON t3.j->>'$.a' = 1 LIMIT 0, 2",
        "GROUP BY top HAVING COUNT(DISTINCT a) >= CASE WHEN a THEN 1 ELSE -1 END",
        "ORDER BY GROUP_CONCAT(a ORDER BY b SEPARATOR ','), CAST(a AS CHAR), CAST(a AS SIGNED)",
        "ORDER BY ROW_NUMBER() OVER (PARTITION BY a ORDER BY b), EXTRACT(YEAR FROM a), DATE(a)",
        "FORCE INDEX (k) WHERE (a, b) IN ((1, 2), (3, 4)) AND c REGEXP 'x' UNION ALL SELECT 1",
    ] {
        check(&[(&format!("SELECT u FROM t t0, t {rest}"), "replica t")]);
    }
}

#[test]
fn common_table_expressions_hide_names_only_in_scope() {
    check(&[
        ("WITH a AS (SELECT 1 FROM t), b (n) AS (SELECT 1 FROM a) SELECT 1 FROM b", "replica t"),
        ("WITH RECURSIVE k (n) AS (SELECT 1 UNION SELECT n FROM k) SELECT n FROM k", "replica"),
        ("WITH t AS (SELECT 1 FROM t) SELECT 1 FROM t", "replica t"),
        ("WITH x AS (SELECT 1 FROM x) SELECT 1 FROM x", "UnknownTable"),
        ("WITH x AS (SELECT 1) SELECT 1 FROM db.x", "UnknownTable"),
        ("SELECT (WITH x AS (SELECT 1) SELECT 1 FROM x) FROM x", "UnknownTable"),
        ("WITH é AS (SELECT 1) SELECT 1 FROM è", "UnknownTable"),
    ]);
}

#[test]
fn without_a_full_parse_any_name_may_be_a_table() {
    check(&[
        ("SELECT !u FROM t, t t2", "replica t u"),
        ("SELECT !other.t.a FROM u, u u2", "replica u other.t"),
        ("SELECT !a FROM t, missing", "UnknownTable"),
        ("SELECT a end FROM t, t t2", "replica t"),
        ("SELECT a end FROM missing", "UnknownTable"),
        ("SELECT a end FROM t FOR UPDATE", "Locking"),
    ]);
}

#[test]
fn only_a_read_with_no_place_for_a_second_table_needs_no_parse() {
    check(&[
        ("SELECT !u FROM t", "replica t"),
        ("SELECT !u FROM db.t AS a WHERE u IN (1, 2) ORDER BY a, u LIMIT 1", "replica t"),
        ("SELECT !u FROM t a LIMIT 1", "replica t"),
        ("SELECT !u FROM t a, t b WHERE 1", "replica t u"),
        ("SELECT !u FROM t USE INDEX (k) WHERE 1", "replica t u"),
        ("SELECT !u FROM t WHERE a IN (SELECT 1)", "replica t u"),
        ("SELECT !u FROM t WHERE a IN (TABLE t)", "replica t u"),
        ("SELECT !u FROM t WHERE 1 JOIN t", "replica t u"),
    ]);
}

#[test]
fn reads_that_stay_on_the_primary_and_leave_nothing() {
    check(&[
        ("SELECT 1 FROM t FOR SHARE OF t SKIP LOCKED", "Locking"),
        ("SELECT 1 FROM t LOCK IN SHARE MODE", "Locking"),
        ("SELECT (SELECT v FROM t FOR UPDATE NOWAIT)", "Locking"),
        ("SELECT USER()", "ServerSpecific"),
        ("SELECT CURRENT_USER", "ServerSpecific"),
        ("SELECT SLEEP(1), `load_file`('x'), IS_FREE_LOCK('x')", "ServerSpecific"),
        ("SELECT DATABASE() FROM t", "ServerSpecific"),
        ("SELECT @@global.read_only", "SessionState"),
        ("SELECT 1 FROM t INTO OUTFILE 'x'", "ServerSpecific"),
        ("SELECT 1 FROM INFORMATION_SCHEMA.tables", "ServerSpecific"),
        ("SELECT 1 FROM memory", "ServerSpecific"),
        ("SELECT 1 FROM merged", "ServerSpecific"),
        ("SELECT 1 FROM over_memory", "ServerSpecific"),
        ("SELECT 1 FROM s", "ServerSpecific"),
        ("SELECT 1 FROM whoami", "ServerSpecific"),
        ("SELECT 1 FROM broken", "UnknownTable"),
        ("SELECT pure()", "Routine"),
        ("SHOW GRANTS FOR 'u'@'h'", "ServerSpecific"),
        ("SHOW VARIABLES WHERE Variable_name IN ('sql_mode', 'time_zone')", "ServerSpecific"),
        ("DESCRIBE t", "ServerSpecific"),
        ("EXPLAIN FORMAT=JSON DELETE FROM logged", "ServerSpecific"),
        ("DO 0", "SessionState"),
    ]);
}

#[test]
fn stored_functions_are_found_however_they_are_written() {
    check(&[
        ("SELECT bump()", "Routine +ctr"),
        ("SELECT DB.BUMP()", "Routine +ctr"),
        ("SELECT `bump` /* gap */ ()", "Routine +ctr"),
        ("SELECT 1 FROM t WHERE id IN (1, 2, calls_bump(), 3)", "Routine +ctr"),
        ("SELECT soundex ('a')", "Routine +ctr"),
        ("SELECT n FROM over_bumping", "Routine +ctr"),
        ("DO bump()", "SessionState +ctr"),
        ("SHOW TABLES WHERE bump()", "ServerSpecific +ctr"),
        ("EXPLAIN SELECT * FROM bumping", "ServerSpecific +ctr"),
        ("SELECT id FROM mine", "Routine leaves(Routine)"),
        ("SELECT id FROM my_id", "SessionState leaves(Routine)"),
        ("SELECT missing()", "anything but DDL"),
        ("SELECT db.abs(1)", "anything but DDL"),
        ("SELECT `if`(1)", "anything but DDL"),
        ("SELECT script()", "anything but DDL"),
        ("SELECT 1 FROM hidden", "anything but DDL"),
    ]);
}

#[test]
fn built_ins_follow_the_flavour() {
    let (mysql, mariadb) = ("SELECT UUID_TO_BIN(a)", "SELECT NVL(a, 1)");
    check_in(
        utf8(MYSQL),
        &[
            (mysql, "replica"),
            (mariadb, "anything but DDL"),
            ("SELECT NEXTVAL(s)", "anything but DDL"),
        ],
    );
    check_in(
        utf8(MARIADB),
        &[
            (mysql, "anything but DDL"),
            (mariadb, "replica"),
            ("SELECT NEXTVAL(s)", "SessionState +s immediate leaves(Sequence)"),
            ("SELECT NEXT VALUE FOR db.s", "SessionState +s immediate leaves(Sequence)"),
            ("SELECT LASTVAL(s), PREVIOUS VALUE FOR s", "SessionState leaves(Sequence)"),
            ("SELECT DEFAULT(id) FROM numbered", "SessionState +s immediate leaves(Routine)"),
            ("SELECT 1 FROM t FOR SYSTEM_TIME FROM a TO b", "ServerSpecific"),
        ],
    );
    let oracle = Mode::new(MARIADB, "utf8mb4", "ORACLE");
    check_in(oracle, &[("SELECT s.nextval", "SessionState leaves(Sequence)")]);
}

#[test]
fn nothing_is_known_without_a_catalog_or_a_schema() {
    check_with(
        &context(utf8(MYSQL), &Catalog::default()),
        &[
            ("SELECT COUNT(1)", "replica"),
            ("SELECT COUNT (1)", "anything but DDL"),
            ("SELECT 1 FROM t", "UnknownTable ?t"),
            ("DELETE FROM t", "Write ?t"),
            ("CALL p()", "anything"),
        ],
    );
    check_with(
        &Context { schema: None, ..context(utf8(MYSQL), &catalog(MYSQL)) },
        &[
            ("SELECT COUNT(*) FROM db.t", "replica t"),
            ("SELECT 1 FROM t", "UnknownTable"),
            ("DELETE FROM t", "Write ?.t"),
        ],
    );
}

#[test]
fn derived_tables_count_as_tables() {
    for (sql, uses_tables) in [
        ("SELECT 1 FROM DUAL", false),
        ("SELECT (SELECT 1)", false),
        ("SELECT 1 FROM (SELECT 1) d", true),
        ("SET @a = (SELECT 1 FROM t)", true),
        ("SHOW WARNINGS", false),
    ] {
        assert_eq!(plan(sql).uses_tables, uses_tables, "{sql}");
    }
}

#[test]
fn an_offset_makes_found_rows_differ_from_the_rows_sent() {
    check(&[
        ("SELECT a FROM t LIMIT 5 OFFSET 0", "replica t"),
        ("SELECT a FROM t LIMIT 5 OFFSET 10", "replica t found_rows"),
        ("SELECT a FROM t LIMIT 0, 5", "replica t"),
        ("SELECT a FROM t LIMIT 10, 5", "replica t found_rows"),
        ("SELECT a FROM (SELECT a FROM t LIMIT 10, 5) d", "replica t"),
    ]);
    assert_eq!(plan("SELECT a FROM t WHERE a IN (?, ?) LIMIT ?, ?").offset_parameter, Some(1));
    assert_eq!(plan("SELECT a FROM t LIMIT ? OFFSET ?").offset_parameter, Some(0));
}
