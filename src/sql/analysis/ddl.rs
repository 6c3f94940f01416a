//! Statements that define or rebuild objects.

use super::facts::Usage;
use super::statement::{Position, Scanner, name_end};
use super::tables::starts_with_clause;
use crate::sql::lexer::Kind;
use crate::sql::plan::{Change, Effect, ExactName, Lasting, PrimaryOnly, Transaction};
use crate::sql::tokens::{Tokens, before};

/// The index of the word that says what `CREATE`, `ALTER` or `DROP` acts on.
pub fn object(t: Tokens<'_>) -> usize {
    let mut at = 1;
    loop {
        at += match t.word(at) {
            "or" | "replace" | "temporary" | "online" | "offline" | "ignore" | "aggregate"
            | "unique" | "fulltext" | "spatial" | "vector" => 1,
            "algorithm" | "sql" => 3,
            "definer" if t.is(at + 3, b'(') => 5,
            "definer" if t.kind(at + 3) != Kind::UserVariable => 3,
            // A quoted host may stand apart from its `@`.
            "definer" if matches!(t.kind(at + 4), Kind::Text | Kind::Quoted) => 5,
            "definer" => 4,
            _ => return at,
        };
    }
}

impl Scanner<'_> {
    pub fn define(&mut self, change: Change) {
        self.plan().primary_only = Some(PrimaryOnly::Write);
        self.plan().transaction = Transaction::MayCommit;
        self.plan().change = self.plan().change.max(change);
        self.plan().uses_tables = true;
    }

    pub fn create(&mut self, t: Tokens<'_>) {
        let object = object(t);
        match t.word(object) {
            "table" | "sequence" => {
                let name = t.skip(object + 1, &["if", "not", "exists"]);
                let rest = t.slice(name_end(t, name)..);
                let query = rest.find(|at| starts_query(rest, at)).unwrap_or(rest.len());
                if t.word(object - 1) == "temporary" {
                    self.temporary();
                    // Writes to a `MERGE` table reach real ones, so it must stay unknown.
                    let merges = rest.slice(..query).has_words(&["union"]);
                    match self.name(t, name).filter(|_| !merges) {
                        Some(name) => self.effect(Effect::CreateTemporary(name)),
                        None => self.leave(Lasting::Unknown),
                    }
                } else {
                    self.define(Change::Catalog);
                }
                self.plan().defines_program = has_stateful_default(rest.slice(..query));
                self.without_recalls(|scanner| scanner.expressions(rest.slice(query..)));
            }
            "index" => self.index(t),
            "user" | "role" => self.define(Change::Logins),
            word => {
                self.define(Change::Catalog);
                self.plan().defines_program =
                    matches!(word, "trigger" | "function" | "procedure" | "view");
            }
        }
    }

    pub fn alter(&mut self, t: Tokens<'_>) {
        let object = object(t);
        match t.word(object) {
            "table" => {
                let name = t.skip(object + 1, &["if", "exists"]);
                let rest = t.slice(name_end(t, name)..);
                self.plan().defines_program = has_stateful_default(rest);
                if rest.find(|at| renames_table(rest, at)).is_some() {
                    self.define(Change::Catalog);
                    self.effect(Effect::RenameTable);
                } else if self.plan().defines_program
                    || rest.find(|at| may_change_catalog(rest, at)).is_some()
                {
                    self.define(Change::Catalog);
                } else {
                    self.define(Change::Columns);
                    self.refer(Usage::Rebuild, self.name(t, name));
                }
            }
            // A connection takes a schema's character set as it enters that.
            "user" | "database" | "schema" => self.define(Change::Logins),
            word => {
                self.define(Change::Catalog);
                self.plan().defines_program = word == "view";
            }
        }
    }

    pub fn drop(&mut self, t: Tokens<'_>) {
        let object = object(t);
        match t.word(object) {
            "table" | "tables" | "sequence" => {
                if t.word(object - 1) == "temporary" {
                    self.temporary();
                } else {
                    self.define(Change::Catalog);
                }
                for item in t.slice(t.skip(object + 1, &["if", "exists"])..).items() {
                    if let Some(name) = self.name(item, 0) {
                        self.effect(Effect::DropTable(name));
                    }
                }
            }
            "index" => self.index(t),
            "user" | "role" => self.define(Change::Logins),
            word => {
                self.define(Change::Catalog);
                self.plan().changes_settings = matches!(word, "database" | "schema");
            }
        }
    }

    pub fn rename(&mut self, t: Tokens<'_>) {
        if t.word(1) == "user" {
            return self.define(Change::Logins);
        }
        self.define(Change::Catalog);
        self.effect(Effect::RenameTable);
    }

    /// `TRUNCATE`, `OPTIMIZE` and `REPAIR`.
    pub fn maintain(&mut self, t: Tokens<'_>) {
        let truncates = t.word(0) == "truncate";
        self.define(if truncates { Change::Nothing } else { Change::Columns });
        let options = if truncates { 1 } else { t.skip_any(1, &["no_write_to_binlog", "local"]) };
        let first = options + usize::from(!truncates || t.word(1) == "table");
        for item in t.slice(first..).items() {
            self.refer(Usage::Rebuild, self.name(item, 0));
        }
    }

    /// For [`crate::sql::Plan::redefines`].
    pub fn redefined(&self, t: Tokens<'_>) -> Option<Vec<ExactName>> {
        let verb = Some(t.word(0)).filter(|verb| matches!(*verb, "create" | "alter" | "drop"))?;
        let object = object(t);
        let first = t.skip(t.skip(object + 1, &["if", "not", "exists"]), &["if", "exists"]);
        let rest = t.slice(name_end(t, first)..);
        let reaches_another = |at| renames_table(rest, at) || rest.word(at) == "table";
        match (verb, t.word(object)) {
            // MariaDB counts these apart.
            (_, "table") if t.word(object - 1) == "temporary" => {
                (!t.mode().dialect.mariadb).then(Vec::new)
            }
            ("drop", "table") => t.slice(first..).items().map(|item| self.name(item, 0)).collect(),
            ("alter", "table") if rest.find(reaches_another).is_some() => None,
            (_, "table") => Some(vec![self.name(t, first)?]),
            ("create" | "drop", "index") => Some(vec![self.indexed(t)?]),
            _ => None,
        }
    }

    /// Runs `scan` on a part of a statement where a value may not take the place of a call.
    pub fn without_recalls(&mut self, scan: impl FnOnce(&mut Self)) {
        let position = self.position;
        if position != Position::Stored {
            self.position = Position::Later;
        }
        scan(self);
        self.position = position;
    }

    fn temporary(&mut self) {
        self.mark(PrimaryOnly::Write, Transaction::Joins);
        self.plan().uses_tables = true;
    }

    fn index(&mut self, t: Tokens<'_>) {
        self.define(Change::Columns);
        self.refer(Usage::Rebuild, self.indexed(t));
    }

    fn indexed(&self, t: Tokens<'_>) -> Option<ExactName> {
        self.name(t, t.find(|at| t.word(at) == "on")? + 1)
    }
}

/// Whether the query that fills a new table starts here.
fn starts_query(t: Tokens<'_>, at: usize) -> bool {
    match t.word(at) {
        "select" | "table" => true,
        "values" => t.word(at + 1) == "row" || t.is(at + 1, b'('),
        _ => starts_with_clause(t, at),
    }
}

fn renames_table(t: Tokens<'_>, at: usize) -> bool {
    t.word(at) == "rename" && !matches!(t.word(at + 1), "column" | "index" | "key")
}

/// Whether this part of `ALTER TABLE` may touch foreign keys, the engine or another table.
fn may_change_catalog(t: Tokens<'_>, at: usize) -> bool {
    match t.word(at) {
        "foreign" | "references" | "engine" | "union" | "table" => true,
        word => word == "constraint" && t.word(before(at)) == "drop",
    }
}

/// Whether these column definitions may have a default that uses session state.
fn has_stateful_default(t: Tokens<'_>) -> bool {
    let is_stateful = |at| {
        t.kind(at) == Kind::UserVariable
            || t.reads(at, &["value", "for"])
            || matches!(t.label(at), "nextval" | "lastval" | "setval" | "currval")
            || t.label(at) == "connection_id" && t.is(at + 1, b'(')
    };
    t.find(is_stateful).is_some()
}
