//! Which server replicates from which.

use super::{DoubtDetector, ReplicaState};
use crate::cluster::observation::{Identity, Observation};
use crate::cluster::replication::{Channel, Receiver};

impl DoubtDetector {
    /// Whether the replica's address leads to the primary itself.
    pub(super) fn is_primary(&self, replica: &ReplicaState) -> bool {
        replica.get_identity().is_some_and(|identity| Some(identity) == self.get_primary_identity())
    }

    pub(super) fn get_primary_identity(&self) -> Option<&Identity> {
        self.primary.as_ref().map(|primary| &primary.identity)
    }

    pub(super) fn follows_primary(&self, replica: &ReplicaState) -> bool {
        let (address, identity) = (&self.primary_address, self.get_primary_identity());
        replica.get_active_channels().any(|channel| channel.has_source(address, identity))
    }

    pub(super) fn has_connected_follower(&self) -> bool {
        let (address, identity) = (&self.primary_address, self.get_primary_identity());
        (self.replicas.iter().filter(|replica| replica.failing_since.is_none()))
            .flat_map(ReplicaState::get_active_channels)
            .any(|channel| {
                channel.receiver == Receiver::Connected && channel.has_source(address, identity)
            })
    }

    pub(super) fn is_attached(&self, index: usize) -> bool {
        let mut chain = vec![index];
        let mut visited_count = 0;
        while let Some(&index) = chain.get(visited_count) {
            let replica = &self.replicas[index];
            if self.follows_primary(replica) || self.is_primary(replica) {
                return true;
            }
            for (source_index, source) in self.replicas.iter().enumerate() {
                if !chain.contains(&source_index)
                    && replica.get_active_channels().any(|channel| source.is_source_of(channel))
                {
                    chain.push(source_index);
                }
            }
            visited_count += 1;
        }
        false
    }

    /// The reachable replicas that replicate from `source` and not from the primary.
    pub(super) fn get_followers<'a>(
        &'a self,
        source: &'a ReplicaState,
    ) -> impl Iterator<Item = &'a ReplicaState> {
        self.replicas.iter().filter(move |replica| {
            replica.failing_since.is_none()
                && replica.address != source.address
                && replica.get_active_channels().any(|channel| source.is_source_of(channel))
                && !self.follows_primary(replica)
        })
    }
}

impl ReplicaState {
    fn get_identity(&self) -> Option<&Identity> {
        self.latest.as_ref().map(|latest| &latest.identity)
    }

    /// The channels that are connected, or trying to connect.
    fn get_active_channels(&self) -> impl Iterator<Item = &Channel> {
        let channels = self.latest.iter().flat_map(|latest| &latest.channels);
        channels.filter(|channel| channel.receiver != Receiver::Stopped)
    }

    pub(super) fn is_source_of(&self, channel: &Channel) -> bool {
        channel.has_source(&self.address, self.get_identity())
    }

    /// The channel of the server `other` that has this replica as its source.
    pub(super) fn find_channel_in<'a>(&self, other: &'a Observation) -> Option<&'a Channel> {
        other.channels.iter().find(|channel| self.is_source_of(channel))
    }
}
