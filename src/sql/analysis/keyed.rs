//! Whether a statement is confined to the rows of some primary keys, and where it gives those.

use std::ops::Range;

use super::data::MODIFIERS;
use super::facts::Event;
use super::statement::name_end;
use crate::sql::catalog::Catalog;
use crate::sql::key::{KeyColumn, PrimaryKey};
use crate::sql::lexer::Kind;
use crate::sql::lookup::{self, Term};
use crate::sql::plan::Plan;
use crate::sql::rows::{Keyed, Source};
use crate::sql::tokens::Tokens;

/// Of parentheses in a condition.
const MAX_DEPTH: usize = 8;
/// Another name for an integer primary key.
const ROW_ID: &str = "_rowid";

/// For a lone statement that has this plan.
pub fn find(t: Tokens<'_>, plan: &Plan, catalog: &Catalog) -> Option<Keyed> {
    let writes = &plan.writes;
    let ([table], []) = (&plan.reads[..], &writes.tables[..]) else {
        let [table] = &writes.tables[..] else { return None };
        let relation = catalog.relation(table)?;
        let key = relation.primary_key.clone()?;
        let (events, source) = write(t, &key)?;
        let reaches_further = writes.everything
            || !writes.unlisted.is_empty()
            || relation.triggers.iter().any(|(on, _)| events.contains(on))
            || relation.cascades.iter().any(|cascade| events.contains(&cascade.on));
        // A recall is replaced in the text, which then has another shape.
        let is_plain = !reaches_further && plan.recalls.is_empty();
        return is_plain.then_some(Keyed { table: table.hash, key, source });
    };
    let key = catalog.relation(table)?.primary_key.clone()?;
    let source = match &plan.lookup {
        Some(lookup) => compared(&lookup.terms, &key)?,
        None => read(t, &key)?,
    };
    Some(Keyed { table: table.hash, key, source })
}

fn read(t: Tokens<'_>, key: &PrimaryKey) -> Option<Source> {
    // A row's relevance to a full-text search depends on all others.
    let has_another =
        t.find(|at| at > 0 && matches!(t.word(at), "select" | "table" | "match")).is_some();
    let from = t.outer().find(|&at| t.word(at) == "from")?;
    let start = after_table(t, from + 1, "where").filter(|_| t.word(0) == "select" && !has_another);
    condition(t, start?, key)
}

fn write(t: Tokens<'_>, key: &PrimaryKey) -> Option<(&'static [Event], Source)> {
    let name = t.skip_any(1, MODIFIERS);
    match t.word(0) {
        "update" => {
            let set = after_table(t, name, "set")?;
            let end = t.outer().find(|&at| at > set && t.word(at) == "where")?;
            let is_confined = keeps(t.slice(set..end), key, false);
            let source = condition(t, end + 1, key).filter(|_| is_confined);
            Some((&[Event::Update], source?))
        }
        "delete" => {
            // A name before FROM can only be that of the one table.
            let from = (name..=name + 1).find(|&at| t.word(at) == "from")?;
            Some((&[Event::Delete], condition(t, after_table(t, from + 1, "where")?, key)?))
        }
        "insert" | "replace" => {
            let update = t.outer().find(|&at| t.reads(at, &["on", "duplicate", "key", "update"]));
            let head = t.slice(..update.unwrap_or(t.len()));
            if t.word(0) == "insert" && update.is_none() {
                return Some((&[Event::Insert], inserted(head, name, key, true)?));
            }
            let is_confined = key.is_only_unique_key && keeps(t.slice(head.len() + 4..), key, true);
            let source = inserted(head, name, key, false).filter(|_| is_confined)?;
            Some((
                if update.is_some() { &[Event::Insert, Event::Update] } else { &Event::ALL },
                source,
            ))
        }
        _ => None,
    }
}

/// The index after `word`, if that follows one table and its alias.
fn after_table(t: Tokens<'_>, name: usize, word: &str) -> Option<usize> {
    let end = name_end(t, name);
    let alias = t.skip(end, &["as"]);
    let at = if t.word(end) != word && t.is_name(alias) { alias + 1 } else { end };
    (t.is_name(name) && t.word(at) == word).then_some(at + 1)
}

/// Whether these assignments are sure to leave the key alone.
fn keeps(assignments: Tokens<'_>, key: &PrimaryKey, is_upsert: bool) -> bool {
    let is_other = |name: &str| name != ROW_ID && key.columns.iter().all(|own| *own.name != *name);
    let keeps = |item: Tokens<'_>| {
        let sign = name_end(item, 0);
        let (target, value) = (column(item.slice(..sign)), item.slice(sign + 1..));
        // The new row that clashes with one has the same key. Elsewhere `VALUES()` is NULL.
        let (value, is_column) = match value.word(0) == "values" && value.len() == 4 {
            true => (value.slice(2..3), is_upsert),
            // A bare word such as TRUE is no column, unless it can also be assigned to as it is.
            false => (value, value.word(0).is_empty() || sign == 1 && !item.word(0).is_empty()),
        };
        let is_itself =
            is_column && value.len() == 1 && target.is_some() && target == column(value);
        item.is(sign, b'=') && is_itself
            || item
                .assigned()
                .all(|name| name.is_some_and(|name| !name.is_empty() && is_other(name)))
    };
    assignments.items().all(keeps)
}

/// The condition that starts there, if it has the form `… AND key = value AND …`.
fn condition(t: Tokens<'_>, start: usize, key: &PrimaryKey) -> Option<Source> {
    compared(&conjuncts(t, start, 0), key)
}

/// The comparisons in those parts of a condition that every row must meet.
fn conjuncts(t: Tokens<'_>, start: usize, depth: usize) -> Vec<Term> {
    let rest = t.slice(start..);
    // With any of these, an AND may not be the outermost operator.
    let is_looser = |at| {
        matches!(rest.word(at), "or" | "xor" | "case" | "interval" | "select")
            || matches!(rest.kind(at), Kind::Symbol(b'|' | b':' | b'{'))
    };
    let (mut terms, mut first, mut open_betweens) = (Vec::new(), start, 0);
    if depth > MAX_DEPTH || rest.outer().any(is_looser) {
        return terms;
    }
    for at in rest.outer().map(|at| start + at).chain([t.len()]) {
        let is_end = at == t.len()
            || matches!(
                t.word(at),
                "group" | "having" | "window" | "qualify" | "order" | "limit" | "returning"
            );
        match t.word(at) {
            "between" => open_betweens += 1,
            "and" if open_betweens > 0 => open_betweens -= 1,
            word if is_end || word == "and" => {
                terms.extend(match closing(t, first) {
                    Some(close) if close + 1 == at => {
                        conjuncts(t.slice(..close), first + 1, depth + 1)
                    }
                    _ => lookup::terms_of(t, first..at),
                });
                first = at + 1;
            }
            _ => {}
        }
        if is_end {
            break;
        }
    }
    terms
}

/// The end of the parentheses that open there.
fn closing(t: Tokens<'_>, open: usize) -> Option<usize> {
    t.is(open, b'(').then(|| t.slice(open..).outer().next())?.map(|length| open + length)
}

fn compared(terms: &[Term], key: &PrimaryKey) -> Option<Source> {
    let tokens = |column: &KeyColumn| {
        let mut keys = terms.iter().filter(|term| term.is_key && !term.by_bytes);
        Some(
            keys.find(|term| term.column.eq_ignore_ascii_case(column.name.as_bytes()))?
                .tokens
                .clone(),
        )
    };
    key.columns.iter().map(tokens).collect::<Option<_>>().map(Source::Compared)
}

/// For an `INSERT` or `REPLACE`, up to its `ON DUPLICATE KEY`.
fn inserted(t: Tokens<'_>, name: usize, key: &PrimaryKey, only_adds: bool) -> Option<Source> {
    let mut at = name_end(t, name);
    let (mut listed, mut assigned, has_list) = (Vec::new(), Vec::new(), t.is(at, b'('));
    if t.word(at) == "set" {
        let end = t.outer().find(|&at| matches!(t.word(at), "as" | "returning")).unwrap_or(t.len());
        let mut start = at + 1;
        for item in t.slice(start..end).items() {
            let sign = name_end(item, 0);
            listed.push(column(item.slice(..sign)).filter(|_| item.is(sign, b'='))?);
            assigned.push(start + sign + 1..start + item.len());
            start += item.len() + 1;
        }
    } else if has_list {
        let close = closing(t, at)?;
        if close > at + 1 {
            listed = t.slice(at + 1..close).items().map(column).collect::<Option<_>>()?;
        }
        at = close + 1;
    }
    let position = |own: &KeyColumn| match listed.is_empty() {
        true => own.position,
        false => listed.iter().position(|&name| *name == *own.name),
    };
    let is_left_out = |own: &KeyColumn| !listed.is_empty() && position(own).is_none();
    if key.columns.iter().any(|own| own.auto_increments && is_left_out(own)) {
        return only_adds.then_some(Source::Generated);
    }
    let positions: Vec<_> = key.columns.iter().map(position).collect::<Option<_>>()?;
    if !assigned.is_empty() {
        let values: Vec<Range<usize>> = positions.iter().map(|&at| assigned[at].clone()).collect();
        let is_short = values.iter().all(|tokens| tokens.len() <= 2);
        return is_short.then_some(Source::Assigned { values, only_adds });
    }
    matches!(t.word(at), "values" | "value").then_some(())?;
    loop {
        at = closing(t, at + 1)? + 1;
        if !t.is(at, b',') {
            let is_all = at == t.len() || matches!(t.word(at), "as" | "returning");
            return is_all.then_some(Source::Rows { has_list, positions, only_adds });
        }
    }
}

/// The column that these tokens name, with or without its table.
fn column(t: Tokens<'_>) -> Option<&str> {
    let name = t.plain_label(name_end(t, 0) - 1).filter(|_| name_end(t, 0) == t.len())?;
    (!name.is_empty() && name != ROW_ID).then_some(name)
}
