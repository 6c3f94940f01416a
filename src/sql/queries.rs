//! The queries that the catalog is built from, for all tables or for one.

use super::catalog::Row;
use super::plan::ExactName;

/// Run on the primary, over a `utf8mb4` connection with global `SELECT`, `SHOW VIEW` and `TRIGGER`.
/// None of them asks for table statistics.
pub const QUERIES: [&str; 8] = [
    "SELECT table_schema, table_name, table_type, engine FROM information_schema.tables \
     WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')",
    "SELECT table_schema, table_name, view_definition FROM information_schema.views \
     WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')",
    "SELECT event_object_schema, event_object_table, event_manipulation, action_statement, sql_mode \
     FROM information_schema.triggers",
    "SELECT unique_constraint_schema, referenced_table_name, constraint_schema, table_name, \
     update_rule, delete_rule FROM information_schema.referential_constraints",
    "SELECT routine_schema, routine_name, routine_type, routine_body, routine_definition, sql_mode, \
     external_language FROM information_schema.routines",
    // A parameter can have a default since MariaDB 11.8, and only `mysql.proc` shows it.
    "SELECT specific_schema, specific_name, routine_type, parameter_name, '' \
     FROM information_schema.parameters WHERE parameter_name IS NOT NULL \
     /*M!110800 UNION ALL SELECT db, name, type, '', param_list FROM mysql.proc \
     WHERE db <> 'sys' AND LOWER(CONVERT(param_list USING latin1)) REGEXP 'default|:=' */",
    // Only MariaDB has sequences, and it leaves out the comments that spare MySQL the search.
    "SELECT table_schema, table_name, IF(/*!80000 FALSE AND */ \
     column_default REGEXP '(nextval|lastval|setval|connection_id)[(]|@`', column_default, ''), \
     column_key, column_name, ordinal_position, column_type, collation_name, extra, \
     IF(extra LIKE '%VIRTUAL%', generation_expression, '') \
     FROM information_schema.columns \
     WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys') \
     AND (column_key = 'PRI' OR extra LIKE '%INVISIBLE%' OR extra LIKE '%VIRTUAL%' \
     OR /*!80000 FALSE AND */ \
     column_default REGEXP '(nextval|lastval|setval|connection_id)[(]|@`')",
    "SELECT table_schema, table_name, index_name, column_name, sub_part \
     FROM information_schema.statistics WHERE non_unique = 0 \
     AND table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys')",
];

/// Those of `QUERIES` that DDL on a table can change: the query, the columns that name the table,
/// and where in a row the first of them is.
const BY_TABLE: [(usize, [&str; 2], usize); 5] = [
    (0, ["table_schema", "table_name"], 0),
    (2, ["event_object_schema", "event_object_table"], 0),
    (3, ["constraint_schema", "table_name"], 2),
    (6, ["table_schema", "table_name"], 0),
    (7, ["table_schema", "table_name"], 0),
];

/// One table's share of one of `QUERIES`.
pub struct Part<'a> {
    pub query: String,
    table: &'a ExactName,
    of: usize,
    column: usize,
}

impl<'a> Part<'a> {
    /// `None` for a name that could be spelt in another way by the server, or would need quoting.
    pub fn all_of(table: &'a ExactName) -> Option<[Self; BY_TABLE.len()]> {
        let plain = |name: &'a [u8]| {
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$-".contains(byte);
            str::from_utf8(name).ok().filter(|_| !name.is_empty() && name.iter().all(is_plain))
        };
        let (schema, name) = (plain(&table.schema)?, plain(&table.name)?);
        Some(BY_TABLE.map(|(of, [schema_column, name_column], column)| {
            let word = if QUERIES[of].contains(" WHERE ") { "AND" } else { "WHERE" };
            let query = format!(
                "{} {word} {schema_column} = '{schema}' AND {name_column} = '{name}'",
                QUERIES[of]
            );
            Self { query, table, of, column }
        }))
    }

    /// Puts the rows of its query in the place of those that `results` had.
    pub fn replace(&self, results: &mut [Vec<Row>], rows: Vec<Row>) {
        let is_own = |row: &Row| {
            let cell = |at: usize| row.get(self.column + at).and_then(Option::as_deref);
            (cell(0), cell(1)) == (Some(&self.table.schema), Some(&self.table.name))
        };
        results[self.of].retain(|row| !is_own(row));
        // A server may compare names without regard to case.
        results[self.of].extend(rows.into_iter().filter(is_own));
    }
}
