//! The tables and rows that a statement or a transaction writes, by their hashes.

use crate::sql::Table;

/// A set of more than this stands for all tables. Their names are a client's to make up.
const MOST_PARTS: usize = 8192;
/// Further rows count as unknown ones of their tables.
const MOST_ROWS: usize = 2048;

/// Each table has a stamp for each of these kinds of write.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Any,
    /// Its rows are not known.
    Unknown,
    /// It adds rows whose ids the server generates.
    Generated,
}

impl Part {
    pub fn of(self, table: u64) -> u64 {
        table.wrapping_add(self as u64)
    }
}

/// The lists are sorted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct WriteSet {
    pub(super) parts: Vec<u64>,
    /// Each after its table.
    pub(super) rows: Vec<(u64, u64)>,
    /// For each table in which it generates ids, a number that they are all above.
    pub(super) floors: Vec<(u64, u64)>,
    pub everything: bool,
}

impl WriteSet {
    pub fn is_empty(&self) -> bool {
        !self.everything && self.parts.is_empty()
    }

    /// Any of its rows.
    pub fn insert(&mut self, table: &Table) {
        self.insert_part(Part::Any.of(table.hash));
        self.insert_part(Part::Unknown.of(table.hash));
    }

    pub(super) fn of_rows(table: u64, rows: &[u64], floor: Option<u64>) -> Self {
        let mut set = Self {
            floors: floor.map(|floor| (table, floor)).into_iter().collect(),
            ..Self::default()
        };
        set.insert_part(Part::Any.of(table));
        if floor.is_some() {
            set.insert_part(Part::Generated.of(table));
        }
        rows.iter().for_each(|&hash| set.insert_row((table, hash)));
        set
    }

    pub fn extend(&mut self, other: &Self) {
        self.everything |= other.everything;
        other.parts.iter().for_each(|&hash| self.insert_part(hash));
        other.rows.iter().for_each(|&row| self.insert_row(row));
        if !other.floors.is_empty() {
            self.floors.extend(&other.floors);
            self.floors.sort_unstable();
            self.floors.dedup_by_key(|(table, _)| *table);
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.everything
            || !other.everything
                && other.parts.iter().all(|hash| self.parts.binary_search(hash).is_ok())
                && other.rows.iter().all(|row| self.rows.binary_search(row).is_ok())
    }

    fn insert_part(&mut self, hash: u64) {
        match self.parts.binary_search(&hash) {
            Ok(_) => {}
            Err(_) if self.parts.len() == MOST_PARTS => self.everything = true,
            Err(at) => self.parts.insert(at, hash),
        }
    }

    fn insert_row(&mut self, row: (u64, u64)) {
        match self.rows.binary_search(&row) {
            Ok(_) => {}
            Err(_) if self.rows.len() == MOST_ROWS => self.insert_part(Part::Unknown.of(row.0)),
            Err(at) => self.rows.insert(at, row),
        }
    }
}
