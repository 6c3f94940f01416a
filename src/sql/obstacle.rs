//! Why a read is no [`Lookup`].

use std::ops::Range;

use super::lookup::Lookup;
use super::mode::Mode;
use super::shape::Shape;
use super::tokens::{Source, before};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// Nothing requires a column to equal a constant.
    NoKey,
    /// A call, with the span of the function's name.
    Call(Range<usize>),
    /// The offset from which the text is outside the grammar.
    From(usize),
}

impl Obstacle {
    /// For a read of one table whose plan has no lookup.
    pub fn of(sql: &[u8], mode: Mode) -> Self {
        let (mut shape, source) = (Shape::default(), Source::new(sql, mode));
        shape.read(&[], sql, mode);
        let all = source.tokens(&shape.tokens);
        let t = all.slice(..all.statement_end(0));
        let at = match Lookup::read(t, b"") {
            Err(at) if t.has_words(&["where"]) => at.min(before(t.len())),
            _ => return Self::NoKey,
        };
        // The parser stops before or after a function's name, and takes JOIN for an alias.
        let is_call = |&name: &usize| {
            t.is_name(name)
                && t.is(name.wrapping_add(1), b'(')
                && !matches!(t.word(name), "select" | "from" | "where" | "in" | "exists")
        };
        match [before(at), at].into_iter().find(is_call) {
            Some(name) => Self::Call(t.span(name)),
            None if t.word(before(at)) == "join" => Self::From(t.span(before(at)).start),
            None => Self::From(t.span(at).start),
        }
    }
}
