//! When each table and row was last written. They share slots by hash: a collision only costs a
//! read on the primary.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use super::ids::{Counter, Ids};
use super::write_set::{Part, WriteSet};
use super::{AtomicMoment, Moment};
use crate::sql::{RowKeys, Table};

const SLOTS: usize = 1 << 16;
/// At 10,000 written rows a second and a lag of 0.1 s, under 1% of lookups meet a collision.
const ROW_SLOTS: usize = 1 << 17;
const ID_SLOTS: usize = 1 << 10;

/// When the last write ended that may have changed some rows, or `None` while one is in flight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RowWrites {
    pub last: Option<Moment>,
    /// The same without inserts whose ids are generated, which change no row that exists.
    pub last_to_existing: Option<Moment>,
}

#[derive(Default)]
struct Stamp {
    in_flight: AtomicU32,
    ended: AtomicMoment,
    /// Whether the primary has a write that is not in its binary log.
    diverged: AtomicBool,
}

pub struct Stamps {
    tables: Box<[Stamp]>,
    rows: Box<[Stamp]>,
    everything: Stamp,
    ids: Box<[Ids]>,
}

impl Default for Stamps {
    fn default() -> Self {
        fn slots<T: Default>(count: usize) -> Box<[T]> {
            (0..count).map(|_| T::default()).collect()
        }
        let (tables, rows, ids) = (slots(SLOTS), slots(ROW_SLOTS), slots(ID_SLOTS));
        Self { tables, rows, everything: Stamp::default(), ids }
    }
}

impl Stamps {
    /// From now until [`Self::end`], the write may become visible on the primary at any time.
    pub fn begin(&self, writes: &WriteSet) {
        writes.floors.iter().for_each(|&(table, floor)| self.ids(table).begin(floor));
        for stamp in self.of(writes) {
            stamp.in_flight.fetch_add(1, SeqCst);
        }
    }

    pub fn end(&self, writes: &WriteSet, now: Moment) {
        for stamp in self.of(writes) {
            // In this order, and read in the other, so that a reader sees one or the other.
            stamp.ended.raise(now);
            stamp.in_flight.fetch_sub(1, SeqCst);
        }
        writes.floors.iter().for_each(|&(table, floor)| self.ids(table).end(floor));
    }

    /// Counts these writes as in flight for good. Returns whether any was not already.
    pub fn diverge(&self, writes: &WriteSet) -> bool {
        let mut is_new = false;
        for stamp in self.of(writes).filter(|stamp| !stamp.diverged.swap(true, SeqCst)) {
            stamp.in_flight.fetch_add(1, SeqCst);
            is_new = true;
        }
        is_new
    }

    pub fn has_diverged(&self, tables: &[Table]) -> bool {
        self.read_by(tables).any(|stamp| stamp.diverged.load(SeqCst))
    }

    /// Counts every table as written just now.
    pub fn touch_everything(&self, now: Moment) {
        self.everything.ended.raise(now);
    }

    /// When the last write to any of `tables` ended, or `None` while one is in flight.
    pub fn last_write(&self, tables: &[Table]) -> Option<Moment> {
        last_of(self.read_by(tables))
    }

    pub fn writes_to(&self, rows: &RowKeys) -> RowWrites {
        let unknown = self.slot(Part::Unknown.of(rows.table));
        let own = rows.hashes.iter().map(|&hash| self.row(hash));
        let existing = last_of(own.chain([unknown, &self.everything]));
        let generated = last_of([self.slot(Part::Generated.of(rows.table))]);
        let may_be_early = self.ids(rows.table).may_be_in_flight(rows.highest_id);
        RowWrites {
            last: existing.zip(generated).map(|(one, other)| one.max(other)),
            last_to_existing: existing.filter(|_| !may_be_early),
        }
    }

    /// A lookup has found all of these rows.
    pub fn saw(&self, rows: &RowKeys) {
        // Only one that was held back takes the lock.
        if self.ids(rows.table).may_be_in_flight(rows.highest_id) {
            self.ids(rows.table).found(self.counter(rows.table), rows.highest_id);
        }
    }

    /// For a write that is about to be sent.
    pub fn write_set(&self, rows: &RowKeys) -> WriteSet {
        let floor = || self.ids(rows.table).next_floor(self.counter(rows.table));
        WriteSet::of_rows(rows.table, &rows.hashes, rows.generates.then(floor))
    }

    fn counter(&self, table: u64) -> Counter {
        (table, self.slot(Part::Unknown.of(table)).ended.get().max(self.everything.ended.get()))
    }

    fn read_by<'a>(&'a self, tables: &'a [Table]) -> impl Iterator<Item = &'a Stamp> {
        tables.iter().map(|table| self.slot(Part::Any.of(table.hash))).chain([&self.everything])
    }

    fn slot(&self, hash: u64) -> &Stamp {
        &self.tables[hash as usize % SLOTS]
    }

    fn row(&self, hash: u64) -> &Stamp {
        &self.rows[hash as usize % ROW_SLOTS]
    }

    fn ids(&self, table: u64) -> &Ids {
        &self.ids[table as usize % ID_SLOTS]
    }

    fn of<'a>(&'a self, writes: &'a WriteSet) -> impl Iterator<Item = &'a Stamp> {
        let tables = writes.parts.iter().map(|&hash| self.slot(hash));
        let rows = writes.rows.iter().map(|&(_, hash)| self.row(hash));
        tables.chain(rows).chain(writes.everything.then_some(&self.everything))
    }
}

fn last_of<'a>(stamps: impl IntoIterator<Item = &'a Stamp>) -> Option<Moment> {
    stamps.into_iter().try_fold(Moment::NEVER, |last, stamp| {
        (stamp.in_flight.load(SeqCst) == 0).then(|| last.max(stamp.ended.get()))
    })
}
