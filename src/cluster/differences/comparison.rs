//! The comparison that the monitor and `sluice check` share. It does no I/O.

use super::Difference;
use super::clock::compare_clocks;
use super::difference::Scope;
use super::inspector::Snapshot;
use super::privileges::{Account, compare_definers, compare_users};
use super::time_zones::{compare_named_zones, compare_system_zones};
use super::variables::compare_variables;
use crate::config::{Config, ServerTlsMode};

pub struct ComparisonInput<'a> {
    pub primary: &'a Snapshot,
    pub replica: &'a Snapshot,
    pub config: &'a Config,
    /// The accounts that the primary's views run as.
    pub definers: &'a [Account],
    /// The result of the last comparison of these servers, if there was one.
    pub previous: Option<&'a [Difference]>,
}

pub fn compare_servers(input: &ComparisonInput<'_>) -> Vec<Difference> {
    let ComparisonInput { primary, replica, config, definers, previous } = *input;
    let (primary_privileges, replica_privileges) = (&primary.privileges, &replica.privileges);
    let user_names = config.users.iter().map(|user| user.name.as_str());
    let mut differences = compare_variables(primary.facts.globals(), replica.facts.globals());
    differences.extend(compare_clocks(&primary.clock, &replica.clock, previous));
    differences.extend(compare_system_zones(&primary.system_zone, &replica.system_zone));
    differences.extend(compare_named_zones(
        primary.named_zones.as_deref(),
        replica.named_zones.as_deref(),
    ));
    differences.extend(compare_users(primary_privileges, replica_privileges, user_names));
    differences.extend(compare_definers(primary_privileges, replica_privileges, definers));
    if config.server_tls.mode != ServerTlsMode::Off
        && primary.facts.greeting.offers_tls()
        && !replica.facts.greeting.offers_tls()
    {
        let description = "it offers no TLS and the primary does".to_owned();
        differences.push(Difference::new("TLS", description, Scope::EncryptedSessions));
    }
    differences
}
