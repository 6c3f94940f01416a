//! Which replicas are fresh enough for one read, judged by its tables or by its rows.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Session;
use super::request::Request;
use crate::cluster::{Cluster, Urgency};
use crate::route::{self, Candidates, Freshness, Moment, Policy, Reason};
use crate::sql::{Constant, Plan, RowKeys, Run};

/// How long a strict read waits for the monitor before it asks the primary.
const PROBE_PATIENCE: Duration = Duration::from_millis(50);
/// A read that waits for longer than this no longer has the servers probed without a pause.
const EAGERNESS: Duration = Duration::from_millis(10);

pub struct Read<'a> {
    pub cluster: &'a Cluster,
    pub plan: &'a Plan,
    pub policy: Policy,
    pub arrival: Moment,
    /// A time since then at which none of the writes that concern it was in flight. It need not
    /// see later ones, or on a busy table it would never stop waiting.
    pub lull: Option<Moment>,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub candidates: Candidates,
    /// A replica's reply counts only if it has this many rows. Any that it lacks may be new ones.
    pub least_rows: u64,
}

impl Verdict {
    pub fn is_held_by_a_write(&self) -> bool {
        matches!(self.candidates, Candidates::Primary(Reason::RecentWrite | Reason::WriteInFlight))
    }
}

impl Read<'_> {
    pub fn judge(&self, rows: Option<&RowKeys>) -> Verdict {
        let Self { cluster, plan, policy, arrival, lull } = self;
        let standing = |replica: usize| cluster.servers[replica + 1].standing();
        let freshness = cluster.freshness(&plan.reads, *arrival);
        let after = |last_write: Option<Moment>| {
            let last_write = last_write.map(|last| lull.map_or(last, |lull| last.min(lull)));
            let freshness = Freshness { last_write, ..freshness };
            Verdict { candidates: route::candidates(policy, &freshness, standing), least_rows: 0 }
        };
        let Some(writes) = rows.and_then(|rows| cluster.writes_to(rows)) else {
            return after(freshness.last_write);
        };
        let verdict = after(writes.last);
        match rows.and_then(|rows| rows_if_all_exist(plan, rows)) {
            Some(least_rows) if verdict.is_held_by_a_write() => {
                Verdict { least_rows, ..after(writes.last_to_existing) }
            }
            _ => verdict,
        }
    }

    /// How long it may wait for a better verdict than this.
    pub fn patience(&self, verdict: &Verdict) -> Duration {
        match verdict.candidates {
            Candidates::AfterProbe => PROBE_PATIENCE.max(self.policy.wait),
            _ if verdict.is_held_by_a_write() => self.policy.wait,
            _ => Duration::ZERO,
        }
    }

    /// Waits for probes, which all the reads that are waiting share.
    pub async fn judge_after_probes(
        &mut self,
        rows: Option<&RowKeys>,
        mut verdict: Verdict,
    ) -> Verdict {
        let started = Instant::now();
        let mut deadline = started + self.patience(&verdict);
        self.cluster.want_probe(Urgency::Now);
        while Instant::now() < deadline {
            let progress = self.cluster.progress.notified();
            verdict = self.judge(rows);
            // A strict read waits for a probe and then for a replica, each with its own timeout.
            deadline = started + self.patience(&verdict);
            if deadline <= Instant::now() {
                break;
            }
            if verdict.candidates == Candidates::Primary(Reason::RecentWrite)
                && verdict.least_rows == 0
            {
                self.lull.get_or_insert(self.cluster.now());
            }
            if verdict.is_held_by_a_write() {
                let is_early = self.cluster.now().since(self.arrival) < EAGERNESS;
                self.cluster.want_probe(if is_early { Urgency::Now } else { Urgency::Soon });
            }
            let _ = timeout_at(deadline, progress).await;
        }
        if verdict.candidates == Candidates::AfterProbe {
            verdict.candidates = Candidates::Primary(Reason::Lag);
        }
        verdict
    }
}

/// How many rows the reply has if each key has one that matches.
pub fn rows_if_all_exist(plan: &Plan, rows: &RowKeys) -> Option<u64> {
    plan.lookup.as_ref().filter(|lookup| !lookup.counts).map(|_| rows.hashes.len() as u64)
}

impl Session {
    /// The rows that the statement is confined to, if they are known.
    pub(super) fn rows_of(&self, request: &Request, plan: &Plan) -> Option<RowKeys> {
        let (keyed, (sql, prepared_under)) = (plan.keyed.as_ref()?, request.sql()?);
        let parameters = request.parameters(self.profile.capabilities).unwrap_or_default();
        let parameter = |at: usize| match parameters.get(at) {
            Some(own) if own.value.is_none() => Constant::Null,
            Some(own) => (own.integer().map(Constant::Integer))
                .or_else(|| own.whole_double().map(Constant::Double))
                .or_else(|| Some(Constant::Text(own.string()?.into())))
                .unwrap_or(Constant::Other),
            None => Constant::Other,
        };
        let settings = prepared_under.unwrap_or(&self.settings);
        let keeps_ascii = settings.variables.keeps_ascii && self.settings.variables.keeps_ascii;
        let run = Run { sql, mode: settings.variables.mode, keeps_ascii, parameter: &parameter };
        self.worker.analyzer.borrow_mut().rows(keyed, &run)
    }
}
