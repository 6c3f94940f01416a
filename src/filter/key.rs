//! Keys in a canonical form: values that a column calls equal have the same bytes.

use std::borrow::Cow;

use encoding_rs::WINDOWS_1252;

use super::weights::{Block, Weights};
use crate::sql::{IntegerType, digits};
use crate::wire::binlog::Cell;
use crate::wire::widen;

/// Collations without contractions, in which a string weighs what its characters do. Each comes
/// with the one whose weights are used, which calls at least the same strings equal.
const WEIGHED: &[(&str, &str)] = &[
    ("utf8mb4_0900_ai_ci", "utf8mb4_0900_ai_ci"),
    ("utf8mb4_0900_as_ci", "utf8mb4_0900_ai_ci"),
    ("utf8mb4_0900_as_cs", "utf8mb4_0900_ai_ci"),
    ("utf8mb4_general_ci", "utf8mb4_general_ci"),
    ("utf8mb4_general_nopad_ci", "utf8mb4_general_ci"),
    ("utf8mb4_unicode_ci", "utf8mb4_unicode_ci"),
    ("utf8mb4_unicode_nopad_ci", "utf8mb4_unicode_ci"),
    ("utf8mb4_unicode_520_ci", "utf8mb4_unicode_520_ci"),
    ("utf8mb3_general_ci", "utf8mb3_general_ci"),
    ("utf8mb3_unicode_ci", "utf8mb3_unicode_ci"),
    ("latin1_swedish_ci", "latin1_swedish_ci"),
    ("latin1_general_ci", "latin1_general_ci"),
    ("latin1_general_cs", "latin1_general_cs"),
    ("ascii_general_ci", "ascii_general_ci"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    Utf8mb4,
    Utf8mb3,
    Latin1,
    Ascii,
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Utf8mb4, Self::Utf8mb3, Self::Latin1, Self::Ascii]
            .into_iter()
            .find(|set| set.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8mb4 => "utf8mb4",
            Self::Utf8mb3 => "utf8mb3",
            Self::Latin1 => "latin1",
            Self::Ascii => "ascii",
        }
    }

    pub fn can_hold(self, text: &str) -> bool {
        match self {
            _ if text.is_ascii() => true,
            Self::Utf8mb4 => true,
            Self::Utf8mb3 => text.chars().all(|character| character.len_utf8() < 4),
            Self::Latin1 => !WINDOWS_1252.encode(text).2,
            Self::Ascii => false,
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            // MySQL's latin1 is Windows code page 1252.
            Self::Latin1 => Some(WINDOWS_1252.decode_without_bom_handling(bytes).0),
            _ => str::from_utf8(bytes).ok().filter(|text| self.can_hold(text)).map(Cow::from),
        }
    }
}

pub enum KeyType {
    Integer(IntegerType),
    Binary,
    /// Without weights, the collation compares characters by their codes.
    Text {
        charset: Charset,
        weights: Option<Weights>,
    },
}

/// A value that a statement compares a column with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operand<'a> {
    Integer(i128),
    /// It reaches the server as these characters.
    Text(Cow<'a, str>),
    /// For a binary column, from a caller that has no character set.
    Bytes(Cow<'a, [u8]>),
}

impl Operand<'_> {
    pub fn to_static(&self) -> Operand<'static> {
        match self {
            Self::Integer(value) => Operand::Integer(*value),
            Self::Text(text) => Operand::Text(text.to_string().into()),
            Self::Bytes(bytes) => Operand::Bytes(bytes.to_vec().into()),
        }
    }
}

/// Why a value has no canonical form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoKey {
    /// The server would convert it, or it is not valid in the column.
    Doubtful,
    /// Not until this block's weights have been learnt.
    Unlearnt(Block),
}

impl KeyType {
    pub fn of(
        data_type: &str,
        unsigned: bool,
        charset: &str,
        collation: &str,
    ) -> Result<Self, String> {
        if let Some(kind) = IntegerType::named(data_type, unsigned) {
            return Ok(Self::Integer(kind));
        }
        match data_type {
            "binary" | "varbinary" => return Ok(Self::Binary),
            "char" | "varchar" => {}
            _ => {
                return Err(format!(
                    "its type is {data_type}; use an integer, CHAR, VARCHAR, BINARY or VARBINARY column"
                ));
            }
        }
        let weighed = WEIGHED.iter().find(|(name, _)| *name == collation);
        match Charset::named(charset) {
            Some(charset) if weighed.is_some() || collation.ends_with("_bin") => Ok(Self::Text {
                charset,
                weights: weighed.map(|(_, by)| Weights::new(charset.name(), by)),
            }),
            _ => Err(format!(
                "Sluice cannot tell which strings its collation, {collation}, calls equal; use a \
                 general, unicode, 0900 or bin collation of utf8mb4"
            )),
        }
    }

    pub fn weights(&self) -> Option<&Weights> {
        if let Self::Text { weights, .. } = self { weights.as_ref() } else { None }
    }

    /// Appends the key of a value as a query with unconverted results gives it.
    pub fn of_scanned(&self, value: &[u8], out: &mut Vec<u8>) -> Result<(), NoKey> {
        match self {
            Self::Integer(_) => self.of_integer(digits(value).ok_or(NoKey::Doubtful)?, out),
            Self::Binary => {
                // The binary log leaves out the padding.
                out.extend_from_slice(
                    &value[..value.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)],
                );
                Ok(())
            }
            Self::Text { charset, .. } => {
                self.of_text(&charset.decode(value).ok_or(NoKey::Doubtful)?, out)
            }
        }
    }

    pub fn of_logged(&self, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<(), NoKey> {
        match (self, cell) {
            (&Self::Integer(IntegerType { size, signed }), Cell::Integer(bytes))
                if bytes.len() == size =>
            {
                self.of_integer(widen(bytes, signed), out)
            }
            (Self::Binary | Self::Text { .. }, Cell::String(bytes)) => self.of_scanned(bytes, out),
            _ => Err(NoKey::Doubtful),
        }
    }

    pub fn of_operand(&self, operand: &Operand<'_>, out: &mut Vec<u8>) -> Result<(), NoKey> {
        match (self, operand) {
            (Self::Integer(_), Operand::Integer(value)) => self.of_integer(*value, out),
            (Self::Integer(kind), Operand::Text(text)) => {
                self.of_integer(kind.of_quoted(text.as_bytes()).ok_or(NoKey::Doubtful)?, out)
            }
            (Self::Binary, Operand::Bytes(bytes)) => self.of_scanned(bytes, out),
            (Self::Binary, Operand::Text(text)) => self.of_scanned(text.as_bytes(), out),
            (Self::Text { charset, .. }, Operand::Text(text)) if charset.can_hold(text) => {
                self.of_text(text, out)
            }
            _ => Err(NoKey::Doubtful),
        }
    }

    fn of_integer(&self, value: i128, out: &mut Vec<u8>) -> Result<(), NoKey> {
        if !matches!(self, Self::Integer(kind) if kind.holds(value)) {
            return Err(NoKey::Doubtful);
        }
        out.extend_from_slice(&value.to_le_bytes()[..8]);
        Ok(())
    }

    fn of_text(&self, text: &str, out: &mut Vec<u8>) -> Result<(), NoKey> {
        match self.weights() {
            Some(weights) => weights.weigh(text, out).map_err(NoKey::Unlearnt),
            None => {
                out.extend_from_slice(text.trim_end_matches(' ').as_bytes());
                Ok(())
            }
        }
    }
}
