//! What a filter needs to know of its column and table, and whether it can be right for them.

use foldhash::HashMap;

use super::Trouble;
use super::key::KeyType;
use super::weights::Block;
use crate::cluster::Probe;
use crate::config;
use crate::wire::Rows;

/// A table with no index to page by is read in one query, if it has at most this many rows.
pub const MOST_UNPAGED: u64 = 200_000;

pub struct Column {
    pub(super) schema: String,
    pub(super) table: String,
    /// Whether the server ignores the case of those two.
    pub(super) folds_case: bool,
    pub name: String,
    /// Its place in a row event.
    pub position: usize,
    pub key_type: KeyType,
    /// In characters. A longer key can get another plan from the server.
    pub length: usize,
    /// Whether an `UPDATE` can change it without naming it.
    pub is_generated: bool,
    pub paging: Option<Paging>,
    pub estimated_rows: u64,
    /// The table's columns, by their names in lower case.
    pub(super) sorts: HashMap<Vec<u8>, Sort>,
}

/// The index that a scan walks, and its first column.
pub struct Paging {
    pub index: String,
    pub column: String,
    /// What goes before and after a value's hexadecimal form. `None` for an integer.
    pub string_affixes: Option<(String, String)>,
}

/// What a column can be compared with, whatever the value, without an error or a warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Number,
    Text,
    Time,
    Other,
}

impl Sort {
    fn of(data_type: &str) -> Self {
        match data_type {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "float"
            | "double" => Self::Number,
            "char" | "varchar" | "binary" | "varbinary" | "tinytext" | "text" | "mediumtext"
            | "longtext" => Self::Text,
            "date" | "datetime" | "timestamp" => Self::Time,
            _ => Self::Other,
        }
    }
}

pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The monitor's connections have no `sql_mode`, so backslashes escape.
fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// One row of a result, by column number.
#[derive(Clone, Copy)]
struct Line<'a>(&'a Rows, usize);

impl<'a> Line<'a> {
    fn all(rows: &'a Rows) -> impl Iterator<Item = Self> + Clone {
        (0..rows.rows.len()).map(move |row| Self(rows, row))
    }

    fn get(self, column: usize) -> &'a str {
        self.0.text(self.1, column).unwrap_or_default()
    }

    fn field(self, name: &str) -> &'a str {
        self.0.names.iter().position(|own| own == name).map_or("", |column| self.get(column))
    }

    fn key_type(self) -> Result<KeyType, String> {
        KeyType::of(
            self.get(DATA_TYPE),
            self.get(COLUMN_TYPE).contains("unsigned"),
            self.get(CHARSET),
            self.get(COLLATION),
        )
    }
}

const COLUMNS: &str = "SELECT column_name, ordinal_position, data_type, column_type, character_set_name, \
    collation_name, character_maximum_length, extra FROM information_schema.columns";
const NAME: usize = 0;
const POSITION: usize = 1;
const DATA_TYPE: usize = 2;
const COLUMN_TYPE: usize = 3;
const CHARSET: usize = 4;
const COLLATION: usize = 5;
const LENGTH: usize = 6;
const EXTRA: usize = 7;

impl Column {
    pub(super) async fn load(probe: &mut Probe, filter: &config::Filter) -> Result<Self, Trouble> {
        let table = format!("{}.{}", quoted(&filter.schema), quoted(&filter.table));
        // This waits for DDL that is in the binary log already but has not yet committed.
        let plan = probe
            .patient_rows(&format!("EXPLAIN FORMAT = TRADITIONAL SELECT 1 FROM {table}"))
            .await?;
        let estimated_rows = plan.field(&["rows"]).and_then(|rows| rows.parse().ok()).unwrap_or(0);
        let (schema_name, table_name) = (string(&filter.schema), string(&filter.table));
        let of_table = format!("WHERE table_schema = {schema_name} AND table_name = {table_name}");
        let kind = format!("SELECT table_type, engine FROM information_schema.tables {of_table}");
        let kind = probe.patient_rows(&kind).await?;
        if (kind.text(0, 0), kind.text(0, 1)) != (Some("BASE TABLE"), Some("InnoDB")) {
            return Err(Trouble::unfit(
                "it is not in a plain InnoDB table; filter the table that holds the rows",
            ));
        }
        let columns = probe.patient_rows(&format!("{COLUMNS} {of_table}")).await?;
        let find = |name: &str| {
            Line::all(&columns).find(|line| line.get(NAME).to_lowercase() == name.to_lowercase())
        };
        let own =
            find(&filter.column).ok_or_else(|| Trouble::unfit("the table has no such column"))?;
        let name = own.get(NAME).to_owned();
        if own.get(EXTRA).contains("VIRTUAL") {
            return Err(Trouble::unfit(
                "it is a virtual column, which can read differently in each session; make it STORED",
            ));
        }
        if own.get(COLUMN_TYPE).contains("COMPRESSED") {
            return Err(Trouble::unfit("it is a compressed column; store it uncompressed"));
        }
        let key_type = own.key_type().map_err(Trouble::Unfit)?;
        // A key whose rule cannot be seen counts as cascading.
        let cascades = format!(
            "SELECT column_name, constraint_name FROM information_schema.key_column_usage {of_table} \
             AND referenced_table_name IS NOT NULL AND constraint_name NOT IN (SELECT constraint_name \
             FROM information_schema.referential_constraints WHERE constraint_schema = {schema_name} \
             AND table_name = {table_name} AND update_rule <> 'CASCADE')"
        );
        let cascades = probe.patient_rows(&cascades).await?;
        let cascade_of = |column: &str| {
            Line::all(&cascades).find(|line| line.get(0).to_lowercase() == column.to_lowercase())
        };
        if let Some(key) = cascade_of(&name).map(|line| line.get(1)) {
            return Err(Trouble::Unfit(format!(
                "the foreign key {key:?} changes it without a trace in the binary log; drop its ON UPDATE CASCADE"
            )));
        }
        let indexes = probe.patient_rows(&format!("SHOW INDEX FROM {table}")).await?;
        // Such a column's index is in the order of padded values, but `>` compares them unpadded.
        let is_misordered = |line: &Line<'_>| {
            line.get(DATA_TYPE) == "char" && line.get(COLLATION).contains("nopad")
        };
        let preferred = (!is_misordered(&own)).then_some(&*name);
        let paging = paging_index(&indexes, preferred).and_then(|(index, column)| {
            // A cascade could move a row behind the scan, unseen.
            let line =
                find(column).filter(|line| cascade_of(column).is_none() && !is_misordered(line))?;
            let string_affixes = match line.key_type().ok()? {
                KeyType::Integer(_) => None,
                KeyType::Binary => Some((String::new(), String::new())),
                KeyType::Text { charset, .. } => Some((
                    format!("_{} ", charset.name()),
                    format!(" COLLATE {}", quoted(line.get(COLLATION))),
                )),
            };
            Some(Paging { index: index.to_owned(), column: column.to_owned(), string_affixes })
        });
        if paging.is_none() && estimated_rows > MOST_UNPAGED {
            return Err(Trouble::unpageable());
        }
        let position =
            own.get(POSITION).parse::<usize>().ok().and_then(|position| position.checked_sub(1));
        let sort = |line: Line<'_>| {
            (line.get(NAME).to_ascii_lowercase().into(), Sort::of(line.get(DATA_TYPE)))
        };
        Ok(Self {
            schema: filter.schema.clone(),
            table: filter.table.clone(),
            folds_case: probe.facts.global("lower_case_table_names") != "0",
            position: position
                .ok_or_else(|| Trouble::unfit("the server does not report its position"))?,
            key_type,
            length: own.get(LENGTH).parse().unwrap_or(usize::MAX),
            is_generated: own.get(EXTRA).contains("STORED"),
            paging,
            estimated_rows,
            sorts: Line::all(&columns).map(sort).collect(),
            name,
        })
    }

    pub(super) async fn learn(&self, block: Block, probe: &mut Probe) -> Result<(), Trouble> {
        let Some(weights) = self.key_type.weights().filter(|weights| !weights.has(block)) else {
            return Ok(());
        };
        let row = probe.patient_rows(&weights.query(block)).await?.rows.pop().unwrap_or_default();
        if weights.learn(block, row) {
            return Ok(());
        }
        Err(Trouble::unfit(
            "its collation does not weigh characters one by one; use a bin collation",
        ))
    }

    pub fn is_in(&self, schema: &[u8], table: &[u8]) -> bool {
        let is = |own: &str, other: &[u8]| {
            own.as_bytes() == other
                || self.folds_case
                    && own.to_lowercase() == String::from_utf8_lossy(other).to_lowercase()
        };
        is(&self.table, table) && is(&self.schema, schema)
    }

    pub fn table_in_sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.table))
    }

    /// Of any column of the table.
    pub fn sort_of(&self, column: &[u8]) -> Sort {
        self.sorts.get(&column.to_ascii_lowercase()).copied().unwrap_or(Sort::Other)
    }

    /// Whether a row can change its place in the scan's order and keep its key.
    pub fn is_paged_by_another(&self) -> bool {
        self.paging.as_ref().is_some_and(|paging| paging.column != self.name)
    }
}

/// An index that starts with the whole column, or else a primary key of one whole column.
fn paging_index<'a>(indexes: &'a Rows, column: Option<&str>) -> Option<(&'a str, &'a str)> {
    let parts = Line::all(indexes);
    let is_usable = |part: &Line<'_>| {
        part.field("Seq_in_index") == "1"
            && part.field("Sub_part").is_empty()
            && part.field("Index_type") == "BTREE"
            && part.field("Visible") != "NO"
            && part.field("Ignored") != "YES"
    };
    let is_primary = |part: &Line<'_>| part.field("Key_name") == "PRIMARY";
    let own =
        parts.clone().filter(is_usable).find(|part| Some(part.field("Column_name")) == column);
    let primary = parts
        .clone()
        .filter(is_usable)
        .find(is_primary)
        .filter(|_| parts.filter(is_primary).count() == 1);
    own.or(primary).map(|part| (part.field("Key_name"), part.field("Column_name")))
}
