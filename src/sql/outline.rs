//! A statement as an operator may see it: its keywords and names, and none of its values.
//!
//! Where the tokens after some point could be the inside of a string, or a secret that was not
//! quoted, the outline ends there.

use super::lexer::{Kind, Token};

const MOST_TOKENS: usize = 2000;
/// In bytes. Servers allow a name 64 characters.
const LONGEST_NAME: usize = 200;
/// In characters. A long select list is in the middle, and the tables and conditions at the end.
const HEAD: usize = 300;
const TAIL: usize = 500;
const CUT: &str = " …";

const DATA_VERBS: &[&str] =
    &["select", "with", "table", "values", "insert", "replace", "update", "delete", "explain"];

pub fn is_among(sql: &[u8], token: &Token, words: &[&str]) -> bool {
    token.kind == Kind::Word
        && words.iter().any(|word| sql[token.span()].eq_ignore_ascii_case(word.as_bytes()))
}

/// `tokens` are those of the statement's shape, which has no comments.
pub fn of(sql: &[u8], tokens: &[Token]) -> String {
    let length = tokens.iter().rposition(|token| token.kind != Kind::Symbol(b';'));
    let outline = Outline::new(sql, &tokens[..length.map_or(0, |last| last + 1)]);
    let mut text = String::new();
    for at in 0..outline.tokens.len() {
        if outline.is_spaced(at) {
            text.push(' ');
        }
        match outline.mask(at) {
            Some(mask) => text.push_str(mask),
            None => push_printable(&mut text, outline.text(at)),
        }
        if at + 1 < outline.tokens.len() && (at >= MOST_TOKENS || outline.ends_at(at)) {
            text.push_str(CUT);
            break;
        }
    }
    text
}

pub fn abridged(text: &str) -> String {
    let head = text.char_indices().nth(HEAD).map_or(text.len(), |(at, _)| at);
    match text[head..].char_indices().nth_back(TAIL) {
        Some((tail, _)) => format!("{}{CUT} {}", &text[..head], &text[head + tail..]),
        None => text.to_owned(),
    }
}

struct Outline<'a> {
    sql: &'a [u8],
    tokens: &'a [Token],
    /// Whether it is a query or DML, where `password` is only a column's name.
    is_data: bool,
    /// Whether its quotes may pair up otherwise than was meant.
    is_garbled: bool,
}

impl<'a> Outline<'a> {
    fn new(sql: &'a [u8], tokens: &'a [Token]) -> Self {
        let starts_data =
            |first: &Token| first.kind == Kind::Symbol(b'(') || is_among(sql, first, DATA_VERBS);
        let garbles = |token: &Token| {
            matches!(token.kind, Kind::Unclosed | Kind::Unsure | Kind::Symbol(b'\\'))
        };
        let is_data = tokens.first().is_some_and(starts_data);
        Self { sql, tokens, is_data, is_garbled: tokens.iter().any(garbles) }
    }

    fn kind(&self, at: usize) -> Kind {
        self.tokens.get(at).map_or(Kind::End, |token| token.kind)
    }

    fn text(&self, at: usize) -> &[u8] {
        &self.sql[self.tokens[at].span()]
    }

    fn is(&self, at: usize, words: &[&str]) -> bool {
        self.tokens.get(at).is_some_and(|token| is_among(self.sql, token, words))
    }

    fn is_spaced(&self, at: usize) -> bool {
        let Some(before) = at.checked_sub(1).map(|before| self.tokens[before]) else {
            return false;
        };
        before.end < self.tokens[at].start
            && before.kind != Kind::Symbol(b'(')
            && !matches!(self.kind(at), Kind::Symbol(b',' | b')'))
    }

    /// What stands in for a token that may not be shown.
    fn mask(&self, at: usize) -> Option<&'static str> {
        match self.kind(at) {
            Kind::Symbol(_) | Kind::AtAt => None,
            Kind::Word | Kind::Name | Kind::Quoted => self.may_be_value(at).then_some("?"),
            Kind::Values => Some("..."),
            Kind::UserVariable => Some("@?"),
            _ => Some("?"),
        }
    }

    fn may_be_value(&self, at: usize) -> bool {
        let before = at.wrapping_sub(1);
        let is_dotted = [before, at + 1].iter().any(|&own| self.kind(own) == Kind::Symbol(b'.'));
        let is_setting = self.is(0, &["set", "change"])
            && self.kind(before) == Kind::Symbol(b'=')
            && self.kind(at + 1) != Kind::Symbol(b'(');
        let is_constant =
            self.is(at, &["null", "true", "false"]) && !self.is(before, &["is", "not"]);
        let is_mistaken = match self.text(at).first() {
            // A mistyped number, or a string in a dialect that this server lacks.
            Some(b'0'..=b'9' | b'$') => true,
            // A name under ANSI_QUOTES, but its writer may not have known that.
            Some(b'"') => !is_dotted && !self.is(before, &["from", "join", "into", "update"]),
            _ => false,
        };
        // Frameworks give each savepoint a new name.
        let is_savepoint = self.is(before, &["savepoint"]) && at + 1 == self.tokens.len();
        is_setting || is_constant || is_mistaken || is_savepoint
    }

    fn ends_at(&self, at: usize) -> bool {
        let text = self.text(at);
        match self.kind(at) {
            // One statement can change how the quotes of the next are read.
            Kind::Symbol(b';' | b'\\') | Kind::Unsure => true,
            Kind::Word | Kind::Name if text.starts_with(b"$") => true,
            Kind::Word if !self.is_data => {
                let names_password =
                    text.windows(8).any(|part| part.eq_ignore_ascii_case(b"password"));
                names_password || self.is(at, &["identified"])
            }
            Kind::Quoted if text.starts_with(b"`") => false,
            // A word that touches a closing quote is the rest of a string such as 'it's'.
            Kind::Text | Kind::Literal | Kind::Quoted | Kind::UserVariable => {
                let is_word = matches!(self.kind(at + 1), Kind::Word | Kind::Name);
                self.is_garbled || is_word && !self.is_spaced(at + 1)
            }
            Kind::Values => self.is_garbled,
            _ => false,
        }
    }
}

/// Leaves out what would steer a terminal or turn the text around.
fn push_printable(text: &mut String, bytes: &[u8]) {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let name = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]);
    text.extend(name.chars().map(|c| if steers(c) { char::REPLACEMENT_CHARACTER } else { c }));
}
