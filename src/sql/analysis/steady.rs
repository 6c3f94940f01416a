//! Recognises expressions whose value follows from a session's settings alone.

use super::expression::{SystemVariable, is_call};
use crate::sql::lexer::Kind;
use crate::sql::tokens::{Tokens, before};
use crate::sql::{builtins, variables};

/// Whether a `SELECT` with no tables asks about settings and nothing else, as drivers do. One that
/// asks nothing, such as `SELECT 1`, is meant to reach a server.
pub fn is_probe(t: Tokens<'_>) -> bool {
    let asks = |at| t.kind(at) == Kind::AtAt || is_call(t, at) && reads_setting(t.word(at));
    t.find(asks).is_some() && is_steady(t)
}

pub fn is_steady(t: Tokens<'_>) -> bool {
    (0..t.len()).all(|at| match t.kind(at) {
        Kind::AtAt => variables::is_steady(SystemVariable::at(t, at).name.as_bytes()),
        Kind::Word if is_call(t, at) => {
            let name = t.word(at);
            let operator = matches!(name, "select" | "and" | "or" | "not");
            !t.is(before(at), b'.') && (operator || builtins::is_pure(name) || reads_setting(name))
        }
        Kind::Word => !varies(t.word(at)),
        Kind::Name | Kind::Quoted => !t.is(at + 1, b'('),
        Kind::Number | Kind::Text | Kind::Literal => true,
        // A colon begins a parameter in MariaDB's `ORACLE` mode.
        Kind::Symbol(symbol) => symbol != b':',
        _ => false,
    })
}

fn reads_setting(function: &str) -> bool {
    matches!(function, "version" | "database" | "schema")
}

/// Functions that need no parentheses, and clauses that do more than return a value.
fn varies(word: &str) -> bool {
    ["current_", "localtime", "utc_"].iter().any(|prefix| word.starts_with(prefix))
        || matches!(word, "sysdate" | "for" | "lock" | "sql_calc_found_rows")
}
