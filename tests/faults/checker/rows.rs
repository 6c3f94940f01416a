//! Whether each read, and each server in the end, had the rows that it had to have and no others.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anomaly, Kind, describe};
use crate::history::{History, Key, Operation, Outcome, Read, Write};

/// A write, and what is known of it.
struct Entry<'a> {
    operation: &'a Operation,
    write: &'a Write,
    /// Of the reads that saw it, the one that ended first.
    first_seen: Option<&'a Operation>,
}

/// By table and key.
type Ledger<'a> = BTreeMap<(usize, Key), Entry<'a>>;

pub fn check(history: &History) -> Vec<Anomaly> {
    let (ledger, mut found) = (ledger(history), Vec::new());
    let tell = |entry: Option<&Entry>| match entry {
        None => "which nobody wrote".to_owned(),
        Some(entry) => {
            let seen = entry.first_seen.map_or("nobody".into(), |seen| describe(seen, history));
            format!(
                "\n    written by {}\n    first seen by {seen}",
                describe(entry.operation, history)
            )
        }
    };
    for (operation, read) in reads(history) {
        let mut report = |kind, key, entry| {
            let evidence =
                format!("{}, on key {key} {}", describe(operation, history), tell(entry));
            found.push(Anomaly { kind, evidence });
        };
        for key in read.keys.clone() {
            let entry = ledger.get(&(read.table, key));
            let rows = read.found.iter().filter(|own| **own == key).count();
            if rows > 0 {
                let started = entry.filter(|entry| entry.operation.start < operation.end);
                judge_rows(started, rows).inspect(|kind| report(*kind, key, entry));
            } else if let Some(entry) = entry {
                judge_miss(entry, operation, read).for_each(|kind| report(kind, key, Some(entry)));
            }
        }
        if let Some(&key) = read.found.iter().find(|key| !read.keys.contains(key)) {
            report(Kind::Phantom, key, ledger.get(&(read.table, key)));
        }
    }

    let stored: BTreeSet<_> = history.audits.iter().flat_map(|audit| audit.rows.keys()).collect();
    for audit in &history.audits {
        for place in &ledger.keys().chain(stored.iter().copied()).collect::<BTreeSet<_>>() {
            let (entry, rows) = (ledger.get(place), audit.rows.get(place).copied().unwrap_or(0));
            let kind = match entry {
                _ if rows > 0 => judge_rows(entry, rows),
                Some(entry) => judge_absence(entry, stored.contains(place)),
                None => None,
            };
            found.extend(kind.map(|kind| {
                let (server, entry) = (audit.server, tell(entry));
                let evidence =
                    format!("server {server} ended with {rows} rows of {place:?} {entry}");
                Anomaly { kind, evidence }
            }));
        }
    }
    found
}

fn reads(history: &History) -> impl Iterator<Item = (&Operation, &Read)> {
    history.operations.iter().filter_map(|operation| Some((operation, operation.read()?)))
}

fn ledger(history: &History) -> Ledger<'_> {
    let mut ledger = Ledger::new();
    for operation in &history.operations {
        if let Some(write) = operation.write() {
            ledger.insert((write.table, write.key), Entry { operation, write, first_seen: None });
        }
    }
    for (operation, read) in reads(history) {
        for &key in &read.found {
            if let Some(entry) = ledger.get_mut(&(read.table, key))
                && entry.first_seen.is_none_or(|first| operation.end < first.end)
            {
                entry.first_seen = Some(operation);
            }
        }
    }
    ledger
}

/// Some rows are there.
fn judge_rows(entry: Option<&Entry>, rows: usize) -> Option<Kind> {
    match entry.map(|entry| entry.write) {
        Some(write) if rows < write.rows => Some(Kind::PartialTransaction),
        Some(write) if rows > write.rows => Some(Kind::DoubledWrite),
        Some(write) if write.outcome != Outcome::Undone => None,
        _ => Some(Kind::Phantom),
    }
}

/// A read found no row of a write.
fn judge_miss(entry: &Entry, reading: &Operation, read: &Read) -> impl Iterator<Item = Kind> {
    let writing = entry.operation;
    let had_ended = writing.end < reading.start;
    let stale = if read.is_lookup { Kind::FalseMiss } else { Kind::StaleRead };
    // A primary logs a write before it shows it, so a replica can show it first. Only the Sluice
    // that carries the write knows of that moment, and `strict` promises only what is committed.
    let is_promised = had_ended || writing.sluice == reading.sluice;
    let was_seen = entry.first_seen.is_some_and(|seen| seen.end < reading.start);
    let stale = (had_ended && writing.is_acknowledged_write()).then_some(stale);
    stale.into_iter().chain((was_seen && is_promised).then_some(Kind::BackInTime))
}

/// A server ended with no row of a write.
fn judge_absence(entry: &Entry, is_elsewhere: bool) -> Option<Kind> {
    match entry.write.outcome {
        Outcome::Undone => None,
        Outcome::Unknown if entry.first_seen.is_none() => is_elsewhere.then_some(Kind::Divergence),
        _ => Some(Kind::LostWrite),
    }
}
