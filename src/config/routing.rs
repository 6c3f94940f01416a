//! `[routing]` and `[[rule]]`.

use std::time::Duration;

use super::document::{Table, Value};
use super::error::Result;
use super::model::{Account, Consistency, ReadFrom, Replica, Routing, Rule};
use super::pattern::{Glob, TablePattern};
use super::table_name::{normalize_glob, read_name, split_table_name};

pub(super) fn defaults(root: &Table, replicas: &[Replica]) -> Result<Routing> {
    let mut routing = Routing {
        read: ReadFrom::Replicas,
        consistency: Consistency::Causal,
        max_lag: Duration::from_secs(1),
    };
    if let Some(table) = root.section("routing")? {
        routing = Routing {
            read: table.optional("read", |v| read_from(v, replicas))?.unwrap_or(routing.read),
            consistency: table.optional("consistency", consistency)?.unwrap_or(routing.consistency),
            max_lag: table.optional("max_lag", Value::duration)?.unwrap_or(routing.max_lag),
        };
    }
    Ok(routing)
}

pub(super) fn rule(table: &Table, replicas: &[Replica], users: &[Account]) -> Result<Rule> {
    let rule = Rule {
        line: table.line(),
        tables: patterns(&table.required("table", r#""shop.payment*", or "*" for every table"#)?)?,
        user: table.optional("user", |value| user(value, users))?,
        read: table.optional("read", |value| read_from(value, replicas))?,
        consistency: table.optional("consistency", consistency)?,
        max_lag: table.optional("max_lag", Value::duration)?,
        wait: table.optional("wait", wait)?,
    };
    if rule.read.is_none() && rule.consistency.is_none() && rule.max_lag.or(rule.wait).is_none() {
        return Err(table.error("this rule states nothing; add read, consistency, max_lag or wait"));
    }
    Ok(rule)
}

/// Anything longer is most likely `s` typed for `ms`.
fn wait(value: &Value) -> Result<Duration> {
    let wait = Some(value.duration()?).filter(|&wait| wait <= Duration::from_secs(1));
    wait.ok_or_else(|| value.expected(r#"at most "1s", such as "5ms""#))
}

fn consistency(value: &Value) -> Result<Consistency> {
    value.choice(&Consistency::ALL.map(|level| (level.name(), level)))
}

fn read_from(value: &Value, replicas: &[Replica]) -> Result<ReadFrom> {
    let mut choices = vec![("primary", ReadFrom::Primary), ("replicas", ReadFrom::Replicas)];
    let groups = replicas.iter().filter_map(|replica| replica.group.as_ref());
    for name in replicas.iter().map(|replica| &replica.name).chain(groups) {
        if choices.iter().all(|(known, _)| known != name) {
            choices.push((name, ReadFrom::Named(name.clone())));
        }
    }
    value.choice(&choices)
}

fn user(value: &Value, users: &[Account]) -> Result<String> {
    let name = value.string("the name of one [[user]]")?;
    if users.iter().all(|user| user.name != name) {
        return Err(value.error("no [[user]] has this name; add one, or correct the name"));
    }
    Ok(name.to_owned())
}

fn patterns(value: &Value) -> Result<Vec<TablePattern>> {
    match value.items().as_slice() {
        [] => Err(value.expected("at least one table")),
        items => items.iter().map(pattern).collect(),
    }
}

fn pattern(value: &Value) -> Result<TablePattern> {
    let expected = r#"a table or glob, such as "payment" or "shop.payment*", or a list of them"#;
    let text = read_name(value, expected)?;
    let normalized = normalize_glob(text).map_err(|cause| value.error(cause))?;
    let (schema, table) = split_table_name(&normalized).ok_or_else(|| value.expected(expected))?;
    let schema = schema.map(|schema| glob(value, schema)).transpose()?;
    Ok(TablePattern { text: text.to_owned(), schema, table: glob(value, table)? })
}

fn glob(value: &Value, text: &str) -> Result<Glob> {
    Glob::new(text).map_err(|error| value.error(format!("not a valid glob: {}", error.kind())))
}
