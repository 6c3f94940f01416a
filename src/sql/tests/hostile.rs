//! No text may cause a panic, a stack overflow or quadratic work.

use std::time::{Duration, Instant};

use sluice_lab::Random;

use super::*;
use crate::sql::fuzz::{PARTS, SAMPLES};

fn text(random: &mut Random, parts: &[&'static str]) -> Vec<u8> {
    let mut words: Vec<_> = random.pick(SAMPLES).split(' ').collect();
    if random.one_in(3) {
        words = (0..=random.below(8)).map(|_| *random.pick(parts)).collect();
    }
    for _ in 0..random.below(4) {
        let (at, part) = (random.below(words.len() as u64) as usize, *random.pick(parts));
        match random.below(4) {
            0 => words.truncate(at + 1),
            1 => words[at] = "",
            2 => words[at] = part,
            _ => words.insert(at, part),
        }
    }
    let mut text = words.join(if random.one_in(8) { "" } else { " " }).into_bytes();
    while !text.is_empty() && random.one_in(6) {
        let at = random.below(text.len() as u64) as usize;
        text[at] = random.bits() as u8;
    }
    text
}

#[test]
fn mutated_statements_get_the_same_plan_with_and_without_the_cache() {
    let parts: Vec<_> = PARTS.split_whitespace().collect();
    let (mut random, mut analyzer, catalog) = (Random(1), Analyzer::new(), catalog(MYSQL));
    let modes = [
        utf8(MYSQL),
        utf8(MARIADB),
        Mode::new(MYSQL, "sjis", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES"),
        Mode::new(MARIADB, "latin1", "ORACLE,MSSQL"),
    ];
    for _ in 0..30_000 {
        let sql = text(&mut random, &parts);
        let context = context(*random.pick(&modes), &catalog);
        fuzz::plan(&mut analyzer, &sql, &context);
    }
}

#[test]
fn mutated_bodies_are_scanned() {
    let (parts, mut random): (Vec<_>, _) = (PARTS.split_whitespace().collect(), Random(2));
    for _ in 0..10_000 {
        let text = String::from_utf8_lossy(&text(&mut random, &parts)).into_owned();
        analysis::Body::program(MYSQL, "db", &text, "", Vec::new()).facts();
        analysis::Body::expression(MARIADB, "db", &text).facts();
    }
}

#[test]
fn long_and_deep_statements_take_linear_time_on_a_small_stack() {
    let patterns = [
        ("SELECT 1 FROM t WHERE a", "+1", ""),
        ("SELECT 1 FROM t", " UNION SELECT 1", ""),
        ("SELECT 1 FROM t WHERE ", "(", ")"),
        ("SELECT 1 FROM t WHERE ", "NOT ", ""),
        ("SELECT 1 FROM t WHERE ", "CASE ", ""),
        ("SELECT 1 FROM t WHERE ", "CAST(", ")"),
        ("SELECT 1 FROM t WHERE ", "INTERVAL ", ""),
        ("SELECT 1 FROM t WHERE a", " IN ((1,", "))"),
        ("SELECT 1 FROM ", "(", ")"),
        ("SELECT 1 FROM ", "(SELECT 1 FROM ", ") d"),
        ("SELECT 1 FROM t", " JOIN t", ""),
        ("SELECT 1 FROM t WHERE a", ".a", ""),
        ("SELECT 1 FROM t WHERE a", " IS NULL", ""),
        ("SELECT 1 FROM t WHERE ", "ARRAY<", ">"),
        ("SELECT 1 FROM t WHERE ", "INTERVAL (", ")"),
        ("SELECT 1 FROM t WHERE ", "CASE WHEN NOT -", ""),
        ("SELECT 1 FROM t WHERE ", "[{", ""),
        ("SELECT 1 FROM t WHERE CAST(a AS INT", "[]", ""),
        ("SELECT 1 FROM t WHERE ", "a IN ((SELECT ", ")"),
        ("SELECT 1 FROM t WHERE ", "TRIM(POSITION(", ""),
        ("", "WITH c AS (SELECT 1 FROM t) ", ""),
        ("WITH ", "c# AS (SELECT 1 FROM t), ", ""),
        ("INSERT t VALUES (1)", ", (1, c#)", ""),
        ("DO 1", ", GET_LOCK('#', 0)", ""),
        ("DROP TABLE t", ", t#", ""),
        ("", "SET STATEMENT a = 1 FOR ", ";"),
        ("", "SET sql_mode = ''; ", ""),
        ("", "CREATE PROCEDURE p() BEGIN DO 1; ", ""),
        ("CREATE PROCEDURE p() ", "BEGIN ", "END; "),
        ("", "/*!99999 /* ", ""),
    ];
    let run = move || {
        let (mut analyzer, catalog) = (Analyzer::new(), catalog(MARIADB));
        for (head, open, close) in patterns {
            for count in [9, 19, 30, 200, 500, 1000, 20_000] {
                let opens: String = (0..count).map(|n| open.replace('#', &n.to_string())).collect();
                let sql = format!("{head}{opens} {}", close.repeat(count));
                let start = Instant::now();
                analyzer.plan(sql.as_bytes(), &context(utf8(MARIADB), &catalog));
                assert!(start.elapsed() < Duration::from_secs(10), "{head}{open} {count} times");
            }
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_text_of_millions_of_tokens_is_not_analysed() {
    let (sums, list) = ("+1".repeat(1 << 20), ",1".repeat(1 << 20));
    assert_eq!(describe(&plan(&format!("SELECT 1{sums}"))), "anything");
    assert_eq!(describe(&plan(&format!("SELECT ROW_COUNT() IN (1{list})"))), "anything");
    assert_eq!(describe(&plan(&format!("SELECT 1 FROM t WHERE a IN (1{list})"))), "replica t");
}

#[test]
fn a_bulk_insert_of_a_few_kinds_of_row_is_analysed() {
    let rows = "(1, NOW(), 2), (3, NULL, 4), (5, 6, UUID()), ".repeat(120_000);
    let insert = |rows: &str, last| plan(&format!("INSERT t VALUES {rows}(7, UUID(), {last})"));
    assert_eq!(insert(&rows, "9"), insert("", "9"));
    assert_eq!(insert(&rows, "@a"), insert("", "@a"));
}

#[test]
fn a_name_that_no_server_takes_is_not_kept() {
    let name = "n".repeat(300);
    for sql in [format!("USE {name}; DELETE FROM a"), format!("CREATE TEMPORARY TABLE {name} (a)")]
    {
        let plan = plan(&sql);
        assert!(plan.effects.iter().any(|effect| matches!(effect, Effect::Lasting(_))), "{plan:?}");
        assert!(plan.writes.unlisted.iter().all(|table| table.schema.len() < 300), "{plan:?}");
        assert!(!plan.effects.iter().any(|effect| matches!(effect, Effect::CreateTemporary(_))));
    }
}
