//! Finds the functions, variables and clauses that tie a statement to a server or a connection.

use super::facts::Usage;
use super::statement::{Position, Scanner};
use super::tables::{Layout, Role};
use crate::sql::builtins::{self, Builtin};
use crate::sql::lexer::Kind;
use crate::sql::plan::{Effect, ExactName, InsertId, Lasting, PrimaryOnly, Recall, Recalled};
use crate::sql::sensitivity::Sensitivity;
use crate::sql::tokens::{Tokens, before};

/// Of a lock, or of a column of a derived table.
const LONGEST_NAME: usize = 64;
const LONGEST_ALIAS: usize = 255;

/// A use of `@@scope.name`.
pub struct SystemVariable<'a> {
    /// Empty if none is given.
    pub scope: &'a str,
    /// Empty if it is not a plain name.
    pub name: &'a str,
    pub end: usize,
}

impl<'a> SystemVariable<'a> {
    pub fn at(t: Tokens<'a>, at: usize) -> Self {
        if t.is_name(at + 1) && t.is(at + 2, b'.') {
            Self { scope: t.label(at + 1), name: t.label(at + 3), end: at + 4 }
        } else {
            Self { scope: "", name: t.label(at + 1), end: at + 2 }
        }
    }
}

/// Whether the name at `at` is called. An operand never follows another, so a name after one is an
/// alias with its columns, or a keyword.
pub fn is_call(t: Tokens<'_>, at: usize) -> bool {
    let previous = before(at);
    let after_operand = t.is(previous, b')') || t.is_literal(previous) || t.word(previous) == "as";
    t.is(at + 1, b'(') && t.is_name(at) && !after_operand
}

impl Scanner<'_> {
    /// `bare` says that this is a lone `SELECT` with no tables.
    pub fn add_expressions(&mut self, t: Tokens<'_>, layout: &Layout, bare: bool) {
        self.plan().sensitivity |= Sensitivity::from_tokens(t);
        for (at, &role) in layout.roles.iter().enumerate() {
            match t.kind(at) {
                _ if !matches!(role, Role::Other | Role::Item) => {}
                Kind::UserVariable => self.leave(Lasting::UserVariable),
                Kind::AtAt => self.system_variable(t, at),
                _ if is_call(t, at) => self.function(t, at, role, bare),
                Kind::Word => self.keyword(t, at),
                _ => {}
            }
            if t.mode().oracle
                && t.is(before(at), b'.')
                && matches!(t.label(at), "nextval" | "currval")
            {
                self.leave(Lasting::Sequence);
            }
        }
        if !self.plan().recalls.is_empty() {
            self.find_unnamed_items(t, layout);
        }
    }

    fn find_unnamed_items(&mut self, t: Tokens<'_>, layout: &Layout) {
        // For each open parenthesis, where the select item inside it began.
        let mut starts = vec![None];
        for at in 0..=t.len() {
            if ends_item(t, at)
                && let Some(start) = starts.last_mut().and_then(Option::take)
            {
                let item = t.span(start).start..t.span(at - 1).end;
                let recalls = &self.plan().recalls;
                let first = recalls.partition_point(|recall| recall.span.start < item.start);
                let has_recall =
                    recalls.get(first).is_some_and(|recall| recall.span.end <= item.end);
                let longest = if starts.len() == 1 { LONGEST_ALIAS } else { LONGEST_NAME };
                if has_recall && item.len() <= longest && cannot_be_alias(t, start, at - 1) {
                    self.plan().unnamed_items.push(item);
                }
            }
            if layout.roles.get(at) == Some(&Role::Item)
                && let Some(start) = starts.last_mut()
            {
                *start = Some(at);
            }
            match t.kind(at) {
                Kind::Symbol(b'(') => starts.push(None),
                Kind::Symbol(b')') => drop(starts.pop()),
                _ => {}
            }
        }
    }

    pub fn touch_insert_id(&mut self, how: InsertId) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        self.plan().insert_id = self.plan().insert_id.max(how);
    }

    fn keyword(&mut self, t: Tokens<'_>, at: usize) {
        let reason = match (t.word(at), t.word(at + 1)) {
            ("for", "update" | "share") | ("lock", "in") => PrimaryOnly::Locking,
            // Each server keeps its own history of a versioned table.
            ("for", "system_time") | ("into", "outfile" | "dumpfile") => {
                PrimaryOnly::ServerSpecific
            }
            ("current_user" | "current_role", _) => {
                self.plan().logging.may_be_unsafe = true;
                PrimaryOnly::ServerSpecific
            }
            ("sql_calc_found_rows", _) => return self.plan().counts_found_rows = true,
            (which @ ("next" | "previous"), "value") if t.word(at + 2) == "for" => {
                return self.sequence(t, at + 3, which == "next");
            }
            _ => return,
        };
        self.plan().keep_on_primary(reason);
    }

    fn sequence(&mut self, t: Tokens<'_>, name: usize, advances: bool) {
        self.leave(Lasting::Sequence);
        self.plan().uses_tables = true;
        if advances {
            self.refer(Usage::Rebuild, self.name(t, name));
        }
    }

    fn system_variable(&mut self, t: Tokens<'_>, at: usize) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        let SystemVariable { name, end, .. } = SystemVariable::at(t, at);
        self.plan().logging.may_be_unsafe = true;
        match name {
            "identity" | "last_insert_id" => self.plan().read_insert_id(),
            "last_gtid" if t.mode().dialect.mariadb && t.label(at + 1) != "global" => {
                self.recall(Recalled::LastGtid, t, at, end)
            }
            "warning_count" => self.recall(Recalled::WarningCount, t, at, end),
            "error_count" => self.recall(Recalled::ErrorCount, t, at, end),
            "pseudo_thread_id" => self.leave(Lasting::ConnectionId),
            // The name is in a string, which the shape does not hold.
            "" if t.kind(end - 1) == Kind::Text => {
                self.plan().read_insert_id();
                self.plan().hides_last_gtid |= t.mode().dialect.mariadb;
                self.leave(Lasting::Unknown);
            }
            _ => {}
        }
    }

    fn function(&mut self, t: Tokens<'_>, at: usize, role: Role, bare: bool) {
        if t.is(before(at), b'.') {
            // A third part would make it a function in a package.
            let schema = t.name(at.wrapping_sub(2)).filter(|_| !t.is(at.wrapping_sub(3), b'.'));
            let name = schema.zip(t.name(at)).map(|(schema, name)| ExactName { schema, name });
            return self.refer(Usage::Function, name);
        }
        let quoted = t.kind(at) == Kind::Quoted;
        let builtin = builtins::find(t.label(at), t.mode().dialect);
        let usage = match builtin {
            Some(Builtin::Reserved) if !quoted => return self.keyword(t, at),
            Some(Builtin::Reserved | Builtin::Syntax) if quoted => Usage::Function,
            Some(Builtin::Syntax) => Usage::Namesake,
            None if !self.session_function(t, at, role, bare) => Usage::Function,
            _ if quoted || t.span(at).end != t.span(at + 1).start => Usage::Lookalike,
            _ => Usage::Namesake,
        };
        self.plan().logging.may_be_unsafe |=
            builtin == Some(Builtin::Local) || builtins::is_nondeterministic(t.label(at));
        if builtin == Some(Builtin::Local) {
            self.plan().keep_on_primary(PrimaryOnly::ServerSpecific);
        }
        self.refer(usage, self.unqualified(t, at));
    }

    /// Returns whether it is one of the built-ins that use the session's state.
    fn session_function(&mut self, t: Tokens<'_>, at: usize, role: Role, bare: bool) -> bool {
        let mariadb = t.mode().dialect.mariadb;
        let (no_arguments, end) = (t.is(at + 2, b')'), at + 3);
        match t.label(at) {
            "last_insert_id" if no_arguments => {
                self.plan().keep_on_primary(PrimaryOnly::SessionState);
                self.plan().read_insert_id();
            }
            "last_insert_id" => self.touch_insert_id(InsertId::Assigns),
            "row_count" if no_arguments => self.recall(Recalled::RowCount, t, at, end),
            "found_rows" if no_arguments => self.recall(Recalled::FoundRows, t, at, end),
            "connection_id" if bare && no_arguments && role == Role::Item && is_whole(t, end) => {
                self.recall(Recalled::ConnectionId, t, at, end);
            }
            "connection_id" => self.leave(Lasting::ConnectionId),
            "ps_current_thread_id" if !mariadb => self.leave(Lasting::ConnectionId),
            "get_lock" => self.get_lock(t, at + 2),
            "release_lock" | "release_all_locks" => self.effect(Effect::ReleaseLock),
            name @ ("nextval" | "setval" | "lastval") if mariadb => {
                self.sequence(t, at + 2, name != "lastval");
            }
            _ => return false,
        }
        true
    }

    fn get_lock(&mut self, t: Tokens<'_>, argument: usize) {
        self.facts.textual = true;
        let plain = |byte: &u8| matches!(byte, b' '..=b'~') && !b"'\"\\".contains(byte);
        match t.text(argument) {
            [_, name @ .., _]
                if t.kind(argument) == Kind::Text
                    && t.is(argument + 1, b',')
                    && (1..=LONGEST_NAME).contains(&name.len())
                    && name.iter().all(plain) =>
            {
                self.effect(Effect::GetLock(String::from_utf8_lossy(name).into()));
            }
            _ => self.leave(Lasting::Lock),
        }
    }

    fn recall(&mut self, what: Recalled, t: Tokens<'_>, at: usize, end: usize) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        if matches!(self.position, Position::Alone | Position::First) {
            self.facts.textual = true;
            let span = t.span(at).start..t.span(end - 1).end;
            self.plan().recalls.push(Recall { what, span });
        } else {
            self.plan().hides_found_rows |= what == Recalled::FoundRows;
            self.plan().hides_row_count |= what == Recalled::RowCount;
            self.plan().requires_row_count = self.plan().hides_row_count;
            self.plan().hides_warnings |=
                matches!(what, Recalled::WarningCount | Recalled::ErrorCount);
            self.plan().hides_last_gtid |= what == Recalled::LastGtid;
        }
    }
}

/// Whether nothing but an alias stands between `at` and the end of a select item.
fn is_whole(t: Tokens<'_>, at: usize) -> bool {
    let alias = t.skip(at, &["as"]);
    let has_alias = t.is_name(alias) || t.kind(alias) == Kind::Text;
    ends_item(t, at) || has_alias && ends_item(t, alias + 1)
}

/// Whether the last token of a select item is surely part of its expression.
fn cannot_be_alias(t: Tokens<'_>, first: usize, last: usize) -> bool {
    matches!(t.kind(last), Kind::Symbol(b')') | Kind::Number)
        || matches!(t.word(last), "null" | "true" | "false")
        || matches!(t.word(before(last)), "and" | "or" | "xor" | "not" | "like" | "rlike" | "regexp" | "div" | "mod" | "binary" | "collate")
        // `END` is not reserved, so after a whole expression it is an alias.
        || t.word(last) == "end" && t.word(first) == "case" && !matches!(t.word(before(last)), "end" | "as")
        || matches!(
            t.kind(before(last)),
            Kind::AtAt | Kind::Symbol(b'*'..=b'>' | b'%' | b'&' | b'|')
        )
}

fn ends_item(t: Tokens<'_>, at: usize) -> bool {
    matches!(t.kind(at), Kind::End | Kind::Symbol(b',' | b')'))
        || matches!(
            t.word(at),
            "from"
                | "into"
                | "where"
                | "group"
                | "having"
                | "order"
                | "limit"
                | "union"
                | "except"
                | "intersect"
                | "for"
                | "lock"
                | "window"
        )
}
