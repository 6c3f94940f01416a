//! A value in the binary protocol.

use mysql_common::constants::ColumnType::{self, *};

use super::packet::{Malformed, Reader};

const UNSIGNED: u8 = 0x80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameter<'a> {
    /// The type and its flags.
    pub kind: [u8; 2],
    /// Without its length. `None` is NULL.
    pub value: Option<&'a [u8]>,
}

impl<'a> Parameter<'a> {
    pub(super) fn read(
        reader: &mut Reader<'a>,
        kind: [u8; 2],
        is_null: bool,
        surely_mysql: bool,
    ) -> Result<Self, Malformed> {
        // MySQL takes any other flag for part of the type.
        if kind[1] & !UNSIGNED != 0 {
            return Err(Malformed);
        }
        let value = match ColumnType::try_from(kind[0]).map_err(|_| Malformed)? {
            _ if is_null => None,
            // MySQL expects a length before these, and MariaDB does not.
            MYSQL_TYPE_NULL | MYSQL_TYPE_YEAR | MYSQL_TYPE_INT24 if !surely_mysql => {
                return Err(Malformed);
            }
            MYSQL_TYPE_TINY => Some(reader.take(1)?),
            MYSQL_TYPE_SHORT => Some(reader.take(2)?),
            MYSQL_TYPE_LONG | MYSQL_TYPE_FLOAT => Some(reader.take(4)?),
            MYSQL_TYPE_LONGLONG | MYSQL_TYPE_DOUBLE => Some(reader.take(8)?),
            _ => Some(reader.counted()?),
        };
        Ok(Self { kind, value })
    }

    fn value_if(&self, types: &[ColumnType]) -> Option<&'a [u8]> {
        self.value.filter(|_| types.iter().any(|&kind| kind as u8 == self.kind[0]))
    }

    pub fn integer(&self) -> Option<i128> {
        let bytes = self.value_if(&[
            MYSQL_TYPE_TINY,
            MYSQL_TYPE_SHORT,
            MYSQL_TYPE_LONG,
            MYSQL_TYPE_LONGLONG,
        ])?;
        Some(widen(bytes, self.kind[1] & UNSIGNED == 0))
    }

    /// A double without a fraction, as JavaScript's drivers send each number.
    pub fn whole_double(&self) -> Option<i128> {
        let value = f64::from_le_bytes(self.value_if(&[MYSQL_TYPE_DOUBLE])?.try_into().ok()?);
        (value.fract() == 0.0).then_some(value as i128)
    }

    /// Text in the client's character set. A blob is not, as the server takes its bytes as they are.
    pub fn string(&self) -> Option<&'a [u8]> {
        self.value_if(&[MYSQL_TYPE_STRING, MYSQL_TYPE_VAR_STRING, MYSQL_TYPE_VARCHAR])
    }

    /// A date and time as SQL would write it, whether or not it is valid.
    pub fn time(&self) -> Option<String> {
        let bytes = self.value_if(&[MYSQL_TYPE_DATE, MYSQL_TYPE_DATETIME, MYSQL_TYPE_TIMESTAMP])?;
        // With any other length, a server takes the bytes that follow for the rest.
        let bytes = Some(bytes).filter(|bytes| matches!(bytes.len(), 0 | 4 | 7 | 11))?;
        let mut all = [0; 11];
        all[..bytes.len()].copy_from_slice(bytes);
        let [low, high, month, day, hour, minute, second, micros @ ..] = all;
        let (year, micros) = (u16::from_le_bytes([low, high]), u32::from_le_bytes(micros));
        Some(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}"))
    }
}

/// The value of a little-endian integer of at most eight bytes.
pub fn widen(bytes: &[u8], signed: bool) -> i128 {
    let is_negative = signed && bytes.last().is_some_and(|&high| high >= 0x80);
    bytes.iter().rev().fold(-i128::from(is_negative), |value, &byte| value << 8 | i128::from(byte))
}
