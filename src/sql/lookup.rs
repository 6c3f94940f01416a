//! Reads of one table whose reply is always the same when no row matches: the lookups that ORMs
//! send. Anything outside this small grammar is no lookup.

use std::ops::Range;

use super::lexer::{Kind, Token};
use super::plan::ExactName;
use super::tokens::Tokens;

const MAX_DEPTH: usize = 16;
const MAX_TERMS: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    pub table: ExactName,
    /// The comparisons of a column with constants, in text order.
    pub terms: Vec<Term>,
    /// Whether a miss gives one row that holds 0, and not an empty result.
    pub counts: bool,
    /// Whether it has no other condition, so that a miss shows the key to be absent.
    pub is_plain: bool,
    /// Whether it gives one value for each column of a unique key, and so finds at most one row.
    pub is_point: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub column: Box<[u8]>,
    /// Whether a row can match only if the column equals one of the constants.
    pub is_key: bool,
    /// Whether the constant is cast with `BINARY`.
    pub by_bytes: bool,
    /// The constants' tokens in the statement's shape.
    pub(super) tokens: Range<usize>,
}

/// Where a lookup's constants are in one text of its shape.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Places {
    /// The statement without the comments around it.
    pub whole: Range<usize>,
    /// For each term.
    pub constants: Vec<Range<usize>>,
}

impl Lookup {
    pub(super) fn parse(
        t: Tokens<'_>,
        schema: &[u8],
        unique_keys: &[Vec<Box<str>>],
    ) -> Option<Self> {
        let mut lookup = Self::read(t, schema).ok()?;
        let is_given = |column: &str| {
            let is_one = |term: &&Term| term.is_key && t.kind(term.tokens.start) != Kind::Values;
            let mut given = lookup.terms.iter().filter(is_one);
            given.any(|term| term.column.eq_ignore_ascii_case(column.as_bytes()))
        };
        lookup.is_point = unique_keys.iter().any(|key| key.iter().all(|column| is_given(column)));
        lookup.terms.iter().any(|term| term.is_key).then_some(lookup)
    }

    /// With or without a key. The error is the token at which the statement leaves the grammar.
    pub(super) fn read(t: Tokens<'_>, schema: &[u8]) -> Result<Self, usize> {
        let mut parser = Parser::new(t, 0, schema);
        parser.statement().ok_or(parser.at)?;
        let Parser { mut lookup, at, .. } = parser;
        lookup.is_plain &= lookup.terms.len() == 1;
        if at == t.len() { Ok(lookup) } else { Err(at) }
    }

    pub(super) fn places(&self, tokens: &[Token]) -> Option<Places> {
        let span = |tokens: &[Token]| Some(tokens.first()?.span().start..tokens.last()?.span().end);
        let constants = self.terms.iter().map(|term| span(tokens.get(term.tokens.clone())?));
        Some(Places { whole: span(tokens)?, constants: constants.collect::<Option<_>>()? })
    }
}

/// The comparisons in the condition at `range`. None if it is outside the grammar.
pub(super) fn terms_of(t: Tokens<'_>, range: Range<usize>) -> Vec<Term> {
    let mut parser = Parser::new(t.slice(..range.end), range.start, b"");
    let is_whole = parser.condition(0).is_some() && parser.at == range.end;
    if is_whole { parser.lookup.terms } else { Vec::new() }
}

struct Parser<'a> {
    t: Tokens<'a>,
    at: usize,
    lookup: Lookup,
}

impl<'a> Parser<'a> {
    fn new(t: Tokens<'a>, at: usize, schema: &[u8]) -> Self {
        let table = ExactName { schema: schema.into(), name: Box::default() };
        let lookup =
            Lookup { table, terms: Vec::new(), counts: false, is_plain: true, is_point: false };
        Self { t, at, lookup }
    }

    fn word(&mut self, word: &str) -> bool {
        let found = self.t.word(self.at) == word;
        self.at += usize::from(found);
        found
    }

    fn symbol(&mut self, symbol: u8) -> bool {
        let found = self.t.is(self.at, symbol);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, word: &str) -> Option<()> {
        self.word(word).then_some(())
    }

    fn expect_symbol(&mut self, symbol: u8) -> Option<()> {
        self.symbol(symbol).then_some(())
    }

    fn statement(&mut self) -> Option<()> {
        self.expect("select")?;
        if self.word("exists") {
            self.subquery()?;
            // Without an alias, the key would be part of the column's name.
            return self.alias().then_some(());
        }
        self.lookup.counts = self.count();
        if !self.lookup.counts {
            self.items()?;
        }
        self.expect("from")?;
        if self.lookup.counts && self.t.is(self.at, b'(') {
            self.subquery()?;
            return self.alias().then_some(());
        }
        self.source()
    }

    /// A lookup of rows, inside `EXISTS` or counted.
    fn subquery(&mut self) -> Option<()> {
        self.lookup.counts = true;
        self.expect_symbol(b'(')?;
        self.expect("select")?;
        self.items()?;
        self.expect("from")?;
        self.source()?;
        self.expect_symbol(b')')
    }

    fn count(&mut self) -> bool {
        let start = self.at;
        let found = self.word("count")
            && self.symbol(b'(')
            && (self.symbol(b'*') || self.number() || self.column().is_some())
            && self.symbol(b')');
        if found {
            self.alias();
        } else {
            self.at = start;
        }
        found
    }

    fn number(&mut self) -> bool {
        let found = self.t.kind(self.at) == Kind::Number;
        self.at += usize::from(found);
        found
    }

    fn items(&mut self) -> Option<()> {
        loop {
            if self.symbol(b'(') {
                self.number().then_some(())?;
                self.expect_symbol(b')')?;
            } else if !self.symbol(b'*') && !self.number() {
                self.name()?;
                while self.symbol(b'.') && !self.symbol(b'*') {
                    self.name()?;
                }
            }
            self.alias();
            if !self.symbol(b',') {
                return Some(());
            }
        }
    }

    fn alias(&mut self) -> bool {
        let start = self.at;
        let named = if self.word("as") && self.t.kind(self.at) == Kind::Text {
            self.at += 1;
            true
        } else {
            self.name().is_some()
        };
        if !named {
            self.at = start;
        }
        named
    }

    fn name(&mut self) -> Option<usize> {
        let found = self.t.is_name(self.at) && !is_keyword(self.t.word(self.at));
        self.at += usize::from(found);
        found.then(|| self.at - 1)
    }

    /// The last part of a name. With one table, the server refuses any other's qualifier.
    fn column(&mut self) -> Option<usize> {
        let mut last = self.name()?;
        while self.symbol(b'.') {
            last = self.name()?;
        }
        Some(last)
    }

    /// All that follows `FROM`.
    fn source(&mut self) -> Option<()> {
        let mut name = self.name()?;
        if self.symbol(b'.') {
            self.lookup.table.schema = self.t.name(name)?;
            name = self.name()?;
        }
        self.lookup.table.name = self.t.name(name)?;
        self.alias();
        self.expect("where")?;
        self.condition(0)?;
        if self.word("order") {
            self.expect("by")?;
            loop {
                if !self.number() {
                    self.column()?;
                }
                let _ = self.word("asc") || self.word("desc");
                if !self.symbol(b',') {
                    break;
                }
            }
        }
        if self.word("limit") {
            self.bound()?;
            if self.word("offset") || self.symbol(b',') {
                self.bound()?;
            }
        }
        Some(())
    }

    fn bound(&mut self) -> Option<()> {
        self.at += 1;
        matches!(self.t.kind(self.at - 1), Kind::Number | Kind::Placeholder).then_some(())
    }

    fn condition(&mut self, depth: usize) -> Option<()> {
        let (first, mut has_or) = (self.lookup.terms.len(), false);
        loop {
            self.factor(depth)?;
            if self.word("or") {
                has_or = true;
            } else if !self.word("and") {
                break;
            }
        }
        if has_or {
            self.make_optional(first);
        }
        Some(())
    }

    fn make_optional(&mut self, first: usize) {
        self.lookup.terms[first..].iter_mut().for_each(|term| term.is_key = false);
    }

    fn factor(&mut self, depth: usize) -> Option<()> {
        let (first, negated) = (self.lookup.terms.len(), self.word("not"));
        if self.symbol(b'(') {
            self.condition(Some(depth + 1).filter(|&deeper| deeper <= MAX_DEPTH)?)?;
            self.expect_symbol(b')')?;
        } else {
            self.predicate()?;
        }
        if negated {
            self.make_optional(first);
        }
        Some(())
    }

    fn predicate(&mut self) -> Option<()> {
        if self.number() {
            self.lookup.is_plain = false;
            return (!self.symbol(b'=') || self.number()).then_some(());
        }
        let column = self.column()?;
        if self.word("is") {
            self.lookup.is_plain = false;
            self.word("not");
            return (self.word("null") || self.word("true") || self.word("false")).then_some(());
        }
        let negated = self.word("not");
        if self.word("in") {
            self.expect_symbol(b'(')?;
            (self.t.kind(self.at) == Kind::Values).then_some(())?;
            self.term(column, !negated, false, 1)?;
            return self.expect_symbol(b')');
        }
        if self.word("between") {
            self.comparison(column, false)?;
            self.expect("and")?;
            return self.comparison(column, false);
        }
        let start = self.at;
        while matches!(self.t.kind(self.at), Kind::Symbol(b'=' | b'<' | b'>' | b'!')) {
            self.at += 1;
        }
        match self.at - start {
            _ if negated => None,
            // A boolean column by itself.
            0 => {
                self.lookup.is_plain = false;
                Some(())
            }
            length => self.comparison(column, length == 1 && self.t.is(start, b'=')),
        }
    }

    fn comparison(&mut self, column: usize, is_key: bool) -> Option<()> {
        let by_bytes = self.word("binary");
        let sign = usize::from(self.t.is(self.at, b'-'));
        let value = self.at + sign;
        (self.t.is_literal(value) || matches!(self.t.word(value), "true" | "false"))
            .then_some(())?;
        self.term(column, is_key, by_bytes, sign + 1)
    }

    fn term(&mut self, column: usize, is_key: bool, by_bytes: bool, length: usize) -> Option<()> {
        let tokens = self.at..self.at + length;
        self.at += length;
        self.lookup.terms.push(Term { column: self.t.name(column)?, is_key, by_bytes, tokens });
        (self.lookup.terms.len() <= MAX_TERMS).then_some(())
    }
}

/// Words that could be taken for a name here, though the server would not.
fn is_keyword(word: &str) -> bool {
    const WORDS: &[&str] = &[
        "all",
        "and",
        "as",
        "binary",
        "case",
        "default",
        "distinct",
        "distinctrow",
        "dual",
        "false",
        "from",
        "interval",
        "not",
        "null",
        "or",
        "true",
        "where",
    ];
    WORDS.contains(&word)
        || ["sql_", "utc_", "localtime"].iter().any(|start| word.starts_with(start))
        || matches!(
            word,
            "current_date" | "current_time" | "current_timestamp" | "sysdate" | "rownum"
        )
}
