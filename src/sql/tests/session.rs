use super::*;

const RITUAL: &str = "SessionState settings repeatable";
const SETTINGS: &str = "SessionState settings";
const VARIABLE: &str = "SessionState leaves(UserVariable)";

#[test]
fn what_drivers_send_as_they_connect_is_repeatable() {
    check(&[
        ("SET NAMES 'utf8mb4' COLLATE 'utf8mb4_bin'", RITUAL),
        ("SET CHARACTER SET utf8mb4", RITUAL),
        ("SET character_set_results = NULL", RITUAL),
        ("SET LOCAL `time_zone` = \"+03:00\", @@local.sql_select_limit := DEFAULT;", RITUAL),
        ("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY", RITUAL),
        ("SET transaction_read_only = ON, @@session.tx_read_only = 1", RITUAL),
        (
            "SET NAMES utf8mb4, @@SESSION.sql_mode = CONCAT(CONCAT(@@sql_mode, ',A'), ',B'), \
             @@SESSION.wait_timeout = 2147483",
            RITUAL,
        ),
        ("SET sql_mode = (SELECT REPLACE(@@global.sql_mode, 'A', ''))", RITUAL),
        ("set autocommit=0", "SessionState MayCommit settings repeatable"),
        ("USE `other`", RITUAL),
        ("SELECT @@version_comment LIMIT 1", "SessionState repeatable"),
        ("SELECT @@session.auto_increment_increment AS a, @@license l", "SessionState repeatable"),
        (
            "SELECT VERSION(), @@sql_mode, CONVERT_TZ('2001-01-01', 'UTC', 'UTC') IS NOT NULL",
            "ServerSpecific repeatable",
        ),
        ("SELECT DATABASE()", "ServerSpecific repeatable"),
        ("SELECT @@version, NOW()", "SessionState"),
        ("SELECT @@version, CURRENT_TIMESTAMP", "SessionState"),
        ("SELECT @@version, @@hostname", "SessionState"),
        ("SELECT @@version, ?", "SessionState"),
        ("SELECT @@version IN (?)", "SessionState"),
        ("SELECT @@version INTO OUTFILE 'f'", "SessionState"),
        ("SET time_zone = ?", SETTINGS),
        ("SET time_zone = CURRENT_USER", SETTINGS),
        ("SET wait_timeout = RAND()", SETTINGS),
        ("SET wait_timeout = (SELECT a FROM t)", SETTINGS),
        ("SET wait_timeout = bump()", "SessionState +ctr settings"),
    ]);
}

#[test]
fn state_that_cannot_move_is_found() {
    check(&[
        ("SET @a = 1", VARIABLE),
        ("SELECT@a", VARIABLE),
        ("SELECT a INTO @'x y' FROM t", VARIABLE),
        ("SET sql_mode = IFNULL(@a, '')", "SessionState settings leaves(UserVariable)"),
        ("UPDATE t SET a = (@old := a)", "Write +t leaves(UserVariable)"),
        ("SET insert_id = 5, time_zone = 'UTC'", "SessionState settings leaves(Setting)"),
        ("SET @@session.sql_log_bin = 0", "SessionState SetsLogging leaves(Setting)"),
        ("SET @@session.'sql_log_bin' = 0", "anything"),
        ("SET GLOBAL sql_mode = '', timestamp = 1", "SessionState Logins"),
        ("SET @@global.sql_mode = '', timestamp = 1", "SessionState Logins leaves(Setting)"),
        ("SET PERSIST a = 1, SESSION time_zone = 'UTC'", "SessionState Logins settings"),
        ("SET GLOBAL TRANSACTION READ ONLY", "SessionState Logins"),
        ("SET TRANSACTION READ ONLY", "SessionState NextTransaction"),
        ("SET @@tx_isolation = 'SERIALIZABLE'", "SessionState NextTransaction"),
        ("SET ROLE admin", "SessionState leaves(Role)"),
        ("SELECT GET_LOCK('a b', 1)", "SessionState lock(a b)"),
        ("SELECT GET_LOCK('c', 1)", "SessionState lock(c)"),
        ("SELECT GET_LOCK('it''s', 1)", "SessionState leaves(Lock)"),
        ("SELECT GET_LOCK('a' 'b', 1)", "SessionState leaves(Lock)"),
        ("SELECT GET_LOCK(?, 1)", "SessionState leaves(Lock)"),
        ("DO RELEASE_ALL_LOCKS()", "SessionState ReleaseLock"),
        ("LOCK TABLE t READ", "SessionState MayCommit LockTables"),
        ("FLUSH TABLES WITH READ LOCK", "SessionState MayCommit FlushLock"),
        ("FLUSH TABLES t FOR EXPORT", "SessionState MayCommit FlushLock"),
        ("UNLOCK TABLES", "SessionState MayCommit UnlockTables"),
        ("LOCK INSTANCE FOR BACKUP", "SessionState MayCommit leaves(Lock)"),
        ("HANDLER t READ k = (1)", "SessionState leaves(Handler)"),
        (r"PREPARE Q FROM 'DO ''a\n'''", "SessionState Joins prepare(q: DO 'a\n')"),
        ("PREPARE Q FROM 'DO 2'", "SessionState Joins prepare(q: DO 2)"),
        ("PREPARE q FROM 'DO ' '1'", "SessionState Joins prepare(q)"),
        ("PREPARE q FROM @a", "SessionState Joins prepare(q) leaves(UserVariable)"),
        ("EXECUTE q USING @a", VARIABLE),
        ("DEALLOCATE PREPARE `Q`", "SessionState deallocate(q)"),
        ("SELECT CONNECTION_ID() AS id, 1", "SessionState"),
        ("SELECT CONNECTION_ID() + 0", "SessionState leaves(ConnectionId)"),
        ("SELECT CONNECTION_ID() IS NULL", "SessionState leaves(ConnectionId)"),
        ("SELECT CONNECTION_ID() FROM t", "SessionState leaves(ConnectionId)"),
        ("SELECT (SELECT CONNECTION_ID())", "SessionState leaves(ConnectionId)"),
        ("SELECT LAST_INSERT_ID(), @@session.identity", "SessionState Reads"),
        ("UPDATE t SET a = LAST_INSERT_ID(a)", "Write +t Assigns"),
        ("SET last_insert_id = 5", "SessionState Assigns"),
    ]);
}

#[test]
fn transaction_control() {
    check(&[
        ("/*!40101 BEGIN */", "TransactionControl MayCommit"),
        ("START TRANSACTION READ ONLY", "TransactionControl MayCommit"),
        ("commit", "TransactionControl Ends repeatable"),
        ("ROLLBACK WORK;", "TransactionControl Ends repeatable"),
        ("COMMIT AND NO CHAIN NO RELEASE", "TransactionControl Ends"),
        ("COMMIT AND CHAIN", "TransactionControl MayCommit"),
        ("ROLLBACK RELEASE", "TransactionControl MayCommit"),
        ("ROLLBACK WORK TO a", "TransactionControl Joins"),
        ("RELEASE SAVEPOINT a", "TransactionControl Joins"),
        ("XA START 'x'", "TransactionControl MayCommit"),
    ]);
}

#[test]
fn recalls_have_their_spans_in_text_order() {
    use Recalled::*;
    type Expected = (Recalled, &'static str, bool);
    let cases: &[(&str, &[Expected])] = &[
        ("SELECT DISTINCT row_count ( )", &[(RowCount, "row_count ( )", true)]),
        (
            "SELECT FOUND_ROWS() n, @@session.warning_count, 1 + @@error_count FROM t",
            &[
                (FoundRows, "FOUND_ROWS()", false),
                (WarningCount, "@@session.warning_count", true),
                (ErrorCount, "@@error_count", false),
            ],
        ),
        ("SELECT CONNECTION_ID();", &[(ConnectionId, "CONNECTION_ID()", true)]),
        ("SELECT IF(1, ROW_COUNT(), 2)", &[(RowCount, "ROW_COUNT()", false)]),
        ("SET @a = ROW_COUNT()", &[(RowCount, "ROW_COUNT()", false)]),
        ("CALL p(ROW_COUNT()); DO FOUND_ROWS()", &[(RowCount, "ROW_COUNT()", false)]),
        (
            "INSERT t VALUES (1, ROW_COUNT()), (2, ROW_COUNT())",
            &[(RowCount, "ROW_COUNT()", false), (RowCount, "ROW_COUNT()", false)],
        ),
        ("EXPLAIN SELECT ROW_COUNT()", &[]),
        ("SELECT CONNECTION_ID(); DO 1", &[]),
    ];
    for (sql, expected) in cases {
        let Plan { recalls, unnamed_items, .. } = plan(sql);
        assert!(recalls.is_sorted_by(|a, b| a.span.end <= b.span.start));
        let found: Vec<_> = recalls
            .into_iter()
            .map(|r| (r.what, &sql[r.span.clone()], unnamed_items.contains(&r.span)))
            .collect();
        assert_eq!(found, *expected, "{sql}");
    }
}

#[test]
fn items_named_by_a_recall() {
    let cases: &[(&str, &[&str])] = &[
        ("SELECT ROW_COUNT() + 1, v, ROW_COUNT() n FROM t", &["ROW_COUNT() + 1"]),
        (
            "SELECT IF(FOUND_ROWS(), 1, 2), @@warning_count = 'a'",
            &["IF(FOUND_ROWS(), 1, 2)", "@@warning_count = 'a'"],
        ),
        ("SELECT (SELECT ROW_COUNT())", &["ROW_COUNT()", "(SELECT ROW_COUNT())"]),
        ("SELECT ROW_COUNT() + ? n, ROW_COUNT() 'm', ROW_COUNT() + 1 AS k", &[]),
        ("SELECT 1 FROM t WHERE v = ROW_COUNT()", &[]),
    ];
    for (sql, expected) in cases {
        let found: Vec<_> = plan(sql).unnamed_items.into_iter().map(|item| &sql[item]).collect();
        assert_eq!(found, *expected, "{sql}");
    }
}

#[test]
fn special_statements() {
    use Special::*;
    let show = |errors_only, offset, limit| Some(ShowWarnings { errors_only, offset, limit });
    let cases = [
        ("KILL 7", Some(Kill { id: KillId::Literal(7), query_only: false })),
        ("KILL 8", Some(Kill { id: KillId::Literal(8), query_only: false })),
        ("KILL HARD QUERY '9';", Some(Kill { id: KillId::Literal(9), query_only: true })),
        ("KILL QUERY ID 7", None),
        ("KILL 7 + 1", Some(Kill { id: KillId::Expression, query_only: false })),
        ("KILL QUERY ?", Some(Kill { id: KillId::Parameter, query_only: true })),
        ("SHOW WARNINGS", show(false, 0, None)),
        ("SHOW /* c */ ERRORS LIMIT 3", show(true, 0, Some(3))),
        ("SHOW ERRORS LIMIT 4", show(true, 0, Some(4))),
        ("SHOW WARNINGS LIMIT 1, 2", show(false, 1, Some(2))),
        ("SHOW WARNINGS LIMIT 2 OFFSET 1", show(false, 1, Some(2))),
        ("SHOW COUNT(*) ERRORS", Some(CountWarnings { errors_only: true })),
        ("EXECUTE Q USING @a", Some(Execute { name: b"q"[..].into() })),
        (
            "GET DIAGNOSTICS @a = NUMBER, @b = ROW_COUNT",
            Some(GetDiagnostics(vec![
                (16..18, Diagnostic::Number),
                (29..31, Diagnostic::RowCount),
            ])),
        ),
        (
            "GET CURRENT DIAGNOSTICS CONDITION 2 @a = MYSQL_ERRNO, @b = TABLE_NAME",
            Some(GetDiagnostics(vec![
                (36..38, Diagnostic::Code { condition: 2 }),
                (54..56, Diagnostic::Other),
            ])),
        ),
    ];
    let (mut analyzer, catalog) = (Analyzer::new(), catalog(MYSQL));
    for (sql, expected) in cases {
        let (plan, _) = analyzer.plan(sql.as_bytes(), &context(utf8(MYSQL), &catalog));
        assert_eq!(plan.special, expected, "{sql}");
    }
}

#[test]
fn show_variables_needs_the_session_values_that_it_may_list() {
    for (sql, reads_insert_id, hides_last_gtid) in [
        ("SHOW VARIABLES", true, true),
        ("SHOW SESSION VARIABLES LIKE 'IDENT%'", true, false),
        ("SHOW VARIABLES LIKE '%gtid%'", false, true),
        ("SHOW VARIABLES LIKE 'character\\_set%'", false, false),
        ("SHOW VARIABLES WHERE Variable_name IN ('sql_mode', 'time_zone')", false, false),
        ("SHOW VARIABLES WHERE Variable_name IN ('sql_mode', 'last_gtid')", false, true),
        ("SHOW VARIABLES WHERE Variable_name <> 'sql_mode'", true, true),
        ("SHOW GLOBAL VARIABLES", false, false),
        ("SELECT * FROM information_schema.SESSION_VARIABLES", true, true),
    ] {
        let plan = plan_in(utf8(MARIADB), sql);
        assert_eq!(
            (plan.reads_insert_id, plan.hides_last_gtid),
            (reads_insert_id, hides_last_gtid),
            "{sql}"
        );
    }
}

#[test]
fn write_lock_covers_the_tables_of_views_and_triggers() {
    check(&[
        ("LOCK TABLES t READ, u AS x WRITE", "SessionState +u MayCommit LockTables"),
        ("LOCK TABLES v WRITE", "SessionState +t +v MayCommit LockTables"),
        ("LOCK TABLE logged WRITE", "SessionState +audit +ctr +logged +total MayCommit LockTables"),
    ]);
    assert!(!plan("LOCK TABLES t WRITE").changes_data());
}
