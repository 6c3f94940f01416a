//! Finds the objects that a DDL statement creates, changes or drops.

use super::ddl::object;
use super::statement::{Scanner, name_end};
use crate::sql::plan::DdlTarget;
use crate::sql::tokens::Tokens;

impl Scanner<'_> {
    pub fn find_ddl_targets(&self, t: Tokens<'_>) -> Vec<DdlTarget> {
        let verb = t.word(0);
        if !matches!(verb, "create" | "alter" | "drop" | "rename") {
            return vec![DdlTarget::Server];
        }
        let kind_index = object(t);
        let after_kind =
            t.skip(t.skip(kind_index + 1, &["if", "not", "exists"]), &["if", "exists"]);
        let names = t.slice(after_kind..);
        let targets: Option<Vec<_>> = match t.word(kind_index) {
            "table" | "tables" | "view" | "sequence" => (find_table_names(verb, names).into_iter())
                .map(|index| self.name(names, index).map(DdlTarget::Table))
                .collect(),
            "database" | "schema" => {
                let schema = match names.word(0) {
                    // `ALTER DATABASE` without a name applies to the default schema.
                    "default" | "character" | "charset" | "collate" | "comment" | "encryption"
                    | "read" => self.unqualified(names, 0).map(|name| name.schema),
                    _ => names.name(0),
                };
                schema.map(|schema| vec![DdlTarget::Schema(schema)])
            }
            "trigger" | "procedure" | "function" | "event" => {
                self.name(names, 0).map(|name| vec![DdlTarget::Schema(name.schema)])
            }
            _ => None,
        };
        targets.unwrap_or_else(|| vec![DdlTarget::Server])
    }
}

/// Returns the index of each table name that the statement defines. `t` starts at the first.
fn find_table_names(verb: &str, t: Tokens<'_>) -> Vec<usize> {
    let find_name_after = |index: usize| match (verb, t.word(index)) {
        ("drop" | "rename", _) if t.is(index, b',') => Some(index + 1),
        ("rename", "to") | ("alter", "table") => Some(index + 1),
        ("alter", "rename") if !matches!(t.word(index + 1), "column" | "index" | "key") => {
            Some(t.skip_any(index + 1, &["to", "as"]))
        }
        _ => None,
    };
    [0].into_iter().chain((name_end(t, 0)..t.len()).filter_map(find_name_after)).collect()
}
