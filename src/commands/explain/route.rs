//! Where the statement goes, and which rules decide that.

use super::{Asked, Known, Page, Planned, differences};
use crate::config::{Consistency, ReadFrom};
use crate::output::{duration, list};
use crate::route::{Deciders, Policy, Reason, Rules};
use crate::session::binding_settings;
use crate::sql::{Hint, Special, Table};

/// Returns the policy, or why the statement is bound to the primary.
pub fn describe(
    asked: &Asked,
    known: &Known,
    planned: &Planned<'_>,
    page: &mut Page,
) -> Result<Policy, Reason> {
    let Planned { plan, hint, .. } = planned;
    let mut rules = Rules::new(asked.config.clone());
    let blind = (known.blinding_grant.is_some(), Reason::SchemaChange);
    let mut of_session = binding_settings(&known.settings.variables).into_iter().chain([blind]);
    let bound = (plan.primary_only.map(Reason::from))
        .or_else(|| of_session.find_map(|(applies, reason)| applies.then_some(reason)));
    let policy = bound.map_or_else(|| rules.policy(asked.user, &plan.reads, *hint), Err);
    match policy
        .and_then(|policy| differences::exclude_differing_replicas(asked, known, plan, policy))
    {
        Ok(policy) if !policy.replicas.is_empty() => to_replicas(asked, planned, &policy, page),
        result => {
            to_primary(asked, known, planned, result.err().unwrap_or(Reason::NoReplica), page)
        }
    }
    if let Ok(policy) = &policy {
        differences::describe_differences(asked, known, plan, policy, page);
    }
    if known.blinding_grant.is_none() {
        describe_hint(asked, *hint, bound.is_some(), policy.err(), page);
        describe_tables(asked, known, &plan.reads, &mut rules, page);
    }
    policy
}

fn to_replicas(asked: &Asked, planned: &Planned<'_>, policy: &Policy, page: &mut Page) {
    let names = policy.replicas.iter().map(|at| &asked.config.replicas[at].name);
    let max_lag = duration(policy.max_lag);
    page.say("Goes to", list(names, "or"));
    page.say("Reason", Reason::Fresh.label());
    page.say("Why", "It is a read that is safe on a replica, outside a transaction.");
    let needs = match policy.consistency {
        Consistency::Eventual => format!("be at most {max_lag} behind"),
        Consistency::Causal => {
            let what = if planned.rows.is_some() { "the rows that it names" } else { "its tables" };
            format!("be at most {max_lag} behind, and have the last write to {what}")
        }
        Consistency::Strict => "have all that was committed before the read arrived".into(),
    };
    let level = policy.consistency.name();
    page.say("Why", format!("Under {level} consistency, the replica must {needs}."));
    if !policy.wait.is_zero() {
        let wait = duration(policy.wait);
        page.say("Why", format!("It waits up to {wait} for a replica to apply a write."));
    }
    page.say("Why", "If none qualifies at that moment, the primary serves it.");
}

fn to_primary(asked: &Asked, known: &Known, planned: &Planned<'_>, why: Reason, page: &mut Page) {
    let plan = &planned.plan;
    page.say("Goes to", "the primary");
    page.say("Reason", why.label());
    if known.blinding_grant.is_some() {
        return;
    }
    let mut say = |text: &str| page.say("Why", text);
    match why {
        Reason::NoReplica if asked.config.replicas.is_empty() => say("The file has no replica."),
        Reason::NoReplica => say("Every replica is in a group, and the read names none."),
        _ => say(why.meaning()),
    }
    match (why, &asked.database) {
        (Reason::UnknownTable, None) => say("Give --database, or write each table's database."),
        (Reason::UnknownTable, Some(name)) => {
            let schema = Table::new(name, "").schema;
            if known.catalog.tables().all(|table| table.schema != schema) {
                say(&format!("The primary has no table in a database named {name}."));
            } else {
                say("That table is missing from the primary, or is a temporary one.");
            }
        }
        (Reason::AutocommitOff | Reason::SessionSetting, _) => {
            say("That is the primary's default. A session that changes it can use the replicas.");
        }
        (Reason::ServerSpecific, _) => {
            say("That holds for SHOW, EXPLAIN, system schemas, functions such as SLEEP() and \
             DATABASE(), comments that only some versions run, and tables whose rows do not \
             replicate.")
        }
        (Reason::Rule, _) if plan.reads.len() > 1 => {
            say("A read of several tables can use only a replica that all of them allow.");
        }
        _ => {}
    }
    match &plan.special {
        Some(Special::Kill { .. }) => {
            say("If the id is a client's of Sluice, Sluice ends what that client runs.")
        }
        Some(Special::Execute { .. }) => {
            say("It has the effects of whatever was prepared under that name.")
        }
        _ if plan.shows_diagnostics() => {
            say("It shows the session's own diagnostics, wherever the last statement ran.");
        }
        _ if plan.repeatable => {
            say("After the first time, Sluice repeats the primary's reply and asks no server.");
        }
        _ => {}
    }
}

fn describe_hint(
    asked: &Asked,
    hint: Hint<'_>,
    is_moot: bool,
    why: Option<Reason>,
    page: &mut Page,
) {
    let text = String::from_utf8_lossy;
    let parts = [("using=", hint.using), ("consistency=", hint.consistency), ("", hint.stray)];
    let parts = parts.iter().filter_map(|(key, value)| Some(format!("{key}{}", text((*value)?))));
    let words = parts.collect::<Vec<_>>().join(" ");
    if words.is_empty() {
        return;
    } else if is_moot {
        return page
            .say("Hint", format!("{words} has no effect, since only the primary can run it."));
    } else if why != Some(Reason::BadHint) {
        return page.say("Hint", format!("{words} wins over the rules."));
    }
    let mut names = vec!["primary", "replicas"];
    for replica in &asked.config.replicas {
        names.push(&replica.name);
        names.extend(replica.group.as_deref().filter(|group| !names.contains(group)));
    }
    let levels = list(Consistency::ALL.map(Consistency::name), "or");
    page.say("Hint", format!("{words} is not understood."));
    page.say("Hint", format!("using= takes {}, and consistency= {levels}.", list(names, "or")));
}

fn describe_tables(
    asked: &Asked,
    known: &Known,
    reads: &[Table],
    rules: &mut Rules,
    page: &mut Page,
) {
    if reads.is_empty() {
        return;
    }
    let config = &asked.config;
    let user = &config.users[asked.user].name;
    let cell = |value: &str, decider: Option<usize>| match decider {
        Some(at) => format!("{value} (rule {}, line {})", at + 1, config.rules[at].line),
        None => format!("{value} (default)"),
    };
    let mut rows = vec![vec![
        format!("for user {user}"),
        "read".into(),
        "consistency".into(),
        "max_lag".into(),
    ]];
    for table in reads {
        let (deciders, policy) =
            (Deciders::of(&config.rules, user, table), rules.of_table(asked.user, table));
        let read = deciders.read.and_then(|at| config.rules[at].read.as_ref());
        let read = match read.unwrap_or(&config.routing.read) {
            ReadFrom::Primary => "primary",
            ReadFrom::Replicas => "replicas",
            ReadFrom::Named(name) => name,
        };
        let kind = if known.catalog.is_view(table) { " (view)" } else { "" };
        rows.push(vec![
            format!("{}.{}{kind}", table.schema, table.name),
            cell(read, deciders.read),
            cell(policy.consistency.name(), deciders.consistency),
            cell(&duration(policy.max_lag), deciders.max_lag),
        ]);
    }
    page.table("Tables", &rows);
}
