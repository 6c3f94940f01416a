//! Values that a column calls equal to a key, though their bytes differ.
//!
//! Each is asked for just after a miss of the same form, whose reply Sluice could then repeat.

use sluice_lab::{Lease, Sql};

use super::ask::{Ask, Value, lookup, prepared, text};
use super::rig::{Rig, root, table};
use crate::raw::{Login, Long, Text};

/// Returns whether the server has a row for `present`.
#[track_caller]
fn finds(rig: &mut Rig, absent: &Ask, present: &Ask) -> bool {
    rig.compare(absent);
    rig.compare(absent);
    let (text, _) = rig.compare(present);
    text != "empty" && !text.starts_with("error")
}

/// In each condition, `#` stands for the absent key and then for the present one.
#[track_caller]
fn assert_all_found(rig: &mut Rig, table: &str, keys: [&str; 2], conditions: &[&str]) {
    for condition in conditions {
        let sql = format!("SELECT 1 FROM {table} WHERE k {condition}");
        let [absent, present] = keys.map(|key| text(sql.replace('#', key)));
        assert!(finds(rig, &absent, &present), "{present}");
    }
}

fn bound(table: &str, value: Value) -> Ask {
    prepared(&format!("SELECT 1 FROM {table} WHERE k = ?"), &[value])
}

#[test]
fn an_integer_is_found_however_it_is_written() {
    let keys = ["7", "0", "1", "-5", "9007199254740993", "9223372036854775807"];
    let cluster = Lease::shared(&table("t", "BIGINT", &keys));
    let mut rig = Rig::start(&cluster, "t");
    for absent in ["8", "008", "-8", "'8'", "'008'", "'-8'", "9007199254740995"] {
        rig.await_stopped(&lookup("t", absent));
    }
    let sevens = [
        "= '#'",
        "= '#abc'",
        "= ' #'",
        "= '# '",
        "= '+#'",
        "= '#.0'",
        "= '#e0'",
        "= #.0",
        "= #e0",
        "= 0x0#",
        "= 00#",
        "= '00#'",
        "= +#",
        "= - -#",
        "= \"#\"",
        "= BINARY '#'",
        "<=> #",
        "IN (98, '#x')",
        "IN ('98', #)",
        "IN (98, #.0)",
        "IN (NULL, #)",
    ];
    assert_all_found(&mut rig, "t", ["8", "7"], &sevens);
    for (absent, present) in [
        ("b'1000'", "b'111'"),
        ("8", "TRUE"),
        ("8", "FALSE"),
        ("'8'", "'abc'"),
        ("'8'", "''"),
        ("-8", "-0"),
        ("'-8'", "'-0'"),
        ("-8", "- 5"),
        ("x'08'", "x'07'"),
        ("8", "9007199254740993"),
        ("'8'", "'9007199254740993'"),
    ] {
        assert!(finds(&mut rig, &lookup("t", absent), &lookup("t", present)), "{present}");
    }
    // Each kind of server rounds some of these to a key.
    let near = ["'9007199254740992.5'", "9223372036854775808e0", "9007199254740992e0"];
    let far = ["'9007199254740992'", "9223372036854775808", "18446744073709551623"];
    let found = near.iter().chain(&far).filter(|key| {
        let absent = if key.starts_with('\'') { "'8'" } else { "8" };
        finds(&mut rig, &lookup("t", absent), &lookup("t", key))
    });
    assert!(found.count() > 0);

    rig.await_stopped(&bound("t", Value::Int(8)));
    for (absent, present) in [
        (Value::Int(8), Value::Int(-5)),
        (Value::Unsigned(8), Value::Unsigned(i64::MAX as u64)),
        (Value::Double(8.0), Value::Double(7.0)),
        (Value::Text("8".into()), Value::Text("07".into())),
        (Value::Text("8".into()), Value::Text("7 ".into())),
        (Value::Blob("8".into()), Value::Blob("7".into())),
    ] {
        let present = bound("t", present);
        assert!(finds(&mut rig, &bound("t", absent), &present), "{present}");
    }
}

#[test]
fn a_string_is_found_by_a_number_and_by_any_form_of_literal() {
    let keys = ["'abc'", "'07'", "'it''s'", r"'a\\b'", r"'a\nb'", r"'5\\%'"];
    let cluster = Lease::shared(&table("t", "VARCHAR(20) COLLATE utf8mb4_general_ci", &keys));
    let mut rig = Rig::start(&cluster, "t");
    rig.assert_holds("t", &["'it''s'", r"'it\'s'", r"'\a\B\c'", r"'a\\b'", r"'a\nb'", r"'5\%'"]);
    assert_all_found(&mut rig, "t", ["8", "7"], &["= #", "= #.0", "IN ('zz', #)", "IN (#, 'zz')"]);
    assert_all_found(&mut rig, "t", ["8", "0"], &["= #"]);
    assert!(finds(&mut rig, &bound("t", Value::Int(8)), &bound("t", Value::Int(7))));
    let forms = [
        "= 'ab' '#'",
        "= 'a' \"b#\"",
        "= \"ab#\"",
        "= _latin1'ab#'",
        "= N'ab#'",
        "= BINARY 'ab#'",
        "= 'AB#' COLLATE utf8mb4_unicode_ci",
        "IN ('zz', 'ab' '#')",
        "IN ('z,z', 'ab#')",
    ];
    assert_all_found(&mut rig, "t", ["d", "c"], &forms);
    let forms = ["= 0x6162#", "= x'6162#'", "= _utf16 x'0061006200#'", "IN ('zz', 0x6162#)"];
    assert_all_found(&mut rig, "t", ["64", "63"], &forms);

    rig.run_on_both("SET sql_mode = 'ANSI_QUOTES'");
    rig.await_stopped(&lookup("t", "'99'"));
    rig.assert_found(&lookup("t", "\"k\""));
    rig.run_on_both("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
    rig.assert_holds("t", &[r"'a\b'"]);
}

#[test]
fn a_string_is_found_by_what_its_collation_calls_equal() {
    let cases: &[(&str, &[(&str, &str)])] = &[
        ("utf8mb4_general_ci", &[("aß", "AS"), ("b😀", "b🎉"), ("cé", "CE  "), ("d  ", "d")]),
        (
            "utf8mb4_unicode_ci",
            &[("aß", "ass"), ("b\\0b", "bb"), ("c\u{a0}", "c"), ("d", "d\u{a0} ")],
        ),
        (
            "utf8mb4_unicode_ci",
            &[("e\u{301}", "É"), ("f\u{200b}i", "ﬁ"), ("g😀", "g🎉"), ("ｈ", "h")],
        ),
        ("utf8mb4_unicode_520_ci", &[("aæ", "aae"), ("b", "b\u{3000}"), ("cカ", "cか")]),
        ("utf8mb4_bin", &[("a", "a "), ("bé  ", "bé")]),
        ("utf8mb3_general_ci", &[("aЁ", "aе")]),
        ("latin1_swedish_ci", &[("aü", "ay"), ("b€", "B€ "), ("cy", "cÜ")]),
        ("latin1_bin", &[("aé€", "aé€ ")]),
        ("ascii_general_ci", &[("a", "A ")]),
        (
            "utf8mb4_0900_ai_ci",
            &[("aß", "ass"), ("b\\0b", "bb"), ("c한", "c\u{1112}\u{1161}\u{11ab}")],
        ),
        ("utf8mb4_0900_as_cs", &[("aé", "ae\u{301}"), ("b\u{200b}", "b")]),
        ("utf8mb4_unicode_nopad_ci", &[("aß ", "ass\u{a0}")]),
    ];
    let cluster = Lease::shared("DO 0");
    let foreign = if cluster.mysqld().is_mariadb { "0900" } else { "nopad" };
    let cases: Vec<_> = cases.iter().filter(|(name, _)| !name.contains(foreign)).collect();
    let mut root = root(&cluster);
    let mut names = String::new();
    for (at, (collation, pairs)) in cases.iter().enumerate() {
        // One table gets its keys from the scan, and the other from the binary log.
        for name in [format!("scanned{at}"), format!("logged{at}")] {
            root.run(&table(&name, &format!("VARCHAR(20) COLLATE {collation}"), &[]));
            names += &format!("{name} ");
        }
        for (stored, _) in *pairs {
            root.run(&format!("INSERT INTO scanned{at} (k) VALUES ('{stored}')"));
        }
    }
    let mut rig = Rig::start(&cluster, &names);
    for (at, (_, pairs)) in cases.iter().enumerate() {
        root.run(&format!("INSERT INTO logged{at} SELECT * FROM scanned{at}"));
        for name in [format!("scanned{at}"), format!("logged{at}")] {
            for (_, asked) in *pairs {
                rig.await_stopped(&lookup(&name, &format!("'zz{asked}'")).strict());
                rig.assert_found(&lookup(&name, &format!("'{asked}'")));
                rig.await_stopped(&bound(&name, Value::Text(format!("zz{asked}"))));
                rig.assert_found(&bound(&name, Value::Text(asked.replace("\\0", "\0"))));
            }
            rig.assert_built_once(&name);
        }
    }
}

#[test]
fn a_key_is_found_through_any_character_set() {
    let keys = ["'aé'", "'b?'", "'cÃ©'"];
    let cluster = Lease::shared(
        &(table("t", "VARCHAR(20) COLLATE utf8mb4_bin", &keys)
            + &table("latin", "VARCHAR(20) COLLATE latin1_bin", &keys)
            + &table("bytes", "VARBINARY(20)", &["x'61e9'", "x'00610062'"])),
    );
    let mut rig = Rig::start(&cluster, "t latin bytes");
    let cases: &[(&str, &str, &[u8])] = &[
        ("NAMES latin1", "t", b"a\xe9"),
        ("NAMES latin1", "t", "cé".as_bytes()),
        ("NAMES latin1", "bytes", b"a\xe9"),
        ("NAMES swe7", "t", b"a`"),
        ("NAMES binary", "latin", "cé".as_bytes()),
        ("character_set_connection = ascii", "t", "bé".as_bytes()),
        ("character_set_connection = utf8mb3", "t", "b😀".as_bytes()),
        ("character_set_connection = latin1", "bytes", "aé".as_bytes()),
        ("character_set_connection = utf16", "bytes", b"ab"),
    ];
    for (setting, name, key) in cases {
        rig.log_in(Login::app());
        rig.await_stopped(&lookup(name, "'zz'"));
        rig.run_on_both(&format!("SET {setting}"));
        let start = format!("SELECT 1 FROM {name} WHERE k = '");
        let present = text([start.as_bytes(), key, b"'"].concat());
        assert!(finds(&mut rig, &lookup(name, "'zz'"), &present), "{setting}: {present}");
    }

    rig.log_in(Login { collation: 8, ..Login::app() });
    rig.await_stopped(&lookup("t", "'zz'"));
    rig.assert_found(&lookup("t", "'cé'"));

    rig.log_in(Login::app());
    // A blob is taken as it is, and so is the column under BINARY.
    let [absent, present] = ["zz", "cé"].map(|key| bound("latin", Value::Blob(key.into())));
    assert!(finds(&mut rig, &absent, &present));
    assert_all_found(&mut rig, "latin", ["zz", "cé"], &["= BINARY '#'"]);
    // The server refuses or mangles these, which is not the same as a miss.
    rig.await_stopped(&lookup("latin", "'zé'"));
    rig.assert_passed(&lookup("latin", "'b😀'"));
    rig.assert_passed(&text(b"SELECT 1 FROM t WHERE k = 'b\xff'"));
}

#[test]
fn padding_hides_no_key() {
    let cluster = Lease::shared(&table("bytes", "BINARY(4)", &["'ab'", "'c '"]));
    let no_pad = if cluster.mysqld().is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
    root(&cluster).run(&table("t", &format!("CHAR(5) COLLATE {no_pad}"), &["'ab'"]));
    let mut rig = Rig::start(&cluster, "t bytes");
    rig.root.run("INSERT INTO bytes (k) VALUES ('de'), (''); INSERT INTO t (k) VALUES ('de ')");
    rig.assert_holds("bytes", &[r"'ab\0\0'", r"'c \0\0'", r"'de\0\0'", r"'\0\0\0\0'"]);
    rig.assert_holds("t", &["'ab'", "'de'"]);
    rig.run_on_both("SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH'");
    rig.assert_holds("t", &["'ab   '", "'de   '"]);
    rig.assert_built_once("bytes");
}

#[test]
fn a_prepared_statement_is_judged_by_all_that_the_server_would_use() {
    let cluster = Lease::shared(&table("t", "VARCHAR(9)", &["'abc'"]));
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&bound("t", Value::Text("zz".into())));
    let id = rig.client.prepare("SELECT 1 FROM t WHERE k = ?");
    assert_eq!(rig.client.execute(id, &[Text("zz")]).text, "empty");
    assert_eq!(rig.client.execute_untyped(id, &[Text("abc")]).text, "1");
    rig.client.send_long_data(id, 0, "ab");
    rig.client.send_long_data(id, 0, "c");
    assert_eq!(rig.client.execute(id, &[Long]).text, "1");

    // It keeps the sql_mode that it was prepared under.
    let escaped = r"SELECT 1 FROM t WHERE k = '\a\B\c'";
    let id = rig.client.prepare(escaped);
    rig.run_on_both("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
    rig.await_stopped(&prepared(escaped, &[]));
    assert_eq!(rig.client.execute(id, &[]).text, "1");
}

#[test]
fn null_is_never_answered() {
    let cluster = Lease::shared(&table("t", "INT", &["NULL", "1"]));
    let mut rig = Rig::start(&cluster, "t t.id");
    rig.await_stopped(&lookup("t", "99"));
    rig.await_stopped(&bound("t", Value::Int(99)));
    rig.assert_passed(&lookup("t", "NULL"));
    rig.assert_passed(&bound("t", Value::Null));
    for condition in ["k IS NULL", "k <=> NULL"] {
        rig.assert_found(&text(format!("SELECT 1 FROM t WHERE {condition}")));
    }
    let by_null = text("SELECT id FROM t WHERE id IS NULL");
    rig.assert_passed(&by_null);
    rig.client.run("SET sql_auto_is_null = 1");
    rig.client.run("INSERT INTO t (k) VALUES (2)");
    assert_eq!(rig.ask(&by_null).0.text, "3");
}
