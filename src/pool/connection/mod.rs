//! One server connection, and all that is known about its state.

mod adopt;
mod open;
mod prepare;
mod read_back;

use std::sync::Arc;
use std::time::Duration;

use super::quota::Slot;
use super::statements::Statements;
use super::{Mark, Profile, Settings, Variables, Want};
use crate::cluster::{Abandoned, Cluster, Facts, InFlight, PRIMARY_PATIENCE};
use crate::net::{Answer, Link, LinkError};
use crate::route::Moment;
use crate::wire::{Expect, Malformed, Rows, Status, command};

/// Old connections are replaced, so that global settings that nobody watches take effect.
const MAX_AGE: Duration = Duration::from_secs(30 * 60);
const MAX_IDLE: Duration = Duration::from_secs(60);
/// Firewalls forget idle connections and tell neither end, though none does so sooner than this.
pub(super) const SUSPECT_AFTER: Duration = Duration::from_secs(5);
const PING_PATIENCE: Duration = Duration::from_millis(1500);

pub struct Connection {
    pub link: Link,
    pub server: usize,
    /// Of the server that it leads to.
    pub term: u32,
    pub facts: Arc<Facts>,
    pub profile: Profile,
    pub settings: Settings,
    /// The values that it began with.
    pub defaults: Arc<Variables>,
    /// The status flags that it began with.
    pub first_status: Status,
    /// Whether the account can do nothing here but set a new password.
    pub password_expired: bool,
    /// Its `LAST_INSERT_ID()`, if that is known.
    pub insert_id: Option<u64>,
    /// Its `@@last_gtid` on MariaDB, if that is known.
    pub last_gtid: Option<Box<str>>,
    /// Whether `COM_RESET_CONNECTION` has removed the state that `init_connect` created.
    pub is_reset: bool,
    /// Whether `SHOW WARNINGS` might show something.
    pub has_warnings: bool,
    /// The statements that its `ROW_COUNT()` and its `FOUND_ROWS()` describe.
    pub row_count_of: Mark,
    pub found_rows_of: Mark,
    /// Writes that may still become visible. They outlive the connection if it is lost.
    pub in_flight: Vec<InFlight>,
    /// Whether it must be closed after this session has used it.
    pub spoiled: bool,
    /// Whether it has been idle for so long that something on the way may have dropped it unseen.
    pub is_suspect: bool,
    is_read_only: bool,
    pub(super) idle_since: Moment,
    pub(super) slot: Slot,
    statements: Statements,
    opened: Moment,
    as_of: Moment,
    cluster: Arc<Cluster>,
}

impl Connection {
    pub fn thread(&self) -> u32 {
        self.link.greeting.connection_id
    }

    /// The server that it leads to, by place and term.
    pub fn peer(&self) -> (usize, u32) {
        (self.server, self.term)
    }

    /// Whether another server has taken the place of the one that it leads to.
    pub fn is_outdated(&self) -> bool {
        self.term != self.cluster.servers[self.server].term()
    }

    /// Whether that happened while it could still take writes.
    pub fn is_fenced(&self) -> bool {
        self.cluster.servers[self.server].is_fenced(self.term)
    }

    /// No command takes a default schema away, so one that has any cannot serve a session with none.
    pub(super) fn suits(&self, want: &Want<'_>) -> bool {
        self.profile == want.profile
            && !want.stands_in
            && want
                .settings
                .is_some_and(|own| own.schema.is_some() || self.settings.schema.is_none())
    }

    /// Whether it can be lent out, having been idle until `now`.
    pub(super) fn is_sound(&mut self, now: Moment) -> bool {
        // Well inside the server's own limit, so that a statement never meets it closing.
        let timeout = self.settings.variables.timeouts.or(self.defaults.timeouts).idle;
        now.since(self.idle_since) < timeout.map_or(MAX_IDLE, |timeout| MAX_IDLE.min(timeout / 2))
            && now.since(self.opened) < MAX_AGE
            && self.is_current()
            && self.link.channel.is_quiet()
    }

    /// Whether a new connection would lead to the same server, with the same rights.
    pub(super) fn is_current(&self) -> bool {
        self.cluster.is_current(self.server, self.as_of)
            && !self.is_outdated()
            && !self.cluster.servers[self.server].is_drained()
    }

    /// Its `ROW_COUNT()` and `FOUND_ROWS()` no longer describe any session's statement.
    pub fn clear_marks(&mut self) {
        (self.row_count_of, self.found_rows_of) = Default::default();
    }

    /// Sends a command whose reply is not relayed.
    pub async fn ask(&mut self, payload: &[u8], expect: Expect) -> Result<Answer, LinkError> {
        let row_count_of = std::mem::take(&mut self.row_count_of);
        let asking = self.link.ask(payload, expect);
        let answer =
            self.cluster.unless_lost((self.server, self.term), PRIMARY_PATIENCE, asking).await?;
        self.has_warnings |= answer.outcome.left_warnings();
        if answer.outcome.prepared.is_some() {
            self.row_count_of = row_count_of;
        }
        Ok(answer)
    }

    pub fn record_idle_time(&mut self, idle_time: Duration) {
        self.is_suspect = idle_time > SUSPECT_AFTER;
    }

    /// Makes sure that it is alive, if it has been idle for long.
    pub async fn verify(&mut self) -> Result<(), LinkError> {
        if std::mem::take(&mut self.is_suspect) {
            let ping = self.ask(&[command::PING], Expect::Results);
            Box::pin(LinkError::within(PING_PATIENCE, ping)).await?;
        }
        Ok(())
    }

    pub async fn query(&mut self, sql: &str) -> Result<Rows, LinkError> {
        self.clear_marks();
        let asking = self.link.query(sql);
        let answer =
            self.cluster.unless_lost((self.server, self.term), PRIMARY_PATIENCE, asking).await;
        self.has_warnings |= !answer.as_ref().is_ok_and(|(_, outcome)| !outcome.left_warnings());
        Ok(answer?.0)
    }

    /// Rolls back and drops all of the session's state, except its schema and role.
    pub async fn reset(&mut self) -> Result<Status, LinkError> {
        while self.close_oldest_statement() {}
        let answer = self.ask(&[command::RESET_CONNECTION], Expect::Results).await?.succeeded()?;
        self.in_flight.clear();
        self.insert_id = Some(0);
        (self.last_gtid, self.is_reset) = (Some(Box::default()), true);
        self.read(&[], true).await?;
        // It now differs from a new connection in ways that are not followed, such as `init_connect`.
        self.spoiled = true;
        Ok(answer.outcome.status.ok_or(Malformed)?)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.in_flight.is_empty() {
            let writes = std::mem::take(&mut self.in_flight);
            let (term, thread, opened) = (self.term, self.thread(), self.opened);
            self.cluster.abandon(Abandoned { term, thread, opened, writes });
        }
    }
}
