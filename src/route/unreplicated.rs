//! Decides whether the configuration allows a write that the replicas will not get.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Rules;
use crate::config::Config;
use crate::sql::{Catalog, DdlTarget, ExactName, Plan, Table};

/// A suggested rule with more patterns would not fit in an error message.
const MAX_PATTERN_COUNT: usize = 3;
/// A schema or table name that only a wildcard matches.
const ANY_NAME: &str = "\0";

/// The objects that a statement may change, other than the session's temporary tables.
#[derive(Debug, Default)]
pub struct ChangedObjects {
    pub tables: BTreeSet<Table>,
    /// In lower case. A routine, trigger or event counts as its whole schema.
    schemas: BTreeSet<String>,
    /// Whether it may change any table, or an object of the whole server.
    pub is_unbounded: bool,
}

impl ChangedObjects {
    pub fn everything() -> Self {
        Self { is_unbounded: true, ..Self::default() }
    }

    pub fn from_plan(plan: &Plan, is_temporary: impl Fn(&ExactName) -> bool) -> Self {
        let mut changed = Self::default();
        if !plan.changes_data() {
            return changed;
        }
        changed.is_unbounded = plan.writes.everything;
        changed.tables.extend(plan.writes.tables.iter().cloned());
        let mut names: Vec<_> = plan.writes.unlisted.iter().collect();
        for target in &plan.logging.ddl_targets {
            match target {
                DdlTarget::Table(name) => names.push(name),
                DdlTarget::Schema(name) => {
                    changed.schemas.insert(String::from_utf8_lossy(name).to_lowercase());
                }
                DdlTarget::Server => changed.is_unbounded = true,
            }
        }
        names.retain(|name| !is_temporary(name));
        changed.tables.extend(names.into_iter().map(ExactName::to_table));
        changed
    }

    /// Whether every user's reads of every object go to the primary.
    pub fn is_primary_only(&self, config: &Arc<Config>, catalog: &Catalog) -> bool {
        let rules = Rules::new(config.clone());
        let has_filter = |table: &Table| {
            config.filters.iter().any(|filter| Table::new(&filter.schema, &filter.table) == *table)
        };
        let is_primary_only =
            |table: &Table| {
                config.users.iter().map(|user| rules.look_up(&user.name, table)).all(|policy| {
                    policy.is_bound || policy.replicas.is_empty() && !has_filter(table)
                })
            };
        let schemas = self.schemas.iter().map(String::as_str);
        let mut future_tables = (schemas.chain(self.is_unbounded.then_some(ANY_NAME)))
            .map(|schema| Table::new(schema, ANY_NAME));
        let is_included =
            |table: &&Table| self.is_unbounded || self.schemas.contains(&*table.schema);
        let names_only_tables = !self.is_unbounded && self.schemas.is_empty();
        self.tables.iter().all(is_primary_only)
            && future_tables.all(|table| is_primary_only(&table))
            && (names_only_tables || catalog.tables().filter(is_included).all(is_primary_only))
    }

    /// A rule that keeps the objects on the primary, as TOML.
    pub fn format_rule(&self) -> String {
        let whole_schema = |schema: &str| format!("\"{}.*\"", escape_name(schema));
        let one_table = |table: &Table| {
            format!("\"{}.{}\"", escape_name(&table.schema), escape_name(&table.name))
        };
        let schemas = self.schemas.iter().map(|schema| whole_schema(schema));
        let mut patterns: BTreeSet<_> =
            self.tables.iter().map(one_table).chain(schemas.clone()).collect();
        if patterns.len() > MAX_PATTERN_COUNT {
            patterns = self
                .tables
                .iter()
                .map(|table| whole_schema(&table.schema))
                .chain(schemas)
                .collect();
        }
        let table = match &Vec::from_iter(patterns)[..] {
            patterns if self.is_unbounded || patterns.len() > MAX_PATTERN_COUNT => {
                "\"*\"".to_owned()
            }
            [pattern] => pattern.clone(),
            patterns => format!("[{}]", patterns.join(", ")),
        };
        format!("[[rule]]\ntable = {table}\nread = \"primary\"")
    }
}

/// A glob that matches `name`, without a character that a pattern or TOML would interpret.
fn escape_name(name: &str) -> String {
    let is_literal = |letter: char| letter.is_ascii_alphanumeric() || "_$-".contains(letter);
    let mut pattern: Vec<_> =
        name.chars().map(|letter| if is_literal(letter) { letter } else { '*' }).collect();
    pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    String::from_iter(pattern)
}
