//! How a replica differs from the primary in ways that can change the result of a read.
//!
//! `inspector` reads a snapshot of one server, `comparison` turns two snapshots into differences,
//! and `watch` publishes them. `sluice check` uses the first two.

mod clock;
mod comparison;
mod difference;
mod inspector;
mod privileges;
#[cfg(test)]
mod tests;
mod time_zones;
mod variables;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use arc_swap::ArcSwap;

pub use comparison::{ComparisonInput, compare_servers};
pub use difference::{Difference, Evidence, ReadProfile};
pub use inspector::{Inspector, Refresh};

use self::difference::Scope;
use super::Cluster;
use crate::route::{AtomicMoment, Moment};

/// The published differences of one replica.
#[derive(Default)]
pub struct Differences {
    /// When the comparison began. It is valid for as long as a connection opened then would be.
    compared_at: AtomicMoment,
    /// One bit for each of the first 64 user ids. It is set if no difference affects that user.
    unaffected_users: AtomicU64,
    comparison: ArcSwap<Comparison>,
    /// Used only for the primary, whose snapshot the watches of all replicas share.
    shared_inspector: tokio::sync::Mutex<watch::SharedInspector>,
}

#[derive(Default)]
struct Comparison {
    /// The names of the users that were compared, by user id.
    user_names: Vec<Option<String>>,
    differences: Vec<Difference>,
}

impl Comparison {
    fn allows_stand_in(&self, user_id: usize, command: &ReadProfile<'_>) -> bool {
        let Some(Some(name)) = self.user_names.get(user_id) else { return false };
        // Grants also decide whether a login, a `USE` or a prepare succeeds.
        !self.differences.iter().any(|difference| {
            matches!(&difference.scope, Scope::User { user, .. } if user == name)
                || difference.affects_read(name, command)
        })
    }
}

impl Differences {
    /// The differences to show to an operator.
    pub fn list_confirmed(&self) -> Vec<Difference> {
        let comparison = self.comparison.load();
        let is_confirmed = |difference: &&Difference| difference.evidence == Evidence::Confirmed;
        comparison.differences.iter().filter(is_confirmed).cloned().collect()
    }

    /// Discards the comparison, because the server or the primary may have been replaced.
    pub(super) fn invalidate(&self) {
        self.publish(Comparison::default(), Moment::NEVER);
    }

    fn publish(&self, comparison: Comparison, compared_at: Moment) {
        let is_unaffected = |name: &String| {
            !comparison.differences.iter().any(|difference| difference.can_affect_user(name))
        };
        let unaffected_users = (comparison.user_names.iter().take(u64::BITS as usize).enumerate())
            .filter(|(_, name)| name.as_ref().is_some_and(is_unaffected))
            .fold(0, |bits, (user_id, _)| bits | 1 << user_id);
        self.comparison.store(Arc::new(comparison));
        self.unaffected_users.store(unaffected_users, SeqCst);
        // Written last and read first, so that it never validates an older comparison.
        self.compared_at.set(compared_at);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Equivalence {
    Equivalent,
    Differs,
    NotCompared,
}

impl Cluster {
    /// Whether the replica at `server_index` gives the primary's result for every read of a user.
    /// If this returns false, [`Self::check_equivalence`] decides for each read.
    #[inline]
    pub fn is_equivalent_for_all_reads(&self, server_index: usize, user_id: usize) -> bool {
        let differences = &self.servers[server_index].differences;
        self.is_current(server_index, differences.compared_at.get())
            && user_id < u64::BITS as usize
            && differences.unaffected_users.load(SeqCst) >> user_id & 1 == 1
    }

    /// Whether the replica at `server_index` answers a login, or a `command` that reads no rows, as
    /// the primary would.
    pub fn is_equivalent_for_stand_in(
        &self,
        server_index: usize,
        user_id: usize,
        command: &ReadProfile<'_>,
    ) -> bool {
        let differences = &self.servers[server_index].differences;
        self.is_current(server_index, differences.compared_at.get())
            && differences.comparison.load().allows_stand_in(user_id, command)
    }

    pub fn check_equivalence(
        &self,
        server_index: usize,
        user_id: usize,
        read: &ReadProfile<'_>,
    ) -> Equivalence {
        let differences = &self.servers[server_index].differences;
        let is_current = self.is_current(server_index, differences.compared_at.get());
        let comparison = differences.comparison.load();
        let Some(Some(user)) = comparison.user_names.get(user_id) else {
            return Equivalence::NotCompared;
        };
        if comparison.differences.iter().any(|difference| difference.affects_read(user, read)) {
            Equivalence::Differs
        } else if is_current {
            Equivalence::Equivalent
        } else {
            Equivalence::NotCompared
        }
    }
}
