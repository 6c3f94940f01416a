//! Reading a list of tokens. An index outside the list is valid and matches nothing.

use std::ops::{Bound, Range, RangeBounds};

use super::lexer::{Kind, Token};
use super::mode::{Charset, Mode};

/// Of 64 characters in quotes. A longer schema name would be copied for each table after it.
const LONGEST_NAME: usize = 64 * 4 + 2;

/// A text with a copy in lower case, for matching keywords.
pub struct Source<'a> {
    sql: &'a [u8],
    lower: String,
    mode: Mode,
}

impl<'a> Source<'a> {
    pub fn new(sql: &'a [u8], mode: Mode) -> Self {
        let fold = |byte: &u8| if byte.is_ascii() { byte.to_ascii_lowercase() } else { b'?' };
        let lower = String::from_utf8(sql.iter().map(fold).collect()).expect("only ASCII is left");
        Self { sql, lower, mode }
    }

    pub fn tokens<'t>(&'t self, list: &'t [Token]) -> Tokens<'t> {
        Tokens { source: self, list }
    }
}

#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    source: &'a Source<'a>,
    list: &'a [Token],
}

impl<'a> Tokens<'a> {
    pub fn len(self) -> usize {
        self.list.len()
    }

    pub fn is_empty(self) -> bool {
        self.list.is_empty()
    }

    pub fn mode(self) -> Mode {
        self.source.mode
    }

    /// The whole text, of which these tokens may be a part.
    pub fn sql(self) -> &'a [u8] {
        self.source.sql
    }

    /// The part of `range` that lies within the list.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let end = match range.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        Self { list: self.list.get(start..end.min(self.len())).unwrap_or_default(), ..self }
    }

    pub fn kind(self, at: usize) -> Kind {
        self.list.get(at).map_or(Kind::End, |token| token.kind)
    }

    pub fn has(self, kind: Kind) -> bool {
        self.list.iter().any(|token| token.kind == kind)
    }

    pub fn span(self, at: usize) -> Range<usize> {
        self.list.get(at).map_or(0..0, |token| token.span())
    }

    pub fn text(self, at: usize) -> &'a [u8] {
        &self.source.sql[self.span(at)]
    }

    /// The token's text in lower case, with `?` for each byte above ASCII.
    pub fn lower(self, at: usize) -> &'a str {
        &self.source.lower[self.span(at)]
    }

    pub fn is(self, at: usize, symbol: u8) -> bool {
        self.kind(at) == Kind::Symbol(symbol)
    }

    pub fn is_name(self, at: usize) -> bool {
        matches!(self.kind(at), Kind::Word | Kind::Name | Kind::Quoted)
    }

    pub fn is_literal(self, at: usize) -> bool {
        matches!(self.kind(at), Kind::Number | Kind::Text | Kind::Literal | Kind::Placeholder)
    }

    /// What may be a keyword, in lower case. Empty for any other token.
    pub fn word(self, at: usize) -> &'a str {
        if self.kind(at) == Kind::Word { self.lower(at) } else { "" }
    }

    /// A name in lower case and without quotes, to compare with known ones. Empty for other tokens.
    pub fn label(self, at: usize) -> &'a str {
        let text = self.lower(at);
        match self.kind(at) {
            Kind::Word | Kind::Name => text,
            Kind::Quoted => &text[1..text.len() - 1],
            _ => "",
        }
    }

    /// As [`Self::label`], or `None` for a name with quotes or other letters than ASCII, which the
    /// server may match to a column with plain ones.
    pub fn plain_label(self, at: usize) -> Option<&'a str> {
        Some(self.label(at)).filter(|name| !name.contains(['?', '`', '"', ']']))
    }

    /// The [`Self::plain_label`] before each `=` or `:=` outside parentheses.
    pub fn assigned(self) -> impl Iterator<Item = Option<&'a str>> {
        let is_assigned = move |&at: &usize| self.is(at + 1, b'=') || self.is(at + 1, b':');
        self.outer().filter(is_assigned).map(move |at| self.plain_label(at))
    }

    /// Whether these keywords follow each other from `at` on.
    pub fn reads(self, at: usize, words: &[&str]) -> bool {
        words.iter().enumerate().all(|(n, word)| self.word(at.wrapping_add(n)) == *word)
    }

    /// The index after `words` if they are at `at`, or else `at`.
    pub fn skip(self, at: usize, words: &[&str]) -> usize {
        if self.reads(at, words) { at + words.len() } else { at }
    }

    /// The first index from `at` on that holds none of `words`.
    pub fn skip_any(self, mut at: usize, words: &[&str]) -> usize {
        while words.contains(&self.word(at)) {
            at += 1;
        }
        at
    }

    pub fn find(self, test: impl Fn(usize) -> bool) -> Option<usize> {
        (0..self.len()).find(|&at| test(at))
    }

    pub fn has_words(self, words: &[&str]) -> bool {
        self.find(|at| self.reads(at, words)).is_some()
    }

    /// The indexes outside parentheses, with those of the outermost closing ones.
    pub fn outer(self) -> impl Iterator<Item = usize> {
        let mut depth = 0usize;
        (0..self.len()).filter(move |&at| {
            match self.kind(at) {
                Kind::Symbol(b'(') => depth += 1,
                Kind::Symbol(b')') => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0
        })
    }

    /// The parts between commas outside parentheses.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut start = 0;
        let ends = self.outer().filter(move |&at| self.is(at, b',')).chain([self.len()]);
        ends.map(move |end| self.slice(std::mem::replace(&mut start, end + 1)..end))
    }

    /// The index of the next semicolon, or the length.
    pub fn statement_end(self, from: usize) -> usize {
        (from..self.len()).find(|&at| self.is(at, b';')).unwrap_or(self.len())
    }

    /// A name as the catalog would spell it. `None` if that takes a change of character set, or
    /// if no table or schema can have it.
    pub fn name(self, at: usize) -> Option<Box<[u8]>> {
        let text = self.text(at);
        match self.kind(at) {
            _ if text.len() > LONGEST_NAME || !self.is_utf8(text) => None,
            Kind::Word | Kind::Name => Some(text.into()),
            Kind::Quoted => Some(unquote(text, false)),
            _ => None,
        }
    }

    /// The value of a plain string. `None` if that takes a change of character set.
    pub fn string(self, at: usize) -> Option<Box<[u8]>> {
        let text = self.text(at);
        (self.kind(at) == Kind::Text && self.is_utf8(text))
            .then(|| unquote(text, self.mode().backslash_escapes))
    }

    pub fn integer(self, at: usize) -> Option<u64> {
        self.lower(at).parse().ok().filter(|_| self.kind(at) == Kind::Number)
    }

    fn is_utf8(self, text: &[u8]) -> bool {
        text.is_ascii() || self.mode().charset == Charset::Utf8 && str::from_utf8(text).is_ok()
    }
}

/// The index before `at`, which is outside every list when `at` is 0.
pub fn before(at: usize) -> usize {
    at.wrapping_sub(1)
}

pub fn unquote(text: &[u8], escapes: bool) -> Box<[u8]> {
    let [_, inner @ .., quote] = text else { return text.into() };
    let mut value = Vec::with_capacity(inner.len());
    let mut bytes = inner.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte != *quote && !(escapes && byte == b'\\') {
            value.push(byte);
            continue;
        }
        match bytes.next().unwrap_or(byte) {
            b'0' => value.push(0),
            b'b' => value.push(8),
            b'n' => value.push(b'\n'),
            b'r' => value.push(b'\r'),
            b't' => value.push(b'\t'),
            b'Z' => value.push(26),
            wildcard @ (b'%' | b'_') => value.extend([b'\\', wildcard]),
            other => value.push(other),
        }
    }
    value.into()
}
