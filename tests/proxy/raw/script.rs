//! A short way to write a comparison in which several clients take turns.

use std::collections::HashMap;

use super::{Stage, com, compare};

/// [`compare`] for a script with one step on each line.
///
/// | Step | Meaning |
/// |---|---|
/// | `a: SQL` | client `a`, which logs in when first named, runs a query that must succeed |
/// | `a: SQL => TEXT` | the reply must read as `TEXT`; `X \|\| Y` is for MariaDB and for MySQL |
/// | `a: binary SQL` | the same as a prepared statement |
/// | `a: ping`, `a: reset`, `a: quit` | those commands |
/// | `crowd N` | see [`Stage::crowd`] |
pub fn play(setup: &str, script: &str) {
    compare(setup, |stage| run(stage, script));
}

fn run(stage: &Stage, script: &str) {
    let mut clients = HashMap::new();
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some(free) = line.strip_prefix("crowd ") {
            stage.crowd(free.parse().unwrap());
            continue;
        }
        let (name, step) = line.split_once(": ").expect("a step names its client");
        let (sql, expected) = step.split_once(" => ").map_or((step, None), |(a, b)| (a, Some(b)));
        let client = clients.entry(name).or_insert_with(|| stage.client());
        let reply = match (sql, sql.strip_prefix("binary ")) {
            ("quit", _) => {
                clients.remove(name).unwrap().quit();
                continue;
            }
            ("ping", _) => client.command(&[com::PING]),
            ("reset", _) => client.command(&[com::RESET]),
            (_, Some(sql)) => client.query_prepared(sql, &[]),
            _ => client.query(sql),
        };
        // Sluice's replies are held against these afterwards, which shows every difference at once.
        if stage.proxy.is_none() {
            let is_right = match expected {
                Some(text) => {
                    let (mariadb, mysql) = text.split_once(" || ").unwrap_or((text, text));
                    reply.text == stage.by_flavour(mariadb, mysql)
                }
                None => !reply.failed(),
            };
            assert!(is_right, "{line}\nbut the primary itself says: {reply}");
        }
    }
}
