//! Asks sqlparser which names in a read are tables.

use std::ops::ControlFlow;

use sqlparser::ast::visit_relations;
use sqlparser::dialect::MySqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::sql::builtins;
use crate::sql::lexer::Kind;
use crate::sql::tokens::{Tokens, before};

/// A chain of operators makes a tree as deep as it is long, and dropping that is recursive.
const MAX_TOKENS: usize = 2048;
const MAX_RECURSION: usize = 32;
/// sqlparser's own limit does not cover all that nests, such as joins and JSON columns.
const MAX_NESTING: usize = 20;

/// The index of each table's first token. `None` unless the whole statement was understood.
pub fn tables(t: Tokens<'_>) -> Option<Vec<usize>> {
    if t.len() > MAX_TOKENS || nesting(t) > MAX_NESTING {
        return None;
    }
    let (text, offsets) = rewrite(t);
    let parser = Parser::new(&MySqlDialect {}).with_recursion_limit(MAX_RECURSION);
    let mut parser = parser.try_with_sql(&text).ok()?;
    let query = parser.parse_query().ok()?;
    if parser.peek_token_ref().token != Token::EOF {
        return None;
    }
    let mut tables = Vec::new();
    let flow = visit_relations(&query, |name| {
        let column = name.0.first().and_then(|part| part.as_ident()).map(|i| i.span.start.column);
        match column.and_then(|column| offsets.binary_search(&before(column as usize)).ok()) {
            Some(at) => tables.push(at),
            None => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    });
    flow.is_continue().then_some(tables)
}

/// The deepest parentheses plus the joins, each of which may nest in the one before.
fn nesting(t: Tokens<'_>) -> usize {
    let (mut depth, mut deepest, mut joins) = (0usize, 0, 0);
    for at in 0..t.len() {
        match t.kind(at) {
            Kind::Symbol(b'(') => depth += 1,
            Kind::Symbol(b')') => depth = depth.saturating_sub(1),
            _ => joins += usize::from(t.word(at).ends_with("join")),
        }
        deepest = deepest.max(depth);
    }
    deepest + joins
}

/// One line of ASCII with the same structure, and where each token starts in it. sqlparser never
/// sees the client's quotes, comments and names, which it would read by other dialects' rules.
fn rewrite(t: Tokens<'_>) -> (String, Vec<usize>) {
    let mut text = String::new();
    let mut offsets = Vec::with_capacity(t.len());
    for at in 0..t.len() {
        let continues_operator = matches!(
            (t.kind(before(at)), t.kind(at)),
            (Kind::Symbol(b'<' | b'>' | b'!'), Kind::Symbol(b'='))
                | (Kind::Symbol(b'<' | b'>' | b'=' | b'-'), Kind::Symbol(b'>'))
                | (Kind::Symbol(b'<'), Kind::Symbol(b'<'))
                | (Kind::Symbol(b'|'), Kind::Symbol(b'|'))
                | (Kind::Symbol(b'&'), Kind::Symbol(b'&'))
        );
        if !continues_operator {
            text.push(' ');
        }
        offsets.push(text.len());
        text.push_str(match t.kind(at) {
            Kind::Word if builtins::is_grammar(t.lower(at)) => t.lower(at),
            Kind::Word | Kind::Name | Kind::Quoted => "`n`",
            Kind::Text | Kind::Literal => "'s'",
            Kind::Symbol(_) => t.lower(at),
            _ => "1",
        });
    }
    (text, offsets)
}
