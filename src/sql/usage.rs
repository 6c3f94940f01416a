//! What is kept beside a cached plan so that its runs can be counted without any look-up.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::lexer::{Kind, Token};
use super::outline;
use super::plan::{Plan, PrimaryOnly};

#[derive(Debug)]
pub struct Usage {
    /// The statement without its literals, cut to a bounded length.
    pub text: Arc<str>,
    /// Equal, on every thread, for texts that differ only in spacing.
    pub id: u64,
    /// Whether it is a query, wherever it must run. Drivers' opening probes are not counted as such.
    pub is_read: bool,
    /// Runs that have not been published, by the reason for their route.
    pub counts: [Cell<u32>; Self::REASONS],
    /// Whether it is on its worker's list of those to publish.
    pub is_listed: Cell<bool>,
}

impl Usage {
    pub const REASONS: usize = 32;

    pub(super) fn new(sql: &[u8], tokens: &[Token], plan: &Plan) -> Self {
        let text = outline::of(sql, tokens);
        let mut statements = tokens.split(|token| token.kind == Kind::Symbol(b';'));
        let only_queries = statements.all(|own| own.is_empty() || is_query(sql, own));
        let writes = plan.primary_only == Some(PrimaryOnly::Write);
        Self {
            id: foldhash::quality::FixedState::default().hash_one(text.replace(' ', "")),
            text: outline::abridged(&text).into(),
            is_read: only_queries && !tokens.is_empty() && !writes && !plan.repeatable,
            counts: Default::default(),
            is_listed: Cell::new(false),
        }
    }
}

fn is_query(sql: &[u8], tokens: &[Token]) -> bool {
    let among = |token: &Token, words: &[&str]| outline::is_among(sql, token, words);
    let queries = ["select", "table", "values"];
    let Some(first) = tokens.iter().find(|token| token.kind != Kind::Symbol(b'(')) else {
        return false;
    };
    if !among(first, &["with"]) {
        return among(first, &queries);
    }
    let mut depth = 0i64;
    let mut outer = tokens.iter().filter(|token| {
        depth += i64::from(token.kind == Kind::Symbol(b'('));
        depth -= i64::from(token.kind == Kind::Symbol(b')'));
        depth == 0
    });
    let verb = outer.find(|token| among(token, &queries) || among(token, &["update", "delete"]));
    verb.is_none_or(|verb| among(verb, &queries))
}
