//! Transactions, locks, text `PREPARE`, `EXPLAIN` and `KILL`.

use super::facts::{Reference, Usage};
use super::statement::{Position, Scanner, is_data_statement};
use crate::sql::lexer::Kind;
use crate::sql::plan::{
    Change, Effect, InsertId, KillId, Lasting, PrimaryOnly, Release, Special, Transaction,
};
use crate::sql::tokens::Tokens;

impl Scanner<'_> {
    pub fn transaction(&mut self, t: Tokens<'_>) {
        let options = t.skip(1, &["work"]);
        let end = t.skip(t.skip(options, &["and", "no", "chain"]), &["no", "release"]);
        let transaction = match t.word(0) {
            "savepoint" | "release" => Transaction::Joins,
            "rollback" if t.word(options) == "to" => Transaction::Joins,
            "commit" | "rollback" if end == t.len() => Transaction::Ends,
            _ => Transaction::MayCommit,
        };
        self.mark(PrimaryOnly::TransactionControl, transaction);
        self.plan().repeatable = transaction == Transaction::Ends && options == t.len();
        self.plan().begins = matches!(t.word(0), "begin" | "start");
        self.plan().sets_transaction_mode = self.plan().begins && t.has_words(&["read"]);
        self.plan().begins_plainly = t.word(0) == "begin" && options == t.len()
            || t.reads(0, &["start", "transaction"]) && t.len() == 2;
        self.plan().rolls_back = transaction == Transaction::Ends && t.word(0) == "rollback";
        if matches!(t.word(0), "commit" | "rollback") && transaction != Transaction::Joins {
            self.plan().release = match t.find(|index| t.word(index) == "release") {
                Some(index) => (t.word(index - 1) != "no").then_some(Release::Always),
                None => Some(Release::ByDefault),
            };
        }
        // The transaction may have been prepared on another connection.
        self.plan().writes.everything |= t.reads(0, &["xa", "commit"]);
    }

    /// `LOCK`, `UNLOCK`, `FLUSH`, `BACKUP` and `HANDLER`.
    pub fn lock(&mut self, t: Tokens<'_>) {
        self.mark(PrimaryOnly::SessionState, Transaction::MayCommit);
        match (t.word(0), t.word(1)) {
            ("lock", "table" | "tables") => {
                self.plan().uses_tables = true;
                self.effect(Effect::LockTables);
                for item in t.slice(2..).items().filter(|item| item.has_words(&["write"])) {
                    self.refer(Usage::Lock, self.name(item, 0));
                }
            }
            ("unlock", "table" | "tables") => self.effect(Effect::UnlockTables),
            ("lock" | "backup", _) => self.leave(Lasting::Lock),
            ("handler", _) => {
                self.plan().transaction = Transaction::Joins;
                self.plan().uses_tables = true;
                self.leave(Lasting::Handler);
                // An index's name before its key, as in `READ name (1)`, is no function.
                let start = t.find(|at| t.is(at, b'(') || t.word(at) == "where");
                let rest = t.slice(start.unwrap_or(t.len())..);
                self.without_recalls(|scanner| scanner.expressions(rest));
            }
            ("flush", _) if t.has_words(&["read", "lock"]) || t.has_words(&["for", "export"]) => {
                self.effect(Effect::FlushLock);
            }
            ("flush", _) if t.has_words(&["privileges"]) => self.plan().change = Change::Logins,
            _ => {}
        }
    }

    pub fn prepare(&mut self, t: Tokens<'_>) {
        if t.word(2) != "from" {
            return self.malformed();
        }
        self.mark(PrimaryOnly::SessionState, Transaction::Joins);
        self.facts.textual = true;
        match statement_name(t, 1) {
            Some(name) => {
                // The connection cannot be reset once the statement has been prepared on it.
                self.plan().hides_last_gtid = t.lower(3).contains("last_gtid");
                let text = t.string(3).filter(|_| t.len() == 4);
                self.effect(Effect::Prepare { name, text });
            }
            None => self.leave(Lasting::Unknown),
        }
        self.without_recalls(|scanner| scanner.expressions(t.slice(3..)));
    }

    pub fn execute(&mut self, t: Tokens<'_>) {
        let by_name = t.len() == 2 || t.word(2) == "using";
        match statement_name(t, 1).filter(|_| by_name && self.position == Position::Alone) {
            Some(name) => {
                self.plan().special = Some(Special::Execute { name });
                let values = t.slice(3..);
                self.without_recalls(|scanner| scanner.evaluate(values, PrimaryOnly::SessionState));
            }
            None => {
                self.anything();
                self.user_variables(t);
            }
        }
    }

    pub fn deallocate(&mut self, t: Tokens<'_>) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        if let Some(name) = statement_name(t, 2).filter(|_| t.len() == 3) {
            self.effect(Effect::Deallocate { name });
        }
    }

    /// `EXPLAIN`, its synonyms, and `ANALYZE` of a table or a statement.
    pub fn explain(&mut self, t: Tokens<'_>) {
        let options = t.skip_any(1, &["no_write_to_binlog", "local"]);
        if t.word(0) == "analyze" && matches!(t.word(options), "table" | "tables") {
            self.plan().uses_tables = true;
            return self.mark(PrimaryOnly::ServerSpecific, Transaction::MayCommit);
        }
        self.mark(PrimaryOnly::ServerSpecific, Transaction::Joins);
        let start = t.find(|at| is_data_statement(t, at)).unwrap_or(t.len());
        let (head, inner) = (t.slice(..start), t.slice(start..));
        self.user_variables(head);
        if inner.is_empty() {
            return self.plan().uses_tables = true;
        }
        if head.has_words(&["for"]) {
            // `FOR SCHEMA` changes what the names mean.
            return self.anything();
        }
        self.without_recalls(|scanner| scanner.data(inner));
        if head.has_words(&["analyze"]) {
            if self.plan().insert_id == InsertId::Generates {
                self.touch_insert_id(InsertId::Assigns);
            }
            return;
        }
        // Nothing is written, but the optimiser may call functions.
        let references = std::mem::take(&mut self.facts.references).into_iter();
        self.facts.references = references
            .map(|reference| match reference.usage {
                Usage::Write(_) => Reference { usage: Usage::Read, ..reference },
                _ => reference,
            })
            .collect();
        self.plan().effects.retain(|effect| !effect.releases());
    }

    pub fn kill(&mut self, t: Tokens<'_>) {
        self.plan().keep_on_primary(PrimaryOnly::ServerSpecific);
        self.facts.textual = true;
        let kind = t.skip_any(1, &["hard", "soft"]);
        let target = t.skip_any(kind, &["connection", "query"]);
        let id = match t.kind(target) {
            Kind::Text => t.string(target).and_then(|id| str::from_utf8(&id).ok()?.parse().ok()),
            _ => t.integer(target),
        };
        if t.word(target) == "user" {
            return;
        }
        let query_only = t.word(kind) == "query";
        let id = match id {
            _ if t.len() != target + 1 => KillId::Expression,
            Some(id) => KillId::Literal(id),
            None if t.kind(target) == Kind::Placeholder => KillId::Parameter,
            None => KillId::Expression,
        };
        if id == KillId::Expression {
            self.without_recalls(|scanner| scanner.expressions(t.slice(target..)));
        }
        // MariaDB's `KILL QUERY ID` takes the id of a query, not that of a connection.
        if t.word(target) != "id" {
            self.plan().special = Some(Special::Kill { id, query_only });
        }
    }
}

/// The server compares these names by a collation, which only for ASCII is plain to follow.
fn statement_name(t: Tokens<'_>, at: usize) -> Option<Box<[u8]>> {
    t.name(at).filter(|name| name.is_ascii()).map(|name| name.to_ascii_lowercase().into())
}
