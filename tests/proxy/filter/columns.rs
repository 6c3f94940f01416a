//! The columns that can be filtered, as the scan and the binary log give them, and those that cannot.

use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lease, Sql};

use super::ask::lookup;
use super::gate::Gate;
use super::rig::{ANSWERING, Rig, filters, root, table};
use crate::support::PATIENT;

#[test]
fn each_type_of_key_is_read_alike_from_the_scan_and_the_log() {
    let long = format!("'{}'", "é".repeat(200));
    let cases: &[(&str, &[&str])] = &[
        ("TINYINT", &["-128", "-1", "127"]),
        ("TINYINT UNSIGNED", &["128", "255"]),
        ("SMALLINT", &["-32768", "32767"]),
        ("MEDIUMINT", &["-5", "-8388608", "8388607"]),
        ("MEDIUMINT UNSIGNED", &["16777211"]),
        ("INT", &["-2147483648", "0"]),
        ("INT UNSIGNED", &["4294967295"]),
        ("INT(4) ZEROFILL", &["7", "4294967295"]),
        ("BIGINT", &["-9223372036854775808", "9223372036854775807"]),
        ("BIGINT UNSIGNED", &["18446744073709551615"]),
        ("BINARY(4)", &[r"'ab\0\0'", "'ab  '", r"'\0\0\0\0'"]),
        ("VARBINARY(300)", &[r"'ab\0'", "'é '", "''"]),
        ("CHAR(200)", &[&long, "''"]),
        ("CHAR(10) CHARSET latin1", &["'é€'"]),
        ("VARCHAR(255) CHARSET latin1", &[&long]),
        ("VARCHAR(200) CHARSET utf8mb3", &[&long]),
    ];
    let (mut setup, mut names) = (String::new(), String::new());
    for (at, (kind, keys)) in cases.iter().enumerate() {
        setup += &(table(&format!("scanned{at}"), kind, keys)
            + &table(&format!("logged{at}"), kind, &[]));
        names += &format!("scanned{at} logged{at} ");
    }
    let cluster = Lease::shared(&format!("SET NAMES utf8mb4; {setup}"));
    let mut rig = Rig::start(&cluster, &names);
    for (at, (_, keys)) in cases.iter().enumerate() {
        rig.root.run(&format!("INSERT INTO logged{at} SELECT * FROM scanned{at}"));
        for name in [format!("scanned{at}"), format!("logged{at}")] {
            rig.assert_holds(&name, keys);
            rig.assert_built_once(&name);
        }
    }
}

#[test]
fn a_key_is_found_behind_a_column_of_every_type() {
    let labels = |count| (0..count).map(|n| format!("'m{n}'")).collect::<Vec<_>>().join(",");
    let mut columns: Vec<(String, &str)> = Vec::new();
    let mut add =
        |kinds: &str, value| columns.extend(kinds.split(';').map(|kind| (kind.into(), value)));
    add("TINYINT;SMALLINT;MEDIUMINT;INT;BIGINT;FLOAT;DOUBLE", "-5");
    add("DECIMAL(1,0);DECIMAL(9,0);DECIMAL(10,2);DECIMAL(19,9);DECIMAL(65,30)", "-5");
    add("DECIMAL(7,7)", "0.5");
    add("BIT(1);BIT(8);BIT(9);BIT(64)", "1");
    add("YEAR", "2027");
    add("DATE", "'2027-01-02'");
    for digits in 0..=6 {
        add(
            &format!("DATETIME({digits});TIMESTAMP({digits}) NULL"),
            "'2027-01-02 03:04:05.678912'",
        );
        add(&format!("TIME({digits})"), "'-03:04:05.678912'");
    }
    add("CHAR(0);BINARY(0);VARCHAR(0)", "''");
    add("CHAR(63);CHAR(64);CHAR(255);CHAR(255) CHARSET latin1;BINARY(255)", "'abc'");
    add("VARCHAR(63);VARCHAR(64);VARBINARY(255);VARBINARY(256);CHAR(9) CHARSET utf16", "'abc'");
    add("TINYBLOB;TINYTEXT", "'abc'");
    add("BLOB;TEXT", "REPEAT('a', 300)");
    add("MEDIUMBLOB;MEDIUMTEXT;LONGBLOB;LONGTEXT", "REPEAT('a', 70000)");
    add(&format!("ENUM({});ENUM({})", labels(2), labels(300)), "'m1'");
    add(&[2, 9, 17, 25, 33, 64].map(|count| format!("SET({})", labels(count))).join(";"), "'m1'");
    add("JSON", "'{\"a\": [1, 2]}'");
    add("GEOMETRY;POINT", "POINT(1, 2)");
    add("INT INVISIBLE", "1");
    add("INT AS (c0 + 1) VIRTUAL;INT AS (c0 + 2) STORED", "DEFAULT");
    let cluster = Lease::shared("DO 0");
    // Each kind of server adds a hidden column for such an index.
    let hidden = if cluster.mysqld().is_mariadb {
        add("INET4", "'192.0.2.1'");
        add("INET6", "'2001:db8::'");
        add("UUID", "UUID()");
        add("VARCHAR(9) COMPRESSED;VARCHAR(300) COMPRESSED;BLOB COMPRESSED", "'abc'");
        "note TEXT, UNIQUE (note)"
    } else {
        "KEY ((c0 * 2))"
    };
    let list = |each: &dyn Fn(usize, &(String, &str)) -> String| {
        columns
            .iter()
            .enumerate()
            .map(|(at, column)| each(at, column))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let definitions = list(&|at, (kind, _)| format!("c{at} {kind}"));
    root(&cluster).run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, {definitions}, {hidden}); ALTER TABLE t ADD k INT, ADD KEY (k)"
    ));
    let mut rig = Rig::start(&cluster, "t");

    // All values, then every other one NULL, then the rest.
    let rows = [2, 0, 1].map(|gaps| {
        let values =
            list(&|at, (_, value)| if at % 2 == gaps { "DEFAULT" } else { value }.to_string());
        format!("({gaps}, {values}, {gaps} + 10)")
    });
    let names = list(&|at, _| format!("c{at}"));
    rig.root.run(&format!("INSERT INTO t (id, {names}, k) VALUES {}", rows.join(", ")));
    rig.assert_holds("t", &["10", "11", "12"]);
    rig.root.run("UPDATE t SET k = k + 10; DELETE FROM t WHERE id = 2");
    rig.assert_holds("t", &["20", "21"]);
    rig.assert_built_once("t");
}

#[test]
fn a_column_that_cannot_be_filtered_is_refused_until_it_is_changed() {
    let cluster =
        Lease::shared("CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUE (1)");
    // A definition with `$` for the table's name, what the log must say, and a key that it has.
    let mut cases: Vec<(String, &str, &str)> = Vec::new();
    let mut column =
        |kind: &str, why, stored, asked| cases.push((table("$", kind, &[stored]), why, asked));
    column("ENUM('a', 'b')", "its type is enum", "'b'", "2");
    column("YEAR", "its type is year", "2007", "7");
    column("DATE", "its type is date", "'2020-01-02'", "'20-1-2'");
    column("DECIMAL(5,2)", "its type is decimal", "7", "7");
    let mut collations =
        vec!["utf8mb4_czech_ci", "utf8mb4_danish_ci", "utf8mb4_spanish2_ci", "utf16_bin"];
    if cluster.mysqld().is_mariadb {
        let uuid = "'123e4567-e89b-12d3-a456-426655440000'";
        column("UUID", "its type is uuid", uuid, "'123E4567E89B12D3A456426655440000'");
        collations.extend(["utf8mb4_uca1400_ai_ci", "utf8mb4_myanmar_ci", "utf8mb4_thai_520_w2"]);
    } else {
        collations.extend(["utf8mb4_hu_0900_ai_ci", "utf8mb4_hr_0900_ai_ci"]);
    }
    for collation in collations {
        column(&format!("VARCHAR(9) COLLATE {collation}"), collation, "'ch'", "'ch'");
    }
    let plain = "not in a plain InnoDB table";
    let mut tables = vec![
        ("(id INT, k INT AS (id) VIRTUAL)", "make it STORED"),
        (
            "(id INT, k INT DEFAULT 1, FOREIGN KEY (k) REFERENCES parent (id) ON UPDATE CASCADE)",
            "ON UPDATE CASCADE",
        ),
        ("(id INT, k INT DEFAULT 1) ENGINE MyISAM", plain),
    ];
    if cluster.mysqld().is_mariadb {
        tables.push(("(id INT, k INT DEFAULT 1) WITH SYSTEM VERSIONING", plain));
        tables.push(("(id INT, k VARCHAR(9) COMPRESSED DEFAULT '1')", "store it uncompressed"));
    }
    for (definition, why) in tables {
        cases.push((
            format!("CREATE TABLE $ {definition}; INSERT INTO $ (id) VALUE (1)"),
            why,
            "'1'",
        ));
    }
    let merged = "CREATE TABLE part (k INT) ENGINE MyISAM; INSERT INTO part VALUE (1); \
                  CREATE TABLE $ (k INT) ENGINE MERGE UNION (part)";
    cases.push((merged.into(), plain, "1"));

    let (mut root, mut config) = (root(&cluster), PATIENT.to_owned());
    for (at, (definition, ..)) in cases.iter().enumerate() {
        root.run(&definition.replace('$', &format!("t{at}")));
        config += &filters(&format!("t{at}"));
    }
    root.run("CREATE VIEW viewed AS SELECT id AS k FROM parent");
    config += &filters("viewed parent unmade");
    let mut rig = Rig::launch(&cluster, Gate::before(cluster.primary()), &config);
    for (name, why) in
        [("viewed", plain), ("parent", "no such column"), ("unmade", "doesn't exist")]
    {
        rig.await_logged(name, why);
        rig.assert_passed(&lookup(name, "99"));
    }
    for (at, (_, why, key)) in cases.iter().enumerate() {
        let name = format!("t{at}");
        rig.await_logged(&name, why);
        rig.assert_passed(&lookup(&name, "'99'"));
        rig.assert_found(&lookup(&name, key));
        assert_eq!(rig.logged(&name, ANSWERING), 0, "{why}");
    }

    root.run(&table("unmade", "INT", &["5"]));
    for at in 0..cases.len() {
        root.run(&format!("DROP TABLE t{at}; {}", table(&format!("t{at}"), "INT", &["5"])));
    }
    rig.assert_holds("unmade", &["5"]);
    (0..cases.len()).for_each(|at| rig.assert_holds(&format!("t{at}"), &["5"]));
}

#[test]
fn a_cascade_that_is_added_later_stands_the_filter_down_until_it_is_dropped() {
    let cluster = Lease::shared(&(table("parent", "INT", &["1"]) + &table("t", "INT", &["1"])));
    let mut rig = Rig::start(&cluster, "t");
    rig.await_stopped(&lookup("t", "5"));
    rig.root.run(
        "ALTER TABLE t ADD CONSTRAINT link FOREIGN KEY (k) REFERENCES parent (id) ON UPDATE CASCADE",
    );
    rig.await_logged("t", "drop its ON UPDATE CASCADE");
    rig.root.run("UPDATE parent SET id = 5");
    rig.assert_passed(&lookup("t", "99"));
    rig.assert_found(&lookup("t", "5"));
    rig.root.run("ALTER TABLE t DROP FOREIGN KEY link");
    rig.assert_holds("t", &["5"]);
}

/// Sluice relies on this, since such a column would change without a trace in the binary log.
#[test]
fn the_server_lets_no_cascade_reach_a_stored_column() {
    let cluster = Lease::shared(&table("parent", "INT", &[]));
    for action in ["UPDATE CASCADE", "UPDATE SET NULL", "DELETE SET NULL"] {
        let link = format!("FOREIGN KEY (p) REFERENCES parent (id) ON {action}");
        let (mut root, stored) = (root(&cluster), "k INT AS (IFNULL(p, 0)) STORED");
        root.run(&format!("CREATE TABLE t (p INT, {stored}); CREATE TABLE u (p INT, {link})"));
        for ddl in [
            format!("CREATE TABLE w (p INT, {stored}, {link})"),
            format!("ALTER TABLE t ADD {link}"),
            format!("ALTER TABLE u ADD {stored}"),
        ] {
            assert!(root.query_drop(&ddl).is_err(), "{ddl}");
        }
        root.run("DROP TABLE t, u");
    }
}

#[test]
fn a_key_that_is_not_valid_text_stands_the_filter_down_until_it_goes() {
    let cluster = Lease::shared(&table("t", "VARCHAR(9) COLLATE utf8mb4_general_ci", &["'a'"]));
    let mut rig = Rig::start(&cluster, "t");
    let surrogate = "INSERT INTO t (id, k) VALUES (5, x'61eda080')";
    if rig.is_mariadb() {
        rig.root.run(surrogate);
        rig.await_logged("t", "not valid for the column's type or character set");
        rig.assert_passed(&lookup("t", "'99'"));
        rig.root.run("DELETE FROM t WHERE id = 5");
    } else {
        assert!(rig.root.query_drop(surrogate).is_err(), "MySQL now stores surrogates");
    }
    rig.assert_holds("t", &["'a'"]);
}
