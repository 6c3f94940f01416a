//! Whether a write is rejected, or makes its tables primary-only, because the replicas would not
//! get it or may apply it differently.

use super::{Asked, Known, Page};
use crate::route::{ChangedObjects, Reason};
use crate::sql::{Effect, Plan};

const LABEL: &str = "Replication";

fn find_changed_objects(known: &Known, plan: &Plan) -> ChangedObjects {
    let mut changed = ChangedObjects::from_plan(plan, |_| false);
    changed.is_unbounded |= known.blinding_grant.is_some() && !changed.tables.is_empty();
    changed
}

/// Returns whether the proxy rejects the statement, in which case `page` is complete.
pub fn describe_rejection(asked: &Asked, known: &Known, plan: &Plan, page: &mut Page) -> bool {
    let changed = find_changed_objects(known, plan);
    if !plan.logging.may_disable || changed.is_primary_only(&asked.config, &known.catalog) {
        return false;
    }
    page.say("Goes to", "no server");
    page.say("Why", "Sluice rejects it: with the sql_log_bin or server_id that it assigns, the replicas may not get its writes.");
    page.say("Why", "To allow it, add this rule before all others:");
    changed.format_rule().lines().for_each(|line| page.say("Why", line));
    true
}

pub fn describe_divergence(asked: &Asked, known: &Known, plan: &Plan, page: &mut Page) {
    let sets_logging = plan.effects.contains(&Effect::SetsLogging);
    let effect = format!(
        "reads of its tables go to the primary, as {}, until Sluice restarts",
        Reason::Diverged.label()
    );
    if plan.changes_data() && plan.logging.may_disable {
        page.say(LABEL, format!("The replicas may not get its writes, so {effect}."));
    } else if plan.changes_data()
        && plan.logging.may_be_unsafe
        && (known.is_statement_format || sets_logging)
        && !asked.config.replicas.is_empty()
    {
        let condition = "If the primary reports it as unsafe for binlog_format = STATEMENT";
        page.say(LABEL, format!("{condition}, {effect}."));
    } else if sets_logging {
        page.say(LABEL, "With sql_log_bin = 0 or another server_id, the session's writes are rejected, unless the rules keep their tables on the primary for every user.");
    }
}
