//! The properties of a server, other than its rows, that the result of a read depends on.

use std::ops::{BitOr, BitOrAssign};

use super::builtins::{self, Builtin};
use super::lexer::Kind;
use super::mode::Dialect;
use super::tokens::{Tokens, before};

/// Functions that never compare the length of their result with `max_allowed_packet`.
const UNLIMITED_FUNCTIONS: &str = "\
    abs adddate addtime any_value avg ceil ceiling char_length coalesce convert_tz count curdate
    curtime date date_add date_format date_sub datediff day dayofmonth dayofweek dayofyear
    dense_rank extract field find_in_set first_value floor from_unixtime greatest hour ifnull instr
    isnull lag last_value lead least length locate lower ltrim max md5 min minute month now nullif
    quarter rand rank round rtrim second substr substring sum sysdate time timestamp timestampadd
    timestampdiff trim unix_timestamp upper week weekday year";

/// A set of flags.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sensitivity(u32);

impl Sensitivity {
    pub const NONE: Self = Self(0);
    /// The read has a full-text search.
    pub const FULL_TEXT: Self = Self(1);
    /// It uses the current time.
    pub const CLOCK: Self = Self(1 << 1);
    /// It calls `CONVERT_TZ`, whose arguments can name any time zone.
    pub const CONVERT_TZ: Self = Self(1 << 2);
    pub const REGEXP: Self = Self(1 << 3);
    /// It computes a value that becomes NULL if it is longer than `max_allowed_packet`.
    pub const PACKET_LIMIT: Self = Self(1 << 4);
    /// Every read has this flag. It is not stored in a plan.
    pub const ANY_READ: Self = Self(1 << 5);

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Classifies the expressions of a statement or of a view.
    pub(super) fn from_tokens(tokens: Tokens<'_>) -> Self {
        let classify_token = |index: usize| match tokens.kind(index) {
            // Concatenation, with PIPES_AS_CONCAT.
            Kind::Symbol(b'|') if tokens.is(index + 1, b'|') => Self::PACKET_LIMIT,
            _ if tokens.is(before(index), b'.') && !tokens.is(index + 1, b'(') => Self::NONE,
            _ if tokens.is(index + 1, b'(') => {
                let has_arguments = !tokens.is(index + 2, b')');
                Self::from_call(tokens.label(index), has_arguments, tokens.mode().dialect)
            }
            _ => Self::from_keyword(tokens.word(index)),
        };
        (0..tokens.len()).map(classify_token).fold(Self::NONE, BitOr::bitor)
    }

    /// Classifies the expression of a virtual column. MySQL's `information_schema` escapes its
    /// quotes, so it is split into words without the lexer.
    pub(super) fn from_generation_expression(expression: &str, dialect: Dialect) -> Self {
        let expression = expression.to_ascii_lowercase();
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let classify_word = |word: &str| match word.strip_suffix('(') {
            Some(name) => Self::from_call(name, !expression.contains(&format!("{word})")), dialect),
            None if word.ends_with('`') => Self::NONE,
            None => Self::from_keyword(word.trim_end_matches(is_separator)),
        };
        expression.split_inclusive(is_separator).map(classify_word).fold(Self::NONE, BitOr::bitor)
    }

    /// Classifies a word that needs no parentheses.
    fn from_keyword(word: &str) -> Self {
        match word {
            "current_date" | "current_time" | "current_timestamp" | "localtime"
            | "localtimestamp" | "sysdate" | "utc_date" | "utc_time" | "utc_timestamp" => {
                Self::CLOCK
            }
            "regexp" | "rlike" => Self::REGEXP,
            "binary" => Self::PACKET_LIMIT,
            _ => Self::NONE,
        }
    }

    /// Classifies a word before an opening parenthesis.
    fn from_call(name: &str, has_arguments: bool, dialect: Dialect) -> Self {
        match name {
            "against" => Self::FULL_TEXT,
            "convert_tz" => Self::CONVERT_TZ,
            // A column's default can be the current time, and a UUID contains it.
            "curdate" | "curtime" | "default" | "now" | "sys_guid" | "uuid" => Self::CLOCK,
            "unix_timestamp" if !has_arguments => Self::CLOCK,
            "char" | "convert" | "insert" | "repeat" | "replace" => Self::PACKET_LIMIT,
            _ if name.starts_with("regexp_") => Self::REGEXP | Self::PACKET_LIMIT,
            _ if builtins::find(name, dialect) == Some(Builtin::Harmless)
                && !UNLIMITED_FUNCTIONS.split_whitespace().any(|function| function == name) =>
            {
                Self::PACKET_LIMIT
            }
            _ => Self::from_keyword(name),
        }
    }
}

impl BitOr for Sensitivity {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Sensitivity {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
