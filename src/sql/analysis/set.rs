//! `SET` in all its forms.

use super::expression::SystemVariable;
use super::statement::Scanner;
use super::steady;
use crate::sql::lexer::Kind;
use crate::sql::plan::{Change, Effect, InsertId, Lasting, PrimaryOnly, Transaction};
use crate::sql::tokens::{Tokens, before};
use crate::sql::variables;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Session,
    Global,
    /// `@@name`, which for the characteristics of a transaction means the next one.
    Implied,
}

impl Scope {
    fn named(word: &str) -> Option<Self> {
        match word {
            "session" | "local" => Some(Self::Session),
            "global" | "persist" | "persist_only" => Some(Self::Global),
            _ => None,
        }
    }
}

impl Scanner<'_> {
    /// Reads MariaDB's `SET STATEMENT .. FOR` prefixes, and returns the statement after them.
    pub fn statement_settings<'t>(&mut self, mut t: Tokens<'t>) -> Tokens<'t> {
        while let Some(end) = settings_end(t) {
            for item in t.slice(2..end).items() {
                if self.assign_logging(item.label(0), item.slice(2..)) {
                    self.plan().add_effect(Effect::Lasting(Lasting::Setting));
                }
                let reason = self.plan().primary_only;
                self.expressions(item.slice(1..));
                self.plan().primary_only = reason;
            }
            t = t.slice(end + 1..);
        }
        t
    }

    pub fn set(&mut self, t: Tokens<'_>) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        let scope = Scope::named(t.word(1));
        let first = 1 + usize::from(scope.is_some());
        match t.word(first) {
            _ if self.is_local(t.slice(1..)) => self.assignments(t.slice(1..)),
            "password" | "default" if scope.is_none() && !t.is(2, b'.') => {
                self.define(Change::Logins);
                // MariaDB takes further assignments after a password.
                if let Some(comma) = t.outer().find(|&at| t.is(at, b',') && t.word(1) == "password")
                {
                    self.assignments(t.slice(comma + 1..));
                    self.plan().repeatable = false;
                }
            }
            // A thread's resource group outlives a reset as a role does.
            "resource" if t.word(2) == "group" => self.leave(Lasting::Role),
            "role" if !t.mode().dialect.mariadb => self.leave(Lasting::Role),
            "transaction" => match scope {
                Some(Scope::Global) => self.plan().change = Change::Logins,
                Some(_) => {
                    (self.plan().changes_settings, self.plan().repeatable) = (true, true);
                    self.plan().sets_transaction_mode = true;
                }
                None => self.effect(Effect::NextTransaction),
            },
            _ if t.len() == 1 => self.malformed(),
            _ => self.assignments(t.slice(1..)),
        }
    }

    fn assignments(&mut self, t: Tokens<'_>) {
        // A keyword for the scope holds until the next one.
        let mut scope = Scope::Session;
        let mut repeatable = true;
        for mut item in t.items() {
            let equals = item.find(|at| item.is(at, b'='));
            let value = item.slice(equals.map_or(item.len(), |at| at + 1)..);
            let local = self.is_local(item);
            if !local && let Some(named) = Scope::named(item.word(0)) {
                (scope, item) = (named, item.slice(1..));
            }
            let movable = match (item.kind(0), item.word(0)) {
                _ if local => false,
                (Kind::UserVariable, _) => {
                    self.leave(Lasting::UserVariable);
                    false
                }
                (Kind::AtAt, _) => {
                    let variable = SystemVariable::at(item, 0);
                    let scope = Scope::named(variable.scope).unwrap_or(Scope::Implied);
                    self.assign(variable.name, scope, value)
                }
                (_, "names" | "charset" | "character" | "char") if equals.is_none() => {
                    self.assign("character_set_client", Scope::Session, value)
                        && steady::is_steady(item)
                }
                (_, "role") => {
                    self.leave(Lasting::Role);
                    false
                }
                (_, "password" | "default") => {
                    self.define(Change::Logins);
                    false
                }
                _ => self.assign(item.label(0), scope, value),
            };
            self.expressions(value);
            repeatable &= movable && steady::is_steady(value);
        }
        self.plan().repeatable = repeatable && !self.plan().uses_tables;
    }

    /// Whether an assignment is to a routine's own variable, or to the row of a trigger.
    fn is_local(&self, item: Tokens<'_>) -> bool {
        let Some(locals) = self.locals else { return false };
        let name = item.name(0).map(|name| String::from_utf8_lossy(&name).to_lowercase());
        let declared = name.and_then(|name| locals.get(&name)).is_some_and(|&count| count > 0);
        declared && matches!(item.kind(1), Kind::Symbol(b'=' | b':' | b'.'))
            || item.label(0) == "new" && item.is(1, b'.')
    }

    /// Returns whether the variable moves with the session.
    fn assign(&mut self, name: &str, scope: Scope, value: Tokens<'_>) -> bool {
        let is_transaction_mode = matches!(
            name,
            "transaction_isolation" | "transaction_read_only" | "tx_isolation" | "tx_read_only"
        );
        if scope != Scope::Global {
            self.plan().sets_transaction_mode |= is_transaction_mode;
            self.assign_logging(name, value);
        }
        match name {
            _ if scope == Scope::Global => self.plan().change = Change::Logins,
            "last_insert_id" | "identity" => self.touch_insert_id(InsertId::Assigns),
            _ if is_transaction_mode && scope == Scope::Implied => {
                self.effect(Effect::NextTransaction)
            }
            _ if variables::is_movable(name.as_bytes()) => {
                self.plan().changes_settings = true;
                self.facts.changes_lexing |= matches!(name, "sql_mode" | "character_set_client");
                if name == "autocommit" {
                    self.plan().transaction = Transaction::MayCommit;
                }
                return true;
            }
            // The name is in a string, so it could be any.
            "" => {
                self.anything();
                self.facts.changes_lexing = true;
            }
            _ => self.leave(Lasting::Setting),
        }
        false
    }

    /// Returns whether the session variable `name` decides how writes reach the replicas.
    fn assign_logging(&mut self, name: &str, value: Tokens<'_>) -> bool {
        let is_one_of = |values: &[&str]| value.len() == 1 && values.contains(&value.lower(0));
        self.plan().logging.may_hide_notes |= name == "sql_notes";
        self.plan().logging.may_disable |= match name {
            "sql_log_bin" => !is_one_of(&["1", "on", "'on'", "true", "default"]),
            "server_id" => !is_one_of(&["default"]),
            "binlog_format" => false,
            _ => return false,
        };
        self.facts.textual = true;
        self.plan().add_effect(Effect::SetsLogging);
        true
    }
}

/// The index of the `FOR` that ends a `SET STATEMENT` prefix.
pub fn settings_end(t: Tokens<'_>) -> Option<usize> {
    if !(t.mode().dialect.mariadb && t.reads(0, &["set", "statement"]) && t.is_name(2)) {
        return None;
    }
    let end = t
        .outer()
        .find(|&at| t.is(at, b';') || t.word(at) == "for" && t.word(before(at)) != "value")?;
    (!t.is(end, b';')).then_some(end)
}
