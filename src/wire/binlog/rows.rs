//! Row events. Values are only measured, apart from the one column that is asked for.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{BinlogError, inflate};
use crate::wire::packet::{Malformed, Reader};

const ENDS_STATEMENT: u16 = 1;
const JSON: u8 = 245;

pub struct TableMap {
    pub schema: Box<[u8]>,
    pub name: Box<[u8]>,
    types: Box<[u8]>,
    metadata: Box<[u8]>,
}

/// How a column's values are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Layout {
    Integer(usize),
    /// `CHAR`, `VARCHAR` or their binary kin, after a length of this width.
    String(usize),
    Fixed(usize),
    Prefixed(usize),
}

/// What a row event says of one column of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    /// The image leaves the column out.
    Missing,
    Null,
    /// Little-endian. The log does not say whether it is signed.
    Integer(&'a [u8]),
    /// In the column's character set, perhaps without its padding.
    String(&'a [u8]),
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowChange {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Copy)]
pub(super) struct Format {
    change: RowChange,
    has_extra_data: bool,
    compressed: bool,
    partial_json: bool,
}

impl Format {
    pub fn of(kind: u8) -> Option<Self> {
        let (first, has_extra_data, compressed) = match kind {
            23..=25 => (23, false, false),
            30..=32 => (30, true, false),
            39 => (38, true, false),
            166..=168 => (166, false, true),
            169..=171 => (169, true, true),
            _ => return None,
        };
        let change =
            [RowChange::Insert, RowChange::Update, RowChange::Delete][usize::from(kind - first)];
        Some(Self { change, has_extra_data, compressed, partial_json: kind == 39 })
    }
}

fn table_id(reader: &mut Reader<'_>) -> Result<u64, Malformed> {
    Ok(u64::from(reader.u32()?) | u64::from(reader.u16()?) << 32)
}

impl TableMap {
    pub(super) fn parse(body: &[u8]) -> Result<(u64, Self), Malformed> {
        let mut reader = Reader(body);
        let (id, _flags) = (table_id(&mut reader)?, reader.u16()?);
        let (schema, _) = (reader.counted()?.into(), reader.u8()?);
        let (name, _) = (reader.counted()?.into(), reader.u8()?);
        let (types, metadata) = (reader.counted()?.into(), reader.counted()?.into());
        Ok((id, Self { schema, name, types, metadata }))
    }

    fn layouts(&self) -> Result<Vec<Layout>, BinlogError> {
        let mut metadata = Reader(&self.metadata);
        self.types.iter().map(|&kind| layout(kind, &mut metadata)).collect()
    }
}

fn layout(kind: u8, metadata: &mut Reader<'_>) -> Result<Layout, BinlogError> {
    let width = |longest: usize| if longest > 255 { 2 } else { 1 };
    let mut next = || metadata.u8().map(usize::from);
    Ok(match kind {
        1 => Layout::Integer(1),
        2 => Layout::Integer(2),
        9 => Layout::Integer(3),
        3 => Layout::Integer(4),
        8 => Layout::Integer(8),
        // FLOAT and DOUBLE.
        4 | 5 => Layout::Fixed(next()?),
        // NULL, YEAR and DATE.
        6 => Layout::Fixed(0),
        13 => Layout::Fixed(1),
        10 | 14 => Layout::Fixed(3),
        // TIMESTAMP, DATETIME and TIME, with their fractions.
        17 => Layout::Fixed(4 + next()?.div_ceil(2)),
        18 => Layout::Fixed(5 + next()?.div_ceil(2)),
        19 => Layout::Fixed(3 + next()?.div_ceil(2)),
        // BIT.
        16 => Layout::Fixed(usize::from(next()? > 0) + next()?),
        // DECIMAL packs nine digits into four bytes, on each side of the point.
        246 => {
            let (precision, scale) = (next()?, next()?);
            let size = |digits: usize| digits / 9 * 4 + (digits % 9).div_ceil(2);
            Layout::Fixed(size(precision.checked_sub(scale).ok_or(Malformed)?) + size(scale))
        }
        15 => Layout::String(width(next()? | next()? << 8)),
        // MariaDB's compressed VARCHAR.
        141 => Layout::Prefixed(width(next()? | next()? << 8)),
        // Compressed BLOB, VECTOR, JSON, BLOB and GEOMETRY.
        140 | 242 | JSON | 252 | 255 => match next()? {
            width @ 1..=4 => Layout::Prefixed(width),
            _ => return Err(Malformed.into()),
        },
        254 => match (next()?, next()?) {
            // ENUM and SET.
            (247 | 248, size) => Layout::Fixed(size),
            // Two more bits of the length are stored, inverted, in the type.
            (kind, length) => Layout::String(width((!kind & 0x30) << 4 | length)),
        },
        _ => return Err(BinlogError::ColumnType(kind)),
    })
}

pub struct Rows<'a> {
    pub table: &'a TableMap,
    pub change: RowChange,
    format: Format,
    /// From the column count on.
    data: &'a [u8],
}

impl<'a> Rows<'a> {
    /// Also returns whether it is its statement's last. One with no table only says that.
    pub(super) fn parse(
        body: &'a [u8],
        format: Format,
        tables: &'a HashMap<u64, TableMap>,
    ) -> Result<(Option<Self>, bool), Malformed> {
        let mut reader = Reader(body);
        let (id, ends_statement) = (table_id(&mut reader)?, reader.u16()? & ENDS_STATEMENT != 0);
        if format.has_extra_data {
            let length = reader.u16()?.checked_sub(2).ok_or(Malformed)?;
            reader.take(length.into())?;
        }
        let rows = tables.get(&id).map(|table| Self {
            table,
            change: format.change,
            format,
            data: reader.0,
        });
        const NO_TABLE: [u64; 2] = [0xff_ffff, 0xffff_ffff_ffff];
        if rows.is_none() && !NO_TABLE.contains(&id) {
            return Err(Malformed);
        }
        Ok((rows, ends_statement))
    }

    /// Calls `each` with a column's value before and after the change, for each row.
    pub fn for_each(
        &self,
        column: usize,
        mut each: impl FnMut(Cell<'_>, Cell<'_>),
    ) -> Result<(), BinlogError> {
        let layouts = self.table.layouts()?;
        let mut reader = Reader(self.data);
        if reader.count()? != layouts.len() as u64 {
            return Err(Malformed.into());
        }
        let bitmap = layouts.len().div_ceil(8);
        let before = (self.change != RowChange::Insert).then(|| reader.take(bitmap)).transpose()?;
        let after = (self.change != RowChange::Delete).then(|| reader.take(bitmap)).transpose()?;
        let images =
            if self.format.compressed { Cow::Owned(inflate(reader.0)?) } else { reader.0.into() };
        let present = |bitmap: Option<&[u8]>| -> Vec<_> {
            (layouts.iter().copied().enumerate())
                .filter(|(at, _)| bitmap.is_some_and(|bits| bit(bits, *at)))
                .collect()
        };
        let (before, after) = (present(before), present(after));
        let mut reader = Reader(&images);
        while !reader.0.is_empty() {
            let left = reader.0.len();
            let old = image(&mut reader, &before, column)?;
            if self.format.partial_json && reader.count()? & 1 != 0 {
                reader.take(
                    self.table.types.iter().filter(|&&kind| kind == JSON).count().div_ceil(8),
                )?;
            }
            each(old, image(&mut reader, &after, column)?);
            if reader.0.len() == left {
                return Err(Malformed.into());
            }
        }
        // A row of nothing but defaults can have an empty image.
        if images.is_empty() && self.change == RowChange::Insert {
            each(Cell::Missing, Cell::Missing);
        }
        Ok(())
    }
}

fn bit(bits: &[u8], at: usize) -> bool {
    bits[at / 8] & 1 << (at % 8) != 0
}

fn image<'a>(
    reader: &mut Reader<'a>,
    present: &[(usize, Layout)],
    wanted: usize,
) -> Result<Cell<'a>, Malformed> {
    let nulls = reader.take(present.len().div_ceil(8))?;
    let mut found = Cell::Missing;
    for (index, &(column, layout)) in present.iter().enumerate() {
        let cell = match layout {
            _ if bit(nulls, index) => Cell::Null,
            Layout::Integer(size) => Cell::Integer(reader.take(size)?),
            Layout::String(width) => Cell::String(prefixed(reader, width)?),
            Layout::Fixed(size) => reader.take(size).map(|_| Cell::Other)?,
            Layout::Prefixed(width) => prefixed(reader, width).map(|_| Cell::Other)?,
        };
        if column == wanted {
            found = cell;
        }
    }
    Ok(found)
}

fn prefixed<'a>(reader: &mut Reader<'a>, width: usize) -> Result<&'a [u8], Malformed> {
    let length =
        reader.take(width)?.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    reader.take(length)
}
