//! Walks the blocks of a stored program, to find its end and the plain statements in it.

use super::{ddl, set};
use crate::sql::tokens::Tokens;

pub enum Piece<'a> {
    Statement(Tokens<'a>),
    /// A condition, a default value or the query of a cursor.
    Expression(Tokens<'a>),
    /// The name of a variable, as the first token.
    Declare(Tokens<'a>),
    /// The start of an alternative, such as `ELSE`, in the innermost block.
    Branch {
        is_else: bool,
    },
    /// The next statement or block is the body of a condition handler.
    Handler,
    Open {
        may_be_skipped: bool,
    },
    Close,
}

/// How many tokens the first statement has. The semicolons in a program that it defines do not end
/// it. `None` if that program cannot be followed.
pub fn statement_length(t: Tokens<'_>) -> Option<usize> {
    let end = t.statement_end(0);
    if end == t.len() {
        return Some(end);
    }
    let mut start = 0;
    while let Some(prefix) = set::settings_end(t.slice(start..end)) {
        start += prefix + 1;
    }
    let head = t.slice(start..end);
    if !matches!(head.word(0), "create" | "alter") {
        return Some(end);
    }
    let object = ddl::object(head);
    let body = match head.word(object) {
        "procedure" | "function" | "trigger" | "event" | "package" if t.mode().oracle => {
            return None;
        }
        "package" => return None,
        "procedure" => procedure_body(head),
        "function" => head.outer().skip_while(|&at| !head.is(at, b')')).find(|&at| {
            opens_block(head.word(at)) || head.word(at) == "return" || head.is(at + 1, b':')
        }),
        "trigger" => head.find(|at| head.reads(at, &["for", "each", "row"])).map(|at| {
            if matches!(head.word(at + 3), "follows" | "precedes") { at + 5 } else { at + 3 }
        }),
        "event" => head.find(|at| at > object + 1 && head.word(at) == "do").map(|at| at + 1),
        _ => None,
    };
    match body {
        Some(body) => Some(start + body + walk(t.slice(start + body..), |_| {})?),
        None => Some(end),
    }
}

fn procedure_body(t: Tokens<'_>) -> Option<usize> {
    let object = ddl::object(t);
    let mut at = t.outer().find(|&at| at > object && t.is(at, b')'))? + 1;
    loop {
        at += match t.word(at) {
            _ if t.is(at + 1, b':') => return Some(at),
            "comment" | "language" | "security" => 2,
            "not" | "deterministic" | "contains" | "no" | "reads" | "modifies" | "sql" | "data" => {
                1
            }
            _ => return Some(at),
        };
    }
}

/// Statements that exist only in programs, and do nothing beyond their expressions.
pub fn is_control_statement(verb: &str) -> bool {
    matches!(verb, "return" | "leave" | "iterate" | "open" | "fetch" | "close")
}

fn opens_block(word: &str) -> bool {
    matches!(word, "begin" | "if" | "case" | "loop" | "while" | "repeat" | "for")
}

/// Visits the parts of the one statement, plain or compound, that `t` starts with, and returns its
/// length. `None` if its blocks do not nest.
pub fn walk<'a>(t: Tokens<'a>, mut visit: impl FnMut(Piece<'a>)) -> Option<usize> {
    let (mut at, mut depth) = (0, 0usize);
    while at < t.len() {
        if t.is_name(at) && t.is(at + 1, b':') && !t.is(at + 2, b'=') {
            at += 2;
        }
        let word = t.word(at);
        if opens_block(word) {
            depth += 1;
            visit(Piece::Open { may_be_skipped: matches!(word, "if" | "while" | "for") });
        } else if matches!(word, "else" | "elseif" | "when") {
            visit(Piece::Branch { is_else: word == "else" });
        }
        let mut condition = |stop: &str| {
            let end = condition_end(t, at + 1, stop)?;
            visit(Piece::Expression(t.slice(at + 1..end)));
            Some(end)
        };
        at = match word {
            "begin" => t.skip(at + 1, &["not", "atomic"]),
            "loop" | "repeat" | "else" => at + 1,
            "if" | "elseif" | "case" | "when" => condition("then")? + 1,
            "while" | "for" => condition("do")? + 1,
            "until" => condition("end")?,
            "declare" if t.reads(at + 2, &["handler", "for"]) => {
                visit(Piece::Handler);
                handler_body(t, at + 4)
            }
            _ => {
                let end = t.statement_end(at);
                let statement = t.slice(at..end);
                match word {
                    // At most the kind of block and its label follow.
                    "end" if statement.len() > 3 => return None,
                    "end" => {
                        depth = depth.checked_sub(1)?;
                        visit(Piece::Close);
                    }
                    "declare" => declare(statement, &mut visit),
                    _ => visit(Piece::Statement(statement)),
                }
                if depth == 0 {
                    return Some(end);
                }
                end + 1
            }
        };
    }
    None
}

/// The index of `stop`, outside any parentheses and `CASE` expressions.
fn condition_end(t: Tokens<'_>, start: usize, stop: &str) -> Option<usize> {
    let t = t.slice(start..);
    let mut cases = 0usize;
    for at in t.outer() {
        match t.word(at) {
            _ if t.is(at, b';') => return None,
            word if word == stop && cases == 0 => return Some(start + at),
            "case" => cases += 1,
            "end" => cases = cases.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// The index after the conditions that a handler is declared for.
fn handler_body(t: Tokens<'_>, mut at: usize) -> usize {
    loop {
        at = match t.word(at) {
            "sqlstate" => t.skip(at + 1, &["value"]) + 1,
            "not" => at + 2,
            _ => at + 1,
        };
        if !t.is(at, b',') {
            return at;
        }
        at += 1;
    }
}

fn declare<'a>(t: Tokens<'a>, visit: &mut impl FnMut(Piece<'a>)) {
    let keyword = match t.word(2) {
        "condition" => return,
        "cursor" => "for",
        _ => "default",
    };
    if let Some(at) = t.outer().find(|&at| t.word(at) == keyword) {
        visit(Piece::Expression(t.slice(at + 1..)));
    }
    let mut name = 1;
    while keyword == "default" && t.is_name(name) {
        visit(Piece::Declare(t.slice(name..)));
        name = if t.is(name + 1, b',') { name + 2 } else { t.len() };
    }
}
