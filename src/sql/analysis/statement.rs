//! Tells statements apart by their first words.

use foldhash::HashMap;

use super::facts::{Facts, Reference, Usage};
use crate::sql::lexer::Kind;
use crate::sql::plan::{Change, Effect, ExactName, Lasting, Plan, PrimaryOnly, Transaction};
use crate::sql::tokens::Tokens;

/// Where a statement stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Alone,
    /// At the start of a batch.
    First,
    Later,
    /// In a routine, a trigger or a view.
    Stored,
}

/// Gathers the facts of one statement.
pub struct Scanner<'a> {
    /// Empty if there is none, which no real schema's name is.
    schema: &'a [u8],
    pub position: Position,
    /// The parameters and declared variables in scope, with how often each is declared.
    pub locals: Option<&'a HashMap<String, usize>>,
    pub facts: Facts,
}

impl<'a> Scanner<'a> {
    pub fn new(schema: &'a [u8], position: Position) -> Self {
        Self { schema, position, locals: None, facts: Facts::default() }
    }

    pub fn scan(mut self, t: Tokens<'_>) -> Facts {
        if t.has(Kind::Unclosed) {
            self.malformed();
            return self.facts;
        }
        let inner = self.statement_settings(t);
        self.statement(inner);
        if self.plan().change >= Change::Catalog
            && self.plan().primary_only == Some(PrimaryOnly::Write)
        {
            self.plan().logging.ddl_targets = self.find_ddl_targets(inner);
        }
        if inner.len() != t.len() {
            self.plan().keep_on_primary(PrimaryOnly::SessionState);
            self.plan().repeatable = false;
        }
        self.facts
    }

    fn statement(&mut self, t: Tokens<'_>) {
        let mode = t.mode();
        match t.word(0) {
            _ if is_data_statement(t, 0) => self.data(t),
            "load" if matches!(t.word(1), "data" | "xml") => self.load(t),
            "call" => self.call(t),
            "do" => self.evaluate(t.slice(1..), PrimaryOnly::SessionState),
            "set" => self.set(t),
            "use" => {
                self.mark(PrimaryOnly::SessionState, Transaction::Apart);
                self.plan().changes_settings = true;
                self.plan().repeatable = t.len() == 2 && t.is_name(1);
            }
            "begin" if mode.oracle || t.word(1) == "not" => self.anything(),
            "begin" | "commit" | "rollback" | "savepoint" | "release" | "xa" => self.transaction(t),
            "start" if t.word(1) == "transaction" => self.transaction(t),
            "prepare" => self.prepare(t),
            "execute" => self.execute(t),
            "deallocate" | "drop" if t.word(1) == "prepare" => self.deallocate(t),
            "create" => self.create(t),
            "alter" => self.alter(t),
            "drop" => self.drop(t),
            "rename" => self.rename(t),
            "truncate" | "optimize" | "repair" => self.maintain(t),
            "import" => self.define(Change::Catalog),
            "grant" | "revoke" | "install" | "uninstall" => self.define(Change::Logins),
            "show" => self.show(t),
            "get" => self.get_diagnostics(t),
            "signal" | "resignal" => self.evaluate(t.slice(1..), PrimaryOnly::SessionState),
            "explain" | "describe" | "desc" | "analyze" => self.explain(t),
            "kill" => self.kill(t),
            "lock" | "unlock" | "flush" | "backup" | "handler" => self.lock(t),
            "help" | "checksum" => {
                self.mark(PrimaryOnly::ServerSpecific, Transaction::MayCommit);
                self.plan().uses_tables = true;
            }
            "cache" | "change" | "check" | "load" | "purge" | "reset" | "restart" | "shutdown"
            | "start" | "stop" => self.mark(PrimaryOnly::ServerSpecific, Transaction::MayCommit),
            "binlog" | "clone" => self.anything(),
            // MariaDB runs compound statements outside routines too.
            "if" | "case" | "loop" | "while" | "repeat" | "for" | "declare" => self.anything(),
            _ if t.is(1, b':') || t.is(0, b'<') || t.is(0, b'{') => self.anything(),
            _ => self.malformed(),
        }
    }

    /// Text that the server is sure to refuse. In a stored program it has been misread instead.
    pub fn malformed(&mut self) {
        if self.position == Position::Stored {
            self.anything();
        }
        self.plan().keep_on_primary(PrimaryOnly::Unknown);
    }

    pub fn anything(&mut self) {
        self.plan().include(Plan::anything());
    }

    pub fn plan(&mut self) -> &mut Plan {
        &mut self.facts.plan
    }

    pub fn mark(&mut self, reason: PrimaryOnly, transaction: Transaction) {
        self.plan().keep_on_primary(reason);
        self.plan().transaction = transaction;
    }

    pub fn effect(&mut self, effect: Effect) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        self.plan().add_effect(effect);
    }

    pub fn leave(&mut self, state: Lasting) {
        self.effect(Effect::Lasting(state));
    }

    pub fn refer(&mut self, usage: Usage, name: Option<ExactName>) {
        self.facts.references.insert(Reference { usage, name });
    }

    /// The name at `at`, with its schema if it has one.
    pub fn name(&self, t: Tokens<'_>, at: usize) -> Option<ExactName> {
        match name_end(t, at) - at {
            1 => self.unqualified(t, at),
            3 => Some(ExactName { schema: t.name(at)?, name: t.name(at + 2)? }),
            _ => None,
        }
    }

    pub fn unqualified(&self, t: Tokens<'_>, at: usize) -> Option<ExactName> {
        Some(ExactName { schema: self.schema.into(), name: t.name(at)? })
    }
}

/// The index after the dotted name that starts at `at`.
pub fn name_end(t: Tokens<'_>, at: usize) -> usize {
    let mut end = at + 1;
    while t.is(end, b'.') && t.is_name(end + 1) {
        end += 2;
    }
    end
}

/// Whether a query or DML starts at `at`.
pub fn is_data_statement(t: Tokens<'_>, at: usize) -> bool {
    t.is(at, b'(')
        || matches!(
            t.word(at),
            "select" | "with" | "table" | "values" | "insert" | "replace" | "update" | "delete"
        )
}
