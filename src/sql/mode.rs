//! The server and session settings that decide how bytes become tokens.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dialect {
    pub mariadb: bool,
    /// As executable comments write it: 80402, 101119.
    pub version: u32,
}

impl Dialect {
    /// Reads `VERSION()` or the version in a handshake.
    pub fn from_version(version: &str) -> Self {
        let mariadb = version.to_ascii_lowercase().contains("mariadb");
        let version = version.strip_prefix("5.5.5-").filter(|_| mariadb).unwrap_or(version);
        let mut parts = version.split(|c: char| !c.is_ascii_digit());
        let mut part = || parts.next().and_then(|part| part.parse().ok()).unwrap_or(0u32).min(99);
        Self { mariadb, version: part() * 10_000 + part() * 100 + part() }
    }
}

/// Client character sets, grouped by how they treat bytes above ASCII.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Charset {
    Utf8,
    Latin1,
    /// Several bytes to a character, none of which looks like punctuation.
    Euc,
    Sjis,
    Gbk,
    Big5,
    /// Any byte above ASCII may be a letter, a space or neither.
    Other,
}

impl Charset {
    fn from_name(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "utf8" | "utf8mb3" | "utf8mb4" => Self::Utf8,
            "latin1" => Self::Latin1,
            "ujis" | "eucjpms" | "euckr" | "gb2312" => Self::Euc,
            "sjis" | "cp932" => Self::Sjis,
            // The four-byte characters of gb18030 add only digits, which need no care.
            "gbk" | "gb18030" => Self::Gbk,
            "big5" => Self::Big5,
            _ => Self::Other,
        }
    }

    /// Whether the second byte of a character can be a backslash or a backtick.
    pub fn hides_punctuation(self) -> bool {
        matches!(self, Self::Sjis | Self::Gbk | Self::Big5)
    }

    /// How many bytes to step over so as not to land on such a second byte.
    pub fn width(self, rest: &[u8]) -> usize {
        match (self, rest) {
            (Self::Sjis, [0x81..=0x9f | 0xe0..=0xfc, 0x40..=0x7e | 0x80..=0xfc, ..])
            | (Self::Gbk, [0x81..=0xfe, 0x40..=0x7e | 0x80..=0xfe, ..])
            | (Self::Big5, [0xa1..=0xf9, 0x40..=0x7e | 0xa1..=0xfe, ..]) => 2,
            _ => 1,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mode {
    pub(super) dialect: Dialect,
    pub(super) charset: Charset,
    pub(super) ansi_quotes: bool,
    pub(super) backslash_escapes: bool,
    /// MariaDB's other grammar, with `sequence.nextval` and PL/SQL blocks.
    pub(super) oracle: bool,
    /// MariaDB's `[name]`.
    pub(super) brackets: bool,
}

impl Mode {
    /// Takes the values as the server reports them.
    pub fn new(dialect: Dialect, character_set_client: &str, sql_mode: &str) -> Self {
        let has = |flag: &str| sql_mode.split(',').any(|set| set.eq_ignore_ascii_case(flag));
        Self {
            dialect,
            charset: Charset::from_name(character_set_client),
            ansi_quotes: ["ANSI_QUOTES", "ANSI", "ORACLE", "MSSQL"].into_iter().any(has),
            backslash_escapes: !has("NO_BACKSLASH_ESCAPES"),
            oracle: dialect.mariadb && has("ORACLE"),
            brackets: dialect.mariadb && has("MSSQL"),
        }
    }

    /// A number that differs between any two modes.
    pub(super) fn key(self) -> u64 {
        let Self { dialect, charset, ansi_quotes, backslash_escapes, oracle, brackets } = self;
        [dialect.mariadb, ansi_quotes, backslash_escapes, oracle, brackets]
            .into_iter()
            .fold(u64::from(dialect.version) << 8 | charset as u64, |key, flag| {
                key << 1 | u64::from(flag)
            })
    }
}
