//! `SHOW` and `GET DIAGNOSTICS`.

use super::statement::{Position, Scanner};
use crate::sql::lexer::Kind;
use crate::sql::plan::{Diagnostic, PrimaryOnly, Special, Transaction};
use crate::sql::tokens::{Tokens, before};

impl Scanner<'_> {
    pub fn show(&mut self, t: Tokens<'_>) {
        let counts = t.word(1) == "count" && t.is(2, b'(') && t.is(3, b'*') && t.is(4, b')');
        let subject = if counts { 5 } else { 1 };
        if let word @ ("warnings" | "errors") = t.word(subject) {
            let (errors_only, rest) = (word == "errors", t.slice(subject + 1..));
            self.plan().keep_on_primary(PrimaryOnly::SessionState);
            self.plan().hides_warnings |= self.position != Position::Alone;
            self.facts.textual |= !rest.is_empty();
            self.plan().special = if counts {
                rest.is_empty().then_some(Special::CountWarnings { errors_only })
            } else {
                limit(rest).map(|(offset, limit)| Special::ShowWarnings {
                    errors_only,
                    offset,
                    limit,
                })
            };
            return;
        }
        self.mark(PrimaryOnly::ServerSpecific, Transaction::Joins);
        self.plan().uses_tables = true;
        let subject = t.skip_any(1, &["session", "local"]);
        if t.word(subject) == "variables" {
            self.show_session_variables(t.slice(subject + 1..));
        }
        // Before a condition, `@` is part of an account's name.
        if let Some(condition) = t.find(|at| t.word(at) == "where") {
            self.without_recalls(|scanner| scanner.expressions(t.slice(condition..)));
        }
    }

    /// Records which of the values that earlier statements leave may be among the rows.
    fn show_session_variables(&mut self, filter: Tokens<'_>) {
        self.facts.textual |= !filter.is_empty();
        if may_select(filter, "last_insert_id") || may_select(filter, "identity") {
            self.plan().read_insert_id();
        }
        if filter.mode().dialect.mariadb && may_select(filter, "last_gtid") {
            let filter = filter.span(0).start..filter.span(before(filter.len())).end;
            self.plan().hides_last_gtid = true;
            self.plan().special = Some(Special::ShowVariables { filter });
        }
    }

    pub fn get_diagnostics(&mut self, t: Tokens<'_>) {
        self.plan().keep_on_primary(PrimaryOnly::SessionState);
        self.user_variables(t);
        self.facts.textual = true;
        let keyword = t.skip(1, &["current"]);
        if t.word(keyword) != "diagnostics" {
            return;
        }
        self.plan().hides_row_count |= t.has_words(&["row_count"]);
        self.plan().requires_row_count = self.plan().hides_row_count;
        self.plan().hides_warnings |= self.position != Position::Alone
            && (t.has_words(&["condition"]) || t.has_words(&["number"]));
        let per_condition = t.word(keyword + 1) == "condition";
        let condition = t.integer(keyword + 2).filter(|_| per_condition);
        let first = if per_condition { keyword + 3 } else { keyword + 1 };
        let items = t.slice(first..).items().map(|item| {
            let what = match (item.word(2), condition) {
                ("number", _) if !per_condition => Diagnostic::Number,
                ("row_count", _) if !per_condition => Diagnostic::RowCount,
                ("mysql_errno", Some(condition)) => Diagnostic::Code { condition },
                ("message_text", Some(condition)) => Diagnostic::Message { condition },
                _ => Diagnostic::Other,
            };
            let well_formed =
                item.len() == 3 && item.kind(0) == Kind::UserVariable && item.is(1, b'=');
            well_formed.then(|| (item.span(0), what))
        });
        self.plan().special = items.collect::<Option<_>>().map(Special::GetDiagnostics);
    }
}

/// The offset and count of a `LIMIT` that may be absent. `None` unless they are literals.
fn limit(t: Tokens<'_>) -> Option<(u64, Option<u64>)> {
    match (t.len(), t.word(0)) {
        (0, _) => Some((0, None)),
        (2, "limit") => Some((0, Some(t.integer(1)?))),
        (4, "limit") if t.is(2, b',') => Some((t.integer(1)?, Some(t.integer(3)?))),
        (4, "limit") if t.word(2) == "offset" => Some((t.integer(3)?, Some(t.integer(1)?))),
        _ => None,
    }
}

/// Whether the `LIKE` or `WHERE` clause of `SHOW VARIABLES` may select the variable `name`.
fn may_select(filter: Tokens<'_>, name: &str) -> bool {
    let may_match = |index| match filter.kind(index) {
        // A pattern matches only a name that contains each of its literal parts.
        Kind::Text => (filter.lower(index).split(|letter: char| !letter.is_ascii_alphanumeric()))
            .all(|part| name.contains(part)),
        Kind::Symbol(b'=' | b'(' | b')' | b',') => false,
        _ => !matches!(filter.label(index), "like" | "where" | "variable_name" | "in" | "or"),
    };
    filter.is_empty() || filter.find(may_match).is_some()
}
