//! Which of the allowed replicas are fresh enough for a read.

use super::{Moment, Policy, Reason, ReplicaSet};
use crate::config::Consistency;

/// What the monitor knows of one replica.
#[derive(Debug, Clone, Copy, Default)]
pub struct Standing {
    /// It has applied all that the primary had committed by then. `NEVER` if it is out of service.
    pub fresh_as_of: Moment,
    /// The newest sample of the primary that it has been compared with since that was taken.
    pub compared_with: Moment,
}

/// The times that one read is judged by.
#[derive(Debug, Clone, Copy)]
pub struct Freshness {
    pub arrival: Moment,
    /// The end of the last write to its tables, or `None` while one is in flight.
    pub last_write: Option<Moment>,
    /// When the catalog was last known to be right.
    pub catalog_as_of: Moment,
    /// While the primary cannot be reached, the time of its last sample.
    pub primary_last_seen: Option<Moment>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Candidates {
    /// Any of these will do. There is at least one.
    Replicas(ReplicaSet),
    /// A strict read cannot be judged until the monitor has probed again.
    AfterProbe,
    Primary(Reason),
}

pub fn candidates(
    policy: &Policy,
    freshness: &Freshness,
    standing: impl Fn(usize) -> Standing,
) -> Candidates {
    let Freshness { arrival, last_write, catalog_as_of, primary_last_seen } = *freshness;
    let strict = policy.consistency == Consistency::Strict;
    // Without a primary nothing is being committed, so waiting makes a replica no staler.
    let is_recent = |as_of: Moment| match primary_last_seen {
        Some(last_seen) => !strict && as_of >= last_seen,
        None => arrival.since(as_of) <= policy.max_lag,
    };
    let to_beat = match (policy.consistency, last_write) {
        (Consistency::Eventual, _) => Moment::NEVER,
        (_, None) => return Candidates::Primary(Reason::WriteInFlight),
        (Consistency::Causal, Some(write)) => write,
        (Consistency::Strict, Some(_)) => arrival,
    };
    let mut fresh = ReplicaSet::default();
    let (mut serving, mut recent, mut unjudged) = (false, false, false);
    for replica in policy.replicas.iter() {
        let Standing { fresh_as_of, compared_with } = standing(replica);
        serving |= fresh_as_of > Moment::NEVER;
        if fresh_as_of > Moment::NEVER && is_recent(fresh_as_of) {
            recent = true;
            unjudged |= strict && compared_with <= arrival;
            if fresh_as_of > to_beat {
                fresh.insert(replica);
            }
        }
    }
    if !recent {
        Candidates::Primary(if serving { Reason::Lag } else { Reason::NoReplica })
    } else if primary_last_seen.is_none() && !is_recent(catalog_as_of) {
        Candidates::Primary(Reason::SchemaChange)
    } else if !fresh.is_empty() {
        Candidates::Replicas(fresh)
    } else if unjudged {
        Candidates::AfterProbe
    } else {
        Candidates::Primary(Reason::RecentWrite)
    }
}

/// Whether something that counts as one more replica, and is fresh as of `as_of`, may answer.
pub fn is_fresh_enough(policy: &Policy, freshness: &Freshness, as_of: Moment) -> bool {
    let alone = Policy { replicas: ReplicaSet::from_iter([0]), ..*policy };
    let standing = |_| Standing { fresh_as_of: as_of, compared_with: as_of };
    matches!(candidates(&alone, freshness, standing), Candidates::Replicas(_))
}
