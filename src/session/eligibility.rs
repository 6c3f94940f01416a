//! Keeps a read off the replicas whose settings could give it another result than the primary.

use super::Session;
use super::request::Request;
use crate::cluster::Urgency;
use crate::cluster::differences::{Equivalence, ReadProfile};
use crate::route::{Policy, Reason};
use crate::sql::Plan;

impl Session {
    /// Returns `policy` without the replicas that differ from the primary for this read.
    pub(super) fn exclude_differing_replicas(
        &self,
        request: &Request,
        plan: &Plan,
        policy: Policy,
    ) -> Result<Policy, Reason> {
        let cluster = self.worker.cluster();
        let is_equivalent =
            |index| cluster.is_equivalent_for_all_reads(index + 1, self.profile.user);
        if policy.replicas.iter().all(is_equivalent) {
            return Ok(policy);
        }
        self.exclude_affected_replicas(request, plan, policy)
    }

    #[inline(never)]
    fn exclude_affected_replicas(
        &self,
        request: &Request,
        plan: &Plan,
        mut policy: Policy,
    ) -> Result<Policy, Reason> {
        let (cluster, view) = (self.worker.cluster(), self.worker.view());
        let (sql, prepared_with) = request.sql().unwrap_or_default();
        let settings = [&self.settings, prepared_with.unwrap_or(&self.settings)];
        let read = ReadProfile {
            sql,
            sensitivity: plan.sensitivity,
            tables: &plan.reads,
            catalog: &view.catalog,
            is_encrypted: self.profile.encrypted,
            time_zones: settings.map(|settings| &*settings.variables.time_zone),
        };
        let mut has_differing_replica = false;
        for index in policy.replicas.iter() {
            match cluster.check_equivalence(index + 1, self.profile.user, &read) {
                Equivalence::Equivalent => continue,
                Equivalence::Differs => has_differing_replica = true,
                Equivalence::NotCompared => {}
            }
            policy.replicas.remove(index);
        }
        match policy.replicas.is_empty() {
            true if has_differing_replica => Err(Reason::ReplicaDiffers),
            true => {
                // The monitor starts a comparison that is due when it publishes a sample.
                cluster.want_probe(Urgency::Soon);
                Ok(policy)
            }
            false => Ok(policy),
        }
    }
}
