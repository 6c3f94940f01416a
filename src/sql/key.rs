//! A table's primary key, and a hash of its values that is equal for values that the server calls so.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

use super::constant::Constant;
use super::integer::IntegerType;

/// Under these, printable ASCII strings are equal only if their letters and digits are, but for case.
const PLAIN_COLLATIONS: &[&str] = &[
    "bin",
    "nopad_bin",
    "0900_bin",
    "general_ci",
    "general_cs",
    "general_nopad_ci",
    "unicode_ci",
    "unicode_nopad_ci",
    "unicode_520_ci",
    "unicode_520_nopad_ci",
    "0900_ai_ci",
    "0900_as_ci",
    "0900_as_cs",
    "uca1400_ai_ci",
    "uca1400_as_ci",
    "uca1400_as_cs",
];

#[derive(Debug, PartialEq)]
pub struct PrimaryKey {
    pub(super) columns: Vec<KeyColumn>,
    /// Whether a new row can clash only with the row that has the same values.
    pub(super) is_only_unique_key: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct KeyColumn {
    /// In lower case.
    pub name: Box<str>,
    /// Among the values of an `INSERT` that lists no columns, if that is known.
    pub position: Option<usize>,
    pub auto_increments: bool,
    kind: Kind,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Integer(IntegerType),
    Text { length: usize },
    Uuid,
}

impl KeyColumn {
    /// From `information_schema.columns`. `None` if its values cannot be told apart for sure.
    pub fn new([name, position, column_type, collation, extra]: [&str; 5]) -> Option<Self> {
        let mut parts = column_type.split(['(', ')', ' ']);
        let kind = match parts.next()? {
            "char" | "varchar" if !is_plain_collation(collation) => return None,
            "char" | "varchar" | "binary" | "varbinary" => {
                Kind::Text { length: parts.next()?.parse().ok()? }
            }
            "uuid" => Kind::Uuid,
            other => Kind::Integer(IntegerType::named(other, column_type.contains("unsigned"))?),
        };
        // Assigning another column could change a computed one.
        (name.is_ascii() && !extra.contains(" GENERATED")).then(|| Self {
            name: name.to_ascii_lowercase().into(),
            position: position.parse::<usize>().ok().and_then(|from_one| from_one.checked_sub(1)),
            auto_increments: extra.contains("auto_increment"),
            kind,
        })
    }

    /// The number that the server takes the value for, if this column holds it unchanged.
    pub fn integer(&self, value: &Constant) -> Option<i128> {
        let Kind::Integer(kind) = &self.kind else { return None };
        match value {
            Constant::Integer(number) => Some(*number).filter(|&number| kind.holds(number)),
            Constant::Double(number) => kind.of_double(*number),
            Constant::Text(digits) => kind.of_quoted(digits),
            _ => None,
        }
    }

    /// Mixes a value into `hash`. `None` if the server would convert it or cut it short.
    pub fn mix(&self, hash: u64, value: &Constant) -> Option<u64> {
        let mut hasher = FixedState::with_seed(hash).build_hasher();
        match (&self.kind, value) {
            (Kind::Integer(_), _) => hasher.write_i128(self.integer(value)?),
            (kind, Constant::Text(text)) if kind.takes(text) => {
                // A collation may ignore any other character.
                for byte in text.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
                    hasher.write_u8(byte.to_ascii_lowercase());
                }
            }
            _ => return None,
        }
        Some(hasher.finish())
    }
}

impl Kind {
    fn takes(&self, text: &[u8]) -> bool {
        match self {
            Self::Integer(_) => false,
            // MariaDB can be set to read an empty string as NULL.
            Self::Text { length } => {
                (1..=*length).contains(&text.len())
                    && text.iter().all(|byte| matches!(byte, b' '..=b'~'))
            }
            Self::Uuid => {
                let digits = || text.iter().filter(|&&byte| byte != b'-');
                let is_dashed = text.len() == 36 && [8, 13, 18, 23].map(|at| text[at]) == [b'-'; 4];
                // MariaDB can store the nil UUID in place of one that it finds invalid.
                (is_dashed || text.len() == 32)
                    && digits().any(|&digit| digit != b'0')
                    && digits().count() == 32
                    && digits().all(u8::is_ascii_hexdigit)
            }
        }
    }
}

/// Whether a string key of that collation can have a stamp of its own.
pub fn is_plain_collation(collation: &str) -> bool {
    let (charset, rules) = collation.split_once('_').unwrap_or_default();
    collation == "latin1_swedish_ci"
        || ["utf8mb4", "utf8mb3", "latin1", "ascii"].contains(&charset)
            && PLAIN_COLLATIONS.contains(&rules)
}
