//! A write holds back only the lookups of its own rows, if those are known for sure.

use sluice_lab::{Random, seed, setting};

use super::*;

const TABLES: &str = "CREATE TABLE hot (id INT AUTO_INCREMENT PRIMARY KEY, n INT, wide LONGTEXT);
    INSERT INTO hot (n) VALUES (0), (0), (0), (0), (0), (0), (0), (0), (0);";

fn of(id: u64) -> String {
    format!("SELECT n FROM hot WHERE id = {id}")
}

/// Waits until only the writes that come next can hold a read back.
fn settle(lab: &Lab, reader: &mut Reader, table: &str) {
    lab.sync();
    let count = format!("SELECT COUNT(*) FROM {table}");
    for name in ["replica1", "replica2"] {
        reader.await_on(name, &hinted(&format!("using={name}"), &count), lab.direct().one(&count));
    }
}

#[test]
fn a_write_by_key_holds_back_only_its_own_rows() {
    let lab = lab(TABLES, PATIENT);
    let mut reader = Reader::new(&lab);
    settle(&lab, &mut reader, "hot");
    let _frozen = lab.freeze();
    let mut writer = lab.connect();
    writer.run("UPDATE hot SET n = 1 WHERE id = 1");
    writer.exec_drop("UPDATE hot SET n = ? WHERE id = ?", (2, 2.0)).unwrap();
    writer.run("INSERT INTO hot VALUES (20, 20, '')");
    writer.exec_drop("INSERT INTO hot (n, id) VALUES (?, ?)", (21, "21")).unwrap();
    writer.run("REPLACE INTO hot (id, n) VALUES (3, 3)");
    for sql in ["BEGIN", "UPDATE hot SET n = id WHERE id IN (4, 5)", "DELETE FROM hot WHERE id = 6"]
    {
        writer.run(sql);
    }
    reader.await_replica(&of(4), 0);
    writer.run("COMMIT");
    for id in [1, 2, 3, 4, 5, 20, 21] {
        reader.assert_on("primary", &of(id), id as i64);
        assert_eq!(
            reader.client.exec_first("SELECT n FROM hot WHERE id = ?", (id,)).unwrap(),
            Some(id)
        );
    }
    reader.assert_on("primary", "SELECT COUNT(*) FROM hot WHERE id IN (6, 7)", 1);
    reader.assert_on("primary", "SELECT COUNT(*) FROM hot", 10);
    reader.await_replica(&of(7), 0);
    reader.await_replica("SELECT SUM(n + 1) FROM hot WHERE id IN (7, 8, 22)", 2);
}

#[test]
fn rows_that_exist_stay_on_the_replicas_while_ids_are_generated() {
    let lab = lab(TABLES, PATIENT);
    let mut reader = Reader::new(&lab);
    settle(&lab, &mut reader, "hot");
    let _frozen = lab.freeze();
    lab.connect().run("INSERT INTO hot (n) VALUES (10), (11), (12)");
    reader.await_replica(&of(9), 0);
    // The reply to an insert gives only its first id.
    reader.assert_on("primary", &of(10), 10);
    assert!(reader.server_of(&of(11), 11).starts_with("primary+replica"));
    reader.assert_on("primary", "SELECT COUNT(*) FROM hot WHERE id = 12", 1);
    assert_eq!(
        reader.client.rows::<i64>("SELECT n FROM hot WHERE id IN (9, 12) ORDER BY id"),
        [0, 12]
    );
    assert_eq!(reader.client.one::<i64>("SELECT FOUND_ROWS()"), 2);
    assert!(reader.client.rows::<i64>(&of(13)).is_empty());

    // Lookups that share a connection.
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut client = lab.connect();
                for id in (9..=12).cycle().take(200) {
                    assert_eq!(client.one::<u64>(&of(id)), if id == 9 { 0 } else { id });
                }
            });
        }
    });
}

#[test]
fn a_long_reply_is_withheld_until_it_is_known_to_have_every_row() {
    let widen = "UPDATE hot SET wide = REPEAT('x', 30000 * id);";
    let lab = lab(&format!("{TABLES} {widen}"), PATIENT);
    let mut reader = Reader::new(&lab);
    settle(&lab, &mut reader, "hot");
    let _frozen = lab.freeze();
    reader.client.run("INSERT INTO hot (wide) VALUES ('a'), ('bc')");
    for (ids, lengths, asks_primary) in [
        ("9", &[270_000][..], false),
        ("1, 9", &[30_000, 270_000], false),
        ("1, 11", &[30_000, 2], true),
        ("8, 9, 11", &[240_000, 270_000, 2], true),
        ("7, 8", &[210_000, 240_000], true),
    ] {
        let sql = format!("SELECT wide FROM hot WHERE id IN ({ids}) ORDER BY id");
        let rows = reader.client.rows::<String>(&sql);
        assert_eq!(rows.iter().map(String::len).collect::<Vec<_>>(), lengths, "{sql}");
        assert_eq!(reader.watch.ran_on(&sql).contains(&"primary"), asks_primary, "{sql}");
    }
}

#[test]
fn a_long_reply_that_times_out_while_it_is_withheld_gives_only_the_error() {
    let double = "INSERT INTO hot (wide) SELECT REPEAT('x', 100000) FROM hot;".repeat(5);
    let lab = lab(&format!("{TABLES} {double}"), PATIENT);
    let mut reader = Reader::new(&lab);
    settle(&lab, &mut reader, "hot");
    let ids = lab.direct().rows::<String>("SELECT id FROM hot");
    let sql = format!("SELECT wide FROM hot WHERE id IN ({})", ids.join(","));
    let _frozen = lab.freeze();
    reader.client.run("INSERT INTO hot (n) VALUES (1)");
    let mut timeouts = 0;
    // Where in the reply the time runs out is up to the machine.
    for millis in [1, 2, 3, 5, 8, 13, 21, 34] {
        reader.client.run(&match lab.mysqld().is_mariadb {
            true => format!("SET max_statement_time = 0.{millis:03}"),
            false => format!("SET max_execution_time = {millis}"),
        });
        match reader.client.query::<Option<String>, _>(&sql) {
            Ok(rows) => assert_eq!(rows.len(), ids.len()),
            Err(error) => {
                let error = error.to_string();
                assert!(error.contains("1969") || error.contains("3024"), "{error}");
                timeouts += 1;
            }
        }
    }
    assert!(timeouts > 0);
}

#[test]
fn while_an_insert_runs_only_ids_that_were_found_before_it_are_read_from_a_replica() {
    let lab = lab(TABLES, PATIENT);
    let (mut reader, mut gate) = (Reader::new(&lab), lab.direct());
    settle(&lab, &mut reader, "hot");
    for is_first in [true, false] {
        gate.run("BEGIN; SELECT * FROM hot FOR UPDATE");
        thread::scope(|scope| {
            scope.spawn(|| lab.connect().run("INSERT INTO hot (n) VALUES (1)"));
            await_running(lab.primary(), "INSERT INTO hot");
            if is_first {
                reader.assert_on("primary", &of(5), 0);
            } else {
                reader.await_replica(&of(4), 0);
                reader.assert_on("primary", &of(6), 0);
            }
            gate.run("COMMIT");
        });
    }
}

#[test]
fn a_lookup_that_is_stopped_on_a_replica_does_not_run_again() {
    let lab = lab(TABLES, PATIENT);
    let mut reader = Reader::new(&lab);
    settle(&lab, &mut reader, "hot");
    let mut lock = lab.replicas()[0].root();
    lock.run("LOCK TABLES shop.hot WRITE");
    reader.client.run("INSERT INTO hot (n) VALUES (1)");
    let (id, sql) = (reader.client.connection_id(), hinted("using=replica1", &of(1)));
    thread::scope(|scope| {
        let lookup = scope.spawn(|| reader.client.query_drop(&sql));
        await_running(&lab.replicas()[0], &sql);
        lab.connect().run(&format!("KILL QUERY {id}"));
        assert!(lookup.join().unwrap().unwrap_err().to_string().contains("1317"));
    });
    assert_eq!(reader.watch.ran_on(&sql), ["replica1"]);
}

#[test]
fn a_write_that_reaches_a_row_without_naming_it_is_seen() {
    let setup = "CREATE TABLE t (id TINYINT PRIMARY KEY, n INT, u INT UNIQUE, up TINYINT,
            FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE);
        INSERT INTO t VALUES (1, 0, 1, NULL), (2, 0, 2, 1), (3, 0, 3, NULL), (4, 0, 4, NULL), (5, 0, 5, NULL);
        CREATE TABLE moved (id INT PRIMARY KEY, n INT);
        CREATE TRIGGER move BEFORE INSERT ON moved FOR EACH ROW SET NEW.id = NEW.id + 1;
        CREATE TABLE named (id VARCHAR(3) PRIMARY KEY, n INT); INSERT INTO named VALUES ('e', 0), ('07', 0);
        CREATE TABLE hiding (a INT INVISIBLE, id INT PRIMARY KEY, n INT);";
    let lab = lab(setup, PATIENT);
    let mut writer = lab.connect();
    writer.run("SET sql_mode = ''");
    let mut reader = Reader::new(&lab);
    for (write, table, id) in [
        ("DELETE FROM t WHERE id = 1", "t", "2"),
        ("INSERT INTO t VALUES (9, 1, 3, NULL) ON DUPLICATE KEY UPDATE n = 1", "t", "3"),
        ("REPLACE INTO t VALUES (9, 1, 4, NULL)", "t", "4"),
        ("UPDATE t SET _rowid = 6 WHERE id = 5", "t", "6"),
        ("INSERT INTO t (id, n) VALUES (300, 1)", "t", "127"),
        ("INSERT INTO moved VALUES (1, 1)", "moved", "2"),
        ("UPDATE named SET n = 1 WHERE id = 'É'", "named", "'e'"),
        ("UPDATE named SET n = 2 WHERE id = 'E'", "named", "'e'"),
        ("UPDATE named SET n = 1 WHERE id = 7", "named", "'07'"),
        ("INSERT INTO named VALUES ('abcd', 1)", "named", "'abc'"),
        ("INSERT INTO hiding VALUES (1, 2)", "hiding", "1"),
    ] {
        settle(&lab, &mut reader, table);
        let read = format!("SELECT n FROM {table} WHERE id = {id}");
        let (before, _frozen) = (reader.client.rows::<i64>(&read), lab.freeze());
        writer.run(write);
        let after = lab.direct().rows::<i64>(&read);
        assert_ne!(before, after, "{write} must change the answer");
        assert_eq!(reader.client.rows::<i64>(&read), after, "{write}");
    }
}

#[test]
fn a_key_that_ddl_has_just_changed_is_not_gone_by() {
    let lab = lab("CREATE TABLE t (id INT PRIMARY KEY, n INT);", PATIENT);
    let mut reader = Reader::new(&lab);
    for (round, place) in ["FIRST", "AFTER id"].into_iter().cycle().take(6).enumerate() {
        settle(&lab, &mut reader, "t");
        reader.client.run(&format!("ALTER TABLE t MODIFY n INT {place}"));
        settle(&lab, &mut reader, "t");
        let _frozen = lab.freeze();
        let row = if place == "FIRST" { format!("77, {round}") } else { format!("{round}, 77") };
        reader.client.run(&format!("INSERT INTO t VALUES ({row})"));
        reader.assert_on("primary", &format!("SELECT n FROM t WHERE id = {round}"), 77);
    }
}

/// For each collation under which a string key gets stamps of its own, the server's own word.
#[test]
fn strings_that_a_collation_calls_equal_are_one_row() {
    let cluster = Lease::shared("");
    let mut root = cluster.primary().root();
    let names = "SELECT collation_name, character_set_name FROM information_schema.collations \
        WHERE character_set_name IN ('utf8mb4', 'utf8mb3', 'latin1', 'ascii')";
    let printable = || (b' '..=b'~').map(|byte| char::from(byte).to_string());
    let letters = || "acdehilnorsz-".chars();
    let pairs = letters().flat_map(|one| letters().map(move |other| format!("{one}{other}")));
    let texts: Vec<String> = printable().chain(pairs).collect();
    root.run("CREATE TABLE shop.texts (s VARCHAR(2) CHARACTER SET ascii)");
    let rows = vec!["(?)"; texts.len()].join(",");
    root.exec_drop(format!("INSERT INTO shop.texts VALUES {rows}"), texts).unwrap();
    let mut collations = root.rows::<(String, String)>(names);
    collations.retain(|(collation, _)| sluice::sql::is_plain_collation(collation));
    assert!(collations.len() >= 12, "{collations:?}");
    let essence = |text: &str| text.to_lowercase().replace(|own: char| !own.is_alphanumeric(), "");
    for (collation, charset) in collations {
        let equal = format!(
            "SELECT a.s, b.s FROM shop.texts a, shop.texts b \
             WHERE CONVERT(a.s USING {charset}) = CONVERT(b.s USING {charset}) COLLATE {collation}"
        );
        for (one, other) in root.rows::<(String, String)>(&equal) {
            assert_eq!(essence(&one), essence(&other), "{collation}");
        }
    }
}

/// `SLUICE_ROWS` sets the table's size, and the number of statements follows.
#[test]
fn nearly_all_lookups_leave_the_primary_in_a_mix_with_writes() {
    const CLIENTS: u64 = 8;
    let rows: u64 = setting("SLUICE_ROWS").unwrap_or(30_000);
    let digits = (0..10).map(|digit| format!("SELECT {digit}")).collect::<Vec<_>>().join(" UNION ");
    let places: Vec<_> = (0..rows.to_string().len()).map(|n| format!("({digits}) t{n}")).collect();
    let fill = format!("INSERT INTO hot (n) SELECT 0 FROM {} LIMIT {rows};", places.join(", "));
    let lab = lab(&format!("{TABLES} {fill}"), PATIENT);
    let (mut reader, seed) = (Reader::new(&lab), seed());
    settle(&lab, &mut reader, "hot");
    thread::scope(|scope| {
        for number in 0..CLIENTS {
            let (mut client, mut random) = (lab.connect(), Random(seed + number));
            scope.spawn(move || {
                for _ in 0..rows / 5 / CLIENTS {
                    let id = 1 + random.below(rows);
                    match random.below(40) {
                        0 => client.run(&format!("UPDATE hot SET n = n + 1 WHERE id = {id}")),
                        1 => client.run("INSERT INTO hot (n) VALUES (0)"),
                        _ => assert_eq!(client.rows::<i64>(&of(id)).len(), 1),
                    }
                }
            });
        }
    });
    let counts = reader.watch.counts("SELECT n FROM hot WHERE id");
    let share = 1.0 - counts[0] as f64 / counts.iter().sum::<usize>() as f64;
    println!("lookups by server: {counts:?}; {:.2}% left the primary", 100.0 * share);
    assert!(share >= 0.9, "{counts:?}");
}
