//! Splits a query into its statements and joins their plans.

use super::caller_state::Replaced;
use super::facts::{Facts, Usage};
use super::set::settings_end;
use super::statement::{Position, Scanner};
use super::{keyed, program};
use crate::sql::analyzer::Context;
use crate::sql::lexer::Kind;
use crate::sql::lookup::Lookup;
use crate::sql::plan::{Change, InsertId, Plan, PrimaryOnly};
use crate::sql::resolve::resolve;
use crate::sql::tokens::{Tokens, before};

pub struct Outcome {
    pub plan: Plan,
    /// Whether another text of the same shape may need another plan.
    pub textual: bool,
}

pub fn query(all: Tokens<'_>, context: &Context<'_>) -> Outcome {
    let mut outcome = analyze_statements(all, context);
    if outcome.plan.compound && outcome.plan.hides_code() {
        let words = Vec::from_iter((0..all.len()).map(|index| all.lower(index)));
        outcome.plan.assume_mentioned_names(&words.join(" "));
        outcome.textual |= all.has(Kind::Text) || all.has(Kind::Unsure);
    }
    outcome
}

fn analyze_statements(all: Tokens<'_>, context: &Context<'_>) -> Outcome {
    let mut length = all.len();
    while all.is(before(length), b';') {
        length -= 1;
    }
    let t = all.slice(..length);
    let schema = context.schema.unwrap_or_default().as_bytes();
    if t.has(Kind::Unsure) {
        return Outcome { plan: Plan::anything(), textual: false };
    }
    if program::statement_length(t) != Some(t.len()) {
        return batch(t, context);
    }
    let mut facts = Scanner::new(schema, Position::Alone).scan(t);
    facts.plan.writes.assigns_only = assigned_names(t);
    facts.plan.redefines = Scanner::new(schema, Position::Alone).redefined(t);
    let (textual, mut plan) = (facts.textual, resolve(facts, context.catalog));
    if let [table] = &plan.reads[..] {
        let keys = context.catalog.relation(table).map_or(&[][..], |own| &own.unique_keys);
        plan.lookup = Lookup::parse(t, schema, keys);
    }
    plan.keyed = keyed::find(t, &plan, context.catalog);
    Outcome { textual, plan }
}

/// For a `DELETE` nothing, and for an `UPDATE` each name before an `=` up to its `WHERE`.
fn assigned_names(t: Tokens<'_>) -> Option<Vec<Box<str>>> {
    match t.word(0) {
        // Cutting a part out of a row's period inserts the rest.
        _ if t.has_words(&["for", "portion"]) => None,
        "delete" => Some(Vec::new()),
        "update" => {
            let end = t.outer().find(|&at| t.word(at) == "where").unwrap_or(t.len());
            t.slice(..end).assigned().map(|name| name.map(Box::from)).collect()
        }
        _ => None,
    }
}

fn batch(mut rest: Tokens<'_>, context: &Context<'_>) -> Outcome {
    let mut plan = Plan { primary_only: Some(PrimaryOnly::Batch), ..Plan::default() };
    let (mut textual, mut lost) = (false, false);
    let mut schema: Box<[u8]> = context.schema.unwrap_or_default().as_bytes().into();
    let mut position = Position::First;
    let mut replaced = Replaced::default();
    let last_fragile = rest.sql().iter().rposition(|&byte| is_fragile(byte));
    // Statements are resolved together, so that many short ones cannot each walk a large catalog.
    let mut together = Facts::default();
    while !rest.is_empty() {
        // One failed walk has been to the end of the text, so it is not tried again.
        let length = if lost { None } else { program::statement_length(rest) };
        lost = length.is_none();
        let length = length.unwrap_or_else(|| {
            plan.include(Plan::anything());
            rest.statement_end(0)
        });
        let t = rest.slice(..length);
        rest = rest.slice(length + 1..);
        let mut facts = Scanner::new(&schema, position).scan(t);
        position = Position::Later;
        replaced.add_statement(t, &mut facts.plan);
        let mut inner = t;
        while let Some(end) = settings_end(inner) {
            inner = inner.slice(end + 1..);
        }
        if inner.word(0) == "use" {
            schema = inner.name(1).unwrap_or_else(|| {
                plan.include(Plan::anything());
                Box::default()
            });
        }
        // The catalog does not have what earlier DDL made, such as a trigger.
        let runs_new_code = plan.change >= Change::Catalog
            && facts.references.iter().any(|reference| reference.usage != Usage::Namesake);
        let mut relexed = false;
        if facts.changes_lexing && !rest.is_empty() {
            textual = true;
            relexed = last_fragile >= Some(t.span(before(length)).end) || may_change_grammar(t);
        }
        if runs_new_code || relexed {
            plan.include(Plan::anything());
        }
        textual |= facts.textual;
        together.references.extend(facts.references);
        plan.recalls.append(&mut facts.plan.recalls);
        plan.unnamed_items.append(&mut facts.plan.unnamed_items);
        plan.include(facts.plan);
    }
    together.plan = plan;
    let mut plan = resolve(together, context.catalog);
    // Only the last reply is sure to be looked at, and an earlier statement may have made the id.
    if plan.insert_id == InsertId::Generates {
        plan.insert_id = InsertId::Assigns;
    }
    Outcome { plan, textual }
}

/// Whether the meaning of this byte depends on `sql_mode` or the character set.
fn is_fragile(byte: u8) -> bool {
    matches!(byte, b'\\' | b'"' | b'[' | 0x80..)
}

/// Whether this may turn MariaDB's `ORACLE` mode on or off.
fn may_change_grammar(t: Tokens<'_>) -> bool {
    let hides_value = |at| match t.kind(at) {
        Kind::UserVariable | Kind::Literal => true,
        Kind::Number => t.label(at.wrapping_sub(2)) == "sql_mode",
        _ => t.lower(at).contains("oracle"),
    };
    t.mode().oracle || t.mode().dialect.mariadb && t.find(hides_value).is_some()
}
