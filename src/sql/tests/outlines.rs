use std::rc::Rc;

use super::*;

fn usage_in(mode: Mode, sql: impl AsRef<[u8]>) -> Rc<Usage> {
    Analyzer::new().plan_with_usage(sql.as_ref(), &context(mode, &catalog(mode.dialect))).1
}

fn usage(sql: &str) -> Rc<Usage> {
    usage_in(utf8(MYSQL), sql)
}

#[test]
fn an_outline_keeps_the_names_and_keywords() {
    for (sql, expected) in [
        ("/* a */ SELECT  `t`.a\nFROM t WHERE b='x'; -- c", "SELECT `t`.a FROM t WHERE b=?"),
        ("SELECT a FROM t WHERE b IN ( 1, 2 ) LIMIT 5", "SELECT a FROM t WHERE b IN (...) LIMIT ?"),
        ("INSERT t VALUES (1, NOW()), (2, NOW())", "INSERT t VALUES (..., NOW())"),
        ("UPDATE t SET a = NULL WHERE b IS NOT NULL", "UPDATE t SET a = ? WHERE b IS NOT NULL"),
        ("SELECT password FROM t WHERE a = TRUE", "SELECT password FROM t WHERE a = ?"),
        ("SELECT @@version, @a", "SELECT @@version, @?"),
        ("RELEASE SAVEPOINT `s140_x1`", "RELEASE SAVEPOINT ?"),
        ("CREATE USER a IDENTIFIED BY 'x'", "CREATE USER a IDENTIFIED …"),
        ("SELECT 1; SELECT 2", "SELECT ?; …"),
        ("SELECT `a\x1b[2J\u{202e}`", "SELECT `a\u{fffd}[2J\u{fffd}`"),
        (";", ""),
    ] {
        assert_eq!(&*usage(sql).text, expected);
    }
    let ansi = usage_in(Mode::new(MYSQL, "utf8mb4", "ANSI"), r#"SELECT "t"."a", "b" FROM "t""#);
    assert_eq!(&*ansi.text, r#"SELECT "t"."a", ? FROM "t""#);
}

#[test]
fn an_outline_has_no_value_in_any_mode() {
    let cases = [
        "SELECT 'secret', \"secret\", N'secret', _latin1'secret', 'a' 'secret', 'a''secret'",
        "SELECT 4711, -4711.5, .4711, 1e4711, 0x4711, 0X4711, x'4711', b'4711', 0b4711, 0x4711zz",
        "SELECT 1 /* secret */ /*+ secret */ /*!99999 secret */ /*! 'secret' */ # secret",
        "SELECT 1 -- secret",
        "SELECT 1 /* secret",
        "SELECT 'secret",
        "SELECT `secret",
        "SELECT 'it's secret'",
        "SELECT 'a 'secret' b'",
        "SELECT 'it's secret, isn't it'",
        "SELECT 'dogs' secret'",
        "SELECT 'a\\', 'secret'",
        "SELECT 'a\\' secret \\' b'",
        "INSERT t VALUES ('a\\', ') secret (', 'b')",
        "SELECT $$ secret $$, $a$ secret $a$",
        "SELECT a->>'$.secret', DATE '4711-01-01', @'secret' FROM t",
        "CREATE USER 'secret'@'secret' IDENTIFIED WITH caching_sha2_password BY 'secret'",
        "ALTER USER a IDENTIFIED BY secret REPLACE `secret`",
        "GRANT ALL ON *.* TO a IDENTIFIED BY PASSWORD '*4711'",
        "SET PASSWORD FOR a = PASSWORD(\"secret\")",
        "SET PASSWORD = secret",
        "SET GLOBAL wsrep_sst_auth = secret",
        "CHANGE MASTER TO MASTER_USER = secret, MASTER_PASSWORD = \"secret\"",
        "START REPLICA USER = 'secret' PASSWORD = secret",
        "CREATE SERVER s FOREIGN DATA WRAPPER mysql OPTIONS (PASSWORD 'secret')",
        "PREPARE p FROM 'SELECT secret FROM t WHERE a = ''secret'''",
        "EXECUTE IMMEDIATE \"SELECT 'secret'\" USING 4711",
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT 'a\\', ' secret ', '\\'",
        "KILL 4711",
    ];
    for dialect in [MYSQL, MARIADB] {
        for sql_mode in ["", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES"] {
            for sql in cases {
                let text = &usage_in(Mode::new(dialect, "utf8mb4", sql_mode), sql).text;
                assert!(!text.contains("secret") && !text.contains("4711"), "{sql}\n{text}");
            }
        }
    }
    let sjis = usage_in(Mode::new(MYSQL, "sjis", ""), b"SELECT '\x95\\', ' secret ', '\x95\\'");
    assert_eq!(&*sjis.text, "SELECT ?, ?, ?");
}

#[test]
fn a_long_outline_keeps_both_ends_and_its_identity() {
    let long = |middle| format!("SELECT {0}{middle}, {0}z FROM t WHERE a = 1", "é, ".repeat(400));
    let (one, other) = (usage(&long("a")), usage(&long("b")));
    assert!(one.text.starts_with("SELECT é") && one.text.ends_with("FROM t WHERE a = ?"));
    assert!(one.text == other.text && one.id != other.id);
    for huge in ["a+".repeat(100_000), "é".repeat(100_000)] {
        assert!(usage(&format!("DO {huge}1")).text.chars().count() < 810);
    }
    assert_eq!(usage("DO a=1").id, usage("DO  a = 'b'").id);
}

#[test]
fn a_read_is_one_wherever_it_must_run() {
    for (sql, is_read) in [
        ("SELECT a FROM t", true),
        ("(SELECT a FROM t) UNION (TABLE u)", true),
        ("SELECT a FROM t FOR UPDATE", true),
        ("SELECT a FROM unheard_of", true),
        ("SELECT a, @b FROM t", true),
        ("SELECT a FROM t; SELECT a FROM u;", true),
        ("WITH c AS (SELECT 1) SELECT * FROM c", true),
        ("WITH c AS (SELECT 1) UPDATE t SET a = @b", false),
        ("SELECT a FROM t; DELETE FROM t", false),
        ("INSERT t SELECT * FROM u", false),
        ("SELECT @@version_comment LIMIT 1", false),
        ("SHOW TABLES", false),
        ("COMMIT", false),
        ("", false),
    ] {
        assert_eq!(usage(sql).is_read, is_read, "{sql}");
    }
}
