//! One difference between a replica and the primary, and the reads that it affects.

use std::collections::BTreeSet;
use std::fmt;

use crate::output::list;
use crate::sql::{Catalog, Sensitivity, Table};

/// How many items a description names.
const MAX_EXAMPLES: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// Identifies it among a replica's differences: a variable's name, `clock`, `grants of app`.
    pub subject: String,
    /// A clause about the replica, with the values on both servers.
    pub description: String,
    pub scope: Scope,
    pub evidence: Evidence,
}

/// Reads are excluded in each case, but only a confirmed difference is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    Confirmed,
    /// It is in replicated tables, so the replica may only be lagging.
    MayBeLag,
    /// The measurement is missing or too imprecise.
    Inconclusive,
}

/// The reads that a replica must not get.
#[derive(Debug, Clone, PartialEq)]
pub enum Scope {
    /// The affected reads fail on the replica, and then run on the primary.
    NoReads,
    Sensitive(Sensitivity),
    /// Reads by clients that use TLS.
    EncryptedSessions,
    /// Reads of views.
    Views,
    /// Reads that may use the time zone `SYSTEM`.
    SystemTimeZone,
    /// Reads that may use one of these time zones, in lower case. `None` means any named zone.
    NamedTimeZones(Option<BTreeSet<String>>),
    /// Reads by `user` of a table whose schema starts with one of `schema_prefixes`.
    User {
        user: String,
        schema_prefixes: BTreeSet<String>,
    },
}

/// The properties of a read that decide whether a difference affects it.
pub struct ReadProfile<'a> {
    pub sql: &'a [u8],
    pub sensitivity: Sensitivity,
    pub tables: &'a [Table],
    pub catalog: &'a Catalog,
    /// The session's `time_zone` now, and when the statement was prepared.
    pub time_zones: [&'a str; 2],
    /// Whether the client uses TLS.
    pub is_encrypted: bool,
}

impl ReadProfile<'_> {
    fn may_use_time_zone(&self, is_affected: impl Fn(&str) -> bool) -> bool {
        const VARIABLE: &[u8] = b"time_zone";
        self.time_zones.into_iter().any(is_affected)
            || self.sensitivity.intersects(Sensitivity::CONVERT_TZ)
            // A SET_VAR hint or a SET STATEMENT prefix can assign it.
            || self.sql.windows(VARIABLE.len()).any(|text| text.eq_ignore_ascii_case(VARIABLE))
    }
}

impl Difference {
    pub(super) fn new(subject: impl Into<String>, description: String, scope: Scope) -> Self {
        Self { subject: subject.into(), description, scope, evidence: Evidence::Confirmed }
    }

    pub(super) fn with_evidence(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    pub(super) fn can_affect_user(&self, name: &str) -> bool {
        match &self.scope {
            Scope::NoReads => false,
            Scope::User { user, .. } => user == name,
            _ => true,
        }
    }

    pub fn affects_read(&self, user_name: &str, read: &ReadProfile<'_>) -> bool {
        match &self.scope {
            Scope::NoReads => false,
            Scope::Sensitive(flags) => flags.intersects(read.sensitivity | Sensitivity::ANY_READ),
            Scope::EncryptedSessions => read.is_encrypted,
            Scope::Views => read.tables.iter().any(|table| read.catalog.is_view(table)),
            Scope::SystemTimeZone => read.may_use_time_zone(|zone| zone == "SYSTEM"),
            Scope::NamedTimeZones(zones) => read.may_use_time_zone(|zone| {
                zone != "SYSTEM"
                    && !zone.starts_with(['+', '-'])
                    && zones.as_ref().is_none_or(|zones| zones.contains(&zone.to_lowercase()))
            }),
            Scope::User { user, schema_prefixes } => {
                let is_affected = |table: &Table| {
                    schema_prefixes.iter().any(|prefix| table.schema.starts_with(prefix))
                };
                user == user_name && read.tables.iter().any(is_affected)
            }
        }
    }

    /// A clause that says which reads the replica does not get.
    pub fn describe_effect(&self) -> String {
        let reads = match &self.scope {
            Scope::NoReads => return "reads that it denies run again on the primary".into(),
            Scope::Sensitive(Sensitivity::CLOCK) => "reads that use the current time",
            Scope::Sensitive(Sensitivity::FULL_TEXT) => "full-text searches",
            Scope::Sensitive(Sensitivity::REGEXP) => "reads that use regular expressions",
            Scope::Sensitive(Sensitivity::PACKET_LIMIT) => "reads that can compute a long value",
            Scope::Sensitive(_) => "reads",
            Scope::EncryptedSessions => "reads from clients that use TLS",
            Scope::Views => "reads of views",
            Scope::SystemTimeZone => {
                "reads that call CONVERT_TZ or come from a session whose time_zone is SYSTEM"
            }
            Scope::NamedTimeZones(_) => {
                "reads that call CONVERT_TZ or come from a session with such a time_zone"
            }
            Scope::User { user, schema_prefixes } if schema_prefixes.contains("") => {
                &format!("reads by {user}")
            }
            Scope::User { user, .. } => &format!("reads by {user} in the schemas concerned"),
        };
        format!("it gets no {reads}")
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, so {}", self.description, self.describe_effect())
    }
}

/// Lists the first few of `items`, and counts the others.
pub(super) fn list_examples(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let mut examples: Vec<_> =
        items.by_ref().take(MAX_EXAMPLES).map(|item| item.to_string()).collect();
    examples.extend(Some(items.count()).filter(|&count| count > 0).map(|n| format!("{n} more")));
    list(examples, "and")
}
