//! Queries, DML and `CALL`.

use std::ops::Range;

use super::facts::{Event, Usage};
use super::statement::{Position, Scanner, name_end};
use super::tables::{self, Layout, Role};
use super::{parser, steady};
use crate::sql::lexer::Kind;
use crate::sql::plan::{ExactName, InsertId, Lasting, PrimaryOnly, Transaction};
use crate::sql::tokens::{Tokens, before};

/// Looking up every name in more tokens than this would hold up the worker's other clients.
const MAX_MENTIONS: usize = 100_000;

pub const MODIFIERS: &[&str] = &["low_priority", "high_priority", "delayed", "ignore", "into"];

impl Scanner<'_> {
    /// A query or DML, either of which may begin with `WITH`.
    pub fn data(&mut self, t: Tokens<'_>) {
        let is_verb = |at: &usize| {
            matches!(t.word(*at), "select" | "update" | "delete") && t.word(before(*at)) != "for"
        };
        let verb = if t.word(0) == "with" { t.outer().find(is_verb).unwrap_or(0) } else { 0 };
        let after_modifiers = t.skip_any(verb + 1, MODIFIERS);
        self.plan().selects_unseen = match t.word(verb) {
            "insert" | "replace" => t.has_words(&["select"]),
            "update" => !t.mode().dialect.mariadb,
            "delete" => false,
            _ => true,
        };
        match t.word(verb) {
            "insert" | "replace" => {
                let events: &[Event] = match t.word(verb) {
                    "replace" => &Event::ALL,
                    _ if t.has_words(&["key", "update"]) => &[Event::Insert, Event::Update],
                    _ => &[Event::Insert],
                };
                let returns = t.mode().dialect.mariadb && t.has_words(&["returning"]);
                self.write(t, verb..after_modifiers, false, events);
                self.touch_insert_id(if returns { InsertId::Assigns } else { InsertId::Generates });
            }
            "update" => self.write(t, verb..after_modifiers, true, &[Event::Update]),
            "delete" => self.write(t, verb..delete_tables(t, verb), true, &[Event::Delete]),
            _ => self.read(t),
        }
    }

    pub fn load(&mut self, t: Tokens<'_>) {
        let Some(into) = t.find(|at| t.reads(at, &["into", "table"])) else {
            // MySQL's bulk forms differ between versions.
            return self.anything();
        };
        let replaces = t.word(before(into)) == "replace";
        self.mark(PrimaryOnly::Write, Transaction::Joins);
        self.plan().uses_tables = true;
        self.touch_insert_id(InsertId::Generates);
        for &event in if replaces { &Event::ALL[..] } else { &[Event::Insert] } {
            self.refer(Usage::Write(event), self.name(t, into + 2));
        }
        let rest = t.slice(name_end(t, into + 2)..);
        let is_assignment =
            |at| rest.word(at) == "set" && !rest.word(before(at)).starts_with("char");
        if let Some(set) = rest.find(is_assignment) {
            self.expressions(rest.slice(set + 1..));
        }
        self.user_variables(rest);
    }

    pub fn call(&mut self, t: Tokens<'_>) {
        if !t.is_name(1) {
            return self.malformed();
        }
        self.mark(PrimaryOnly::Routine, Transaction::MayCommit);
        self.plan().compound = true;
        self.refer(Usage::Procedure, self.name(t, 1));
        self.expressions(t.slice(name_end(t, 1)..));
    }

    /// Expressions that only the primary may evaluate.
    pub fn evaluate(&mut self, t: Tokens<'_>, reason: PrimaryOnly) {
        self.plan().keep_on_primary(reason);
        self.expressions(t);
    }

    /// Any run of expressions or queries that is part of a statement.
    pub fn expressions(&mut self, t: Tokens<'_>) {
        let layout = tables::find(t, None);
        self.add_tables(t, &layout, &[]);
        self.add_expressions(t, &layout, false);
    }

    pub fn read(&mut self, t: Tokens<'_>) {
        let layout = tables::find(t, None);
        let bare = self.position == Position::Alone
            && !layout.uses_tables
            && t.word(0) == "select"
            && t.find(|at| at > 0 && matches!(t.word(at), "select" | "into")).is_none();
        self.add_tables(t, &layout, &[]);
        self.add_expressions(t, &layout, bare);
        self.plan().repeatable = bare && steady::is_probe(t);
        if self.position == Position::Alone {
            self.note_offset(t);
        }
        if self.plan().primary_only.is_none() && layout.uses_tables && !has_one_table(t, &layout) {
            self.confirm_tables(t, &layout);
        }
    }

    fn note_offset(&mut self, t: Tokens<'_>) {
        let is_offset = |&at: &usize| match t.word(before(at)) {
            "offset" => t.is_literal(at),
            word => word == "limit" && t.is(at + 1, b','),
        };
        match t.outer().filter(is_offset).last() {
            // A shape drops the placeholders in lists, so they are counted from the end.
            Some(at) if t.kind(at) == Kind::Placeholder => {
                self.plan().offset_parameter = Some(
                    (at + 1..t.len()).filter(|&later| t.kind(later) == Kind::Placeholder).count(),
                );
            }
            Some(at) => self.plan().counts_found_rows |= t.text(at) != b"0",
            None => {}
        }
    }

    /// A read that may leave the primary must miss no table. Unless a full parse can say which
    /// names are tables, any name may be.
    fn confirm_tables(&mut self, t: Tokens<'_>, layout: &Layout) {
        if let Some(tables) = parser::tables(t) {
            for at in tables.into_iter().filter(|&at| layout.roles[at] == Role::Other) {
                self.refer(Usage::Mention, self.name(t, at));
            }
            return;
        }
        if t.len() > MAX_MENTIONS {
            return self.plan().keep_on_primary(PrimaryOnly::Unknown);
        }
        for at in (0..t.len()).filter(|&at| t.is_name(at) && !t.is(before(at), b'.')) {
            self.refer(Usage::Mention, self.unqualified(t, at));
            if t.is(at + 1, b'.') {
                let name = t.name(at).zip(t.name(at + 2));
                self.refer(Usage::Mention, name.map(|(schema, name)| ExactName { schema, name }));
            }
        }
    }

    /// Every table in the list of a multi-table `UPDATE` or `DELETE` counts as written.
    fn write(&mut self, t: Tokens<'_>, head: Range<usize>, many: bool, events: &[Event]) {
        self.mark(PrimaryOnly::Write, Transaction::Joins);
        // Cutting a part out of a row's period inserts the rest.
        let events = if t.has_words(&["for", "portion"]) { &Event::ALL } else { events };
        // The result of these can depend on the order in which the server visits rows or keys.
        self.plan().logging.may_be_unsafe |= t.has_words(&["limit"])
            || !many && (t.has_words(&["select"]) || t.has_words(&["key", "update"]));
        let layout = tables::find(t, Some((head, many)));
        self.add_tables(t, &layout, events);
        self.add_expressions(t, &layout, false);
    }

    fn add_tables(&mut self, t: Tokens<'_>, layout: &Layout, events: &[Event]) {
        self.plan().uses_tables |= layout.uses_tables;
        let defaults = t.mode().dialect.mariadb && t.has_words(&["default"]);
        for (at, &role) in layout.roles.iter().enumerate() {
            match role {
                Role::Target if !events.is_empty() => {
                    for &event in events {
                        self.refer(Usage::Write(event), self.name(t, at));
                    }
                }
                Role::Target | Role::Source => self.refer(Usage::Read, self.name(t, at)),
                // The servers do not agree on every rule of scope.
                Role::Common => self.refer(Usage::Mention, self.name(t, at)),
                _ => continue,
            }
            if defaults {
                self.refer(Usage::Defaults, self.name(t, at));
            }
        }
    }

    pub fn user_variables(&mut self, t: Tokens<'_>) {
        if t.has(Kind::UserVariable) {
            self.leave(Lasting::UserVariable);
        }
    }
}

/// Whether it is `SELECT … FROM name [alias] …` with no word that could bring in another table.
/// Most reads are, and a full parse would cost more than all the rest of their analysis.
fn has_one_table(t: Tokens<'_>, layout: &Layout) -> bool {
    let mut openers = (1..t.len()).filter(|&at| {
        matches!(t.word(at), "select" | "from" | "join" | "straight_join" | "table" | "with")
    });
    let (Some(from), None) = (openers.next(), openers.next()) else { return false };
    let ends_tables = |at| at == t.len() || matches!(t.word(at), "where" | "order" | "limit");
    let end = name_end(t, from + 1);
    let alias = t.skip(end, &["as"]);
    (t.word(0), t.word(from)) == ("select", "from")
        && layout.roles.get(from + 1) == Some(&Role::Source)
        && (ends_tables(end) || t.is_name(alias) && ends_tables(alias + 1))
}

/// Where the real tables of a `DELETE` begin. Names before that may be aliases.
fn delete_tables(t: Tokens<'_>, verb: usize) -> usize {
    let Some(from) = (verb..t.len()).find(|&at| t.word(at) == "from") else { return t.len() };
    let in_list = |at: usize| match t.word(at) {
        "using" | "join" | "straight_join" => false,
        _ => t.is_name(at) || matches!(t.kind(at), Kind::Symbol(b'.' | b',' | b'*')),
    };
    let end = (from + 1..t.len()).find(|&at| !in_list(at)).unwrap_or(t.len());
    if t.word(end) == "using" { end + 1 } else { from + 1 }
}
