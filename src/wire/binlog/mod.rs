//! Reads a binary log as far as is needed to learn of every value that a column gains.
//!
//! mysql_common's reader is not used: it passes over MariaDB's compressed events and failed
//! decompression in silence, and here a missed row is a wrong result.

#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod rows;
#[cfg(any(test, feature = "fuzzing"))]
mod samples;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use foldhash::HashMap;

pub use self::rows::{Cell, RowChange, Rows, TableMap};
use super::packet::{Malformed, Reader};

const COM_BINLOG_DUMP: u8 = 0x12;
const HEADER: usize = 19;
const CHECKSUM: usize = 4;
/// No server makes an event larger than its largest packet.
pub const LARGEST_EVENT: usize = (1 << 30) + 1024;
/// For the tables of one statement, each of which takes a few hundred bytes.
const MOST_MAPPED_BYTES: usize = 16 << 20;

const QUERY: u8 = 2;
const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;
const TABLE_MAP: u8 = 19;
const HEARTBEATS: [u8; 2] = [27, 41];
const TRANSACTION_PAYLOAD: u8 = 40;
const QUERY_COMPRESSED: u8 = 165;
/// Stops, transaction ids and boundaries, notes, and context for a statement that follows.
const WITHOUT_DATA: &[u8] =
    &[3, 5, 9, 11, 13, 14, 16, 17, 28, 29, 33, 34, 35, 36, 37, 38, 42, 160, 161, 162, 163, 164];

#[derive(Debug, thiserror::Error)]
pub enum BinlogError {
    #[error("an event is malformed")]
    Malformed(#[from] Malformed),
    #[error("an event's checksum is wrong")]
    Checksum,
    #[error("an event cannot be decompressed: {0}")]
    Compression(#[from] io::Error),
    #[error(
        "a column is of type {0}, whose size Sluice cannot tell; if it is a time in the format of \
         an old server, run ALTER TABLE .. FORCE"
    )]
    ColumnType(u8),
}

pub enum Event<'a> {
    Statement(&'a [u8]),
    Rows(Rows<'a>),
    /// Of a type that may stand for any change: an incident, a statement's file, or a new one.
    Other(u8),
}

pub fn dump_command(file: &str, offset: u32, server_id: u32) -> Vec<u8> {
    [
        &[COM_BINLOG_DUMP][..],
        &offset.to_le_bytes(),
        &[0, 0],
        &server_id.to_le_bytes(),
        file.as_bytes(),
    ]
    .concat()
}

pub struct Decoder {
    /// Where the next event starts.
    pub file: String,
    pub offset: u64,
    has_checksums: bool,
    /// Those of the current statement.
    tables: HashMap<u64, TableMap>,
    mapped_bytes: usize,
}

impl Decoder {
    pub fn new(file: String, offset: u64) -> Self {
        Self { file, offset, has_checksums: false, tables: HashMap::default(), mapped_bytes: 0 }
    }

    /// Reads one event of the stream, which may hold a whole transaction.
    pub fn read(
        &mut self,
        event: &[u8],
        each: &mut impl FnMut(Event<'_>),
    ) -> Result<(), BinlogError> {
        let (kind, _, end) = header(event)?;
        let checked = (event.split_last_chunk::<CHECKSUM>())
            .filter(|(rest, sum)| {
                rest.len() >= HEADER && crc32fast::hash(rest).to_le_bytes() == **sum
            })
            .map(|(rest, _)| rest);
        // A file's description, and the rotation made up before it, need not be like the last file.
        let opens_file = kind == FORMAT_DESCRIPTION || kind == ROTATE && end == 0;
        let body = match checked {
            Some(checked) if self.has_checksums => &checked[HEADER..],
            None if self.has_checksums && !opens_file => return Err(BinlogError::Checksum),
            _ => &event[HEADER..],
        };
        match kind {
            _ if HEARTBEATS.contains(&kind) => return Ok(()),
            ROTATE => {
                let mut body = Reader(&checked.unwrap_or(event)[HEADER..]);
                self.offset = u64::from(body.u32()?) | u64::from(body.u32()?) << 32;
                self.file = String::from_utf8_lossy(body.0).into_owned();
                return Ok(());
            }
            FORMAT_DESCRIPTION => self.has_checksums = event[event.len() - CHECKSUM - 1] != 0,
            _ => self.body(kind, body, each)?,
        }
        // A position has only 32 bits. Events that the server makes up have none, or an earlier one.
        let step = end.wrapping_sub(self.offset as u32);
        if end != 0 && step < 1 << 31 {
            self.offset = self.offset.checked_add(step.into()).ok_or(Malformed)?;
        }
        Ok(())
    }

    fn body(
        &mut self,
        kind: u8,
        body: &[u8],
        each: &mut impl FnMut(Event<'_>),
    ) -> Result<(), BinlogError> {
        match kind {
            QUERY => each(Event::Statement(statement(body)?)),
            QUERY_COMPRESSED => each(Event::Statement(&inflate(statement(body)?)?)),
            TABLE_MAP => {
                self.mapped_bytes += body.len() + size_of::<TableMap>();
                if self.mapped_bytes > MOST_MAPPED_BYTES {
                    return Err(Malformed.into());
                }
                let (id, table) = TableMap::parse(body)?;
                self.tables.insert(id, table);
            }
            TRANSACTION_PAYLOAD => self.payload(body, each)?,
            _ if WITHOUT_DATA.contains(&kind) => {}
            _ => match rows::Format::of(kind) {
                Some(format) => {
                    let (rows, ends_statement) = Rows::parse(body, format, &self.tables)?;
                    rows.map(Event::Rows).into_iter().for_each(each);
                    if ends_statement {
                        self.tables.clear();
                        self.mapped_bytes = 0;
                    }
                }
                None => each(Event::Other(kind)),
            },
        }
        Ok(())
    }

    /// MySQL's compressed transaction, whose events are unpacked one at a time.
    fn payload(
        &mut self,
        body: &[u8],
        each: &mut impl FnMut(Event<'_>),
    ) -> Result<(), BinlogError> {
        const COMPRESSION_FIELD: u64 = 2;
        const UNPACKED_SIZE_FIELD: u64 = 3;
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let mut left = body.len() as u64;
        let (mut body, mut compression) = (Reader(body), ZSTD);
        while let field @ 1.. = body.count()? {
            let mut value = Reader(body.counted()?);
            match field {
                COMPRESSION_FIELD => compression = value.count()?,
                UNPACKED_SIZE_FIELD => left = value.count()?,
                _ => {}
            }
        }
        let mut events: Box<dyn Read> = match compression {
            ZSTD => Box::new(zstd::Decoder::with_buffer(body.0)?),
            NONE => Box::new(body.0),
            _ => return Err(Malformed.into()),
        };
        let mut event = Vec::new();
        loop {
            event.clear();
            if events.by_ref().take(HEADER as u64).read_to_end(&mut event)? == 0 {
                return Ok(());
            }
            let (kind, size, _) = header(&event)?;
            left = left.checked_sub(size as u64).ok_or(Malformed)?;
            let rest =
                size.checked_sub(HEADER).filter(|_| size <= LARGEST_EVENT).ok_or(Malformed)?;
            if events.by_ref().take(rest as u64).read_to_end(&mut event)? < rest
                || kind == TRANSACTION_PAYLOAD
            {
                return Err(Malformed.into());
            }
            self.body(kind, &event[HEADER..], each)?;
        }
    }
}

/// An event's type, its size, and the offset at which it ends.
fn header(event: &[u8]) -> Result<(u8, usize, u32), Malformed> {
    let mut reader = Reader(event);
    let (_time, kind, _server) = (reader.u32()?, reader.u8()?, reader.u32()?);
    let (size, end, _flags) = (reader.u32()?, reader.u32()?, reader.u16()?);
    Ok((kind, size as usize, end))
}

fn statement(body: &[u8]) -> Result<&[u8], Malformed> {
    let mut reader = Reader(body);
    reader.take(8)?;
    let (schema_length, _error, status_length) = (reader.u8()?, reader.u16()?, reader.u16()?);
    reader.take(usize::from(status_length) + usize::from(schema_length) + 1)?;
    Ok(reader.0)
}

/// MariaDB's compression: a byte that gives the width of the length, the length, then zlib.
fn inflate(packed: &[u8]) -> Result<Vec<u8>, BinlogError> {
    let mut reader = Reader(packed);
    // The bits in between would name another algorithm.
    let width @ 1..=4 = reader.u8()? ^ 0x80 else { return Err(Malformed.into()) };
    let length =
        reader.take(width.into())?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let mut bytes = Vec::new();
    flate2::read::ZlibDecoder::new(reader.0)
        .take(length.min(LARGEST_EVENT as u64) + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(Malformed.into()) }
}
