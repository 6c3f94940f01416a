//! What the clients do in each case.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::ops::Range;
use std::thread;

use sluice_lab::Sql;

use crate::Result;
use crate::client::Client;
use crate::servers::{ORM, ROWS, SCHEMA, Servers};
use crate::target::{Kind, Target};
use crate::tls::Certificate;

pub const RULED_TABLES: u64 = 1000;
const CROWD: u64 = 64;
/// Roughly what all of sysbench's table takes as a result.
const TABLE_MB: u64 = 20;

pub struct Job<'a> {
    pub size: u64,
    pub target: &'a mut Target,
    pub servers: &'a Servers,
    pub certificate: &'a Certificate,
}

pub fn add_tables(servers: &Servers, numbers: Range<u64>) {
    let create =
        |n| format!("CREATE TABLE table_{n} (id INT PRIMARY KEY, name CHAR(9), KEY (name))");
    for batch in numbers.map(create).collect::<Vec<_>>().chunks(200) {
        servers.change(&batch.join(";"));
    }
}

/// Deals the numbers below `count` to threads that all work at once.
fn in_crowd(count: u64, work: impl Fn(Range<u64>) -> Result<()> + Sync) -> Result<u64> {
    let work = &work;
    thread::scope(|scope| {
        let share = |n| count * n / CROWD..count * (n + 1) / CROWD;
        let threads: Vec<_> = (0..CROWD).map(|n| scope.spawn(move || work(share(n)))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a client panicked")?)
    })?;
    Ok(count)
}

/// Consecutive numbers give keys that are far apart, and none repeats before all have come.
fn key(n: u64) -> u64 {
    1 + n * 7919 % ROWS
}

fn look_up(client: &mut Client<impl Read + Write>, n: u64) -> Result<()> {
    client.read(&format!("{}{}{}", ORM.0, key(n), ORM.1), 1)
}

fn visit(mut client: Client<impl Read + Write>, mut numbers: Range<u64>) -> Result<()> {
    numbers.try_for_each(|n| look_up(&mut client, n))?;
    client.quit()
}

pub fn logins(job: &mut Job<'_>) -> Result<u64> {
    let port = job.target.port;
    in_crowd(job.size, |mut share| share.try_for_each(|n| visit(Client::connect(port)?, n..n + 1)))
}

pub fn tls_logins(job: &mut Job<'_>) -> Result<u64> {
    let (port, certificate) = (job.target.port, job.certificate);
    in_crowd(job.size, |mut share| {
        share.try_for_each(|n| visit(Client::connect_with_tls(port, certificate)?, n..n + 1))
    })
}

pub fn reads(job: &mut Job<'_>) -> Result<u64> {
    let port = job.target.port;
    in_crowd(job.size, |share| visit(Client::connect(port)?, share))
}

pub fn steady_reads(job: &mut Job<'_>) -> Result<u64> {
    job.size = 40_000;
    reads(job)
}

pub fn tls_reads(job: &mut Job<'_>) -> Result<u64> {
    let (port, certificate) = (job.target.port, job.certificate);
    in_crowd(job.size, |share| visit(Client::connect_with_tls(port, certificate)?, share))
}

pub fn lone_reads(job: &mut Job<'_>) -> Result<u64> {
    visit(Client::connect(job.target.port)?, 0..job.size)?;
    Ok(job.size)
}

/// All log in and read, and when all are there, each reads again.
pub fn clients(job: &mut Job<'_>) -> Result<u64> {
    let mut clients = Vec::new();
    for n in 0..job.size {
        let mut client = Client::connect(job.target.port)?;
        look_up(&mut client, n)?;
        clients.push(client);
    }
    clients.into_iter().zip(0..).try_for_each(|(client, n)| visit(client, n..n + 1))?;
    Ok(job.size)
}

/// One statement, whose rows vary as an ORM's do.
pub fn insert(job: &mut Job<'_>) -> Result<u64> {
    let mut sql = String::from("INSERT INTO orders (id, total, note, placed) VALUES ");
    for id in 1.. {
        let note = if id % 3 == 0 { "NULL" } else { r"'Leave it at O\'Brien\'s, next door'" };
        let placed = if id % 2 == 0 { "NOW()" } else { "'2024-05-06 07:08:09'" };
        write!(sql, "({id}, {}.95, {note}, {placed})", id % 500)?;
        if sql.len() as u64 >= job.size << 20 {
            break;
        }
        sql.push_str(", ");
    }
    Client::connect(job.target.port)?.run(&sql)?;
    Ok(job.size)
}

pub fn in_list(job: &mut Job<'_>) -> Result<u64> {
    const STATEMENTS: u64 = 30;
    let keys: Vec<_> = (0..job.size).map(|n| key(n).to_string()).collect();
    let sql = format!("SELECT MAX(k) FROM sbtest1 WHERE id IN ({})", keys.join(", "));
    let mut client = Client::connect(job.target.port)?;
    (0..STATEMENTS).try_for_each(|_| client.read(&sql, 1))?;
    Ok(job.size * STATEMENTS)
}

pub fn shapes(job: &mut Job<'_>) -> Result<u64> {
    let port = job.target.port;
    in_crowd(job.size, |mut share| {
        let mut client = Client::connect(port)?;
        share.try_for_each(|n| {
            let columns = format!("t{n}.id, t{n}.k, t{n}.c, t{n}.pad");
            let condition = format!("t{n}.id = {} LIMIT 21", key(n));
            client.read(&format!("SELECT {columns} FROM sbtest1 AS t{n} WHERE {condition}"), 1)
        })
    })
}

pub fn result(job: &mut Job<'_>) -> Result<u64> {
    download(Client::connect(job.target.port)?, job.size)
}

pub fn tls_result(job: &mut Job<'_>) -> Result<u64> {
    download(Client::connect_with_tls(job.target.port, job.certificate)?, job.size)
}

fn download(mut client: Client<impl Read + Write>, megabytes: u64) -> Result<u64> {
    let copies = megabytes / TABLE_MB;
    let sql = format!("SELECT b.* FROM sbtest1 a STRAIGHT_JOIN sbtest1 b WHERE a.id <= {copies}");
    client.read(&sql, copies * ROWS)?;
    Ok(megabytes)
}

pub fn ruled_reads(job: &mut Job<'_>) -> Result<u64> {
    let port = job.target.port;
    in_crowd(RULED_TABLES * 10, |mut share| {
        let mut client = Client::connect(port)?;
        share.try_for_each(|n| {
            client.read(&format!("SELECT name FROM table_{} WHERE id = {n}", n % RULED_TABLES), 0)
        })
    })
}

/// Each statement counts until reads go to the replica again.
pub fn ddl(job: &mut Job<'_>) -> Result<u64> {
    let statements = ["CREATE TABLE extra (id INT PRIMARY KEY)", "DROP TABLE extra"];
    let mut client = Client::connect(job.target.port)?;
    for statement in statements {
        client.run(statement)?;
        job.target.await_ready()?;
    }
    Ok(statements.len() as u64)
}

/// The rows go straight to the primary. With Sluice, it lasts until the filter has them all.
pub fn bulk_load(job: &mut Job<'_>) -> Result<u64> {
    const BATCH: u64 = 25_000;
    let mut root = job.servers.primary().root();
    for first in (0..job.size).step_by(BATCH as usize) {
        root.run(&format!(
            "INSERT INTO {SCHEMA}.person SELECT CONCAT('person', 1000000 + {first} + id, \
             '@example.com'), k, pad FROM {SCHEMA}.sbtest1 WHERE id <= {BATCH}"
        ));
    }
    if job.target.kind == Kind::Sluice {
        // It does not count a key that it takes for one that it has.
        job.target.await_metric("sluice_filter_keys", job.size - job.size / 1000)?;
    }
    Ok(job.size)
}
