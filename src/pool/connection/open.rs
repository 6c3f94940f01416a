//! Opening a connection, and learning the state that it begins in.

use std::sync::Arc;

use super::Connection;
use super::read_back::{select, split};
use crate::cluster::{Cluster, PRIMARY};
use crate::net::LinkError;
use crate::pool::quota::Slot;
use crate::pool::statements::Statements;
use crate::pool::{Mark, Quota, Settings, Variables, Want};
use crate::sql::variables;
use crate::wire::{Status, code};

impl Connection {
    /// Takes over `slot` if it succeeds.
    pub(in crate::pool) async fn open(
        cluster: &Arc<Cluster>,
        quota: &Arc<Quota>,
        want: Want<'_>,
        slot: &mut Slot,
    ) -> Result<Box<Self>, LinkError> {
        let Want { server, profile, collation, .. } = want;
        // In this order, so that a connection that counts as current has the current facts.
        let as_of = cluster.logins_as_of(server);
        let term = cluster.servers[server].term();
        let facts = cluster.servers[server].facts();
        let facts = facts.ok_or_else(|| LinkError::passing("it is not monitored"))?;
        // A server takes its default for an unknown one, but MariaDB's reset then picks any.
        let collation = if facts.collations.contains_key(&collation.into()) {
            collation
        } else {
            facts.greeting.collation
        };
        let mut link = profile.connect(&cluster.setup(), server, collation).await?;
        let opened = cluster.now();
        let is_read_only = server != PRIMARY && !want.stands_in;
        if is_read_only {
            // A write that was taken for a read then fails, and the replica does not diverge.
            link.rows("SET SESSION TRANSACTION READ ONLY").await?;
        }
        let identity: Vec<String> = facts.identity().map(|(name, _)| format!("@@{name}")).collect();
        let (values, first_status, password_expired) =
            match link.query(&select(identity.iter().map(String::as_str), Some(&facts))).await {
                Ok((result, outcome)) => {
                    let is_own = |(at, (_, value))| result.text(0, at) == Some(value);
                    if !facts.identity().enumerate().all(is_own) {
                        let why = "its address leads to another server than the monitor's";
                        return Err(LinkError::passing(why));
                    }
                    (split(result, identity.len(), &facts)?.1, outcome.status, false)
                }
                Err(LinkError::Server(error)) if error.code == code::MUST_CHANGE_PASSWORD => {
                    (variables::movable().map(|_| None).collect(), None, true)
                }
                Err(error) => return Err(error),
            };
        let defaults = Arc::new(Variables::new(facts.dialect, values));
        let mut variables = defaults.untouched();
        if want.stands_in {
            variables = variables.without_default_tuning();
        }
        Ok(Box::new(Self {
            first_status: first_status.unwrap_or(Status::SERVER_STATUS_AUTOCOMMIT),
            link,
            server,
            term,
            profile,
            settings: Settings { schema: None, variables: Arc::new(variables) },
            defaults,
            password_expired,
            // `init_connect` may have inserted a row.
            insert_id: facts.global("init_connect").is_empty().then_some(0),
            last_gtid: Some(Box::default()),
            is_reset: false,
            has_warnings: true,
            row_count_of: Mark::default(),
            found_rows_of: Mark::default(),
            in_flight: Vec::new(),
            spoiled: password_expired || want.stands_in,
            is_suspect: false,
            is_read_only,
            idle_since: opened,
            slot: slot.take(),
            statements: Statements::new(quota.clone()),
            facts,
            opened,
            as_of,
            cluster: cluster.clone(),
        }))
    }
}
