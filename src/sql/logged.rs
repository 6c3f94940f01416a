//! Statements that a server writes to its binary log as text.

use memchr::memmem;

use super::analysis::{object, settings_end};
use super::lexer::{Kind, Lexer, Token};
use super::mode::{Dialect, Mode};
use super::tokens::Source;

/// Enough to reach the kind of object in any `CREATE`.
const LEADING_TOKENS: usize = 24;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Logged {
    /// It puts no value into any table.
    Harmless,
    /// It may change or replace the tables or schemas that it names.
    Definition(Names),
    /// It may have written any table, through a trigger or a function.
    Write,
}

/// A statement's text in lower case. It is searched and not lexed, since its `sql_mode` and
/// character set are not known, and finding too much is safe.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names(Vec<u8>);

impl Logged {
    pub fn of(sql: &[u8], dialect: Dialect) -> Self {
        let mode = Mode::new(dialect, "utf8mb4", "");
        let sql = without_settings(sql, mode);
        let list: Vec<_> = Lexer::new(sql, mode).take(LEADING_TOKENS).collect();
        let source = Source::new(&sql[..list.last().map_or(0, |last| last.span().end)], mode);
        let t = source.tokens(&list);
        let names = || Names(sql.to_ascii_lowercase());
        match (t.word(0), t.word(1)) {
            _ if t.is_empty() => Self::Harmless,
            ("begin", "") | ("set", "password" | "default") | ("optimize", _) => Self::Harmless,
            ("commit" | "rollback" | "savepoint" | "release" | "xa", _) => Self::Harmless,
            ("grant" | "revoke" | "flush", _) | ("analyze", "table" | "tables") => Self::Harmless,
            ("truncate" | "repair" | "rename", _) => Self::Definition(names()),
            (verb @ ("create" | "alter" | "drop"), _) => match t.word(object(t)) {
                "view" | "trigger" | "function" | "procedure" | "event" | "index" | "user"
                | "role" => Self::Harmless,
                // A row log holds the definition and the rows apart, without the query.
                "table" if verb == "create" && fills_table(sql, dialect) => Self::Write,
                _ => Self::Definition(names()),
            },
            _ => Self::Write,
        }
    }

    /// The definitions that a server with `binlog_format = ROW` logs as text when a client sends
    /// `sql`. `is_batch` says that `sql` has several statements.
    pub fn predict_definitions(sql: &[u8], mode: Mode, is_batch: bool) -> Vec<Self> {
        let tokens = Lexer::new(sql, mode).filter(|_| is_batch);
        let separators = tokens.filter(|token| token.kind == Kind::Symbol(b';'));
        let ends = separators.map(|token| token.span().end).chain([sql.len()]);
        let mut start = 0;
        let statements = ends.map(|end| &sql[std::mem::replace(&mut start, end)..end]);
        statements.filter_map(|statement| Self::predict_definition(statement, mode)).collect()
    }

    fn predict_definition(sql: &[u8], mode: Mode) -> Option<Self> {
        let sql = without_settings(sql, mode);
        let list: Vec<_> = Lexer::new(sql, mode).collect();
        let source = Source::new(sql, mode);
        let tokens = source.tokens(&list);
        let is_unlogged = tokens.word(object(tokens) - 1) == "temporary"
            || matches!(tokens.word(1), "local" | "no_write_to_binlog");
        match Self::of(sql, mode.dialect) {
            _ if is_unlogged => None,
            definition @ Self::Definition(_) => Some(definition),
            // `CREATE TABLE .. SELECT` is logged without its query.
            Self::Write if tokens.word(0) == "create" => {
                let query = tokens.find(|index| matches!(tokens.word(index), "select" | "with"));
                let end = query.map_or(sql.len(), |index| tokens.span(index).start);
                Some(Self::Definition(Names(sql[..end].to_ascii_lowercase())))
            }
            Self::Write | Self::Harmless => None,
        }
    }
}

/// What follows MariaDB's `SET STATEMENT .. FOR`, whose values can call no stored function.
fn without_settings(sql: &[u8], mode: Mode) -> &[u8] {
    let list: Vec<_> = Lexer::new(sql, mode).take(LEADING_TOKENS).collect();
    let source = Source::new(&sql[..list.last().map_or(0, |last| last.span().end)], mode);
    let t = source.tokens(&list);
    let end = settings_end(t).map_or(0, |end| t.span(end).end);
    // A comment or a quote could hide where the settings really end.
    if sql[..end].iter().any(|byte| b"\\/".contains(byte)) { sql } else { &sql[end..] }
}

/// Whether a `CREATE TABLE` may have a query.
fn fills_table(sql: &[u8], dialect: Dialect) -> bool {
    let has_query = |text: &[u8]| {
        let words = Names(text.to_ascii_lowercase());
        words.has("select") || words.has("values") && !words.has("partition")
    };
    // In some character sets, a character can end in the byte of a backslash.
    let is_plain = str::from_utf8(sql).is_ok()
        && !sql.windows(2).any(|pair| !pair[0].is_ascii() && pair[1] == b'\\');
    // The server read it under one of these, and found every quote closed.
    let readings: Vec<_> = ["", "NO_BACKSLASH_ESCAPES", "ANSI_QUOTES"]
        .into_iter()
        .map(|sql_mode| Lexer::new(sql, Mode::new(dialect, "utf8mb4", sql_mode)).collect())
        .filter(|tokens: &Vec<Token>| tokens.iter().all(|token| token.kind != Kind::Unclosed))
        .collect();
    if !is_plain || readings.is_empty() {
        return has_query(sql);
    }
    readings.iter().any(|tokens| {
        let words = tokens.iter().filter(|token| token.kind == Kind::Word);
        has_query(&words.map(|token| &sql[token.span()]).collect::<Vec<_>>().join(&b' '))
    })
}

impl Names {
    pub fn may_include(&self, schema: &str, table: &str) -> bool {
        self.may_name(table)
            || (self.has("database") || self.has("schema")) && self.may_name(schema)
    }

    /// A name that could be quoted or encoded in more than one way is always taken to be there.
    fn may_name(&self, name: &str) -> bool {
        let is_plain = name.bytes().all(|byte| byte.is_ascii() && !b"`\"]".contains(&byte));
        !is_plain || self.has(&name.to_ascii_lowercase())
    }

    fn has(&self, word: &str) -> bool {
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
        // A digit may come before a word, as in `/*!50000name`.
        memmem::find_iter(&self.0, word).any(|at| {
            !self.0[..at].last().is_some_and(is_letter)
                && !self
                    .0
                    .get(at + word.len())
                    .is_some_and(|next| is_letter(next) || next.is_ascii_digit())
        })
    }
}
