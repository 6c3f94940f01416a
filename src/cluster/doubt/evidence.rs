//! The rules that weigh what has been observed of each server.

use super::{Doubt, DoubtCause, DoubtDetector, Onset, Precedence, PrimaryState, ReplicaState};
use crate::cluster::replication::{Channel, Receiver};
use crate::route::Moment;

impl DoubtDetector {
    pub(super) fn find_doubt(&self) -> Option<Doubt> {
        self.primary.as_ref()?;
        let checks: [fn(&Self, usize) -> Option<DoubtCause>; 3] =
            [Self::check_primary_source, Self::check_candidate, Self::check_followers];
        checks.into_iter().find_map(|check| {
            (0..self.replicas.len()).find_map(|replica_index| {
                Some(Doubt { replica_index, cause: check(self, replica_index)? })
            })
        })
    }

    /// Doubt because the primary has a channel from this replica, whatever its threads do.
    fn check_primary_source(&self, index: usize) -> Option<DoubtCause> {
        let replica = &self.replicas[index];
        let channel = replica.find_channel_in(self.primary.as_ref()?)?;
        let is_harmless = match &replica.latest {
            _ if self.is_primary(replica) => true,
            // A promotion need not remove the channel from the former primary.
            latest if replica.precedence == Precedence::Superseded => {
                channel.receiver != Receiver::Connected
                    || latest.as_ref().is_none_or(|latest| !latest.is_writable)
            }
            None => self.is_waiting_for(index),
            // A cycle with a passive member, whose replication may be stopped for maintenance.
            Some(latest) if !latest.is_writable => {
                let (address, identity) = (&self.primary_address, self.get_primary_identity());
                self.is_attached(index)
                    || self.is_in_writable_period(replica.attached_at)
                    || latest.channels.iter().any(|channel| channel.has_source(address, identity))
            }
            // A channel that a promotion left behind, from a server that only replicates.
            Some(_) => {
                channel.is_stopped()
                    && self.is_attached(index)
                    && self.has_local_transactions(replica) == Some(false)
            }
        };
        (!is_harmless).then_some(DoubtCause::SourceOfPrimary)
    }

    fn check_candidate(&self, index: usize) -> Option<DoubtCause> {
        let replica = &self.replicas[index];
        let (candidate, latest) = (replica.candidate?, replica.latest.as_ref()?);
        if replica.precedence == Precedence::Superseded {
            return if self.get_followers(replica).any(|follower| follower.has_followed) {
                Some(DoubtCause::Followers)
            } else {
                (self.was_written_while_primary_away(replica))
                    .then_some(DoubtCause::LocalTransactions)
            };
        }
        let has_transactions = self.has_local_transactions(replica);
        let is_unexplained = match candidate.onset {
            Onset::Witnessed => false,
            Onset::PrimaryAway => true,
            Onset::Unknown => has_transactions != Some(false) || !self.has_connected_follower(),
        };
        // Without GTIDs, nothing else shows a promotion that only stopped the channel.
        let may_be_promoted = has_transactions.is_none()
            && latest.channels.iter().all(Channel::is_stopped)
            && !self.has_connected_follower();
        let is_root = latest.channels.is_empty() || candidate.was_unlocked || may_be_promoted;
        let may_be_written = replica.allows_errant || self.is_errant_replica(replica);
        if candidate.is_restarted {
            let may_have_transactions = has_transactions.unwrap_or(is_unexplained && is_root);
            (may_have_transactions && (is_unexplained || !may_be_written))
                .then_some(DoubtCause::LocalTransactions)
        } else if is_unexplained && is_root {
            Some(DoubtCause::SecondRoot)
        } else if has_transactions == Some(true) && !may_be_written {
            Some(DoubtCause::LocalTransactions)
        } else {
            self.get_followers(replica).next().map(|_| DoubtCause::Followers)
        }
    }

    /// Whether writes to a candidate are a rebuild or maintenance, and no sign of a promotion.
    /// That holds only while the primary has been writable ever since the replica was attached.
    fn is_errant_replica(&self, replica: &ReplicaState) -> bool {
        let has_channel = replica.latest.as_ref().is_some_and(|latest| !latest.channels.is_empty());
        replica.candidate.is_some_and(|candidate| candidate.onset == Onset::Witnessed)
            && self.is_in_writable_period(replica.attached_at)
            && (replica.is_rebuilt || has_channel && !replica.was_ever_read_only)
    }

    /// Whether a detached server is known not to have replaced the current primary.
    pub(super) fn is_ruled_out(&self, replica: &ReplicaState) -> bool {
        let is_ruled_out = if replica.precedence == Precedence::Superseded {
            !self.was_written_while_primary_away(replica)
        } else {
            replica.candidate.is_some_and(|candidate| candidate.onset == Onset::Witnessed)
                && self.has_local_transactions(replica) != Some(true)
        };
        is_ruled_out && self.doubted_since.is_none()
    }

    /// Doubt because other replicas follow one that is unreachable, or read-only and detached.
    fn check_followers(&self, index: usize) -> Option<DoubtCause> {
        let (replica, primary) = (&self.replicas[index], self.primary.as_ref()?);
        let is_set_to_follow = replica.failing_since.is_none()
            && replica.latest.as_ref().is_some_and(|latest| !latest.channels.is_empty());
        if self.discovery.is_some()
            || is_set_to_follow
            || replica.precedence == Precedence::Superseded
            || self.is_primary(replica)
        {
            return None;
        }
        let is_evidence = |follower: &ReplicaState| {
            let observation = follower.latest.as_ref()?;
            let origin = match &replica.latest {
                Some(latest) => latest.get_origin(),
                None => replica.find_channel_in(observation)?.source.get_origin(),
            };
            let missing = (observation.history.as_ref().zip(primary.history.as_ref()))
                .filter(|_| !matches!(origin, "" | "0"))
                .map(|(history, primary)| history.find_missing_from(primary))
                .map(|missing| missing.filter_by_origin(origin).subtract(&replica.baseline));
            let was_moved = follower.has_followed;
            Some(match missing {
                Some(missing) if !missing.is_empty() => true,
                Some(_) => was_moved && !self.has_connected_follower(),
                None => {
                    (was_moved || replica.attached_at == Moment::NEVER)
                        && !self.has_connected_follower()
                }
            })
        };
        (self.get_followers(replica).any(|follower| is_evidence(follower) == Some(true)))
            .then_some(DoubtCause::Followers)
    }

    /// The writable root that a writable primary replicates from, if following it loses nothing.
    pub(super) fn find_successor(&self) -> Option<usize> {
        let primary = self.primary.as_ref()?;
        let (PrimaryState::Writable { .. }, [channel]) = (self.state, &primary.channels[..]) else {
            return None;
        };
        let index = self.replicas.iter().position(|replica| replica.is_source_of(channel))?;
        let replica = &self.replicas[index];
        let latest = replica.latest.as_ref()?;
        let has_all = match primary.history.as_ref().zip(latest.history.as_ref()) {
            Some((history, other)) => {
                history.find_missing_from(other).filter_by_origin(primary.get_origin()).is_empty()
            }
            None => !self.was_undisputed,
        };
        let is_root = latest.is_writable && latest.channels.is_empty();
        let is_available = replica.failing_since.is_none() && self.discovery.is_none();
        (channel.is_running()
            && is_root
            && is_available
            && has_all
            && replica.precedence == Precedence::Unknown)
            .then_some(index)
    }

    /// Whether it has logged writes of its own that the primary lacks, other than its `baseline`.
    pub(super) fn has_local_transactions(&self, replica: &ReplicaState) -> Option<bool> {
        let (latest, primary) = (replica.latest.as_ref()?, self.primary.as_ref()?);
        let Some((history, primary)) = latest.history.as_ref().zip(primary.history.as_ref()) else {
            return replica.has_logged.then_some(true);
        };
        let local = history.find_missing_from(primary).filter_by_origin(latest.get_origin());
        Some(!local.subtract(&replica.baseline).is_empty())
    }

    pub(super) fn was_written_while_primary_away(&self, replica: &ReplicaState) -> bool {
        replica.baseline_at > Moment::NEVER
            && !self.is_in_writable_period(replica.baseline_at)
            && self.has_local_transactions(replica) == Some(true)
    }
}
