use std::rc::Rc;

use super::*;

fn share_a_plan(one: &str, other: &str) -> bool {
    let (mut analyzer, catalog) = (Analyzer::new(), catalog(MYSQL));
    let mut plan = |sql: &str| analyzer.plan(sql.as_bytes(), &context(utf8(MYSQL), &catalog)).0;
    Rc::ptr_eq(&plan(one), &plan(other))
}

#[test]
fn literals_comments_and_list_lengths_are_not_part_of_a_shape() {
    for (one, other) in [
        ("SELECT a FROM t WHERE b = 1", "/* sluice: using=x */ SELECT  a FROM t WHERE b=22 # c"),
        ("DO a IN (1)", "DO a IN ('x', -2, NULL, ?)"),
        ("DO (a, b) IN ((1, 2))", "DO (a, b) IN ((1, 2), (3, 4), (5, 6))"),
        ("INSERT t VALUES (1, 'a')", "INSERT t VALUES(NULL, _binary'b'), (DEFAULT, x'00')"),
        ("INSERT t VALUES (1, NOW())", "INSERT t VALUES (2, NOW()), (3, NOW()), (4, NOW())"),
        ("INSERT t VALUES (1, NOW()), (2)", "INSERT t VALUES (3, NOW()), (4), (5, NOW()), (6)"),
        ("SET time_zone = 'a'", "SET time_zone = 'b'"),
    ] {
        assert!(share_a_plan(one, other), "{other}");
    }
}

#[test]
fn what_may_change_a_plan_is() {
    for (one, other) in [
        ("INSERT t VALUES (1)", "INSERT t VALUES (1), (bump())"),
        ("DO a IN (1)", "DO a IN (1, @a)"),
        ("DO a b", "DO ab"),
        ("DO count(1)", "DO count (1)"),
        ("SELECT 1", "SELECT /*!80000 1 */"),
        ("INSERT t VALUES (1), (2, NOW()), (3)", "INSERT t VALUES (1), (2, NOW()), (3, f())"),
        ("DO a IN ((1), (b)), c IN ((d))", "DO a IN ((1), (b)), c IN ((d), (1))"),
        ("SET time_zone = 'a'", "SET time_zone = ?"),
        ("SELECT ROW_COUNT()", " SELECT ROW_COUNT()"),
    ] {
        assert!(!share_a_plan(one, other), "{other}");
    }
    check(&[("SELECT 1 FROM t JOIN ctr ON a IN (u), (u)", "replica ctr t u")]);
}

#[test]
fn the_context_is_part_of_the_key() {
    let (mut analyzer, loaded, empty) = (Analyzer::new(), catalog(MYSQL), Catalog::default());
    let base = context(utf8(MYSQL), &loaded);
    for (context, expected) in [
        (base, "replica t"),
        (Context { schema: Some("other"), ..base }, "replica other.t"),
        (Context { schema: None, ..base }, "UnknownTable"),
        (Context { catalog: &empty, generation: 2, ..base }, "UnknownTable ?t"),
        (Context { mode: utf8(MARIADB), ..base }, "anything but DDL"),
    ] {
        assert_eq!(describe(&analyzer.plan(b"SELECT ANY_VALUE(a) FROM t", &context).0), expected);
    }
}

#[test]
fn old_plans_make_room() {
    let (mut analyzer, catalog) = (Analyzer::new(), Catalog::default());
    let mut plan = |sql: String| analyzer.plan(sql.as_bytes(), &context(utf8(MYSQL), &catalog)).0;
    for (count, width) in [(10_000, 1), (200, 50_000)] {
        let first = plan("DO a".into());
        assert_eq!(Rc::strong_count(&first), 2);
        (0..count).for_each(|n| drop(plan(format!("DO a{n:0width$}"))));
        assert_eq!(Rc::strong_count(&first), 1);
    }
}

#[test]
fn plans_of_an_earlier_catalog_are_let_go() {
    let (catalog, mut analyzer) = (catalog(MYSQL), Analyzer::new());
    let before = context(utf8(MYSQL), &catalog);
    let plan = Rc::downgrade(&analyzer.plan(b"SELECT 1", &before).0);
    assert_eq!(plan.strong_count(), 1);
    analyzer.plan(b"SELECT 1", &Context { generation: before.generation + 1, ..before });
    assert_eq!(plan.strong_count(), 0);
}

#[test]
fn a_text_that_starts_as_an_earlier_one_did_has_the_shape_that_it_has_alone() {
    let starts = [
        "SELECT `t`.`a`, `t`.`b` FROM t WHERE a =",
        "SELECT a, b FROM t WHERE a IN (",
        "SELECT a, b FROM t WHERE x.y /",
        "SELECT a, b, count (",
        "SELECT a, b, 'in a string =",
        "SELECT a, b, \"a string \\\" or not \" =",
        "SELECT a, b FROM t -- in a comment =",
        "SELECT a, b, 1e1, $tag$ =",
    ];
    let ends =
        [" 1", "1, 2)", "*! FOR UPDATE */", " 2' , 3", "\" = 1", "\n FOR UPDATE", "$tag$, 1", ""];
    let modes = [utf8(MYSQL), utf8(MARIADB), Mode::new(MYSQL, "utf8mb4", "ANSI_QUOTES")];
    let mut warm = shape::Shape::default();
    for start in starts {
        for (mode, end) in modes.iter().flat_map(|&mode| ends.map(|end| (mode, end))) {
            let (sql, mut fresh) = (format!("{start}{end}"), shape::Shape::default());
            fresh.read(&[b"prefix"], sql.as_bytes(), mode);
            warm.read(&[b"prefix"], sql.as_bytes(), mode);
            assert_eq!((&warm.bytes, &warm.tokens), (&fresh.bytes, &fresh.tokens), "{sql}");
        }
    }
}
