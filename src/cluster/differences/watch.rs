//! Compares one replica with the primary periodically, and publishes and logs the differences.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use super::difference::Scope;
use super::inspector::Snapshot;
use super::privileges::Account;
use super::{
    Comparison, ComparisonInput, Difference, Evidence, Inspector, Refresh, compare_servers,
};
use crate::cluster::monitor::Monitor;
use crate::cluster::{Cluster, Facts, PRIMARY, Probe, Setup};
use crate::net::LinkError;
use crate::route::Moment;
use crate::sql::Sensitivity;

const COMPARISON_INTERVAL: Duration = Duration::from_millis(500);
/// How often a replica without TLS is connected to again, in case TLS has been enabled.
const HANDSHAKE_INTERVAL: Duration = Duration::from_secs(5);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long comparisons may fail before that is reported, with and without a valid earlier result.
const FAILURE_TIMEOUT_WITH_RESULT: Duration = Duration::from_secs(10);
const FAILURE_TIMEOUT_WITHOUT_RESULT: Duration = Duration::from_secs(2);

/// The inspector of the primary.
#[derive(Default)]
pub struct SharedInspector {
    /// Taken out while it is in use, so that a cancelled or failed query closes the connection.
    inspector: Option<Inspector>,
    /// It outlives the connection, so that replicas can be compared while the primary is down.
    snapshot: Option<Snapshot>,
    definers: Arc<[Account]>,
    refreshed_at: Moment,
    primary_epoch: u32,
}

struct DifferenceWatch<'a> {
    cluster: &'a Cluster,
    server_index: usize,
    inspector: Option<Inspector>,
    /// The setup that the last comparison used.
    setup: Arc<Setup>,
    /// When each difference that may be lag was first seen, by description.
    unconfirmed: BTreeMap<String, Moment>,
    has_compared: bool,
    handshake_due: Moment,
}

impl Monitor {
    pub(in crate::cluster) async fn watch_differences(&self, server_index: usize) -> Infallible {
        let cluster = &*self.cluster;
        let mut watch = DifferenceWatch {
            cluster,
            server_index,
            inspector: None,
            setup: cluster.setup(),
            unconfirmed: BTreeMap::new(),
            has_compared: false,
            handshake_due: Moment::NEVER,
        };
        let (mut failing_since, mut retry_delay) = (None, MIN_RETRY_DELAY);
        loop {
            watch.wait_until_reachable().await;
            let started = cluster.now();
            let Err(error) = watch.compare(started).await else {
                (failing_since, retry_delay) = (None, MIN_RETRY_DELAY);
                watch.wait_until_due(started).await;
                continue;
            };
            debug!(replica = watch.setup.name(server_index), "a comparison failed: {error}");
            // The other watches report a server that is down.
            if [PRIMARY, server_index].iter().any(|&i| cluster.servers[i].lost_since().is_some()) {
                failing_since = None;
            } else {
                let since = *failing_since.get_or_insert(cluster.now());
                watch.report_failure(&error, cluster.now().since(since));
            }
            sleep(retry_delay).await;
            retry_delay = MAX_RETRY_DELAY.min(2 * retry_delay);
        }
    }
}

impl DifferenceWatch<'_> {
    fn has_valid_comparison(&self) -> bool {
        let compared_at = self.cluster.servers[self.server_index].differences.compared_at.get();
        self.cluster.is_current(self.server_index, compared_at)
    }

    /// Whether the replica has applied all that the primary had when a difference was first seen.
    fn can_confirm(&self) -> bool {
        let fresh_as_of = self.cluster.servers[self.server_index].fresh_as_of.get();
        self.unconfirmed.values().any(|&seen_at| fresh_as_of > seen_at)
    }

    async fn wait_until_reachable(&self) {
        let servers = &self.cluster.servers;
        let replica = &servers[self.server_index];
        while replica.lost_since().is_some()
            || replica.facts().and(servers[PRIMARY].facts()).is_none()
        {
            let _ = timeout(COMPARISON_INTERVAL, self.cluster.progress.notified()).await;
        }
    }

    async fn wait_until_due(&self, last_started: Moment) {
        let is_due = async {
            while self.has_valid_comparison()
                && !self.can_confirm()
                && Arc::ptr_eq(&self.setup, &self.cluster.setup())
            {
                self.cluster.progress.notified().await;
            }
        };
        let _ = timeout(COMPARISON_INTERVAL, is_due).await;
        sleep((last_started + MIN_RETRY_DELAY).since(self.cluster.now())).await;
    }

    async fn compare(&mut self, started: Moment) -> Result<(), LinkError> {
        let cluster = self.cluster;
        self.setup = cluster.setup();
        let server = &cluster.servers[self.server_index];
        let (applied_as_of, is_confirming) = (server.fresh_as_of.get(), self.can_confirm());
        let previous = server.differences.comparison.load_full();
        let has_unconfirmed_zones = previous.differences.iter().any(|difference| {
            difference.evidence == Evidence::MayBeLag
                && matches!(difference.scope, Scope::NamedTimeZones(_))
        });
        let refresh = Refresh {
            forces_privileges: is_confirming || !self.has_valid_comparison(),
            forces_zone_tables: is_confirming && has_unconfirmed_zones,
            defers_zone_tables: !self.has_valid_comparison(),
        };
        let inspector = self.inspector.take();
        let needs_handshake = started >= self.handshake_due
            && previous.differences.iter().any(|d| d.scope == Scope::EncryptedSessions);
        if needs_handshake {
            self.handshake_due = started + HANDSHAKE_INTERVAL;
        }
        let updating =
            update_inspector(cluster, self.server_index, inspector, refresh, needs_handshake);
        let updating = cancel_if_unreachable(cluster, self.server_index, updating);
        let (inspector, primary_result) =
            tokio::join!(updating, self.update_primary(refresh, started));
        let mut inspector = inspector?;
        let primary_data = match primary_result {
            Ok(()) => self.complete_primary(&inspector.snapshot).await,
            Err(error) => Err(error),
        };
        if let Ok((primary, _)) = &primary_data {
            let measuring = inspector.measure_modified_zones(primary);
            cancel_if_unreachable(cluster, self.server_index, measuring).await?;
        }
        let replica = &self.inspector.insert(inspector).snapshot;
        let (primary, definers) = primary_data?;
        let mut differences = compare_servers(&ComparisonInput {
            primary: &primary,
            replica,
            config: &self.setup.config,
            definers: &definers,
            previous: self.has_compared.then_some(&previous.differences),
        });
        let confirmable_before = if is_confirming { applied_as_of } else { Moment::NEVER };
        self.confirm_differences(&mut differences, &previous.differences, confirmable_before);
        self.publish(differences, started);
        self.has_compared = true;
        Ok(())
    }

    /// Refreshes the primary's snapshot, unless the watch of another replica has just done so.
    async fn update_primary(&self, refresh: Refresh, started: Moment) -> Result<(), LinkError> {
        let (cluster, primary) = (self.cluster, &self.cluster.servers[PRIMARY]);
        let shared = &mut *primary.differences.shared_inspector.lock().await;
        if shared.primary_epoch != primary.term() {
            *shared = SharedInspector { primary_epoch: primary.term(), ..Default::default() };
        }
        let is_valid = cluster.is_current(PRIMARY, shared.refreshed_at);
        let is_recent = started.since(shared.refreshed_at) < COMPARISON_INTERVAL;
        let is_complete = shared.snapshot.as_ref().is_some_and(|s| s.named_zones.is_some());
        if cluster.primary_is_lost()
            || is_valid
                && is_recent
                && !self.can_confirm()
                && (is_complete || refresh.defers_zone_tables)
        {
            return Ok(());
        }
        let refreshed_at = cluster.now();
        let refresh =
            Refresh { forces_privileges: refresh.forces_privileges || !is_valid, ..refresh };
        let offers_tls = |facts: &Facts| facts.greeting.offers_tls();
        let needs_handshake = primary.facts().as_deref().map(offers_tls)
            != shared.snapshot.as_ref().map(|snapshot| offers_tls(&snapshot.facts));
        let inspector = shared.inspector.take();
        let updating = update_inspector(cluster, PRIMARY, inspector, refresh, needs_handshake);
        let inspector = cancel_if_unreachable(cluster, PRIMARY, updating).await?;
        (shared.snapshot, shared.refreshed_at) = (Some(inspector.snapshot.clone()), refreshed_at);
        shared.inspector = Some(inspector);
        Ok(())
    }

    /// Returns the primary's snapshot and definers, with the parts that depend on `replica`.
    async fn complete_primary(
        &self,
        replica: &Snapshot,
    ) -> Result<(Snapshot, Arc<[Account]>), LinkError> {
        let cluster = self.cluster;
        let shared = &mut *cluster.servers[PRIMARY].differences.shared_inspector.lock().await;
        if let Some(mut inspector) = shared.inspector.take().filter(|_| !cluster.primary_is_lost())
        {
            let completing = async {
                inspector.measure_modified_zones(replica).await?;
                inspector.read_definers(replica).await
            };
            let definers = cancel_if_unreachable(cluster, PRIMARY, completing).await?;
            if !definers.is_empty() {
                shared.definers = definers;
            }
            shared.snapshot = Some(inspector.snapshot.clone());
            shared.inspector = Some(inspector);
        }
        let snapshot = shared.snapshot.clone();
        let snapshot = snapshot.ok_or_else(|| LinkError::passing("the primary is unreachable"))?;
        Ok((snapshot, shared.definers.clone()))
    }

    /// Confirms the differences in replicated tables that were first seen before
    /// `confirmable_before` or were already confirmed, and records when the others were seen.
    fn confirm_differences(
        &mut self,
        differences: &mut [Difference],
        previous: &[Difference],
        confirmable_before: Moment,
    ) {
        let earlier = std::mem::take(&mut self.unconfirmed);
        for difference in differences.iter_mut().filter(|d| d.evidence == Evidence::MayBeLag) {
            let seen_at =
                earlier.get(&difference.description).copied().unwrap_or(self.cluster.now());
            if seen_at < confirmable_before
                || previous.iter().any(|old| is_reported_as(old, difference))
            {
                difference.evidence = Evidence::Confirmed;
            } else {
                self.unconfirmed.insert(difference.description.clone(), seen_at);
            }
        }
    }

    fn report_failure(&mut self, error: &LinkError, failing_for: Duration) {
        let timeout = match self.has_valid_comparison() {
            true => FAILURE_TIMEOUT_WITH_RESULT,
            false => FAILURE_TIMEOUT_WITHOUT_RESULT,
        };
        if failing_for >= timeout {
            let description = format!("it cannot be compared with the primary ({error})");
            let scope = Scope::Sensitive(Sensitivity::ANY_READ);
            self.publish(vec![Difference::new("comparison", description, scope)], Moment::NEVER);
            self.has_compared = false;
        }
    }

    fn publish(&self, differences: Vec<Difference>, compared_at: Moment) {
        let server = &self.cluster.servers[self.server_index];
        let previous = &server.differences.comparison.load_full().differences;
        self.log_changes(previous, &differences);
        let has_ended = |old: &Difference| {
            !differences.iter().any(|new| new.subject == old.subject && new.scope == old.scope)
        };
        if previous.iter().any(|old| persists_in_connections(old) && has_ended(old)) {
            server.connected.raise(self.cluster.now());
        }
        let mut user_names = Vec::new();
        for user in &self.setup.config.users {
            if let Some(user_id) = self.setup.user_named(user.name.as_bytes()) {
                user_names.resize(user_names.len().max(user_id + 1), None);
                user_names[user_id] = Some(user.name.clone());
            }
        }
        server.differences.publish(Comparison { user_names, differences }, compared_at);
    }

    fn log_changes(&self, previous: &[Difference], current: &[Difference]) {
        let replica = self.setup.name(self.server_index);
        let is_confirmed = |difference: &&Difference| difference.evidence == Evidence::Confirmed;
        for new in current.iter().filter(is_confirmed) {
            if !previous.iter().any(|old| is_reported_as(old, new)) {
                warn!(replica, "the replica differs from the primary: {new}");
            }
        }
        for old in previous.iter().filter(is_confirmed) {
            if !current.iter().any(|new| new.subject == old.subject) {
                info!(
                    replica,
                    "the replica no longer differs from the primary in: {}", old.subject
                );
            }
        }
    }
}

/// Whether `old` was reported, and `new` needs no further report.
fn is_reported_as(old: &Difference, new: &Difference) -> bool {
    old.evidence == Evidence::Confirmed && old.subject == new.subject && old.scope == new.scope
}

/// Whether a connection can keep the difference after it has ended, because it copied a variable
/// or its privileges at login.
fn persists_in_connections(difference: &Difference) -> bool {
    match difference.scope {
        Scope::Sensitive(sensitivity) => sensitivity != Sensitivity::CLOCK,
        Scope::User { .. } => true,
        _ => false,
    }
}

/// Refreshes `inspector`, or connects a new one if it is missing or leads to another server.
async fn update_inspector(
    cluster: &Cluster,
    server_index: usize,
    inspector: Option<Inspector>,
    refresh: Refresh,
    needs_handshake: bool,
) -> Result<Inspector, LinkError> {
    let facts = cluster.servers[server_index].facts();
    let is_same_server = |inspector: &Inspector| {
        facts.as_ref().is_some_and(|facts| facts.identity().eq(inspector.snapshot.facts.identity()))
    };
    let Some(mut inspector) = inspector.filter(is_same_server) else {
        let inspector =
            Inspector::new(Probe::connect(cluster, server_index).await?, refresh).await?;
        let message = "its address leads to another server than the monitor's";
        return Some(inspector).filter(is_same_server).ok_or(LinkError::Unusable(message.into()));
    };
    if needs_handshake {
        inspector.replace_connection(Probe::connect(cluster, server_index).await?).await?;
    }
    inspector.refresh_snapshot(refresh).await.map(|()| inspector)
}

async fn cancel_if_unreachable<T>(
    cluster: &Cluster,
    server_index: usize,
    work: impl Future<Output = Result<T, LinkError>>,
) -> Result<T, LinkError> {
    let peer = (server_index, cluster.servers[server_index].term());
    cluster.unless_lost(peer, Duration::ZERO, work).await
}
