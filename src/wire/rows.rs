//! Text results, of the few queries that Sluice asks for itself.

use std::borrow::Cow;
use std::str::FromStr;

use super::packet::{self, MAX_PAYLOAD, Malformed, Reader};
use super::reply::PROGRESS_REPORT;
use super::{Capabilities, Status, end_of_rows};

const NULL: u8 = 0xfb;

pub type Row = Vec<Option<Vec<u8>>>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rows {
    pub names: Vec<String>,
    /// Each column's definition, as the server sent it.
    definitions: Vec<Vec<u8>>,
    pub rows: Vec<Row>,
}

impl Rows {
    /// Decodes a whole reply that is one OK or one result set.
    pub fn parse(reply: &[u8], capabilities: Capabilities) -> Result<Self, Malformed> {
        let (definitions, payloads) = split(reply, capabilities)?;
        let mut result = Self::default();
        for definition in definitions {
            let mut reader = Reader(&definition);
            // The catalog, schema, table and original table come before the name.
            for _ in 0..4 {
                reader.counted()?;
            }
            result.names.push(String::from_utf8_lossy(reader.counted()?).into_owned());
            result.definitions.push(definition.into_owned());
        }
        for payload in payloads {
            let mut reader = Reader(&payload);
            let row = result.names.iter().map(|_| Ok(value(&mut reader)?.map(<[u8]>::to_vec)));
            result.rows.push(row.collect::<Result<_, _>>()?);
        }
        Ok(result)
    }

    /// The id of the collation that a column is sent in.
    pub fn collation(&self, column: usize) -> Option<u16> {
        let [low, high, ..] = *self.definitions.get(column)?.last_chunk::<12>()?;
        Some(u16::from_le_bytes([low, high]))
    }

    pub fn text(&self, row: usize, column: usize) -> Option<&str> {
        str::from_utf8(self.rows.get(row)?.get(column)?.as_deref()?).ok()
    }

    pub fn number<T: FromStr>(&self, row: usize, column: usize) -> Option<T> {
        self.text(row, column)?.parse().ok()
    }

    /// The first row's value in whichever of the named columns there is.
    pub fn field(&self, names: &[&str]) -> Option<&str> {
        self.text(0, self.names.iter().position(|name| names.contains(&name.as_str()))?)
    }

    /// A reply with these columns and the given row payloads.
    pub fn reply(
        &self,
        rows: impl Iterator<Item = Vec<u8>>,
        capabilities: Capabilities,
        status: Status,
    ) -> Vec<Vec<u8>> {
        let end = end_of_rows(capabilities, status);
        let mut payloads = vec![vec![self.definitions.len() as u8]];
        payloads.extend(self.definitions.iter().cloned());
        if !capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF) {
            payloads.push(end.clone());
        }
        payloads.extend(rows.chain([end]));
        payloads
    }
}

/// A result as it came, for rows that are too many to copy one by one.
pub struct RawRows {
    reply: Vec<u8>,
    capabilities: Capabilities,
    count: u64,
}

impl RawRows {
    /// From a whole reply that is one result set of `count` rows.
    pub fn new(reply: Vec<u8>, capabilities: Capabilities, count: u64) -> Self {
        Self { reply, capabilities, count }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Visits each value of the first column that is not NULL.
    pub fn for_each_first<E: From<Malformed>>(
        &self,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (_, mut payloads) = split(&self.reply, self.capabilities)?;
        payloads.try_for_each(|payload| value(&mut Reader(&payload))?.map_or(Ok(()), &mut visit))
    }

    /// Of the last row.
    pub fn last_value(&self) -> Result<Option<Vec<u8>>, Malformed> {
        let (definitions, payloads) = split(&self.reply, self.capabilities)?;
        let Some(payload) = payloads.last() else { return Ok(None) };
        let mut reader = Reader(&payload);
        let last = definitions.iter().try_fold(None, |_, _| value(&mut reader))?;
        Ok(last.map(<[u8]>::to_vec))
    }
}

type Payload<'a> = Cow<'a, [u8]>;

/// A reply's column definitions, and its rows.
fn split(
    reply: &[u8],
    capabilities: Capabilities,
) -> Result<(Vec<Payload<'_>>, impl Iterator<Item = Payload<'_>>), Malformed> {
    let mut payloads = packet::joined(reply).filter(|own| !own.starts_with(&PROGRESS_REPORT));
    let columns = Reader(&payloads.next().ok_or(Malformed)?).count()?;
    let definitions = (0..columns).map(|_| payloads.next().ok_or(Malformed));
    let definitions = definitions.collect::<Result<_, _>>()?;
    if !capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF) {
        payloads.next();
    }
    let is_end = |payload: &[u8]| payload.starts_with(&[0xfe]) && payload.len() < MAX_PAYLOAD;
    Ok((definitions, payloads.take_while(move |payload| !is_end(payload))))
}

fn value<'a>(reader: &mut Reader<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    match reader.0.first() {
        Some(&NULL) => reader.u8().map(|_| None),
        _ => reader.counted().map(Some),
    }
}
