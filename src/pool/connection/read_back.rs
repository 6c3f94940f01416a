//! Asking the server what a session has left on a connection.

use std::sync::Arc;

use super::Connection;
use crate::cluster::{Facts, PRIMARY};
use crate::net::LinkError;
use crate::pool::settings::Slots;
use crate::pool::{Settings, Variables};
use crate::sql::variables;
use crate::wire::{Malformed, Row, Rows};

/// Caches hold sessions' settings without counting their bytes.
const LONGEST_VARIABLE: usize = 16 << 10;

impl Connection {
    /// Reads `expressions` as bytes, and with them the session's settings if `with_settings` is set.
    pub async fn read(
        &mut self,
        expressions: &[String],
        with_settings: bool,
    ) -> Result<Row, LinkError> {
        let all =
            expressions.iter().map(String::as_str).chain(with_settings.then_some("DATABASE()"));
        let sql = select(all, with_settings.then_some(&*self.facts));
        let count = expressions.len() + usize::from(with_settings);
        let (mut row, values) = split(self.query(&sql).await?, count, &self.facts)?;
        if with_settings {
            let schema = row.pop().flatten().map(|name| String::from_utf8_lossy(&name).into());
            let mut variables = Variables::learnt(&self.defaults, values);
            if self.server != PRIMARY {
                variables = variables.without_default_tuning();
            }
            self.settings = Settings { schema, variables: Arc::new(variables) };
        }
        Ok(row)
    }
}

/// A query that works under any settings: for `expressions`, then a server's movable variables.
pub(super) fn select<'a>(
    expressions: impl Iterator<Item = &'a str>,
    variables_of: Option<&Facts>,
) -> String {
    let variables = (variables_of.iter())
        .flat_map(|facts| variables::movable().zip(&facts.has_variable))
        .filter(|(_, has)| **has)
        .map(|(name, _)| format!("CAST(@@session.{name} AS BINARY) v"));
    let items: Vec<_> =
        expressions.map(|sql| format!("CAST({sql} AS BINARY) v")).chain(variables).collect();
    // The last column is text, to show the results' collation. The session's own limit may be 0.
    format!("SELECT {}, @@version v LIMIT 1", items.join(", "))
}

/// The values of the expressions of such a query, and those of the variables by their slots.
pub(super) fn split(
    mut result: Rows,
    expressions: usize,
    facts: &Facts,
) -> Result<(Row, Slots), LinkError> {
    let mut row = result.rows.pop().filter(|row| row.len() > expressions).ok_or(Malformed)?;
    let collation = result.collation(row.len() - 1).ok_or(Malformed)?;
    if row[expressions..].iter().flatten().any(|value| value.len() > LONGEST_VARIABLE) {
        return Err(LinkError::Unusable("a session variable is longer than 16 KiB".into()));
    }
    let mut values = row.split_off(expressions).into_iter();
    let slot = |(name, &has): (&str, &bool)| {
        let value = if has { values.next()? } else { return None };
        // This variable really holds a collation, whose id is in every text column's definition.
        let exact = |own| match facts.collations.get(&collation) {
            Some(names) if name == "character_set_results" => names.clone().into(),
            _ => own,
        };
        Some(value.map(exact).map(Vec::into_boxed_slice))
    };
    Ok((row, variables::movable().zip(&facts.has_variable).map(slot).collect()))
}
