use super::*;

const CATALOG: &str = "Write Catalog MayCommit";
const COLUMNS: &str = "Write +t Columns MayCommit";
const LOGINS: &str = "Write Logins MayCommit";

#[test]
fn ddl_says_how_much_it_changes() {
    check(&[
        ("CREATE TABLE n (a VARCHAR(3), KEY k (a(2)), FOREIGN KEY (a) REFERENCES t (a))", CATALOG),
        ("CREATE TABLE n (a INT) PARTITION BY LIST (a) (PARTITION p VALUES IN (1))", CATALOG),
        ("CREATE TABLE n AS SELECT @a := 1", "Write Catalog MayCommit leaves(UserVariable)"),
        ("CREATE DATABASE d", CATALOG),
        ("ALTER TABLE t ADD c INT, RENAME COLUMN a TO b, ADD KEY k (a)", COLUMNS),
        ("ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4", COLUMNS),
        ("CREATE UNIQUE INDEX k ON t (a)", COLUMNS),
        ("DROP INDEX k ON db.t", COLUMNS),
        ("OPTIMIZE LOCAL TABLE t", COLUMNS),
        ("ALTER TABLE scratch ADD c INT", "Write ?scratch Columns MayCommit"),
        ("ALTER TABLE t ENGINE = MyISAM", CATALOG),
        ("ALTER TABLE t ADD CONSTRAINT c FOREIGN KEY (a) REFERENCES u (a)", CATALOG),
        ("ALTER TABLE t DROP CONSTRAINT c", CATALOG),
        ("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u", CATALOG),
        ("ALTER TABLE t ALTER a SET DEFAULT (NEXT VALUE FOR s)", CATALOG),
        ("ALTER TABLE t RENAME TO n", "Write Catalog MayCommit RenameTable"),
        ("RENAME TABLE t TO n, u TO t", "Write Catalog MayCommit RenameTable"),
        ("DROP TABLE IF EXISTS T, other.t", "Write Catalog MayCommit drop(T) drop(other.t)"),
        ("DROP DATABASE db", "Write Catalog MayCommit settings"),
        ("ANALYZE TABLE t", "ServerSpecific MayCommit"),
        ("CREATE USER 'u'@'h' IDENTIFIED BY 'p'", LOGINS),
        ("GRANT SELECT (a) ON t TO u@h", LOGINS),
        ("RENAME USER a@h TO b@h", LOGINS),
        ("SET PASSWORD FOR 'u'@'h' = 'p'", LOGINS),
        ("SET DEFAULT ROLE a, b TO u@h", LOGINS),
        ("FLUSH PRIVILEGES", "SessionState Logins MayCommit"),
    ]);
}

#[test]
fn temporary_tables_change_nothing_shared() {
    check(&[
        ("CREATE TEMPORARY TABLE t (a DECIMAL(3), KEY k (a))", "Write create(t)"),
        ("create temporary table if not exists other.`N``` like t", "Write create(other.N`)"),
        ("CREATE TEMPORARY TABLE n AS SELECT bump() FROM t", "Write +ctr create(n)"),
        ("CREATE TEMPORARY TABLE n (a INT) ENGINE=MERGE UNION=(myisam)", "Write leaves(Unknown)"),
        ("DROP TEMPORARY TABLE IF EXISTS n, m", "Write drop(n) drop(m)"),
    ]);
}

#[test]
fn a_body_is_not_run_and_its_semicolons_make_no_batch() {
    let definitions = [
        "CREATE DEFINER = 'u'@'h' SQL SECURITY INVOKER VIEW n AS SELECT bump(), ROW_COUNT()",
        "CREATE PROCEDURE n() SET @a = 1",
        "CREATE DEFINER = CURRENT_USER() PROCEDURE n(a INT) COMMENT 'x' NOT DETERMINISTIC \
         SQL SECURITY DEFINER top: BEGIN SET @a = 1; IF a THEN LEAVE top; END IF; END top",
        "CREATE DEFINER = user@h FUNCTION n() RETURNS CHAR(3) CHARSET utf8 NO SQL \
         BEGIN SET @a = CASE 1 WHEN 1 THEN 2 END; RETURN IF(1, 2, 3); END",
        "CREATE FUNCTION IF NOT EXISTS n() RETURNS INT RETURN CASE WHEN 1 THEN 2 END",
        "CREATE TRIGGER n BEFORE INSERT ON t FOR EACH ROW FOLLOWS m \
         IF NEW.end THEN SET @a = 1; ELSEIF 1 THEN SELECT begin, end FROM t; ELSE DO 1; END IF",
        "CREATE EVENT n ON SCHEDULE EVERY 1 DAY DO BEGIN DECLARE EXIT HANDLER FOR NOT FOUND, \
         SQLSTATE '23000' BEGIN END; REPEAT DO 1; UNTIL 1 END REPEAT; END",
        "ALTER EVENT n DO WHILE 1 DO CASE 1 WHEN 1 THEN DO 1; ELSE DO 2; END CASE; END WHILE",
    ];
    for sql in definitions {
        check(&[
            (sql, CATALOG),
            (&format!("{sql};"), CATALOG),
            (
                &format!("{sql}; SET @b = 1"),
                "Batch Catalog MayCommit compound leaves(UserVariable)",
            ),
        ]);
        assert_eq!(plan(sql).recalls, []);
    }
    check(&[("CREATE PROCEDURE n() BEGIN DO 1; DO 2", "anything")]);
}

#[test]
fn only_lone_table_ddl_names_all_that_it_redefines() {
    let names = |sql| {
        let text = |name: &ExactName| {
            String::from_utf8([&*name.schema, b".", &*name.name].concat()).unwrap()
        };
        plan(sql).redefines.map(|tables| tables.iter().map(text).collect::<Vec<_>>().join(" "))
    };
    for (sql, expected) in [
        ("CREATE TABLE IF NOT EXISTS a.New (id INT REFERENCES t (id))", "a.New"),
        ("CREATE OR REPLACE TABLE a.`x y` LIKE t", "a.x y"),
        ("DROP TABLE IF EXISTS a.x, b.y CASCADE", "a.x b.y"),
        ("ALTER TABLE a.x DROP FOREIGN KEY k, RENAME COLUMN b TO c", "a.x"),
        ("CREATE UNIQUE INDEX i ON a.x (n)", "a.x"),
        ("DROP TEMPORARY TABLE x", ""),
    ] {
        assert_eq!(names(sql).as_deref(), Some(expected), "{sql}");
    }
    for sql in [
        "ALTER TABLE x RENAME TO y",
        "ALTER TABLE x EXCHANGE PARTITION p WITH TABLE y",
        "RENAME TABLE x TO y",
        "CREATE TABLE x (id INT); DROP TABLE y",
        "CREATE VIEW x AS SELECT 1",
        "DROP DATABASE a",
        "SELECT 1",
    ] {
        assert_eq!(names(sql), None, "{sql}");
    }
}
