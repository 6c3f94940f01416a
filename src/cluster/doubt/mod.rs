//! Whether a primary that answers is the only server that could be the primary.
//!
//! A replica is *attached* while it replicates from the primary, directly or through other replicas,
//! and is a *candidate* while it is writable and not attached.

mod cause;
mod evidence;
mod graph;

use std::collections::VecDeque;
use std::time::Duration;

pub use self::cause::{Doubt, DoubtCause};
use super::history::GtidSet;
use super::observation::Observation;
use super::succession::LEASE;
use crate::config::Config;
use crate::route::Moment;

/// A primary that is not observed for this long has been away: a promotion fits in the gap.
const MAX_OBSERVATION_GAP: Duration = LEASE.saturating_mul(2);
/// How many recent observations of the primary give their usual duration.
const DURATION_SAMPLE_COUNT: usize = 8;
/// How long a primary that is new, or was away, waits for replicas that do not answer.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(1);
/// The same, while no replica is seen to follow it. Statements wait for twice as long.
const UNCORROBORATED_DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Assessment {
    /// Nothing speaks against the primary.
    Undisputed,
    /// The primary must not be used until the next observations are in.
    Pending,
    InDoubt(Doubt),
    /// The primary is a writable replica of this one, and has nothing that it lacks.
    Follow(usize),
}

/// How the primary's address or server was replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replacement {
    Promotion,
    /// The operator changed `[primary]`.
    Reload,
    /// The address leads to another server.
    Redirect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PrimaryState {
    Unobserved,
    /// Without a gap, from `since` until the latest observation.
    Writable {
        since: Moment,
    },
    /// It answers, but not the monitor's queries.
    Refusing,
    /// Read-only or unreachable. The promotion rules apply.
    Unavailable,
}

/// When a replica became a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Onset {
    /// While the primary stayed writable: a stray server.
    Witnessed,
    /// While the primary was away, or before it was first used.
    PrimaryAway,
    /// While the replica was unreachable, detached or not in the config.
    Unknown,
}

#[derive(Debug, Clone, Copy)]
struct Candidate {
    since: Moment,
    onset: Onset,
    /// `read_only` was turned off. Stopping an always-writable replica promotes nothing.
    was_unlocked: bool,
    /// It returned read-only from an outage, as a promoted server does after a restart.
    is_restarted: bool,
}

/// What the replacement of the primary has established about a server that is not attached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Precedence {
    #[default]
    Unknown,
    /// It was the primary, and was still in use when it was replaced.
    LiveFormerPrimary,
    /// The current primary was chosen over it.
    Superseded,
}

#[derive(Default)]
struct ReplicaState {
    address: String,
    allows_errant: bool,
    /// Kept while the replica is unreachable.
    latest: Option<Observation>,
    failing_since: Option<Moment>,
    was_read_only: bool,
    /// Whether any observation under the current primary showed it read-only.
    was_ever_read_only: bool,
    /// Its data directory or its history was replaced after it was last seen attached.
    is_rebuilt: bool,
    /// `read_only` was turned off while the primary was away. Once it is written too, that is a
    /// promotion even if its channel was left running.
    was_unlocked_in_outage: bool,
    /// When it was last seen attached. `baseline` is what it had then.
    attached_at: Moment,
    baseline: GtidSet,
    /// When a superseded server's `baseline` was taken.
    baseline_at: Moment,
    /// Without GTIDs, whether its binary log has grown while it replicated nothing.
    has_logged: bool,
    /// Whether it has replicated directly from the current primary.
    has_followed: bool,
    candidate: Option<Candidate>,
    precedence: Precedence,
}

/// The wait for an observation of every replica, before a new or returning primary is used.
#[derive(Debug, Clone, Copy)]
struct Discovery {
    /// Only later observations of the replicas count.
    started: Moment,
    /// Earlier than `started` if a slow primary restarted a discovery that was running.
    timeout_started: Moment,
    /// A replica that has been unreachable since before this is not waited for.
    primary_last_seen: Moment,
}

pub struct DoubtDetector {
    primary_address: String,
    primary: Option<Observation>,
    state: PrimaryState,
    /// When the primary was last seen writable, or refusing.
    checked_at: Moment,
    /// The durations of the primary's most recent observations.
    observation_durations: VecDeque<Duration>,
    replicas: Vec<ReplicaState>,
    discovery: Option<Discovery>,
    /// How the current primary replaced another. `None` at start-up.
    replacement: Option<Replacement>,
    /// Whether statements may have been sent to the current primary.
    was_undisputed: bool,
    /// When the current doubt was found.
    doubted_since: Option<Moment>,
    successor: Option<(usize, Moment)>,
}

impl DoubtDetector {
    pub fn new(config: &Config) -> Self {
        let mut detector = Self::without_replicas(&config.primary);
        detector.set_replicas(config);
        detector
    }

    fn without_replicas(primary_address: &str) -> Self {
        Self {
            primary_address: primary_address.into(),
            primary: None,
            state: PrimaryState::Unobserved,
            checked_at: Moment::NEVER,
            observation_durations: VecDeque::new(),
            replicas: Vec::new(),
            discovery: None,
            replacement: None,
            was_undisputed: false,
            doubted_since: None,
            successor: None,
        }
    }

    /// After a reload. What is known of an address stays with it.
    pub fn set_replicas(&mut self, config: &Config) {
        let mut known = std::mem::take(&mut self.replicas);
        for replica in &config.replicas {
            let (address, allows_errant) = (&*replica.address, replica.allow_errant_transactions);
            let index = known.iter().position(|replica| replica.address == address);
            let state = index.map(|index| known.swap_remove(index)).unwrap_or_default();
            self.replicas.push(ReplicaState { address: address.into(), allows_errant, ..state });
        }
        self.successor = None;
    }

    /// Call [`Self::set_replicas`] next.
    pub fn replace_primary(&mut self, address: &str, replacement: Replacement, now: Moment) {
        let is_live = replacement != Replacement::Promotion
            && matches!(self.state, PrimaryState::Writable { .. })
            && self.doubted_since.is_none();
        let former = if is_live { Precedence::LiveFormerPrimary } else { Precedence::Superseded };
        let mut replicas = Vec::new();
        for replica in std::mem::take(&mut self.replicas) {
            let is_former = self.is_primary(&replica);
            let is_detached =
                replica.candidate.is_some() || replica.precedence == Precedence::Superseded;
            // A redirect chooses no server: it can be the old primary with another host name.
            let is_decided = replacement != Replacement::Redirect || self.is_ruled_out(&replica);
            let precedence = match is_former {
                true => former,
                false if is_detached && is_decided => Precedence::Superseded,
                false => Precedence::Unknown,
            };
            let keeps_evidence = !is_former && !is_decided;
            replicas.push(ReplicaState {
                address: replica.address,
                latest: replica.latest.filter(|_| !is_former),
                failing_since: replica.failing_since,
                baseline: replica.baseline,
                candidate: replica.candidate.filter(|_| keeps_evidence),
                was_unlocked_in_outage: replica.was_unlocked_in_outage && keeps_evidence,
                has_logged: replica.has_logged && keeps_evidence,
                precedence,
                ..Default::default()
            });
        }
        let address_before = std::mem::take(&mut self.primary_address);
        replicas.push(ReplicaState {
            address: address_before,
            precedence: former,
            ..Default::default()
        });
        *self = Self {
            replicas,
            replacement: Some(replacement),
            checked_at: now,
            ..Self::without_replicas(address)
        };
    }

    /// Returns whether every replica should be polled at once.
    pub fn observe_primary(&mut self, observation: Observation) -> bool {
        let (started, finished) = (observation.started, observation.finished);
        let is_writable = observation.is_writable;
        let is_promoted =
            self.primary.is_none() && self.replacement == Some(Replacement::Promotion);
        self.primary = Some(observation);
        if !is_writable {
            self.interrupt(PrimaryState::Unavailable);
            return false;
        }
        // The interval since `checked_at` includes this observation and the previous one.
        let usual_duration = self.record_observation_duration(finished.since(started));
        let gap = finished.since(self.checked_at).saturating_sub(2 * usual_duration);
        let was_writable = matches!(self.state, PrimaryState::Writable { .. });
        let is_continuous = was_writable && gap <= MAX_OBSERVATION_GAP;
        if !is_continuous {
            self.interrupt(PrimaryState::Writable { since: finished });
            if !is_promoted {
                let primary_last_seen =
                    self.discovery.map_or(self.checked_at, |earlier| earlier.primary_last_seen);
                let timeout_started = (self.discovery)
                    .filter(|_| was_writable && gap < UNCORROBORATED_DISCOVERY_TIMEOUT)
                    .map_or(finished, |earlier| earlier.timeout_started);
                self.discovery =
                    Some(Discovery { started: finished, timeout_started, primary_last_seen });
            }
        }
        self.checked_at = started;
        self.update_superseded_baselines();
        !is_continuous
    }

    /// Returns the shortest recent duration, which a stall does not increase.
    fn record_observation_duration(&mut self, duration: Duration) -> Duration {
        self.observation_durations.push_front(duration);
        self.observation_durations.truncate(DURATION_SAMPLE_COUNT);
        self.observation_durations.iter().copied().fold(duration, Duration::min)
    }

    pub fn record_primary_unreachable(&mut self) {
        self.interrupt(PrimaryState::Unavailable);
    }

    /// The primary accepts connections again, and its role is not known yet.
    pub fn record_primary_reconnect(&mut self) {
        self.interrupt(PrimaryState::Unobserved);
    }

    pub fn record_primary_refusal(&mut self, now: Moment) {
        self.interrupt(PrimaryState::Refusing);
        self.checked_at = now;
    }

    /// Ends the period in which the primary was seen writable.
    fn interrupt(&mut self, state: PrimaryState) {
        if matches!(std::mem::replace(&mut self.state, state), PrimaryState::Writable { .. }) {
            let candidates = self.replicas.iter_mut().filter_map(|state| state.candidate.as_mut());
            for candidate in candidates.filter(|candidate| candidate.since >= self.checked_at) {
                candidate.onset = Onset::PrimaryAway;
            }
        }
    }

    /// Writes to a superseded server make it the primary only if the primary was away meanwhile.
    fn update_superseded_baselines(&mut self) {
        for index in 0..self.replicas.len() {
            let replica = &self.replicas[index];
            if replica.precedence == Precedence::Superseded
                && let Some(latest) = &replica.latest
                && latest.finished < self.checked_at
                && self.is_in_writable_period(latest.started)
                && !self.was_written_while_primary_away(replica)
            {
                let transactions = latest.history.as_ref().map(|known| known.get_transactions());
                let (baseline_at, replica) = (latest.started, &mut self.replicas[index]);
                replica.baseline = transactions.unwrap_or_default();
                (replica.baseline_at, replica.has_logged) = (baseline_at, false);
            }
        }
    }

    pub fn observe_replica(&mut self, index: usize, observation: Observation) {
        let replica = &mut self.replicas[index];
        let was_failing = replica.failing_since.take().is_some();
        if let Some(last) = &replica.latest {
            let is_idle = |known: &Observation| known.channels.iter().all(|c| !c.is_applying);
            replica.has_logged |=
                is_idle(last) && is_idle(&observation) && observation.has_logged_since(last);
            replica.was_read_only = !last.is_writable;
            replica.is_rebuilt |= last.identity.source.uuid != observation.identity.source.uuid;
        }
        replica.is_rebuilt |= replica.is_baseline_missing_from(&observation);
        replica.was_ever_read_only |= !observation.is_writable;
        replica.was_unlocked_in_outage = observation.is_writable
            && (replica.was_unlocked_in_outage
                || replica.was_read_only && self.state == PrimaryState::Unavailable);
        if !observation.is_writable {
            replica.demote();
            if let Some(candidate) = &mut replica.candidate {
                candidate.is_restarted |= was_failing;
            }
        }
        replica.latest = Some(observation);
    }

    pub fn record_replica_failure(&mut self, index: usize, now: Moment) {
        let replica = &mut self.replicas[index];
        replica.failing_since.get_or_insert(now);
        if replica.candidate.is_none() {
            replica.demote();
        }
    }

    /// Whether the primary is not used until this replica is observed again.
    pub fn is_waiting_for(&self, index: usize) -> bool {
        let (Some(discovery), replica) = (self.discovery, &self.replicas[index]) else {
            return false;
        };
        let was_unreachable = (replica.failing_since)
            .is_some_and(|since| since + MAX_OBSERVATION_GAP < discovery.primary_last_seen);
        replica.precedence != Precedence::Superseded
            && !was_unreachable
            && replica.latest.as_ref().is_none_or(|latest| latest.started < discovery.started)
    }

    pub fn assess(&mut self, now: Moment) -> Assessment {
        if self.primary.is_some() {
            (0..self.replicas.len()).for_each(|index| self.classify(index));
        }
        if self.discovery.is_some_and(|discovery| self.is_discovery_over(discovery, now)) {
            self.discovery = None;
        }
        // While the primary takes no writes, a detached replica is part of a normal switchover.
        let is_published = self.doubted_since.is_some_and(|since| since < self.checked_at);
        let doubt = match self.state {
            PrimaryState::Writable { .. } | PrimaryState::Refusing => self.find_doubt(),
            _ => self.find_doubt().filter(|_| is_published),
        };
        self.doubted_since = doubt.map(|_| self.doubted_since.unwrap_or(now));
        self.successor = doubt.and_then(|_| self.find_successor()).map(|index| {
            self.successor.filter(|(known, _)| *known == index).unwrap_or((index, now))
        });
        match (doubt, self.successor, self.state) {
            (_, Some((index, since)), _) if now.since(since) >= LEASE => Assessment::Follow(index),
            // The primary's last observation may be from before a switchover began.
            (Some(doubt), None, _) if is_published => Assessment::InDoubt(doubt),
            (Some(_), ..) | (.., PrimaryState::Unobserved) => Assessment::Pending,
            (.., PrimaryState::Writable { .. }) if self.discovery.is_some() => Assessment::Pending,
            (None, _, state) => {
                self.was_undisputed |= state != PrimaryState::Unavailable;
                Assessment::Undisputed
            }
        }
    }

    /// Assesses one observation of each server, as at start-up. `None` is a replica that is down.
    pub fn assess_once(
        mut self,
        primary: Observation,
        replicas: impl Iterator<Item = Option<Observation>>,
    ) -> Option<Doubt> {
        self.observe_primary(primary);
        for (index, observation) in replicas.enumerate() {
            self.replicas[index].latest = observation;
        }
        (0..self.replicas.len()).for_each(|index| self.classify(index));
        self.discovery = None;
        self.find_doubt()
    }

    fn is_discovery_over(&self, discovery: Discovery, now: Moment) -> bool {
        let is_corroborated = self.replacement.is_some() && !self.was_undisputed
            || self.replicas.iter().any(|replica| replica.attached_at >= discovery.started);
        let timeout =
            if is_corroborated { DISCOVERY_TIMEOUT } else { UNCORROBORATED_DISCOVERY_TIMEOUT };
        now.since(discovery.timeout_started) >= timeout
            || !(0..self.replicas.len()).any(|index| self.is_waiting_for(index))
    }

    /// Updates whether a replica is attached or a candidate.
    fn classify(&mut self, index: usize) {
        let replica = &self.replicas[index];
        let Some(latest) = &replica.latest else { return };
        let (started, finished, is_writable) =
            (latest.started, latest.finished, latest.is_writable);
        let is_promoted = replica.was_unlocked_in_outage
            && !self.is_primary(replica)
            && self.has_local_transactions(replica) == Some(true);
        if self.is_attached(index) && !is_promoted {
            if replica.attached_at < started {
                let baseline = latest.history.as_ref().map(|history| history.get_transactions());
                let is_direct = self.follows_primary(replica);
                let is_primary_back = self.is_in_writable_period(started);
                let replica = &mut self.replicas[index];
                replica.was_unlocked_in_outage &= !is_primary_back;
                (replica.attached_at, replica.baseline) = (started, baseline.unwrap_or_default());
                (replica.has_logged, replica.precedence) = (false, Precedence::Unknown);
                replica.has_followed |= is_direct;
                replica.is_rebuilt = false;
            }
            self.replicas[index].candidate = None;
            return;
        }
        let onset = match self.state {
            _ if self.is_in_writable_period(replica.attached_at) => Onset::Witnessed,
            PrimaryState::Writable { .. } if self.discovery.is_none() => Onset::Unknown,
            _ => Onset::PrimaryAway,
        };
        let replica = &mut self.replicas[index];
        let was_unlocked = replica.was_read_only;
        match &mut replica.candidate {
            Some(candidate) if is_writable => candidate.is_restarted = false,
            Some(candidate) if candidate.is_restarted => {}
            candidate => {
                let new = Candidate { since: finished, onset, was_unlocked, is_restarted: false };
                *candidate = is_writable.then_some(new);
            }
        }
    }

    fn is_in_writable_period(&self, time: Moment) -> bool {
        matches!(self.state, PrimaryState::Writable { since } if since <= time)
    }
}

impl ReplicaState {
    fn is_baseline_missing_from(&self, observation: &Observation) -> bool {
        let Some(history) = &observation.history else { return false };
        let missing = self.baseline.subtract(&history.get_transactions());
        // A MySQL baseline includes `gtid_owned`, which STOP REPLICA can roll back.
        let is_mariadb = observation.identity.source.uuid.is_empty();
        !missing.is_empty() && (is_mariadb || missing == self.baseline)
    }

    /// A former primary that is read-only or down no longer competes with its replacement.
    fn demote(&mut self) {
        if self.precedence == Precedence::LiveFormerPrimary {
            self.precedence = Precedence::Superseded;
        }
    }
}
