//! What names reach: views, triggers, cascading foreign keys, routines and keys.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::analysis::{Body, Event};
use super::key::{KeyColumn, PrimaryKey};
use super::mode::Dialect;
use super::plan::{ExactName, Table};
use super::sensitivity::Sensitivity;

pub type Row = Vec<Option<Vec<u8>>>;

/// The default is a catalog that has not been loaded, to which every name is unknown.
#[derive(Debug, Default, PartialEq)]
pub struct Catalog {
    loaded: bool,
    /// Whether some stored code reads the `ROW_COUNT()` of its caller's previous statement.
    pub reads_caller_row_count: bool,
    relations: HashMap<Table, Relation>,
    functions: HashMap<Table, Vec<Body>>,
    procedures: HashMap<Table, Vec<Body>>,
}

/// All the tables and views whose names differ only in case.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Relation {
    pub storage: Storage,
    pub views: Vec<Body>,
    pub triggers: Vec<(Event, Body)>,
    pub cascades: Vec<Cascade>,
    /// Column defaults that use session state.
    pub defaults: Vec<Body>,
    /// Of its virtual columns, which each server computes as they are read.
    pub sensitivity: Sensitivity,
    /// The columns of each.
    pub unique_keys: Vec<Vec<Box<str>>>,
    /// If it is one table with transactions, whose rows can be told apart by their keys.
    pub primary_key: Option<Arc<PrimaryKey>>,
    /// How many tables and views it stands for.
    count: usize,
}

/// Each needs the care of those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Storage {
    #[default]
    Transactional,
    /// Others see a write at once.
    Immediate,
    /// A replica may hold other rows.
    Local,
    /// Its rows may be those of any other table.
    Alias,
}

/// A foreign key that turns an event on its parent into one on its child.
#[derive(Debug, PartialEq)]
pub(super) struct Cascade {
    pub on: Event,
    pub child: ExactName,
    pub causes: Event,
}

impl Catalog {
    /// Takes the rows of each of [`super::queries::QUERIES`], in any order.
    pub fn build(dialect: Dialect, results: &[Vec<Row>]) -> Self {
        let [tables, views, triggers, keys, routines, parameters, columns, unique] = results else {
            return Self::default();
        };
        let mut catalog = Self { loaded: true, ..Self::default() };
        catalog.add_tables(dialect, tables, views);
        catalog.add_routines(dialect, routines, parameters);
        for [schema, table, event, body, sql_mode] in sorted(triggers) {
            let Some(relation) = catalog.relation_mut(schema, table) else { continue };
            for on in Event::ALL.into_iter().filter(|on| event.contains(on.keyword())) {
                let body = Body::program(dialect, schema, body, sql_mode, Vec::new());
                relation.triggers.push((on, body));
            }
        }
        for [schema, parent, child_schema, child, on_update, on_delete] in sorted(keys) {
            let Some(relation) = catalog.relation_mut(schema, parent) else { continue };
            for (on, rule) in [(Event::Update, on_update), (Event::Delete, on_delete)] {
                let causes = match rule {
                    "RESTRICT" | "NO ACTION" => continue,
                    "CASCADE" => on,
                    _ => Event::Update,
                };
                let (schema, name) = (child_schema.as_bytes().into(), child.as_bytes().into());
                relation.cascades.push(Cascade { on, child: ExactName { schema, name }, causes });
            }
        }
        catalog.add_keys(dialect, columns, unique);
        let reads_caller_row_count = (catalog.get_implicit_code())
            .chain(get_user_routines(&catalog.procedures))
            .any(Body::reads_caller_row_count);
        catalog.reads_caller_row_count = reads_caller_row_count;
        catalog
    }

    fn add_tables(&mut self, dialect: Dialect, tables: &[Row], views: &[Row]) {
        let definitions: HashMap<_, _> =
            sorted(views).into_iter().map(|[schema, name, text]| ((schema, name), text)).collect();
        for [schema, name, kind, engine] in sorted(tables) {
            let relation = self.relations.entry(Table::new(schema, name)).or_default();
            relation.count += 1;
            if kind == "VIEW" {
                let text = definitions.get(&(schema, name)).copied().unwrap_or_default();
                relation.views.push(Body::expression(dialect, schema, text));
                continue;
            }
            let storage = match engine.to_ascii_lowercase().as_str() {
                _ if kind == "SEQUENCE" => Storage::Local,
                "innodb" | "rocksdb" | "tokudb" => Storage::Transactional,
                "myisam" | "aria" | "archive" | "csv" => Storage::Immediate,
                "memory" | "blackhole" => Storage::Local,
                _ => Storage::Alias,
            };
            relation.storage = relation.storage.max(storage);
        }
    }

    fn add_keys(&mut self, dialect: Dialect, columns: &[Row], unique: &[Row]) {
        let mut has_prefix = HashSet::default();
        for key in sorted::<5>(unique).chunk_by(|a, b| a[..3] == b[..3]) {
            let [schema, table, ..] = key[0];
            has_prefix.extend(key.iter().find(|part| !part[4].is_empty()).map(|_| (schema, table)));
            if let Some(relation) = self.relation_mut(schema, table) {
                relation.unique_keys.push(key.iter().map(|part| part[3].into()).collect());
            }
        }
        for columns in sorted::<10>(columns).chunk_by(|a, b| a[..2] == b[..2]) {
            let [schema, table, ..] = columns[0];
            let Some(relation) = self.relation_mut(schema, table) else { continue };
            let defaults = columns.iter().map(|column| column[2]).filter(|text| !text.is_empty());
            relation.defaults.extend(defaults.map(|text| Body::expression(dialect, schema, text)));
            for [.., expression] in columns {
                relation.sensitivity |=
                    Sensitivity::from_generation_expression(expression, dialect);
            }
            let is_plain_table = relation.count == 1
                && relation.views.is_empty()
                && relation.storage == Storage::Transactional;
            // An `INSERT` without a list of columns leaves those out.
            let has_invisible = columns.iter().any(|[.., extra, _]| extra.contains("INVISIBLE"));
            let parts = columns.iter().filter(|column| column[3] == "PRI");
            let parts = parts.map(|&[.., name, position, kind, collation, extra, _]| {
                let position = if has_invisible { "" } else { position };
                KeyColumn::new([name, position, kind, collation, extra])
            });
            let is_only_unique_key =
                relation.unique_keys.len() == 1 && !has_prefix.contains(&(schema, table));
            relation.primary_key = (parts.collect::<Option<Vec<_>>>())
                .filter(|columns| is_plain_table && !columns.is_empty())
                .map(|columns| Arc::new(PrimaryKey { columns, is_only_unique_key }));
        }
    }

    fn add_routines(&mut self, dialect: Dialect, routines: &[Row], parameters: &[Row]) {
        let mut names = HashMap::<_, Vec<String>>::default();
        let mut parameter_lists = HashMap::default();
        for [schema, routine, kind, name, list] in sorted(parameters) {
            if list.is_empty() {
                names.entry((schema, routine, kind)).or_default().push(name.to_owned());
            } else {
                parameter_lists.insert((schema, routine, kind), list);
            }
        }
        for [schema, name, kind, form, text, sql_mode, language] in sorted(routines) {
            let routines = match kind {
                "FUNCTION" => &mut self.functions,
                "PROCEDURE" => &mut self.procedures,
                _ => continue,
            };
            let text = if form == "SQL" && matches!(language, "" | "SQL") { text } else { "" };
            let parameters = names.remove(&(schema, name, kind)).unwrap_or_default();
            let body = Body::program(dialect, schema, text, sql_mode, parameters);
            let defaults = (parameter_lists.get(&(schema, name, kind)))
                .map(|list| Body::parameter_list(dialect, schema, list, sql_mode));
            let bodies = routines.entry(Table::new(schema, name)).or_default();
            bodies.extend(defaults.into_iter().chain([body]));
        }
    }

    fn relation_mut(&mut self, schema: &str, name: &str) -> Option<&mut Relation> {
        self.relations.get_mut(&Table::new(schema, name))
    }

    /// Whether a plain read or write may leave state on its connection, through stored code.
    pub fn leaves_state(&self) -> bool {
        (self.get_implicit_code().map(|body| &body.facts().plan))
            .any(|plan| plan.changes_settings || !plan.effects.is_empty())
    }

    /// The triggers, views, defaults and functions, which a statement runs without `CALL`.
    fn get_implicit_code(&self) -> impl Iterator<Item = &Body> {
        let attached = self.relations.values().flat_map(|relation| {
            let triggers = relation.triggers.iter().map(|(_, body)| body);
            triggers.chain(&relation.views).chain(&relation.defaults)
        });
        attached.chain(get_user_routines(&self.functions))
    }

    /// Every table and view outside the system schemas.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.relations.keys()
    }

    pub fn is_view(&self, name: &Table) -> bool {
        self.relation(name).is_some_and(|relation| !relation.views.is_empty())
    }

    /// A plan made without them shows, by what it lacks, what they reach.
    pub fn drop_triggers(&mut self) {
        self.relations.values_mut().for_each(|relation| relation.triggers.clear());
    }

    pub fn drop_cascades(&mut self) {
        self.relations.values_mut().for_each(|relation| relation.cascades.clear());
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.loaded
    }

    pub(super) fn relation(&self, name: &Table) -> Option<&Relation> {
        self.relations.get(name)
    }

    /// All that a name in another character set could stand for.
    pub(super) fn non_ascii_relations(&self) -> impl Iterator<Item = (&Table, &Relation)> {
        self.relations
            .iter()
            .filter(|(table, _)| !table.schema.is_ascii() || !table.name.is_ascii())
    }

    pub(super) fn function(&self, name: &Table) -> Option<&[Body]> {
        self.functions.get(name).map(Vec::as_slice)
    }

    pub(super) fn procedure(&self, name: &Table) -> Option<&[Body]> {
        self.procedures.get(name).map(Vec::as_slice)
    }
}

fn get_user_routines(routines: &HashMap<Table, Vec<Body>>) -> impl Iterator<Item = &Body> {
    routines
        .iter()
        .filter(|(name, _)| !is_system_schema(&name.schema))
        .flat_map(|(_, bodies)| bodies)
}

pub(super) fn is_system_schema(schema: &str) -> bool {
    matches!(schema, "mysql" | "information_schema" | "performance_schema" | "sys")
}

/// The rows as text, in an order that does not depend on the server's. What is NULL, missing or
/// not UTF-8 is empty, and an empty body counts as one that cannot be seen.
fn sorted<const N: usize>(rows: &[Row]) -> Vec<[&str; N]> {
    fn cell(row: &Row, at: usize) -> Option<&str> {
        str::from_utf8(row.get(at)?.as_deref()?).ok()
    }
    let mut rows: Vec<[&str; N]> =
        rows.iter().map(|row| std::array::from_fn(|at| cell(row, at).unwrap_or(""))).collect();
    rows.sort_unstable();
    rows
}
