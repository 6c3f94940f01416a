//! A server's identity, limits and global settings.

mod change_detector;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use change_detector::ChangeDetector;

use crate::net::{Link, LinkError};
use crate::sql::variables::{VariableClass, classify_variable};
use crate::sql::{Dialect, variables};
use crate::wire::Rows;
use crate::wire::handshake::Greeting;

/// Together these tell one server process from another, even a clone.
const IDENTITY: [&str; 3] = ["server_id", "hostname", "port"];
/// Variables that Sluice uses itself. They are kept even if they are classified as server-local.
const OTHERS: &[&str] = &[
    "binlog_format",
    "gtid_mode",
    "log_slave_updates",
    "max_connections",
    "max_prepared_stmt_count",
    "replicate_events_marked_for_skip",
    "server_uuid",
    "wsrep_on",
];
const COLLATIONS: &str = "SELECT id, IF(is_default = 'Yes', character_set_name, \
    CONCAT(character_set_name, ' COLLATE ', collation_name)) FROM information_schema.collations";

#[derive(Debug, Clone, PartialEq)]
pub struct Facts {
    /// With the connection id and the nonce blanked.
    pub greeting: Greeting,
    pub dialect: Dialect,
    /// For each movable variable, whether this server has it.
    pub has_variable: Vec<bool>,
    /// By id, what `SET NAMES` takes for each collation: `charset`, or `charset COLLATE name`.
    pub collations: Arc<BTreeMap<u16, String>>,
    pub max_allowed_packet: usize,
    pub max_connections: usize,
    pub max_prepared_statements: usize,
    globals: BTreeMap<String, String>,
}

impl Facts {
    pub(super) async fn load(link: &mut Link) -> Result<Self, LinkError> {
        let session = link.rows("SHOW SESSION VARIABLES").await?;
        let names: BTreeSet<_> = pairs(&session).map(|(name, _)| name).collect();
        let collations = link.rows(COLLATIONS).await?;
        let collations = pairs(&collations).filter_map(|(id, both)| Some((id.parse().ok()?, both)));
        let greeting = Greeting { connection_id: 0, nonce: [0; 20], ..link.greeting.clone() };
        let facts = Self {
            dialect: Dialect::from_version(&greeting.version),
            greeting,
            has_variable: variables::movable().map(|name| names.contains(name)).collect(),
            collations: Arc::new(collations.collect()),
            max_allowed_packet: 0,
            max_connections: 0,
            max_prepared_statements: 0,
            globals: BTreeMap::new(),
        };
        facts.reload(link).await
    }

    /// Reads again what can change while the server runs.
    pub(super) async fn reload(&self, link: &mut Link) -> Result<Self, LinkError> {
        let rows = link.rows("SHOW GLOBAL VARIABLES").await?;
        let is_needed = |name: &str| {
            classify_variable(name) != VariableClass::ServerLocal
                || IDENTITY.iter().chain(OTHERS).any(|&needed| needed == name)
        };
        let globals: BTreeMap<_, _> = pairs(&rows).filter(|(name, _)| is_needed(name)).collect();
        let number = |name: &str| {
            (globals.get(name).and_then(|value| value.parse().ok()))
                .ok_or_else(|| LinkError::Unusable(format!("the server does not report {name}")))
        };
        Ok(Self {
            max_allowed_packet: number("max_allowed_packet")?,
            max_connections: number("max_connections")?,
            max_prepared_statements: number("max_prepared_stmt_count")?,
            globals,
            // A server can enable TLS while it runs, and `link` may be a newer connection.
            greeting: Greeting {
                capabilities: link.greeting.capabilities,
                ..self.greeting.clone()
            },
            ..self.clone()
        })
    }

    /// Empty if the server has no such variable.
    pub fn global(&self, name: &str) -> &str {
        self.globals.get(name).map_or("", String::as_str)
    }

    /// All global variables but the server-local ones that Sluice does not use.
    pub(super) fn globals(&self) -> &BTreeMap<String, String> {
        &self.globals
    }

    /// Whether a session begins here as it does on `other`, and hears the same about the server.
    pub fn starts_sessions_like(&self, other: &Self) -> bool {
        let mut names = variables::MATCHED.iter().chain(variables::STEADY);
        names.all(|name| self.global(name) == other.global(name))
    }

    /// The variables that identify a server, with this one's values.
    pub fn identity(&self) -> impl Iterator<Item = (&'static str, &str)> {
        IDENTITY.into_iter().map(|name| (name, self.global(name)))
    }
}

/// The names and values of a `SHOW VARIABLES` or `SHOW STATUS`.
pub fn pairs(rows: &Rows) -> impl Iterator<Item = (String, String)> {
    let text = |row, column| rows.text(row, column).unwrap_or_default().to_owned();
    (0..rows.rows.len()).map(move |row| (text(row, 0), text(row, 1)))
}
