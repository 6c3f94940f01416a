//! A query without its literals, comments and spacing, and with its lists collapsed.
//!
//! Texts of equal shape have equal tokens, apart from the values and offsets of those tokens.

use std::iter::successors;
use std::ops::Range;

use super::heads::{self, Heads};
use super::lexer::{Kind, Lexer, Token};
use super::mode::Mode;

/// Lists deeper than this are left as they are, which bounds the stack of groups.
const MAX_DEPTH: usize = 32;
/// A row is compared with this many of those kept before it, which keeps the work linear.
const COMPARED_ROWS: usize = 32;
/// A text with more is not analysed, since each token takes many times its size in memory.
const MAX_TOKENS: usize = 1 << 21;
/// Stands for all the tokens of such a text, which may then do anything.
const UNREAD: Token = Token { kind: Kind::Unsure, start: 0, end: 0 };
/// Buffers that a huge statement has grown are cut back to this many bytes or tokens.
const KEPT_CAPACITY: usize = 16 * 1024;

/// Marks that are not a token's kind.
const SPACED: u8 = 14;
const ZERO_BOUND: u8 = 16;
const VERSION_GATED: u8 = 15;

#[derive(Default)]
pub struct Shape {
    /// Each token as a control byte, followed by its text if that matters.
    pub bytes: Vec<u8>,
    /// The same tokens, with their places in the text.
    pub tokens: Vec<Token>,
    pub version_gated: bool,
    groups: Vec<Group>,
    /// Open parentheses beyond `MAX_DEPTH`.
    untracked: usize,
    /// Those that were kept, in the order in which they were closed.
    rows: Vec<Row>,
    heads: Heads,
}

struct Row {
    bytes: Range<usize>,
    previous: Option<usize>,
}

#[derive(Clone, Copy)]
struct Place {
    byte: usize,
    token: usize,
}

/// An open parenthesis.
struct Group {
    role: Role,
    start: Place,
    item: Place,
    /// The place in `rows` of the one just before it in the same list.
    previous_row: Option<usize>,
    after_value: bool,
    has_value: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// After `IN`.
    List,
    /// After `VALUES`, or a tuple in a list.
    Row,
    Other,
}

impl Shape {
    /// Starts the shape with `prefix`, so that the two make one cache key.
    pub fn read(&mut self, prefix: &[&[u8]], sql: &[u8], mode: Mode) {
        self.clear();
        prefix.iter().for_each(|part| self.bytes.extend_from_slice(part));
        let (start, mut lexer) = (self.place(), Lexer::new(sql, mode));
        let mut unknown = heads::of(sql).map(|text| (text, text.len() - 1));
        if let Some((text, last)) = unknown
            && let head = self.heads.slot(text)
            && head.is(text, mode)
        {
            self.bytes.extend_from_slice(&head.bytes);
            self.tokens.extend_from_slice(&head.tokens);
            lexer.resume(last);
            unknown = None;
        }
        for token in &mut lexer {
            if let Some((text, _)) = unknown.take_if(|(_, last)| *last == token.span().start) {
                self.heads.slot(text).set(text, mode, &self.bytes[start.byte..], &self.tokens);
            }
            match token.kind {
                Kind::Symbol(b'(') => self.open(token, sql),
                Kind::Symbol(b',') => self.end_item(token, sql),
                Kind::Symbol(b')') => {
                    self.end_item(token, sql);
                    self.close();
                }
                _ => self.push(token, sql),
            }
            if self.tokens.len() > MAX_TOKENS {
                self.truncate(start);
                self.push(UNREAD, sql);
                break;
            }
        }
        self.version_gated = lexer.version_gated;
        if self.version_gated {
            self.bytes.push(VERSION_GATED);
        }
    }

    /// Empties the buffers and gives back what only a huge statement needs.
    pub fn clear(&mut self) {
        self.truncate(Place { byte: 0, token: 0 });
        self.bytes.shrink_to(KEPT_CAPACITY);
        self.tokens.shrink_to(KEPT_CAPACITY);
        self.groups.clear();
        self.untracked = 0;
        self.rows.clear();
        self.rows.shrink_to(KEPT_CAPACITY);
    }

    fn place(&self) -> Place {
        Place { byte: self.bytes.len(), token: self.tokens.len() }
    }

    fn truncate(&mut self, place: Place) {
        self.bytes.truncate(place.byte);
        self.tokens.truncate(place.token);
    }

    #[inline(always)]
    fn push(&mut self, token: Token, sql: &[u8]) {
        self.tokens.push(token);
        let (mark, has_text) = match token.kind {
            Kind::Symbol(symbol) => return self.bytes.extend_from_slice(&[0, symbol]),
            Kind::Word => (1, true),
            Kind::Name => (2, true),
            Kind::Quoted => (3, true),
            Kind::Number if self.is_zero_bound(token, sql) => (ZERO_BOUND, false),
            Kind::Number => (4, false),
            Kind::Text => (5, false),
            Kind::Literal => (6, false),
            Kind::Placeholder => (7, false),
            Kind::Values => (8, false),
            Kind::UserVariable => (9, false),
            Kind::AtAt => (10, false),
            Kind::Unclosed => (11, false),
            Kind::Unsure => (12, false),
            Kind::End => (13, false),
        };
        self.bytes.push(mark);
        if has_text {
            self.bytes.extend_from_slice(&sql[token.span()]);
        }
    }

    /// Whether the token just pushed is the 0 of `LIMIT 0` or `OFFSET 0`, which plans tell apart.
    fn is_zero_bound(&self, token: Token, sql: &[u8]) -> bool {
        let [.., before, _] = self.tokens[..] else { return false };
        let is = |word: &str| sql[before.span()].eq_ignore_ascii_case(word.as_bytes());
        &sql[token.span()] == b"0" && (is("limit") || is("offset"))
    }

    fn open(&mut self, token: Token, sql: &[u8]) {
        if self.groups.len() == MAX_DEPTH {
            self.untracked += 1;
        }
        let before = self.tokens.last().copied().unwrap_or(Token { kind: Kind::End, ..token });
        let is = |word: &str| sql[before.span()].eq_ignore_ascii_case(word.as_bytes());
        let follows_row = before.kind == Kind::Symbol(b',')
            && self.rows.last().is_some_and(|row| row.bytes.end + 2 == self.bytes.len());
        let in_list = self.groups.last().is_some_and(|group| group.role == Role::List);
        let role = match before.kind {
            Kind::Word if is("in") => Role::List,
            Kind::Word if is("values") || is("value") => Role::Row,
            Kind::Symbol(b'(') if in_list => Role::Row,
            _ if follows_row => Role::Row,
            _ => Role::Other,
        };
        // `count (` may be a stored function where `count(` is not.
        if role == Role::Other && before.kind == Kind::Word && before.end != token.start {
            self.bytes.push(SPACED);
        }
        let start = self.place();
        self.push(token, sql);
        if self.untracked == 0 {
            self.groups.push(Group {
                role,
                start,
                item: self.place(),
                previous_row: follows_row.then(|| self.rows.len() - 1),
                after_value: false,
                has_value: false,
            });
        }
    }

    /// Adds the comma or parenthesis after an item, folding a constant into those before it.
    #[inline]
    fn end_item(&mut self, separator: Token, sql: &[u8]) {
        let tracked = self.untracked == 0;
        let Some(group) = self.groups.last_mut().filter(|g| tracked && g.role != Role::Other)
        else {
            return self.push(separator, sql);
        };
        let (item, merges) = (group.item, group.after_value);
        group.after_value = is_constant(&self.tokens[item.token..], sql);
        if group.after_value {
            group.has_value = true;
            let (start, end) = (self.tokens[item.token].start, separator.start);
            if merges {
                self.truncate(Place { byte: item.byte - 2, token: item.token - 1 });
                self.tokens[item.token - 2].end = end;
            } else {
                self.truncate(item);
                self.push(Token { kind: Kind::Values, start, end }, sql);
            }
        }
        self.push(separator, sql);
        let next = self.place();
        if let Some(group) = self.groups.last_mut() {
            group.item = next;
        }
    }

    /// Drops a row that has the shape of an earlier one in its list.
    fn close(&mut self) {
        if self.untracked > 0 {
            self.untracked -= 1;
            return;
        }
        let Some(group) = self.groups.pop().filter(|group| group.role == Role::Row) else { return };
        let bytes = group.start.byte..self.bytes.len();
        let repeats = successors(group.previous_row, |&at| self.rows[at].previous)
            .take(COMPARED_ROWS)
            .any(|at| self.bytes[self.rows[at].bytes.clone()] == self.bytes[bytes.clone()]);
        match group.previous_row {
            Some(previous) if group.has_value && repeats => {
                self.rows.truncate(previous + 1);
                let end = self.rows[previous].bytes.end;
                self.truncate(Place { byte: end, token: group.start.token - 1 });
                // The enclosing item began with the dropped row, and must stay no constant.
                let bracket = Place { byte: end - 2, token: self.tokens.len() - 1 };
                if let Some(outer) = self.groups.last_mut() {
                    outer.item = bracket;
                }
            }
            previous => self.rows.push(Row { bytes, previous }),
        }
    }
}

/// A text's tokens with no list collapsed.
pub fn all_tokens(sql: &[u8], mode: Mode) -> Vec<Token> {
    let tokens: Vec<_> = Lexer::new(sql, mode).take(MAX_TOKENS + 1).collect();
    if tokens.len() > MAX_TOKENS { vec![UNREAD] } else { tokens }
}

#[inline]
fn is_constant(item: &[Token], sql: &[u8]) -> bool {
    let literal = |token: &Token| {
        matches!(token.kind, Kind::Number | Kind::Text | Kind::Literal | Kind::Placeholder)
    };
    let among = |token: &Token, words: &[&str]| {
        token.kind == Kind::Word
            && words.iter().any(|word| sql[token.span()].eq_ignore_ascii_case(word.as_bytes()))
    };
    match item {
        [only] => literal(only) || among(only, &["null", "default", "true", "false"]),
        [prefix, value] if literal(value) => {
            matches!(prefix.kind, Kind::Symbol(b'-' | b'+'))
                || among(prefix, &["_binary", "_utf8mb4", "_utf8"])
        }
        _ => false,
    }
}
