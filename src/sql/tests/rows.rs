//! Which rows a statement is confined to.

use super::*;

/// `line` has the key (`order_id`, `n`), and the others `id`. That of `named` is a string.
fn rows_with(sql: &str, parameters: &[Constant]) -> Option<RowKeys> {
    let (mode, catalog) = (utf8(MYSQL), catalog(MYSQL));
    let mut analyzer = Analyzer::new();
    let (plan, _) = analyzer.plan(sql.as_bytes(), &context(mode, &catalog));
    let parameter = |at: usize| parameters.get(at).cloned().unwrap_or(Constant::Other);
    let run = Run { sql: sql.as_bytes(), mode, keeps_ascii: true, parameter: &parameter };
    let mut rows = analyzer.rows(plan.keyed.as_ref()?, &run)?;
    rows.hashes.sort_unstable();
    Some(rows)
}

fn rows(sql: &str) -> Option<RowKeys> {
    rows_with(sql, &[])
}

/// The rows that a plain lookup of this table and condition has.
#[track_caller]
fn keys(lookup: &str) -> (Vec<u64>, bool) {
    (rows(&format!("SELECT * FROM {lookup}")).expect(lookup).hashes, false)
}

#[track_caller]
fn assert_confined(statements: &[&str], wanted: (Vec<u64>, bool)) {
    for sql in statements {
        let found = rows(sql).map(|rows| (rows.hashes, rows.generates));
        assert_eq!(found.as_ref(), Some(&wanted), "{sql}");
    }
}

#[track_caller]
fn assert_unknown(statements: &[&str]) {
    statements.iter().for_each(|sql| assert_eq!(rows(sql), None, "{sql}"));
}

#[test]
fn different_rows_have_different_hashes() {
    let lookups = [
        "u WHERE id = 5",
        "u WHERE id = -5",
        "u WHERE id = 6",
        "t WHERE id = 5",
        "named WHERE id = 'ab'",
        "named WHERE id = 'ba'",
        "line WHERE order_id = 1 AND n = 2",
        "line WHERE order_id = 2 AND n = 1",
    ];
    let all: std::collections::BTreeSet<_> = lookups.iter().map(|own| keys(own).0).collect();
    assert_eq!(all.len(), lookups.len());
}

#[test]
fn reads_and_writes_of_one_row_agree_on_it() {
    let statements = [
        "SELECT UPPER(v), COUNT(*) FROM db.u AS x WHERE v > w AND x.`ID` = '005' GROUP BY v",
        "SELECT EXISTS(SELECT 1 FROM u WHERE id = 5) AS e",
        "UPDATE u SET v = v + 1 WHERE id = 5",
        "UPDATE LOW_PRIORITY IGNORE `db`.`u` x SET x.v = (SELECT 1 FROM t WHERE id = 6) WHERE (x.id = 5) LIMIT 1;",
        "UPDATE u SET v = id WHERE v BETWEEN 1 AND 2 AND id = 5 AND (a OR b) AND c < NOW()",
        "DELETE FROM u WHERE id IN (5) ORDER BY id",
        "delete u1_0 from u u1_0 where ((v LIKE 'a' AND (u1_0.id = 5)) AND w)",
        "INSERT INTO u VALUES (5, 1) ON DUPLICATE KEY UPDATE `id` = `id`, u.id = VALUES(`ID`)",
        "INSERT INTO u VALUES (5, f_o_o)",
        "INSERT u (v, `id`) VALUE (CONCAT(1, (2), 3), 5)",
        "INSERT INTO u SET v = IF(a, 1, 2), u.id = 5",
        "REPLACE INTO u (id, v) VALUES (5, 1)",
        "INSERT INTO u (id, v) VALUES (5, 1) AS new ON DUPLICATE KEY UPDATE v = new.id",
    ];
    assert_confined(&statements, keys("u WHERE id = 5"));
}

#[test]
fn lists_and_keys_of_several_columns_give_each_combination() {
    let statements = [
        "DELETE FROM line WHERE n IN (3, 2) AND order_id = 1",
        "INSERT INTO line VALUES (1, 2, 'a'), (1, 3, 'b')",
        "INSERT INTO line (n, order_id) VALUES (3, 1), (2, '1')",
    ];
    assert_confined(&statements, keys("line WHERE order_id = 1 AND n IN (2, 3)"));
    assert_unknown(&["DELETE FROM line WHERE order_id = 1", "INSERT line (n) VALUES (1)"]);
}

#[test]
fn parameters_are_found_among_others() {
    let values = [7, 5, 8, 9, 6].map(Constant::Integer);
    for sql in [
        "INSERT INTO u (v, id, w) VALUES (?, ?, ? + 1), (?, ?, '?')",
        "UPDATE u SET v = ? WHERE id IN (?, 6) AND w IN (?, ?) LIMIT ?",
        "UPDATE u SET v = 1 WHERE w IN (?, ?, 1, ?, ?) AND id IN (5, ?)",
    ] {
        assert_eq!(
            rows_with(sql, &values).unwrap().hashes,
            keys("u WHERE id IN (5, 6)").0,
            "{sql}"
        );
    }
    let double = |table, value| {
        rows_with(&format!("DELETE FROM {table} WHERE id = ?"), &[Constant::Double(value)])
    };
    assert_eq!(double("u", 5).unwrap().hashes, keys("u WHERE id = 5").0);
    assert_eq!((double("named", 5), double("u", 1 << 53)), (None, None));
    assert_eq!(rows_with("DELETE FROM u WHERE id = -?", &values), None);
    assert_eq!(rows_with("DELETE FROM u WHERE id = ?", &[Constant::Other]), None);
}

#[test]
fn plain_inserts_may_leave_ids_to_the_server() {
    let statements = [
        "INSERT INTO u (v) VALUES (1), (2)",
        "INSERT IGNORE INTO u (v) SELECT v FROM u",
        "INSERT INTO u SET v = 1",
        "INSERT INTO u VALUES (NULL, 1), (default, 2)",
        "INSERT INTO u SET id = NULL",
        "INSERT INTO u () VALUES ()",
    ];
    assert_confined(&statements, (Vec::new(), true));
    assert_confined(
        &["INSERT u VALUES (0, 1), (0, 2), (5, 1)"],
        (keys("u WHERE id IN (0, 5)").0, true),
    );
    assert_unknown(&[
        "REPLACE INTO u (v) VALUES (1)",
        "INSERT INTO u VALUES (NULL, 1) ON DUPLICATE KEY UPDATE v = 1",
        "INSERT INTO u SELECT * FROM t",
        "INSERT INTO u (SELECT v FROM t)",
        "INSERT INTO u (id) SELECT id FROM t",
        "INSERT INTO u (_rowid) VALUES (1)",
        "INSERT INTO u (íd) VALUES (1)",
        "INSERT INTO u VALUES (1, 1) UNION SELECT 2, 2",
        "INSERT INTO t VALUES (NULL, 1)",
    ]);
}

#[test]
fn a_condition_that_other_rows_can_meet_confines_nothing() {
    for condition in [
        "id = 5 OR v = 1",
        "v = 1 OR v = 2 AND id = 5",
        "v = 1 || v = 2 AND id = 5",
        "id = 5 AND v XOR w",
        "id = 5 AND window = 1 OR v",
        "NOT id = 5",
        "id NOT IN (5)",
        "id >= 5",
        "id = 5 + 1",
        "id = 5 = 0",
        "id = 5 IS NOT TRUE",
        "v BETWEEN 0 AND id = 5",
        "CASE WHEN v AND id = 5 AND w THEN 0 ELSE 1 END",
        "@a := v AND id = 5",
        "id = 5 /*!80000 AND 1 */",
        "id IN (SELECT 5)",
        "(SELECT 1 FROM t WHERE v AND id = 5)",
        "(v OR w AND id = 5)",
        "(v AND id = 5) = 0",
        "NOT (v AND id = 5)",
    ] {
        assert_unknown(&[&format!("DELETE FROM u WHERE {condition}")]);
        assert_unknown(&[&format!("SELECT v + 1 FROM u WHERE {condition}")]);
    }
    assert_unknown(&[
        "SELECT id, (SELECT MAX(v) FROM u) FROM u WHERE id = 5",
        "SELECT v FROM u WHERE id = 5 UNION TABLE u",
        "SELECT MATCH (v) AGAINST ('a') FROM u WHERE id = 5",
        "SELECT b.v FROM u a, u b WHERE a.id = 5",
        "SELECT id, COUNT(*) FROM u WHERE v GROUP BY id HAVING 1 AND id = 5",
        "UPDATE u a JOIN u b SET b.v = 1 WHERE a.id = 5",
        "DELETE FROM b USING u a, u b WHERE a.id = 5",
        "DELETE FROM u WHERE id = 5; DELETE FROM u",
    ]);
}

#[test]
fn a_value_that_the_server_would_convert_confines_nothing() {
    for value in ["5.0", "5e0", "0x35", "'5x'", "' 5'", "TRUE", "2147483648", "'5' '0'", "(5)"] {
        assert_unknown(&[&format!("INSERT INTO u VALUES (1, 1), ({value}, 1)")]);
        assert_unknown(&[&format!("UPDATE u SET v = 1 WHERE id = {value}")]);
    }
    for value in ["5", "'é'", "''", "'a\\0'", "'longer than it'", "_utf8mb4'a'"] {
        assert_unknown(&[&format!("INSERT INTO named VALUES ({value}, 1)")]);
    }
    assert_unknown(&["DELETE FROM u WHERE id IN (5, '6')", "DELETE FROM swedish WHERE id = 'w'"]);
    let alike = ["DELETE FROM named WHERE id = 'A-b '", "REPLACE named VALUES (\"aB\", 1)"];
    assert_confined(&alike, keys("named WHERE id = 'ab'"));
}

#[test]
fn a_write_that_may_reach_other_rows_confines_nothing() {
    assert_unknown(&[
        "UPDATE u SET id = 6 WHERE id = 5",
        "UPDATE u SET v = 1, u.`Id` := 6 WHERE id = 5",
        "UPDATE u SET id = id + 1 WHERE id = 5",
        "UPDATE u SET id = v WHERE id = 5",
        "UPDATE u SET id = VALUES(id) WHERE id = 5",
        "UPDATE keyword SET `true` = true WHERE `true` = 5",
        "UPDATE keyword SET keyword.true = TRUE WHERE `true` = 5",
        "UPDATE u SET _rowid = 6 WHERE id = 5",
        "INSERT INTO u VALUES (5, 1) ON DUPLICATE KEY UPDATE id = 6",
        // It has other unique keys.
        "REPLACE INTO t (id) VALUES (5)",
        "INSERT INTO t (id) VALUES (5) ON DUPLICATE KEY UPDATE v = 1",
        "REPLACE INTO prefixed VALUES ('abcdef')",
        "INSERT INTO hiding VALUES (5)",
        "UPDATE remembers SET v = 1 WHERE id = 5",
        "DELETE FROM grandchild WHERE id = 5",
        "UPDATE u SET v = bump() WHERE id = 5",
        "UPDATE u SET v = ROW_COUNT() WHERE id = 5",
        "UPDATE v SET u = 1 WHERE id = 5",
        "UPDATE myisam SET v = 1 WHERE id = 5",
        "UPDATE computed SET v = 1 WHERE id = 5",
    ]);
    let to_itself = ["UPDATE keyword SET `true` = `true` WHERE `true` = 5"];
    assert_confined(&to_itself, keys("keyword WHERE `true` = 5"));
    // An event that fires nothing is confined.
    assert_confined(&["DELETE FROM remembers WHERE id = 5"], keys("remembers WHERE id = 5"));
    assert_confined(&["INSERT INTO hiding (id) VALUES (5)"], keys("hiding WHERE id = 5"));
}

#[test]
fn a_long_list_of_keys_confines_nothing_but_generated_ids_have_no_limit() {
    let ids: Vec<_> = (1..=2000).map(|id| id.to_string()).collect();
    assert_unknown(&[&format!("DELETE FROM u WHERE id IN ({})", ids.join(","))]);
    assert_unknown(&[&format!("INSERT INTO u (id) VALUES ({})", ids.join("),("))]);
    let generated = format!("INSERT INTO u VALUES (NULL, {})", ids.join("), (NULL, "));
    assert_confined(&[&generated], (Vec::new(), true));
}

#[test]
fn a_uuid_is_one_row_however_it_is_spelt_but_the_nil_one_may_be_any() {
    let column = crate::sql::key::KeyColumn::new(["id", "1", "uuid", "", ""]).unwrap();
    let hash = |text: &str| column.mix(0, &Constant::Text(text.as_bytes().into()));
    let plain = hash("123e4567e89b12d3a456426655440000");
    assert!(plain.is_some() && plain == hash("123E4567-E89B-12D3-A456-426655440000"));
    assert_eq!(hash("00000000-0000-0000-0000-000000000000"), None);
    assert_eq!(hash("123e4567"), None);
}
