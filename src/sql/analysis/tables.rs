//! Finds the names that stand where a table must, from the keywords around them.
//!
//! It needs no full parse, so it works on any statement. It may take too many names, which keeps a
//! read on the primary.

use std::ops::Range;

use foldhash::HashMap;

use super::statement::name_end;
use crate::sql::lexer::Kind;
use crate::sql::tokens::{Tokens, before};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Other,
    /// The first token of a table that is read.
    Source,
    /// The first token of a table that DML names outside any query.
    Target,
    /// A use of a common table expression.
    Common,
    /// Another name that is no function, though a parenthesis may follow it.
    Label,
    /// The first token of an item in a select list.
    Item,
}

pub struct Layout {
    /// One for each token.
    pub roles: Vec<Role>,
    /// Whether anything is selected from, be it only a derived table.
    pub uses_tables: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    #[default]
    Other,
    With,
    Items,
    Tables,
}

/// One level of parentheses.
#[derive(Clone, Copy, Default)]
struct Level {
    clause: Clause,
    /// Whether `FROM` here belongs to a `SELECT`, and not to `EXTRACT` or the like.
    selects: bool,
    in_query: bool,
    recursive: bool,
    /// The common table expression whose definition is being read.
    defining: Option<u32>,
    /// How many were in scope when this level began.
    scope: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Nothing,
    Table,
    Item,
    Definition,
}

struct Finder<'a> {
    t: Tokens<'a>,
    layout: Layout,
    level: Level,
    outer: Vec<Level>,
    expect: Expect,
    scope: Vec<Box<[u8]>>,
    in_scope: HashMap<Box<[u8]>, usize>,
}

/// `head` covers the words of DML before its tables, and `many` says whether a list follows them.
pub fn find(t: Tokens<'_>, head: Option<(Range<usize>, bool)>) -> Layout {
    let mut finder = Finder {
        t,
        layout: Layout { roles: vec![Role::Other; t.len()], uses_tables: false },
        level: Level::default(),
        outer: Vec::new(),
        expect: Expect::Nothing,
        scope: Vec::new(),
        in_scope: HashMap::default(),
    };
    let mut at = 0;
    while at < t.len() {
        at = match &head {
            Some((words, many)) if words.start == at => {
                finder.layout.roles[at..words.end.min(t.len())].fill(Role::Label);
                finder.finish_definition();
                finder.enter(if *many { Clause::Tables } else { Clause::Other }, Expect::Table);
                words.end
            }
            _ => finder.step(at),
        };
    }
    finder.layout
}

impl Finder<'_> {
    /// Returns the index to go on from.
    fn step(&mut self, at: usize) -> usize {
        let t = self.t;
        let expected = std::mem::replace(&mut self.expect, Expect::Nothing);
        match (expected, t.word(at)) {
            (Expect::Item, word) if is_select_option(word) => {
                self.expect = expected;
                return at + 1;
            }
            (Expect::Item, _) => self.layout.roles[at] = Role::Item,
            (Expect::Definition, "recursive") => {
                (self.level.recursive, self.expect) = (true, expected);
                return at + 1;
            }
            (Expect::Definition, _) if t.is_name(at) => {
                self.layout.roles[at] = Role::Label;
                self.level.defining = Some(at as u32);
                if self.level.recursive {
                    self.finish_definition();
                }
                return at + 1;
            }
            (Expect::Table, "select" | "with" | "values" | "table") => {}
            (Expect::Table, _) if !t.is(at, b'(') => return self.table(at),
            _ => {}
        }
        match t.kind(at) {
            Kind::Symbol(b'(') => self.open(expected == Expect::Table),
            Kind::Symbol(b')') => self.close(at),
            Kind::Symbol(b',') => {
                self.expect = match self.level.clause {
                    Clause::With => Expect::Definition,
                    Clause::Items => Expect::Item,
                    Clause::Tables => Expect::Table,
                    Clause::Other => Expect::Nothing,
                }
            }
            Kind::Word => self.keyword(at),
            _ => {}
        }
        at + 1
    }

    fn keyword(&mut self, at: usize) {
        let t = self.t;
        let previous = t.word(before(at));
        match t.word(at) {
            "select" => {
                (self.level.selects, self.level.in_query) = (true, true);
                self.enter(Clause::Items, Expect::Item);
            }
            "table" => {
                self.level.in_query = true;
                self.enter(Clause::Other, Expect::Table);
            }
            "with" if starts_with_clause(t, at) => {
                self.level.recursive = false;
                self.enter(Clause::With, Expect::Definition);
            }
            "from" if self.level.selects && !self.starts_period(at) => {
                self.enter(Clause::Tables, Expect::Table);
            }
            // In an index hint, as in `USE INDEX FOR ORDER BY (a)`.
            "join" | "order" | "group" if previous == "for" => {}
            "join" | "straight_join" => self.enter(Clause::Tables, Expect::Table),
            "returning" if t.mode().dialect.mariadb => self.enter(Clause::Items, Expect::Item),
            "window" if t.word(at + 2) == "as" && t.is(at + 3, b'(') => self.end_clause(),
            // `VALUES(column)` is a function, which may stand in a join's condition.
            "values" if t.is_name(at + 2) && t.is(at + 1, b'(') => {}
            "where" | "group" | "having" | "order" | "limit" | "union" | "except" | "into"
            | "set" | "update" | "procedure" | "values" => self.end_clause(),
            _ => {}
        }
    }

    /// `FOR SYSTEM_TIME FROM a TO b`.
    fn starts_period(&self, at: usize) -> bool {
        self.t.reads(at.wrapping_sub(2), &["for", "system_time"])
    }

    fn enter(&mut self, clause: Clause, expect: Expect) {
        (self.level.clause, self.expect) = (clause, expect);
    }

    fn end_clause(&mut self) {
        self.level.clause = Clause::Other;
    }

    fn table(&mut self, at: usize) -> usize {
        let t = self.t;
        let lateral = t.word(at) == "lateral" && !t.mode().dialect.mariadb;
        if lateral || t.is(at, b'.') || t.is(at, b'{') {
            self.expect = Expect::Table;
            // A brace begins ODBC's `{ OJ a LEFT JOIN b }`.
            return at + 1 + usize::from(t.is(at, b'{'));
        }
        if !t.is_name(at) {
            return at;
        }
        let end = name_end(t, at);
        self.layout.uses_tables |= t.word(at) != "dual";
        self.layout.roles[at..end].fill(Role::Label);
        self.layout.roles[at] = match t.word(at) {
            "dual" => Role::Label,
            "json_table" if t.is(end, b'(') && self.level.clause == Clause::Tables => Role::Label,
            _ if end == at + 1 && self.is_common(at) => Role::Common,
            _ if self.level.in_query => Role::Source,
            _ => Role::Target,
        };
        end
    }

    fn is_common(&self, at: usize) -> bool {
        !self.scope.is_empty()
            && self.t.name(at).and_then(|name| self.in_scope.get(&name)).is_some_and(|&n| n > 0)
    }

    fn open(&mut self, holds_tables: bool) {
        let in_query = self.level.in_query;
        let inner = Level { in_query, scope: self.scope.len() as u32, ..Level::default() };
        self.outer.push(std::mem::replace(&mut self.level, inner));
        if holds_tables {
            self.layout.uses_tables = true;
            self.enter(Clause::Tables, Expect::Table);
        }
    }

    fn close(&mut self, at: usize) {
        for name in self.scope.drain(self.level.scope as usize..) {
            self.in_scope.entry(name).and_modify(|count| *count -= 1);
        }
        self.level = self.outer.pop().unwrap_or_default();
        // A list of columns is followed by `AS`, and the definition itself is not.
        if self.t.word(at + 1) != "as" {
            self.finish_definition();
        }
    }

    /// Until its definition ends, a name that is not recursive still means the real table.
    fn finish_definition(&mut self) {
        if let Some(name) = self.level.defining.take().and_then(|at| self.t.name(at as usize)) {
            self.scope.push(name.clone());
            *self.in_scope.entry(name).or_default() += 1;
        }
    }
}

/// Tells common table expressions from `WITH ROLLUP` and the like.
pub fn starts_with_clause(t: Tokens<'_>, at: usize) -> bool {
    t.word(at) == "with"
        && (t.word(at + 1) == "recursive" || t.word(at + 2) == "as" || t.is(at + 2, b'('))
}

fn is_select_option(word: &str) -> bool {
    matches!(
        word,
        "all"
            | "distinct"
            | "distinctrow"
            | "high_priority"
            | "straight_join"
            | "sql_small_result"
            | "sql_big_result"
            | "sql_buffer_result"
            | "sql_cache"
            | "sql_no_cache"
            | "sql_calc_found_rows"
    )
}
