//! The reads that a write holds back.

use super::{Asked, Known, Page, Planned};
use crate::sql::{Change, Effect, Plan, PrimaryOnly};

const LABEL: &str = "Holds back";

/// Leaves the catalog without its triggers and cascades.
pub fn describe(asked: &Asked, known: &mut Known, planned: &Planned<'_>, page: &mut Page) {
    let plan = &*planned.plan;
    let writes = &plan.writes;
    if plan.change >= Change::Catalog {
        page.say(LABEL, "Reads of every table, until Sluice has loaded the catalog again and a replica has caught up.");
        return;
    }
    let is_temporary = |name| plan.effects.contains(&Effect::CreateTemporary(name));
    let unlisted = writes.unlisted.iter().find(|&name| !is_temporary(name.clone()));
    if writes.everything {
        page.say(LABEL, "Reads of every table, since Sluice cannot tell what it writes.");
    } else if let Some(name) = unlisted {
        let name = String::from_utf8_lossy(&name.name);
        page.say(LABEL, format!("Reads of every table, since Sluice does not know {name}, unless that is a temporary table."));
    } else if writes.tables.is_empty() {
        return;
    } else if let (Some(rows), [table]) = (&planned.rows, &writes.tables[..]) {
        let spared = if rows.generates { "other rows that exist" } else { "other rows" };
        let (schema, name) = (&table.schema, &table.name);
        page.say(
            LABEL,
            format!("Reads of {schema}.{name}, but for lookups of {spared} by primary key."),
        );
    } else {
        describe_tables(asked, known, plan, page);
    }
    page.say(
        LABEL,
        "Unless they are eventual, they go to the primary until a replica has applied it.",
    );
}

fn describe_tables(asked: &Asked, known: &mut Known, plan: &Plan, page: &mut Page) {
    known.catalog.drop_triggers();
    let untriggered = known.plan(&asked.sql).plan;
    known.catalog.drop_cascades();
    let direct = known.plan(&asked.sql).plan;
    for table in &plan.writes.tables {
        let how = if direct.writes.tables.contains(table) {
            if known.catalog.is_view(table) { ", a view" } else { "" }
        } else if untriggered.writes.tables.contains(table) {
            ", through a foreign key's cascade"
        } else {
            ", through a trigger"
        };
        page.say(LABEL, format!("Reads of {}.{}{how}.", table.schema, table.name));
    }
}

pub fn may_change_tables(plan: &Plan) -> bool {
    plan.changes_data() || plan.change != Change::Nothing
}

/// For the filters that it may affect.
pub fn describe_filters(asked: &Asked, known: &Known, plan: &Plan, page: &mut Page) {
    // The text of a routine or of dynamic SQL is not part of the statement.
    let may_hide_ddl =
        plan.hides_code() || plan.compound && plan.primary_only != Some(PrimaryOnly::Batch);
    for (filter, trial) in &known.filters {
        let Ok(trial) = trial else { continue };
        let may_add_key = plan.writes.everything || trial.is_held_back_by(&plan.writes);
        let (cause, effect) = if known.invalidates_filter(&asked.sql, plan, filter) {
            ("It is DDL that may change the filter's table", "is built again")
        } else if plan.change != Change::Nothing && may_hide_ddl {
            ("It may run DDL", "is built again if that names its table")
        } else if plan.change != Change::Nothing && !plan.compound {
            ("It changes no key", "is not built again")
        } else if may_add_key {
            ("It may add a key", "waits for the binary log")
        } else {
            ("It adds no key", "goes on answering")
        };
        page.say("Filter", format!("{cause}, so the filter on {} {effect}.", filter.name()));
    }
}
