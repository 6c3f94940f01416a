//! Tables of statements with the plans they must get, written as short lines of words.

mod batches;
mod cache;
mod definitions;
mod hostile;
mod lexing;
mod logged;
mod logging;
mod lookups;
mod outlines;
mod programs;
mod reads;
mod rows;
mod session;
mod writes;

use super::fixture::{self, catalog};
use super::*;

const MYSQL: Dialect = Dialect { mariadb: false, version: 80402 };
const MARIADB: Dialect = Dialect { mariadb: true, version: 101119 };

fn utf8(dialect: Dialect) -> Mode {
    Mode::new(dialect, "utf8mb4", "")
}

fn context(mode: Mode, catalog: &Catalog) -> Context<'_> {
    Context { mode, schema: Some("db"), catalog, generation: 1 }
}

fn plan_in(mode: Mode, sql: impl AsRef<[u8]>) -> Plan {
    let catalog = catalog(mode.dialect);
    Plan::clone(&Analyzer::new().plan(sql.as_ref(), &context(mode, &catalog)).0)
}

fn plan(sql: &str) -> Plan {
    plan_in(utf8(MYSQL), sql)
}

/// One analyzer takes all the cases twice, so that a wrong cache hit shows too.
#[track_caller]
fn check_with<S: AsRef<[u8]>>(context: &Context<'_>, cases: &[(S, &str)]) {
    let mut analyzer = Analyzer::new();
    for _ in 0..2 {
        let mut wrong = String::new();
        for (sql, expected) in cases {
            let found = describe(&analyzer.plan(sql.as_ref(), context).0);
            if found != *expected {
                let sql = sql.as_ref().escape_ascii();
                wrong += &format!("\n{sql}\n  expected {expected}\n     found {found}");
            }
        }
        assert!(wrong.is_empty(), "{:?}{wrong}", context.mode);
    }
}

#[track_caller]
fn check_in<S: AsRef<[u8]>>(mode: Mode, cases: &[(S, &str)]) {
    check_with(&context(mode, &catalog(mode.dialect)), cases);
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    check_in(utf8(MYSQL), cases);
    check_in(utf8(MARIADB), cases);
}

/// Leaves out what is usual: no change, and joining a transaction exactly when tables are used.
fn describe(plan: &Plan) -> String {
    let unknown = plan.effects.contains(&Effect::Lasting(Lasting::Unknown));
    if unknown && plan.writes.everything && plan.insert_id == InsertId::Assigns {
        assert!(plan.primary_only.is_some() && plan.changes_settings);
        return if plan.change >= Change::Catalog { "anything" } else { "anything but DDL" }.into();
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let dotted = |schema: &str, name: &str| format!("{schema}.{name}").replace("db.", "");
    let exact = |name: &ExactName| dotted(&text(&name.schema), &text(&name.name));
    let table = |table: &Table| dotted(&table.schema, &table.name);
    let mut words = vec![plan.primary_only.map_or("replica".into(), |why| format!("{why:?}"))];
    words.extend(plan.reads.iter().map(table));
    words.extend(plan.writes.tables.iter().map(|name| format!("+{}", table(name))));
    words.extend(plan.writes.unlisted.iter().map(|name| format!("?{}", exact(name))));
    let usual = if plan.uses_tables { Transaction::Joins } else { Transaction::Apart };
    let flags = [
        (plan.writes.everything, "everything".into()),
        (plan.writes.immediate, "immediate".into()),
        (plan.change != Change::Nothing, format!("{:?}", plan.change)),
        (plan.transaction != usual, format!("{:?}", plan.transaction)),
        (plan.compound, "compound".into()),
        (plan.changes_settings, "settings".into()),
        (plan.repeatable, "repeatable".into()),
        (plan.insert_id != InsertId::Untouched, format!("{:?}", plan.insert_id)),
        (plan.counts_found_rows, "found_rows".into()),
    ];
    words.extend(flags.into_iter().filter(|(set, _)| *set).map(|(_, word)| word));
    words.extend(plan.effects.iter().map(|effect| match effect {
        Effect::Lasting(state) => format!("leaves({state:?})"),
        Effect::CreateTemporary(name) => format!("create({})", exact(name)),
        Effect::DropTable(name) => format!("drop({})", exact(name)),
        Effect::GetLock(name) => format!("lock({name})"),
        Effect::Prepare { name, text: None } => format!("prepare({})", text(name)),
        Effect::Prepare { name, text: Some(sql) } => {
            format!("prepare({}: {})", text(name), text(sql))
        }
        Effect::Deallocate { name } => format!("deallocate({})", text(name)),
        other => format!("{other:?}"),
    }));
    words.join(" ")
}
