//! The rows that one run of a statement is confined to, as hashes of their primary keys.

use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use super::constant::{Constant, constant, constants};
use super::key::PrimaryKey;
use super::lexer::{Kind, Lexer, Token};
use super::mode::Mode;
use super::shape::Shape;

/// A statement that names more counts as one whose rows are unknown.
const MOST_ROWS: usize = 1024;
/// In bytes. Reading a list takes many times its size in memory.
const LONGEST_LIST: usize = 64 << 10;

/// Where the statements of one shape give their keys.
#[derive(Debug, Clone, PartialEq)]
pub struct Keyed {
    /// Its hash.
    pub(super) table: u64,
    pub(super) key: Arc<PrimaryKey>,
    pub(super) source: Source,
}

/// Each list has an item for each of the key's columns. Ranges are of the shape's tokens.
/// `only_adds` is false where a new row may replace or update another.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Source {
    /// In its `WHERE`.
    Compared(Vec<Range<usize>>),
    /// `INSERT … SET`.
    Assigned { values: Vec<Range<usize>>, only_adds: bool },
    /// `INSERT … VALUES`, whose rows the shape has collapsed.
    Rows { has_list: bool, positions: Vec<usize>, only_adds: bool },
    /// It only adds rows, and leaves their ids to the server.
    Generated,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RowKeys {
    /// Its hash.
    pub table: u64,
    /// May have duplicates.
    pub hashes: Vec<u64>,
    /// Whether it also adds rows whose ids the server generates.
    pub generates: bool,
    /// Of the values that it compares an `AUTO_INCREMENT` column with.
    pub highest_id: u64,
}

/// One run of a statement.
pub struct Run<'a> {
    pub sql: &'a [u8],
    pub mode: Mode,
    /// Whether the server takes ASCII in a string for ASCII.
    pub keeps_ascii: bool,
    /// The value of the placeholder that has so many before it.
    pub parameter: &'a dyn Fn(usize) -> Constant,
}

impl Keyed {
    /// `None` if any is in doubt. `shape` is scratch.
    pub(super) fn rows(&self, run: &Run<'_>, shape: &mut Shape) -> Option<RowKeys> {
        let mut rows = RowKeys { table: self.table, ..RowKeys::default() };
        match &self.source {
            Source::Generated => rows.generates = true,
            Source::Compared(tokens) => {
                self.add_compared(&run.values(tokens, shape)?, &mut rows)?
            }
            Source::Assigned { values, only_adds } => {
                self.add_new(&run.values(values, shape)?.concat(), *only_adds, &mut rows)?
            }
            Source::Rows { has_list, positions, only_adds } => {
                run.for_each_row(*has_list, positions, |row| {
                    self.add_new(row, *only_adds, &mut rows)
                })?
            }
        }
        Some(rows)
    }

    /// The row that has been given this id, if that is all of its key.
    pub fn generated(&self, id: u64) -> Option<RowKeys> {
        let [column] = &self.key.columns[..] else { return None };
        let hashes = vec![column.mix(self.table, &Constant::Integer(id.into()))?];
        Some(RowKeys { table: self.table, hashes, ..RowKeys::default() })
    }

    /// Each combination of the columns' values.
    fn add_compared(&self, lists: &[Vec<Constant>], rows: &mut RowKeys) -> Option<()> {
        rows.hashes.push(self.table);
        for (column, values) in self.key.columns.iter().zip(lists) {
            // A list of numbers and strings is compared as doubles.
            let is_mixed = values.iter().any(|own| discriminant(own) != discriminant(&values[0]));
            if is_mixed || rows.hashes.len() * values.len() > MOST_ROWS {
                return None;
            }
            let each = |&hash| values.iter().map(move |value| column.mix(hash, value));
            rows.hashes = rows.hashes.iter().flat_map(each).collect::<Option<_>>()?;
            if column.auto_increments {
                let ids = values.iter().filter_map(|value| column.integer(value)?.try_into().ok());
                rows.highest_id = ids.max().unwrap_or(0);
            }
        }
        Some(())
    }

    fn add_new(&self, values: &[Constant], only_adds: bool, rows: &mut RowKeys) -> Option<()> {
        let mut hash = Some(self.table).filter(|_| values.len() == self.key.columns.len());
        for (column, value) in self.key.columns.iter().zip(values) {
            if column.auto_increments
                && (*value == Constant::Null || column.integer(value) == Some(0))
            {
                rows.generates = only_adds.then_some(true)?;
                // A 0 is generated or kept, depending on `sql_mode`.
                if *value == Constant::Null
                    || rows.hashes.last() == column.mix(hash?, value).as_ref()
                {
                    return Some(());
                }
            }
            hash = hash.and_then(|hash| column.mix(hash, value));
        }
        rows.hashes.push(hash?);
        (rows.hashes.len() <= MOST_ROWS).then_some(())
    }
}

impl Run<'_> {
    /// The constants in each of these runs of the shape's tokens.
    fn values(&self, runs: &[Range<usize>], shape: &mut Shape) -> Option<Vec<Vec<Constant>>> {
        shape.read(&[], self.sql, self.mode);
        let values = |run: &Range<usize>| {
            let tokens = shape.tokens.get(run.clone())?;
            let span = tokens.first()?.span().start..tokens.last()?.span().end;
            let text = Some(&self.sql[span.clone()]).filter(|text| text.len() <= LONGEST_LIST)?;
            let mut constants = constants(text, self.mode)?;
            let mut earlier = 0;
            if constants.contains(&Constant::Placeholder) {
                let before = Lexer::new(&self.sql[..span.start], self.mode);
                earlier = before.filter(|token| token.kind == Kind::Placeholder).count();
            }
            for constant in &mut constants {
                let is_placeholder = *constant == Constant::Placeholder;
                *constant = self.resolve(std::mem::replace(constant, Constant::Other), earlier);
                earlier += usize::from(is_placeholder);
            }
            Some(constants)
        };
        runs.iter().map(values).collect()
    }

    /// Gives `each` the values at these positions in every row of a `VALUES`.
    fn for_each_row(
        &self,
        has_list: bool,
        positions: &[usize],
        mut each: impl FnMut(&[Constant]) -> Option<()>,
    ) -> Option<()> {
        let mut tokens = Lexer::new(self.sql, self.mode);
        if has_list {
            tokens.find(|token| token.kind == Kind::Symbol(b')'))?;
        }
        let (mut values, mut item) = (vec![Constant::Other; positions.len()], Vec::<Token>::new());
        let (mut depth, mut position, mut placeholders) = (0usize, 0, 0);
        let mut is_after_row = false;
        for token in tokens {
            match (token.kind, depth) {
                (Kind::Symbol(b'('), 0) => (depth, position) = (1, 0),
                (Kind::Symbol(b','), 0) => {}
                (_, 0) if is_after_row => break,
                (_, 0) => {}
                (Kind::Symbol(end @ (b',' | b')')), 1) => {
                    if (position, end, item.len()) == (0, b')', 0) {
                        values.fill(Constant::Null);
                    } else if let Some(column) = positions.iter().position(|&own| own == position) {
                        let constant = constant(&item, self.sql, self.mode)?;
                        values[column] = self.resolve(constant, placeholders.max(1) - 1);
                    }
                    position += 1;
                    item.clear();
                    if end == b')' {
                        each(&values)?;
                        values.fill(Constant::Other);
                        (depth, is_after_row) = (0, true);
                    }
                }
                (kind, _) => {
                    depth += usize::from(kind == Kind::Symbol(b'('));
                    depth -= usize::from(kind == Kind::Symbol(b')'));
                    placeholders += usize::from(kind == Kind::Placeholder);
                    // Three are enough to show that it is no constant.
                    item.extend((item.len() < 3).then_some(token));
                }
            }
        }
        Some(())
    }

    fn resolve(&self, constant: Constant, earlier_placeholders: usize) -> Constant {
        let constant = match constant {
            Constant::Placeholder => (self.parameter)(earlier_placeholders),
            literal => literal,
        };
        match constant {
            Constant::Text(_) if !self.keeps_ascii => Constant::Other,
            constant => constant,
        }
    }
}
