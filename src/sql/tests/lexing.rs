use super::*;

const SEEN: &str = "Routine +ctr";
const GATED: &str = "ServerSpecific";

#[test]
fn versions() {
    for (text, mariadb, version) in [
        ("8.4.2", false, 80402),
        ("8.0.32-0ubuntu0.22.04.2-log", false, 80032),
        ("10.11.19-MariaDB-0+deb12u1-log", true, 101119),
        ("5.5.5-10.11.19-MariaDB", true, 101119),
        ("", false, 0),
    ] {
        assert_eq!(Dialect::from_version(text), Dialect { mariadb, version });
    }
}

#[test]
fn comments_and_literals_end_where_the_server_ends_them() {
    check(&[
        ("SELECT 5--bump()", SEEN),
        ("SELECT 5 --\tbump()", "replica"),
        ("SELECT '/*', bump(), '*/'", SEEN),
        ("SELECT 1 # it's\n, bump() -- isn't it", SEEN),
        ("SELECT 1 # a\r, bump()", "replica"),
        ("SELECT 1 AS `x'`, bump() AS `'y`", SEEN),
        (r"SELECT 1 AS `x\`, bump()", SEEN),
        (r"SELECT 'a\', bump() -- '", "replica"),
        (r"SELECT 'a\\', N'b''', x'00', bump()", SEEN),
        ("SELECT 1 /* /* */, bump()", SEEN),
        ("SELECT /*+ bump() */ 1 /*/ bump() */", "replica"),
        ("SELECT 1e1from t", "replica t"),
        ("SELECT 1.from t", "replica t"),
        ("SELECT .5e+1from t", "replica t"),
        ("SELECT 1from FROM t", "replica t"),
        ("SELECT 1 FROM db.1e1", "UnknownTable"),
        ("SELECT 1 FROM t WHERE a=0.1FOR UPDATE", "Locking"),
        ("SELECT 1\0", "replica"),
    ]);
    check_in(
        utf8(MARIADB),
        &[(r"SELECT \Nfrom t", "replica t"), ("SELECT 1 FROM .t", "replica t")],
    );
    check_in(utf8(MYSQL), &[("SELECT $a$'$a$, bump() -- '", SEEN)]);
    check_in(utf8(MARIADB), &[("SELECT 1 $a$, bump() $a$", SEEN)]);
}

#[test]
fn executable_comments_follow_the_version() {
    check(&[
        ("SELECT 1 /*! , 2 */", "replica"),
        ("SELECT 1 /*! , '*/', bump() */", SEEN),
        ("SELECT 1 /*!50000 , bump() */", SEEN),
        ("SELECT /*!40001 SQL_NO_CACHE */ 1", "replica"),
        ("SELECT 1 /*!99998 , 2 */", GATED),
        ("SELECT 1 /*!99999 /* x */ , bump() */", GATED),
        ("SELECT 1 /*!99999 '*/, bump() -- '", SEEN),
        ("SELECT 1 /*!999999 , bump() */", GATED),
        ("/*!40101 INSERT INTO t */ SELECT 1", "Write +t Generates"),
    ]);
    let cases =
        ["/*!80000 ,bump() */", "/*!080000 ,bump() */", "/*M! ,bump() */", "/*!100000 ,bump() */"];
    for (comment, on_mysql) in cases.into_iter().zip([true, true, false, false]) {
        let (mysql, mariadb) = if on_mysql { (SEEN, GATED) } else { (GATED, SEEN) };
        check_in(utf8(MYSQL), &[(format!("SELECT 1 {comment}"), mysql)]);
        check_in(utf8(MARIADB), &[(format!("SELECT 1 {comment}"), mariadb)]);
    }
}

#[test]
fn sql_mode_changes_quoting() {
    check_in(
        Mode::new(MYSQL, "utf8mb4", "PIPES_AS_CONCAT,ANSI_QUOTES"),
        &[
            (r#"SELECT "bump"()"#, SEEN),
            (r#"SELECT 1 AS "x\", bump() -- ""#, SEEN),
            (r#"SELECT "u" FROM "t""#, "replica t"),
        ],
    );
    let plain = Mode::new(MYSQL, "utf8mb4", "NO_BACKSLASH_ESCAPES");
    check_in(plain, &[(r"SELECT 'a\', bump() -- '", SEEN)]);
    let mssql = Mode::new(MARIADB, "utf8mb4", "MSSQL");
    check_in(mssql, &[("SELECT 1 [']]], [bump]() -- '", SEEN)]);
}

#[test]
fn a_trail_byte_is_not_punctuation() {
    for (charset, lead) in
        [("sjis", 0x95), ("cp932", 0xe0), ("gbk", 0xbf), ("gb18030", 0x81), ("big5", 0xa5)]
    {
        let around =
            |before: &str, after: &str| [before.as_bytes(), &[lead], after.as_bytes()].concat();
        let string = around("SELECT '", "\\', bump() -- '");
        check_in(
            Mode::new(MYSQL, charset, ""),
            &[
                (string.clone(), SEEN),
                (around("SELECT 1 `", "``, bump() -- `"), SEEN),
                (around("SELECT 1 a", "`, bump() -- `"), SEEN),
                (around("SELECT '\\", "\\', bump() -- '"), "replica"),
            ],
        );
        check_in(Mode::new(MYSQL, "latin1", ""), &[(string, "replica")]);
    }
}

#[test]
fn names_in_other_character_sets_are_unknown() {
    check_in::<&[u8]>(
        Mode::new(MYSQL, "latin1", ""),
        &[
            (b"SELECT a AS \xe9 FROM t", "replica t"),
            (b"SELECT 1 FROM t FOR\xa0UPDATE", "Locking"),
            (b"SELECT 1 FROM `gr\xc3\xb6\xc3\x9fe`", "UnknownTable"),
            (b"DELETE FROM \xe9", "Write +größe everything"),
            (b"CREATE TEMPORARY TABLE \xe9 (a INT)", "Write leaves(Unknown)"),
            (b"SELECT 1 --\xa0'\n, bump() -- '", "anything"),
        ],
    );
    check_in::<&[u8]>(
        Mode::new(MYSQL, "cp850", ""),
        &[(b"SELECT '\xff' FROM t", "replica t"), (b"SELECT 1 FROM t FOR\xffUPDATE", "anything")],
    );
}

#[test]
fn a_sure_syntax_error_leaves_nothing() {
    for sql in ["", " ; ", "/* c */", "SELEC @a", "DELETE FROM t WHERE 'x", "DO 1 /*", "/*! DO 1"] {
        check(&[(sql, "Unknown")]);
    }
    check(&[("SET", "SessionState"), ("USE", "SessionState settings")]);
}

#[test]
fn hints() {
    let cases = [
        ("/* sluice: using=a */ SELECT 1", [Some("a"), None, None]),
        (
            "/* app */ # x\n-- y\n /*SLUICE:Consistency=strict,USING=B*/ DO 1",
            [Some("B"), Some("strict"), None],
        ),
        ("/* sluice: usng=a using= consistency=x */", [None, Some("x"), Some("usng=a")]),
        ("/* sluice: using=a using=b */", [Some("a"), None, Some("using=b")]),
        ("SELECT /* sluice: using=a */ 1", [None; 3]),
        ("/*! SELECT */ /* sluice: using=a */ 1", [None; 3]),
        ("/* not sluice: using=a */", [None; 3]),
        ("/* sluice: using=a", [None; 3]),
    ];
    for (sql, expected) in cases {
        let catalog = Catalog::default();
        let (_, hint) = Analyzer::new().plan(sql.as_bytes(), &context(utf8(MYSQL), &catalog));
        let expected = expected.map(|part| part.map(str::as_bytes));
        assert_eq!([hint.using, hint.consistency, hint.stray], expected, "{sql}");
    }
}
