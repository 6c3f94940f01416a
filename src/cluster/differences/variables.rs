//! Compares the servers' global variables.

use std::collections::{BTreeMap, BTreeSet};

use super::difference::{Difference, Scope};
use crate::sql::variables::{VariableClass, classify_variable};
use crate::sql::{Analyzer, Catalog, Context, Dialect, Effect, Lasting, Mode, Sensitivity};

/// In characters.
const MAX_VALUE_LENGTH: usize = 80;

type Globals = BTreeMap<String, String>;

pub fn compare_variables(primary: &Globals, replica: &Globals) -> Vec<Difference> {
    let get_version = |globals: &Globals| {
        Dialect::from_version(globals.get("version").map_or("", String::as_str))
    };
    let (primary_version, replica_version) = (get_version(primary), get_version(replica));
    let get_series = |dialect: Dialect| (dialect.mariadb, dialect.version / 100);
    let is_same_series = get_series(primary_version) == get_series(replica_version);
    let compare_variable = |name: &String| {
        let values = [primary.get(name), replica.get(name)];
        // Another release adds and removes variables. The same release has other plugins.
        let is_version_specific = values.contains(&None) && primary_version != replica_version;
        if values[0] == values[1] || is_version_specific {
            return None;
        }
        let affects_reads = |sql: &&String| can_affect_reads(sql, primary_version);
        let sensitivity = match (name.as_str(), classify_variable(name)) {
            ("version", _) if !is_same_series => Sensitivity::ANY_READ,
            ("init_connect", _) if values.iter().flatten().any(affects_reads) => {
                Sensitivity::ANY_READ
            }
            (_, VariableClass::MustBeEqual(sensitivity)) => sensitivity,
            (_, VariableClass::Unclassified { must_be_equal: true }) => Sensitivity::ANY_READ,
            _ => return None,
        };
        let [on_primary, on_replica] = values.map(format_value);
        let description = format!("its {name} is {on_replica} and the primary's is {on_primary}");
        Some(Difference::new(name, description, Scope::Sensitive(sensitivity)))
    };
    let names: BTreeSet<_> = primary.keys().chain(replica.keys()).collect();
    names.into_iter().filter_map(compare_variable).collect()
}

/// Whether `init_connect` can leave state that a read depends on and that sessions do not carry.
fn can_affect_reads(init_connect: &str, dialect: Dialect) -> bool {
    let context = Context {
        mode: Mode::new(dialect, "utf8mb4", ""),
        schema: None,
        catalog: &Catalog::default(),
        generation: 0,
    };
    // A read that uses one of these runs on the primary.
    let is_harmless = |effect: &Effect| {
        matches!(effect, Effect::Lasting(Lasting::UserVariable | Lasting::ConnectionId))
    };
    !init_connect.trim().is_empty()
        && !Analyzer::new()
            .plan(init_connect.as_bytes(), &context)
            .0
            .effects
            .iter()
            .all(is_harmless)
}

fn format_value(value: Option<&String>) -> String {
    match value {
        None => "undefined".into(),
        Some(value) if value.is_empty() => "empty".into(),
        Some(value) => match value.char_indices().nth(MAX_VALUE_LENGTH) {
            Some((end, _)) => format!("{}…", &value[..end]),
            None => value.clone(),
        },
    }
}
