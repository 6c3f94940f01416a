//! Whether a filter could answer the statement, and if not, why not.

use super::{Asked, Known, Page, Planned, writes};
use crate::config;
use crate::filter::{Doubt, Question, Trial, faithful_charset};
use crate::route::{Policy, Reason};
use crate::session::{LONGEST_LOOKUP, LONGEST_SIGNATURE};
use crate::sql::{Lookup, Obstacle, Places};
use crate::wire::Parameter;

const LABEL: &str = "Filter";
const EXCERPT: usize = 40;
/// Stand-ins for a prepared statement's parameters: 1, and '1'.
const INTEGER: Parameter<'static> = Parameter { kind: [1, 0], value: Some(&[1]) };
const STRING: Parameter<'static> = Parameter { kind: [0xfd, 0], value: Some(b"1") };

pub fn describe(
    asked: &Asked,
    known: &Known,
    planned: &Planned<'_>,
    policy: Result<Policy, Reason>,
    page: &mut Page,
) {
    let plan = &planned.plan;
    if plan.primary_only.is_some() && !known.filters.is_empty() && writes::may_change_tables(plan) {
        return writes::describe_filters(asked, known, plan, page);
    } else if policy.is_err() {
        if !asked.config.filters.is_empty() {
            page.say(LABEL, "No: a filter answers only a read that may leave the primary.");
        }
        return;
    }
    let (lookup, places) = match lookup_of(asked, known, planned) {
        Ok(found) => found,
        Err(why) => return page.say(LABEL, format!("No: {why}.")),
    };
    if known.filters.is_empty() {
        let keys = lookup.terms.iter().filter(|term| term.is_key);
        let columns = keys.map(|term| String::from_utf8_lossy(&term.column));
        let columns = crate::output::list(columns, "or");
        return page
            .say(LABEL, format!("No: its table has none. One on {columns} might answer it."));
    }
    let mut refusals = Vec::new();
    for (filter, trial) in &known.filters {
        let judged = match trial {
            Ok(trial) => judge(asked, known, (lookup, places), filter, trial),
            Err(trouble) => Err(format!("it cannot be built: {trouble}")),
        };
        match judged {
            Ok(has_values) => return say_yes(filter, has_values, planned, page),
            Err(why) => refusals.push(format!("No, not {}: {why}.", filter.name())),
        }
    }
    refusals.iter().for_each(|refusal| page.say(LABEL, refusal));
}

fn say_yes(filter: &config::Filter, has_values: bool, planned: &Planned<'_>, page: &mut Page) {
    let name = filter.name();
    page.say(LABEL, format!("Yes: if {name} lacks the key, Sluice answers and asks no server."));
    page.say(LABEL, "The first miss still goes to the primary, whose reply Sluice then repeats.");
    if has_values {
        page.say(LABEL, "Its other values could cause a warning, so each set of them is learnt by itself, on its second miss.");
    }
    if planned.plan.offset_parameter.is_some() {
        page.say(LABEL, "Its offset must be 0.");
    }
}

fn lookup_of<'a>(
    asked: &Asked,
    known: &Known,
    Planned { plan, places, .. }: &'a Planned<'_>,
) -> Result<(&'a Lookup, &'a Places), String> {
    let text =
        |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    match (&plan.lookup, places) {
        _ if plan.reads.is_empty() => Err("it reads no table".into()),
        _ if plan.reads.iter().any(|table| known.catalog.is_view(table)) => {
            Err("it reads a view, and a filter answers only a lookup in the table itself".into())
        }
        _ if plan.reads.len() > 1 => Err("it reads more than one table".into()),
        _ if plan.counts_found_rows => {
            Err("it has an offset or SQL_CALC_FOUND_ROWS, so FOUND_ROWS() needs a server".into())
        }
        (Some(_), Some(places)) if places.whole.len() > LONGEST_LOOKUP => {
            Err(format!("it is longer than {} KiB", LONGEST_LOOKUP >> 10))
        }
        (Some(lookup), Some(places)) => Ok((lookup, places)),
        _ => Err(match Obstacle::of(&asked.sql, known.settings.variables.mode) {
            Obstacle::NoKey => {
                "no WHERE requires column = key or column IN (keys), outside any OR or NOT".into()
            }
            Obstacle::Call(name) => {
                format!(
                    "it uses {}(..), and a lookup has only columns and constants",
                    text(asked.sql.get(name))
                )
            }
            Obstacle::From(offset) => {
                let rest =
                    text(asked.sql.get(offset..)).split_whitespace().collect::<Vec<_>>().join(" ");
                let start: String = rest.chars().take(EXCERPT).collect();
                let cut = if start.len() < rest.len() { ".." } else { "" };
                format!("it stops being a plain lookup at: {start}{cut}")
            }
        }),
    }
}

/// Returns whether the reply to a miss is kept for its other values alone.
fn judge(
    asked: &Asked,
    known: &Known,
    (lookup, places): (&Lookup, &Places),
    filter: &config::Filter,
    trial: &Trial,
) -> Result<bool, String> {
    let variables = &known.settings.variables;
    let charset = faithful_charset(
        variables.text("character_set_client"),
        variables.text("collation_connection"),
    );
    let stand_in = || if trial.has_integer_keys() { INTEGER } else { STRING };
    let parameters: Vec<_> =
        asked.sql.iter().filter(|&&byte| byte == b'?').map(|_| stand_in()).collect();
    let question =
        Question::new(&asked.sql, lookup, places, &parameters, (variables.mode, charset))
            .ok_or("a parameter is only a part of a value")?;
    let column = &filter.column;
    let (signature, has_values) = trial.judge(&question).map_err(|doubt| match doubt {
        Doubt::OtherTable => "the table's name is in another case than the filter's".into(),
        Doubt::NoKey => format!("the WHERE does not require {column} = key or {column} IN (keys)"),
        Doubt::NotPlain => "a key is not a plain integer or a plain string".into(),
        Doubt::Mixed => {
            "the keys mix numbers and strings, which the server compares as doubles".into()
        }
        Doubt::Bytes => "with BINARY, a key must be an ASCII string".into(),
        Doubt::Converted if trial.has_integer_keys() => {
            format!("a key is not an integer within the range of {column}")
        }
        Doubt::Converted => format!("a key is not a string that {column} can hold"),
    })?;
    if known.warns_of_binary && lookup.terms.iter().any(|term| term.by_bytes) {
        return Err(
            "BINARY gets a warning from this server, and only a server can give that".into()
        );
    } else if signature.len() > LONGEST_SIGNATURE {
        return Err("it has too many keys".into());
    }
    // The stand-ins say nothing about the real values.
    Ok(has_values && parameters.is_empty())
}
