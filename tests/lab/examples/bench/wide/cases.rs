//! The list of jobs, with their sizes and what each needs.

use super::jobs::{self, Job};
use crate::Result;

pub const IDLE_CLIENTS: &str = "clients";
const TWO_THREADS: &str = "threads = 2\n";

pub struct Case {
    pub name: &'static str,
    pub sizes: [u64; 2],
    /// What the sizes count.
    pub of: &'static str,
    /// Returns how many units of work it did.
    pub job: fn(&mut Job<'_>) -> Result<u64>,
    pub unit: &'static str,
    /// Statements that run before each round.
    pub set_up: &'static str,
    /// Sluice's configuration, for a size.
    pub settings: fn(u64) -> String,
    /// How many tables the servers hold besides sysbench's, for a size.
    pub tables: fn(u64) -> u64,
    /// The clock starts as Sluice does, and there is nothing to compare with.
    pub is_start_up: bool,
}

const fn case(
    name: &'static str,
    sizes: [u64; 2],
    of: &'static str,
    job: fn(&mut Job<'_>) -> Result<u64>,
    unit: &'static str,
) -> Case {
    let (settings, tables) = (|_| TWO_THREADS.to_owned(), |_| 0);
    Case { name, sizes, of, job, unit, set_up: "DO 0", settings, tables, is_start_up: false }
}

pub const CASES: &[Case] = &[
    case("tls-logins", [100, 1000], "logins", jobs::tls_logins, "login"),
    case("tls-reads", [2000, 20_000], "reads", jobs::tls_reads, "read"),
    case("tls-result", [20, 200], "MB", jobs::tls_result, "MB"),
    case("logins", [500, 5000], "logins", jobs::logins, "login"),
    case(IDLE_CLIENTS, [1000, 10_000], "clients", jobs::clients, "client"),
    Case {
        set_up: "DROP TABLE IF EXISTS orders; \
            CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(9, 2), note TEXT, placed DATETIME)",
        ..case("insert", [1, 16], "MiB", jobs::insert, "MiB")
    },
    case("in-list", [1000, 10_000], "items", jobs::in_list, "item"),
    case("shapes", [2000, 20_000], "shapes", jobs::shapes, "read"),
    case("result", [100, 1000], "MB", jobs::result, "MB"),
    Case { settings: strict, ..case("strict-1", [50, 500], "reads", jobs::lone_reads, "read") },
    Case { settings: strict, ..case("strict-64", [2000, 20_000], "reads", jobs::reads, "read") },
    Case {
        settings: rules,
        tables: |_| jobs::RULED_TABLES,
        ..case("rules", [10, 1000], "rules", jobs::ruled_reads, "read")
    },
    Case {
        settings: rules,
        is_start_up: true,
        ..case("rules-start-up", [100, 1000], "rules", |job| Ok(job.size), "rule")
    },
    Case {
        tables: |size| size,
        is_start_up: true,
        ..case("start-up", [1000, 10_000], "tables", |job| Ok(job.size), "table")
    },
    Case { tables: |size| size, ..case("ddl", [1000, 10_000], "tables", jobs::ddl, "statement") },
    Case {
        set_up: "DROP TABLE IF EXISTS person; \
            CREATE TABLE person (email VARCHAR(60) PRIMARY KEY, k INT, pad CHAR(60))",
        settings: filter,
        ..case("bulk-load", [50_000, 500_000], "rows", jobs::bulk_load, "row")
    },
    Case {
        settings: |size| format!("threads = {size}"),
        ..case("threads", [1, 2], "threads", jobs::steady_reads, "read")
    },
];

fn strict(_: u64) -> String {
    format!("{TWO_THREADS}[routing]\nconsistency = 'strict'")
}

/// Half name a table, and half are globs.
fn rules(count: u64) -> String {
    let rule = |n| match n % 2 {
        0 => format!("[[rule]]\ntable = 'sbtest.table_{n}'\nconsistency = 'eventual'\n"),
        _ => format!("[[rule]]\ntable = '*_{n}*'\nmax_lag = '2s'\n"),
    };
    TWO_THREADS.to_owned() + &(0..count).map(rule).collect::<String>()
}

/// With room for all rows, so that only the follower adds them.
fn filter(rows: u64) -> String {
    let capacity = rows * 2;
    format!(
        "{TWO_THREADS}[[filter]]\ntable = 'sbtest.person'\ncolumn = 'email'\ncapacity = {capacity}"
    )
}
