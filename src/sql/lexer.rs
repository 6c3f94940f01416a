//! Splits bytes into tokens at the same places as the server does.

use memchr::{memchr, memchr2, memmem};

use super::mode::{Charset, Mode};

/// The longest text whose offsets fit in a token. Servers accept a quarter of it.
pub const MAX_LENGTH: usize = u32::MAX as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or an unquoted name.
    Word,
    /// An unquoted name that cannot be a keyword, because it touches a dot or follows `@@`.
    Name,
    Quoted,
    Number,
    /// A string in quotes, with no prefix.
    Text,
    /// Any other literal: `x'00'`, `N'a'`, `\N`, `$$a$$`.
    Literal,
    Placeholder,
    /// A run of constants in a list, which the shape has collapsed.
    Values,
    UserVariable,
    /// The `@@` before a system variable.
    AtAt,
    Symbol(u8),
    /// A quote or comment that is never closed, which the server is sure to refuse.
    Unclosed,
    /// Bytes that the server may split in another way.
    Unsure,
    /// What lies outside a list of tokens.
    End,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

impl Token {
    #[inline]
    pub fn span(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

const ASCII_NAME_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

const NO_BREAK_SPACE: u8 = 0xa0;

pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub struct Lexer<'a> {
    sql: &'a [u8],
    mode: Mode,
    at: usize,
    /// Where an unquoted name would be no keyword and no number.
    name_at: usize,
    /// Where a dot would qualify a name and not begin a number.
    dot_at: usize,
    in_executable_comment: bool,
    /// Whether a server of another version could read the text so far differently.
    pub version_gated: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8], mode: Mode) -> Self {
        Self {
            sql,
            mode,
            at: 0,
            name_at: usize::MAX,
            dot_at: usize::MAX,
            in_executable_comment: false,
            version_gated: false,
        }
    }

    /// Goes on from the start of a symbol that is outside any executable comment.
    pub fn resume(&mut self, at: usize) {
        self.at = at;
    }

    #[inline]
    fn peek(&self, ahead: usize) -> u8 {
        self.sql.get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.sql[self.at..]
    }

    #[inline]
    fn take(&mut self, length: usize, kind: Kind) -> Kind {
        self.at += length;
        kind
    }

    #[inline]
    fn skip_while(&mut self, test: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| test(byte)).count();
    }

    fn unclosed(&mut self) -> Kind {
        self.at = self.sql.len();
        self.in_executable_comment = false;
        Kind::Unclosed
    }

    #[inline]
    fn in_name(&self, byte: u8) -> bool {
        ASCII_NAME_BYTES[usize::from(byte)]
            || byte >= 0x80 && (byte, self.mode.charset) != (NO_BREAK_SPACE, Charset::Latin1)
    }

    /// Steps over one token, or over a space or comment, for which it returns `None`.
    #[inline(always)]
    fn step(&mut self, byte: u8) -> Option<Kind> {
        Some(match byte {
            b' ' | b'\t'..=b'\r' | 0 => {
                self.at += 1;
                return None;
            }
            b'x' | b'X' | b'b' | b'B' | b'n' | b'N'
                if self.peek(1) == b'\'' && self.at != self.name_at =>
            {
                self.at += 1;
                self.quoted(b'\'', self.mode.backslash_escapes, Kind::Literal)
            }
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => self.word(),
            b'0'..=b'9' if self.at == self.name_at => self.word(),
            b'0'..=b'9' => self.number(),
            b'`' => self.quoted(b'`', false, Kind::Quoted),
            b'"' if self.mode.ansi_quotes => self.quoted(b'"', false, Kind::Quoted),
            b'\'' | b'"' => self.quoted(byte, self.mode.backslash_escapes, Kind::Text),
            b'[' if self.mode.brackets => self.quoted(b']', false, Kind::Quoted),
            b'.' if self.at != self.dot_at && self.peek(1).is_ascii_digit() => self.fraction(),
            b'.' => {
                self.name_at = self.at + 1;
                self.take(1, Kind::Symbol(b'.'))
            }
            b'?' => self.take(1, Kind::Placeholder),
            b'@' => self.variable(),
            b'$' => self.dollar(),
            b'\\' if self.peek(1) == b'N' => self.take(2, Kind::Literal),
            b'#' => return self.line_comment(),
            b'-' if self.peek(1) == b'-' => match self.peek(2) {
                0..=b' ' | 0x7f => return self.line_comment(),
                0x80.. if self.mode.charset != Charset::Utf8 => self.take(2, Kind::Unsure),
                _ => self.take(1, Kind::Symbol(b'-')),
            },
            b'/' if self.peek(1) == b'*' => return self.block_comment(),
            b'*' if self.in_executable_comment && self.peek(1) == b'/' => {
                self.in_executable_comment = false;
                self.at += 2;
                return None;
            }
            0x80.. if self.in_name(byte) => self.word(),
            0x80.. => {
                self.at += 1;
                return None;
            }
            _ => self.take(1, Kind::Symbol(byte)),
        })
    }

    #[inline(always)]
    fn word(&mut self) -> Kind {
        let mut kind = if self.at == self.name_at { Kind::Name } else { Kind::Word };
        self.skip_while(|byte| ASCII_NAME_BYTES[usize::from(byte)]);
        if self.peek(0) >= 0x80 {
            while self.in_name(self.peek(0)) {
                self.at += self.mode.charset.width(self.rest());
            }
            if self.mode.charset == Charset::Other {
                return Kind::Unsure;
            }
        }
        if self.peek(0) == b'.' && self.in_name(self.peek(1)) {
            self.dot_at = self.at;
            kind = Kind::Name;
        }
        kind
    }

    /// A name may begin with digits, but `1e1from` and `1.from` are a number and a keyword.
    #[inline]
    fn number(&mut self) -> Kind {
        let start = self.at;
        match (self.peek(0), self.peek(1), self.peek(2)) {
            (b'0', b'x', digit) if digit.is_ascii_hexdigit() => {
                self.at += 2;
                self.skip_while(|byte| byte.is_ascii_hexdigit());
            }
            (b'0', b'b', b'0' | b'1') => {
                self.at += 2;
                self.skip_while(|byte| matches!(byte, b'0' | b'1'));
            }
            _ => {
                self.skip_while(|byte| byte.is_ascii_digit());
                if self.peek(0) == b'.' {
                    return self.fraction();
                }
                if self.exponent() {
                    return Kind::Number;
                }
            }
        }
        if self.in_name(self.peek(0)) {
            self.at = start;
            return self.word();
        }
        Kind::Number
    }

    fn fraction(&mut self) -> Kind {
        self.at += 1;
        self.skip_while(|byte| byte.is_ascii_digit());
        self.exponent();
        Kind::Number
    }

    #[inline]
    fn exponent(&mut self) -> bool {
        match self.rest() {
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
                self.at += 2;
                self.skip_while(|byte| byte.is_ascii_digit());
                true
            }
            _ => false,
        }
    }

    /// Steps from an opening quote past `close`, which stands for itself when doubled.
    #[inline]
    fn quoted(&mut self, close: u8, escapes: bool, kind: Kind) -> Kind {
        let escape = if escapes { b'\\' } else { close };
        self.at += 1;
        while let Some(distance) = self.find_either(close, escape) {
            self.at += distance;
            if self.peek(0) == close && self.peek(1) != close {
                return self.take(1, kind);
            }
            self.at = (self.at + 2).min(self.sql.len());
        }
        self.unclosed()
    }

    #[inline]
    fn find_either(&self, one: u8, other: u8) -> Option<usize> {
        let rest = self.rest();
        if !self.mode.charset.hides_punctuation() {
            return memchr2(one, other, rest);
        }
        let mut at = 0;
        while ![one, other].contains(rest.get(at)?) {
            at += self.mode.charset.width(&rest[at..]);
        }
        Some(at)
    }

    fn variable(&mut self) -> Kind {
        self.at += 1;
        match self.peek(0) {
            b'@' => {
                self.name_at = self.at + 1;
                self.take(1, Kind::AtAt)
            }
            quote @ (b'\'' | b'"' | b'`') => {
                let string = quote == b'\'' || quote == b'"' && !self.mode.ansi_quotes;
                self.quoted(quote, string && self.mode.backslash_escapes, Kind::UserVariable)
            }
            _ => {
                let utf8 = self.mode.charset == Charset::Utf8;
                self.skip_while(|byte| {
                    ASCII_NAME_BYTES[usize::from(byte)] || byte == b'.' || utf8 && byte >= 0x80
                });
                // The server reads this name by bytes, so it may stop inside a character.
                if self.peek(0) >= 0x80 { Kind::Unsure } else { Kind::UserVariable }
            }
        }
    }

    /// MySQL has had `$tag$ .. $tag$` strings since 8.1.
    fn dollar(&mut self) -> Kind {
        let (rest, dialect) = (self.rest(), self.mode.dialect);
        let tag = rest[1..].iter().take_while(|&&byte| byte != b'$' && self.in_name(byte)).count();
        let supported = !dialect.mariadb && dialect.version >= 80100;
        if !supported || self.at == self.name_at || self.peek(tag + 1) != b'$' {
            return self.word();
        }
        let (quote, text) = rest.split_at(tag + 2);
        match memmem::find(text, quote) {
            Some(length) => self.take(length + 2 * quote.len(), Kind::Literal),
            None => self.unclosed(),
        }
    }

    fn line_comment(&mut self) -> Option<Kind> {
        self.at += memchr(b'\n', self.rest()).unwrap_or(self.rest().len());
        None
    }

    fn block_comment(&mut self) -> Option<Kind> {
        self.at += 2;
        let dialect = self.mode.dialect;
        let for_mariadb = self.rest().starts_with(b"M!");
        self.version_gated |= for_mariadb;
        match self.peek(0) {
            b'!' => self.at += 1,
            _ if for_mariadb && dialect.mariadb => self.at += 2,
            _ => return self.skip_comment(false),
        }
        if let Some(version) = self.comment_version() {
            // Every supported server is past these versions.
            self.version_gated |= version >= 50700;
            // MariaDB leaves out what is meant for the MySQL versions that came after the fork.
            let foreign = dialect.mariadb && !for_mariadb && (50700..=99999).contains(&version);
            if foreign || version > dialect.version {
                return self.skip_comment(true);
            }
        }
        self.in_executable_comment = true;
        None
    }

    fn comment_version(&mut self) -> Option<u32> {
        let dialect = self.mode.dialect;
        let length = match self.rest().iter().take(6).take_while(|b| b.is_ascii_digit()).count() {
            6 if dialect.mariadb || dialect.version >= 80034 && is_space(self.peek(6)) => 6,
            5 | 6 => 5,
            _ => return None,
        };
        let digits = &self.rest()[..length];
        self.at += length;
        Some(digits.iter().fold(0, |version, digit| version * 10 + u32::from(digit - b'0')))
    }

    /// An executable comment that is left out may hold comments, one level deep.
    fn skip_comment(&mut self, nests: bool) -> Option<Kind> {
        let mut inner = false;
        while let Some(distance) = memchr2(b'*', b'/', self.rest()) {
            self.at += distance;
            match self.rest() {
                [b'*', b'/', ..] if !inner => {
                    self.at += 2;
                    return None;
                }
                [b'*', b'/', ..] => (self.at, inner) = (self.at + 2, false),
                [b'/', b'*', ..] if nests && !inner => (self.at, inner) = (self.at + 2, true),
                _ => self.at += 1,
            }
        }
        Some(self.unclosed())
    }
}

impl Iterator for Lexer<'_> {
    type Item = Token;

    #[inline(always)]
    fn next(&mut self) -> Option<Token> {
        loop {
            let start = self.at;
            let kind = match self.sql.get(start) {
                Some(&byte) => self.step(byte),
                None if self.in_executable_comment => Some(self.unclosed()),
                None => return None,
            };
            if let Some(kind) = kind {
                return Some(Token { kind, start: start as u32, end: self.at as u32 });
            }
        }
    }
}
