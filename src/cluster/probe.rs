//! The monitor's connection to one server.

use std::sync::Arc;
use std::time::Duration;

use super::definitions::Definitions;
use super::history::History;
use super::position::{FilePosition, Gtids, Position};
use super::replication::{self, Unfit};
use super::{Cluster, Facts, PRIMARY};
use crate::config::Account;
use crate::net::{Connector, Dial, Link, LinkError};
use crate::sql::Catalog;
use crate::wire::{Outcome, RawRows, Rows, code};

/// A server that takes longer than this over a status query counts as lost.
pub const PATIENCE: Duration = Duration::from_millis(1500);
/// Logging in takes several round trips.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
const LONG_PATIENCE: Duration = Duration::from_secs(120);
/// `SHOW BINARY LOGS` opens every file.
const BINLOG_LIST_TIMEOUT: Duration = Duration::from_secs(10);
pub const FACTS_INTERVAL: Duration = Duration::from_millis(500);

/// Whatever the server's defaults are, the monitor's queries must be whole and see the present.
const SET_UP: &str = "SET NAMES utf8mb4, autocommit = 1, sql_mode = 0, sql_big_selects = 1, \
                      sql_select_limit = 18446744073709551615, lock_wait_timeout = 10 \
                      /*!80000 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */";

pub struct Probe {
    pub link: Link,
    pub facts: Arc<Facts>,
    /// Whether the server knows only the statements' older names.
    old_names: bool,
}

impl Probe {
    pub async fn connect(cluster: &Cluster, server: usize) -> Result<Self, LinkError> {
        let setup = cluster.setup();
        let address = setup.address(server).ok_or_else(|| LinkError::passing("it was removed"))?;
        Self::open(address, &setup.config.monitor, &setup.connector).await
    }

    pub async fn open(
        address: &str,
        account: &Account,
        connector: &Connector,
    ) -> Result<Self, LinkError> {
        let dial = Dial::own(address, account, connector);
        LinkError::within(CONNECT_PATIENCE, async {
            let mut link = Link::open(&dial).await?;
            link.rows(SET_UP).await?;
            let facts = Arc::new(Facts::load(&mut link).await?);
            Ok(Self { link, facts, old_names: false })
        })
        .await
    }

    /// Connects to the very server that the monitor has as the primary.
    pub async fn connect_to_primary(cluster: &Cluster) -> Result<Self, LinkError> {
        let probe = Self::connect(cluster, PRIMARY).await?;
        let is_known = |known: Arc<Facts>| known.identity().eq(probe.facts.identity());
        if cluster.servers[PRIMARY].facts().is_some_and(is_known) {
            return Ok(probe);
        }
        let message = "the primary's address leads to another server than the monitor's";
        Err(LinkError::Unusable(message.into()))
    }

    /// Returns whether they have changed.
    pub async fn reload_facts(&mut self) -> Result<bool, LinkError> {
        let facts = LinkError::within(PATIENCE, self.facts.reload(&mut self.link)).await?;
        let changed = facts != *self.facts;
        if changed {
            self.facts = Arc::new(facts);
        }
        Ok(changed)
    }

    pub async fn rows(&mut self, sql: &str) -> Result<Rows, LinkError> {
        LinkError::within(PATIENCE, self.link.rows(sql)).await
    }

    /// For a query that reads a table or the catalog.
    pub async fn patient_rows(&mut self, sql: &str) -> Result<Rows, LinkError> {
        Ok(self.patient_query(sql).await?.0)
    }

    pub async fn patient_query(&mut self, sql: &str) -> Result<(Rows, Outcome), LinkError> {
        LinkError::within(LONG_PATIENCE, self.link.query(sql)).await
    }

    /// For a query that reads much of a table.
    pub async fn raw_rows(&mut self, sql: &str) -> Result<RawRows, LinkError> {
        LinkError::within(LONG_PATIENCE, self.link.raw_rows(sql)).await
    }

    pub async fn load_catalog(&mut self) -> Result<Catalog, LinkError> {
        Definitions::load(self).await?.catalog(self.facts.dialect).await
    }

    async fn log_status(&mut self) -> Result<Rows, LinkError> {
        self.show("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS").await
    }

    pub async fn log_end(&mut self) -> Result<Result<FilePosition, &'static str>, LinkError> {
        Ok(replication::log_end(&self.log_status().await?))
    }

    pub async fn primary_position(&mut self) -> Result<Result<Position, Unfit>, LinkError> {
        let (status, gtids) = if self.facts.dialect.mariadb {
            // Strict reads are waiting for this.
            let both = self.link.rows_of_both(["SHOW MASTER STATUS", "SELECT @@gtid_binlog_pos"]);
            let [status, gtids] = LinkError::within(PATIENCE, both).await?;
            (status, gtids.text(0, 0).and_then(Gtids::parse_domains))
        } else {
            let status = self.log_status().await?;
            let has_gtids = self.facts.global("gtid_mode") == "ON";
            let gtids = status.field(&["Executed_Gtid_Set"]).filter(|_| has_gtids);
            let gtids = gtids.and_then(Gtids::parse_set);
            (status, gtids)
        };
        Ok(replication::primary_position(&status, gtids.unwrap_or_default()))
    }

    pub async fn is_writable(&mut self) -> Result<bool, LinkError> {
        // Newer versions of MariaDB have several names for on.
        Ok(matches!(self.rows("SELECT @@read_only").await?.text(0, 0), Some("0" | "OFF")))
    }

    /// What a server that no longer replicates has applied.
    pub(super) async fn applied_gtids(&mut self) -> Result<Gtids, LinkError> {
        let gtids = if self.facts.dialect.mariadb {
            self.rows("SELECT @@gtid_slave_pos").await?.text(0, 0).and_then(Gtids::parse_domains)
        } else {
            self.rows("SELECT @@global.gtid_executed").await?.text(0, 0).and_then(Gtids::parse_set)
        };
        Ok(gtids.unwrap_or_default())
    }

    /// `None` if the server does not give every transaction a GTID.
    pub async fn read_history(&mut self) -> Result<Option<History>, LinkError> {
        let is_mariadb = self.facts.dialect.mariadb;
        // In this order, since a transaction moves from the first to the second.
        let names = match is_mariadb {
            true => ["gtid_binlog_state", "gtid_slave_pos"],
            false if self.facts.global("gtid_mode") == "ON" => ["gtid_owned", "gtid_executed"],
            false => return Ok(None),
        };
        let [first, second] = names.map(|name| format!("SELECT @@global.{name}"));
        let values = LinkError::within(PATIENCE, self.link.rows_of_both([&first, &second])).await?;
        Ok(History::from_globals(is_mariadb, |name| {
            match names.iter().position(|selected| *selected == name) {
                Some(index) => values[index].text(0, 0).unwrap_or_default(),
                None => self.facts.global(name),
            }
        }))
    }

    /// The end of the binary log, even if that is filtered. `None` if there is none, or no grant.
    pub(super) async fn read_binlog_end(&mut self) -> Result<Option<FilePosition>, LinkError> {
        let status = ignore_refusal(self.log_status().await)?;
        Ok(status.and_then(|status| FilePosition::parse(status.text(0, 0)?, status.text(0, 1)?)))
    }

    /// The size of each binary log file but the current one.
    pub async fn list_closed_binlogs(&mut self) -> Result<Vec<FilePosition>, LinkError> {
        let listing = LinkError::within(BINLOG_LIST_TIMEOUT, self.link.rows("SHOW BINARY LOGS"));
        let files = ignore_refusal(listing.await)?.unwrap_or_default();
        let parse = |row| FilePosition::parse(files.text(row, 0)?, files.text(row, 1)?);
        // A file that was removed by hand is listed as empty.
        let closed = (0..files.rows.len().saturating_sub(1)).filter_map(parse);
        Ok(closed.filter(|file| file.offset > 0).collect())
    }

    pub async fn replica_status(&mut self) -> Result<Rows, LinkError> {
        if self.facts.dialect.mariadb {
            // The plain form hides named connections to other sources.
            self.rows("SHOW ALL SLAVES STATUS").await
        } else {
            self.show("SHOW REPLICA STATUS", "SHOW SLAVE STATUS").await
        }
    }

    async fn show(&mut self, new: &str, old: &str) -> Result<Rows, LinkError> {
        if !self.old_names {
            match self.rows(new).await {
                Err(LinkError::Server(error)) if error.code == code::SYNTAX => {
                    self.old_names = true
                }
                answer => return answer,
            }
        }
        self.rows(old).await
    }
}

/// `None` if the server refused the statement, as it does without a grant.
pub(super) fn ignore_refusal(response: Result<Rows, LinkError>) -> Result<Option<Rows>, LinkError> {
    match response {
        Err(LinkError::Server(error)) if !error.is_outage() => Ok(None),
        response => response.map(Some),
    }
}
