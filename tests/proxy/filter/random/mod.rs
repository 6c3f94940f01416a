//! Sluice against the primary, over random keys and spellings, while others write.
//!
//! `SLUICE_SEED` repeats a run's keys, though not its timing. `SLUICE_LOOKUPS` sets its length.

mod keys;
mod writer;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::mysql::Conn;
use sluice_lab::{APP, Cluster, Lease, Port, Proxy, Random, SCHEMA, Sql, seed, setting, wait_for};

use self::keys::{Column, Key};
use self::writer::{History, Writer};
use super::rig::{ANSWERING, DOWN, filters, root};
use crate::raw::{Caps, Client, Expect, Int, Login, Text};
use crate::support::{SLUICE, log_in, logged};

const READERS: u64 = 4;
const BATCH: usize = 25;
const MAX_LAG: Duration = Duration::from_secs(1);

/// Each of these that the server has is used, and each `_bin` collation of their character sets.
const COLLATIONS: &str = "'utf8mb4_0900_ai_ci', 'utf8mb4_0900_as_ci', 'utf8mb4_0900_as_cs', \
    'utf8mb4_general_ci', 'utf8mb4_general_nopad_ci', 'utf8mb4_unicode_ci', \
    'utf8mb4_unicode_nopad_ci', 'utf8mb4_unicode_520_ci', 'utf8mb3_general_ci', \
    'utf8mb3_unicode_ci', 'latin1_swedish_ci', 'latin1_general_ci', 'latin1_general_cs', \
    'ascii_general_ci'";

fn columns(cluster: &Cluster) -> Vec<Column> {
    let collations: Vec<String> = root(cluster).rows(&format!(
        "SELECT collation_name FROM information_schema.collations WHERE collation_name IN ({COLLATIONS}) \
         OR collation_name REGEXP '^(utf8mb[34]|latin1|ascii)_.*bin$' ORDER BY 1"
    ));
    assert!(collations.len() >= 14, "{collations:?}");
    let strings = collations.iter().map(|name| format!("VARCHAR(90) COLLATE {name}"));
    let others =
        ["CHAR(90)", "CHAR(90) COLLATE utf8mb4_unicode_ci", "VARBINARY(200)"].map(String::from);
    let integers = [
        Column::integers("MEDIUMINT", -50, 1),
        Column::integers("INT UNSIGNED", u32::MAX.into(), -3),
        Column::integers("BIGINT", (1 << 53) - 50, 1),
    ];
    strings.chain(others).map(|kind| Column::strings(&kind)).chain(integers).collect()
}

/// No fewer than the lookups that the servers have run, since the monitor's queries count too.
fn selects(cluster: &Cluster) -> u64 {
    let status = "SHOW GLOBAL STATUS LIKE 'Com_select'";
    cluster.servers().iter().map(|server| server.root().one::<(String, u64)>(status).1).sum()
}

#[test]
fn no_lookup_misses_a_row_that_the_primary_has() {
    let seed = seed();
    let lookups = setting("SLUICE_LOOKUPS").unwrap_or(15_000);

    let cluster = Lease::shared("DO 0");
    let history = History::new(seed, columns(&cluster));
    let direct = Conn::new(APP.at(cluster.primary().port()).db_name(Some(SCHEMA))).unwrap();
    let (mut behind, mut root) = (Writer::new(&history, direct, true), root(&cluster));
    let port = Port::free();
    let mut config = format!("listen = '127.0.0.1:{}'\n{}", port.number(), cluster.config());
    config += &format!("[routing]\nmax_lag = '{MAX_LAG:?}'\n");
    for (table, Column { kind, .. }) in history.columns.iter().enumerate() {
        root.run(&format!(
            "CREATE TABLE t{table} (id BIGINT PRIMARY KEY, k {kind}, v BIGINT, KEY (k))"
        ));
        behind.insert(table, 60);
        behind.acknowledge();
        config += &filters(&format!("t{table}"));
    }
    let mut proxy = Proxy::launch_on(port, SLUICE, &config, "info");
    proxy.await_login();
    let through = Writer::new(&history, log_in(&proxy, APP), false);

    let (mut tally, mut reached) = (Tally::default(), 0);
    let mut started = Instant::now();
    thread::scope(|scope| {
        // The writers race the scans too. They stop when their senders drop, also in a panic.
        let _running = [behind, through].map(|mut writer| {
            let (running, stop) = mpsc::channel::<()>();
            let timed_out = Err(mpsc::RecvTimeoutError::Timeout);
            scope.spawn(move || {
                while stop.recv_timeout(Duration::from_millis(5)) == timed_out {
                    writer.write();
                }
            });
            running
        });
        // They are built one at a time, so each has its own timeout.
        for built_count in 1..=history.columns.len() {
            wait_for("the next filter", || logged(&proxy, &[ANSWERING]).len() >= built_count);
        }
        let before = selects(&cluster);
        started = Instant::now();
        let ports = [proxy.port(), cluster.primary().port()];
        let readers: Vec<_> = (0..READERS)
            .map(|index| Reader::new(&history, ports, index))
            .map(|reader| scope.spawn(move || reader.run(lookups.div_ceil(READERS))))
            .collect();
        for reader in readers {
            let own = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            tally.asked += own.asked;
            tally.found += own.found;
            tally.direct += own.direct;
        }
        reached = selects(&cluster) - before - tally.direct;
    });

    let Tally { asked, found, .. } = tally;
    let stopped = asked.saturating_sub(reached);
    println!(
        "{asked} lookups on {} columns in {:.0?}: {found} had rows, at least {stopped} were \
         stopped, none missed a row",
        history.columns.len(),
        started.elapsed()
    );
    assert_eq!(logged(&proxy, &[DOWN]), [""; 0]);
    assert!(stopped > asked / 4 && found > asked / 10, "too few for the run to show anything");
}

#[derive(Default)]
struct Tally {
    asked: u64,
    found: u64,
    /// Lookups that were sent straight to the primary, and that it counted.
    direct: u64,
}

struct Lookup {
    table: usize,
    keys: Vec<Key>,
    is_prepared: bool,
}

/// A connection, with a plain and a strict statement prepared for each table.
struct Side(Client, Vec<[u32; 2]>);

fn sql(table: usize, is_strict: bool, keys: &[String]) -> String {
    let hint = if is_strict { "/* sluice: consistency=strict */ " } else { "" };
    match keys {
        [key] => format!("{hint}SELECT v FROM t{table} WHERE k = {key}"),
        _ => format!("{hint}SELECT v FROM t{table} WHERE k IN ({})", keys.join(", ")),
    }
}

impl Side {
    fn new(port: u16, tables: usize) -> Self {
        let mut client = Login::app().with(Caps::CLIENT_DEPRECATE_EOF).connect(port);
        let prepare =
            |table| [false, true].map(|strict| client.prepare(&sql(table, strict, &["?".into()])));
        let statements = (0..tables).map(prepare).collect();
        Self(client, statements)
    }

    fn ask<'a>(&mut self, lookups: impl Iterator<Item = (&'a Lookup, bool)>) -> Vec<String> {
        let command = |(lookup, is_strict): (&Lookup, bool)| {
            let value = match &lookup.keys[..] {
                [Key::Integer(value)] if lookup.is_prepared => Int(*value as i64),
                [Key::Text(text)] if lookup.is_prepared => Text(text),
                keys => {
                    let keys: Vec<_> = keys.iter().map(Key::sql).collect();
                    return (
                        self.0.query_payload(sql(lookup.table, is_strict, &keys)),
                        Expect::Results,
                    );
                }
            };
            let id = self.1[lookup.table][usize::from(is_strict)];
            (self.0.execute_payload(id, &[value], true, false), Expect::BinaryResults)
        };
        let commands: Vec<_> = lookups.map(command).collect();
        self.0.pipeline(&commands)
    }
}

struct Reader<'a> {
    history: &'a History,
    sluice: Side,
    primary: Side,
    random: Random,
}

fn versions(reply: &str) -> impl Iterator<Item = u64> {
    reply.split(';').filter_map(|version| version.parse().ok())
}

impl<'a> Reader<'a> {
    fn new(history: &'a History, ports: [u16; 2], index: u64) -> Self {
        let [sluice, primary] = ports.map(|port| Side::new(port, history.columns.len()));
        Self { history, sluice, primary, random: Random(history.seed ^ (index + 1) << 8) }
    }

    fn choose(&mut self) -> Lookup {
        let (History { seed, columns, keys, .. }, random) = (self.history, &mut self.random);
        let table = random.below(columns.len() as u64) as usize;
        let count = keys[table].load(SeqCst);
        let length = if random.one_in(8) { 3 } else { 1 };
        let key = |_| {
            let n = match random.below(6) {
                // Being written just now.
                0 => count + 1 - random.below(4),
                1 | 2 => random.below(count),
                _ => count + random.below(1_000_000),
            };
            columns[table].asked(*seed, n, random)
        };
        Lookup { table, keys: (0..length).map(key).collect(), is_prepared: random.one_in(3) }
    }

    /// A version that the primary has both before and after Sluice's answer was there all along.
    fn run(mut self, lookups: u64) -> Tally {
        let mut tally = Tally::default();
        while tally.asked < lookups {
            let batch: Vec<_> = (0..BATCH).map(|_| self.choose()).collect();
            let before = self.primary.ask(batch.iter().map(|lookup| (lookup, false)));
            let needs_strict = |reply: &String| {
                self.random.one_in(50)
                    || !versions(reply).all(|own| self.history.is_due(own, MAX_LAG))
            };
            let strict: Vec<_> = before.iter().map(needs_strict).collect();
            let got = self.sluice.ask(batch.iter().zip(strict.iter().copied()));
            for (((lookup, before), got), is_strict) in
                batch.iter().zip(&before).zip(&got).zip(strict)
            {
                let describe = || {
                    let (kind, keys) = (&self.history.columns[lookup.table].kind, &lookup.keys);
                    format!(
                        "{kind}, {keys:?}, prepared: {}, strict: {is_strict}: the primary gave \
                         {before} and Sluice {got} (SLUICE_SEED={})",
                        lookup.is_prepared, self.history.seed
                    )
                };
                if before.starts_with("error") || got.starts_with("error") || got == "closed" {
                    assert!(before == got, "{}", describe());
                }
                let lacked: Vec<_> = versions(before)
                    .filter(|&own| !versions(got).any(|other| other == own))
                    .collect();
                if !lacked.is_empty() {
                    let after = self.primary.ask([(lookup, false)].into_iter()).remove(0);
                    assert!(!versions(&after).any(|own| lacked.contains(&own)), "{}", describe());
                    tally.direct += 1;
                }
                tally.asked += 1;
                tally.found += u64::from(versions(got).next().is_some());
                tally.direct += u64::from(!before.starts_with("error"));
            }
        }
        tally
    }
}
