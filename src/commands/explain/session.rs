//! Whether the statement keeps its session on the primary.

use super::{Known, Page};
use crate::session::Holds;
use crate::sql::{Effect, Lasting, Plan, Transaction};

const LABEL: &str = "Session";

pub fn describe(known: &Known, plan: &Plan, page: &mut Page) {
    let mut holds = Holds::default();
    holds.record(plan, true, &known.settings);
    let mut causes: Vec<_> = plan.effects.iter().filter_map(cause).collect();
    causes.dedup();
    if holds.is_empty() {
        causes.clear();
    }
    let opens = !known.settings.variables.autocommit && plan.transaction == Transaction::Joins;
    if plan.begins || opens {
        causes.push(("until COMMIT or ROLLBACK", "it starts a transaction"));
    }
    for (until, why) in &causes {
        page.say(LABEL, format!("Stays on the primary {until}: {why}."));
    }
    if causes.is_empty() {
        let may_open = plan.transaction == Transaction::MayCommit
            && (plan.compound || plan.change == Default::default() && !plan.uses_tables);
        let unless = if may_open { ", unless it leaves a transaction open" } else { "" };
        page.say(LABEL, format!("Is not kept on the primary{unless}."));
        if plan.changes_settings {
            page.say(LABEL, "Its settings follow it to any server. With autocommit off, READ UNCOMMITTED or sql_auto_is_null, it reads from the primary.");
        }
    }
}

/// For how long, and why.
fn cause(effect: &Effect) -> Option<(&'static str, &'static str)> {
    Some(match effect {
        Effect::Lasting(kind) => ("for good", lasting(*kind)),
        Effect::CreateTemporary(_) => ("until the table is dropped", "it makes a temporary table"),
        Effect::LockTables | Effect::FlushLock => ("until UNLOCK TABLES", "it locks tables"),
        Effect::GetLock(_) => ("until the lock is released", "it takes a named lock"),
        Effect::Prepare { .. } => ("until DEALLOCATE", "it prepares a statement by name"),
        Effect::NextTransaction => ("until the next transaction ends", "it sets that one's mode"),
        Effect::DropTable(_)
        | Effect::RenameTable
        | Effect::UnlockTables
        | Effect::ReleaseLock
        | Effect::Deallocate { .. }
        | Effect::SetsLogging => return None,
    })
}

fn lasting(kind: Lasting) -> &'static str {
    match kind {
        Lasting::UserVariable => "it uses a user variable",
        Lasting::Setting => "it sets a variable that cannot move to another connection",
        Lasting::Lock => "it takes a lock that Sluice cannot follow",
        Lasting::ConnectionId => "it uses CONNECTION_ID(), which must keep its value",
        Lasting::Sequence => "it uses a sequence, whose last value is the connection's",
        Lasting::Handler => "it uses HANDLER",
        Lasting::Routine => "it runs a routine, trigger or view that may leave state behind",
        Lasting::Role => "it sets a role or a resource group",
        Lasting::Unknown => "Sluice cannot tell what it leaves behind",
    }
}
