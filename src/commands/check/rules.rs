//! Rules that can never apply, and replicas that nothing sends reads to.

use std::collections::BTreeSet;

use super::report::Section;
use crate::config::{Config, ReadFrom, Rule, TablePattern};
use crate::output::{count, list};
use crate::route::{self, Deciders};
use crate::sql::Table;

pub fn judge_destinations(config: &Config, section: &mut Section) {
    let default = &config.routing.read;
    if config.replicas.is_empty() {
        if config.filters.is_empty() {
            section.warning("there is no [[replica]], so the primary serves every read");
        }
        return;
    }
    if *default == ReadFrom::Replicas && route::replicas(config, default).is_empty() {
        section.warning("every replica is in a group, so reads that name none go to the primary");
    }
    let reads = config.rules.iter().filter_map(|rule| rule.read.as_ref()).chain([default]);
    let used: BTreeSet<_> = reads.flat_map(|read| route::replicas(config, read).iter()).collect();
    for (_, replica) in config.replicas.iter().enumerate().filter(|(at, _)| !used.contains(at)) {
        let name = &replica.name;
        let group = replica.group.as_ref().map(|group| format!(" or its group, {group}"));
        section.warning(format!(
            "neither [routing] nor a rule names {name}{}, so only hints send reads to it",
            group.unwrap_or_default()
        ));
    }
}

/// Without `tables`, only by what the file says.
pub fn judge(config: &Config, tables: Option<&Result<Vec<Table>, String>>) -> Section {
    let mut section = Section::new("rules");
    if let (Some(Err(why)), false) = (tables, config.rules.is_empty()) {
        section.warning(format!("their tables were not checked, because {why}"));
    }
    let tables = tables.and_then(|tables| tables.as_ref().ok());
    for (at, rule) in config.rules.iter().enumerate() {
        let title = format!("rule {} (line {})", at + 1, rule.line);
        if let Some(earlier) = shadowed_in_file(config, at) {
            section.warning(format!("{title} can never apply: {earlier} its settings first"));
        } else if let Some(tables) = tables {
            judge_tables(config, at, &title, tables, &mut section);
        }
    }
    section
}

fn judge_tables(config: &Config, at: usize, title: &str, all: &[Table], section: &mut Section) {
    let rule = &config.rules[at];
    let matches = |glob: &TablePattern, table: &Table| glob.matches(&table.schema, &table.name);
    let idle = rule.tables.iter().filter(|glob| !all.iter().any(|table| matches(glob, table)));
    let names = all.iter().map(|table| (&*table.schema, &*table.name));
    let idle = list(idle.map(|glob| glob.describe_unmatched(names.clone())), "or");
    if !idle.is_empty() {
        section.warning(format!("{title}: no table or view matches {idle}"));
    }
    let is_own = |table: &&Table| rule.tables.iter().any(|glob| matches(glob, table));
    let own: Vec<_> = all.iter().filter(is_own).collect();
    let cases = users(config, rule)
        .flat_map(|user| own.iter().map(move |table| Deciders::of(&config.rules, user, table)));
    match winners(rule, at, cases) {
        _ if own.is_empty() => {}
        None => section.ok(format!("{title} matches {}", count(own.len(), "table"))),
        Some(earlier) => {
            section.warning(format!(
                "{title} has no effect: for every table that it matches, {earlier} its settings first"
            ));
        }
    }
}

fn users<'a>(config: &'a Config, rule: &'a Rule) -> impl Iterator<Item = &'a str> {
    let names = config.users.iter().map(|user| user.name.as_str());
    names.filter(|name| rule.user.as_ref().is_none_or(|own| own == name))
}

/// Whatever tables there come to be.
fn shadowed_in_file(config: &Config, at: usize) -> Option<String> {
    let rule = &config.rules[at];
    let cases = users(config, rule).flat_map(|user| {
        rule.tables.iter().map(move |glob| {
            Deciders::among(&config.rules, |other| {
                other.user.as_ref().is_none_or(|name| name == user)
                    && other.tables.iter().any(|wider| wider.covers(glob))
            })
        })
    });
    winners(rule, at, cases)
}

/// Such as `rule 1 states`, if in all these cases other rules decide all that the rule states.
fn winners(rule: &Rule, at: usize, cases: impl Iterator<Item = Deciders>) -> Option<String> {
    let mut winners = BTreeSet::new();
    for case in cases {
        winners.extend(case.read.filter(|_| rule.read.is_some()));
        winners.extend(case.consistency.filter(|_| rule.consistency.is_some()));
        winners.extend(case.max_lag.filter(|_| rule.max_lag.is_some()));
        winners.extend(case.wait.filter(|_| rule.wait.is_some()));
        if winners.contains(&at) {
            return None;
        }
    }
    let numbers = list(winners.iter().map(|at| at + 1), "and");
    Some(match winners.len() {
        1 => format!("rule {numbers} states"),
        _ => format!("rules {numbers} state"),
    })
}
