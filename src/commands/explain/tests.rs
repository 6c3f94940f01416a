use super::*;
use crate::commands::testing::config;
use crate::sql::Dialect;
use crate::sql::catalog::Row;

const RULES: &str = "\
    [[rule]]\ntable = 'payment'\nread = 'primary'\n\
    [[rule]]\ntable = 'item'\nuser = 'bi'\nread = 'reporting'\n\
    [[rule]]\ntable = '*'\nmax_lag = '5s'\n";

fn rows(lines: &[&str]) -> Vec<Row> {
    let row = |line: &&str| line.split('|').map(|cell| Some(cell.into())).collect();
    lines.iter().map(row).collect()
}

/// The page, with each run of spaces and line ends as one space.
fn explain_with(user: usize, autocommit: &str, sql: &str) -> String {
    let dialect = Dialect { mariadb: false, version: 80402 };
    let table = |name| format!("shop|{name}|BASE TABLE|InnoDB");
    let tables = ["item", "payment", "part", "audit", "odd\x1b"].map(table);
    let results = [
        [rows(&tables.each_ref().map(String::as_str)), rows(&["shop|paid|VIEW"])].concat(),
        rows(&["shop|paid|select 1 from `shop`.`payment`"]),
        rows(&["shop|part|DELETE|INSERT INTO audit VALUES (1)|"]),
        rows(&["shop|item|shop|part|RESTRICT|CASCADE"]),
        vec![],
        vec![],
        rows(&["shop|payment||PRI|id|1|int||auto_increment", "shop|audit||PRI|id|1|int||"]),
        vec![],
    ];
    let global = |name: &str| if name == "autocommit" { autocommit } else { "" };
    let known = Known {
        catalog: Catalog::build(dialect, &results),
        settings: gather::new_session(dialect, global, Some("shop")),
        blinding_grant: None,
        warns_of_binary: true,
        is_statement_format: true,
        comparisons: Vec::new(),
        filters: Vec::new(),
    };
    let asked = Asked {
        config: config(RULES).into(),
        user,
        database: Some("shop".into()),
        sql: sql.into(),
    };
    describe(&asked, known).render().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(sql: &str, parts: &[&str]) {
    let page = explain_with(0, "ON", sql);
    parts.iter().for_each(|part| assert!(page.contains(part), "{sql}: no {part:?} in {page}"));
}

#[test]
fn each_setting_of_each_table_names_its_rule() {
    let item = "shop.item replicas (default) causal (default) 5s (rule 3, line 8)";
    assert_says("SELECT * FROM item", &["Goes to r1 or r2 Reason fresh", item]);
    let under = "shop.payment primary (rule 1, line 1)";
    assert_says("SELECT * FROM paid", &["the primary Reason rule", "shop.paid (view)", under]);
    let page = explain_with(1, "ON", "SELECT * FROM item");
    assert!(page.contains("Goes to r3 ") && page.contains("reporting (rule 2, line 4)"), "{page}");
    assert_says("SELECT * FROM `odd\x1b`", &[r"shop.odd\u{1b} replicas"]);
}

#[test]
fn statements_that_are_confined_to_rows_say_so() {
    assert_says("SELECT * FROM audit WHERE id = ?", &["last write to the rows that it names"]);
    assert_says("SELECT * FROM audit WHERE id = 1.5", &["last write to its tables"]);
    assert_says("DELETE FROM audit WHERE id = 1", &["but for lookups of other rows by primary"]);
    assert_says("INSERT payment (n) VALUES (1)", &["but for lookups of other rows that exist"]);
}

#[test]
fn hints_are_explained() {
    let hinted = "/* sluice: using=r3 consistency=strict */ SELECT * FROM payment";
    assert_says(hinted, &["Goes to r3 ", "Under strict", "wins over the rules"]);
    assert_says("/* sluice: using=r9 */ SELECT 1", &["bad_hint", "r1, r2, r3 or reporting"]);
    assert_says("/* sluice: using=r1 */ DELETE FROM audit", &["using=r1 has no effect"]);
}

#[test]
fn a_write_names_what_it_reaches_and_how() {
    let reached = [
        "Reads of shop.item.",
        "Reads of shop.part, through a foreign key's cascade.",
        "Reads of shop.audit, through a trigger.",
    ];
    assert_says("DELETE FROM item", &reached);
    assert_says("CALL nothing()", &["Reads of every table"]);
    assert_says("INSERT INTO gone VALUES (1)", &["does not know gone"]);
    assert_says("DROP TABLE item", &["loaded the catalog again"]);
}

#[test]
fn unreplicated_write_is_rejected_unless_its_tables_are_primary_only() {
    let rejection = ["Goes to no server", "table = \"shop.audit\" read = \"primary\""];
    assert_says("SET sql_log_bin = 0; DELETE FROM audit", &rejection);
    assert_says(
        "SET sql_log_bin = 0; DELETE FROM payment",
        &["Goes to the primary", "as diverged"],
    );
    assert_says("SET sql_log_bin = 0", &["Goes to the primary", "writes are rejected"]);
}

#[test]
fn write_that_may_be_unsafe_for_statement_logging_is_reported() {
    assert_says("UPDATE audit SET n = UUID()", &["reports it as unsafe", "as diverged"]);
    assert!(!explain_with(0, "ON", "UPDATE audit SET n = 1").contains("diverged"));
}

#[test]
fn what_keeps_a_session_is_named() {
    assert_says("BEGIN", &["until COMMIT or ROLLBACK"]);
    assert_says("SET @a = 1", &["for good: it uses a user variable"]);
    assert_says("SELECT GET_LOCK('a', 1)", &["until the lock is released"]);
    assert_says("SET time_zone = '+01:00'", &["Is not kept on the primary.", "follow it"]);
    assert_says("XA START 'a'", &["unless it leaves a transaction open"]);
    let page = explain_with(0, "OFF", "SELECT * FROM item");
    assert!(page.contains("autocommit_off") && page.contains("starts a transaction"), "{page}");
}

#[test]
fn a_read_that_is_no_lookup_says_why() {
    for (sql, why) in [
        ("SELECT * FROM item", "no WHERE requires"),
        ("SELECT * FROM item WHERE id = 1 OR n = 2;", "no WHERE requires"),
        ("SELECT * FROM item WHERE id > 1", "no WHERE requires"),
        ("SELECT * FROM item WHERE LOWER(id) = 'a'", "it uses LOWER(..)"),
        ("SELECT * FROM item WHERE id = ABS(1)", "it uses ABS(..)"),
        ("SELECT MAX(n) FROM item WHERE id = 1", "it uses MAX(..)"),
        ("SELECT DISTINCT n FROM item WHERE id = 1", "at: DISTINCT n"),
        ("SELECT n FROM item WHERE id = 1\nGROUP BY n", "at: GROUP BY n."),
        ("SELECT 1 FROM item JOIN item b WHERE b.id = 1", "at: JOIN item"),
        ("SELECT 1 FROM item, part WHERE id = 1", "more than one table"),
        ("SELECT 1 FROM item WHERE id = 1 LIMIT 5, 5", "an offset"),
        ("SELECT 1 FROM item WHERE id = 1", "its table has none. One on id"),
    ] {
        assert_says(sql, &[why]);
    }
}

#[test]
fn every_cut_of_a_statement_is_explained() {
    let sql =
        "/* sluice: using=r1 */ SELECT EXISTS (SELECT é FROM `item` WHERE id IN ('a', ?) LIMIT 1);";
    for (at, _) in sql.char_indices() {
        assert_says(&sql[..at], &["Goes to"]);
        assert_says(&sql[at..], &["Goes to"]);
    }
}
