//! The statements that are lookups, and the constants in them.

use super::*;

/// The table, then each term's column and constants. `=` marks a key, and `~` any other term.
fn lookup_by(analyzer: &mut Analyzer, mode: Mode, sql: &str) -> Option<String> {
    let (plan, _) = analyzer.plan(sql.as_bytes(), &context(mode, &catalog(mode.dialect)));
    let lookup = plan.lookup.as_ref()?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut words = vec![format!("{}.{}", text(&lookup.table.schema), text(&lookup.table.name))];
    for (term, place) in lookup.terms.iter().zip(analyzer.places(lookup).unwrap().constants) {
        let sign = if term.is_key { "=" } else { "~" };
        let cast = if term.by_bytes { "binary" } else { "" };
        words.push(format!("{}{sign}{cast}{}", text(&term.column), &sql[place]));
    }
    words.extend(lookup.counts.then(|| "counts".into()));
    words.extend(lookup.is_plain.then(|| "plain".into()));
    Some(words.join(" "))
}

#[test]
fn lookups_give_their_table_and_terms() {
    let cases = [
        ("SELECT * FROM t WHERE k = 1", "db.t k=1 plain"),
        // The same shape as the last, so its plan is from the cache.
        ("/* a */ SELECT  * FROM t WHERE k =  12345 -- b", "db.t k=12345 plain"),
        ("SELECT t.*, 1, (2) a, b AS 'c' FROM t WHERE t.k = -5 LIMIT 21", "db.t k=-5 plain"),
        ("select a from `other`.`t` u where other.u.`k`=? limit ? offset ?", "other.t k=? plain"),
        ("SELECT a FROM t WHERE k IN (1) ORDER BY a DESC, 1 LIMIT 2, 3", "db.t k=1 plain"),
        ("SELECT a FROM t WHERE k IN (1, -2, 'x')", "db.t k=1, -2, 'x' plain"),
        ("SELECT a FROM t WHERE k IN (?, ?) AND b = ?", "db.t k=?, ? b=?"),
        ("SELECT a FROM t WHERE k = BINARY 'x' AND id != 1", "db.t k=binary'x' id~1"),
        ("SELECT a FROM t WHERE (e > '2027' AND (k = 'x'))", "db.t e~'2027' k='x'"),
        ("SELECT a FROM t WHERE (k = 1 AND 1=1)", "db.t k=1"),
        ("SELECT a FROM t WHERE k = 1 AND d IS NOT NULL AND live AND NOT gone", "db.t k=1"),
        ("SELECT a FROM t WHERE k = 1 AND (b = 2 OR b IN (3))", "db.t k=1 b~2 b~3"),
        ("SELECT a FROM t WHERE k = 1 AND NOT (b = 2) AND c NOT IN (3)", "db.t k=1 b~2 c~3"),
        ("SELECT a FROM t WHERE b BETWEEN 2 AND 3 AND k = 1", "db.t b~2 b~3 k=1"),
        ("SELECT COUNT(*) AS `__count` FROM t WHERE k = 1", "db.t k=1 counts plain"),
        ("SELECT count(t.id) FROM t WHERE k = 1", "db.t k=1 counts plain"),
        ("SELECT COUNT(*) FROM (SELECT 1 FROM t WHERE k = 1 LIMIT 2) s", "db.t k=1 counts plain"),
        ("select exists(select * from t where k = ?) as `exists`", "db.t k=? counts plain"),
    ];
    for mode in [utf8(MYSQL), utf8(MARIADB)] {
        let mut analyzer = Analyzer::new();
        for (sql, wanted) in cases.iter().chain(&cases) {
            assert_eq!(lookup_by(&mut analyzer, mode, sql).as_deref(), Some(*wanted), "{sql}");
        }
    }
}

#[test]
fn anything_that_can_have_a_row_or_an_effect_without_a_match_is_no_lookup() {
    let deep = format!("SELECT a FROM t WHERE {}k = 1{}", "(".repeat(17), ")".repeat(17));
    let long = format!("SELECT a ${}", " AND b = 1".repeat(64));
    let statements = [
        "SELECT MAX(a) $",
        "SELECT COUNT(*), a $",
        "SELECT COUNT(*) + 1 $",
        "SELECT COUNT(DISTINCT a) $",
        "SELECT (SELECT MAX(t.a)) $",
        "SELECT DISTINCT a $",
        "SELECT SQL_CALC_FOUND_ROWS a $",
        "SELECT CURRENT_TIMESTAMP $",
        "SELECT @a $",
        "SELECT ? $",
        "SELECT EXISTS (SELECT 1 $)",
        "SELECT NOT EXISTS (SELECT 1 $) a",
        "SELECT EXISTS (SELECT COUNT(*) $) a",
        "SELECT COUNT(*) FROM (SELECT COUNT(*) $) s",
        "SELECT a FROM (SELECT a $) s",
        "SELECT a $ GROUP BY a",
        "SELECT a $ HAVING COUNT(*) = 0",
        "SELECT a $ ORDER BY COUNT(*)",
        "SELECT a $ UNION SELECT 1",
        "SELECT a $ INTO @a",
        "SELECT a $ FOR UPDATE",
        "SELECT a $ LOCK IN SHARE MODE",
        "SELECT a $; SELECT 1",
        "SELECT a $ OR b = 1",
        "SELECT a $ AND b = 1 OR c = 1",
        "SELECT a $ AND b = 1 XOR 1",
        "SELECT a $ AND b = 1 || 1",
        "SELECT a $ IS FALSE",
        "SELECT a $ = 0",
        "SELECT a $-92",
        "SELECT a $--1-93",
        "SELECT a $ /*!50000 OR k = 7 */",
        "SELECT a $ AND b = pure()",
        "SELECT a $ AND b = (SELECT 1)",
        "SELECT a $ AND b = c",
        "SELECT a FROM t",
        "SELECT a FROM t WHERE k > 1",
        "SELECT a FROM t WHERE k <=> 1",
        "SELECT a FROM t WHERE k IS NULL",
        "SELECT a FROM t WHERE NOT k = 1",
        "SELECT a FROM t WHERE k NOT IN (1)",
        "SELECT a FROM t WHERE k IN (1, b)",
        "SELECT a FROM t WHERE k IN (SELECT 1)",
        "SELECT a FROM t WHERE (k = 1 OR k = 2)",
        "SELECT a FROM t WHERE k = 'a' COLLATE utf8mb4_bin",
        "SELECT a FROM t WHERE b BETWEEN 5 AND k = 0",
        "SELECT a FROM t WHERE CASE WHEN 1 AND k = 99 AND 1 THEN 0 ELSE 1 END",
        "SELECT a FROM t FOR SYSTEM_TIME ALL WHERE k = 1",
        "SELECT a FROM t, t x WHERE t.k = 1",
        "SELECT a FROM u LEFT JOIN t ON t.k = 1",
        "SELECT id FROM v WHERE id = 1",
        "DELETE $",
        &deep,
        &long,
    ];
    for mode in [utf8(MYSQL), utf8(MARIADB)] {
        let mut analyzer = Analyzer::new();
        for sql in statements.map(|sql| sql.replace('$', "FROM t WHERE k = 99")) {
            assert_eq!(lookup_by(&mut analyzer, mode, &sql), None, "{sql}");
        }
    }
    let commented = "SELECT a FROM t WHERE k = 99 /*M! OR k = 7 */";
    assert_eq!(lookup_by(&mut Analyzer::new(), utf8(MARIADB), commented), None);
    let quoted = "SELECT a FROM t WHERE k = \"k\"";
    let ansi = Mode::new(MYSQL, "utf8mb4", "ANSI_QUOTES");
    assert_eq!(lookup_by(&mut Analyzer::new(), ansi, quoted), None);
}

#[test]
fn only_plain_integers_and_strings_have_a_value() {
    use Constant::{Integer, Other, Placeholder};
    let text = |text: &str| Constant::Text(text.as_bytes().into());
    let read = |sql: &str| constants(sql.as_bytes(), utf8(MYSQL));
    assert_eq!(
        read("007, - 5, 18446744073709551615, ?").unwrap(),
        [Integer(7), Integer(-5), Integer(u64::MAX.into()), Placeholder]
    );
    assert_eq!(
        read(r"'a,b', 'it''s', '\a\n\0\%', ''").unwrap(),
        [text("a,b"), text("it's"), text("a\n\0\\%"), text("")]
    );
    for other in [
        "7.0",
        "7e0",
        "0x07",
        "x'07'",
        "b'1'",
        "TRUE",
        "18446744073709551616",
        "-'7'",
        "'a' 'b'",
        "_utf16'ab'",
        "N'a'",
    ] {
        assert_eq!(read(other).unwrap(), [Other], "{other}");
    }
    assert_eq!(read("1, -?"), None);
    let raw = Mode::new(MYSQL, "utf8mb4", "NO_BACKSLASH_ESCAPES");
    assert_eq!(constants(br"'a\n'", raw).unwrap(), [text(r"a\n")]);
}

#[test]
fn a_point_lookup_gives_one_value_for_each_column_of_a_unique_key() {
    let is_point = |rest: &str| {
        let (sql, catalog) = (format!("SELECT * FROM {rest}"), catalog(MYSQL));
        let (plan, _) = Analyzer::new().plan(sql.as_bytes(), &context(utf8(MYSQL), &catalog));
        plan.lookup.as_ref().is_some_and(|lookup| lookup.is_point)
    };
    for rest in
        ["t WHERE id = 1", "t x WHERE x.`Id` = ? AND c > 2 LIMIT 21", "t WHERE b = 1 AND a = 2"]
    {
        assert!(is_point(rest), "{rest}");
    }
    let others =
        ["a = 1", "id IN (1)", "id = 1 OR id = 2", "c = 1 AND id > 1", "c = 1 AND NOT id = 1"];
    for condition in others {
        assert!(!is_point(&format!("t WHERE {condition}")), "{condition}");
    }
    assert!(!is_point("ctr WHERE id = 1") && !is_point("v WHERE id = 1"));
}
