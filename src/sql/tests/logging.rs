//! What decides whether the replicas get the same changes as the primary.

use super::*;

#[test]
fn only_a_disabling_value_counts_as_disabling_logging() {
    let catalog = catalog(MARIADB);
    let mut analyzer = Analyzer::new();
    for (sql, may_disable) in [
        ("SET sql_log_bin = 1", false),
        ("SET sql_log_bin = 0", true),
        ("SET @@SESSION.SQL_LOG_BIN := OFF", true),
        ("SET sql_log_bin = @saved", true),
        ("SET server_id = 2", true),
        ("SET GLOBAL server_id = 2", false),
        ("SET binlog_format = STATEMENT", false),
        ("SET STATEMENT server_id = 2 FOR DELETE FROM t", true),
        ("EXECUTE IMMEDIATE 'DO 1'", false),
        ("CALL missing('a note about sql_log_bin')", false),
        ("EXECUTE IMMEDIATE 'SET STATEMENT sql_log_bin = 0 FOR DELETE FROM t'", true),
        ("BEGIN NOT ATOMIC SET SQL_LOG_BIN = 0; DELETE FROM t; SET sql_log_bin = 1; END", true),
    ] {
        let (plan, _) = analyzer.plan(sql.as_bytes(), &context(utf8(MARIADB), &catalog));
        assert_eq!(plan.logging.may_disable, may_disable, "{sql}");
    }
}

#[test]
fn nondeterministic_constructs_may_be_unsafe_for_statement_logging() {
    for (sql, may_be_unsafe) in [
        ("UPDATE t SET a = a + 1, b = NOW() WHERE id = 1", false),
        ("INSERT INTO u VALUES (NULL, LAST_INSERT_ID())", false),
        ("UPDATE t SET a = UUID()", true),
        ("UPDATE t SET a = @@hostname", true),
        ("INSERT INTO t VALUES (CURRENT_USER)", true),
        ("DELETE FROM t LIMIT 1", true),
        ("INSERT INTO u SELECT * FROM t", true),
        ("INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = 2", true),
    ] {
        assert_eq!(plan(sql).logging.may_be_unsafe, may_be_unsafe, "{sql}");
    }
}

#[test]
fn ddl_names_the_objects_that_it_defines() {
    let format_target = |target: &DdlTarget| match target {
        DdlTarget::Table(name) => format!("{}.{}", name.to_table().schema, name.to_table().name),
        DdlTarget::Schema(name) => format!("{}.*", name.escape_ascii()),
        DdlTarget::Server => "*".to_owned(),
    };
    for (sql, expected) in [
        ("CREATE TABLE IF NOT EXISTS n (a INT, b INT) AS SELECT a, b FROM t", "db.n"),
        ("DROP TABLE IF EXISTS a, other.b", "db.a other.b"),
        ("RENAME TABLE a TO b, c TO other.d", "db.a db.b db.c other.d"),
        ("ALTER TABLE a ADD x INT, RENAME TO other.b", "db.a other.b"),
        ("ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b", "db.a db.b"),
        ("CREATE OR REPLACE ALGORITHM = MERGE VIEW w AS SELECT a, b FROM t", "db.w"),
        ("CREATE DATABASE IF NOT EXISTS scratch", "scratch.*"),
        ("ALTER DATABASE CHARACTER SET latin1", "db.*"),
        ("CREATE TRIGGER other.g BEFORE INSERT ON t FOR EACH ROW DO 1", "other.*"),
        ("GRANT SELECT ON db.* TO app", "*"),
        ("DROP USER app", "*"),
        ("CREATE TEMPORARY TABLE n (a INT)", ""),
        ("SET GLOBAL gtid_purged = ''", ""),
    ] {
        let targets = Vec::from_iter(plan(sql).logging.ddl_targets.iter().map(format_target));
        assert_eq!(targets.join(" "), expected, "{sql}");
    }
}
