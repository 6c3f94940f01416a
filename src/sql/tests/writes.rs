use super::*;

#[test]
fn dml_writes_its_targets() {
    check(&[
        ("INSERT INTO t (a, b) VALUES (1, NOW()), (?, DEFAULT)", "Write +t Generates"),
        ("INSERT LOW_PRIORITY IGNORE t SET a = 1, u = 2", "Write +t Generates"),
        ("INSERT INTO `other` . `t` (a) SELECT a FROM t, u", "Write +other.t Generates"),
        ("INSERT INTO t (SELECT 1 FROM u)", "Write +t Generates"),
        (
            "INSERT t SELECT 1 FROM u ON DUPLICATE KEY UPDATE a = VALUES(a), b = 1",
            "Write +t Generates",
        ),
        ("INSERT t VALUES (1) AS new (a) ON DUPLICATE KEY UPDATE b = a", "Write +t Generates"),
        ("REPLACE t VALUE (1)", "Write +t Generates"),
        ("LOAD DATA LOCAL INFILE 'f' INTO TABLE t CHARACTER SET utf8 (a, b)", "Write +t Generates"),
        (
            "LOAD DATA INFILE 'f' INTO TABLE t (@a) SET a = bump()",
            "Write +ctr +t Generates leaves(UserVariable)",
        ),
        ("UPDATE IGNORE t SET a = (SELECT 1 FROM u), ctr = 2 ORDER BY a, b", "Write +t"),
        ("UPDATE t x JOIN other.t y ON x.a = y.a, u SET y.a = 1", "Write +t +u +other.t"),
        ("UPDATE t JOIN (SELECT a FROM u) d USING (a) SET a = 1", "Write +t"),
        ("WITH c AS (SELECT 1 FROM u) UPDATE t, c SET a = 1", "Write +t"),
        ("WITH c AS (SELECT 1 FROM u) DELETE FROM t WHERE a IN (SELECT 1 FROM c)", "Write +t"),
        ("DELETE QUICK FROM t WHERE a IN (SELECT a FROM u)", "Write +t"),
        ("DELETE y.* FROM t AS x, other.t AS y", "Write +t +other.t"),
        ("DELETE FROM x, y USING (t x JOIN u y USING (a))", "Write +t +u"),
        ("DELETE t FROM t JOIN u USING (a)", "Write +t +u"),
        ("UPDATE myisam SET a = 1", "Write +myisam immediate"),
        ("UPDATE merged SET a = 1", "Write +merged everything immediate"),
        ("UPDATE Scratch SET a = 1", "Write ?Scratch"),
        ("UPDATE mysql.time_zone SET a = 1", "Write everything"),
        ("EXPLAIN ANALYZE DELETE FROM t", "ServerSpecific +t"),
        ("TRUNCATE parent", "Write +parent MayCommit"),
        ("TRUNCATE TABLE logged", "Write +logged MayCommit"),
        ("XA COMMIT 'x'", "TransactionControl everything MayCommit"),
    ]);
    check_in(
        utf8(MARIADB),
        &[
            ("INSERT INTO t VALUES (1) RETURNING a, b", "Write +t Assigns"),
            ("DELETE FROM t RETURNING a, u", "Write +t"),
            ("ANALYZE UPDATE t SET a = 1", "ServerSpecific +t"),
            ("SET STATEMENT max_statement_time = 1 FOR UPDATE t SET a = 1", "Write +t"),
            ("SET STATEMENT sql_select_limit = 1 FOR SELECT a FROM t", "SessionState"),
            (
                "SET STATEMENT sql_log_bin = 0 FOR DELETE FROM t",
                "Write +t SetsLogging leaves(Setting)",
            ),
            (
                "INSERT INTO numbered VALUES ()",
                "Write +numbered +s immediate Generates leaves(Routine)",
            ),
            ("UPDATE numbered SET a = 1", "Write +numbered"),
        ],
    );
}

#[test]
fn writes_follow_views_triggers_and_foreign_keys() {
    check(&[
        ("UPDATE v SET id = 1", "Write +t +v"),
        ("INSERT INTO t SELECT n FROM bumping", "Write +ctr +t Generates"),
        ("INSERT INTO logged VALUES (1)", "Write +audit +logged +total Generates"),
        ("UPDATE logged SET a = 1", "Write +logged"),
        ("DELETE FROM logged", "Write +ctr +logged Reads"),
        ("DELETE FROM over_logged", "Write +ctr +logged +over_logged Reads"),
        ("REPLACE logged VALUES (1)", "Write +audit +ctr +logged +total Generates"),
        ("INSERT INTO remembers VALUES (1)", "Write +remembers Generates leaves(Routine)"),
        ("UPDATE remembers SET a = 1", "Write +remembers Reads"),
        ("UPDATE ping SET a = 1", "Write +ping +pong Reads"),
        ("INSERT INTO parent VALUES (1)", "Write +parent Generates"),
        (
            "INSERT parent VALUES (1) ON DUPLICATE KEY UPDATE a = 2",
            "Write +nulled +parent Generates",
        ),
        ("UPDATE parent SET id = 1", "Write +nulled +parent"),
        ("DELETE FROM parent", "Write +child +grandchild +nulled +parent"),
    ]);
}

#[test]
fn catalogs_compare_by_content() {
    let mut results = fixture::results("SELECT 1", "");
    results.iter_mut().for_each(|rows| rows.reverse());
    assert_eq!(Catalog::build(MYSQL, &results), catalog(MYSQL));
    results[2].pop();
    assert_ne!(Catalog::build(MYSQL, &results), catalog(MYSQL));
    assert_ne!(Catalog::build(MYSQL, &fixture::results("SELECT 2", "")), catalog(MYSQL));
    assert_eq!(results.len(), queries::QUERIES.len());
    assert_eq!(Catalog::build(MYSQL, &[]), Catalog::default());
}

#[test]
fn names_that_differ_in_case_share_their_hazards() {
    let mut results = fixture::results("SELECT 1", "");
    results[0].push(fixture::row(&["db", "U", "VIEW"]));
    results[1].push(fixture::row(&["db", "U", "select `bump`()"]));
    let catalog = Catalog::build(MYSQL, &results);
    check_with(&context(utf8(MYSQL), &catalog), &[("SELECT 1 FROM u", "Routine +ctr")]);
}

#[test]
fn cutting_a_period_may_add_any_key() {
    let assigns = |sql: &str| plan(sql).writes.assigns_only;
    assert_eq!(assigns("DELETE FROM t WHERE a = 1"), Some(vec![]));
    assert_eq!(assigns("DELETE FROM t FOR PORTION OF p FROM '2005-01-01' TO '2006-01-01'"), None);
    assert_eq!(assigns("UPDATE t FOR PORTION OF p FROM @a TO @b SET a = 1"), None);
}
