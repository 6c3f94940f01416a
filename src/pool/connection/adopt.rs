//! Giving a connection the state that a session had on another.

use std::fmt::Display;
use std::sync::Arc;

use super::Connection;
use crate::net::LinkError;
use crate::pool::{Mark, Settings, Variables};
use crate::wire::{Expect, ServerError, code, command};

const MAX_RESTORED_ROW_COUNT: u64 = 1_000_000;

impl Connection {
    /// Gives it the session's schema and variables. A session without a schema leaves that alone.
    pub async fn adopt_settings(&mut self, wanted: &Settings) -> Result<(), LinkError> {
        if let Some(schema) = &wanted.schema
            && wanted.schema != self.settings.schema
        {
            // The name is read in the client character set.
            if !schema.is_ascii() {
                self.adopt_variables(&Arc::new(wanted.variables.speaking_utf8())).await?;
            }
            let payload = [&[command::INIT_DB], schema.as_bytes()].concat();
            self.ask(&payload, Expect::Results).await?.succeeded()?;
            self.settings.schema = wanted.schema.clone();
        }
        self.adopt_variables(&wanted.variables).await
    }

    pub async fn adopt_variables(&mut self, wanted: &Arc<Variables>) -> Result<(), LinkError> {
        let replica = self.is_read_only;
        if let Some(sql) = self.settings.variables.statement_to(wanted, &self.defaults, replica) {
            // Not sent along with the statement, which must not run if this fails.
            let payload = command::query(sql.as_bytes(), self.profile.capabilities);
            self.ask(&payload, Expect::Results).await?.succeeded()?;
        }
        self.settings.variables = wanted.clone();
        Ok(())
    }

    /// Has the next write set `LAST_INSERT_ID()` first, if that is needed.
    pub fn adopt_insert_id(&mut self, id: u64) {
        if self.insert_id.replace(id) != Some(id) {
            self.link.queue_unheeded(&format!("SET last_insert_id = {id}"));
            self.row_count_of = Mark::default();
        }
    }

    /// Has the next write set `FOUND_ROWS()` first, by skipping all but one of that many rows.
    pub fn adopt_found_rows(&mut self, count: u64) {
        let limit = count.checked_sub(1).map_or("0".to_owned(), |skipped| format!("{skipped}, 1"));
        self.link.queue_unheeded(&self.format_row_generator("", count, &limit));
        self.clear_marks();
    }

    /// Sets `ROW_COUNT()` for the next statement.
    pub async fn adopt_row_count(&mut self, count: i64) -> Result<(), LinkError> {
        match count {
            ..0 => self.link.queue_unheeded("SHOW WARNINGS LIMIT 0"),
            // Unlike `DO`, this leaves `FOUND_ROWS()` as it is.
            0 => self.link.queue_unheeded("SET last_insert_id = LAST_INSERT_ID()"),
            1.. => self.insert_temporary_rows(count.unsigned_abs()).await?,
        }
        self.row_count_of = Mark::default();
        Ok(())
    }

    /// Only a statement that changes `row_count` rows can give `ROW_COUNT()` that value.
    async fn insert_temporary_rows(&mut self, row_count: u64) -> Result<(), LinkError> {
        let reject = |cause: &dyn Display| {
            let message = format!(
                "Sluice cannot restore ROW_COUNT() = {row_count} for stored code; pass the count \
                 as an argument. Cause: {cause}"
            );
            LinkError::from(ServerError::new(code::NOT_SUPPORTED, message))
        };
        if row_count > MAX_RESTORED_ROW_COUNT {
            return Err(reject(&format_args!("the limit is {MAX_RESTORED_ROW_COUNT}")));
        }
        // Closing the connection drops the table.
        self.spoiled = true;
        let create = "CREATE TEMPORARY TABLE sluice_row_count AS ";
        let create = self.format_row_generator(create, row_count, &row_count.to_string());
        for sql in ["DROP TEMPORARY TABLE IF EXISTS sluice_row_count", &create] {
            match self.query(sql).await {
                Err(LinkError::Server(error)) if !error.is_outage() => return Err(reject(&error)),
                result => drop(result?),
            }
        }
        Ok(())
    }

    /// `prefix`, then a query over at least `row_count` rows that the session's limits on join
    /// size and execution time do not stop.
    fn format_row_generator(&self, prefix: &str, row_count: u64, limit: &str) -> String {
        let digits = Vec::from_iter((0..10).map(|digit| format!("SELECT {digit} d")));
        let digits = digits.join(" UNION ALL ");
        let tables = (0..row_count.to_string().len()).map(|index| format!("({digits}) t{index}"));
        let rest = format!("1 AS n FROM {} LIMIT {limit}", Vec::from_iter(tables).join(", "));
        if self.facts.dialect.mariadb {
            format!(
                "SET STATEMENT sql_big_selects = 1, max_statement_time = 0 FOR {prefix}SELECT {rest}"
            )
        } else {
            format!(
                "{prefix}SELECT /*+ SET_VAR(sql_big_selects = 1) SET_VAR(max_execution_time = 0) */ \
                 {rest}"
            )
        }
    }

    /// The most characters that `SIGNAL` takes as a message.
    pub fn get_max_signal_length(&self) -> usize {
        if self.facts.dialect.mariadb { 512 } else { 128 }
    }

    /// Replaces the warnings with `condition`, which is an error or else a warning.
    pub async fn adopt_condition(
        &mut self,
        condition: &ServerError,
        is_error: bool,
    ) -> Result<(), LinkError> {
        let max_length = self.get_max_signal_length();
        let message = String::from_utf8_lossy(&condition.message);
        let message = hex::encode(String::from_iter(message.chars().take(max_length)));
        let state =
            if is_error { String::from_utf8_lossy(&condition.state) } else { "01000".into() };
        let code = condition.code;
        self.clear_warnings();
        let signal = format!(
            "SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {code}, MESSAGE_TEXT = _utf8mb4 x'{message}'"
        );
        match self.query(&signal).await {
            Err(LinkError::Server(error)) if error.code == code => Ok(()),
            result => result.map(drop),
        }
    }

    /// Has the next write clear the warnings first.
    pub fn clear_warnings(&mut self) {
        // MariaDB clears them only for a statement that has a table.
        self.link.queue_unheeded("SELECT 1 FROM (SELECT 1) AS t LIMIT 0");
        self.has_warnings = false;
        self.clear_marks();
    }
}
