//! Whether a replica has transactions that the primary lacks.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::history::{GtidSet, History};
use super::observation::Observation;
use super::position::FilePosition;
use super::replication::{Receiver, Source};
use crate::route::Moment;

/// Binary log files for which a position is kept while the primary cannot be sampled.
const MAX_UNVERIFIED_POSITIONS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Divergence {
    #[error(
        "it has errant transactions, which the primary lacks ({0}); rebuild it, or set \
         allow_errant_transactions = true for it"
    )]
    Errant(GtidSet),
    #[error(
        "it has errant transactions: its binary log has writes that it did not replicate; rebuild it, \
         set allow_errant_transactions = true for it, or run `sluice resume` if its data is correct"
    )]
    LocalWrites,
    #[error(
        "it was ahead of the primary, which has lost commits or reset its binary log ({0}); \
         rebuild it, or run `sluice resume` if its data is correct"
    )]
    LostCommits(String),
    #[error(
        "it has transactions of a former primary that the promoted one lacks ({0}); rebuild it, or \
         run `sluice resume` if its data is correct"
    )]
    AheadOfPromoted(String),
}

/// What the primary had logged at one time.
#[derive(Debug, Clone)]
pub struct PrimaryLog {
    /// Before the first query.
    pub started: Moment,
    pub source: Source,
    pub history: Option<History>,
    pub end: FilePosition,
    /// The size of each file that was complete when the monitor last connected or saw a reset.
    pub closed_files: Rc<[FilePosition]>,
}

impl PrimaryLog {
    /// A crash truncates the last file and starts the next, so the end alone does not show it.
    fn lacks(&self, position: &FilePosition) -> bool {
        let is_truncated =
            |file: &FilePosition| file.name == position.name && file.offset < position.offset;
        *position > self.end || self.closed_files.iter().any(is_truncated)
    }
}

/// How far a replica had received a source's binary log.
#[derive(Debug, Clone)]
struct ReceivedPosition {
    source: Source,
    position: FilePosition,
    observed: Moment,
    /// The replica had lost its connection to the source, and has been observed ever since.
    is_final: bool,
}

/// The state of one replica. An observation is compared only with a later sample of the primary,
/// so a write between the two is never taken for divergence.
#[derive(Default)]
pub struct DivergenceTracker {
    latest: Option<Observation>,
    previous: Option<Observation>,
    /// The last position in each file, since the latest that was compared.
    positions: Vec<ReceivedPosition>,
    /// How far it had received the primary's log when that was last lost.
    outage_position: Option<ReceivedPosition>,
    /// Observations since the replica was last unreachable.
    observation_count: usize,
    is_verified: bool,
    /// Its channel was changed, and may still report one source's id with another's position.
    is_channel_changed: bool,
    errant: GtidSet,
    /// The part of `errant` that the operator has declared not to be lost commits.
    acknowledged: GtidSet,
    /// The origins of the servers that the primary has replaced.
    former_primaries: BTreeSet<String>,
    has_local_writes: bool,
    /// Persists after the primary's positions and GTIDs have passed the replica's again.
    lost_commits: Option<Divergence>,
    /// The replica was reset, and has not yet started to replicate.
    is_rebuilding: bool,
    /// Whether the applier was idle, at the same position, in `previous` and `latest`.
    was_idle: bool,
}

impl DivergenceTracker {
    pub fn get_divergence(&self, allows_errant: bool) -> Option<Divergence> {
        let unacknowledged = self.errant.subtract(&self.acknowledged);
        let ahead = (self.former_primaries.iter())
            .map(|origin| unacknowledged.filter_by_origin(origin))
            .find(|transactions| !transactions.is_empty());
        if self.lost_commits.is_some() {
            self.lost_commits.clone()
        } else if let Some(transactions) = ahead {
            Some(Divergence::AheadOfPromoted(transactions.to_string()))
        } else if allows_errant {
            None
        } else if !self.errant.is_empty() {
            Some(Divergence::Errant(self.errant.clone()))
        } else {
            self.has_local_writes.then_some(Divergence::LocalWrites)
        }
    }

    /// Whether the replica has been compared with the primary since it was last unreachable.
    pub fn is_verified(&self) -> bool {
        self.is_verified
    }

    /// Whether the next observation needs `binlog_end` although the replica has GTIDs.
    pub fn needs_binlog_end(&self) -> bool {
        self.lost_commits.is_some() || !self.errant.is_empty()
    }

    pub fn record_disconnect(&mut self) {
        (self.is_verified, self.observation_count) = (false, 0);
        self.positions.iter_mut().for_each(|received| received.is_final = false);
    }

    /// The primary has restarted or reset its binary log, so it may have less than it had.
    pub fn require_verification(&mut self) {
        self.is_verified = false;
    }

    /// `primary` is the latest sample, which is older than `observation`.
    pub fn observe(&mut self, mut observation: Observation, primary: Option<&PrimaryLog>) {
        self.is_rebuilding |= self.latest.as_ref().is_some_and(|last| is_reset(last, &observation));
        if self.is_rebuilding && observation.channels.iter().any(|channel| channel.is_running()) {
            let former_primaries = std::mem::take(&mut self.former_primaries);
            *self = Self { former_primaries, ..Self::default() };
        }
        self.observation_count += 1;
        self.record_position(&observation);
        if let Some(last) = self.latest.take() {
            let is_idle = is_idle_between(&last, &observation);
            let was_idle = std::mem::replace(&mut self.was_idle, is_idle);
            // Each `binlog_end` is read before its channels, so it takes three observations.
            self.has_local_writes |= observation.history.is_none()
                && (was_idle && is_idle || observation.logs_only_local_writes)
                && observation.has_logged_since(&last);
            let origin = observation.identity.source.get_origin();
            if let Some((history, earlier)) =
                observation.history.as_mut().zip(last.history.as_ref())
            {
                history.retain_applied(earlier);
                let transactions = history.get_transactions();
                let added = transactions.subtract(&earlier.get_transactions());
                if let Some(primary) = primary.and_then(|primary| primary.history.as_ref()) {
                    let local = added.filter_by_origin(origin);
                    self.errant.extend(&local.subtract(&primary.get_transactions()));
                }
                self.errant = self.errant.intersect(&transactions);
            }
            self.previous = Some(last);
        } else if let Some(history) = &observation.history {
            self.errant = self.errant.intersect(&history.get_transactions());
        }
        if let Some(saved) = &mut self.outage_position {
            saved.is_final &= !observation.channels.iter().any(|channel| {
                channel.receiver == Receiver::Connected && channel.source.is_same(&saved.source)
            });
        }
        self.latest = Some(observation);
    }

    fn record_position(&mut self, observation: &Observation) {
        let [channel] = &observation.channels[..] else { return };
        match self.latest.as_ref().map(|last| &last.channels[..]) {
            None => {}
            Some([before]) if before.has_same_source(channel) => {
                self.is_channel_changed &= before.receiver != Receiver::Connected;
            }
            Some(_) => self.is_channel_changed = true,
        }
        let Some(position) = channel.received.clone().filter(|_| !self.is_channel_changed) else {
            return;
        };
        let (source, observed) = (channel.source.clone(), observation.finished);
        let is_final = channel.receiver != Receiver::Connected;
        match self.positions.last_mut() {
            Some(known) if known.source == source && known.position.name == position.name => {
                known.is_final = is_final;
                if position > known.position {
                    (known.position, known.observed) = (position, observed);
                }
            }
            _ => {
                if self.positions.len() == MAX_UNVERIFIED_POSITIONS {
                    self.positions.remove(0);
                }
                self.positions.push(ReceivedPosition { source, position, observed, is_final });
            }
        }
    }

    /// Compares the observations from before `primary` was sampled with it.
    pub fn verify(&mut self, primary: &PrimaryLog) {
        let is_earlier = |received: &ReceivedPosition| received.observed < primary.started;
        let lost = self.positions.iter().find(|received| {
            is_earlier(received)
                && received.source.is_same(&primary.source)
                && primary.lacks(&received.position)
        });
        if let Some(ReceivedPosition { position, .. }) = lost {
            let detail = format!("the replica had received {}:{}", position.name, position.offset);
            self.lost_commits.get_or_insert(Divergence::LostCommits(detail));
        }
        // The last one stays, in case the primary loses commits while the replica is unreachable.
        let verified_count = self.positions.iter().take_while(|known| is_earlier(known)).count();
        self.positions.drain(..verified_count.min(self.positions.len().saturating_sub(1)));

        let mut observations =
            [&self.latest, &self.previous].into_iter().flatten().take(self.observation_count);
        let Some(observation) = observations.find(|known| known.finished < primary.started) else {
            return;
        };
        self.is_verified = true;
        let Some((history, primary_history)) =
            observation.history.as_ref().zip(primary.history.as_ref())
        else {
            self.errant = GtidSet::default();
            return;
        };
        let missing = history.find_missing_from(primary_history);
        // The primary will give these GTIDs to other transactions.
        let lost =
            missing.subtract(&self.acknowledged).filter_by_origin(primary.source.get_origin());
        if !lost.is_empty() {
            let detail = format!("the replica has {lost}");
            self.lost_commits.get_or_insert(Divergence::LostCommits(detail));
        }
        self.errant.extend(&missing);
        self.errant = self.errant.subtract(&primary_history.get_transactions());
        self.acknowledged = self.acknowledged.intersect(&self.errant);
    }

    /// The operator has declared the replica's data correct. Evidence that remains counts again.
    pub fn acknowledge(&mut self) {
        self.acknowledged = self.errant.clone();
        (self.lost_commits, self.has_local_writes) = (None, false);
        self.positions.clear();
        // These retain `gtid_slave_pos` entries, which may be from before a rebuild.
        (self.latest, self.previous, self.outage_position) = (None, None, None);
        self.was_idle = false;
    }

    /// Call while the primary, whose last sample is `log`, is lost.
    pub fn save_outage_position(&mut self, log: &PrimaryLog) {
        // The replica can reconnect to a restarted primary before the monitor does.
        let is_from_before_restart =
            |known: &&ReceivedPosition| known.is_final || known.position.name == log.end.name;
        if let Some(known) = self.find_position(&log.source).filter(is_from_before_restart) {
            let is_saved = self.outage_position.as_ref().is_some_and(|saved| {
                saved.is_final && saved.source == known.source && saved.position == known.position
            });
            if !is_saved {
                self.outage_position = Some(known.clone());
            }
        }
    }

    /// Replaces the positions in the log of `source` with the one saved during its outage. A restart
    /// begins a new file, so a later position need not mean more transactions.
    pub fn restore_outage_position(&mut self, source: &Source) {
        self.positions.retain(|known| !known.source.is_same(source));
        self.positions.splice(..0, self.outage_position.take());
    }

    /// The tracker of a primary that has become a replica, whose last sample was `log`.
    pub fn from_former_primary(log: &PrimaryLog) -> Self {
        let (source, position) = (log.source.clone(), log.end.clone());
        let end = ReceivedPosition { source, position, observed: log.started, is_final: false };
        Self { positions: vec![end], ..Self::default() }
    }

    /// How far the replica got in the log of `source`, if it then stopped receiving it.
    pub fn get_final_position(&self, source: &Source) -> Option<FilePosition> {
        self.find_position(source)
            .filter(|known| known.is_final)
            .map(|known| known.position.clone())
    }

    fn find_position(&self, source: &Source) -> Option<&ReceivedPosition> {
        self.positions.iter().rfind(|known| known.source.is_same(source))
    }

    /// Another server has replaced the primary `former`. Without GTIDs, `promoted_at` is how much of
    /// the former's log the new primary had received, if that is known.
    pub fn replace_primary(&mut self, former: &Source, promoted_at: Option<&FilePosition>) {
        if let Some(ReceivedPosition { position, .. }) = self.find_position(former)
            && promoted_at.is_some_and(|limit| position > limit)
        {
            let detail = format!("the replica had reached {}:{}", position.name, position.offset);
            self.lost_commits.get_or_insert(Divergence::AheadOfPromoted(detail));
        }
        self.former_primaries.insert(former.get_origin().into());
        self.outage_position = None;
        self.record_disconnect();
    }
}

/// Whether the replica's data directory was replaced, or its binary log reset.
fn is_reset(last: &Observation, observation: &Observation) -> bool {
    let ends = last.binlog_end.as_ref().zip(observation.binlog_end.as_ref());
    last.identity.source != observation.identity.source || ends.is_some_and(|(old, new)| new < old)
}

/// Whether the applier can have committed nothing between the channel readings of the two.
fn is_idle_between(last: &Observation, observation: &Observation) -> bool {
    last.channels.len() == observation.channels.len()
        && last.channels.iter().zip(&observation.channels).all(|(before, channel)| {
            let is_caught_up = before.applied.is_some() && before.applied == channel.received;
            let is_stopped = !before.is_applying && !channel.is_applying;
            before.applied == channel.applied && (is_caught_up || is_stopped)
        })
}
