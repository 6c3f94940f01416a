//! Answering a lookup of a missing key without a server. The answer is always the primary's own
//! earlier reply to a miss, so its columns and the privileges behind it are the server's.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::memo::Remembered;
use super::misses::{self, Known};
use super::patience::Patience;
use super::request::{Keep, Request};
use super::statement::Planned;
use super::{End, Session};
use crate::cluster::PRIMARY;
use crate::config::Consistency;
use crate::filter::{self, Errand, Filter, FilterSet, Keys, Operand, Question, Reading, Verdict};
use crate::route::{self, Moment, Policy, Reason};
use crate::sql::{Lookup, Places};

/// How long a lookup waits for an identical one.
const FOLLOWER_PATIENCE: Duration = Duration::from_millis(50);
/// Starts a signature in the memo, where no command starts with it.
const SIGNATURE: u8 = 0xff;

/// The memo takes no longer one.
pub const LONGEST_SIGNATURE: usize = 32 << 10;

/// What one filter says of a lookup.
struct Finding<'a> {
    filter: &'a Filter,
    keys: Arc<Keys>,
    /// Whether finding nothing shows that one key is absent.
    is_plain: bool,
    says: Says,
}

enum Says {
    Absent {
        signature: Vec<u8>,
        /// Whether the signature holds values, which may never come again.
        has_values: bool,
        key: Option<Operand<'static>>,
    },
    /// As of a time that is not recent enough.
    AbsentBefore,
    Maybe,
}

impl Session {
    /// Runs a lookup on a table that has a filter.
    pub(super) async fn look_up(
        &mut self,
        request: &mut Request,
        planned: &mut Planned,
        policy: Policy,
        places: &Places,
    ) -> Result<(), End> {
        let (worker, plan) = (self.worker.clone(), planned.plan.clone());
        let Some(lookup) = &plan.lookup else {
            return self.route(request, planned, Ok(policy)).await;
        };
        let (filters, arrival) = (&worker.shared.filters, worker.cluster().now());
        let set = worker.filters();
        let consult = |session: &Self| {
            session.consult(&set, request, planned, (lookup, places), (&policy, arrival))
        };
        let mut finding = consult(self);
        if matches!(finding, Some(Finding { says: Says::AbsentBefore, .. }))
            && filters.catch_up(arrival).await
        {
            finding = consult(self);
        }
        let Some(Finding { filter, keys, is_plain, says }) = finding else {
            return self.route(request, planned, Ok(policy)).await;
        };
        let (signature, has_values, key) = match says {
            Says::Absent { signature, has_values, key } => (signature, has_values, key),
            Says::AbsentBefore => {
                filter.count_passed();
                return self.route(request, planned, Ok(policy)).await;
            }
            Says::Maybe => {
                request.keep = Keep::IfMiss { counts: lookup.counts };
                let missed =
                    Box::pin(self.look_past_filter(request, planned, policy, filter)).await?;
                if missed && is_plain {
                    keys.absent.fetch_add(1, Relaxed);
                    keys.false_positives.fetch_add(1, Relaxed);
                }
                return Ok(());
            }
        };
        match self.recall_reply(&planned.view, &signature) {
            Some(known) if !known.reply.is_empty() => {
                keys.absent.fetch_add(is_plain.into(), Relaxed);
                if filter.count_stopped()
                    && let Some(key) = key
                {
                    filters.send(Errand::Check(keys, key));
                }
                self.count(planned, PRIMARY, Reason::Filter);
                self.answer_with(&known.reply, None, request, planned).await
            }
            None if signature.len() <= LONGEST_SIGNATURE
                && (!has_values || worker.misses.has_seen(&signature)) =>
            {
                filter.count_passed();
                request.keep = Keep::IfMiss { counts: lookup.counts };
                Box::pin(self.learn_miss(request, planned, policy, &signature)).await
            }
            _ => {
                filter.count_passed();
                self.route(request, planned, Ok(policy)).await
            }
        }
    }

    /// The most useful of what the table's filters say.
    fn consult<'a>(
        &self,
        set: &'a FilterSet,
        request: &Request,
        planned: &Planned,
        (lookup, places): (&Lookup, &Places),
        (policy, arrival): (&Policy, Moment),
    ) -> Option<Finding<'a>> {
        let (cluster, filters) = (self.worker.cluster(), &self.worker.shared.filters);
        if request.execution().is_some_and(|own| !own.key.parses_alike(&self.settings)) {
            return None;
        }
        let parameters = request.parameters(self.profile.capabilities)?;
        let variables = &self.settings.variables;
        let charset = filter::faithful_charset(
            variables.text("character_set_client"),
            variables.text("collation_connection"),
        );
        let question = Question::new(
            request.sql()?.0,
            lookup,
            places,
            &parameters,
            (variables.mode, charset),
        )?;
        let mut best = None;
        for filter in set.on(planned.plan.reads.first()?) {
            let Some(Reading { keys, is_fresh }) = filters.read(filter, cluster, policy, arrival)
            else {
                continue;
            };
            match question.verdict(&keys) {
                Some(Verdict::Absent { term }) if is_fresh => {
                    let mut signature = Vec::with_capacity(places.whole.len() + 64);
                    signature.extend([SIGNATURE, *request.payload.first()?]);
                    let has_values = question.signature(term, &keys.column, &mut signature);
                    let is_plain = lookup.is_plain && question.is_single(term);
                    let says =
                        Says::Absent { signature, has_values, key: question.first_key(term) };
                    return Some(Finding { filter, keys, is_plain, says });
                }
                Some(Verdict::Absent { .. }) => {
                    best = Some(Finding { filter, keys, is_plain: false, says: Says::AbsentBefore })
                }
                Some(Verdict::Maybe { is_single }) if best.is_none() => {
                    best = Some(Finding {
                        filter,
                        keys,
                        is_plain: lookup.is_plain && is_single,
                        says: Says::Maybe,
                    });
                }
                Some(Verdict::Unlearnt(block)) => filters.send(Errand::Learn(keys, block)),
                _ => {}
            }
        }
        best
    }

    /// Asks the primary, since a replica may not have applied the latest DDL or `REVOKE`, and
    /// keeps its reply for all lookups with this signature.
    async fn learn_miss(
        &mut self,
        request: &mut Request,
        planned: &mut Planned,
        policy: Policy,
        signature: &[u8],
    ) -> Result<(), End> {
        if !self.try_lookup_on_primary(request, planned).await? {
            request.keep = Keep::default();
            return self.route(request, planned, Ok(policy)).await;
        }
        let reply = match std::mem::take(&mut request.keep) {
            Keep::Miss { reply, .. } => reply,
            // Such lookups must always reach a server, and need not all go to the primary.
            Keep::Unrepeatable => Box::default(),
            _ => return Ok(()),
        };
        let entry = Remembered { reply, settings_after: self.settings.clone(), warnings: None };
        self.worker.shared.memo.insert(planned.view.version, self.asker(), signature, entry);
        Ok(())
    }

    /// Makes one attempt on the primary. Returns whether the client has been answered.
    async fn try_lookup_on_primary(
        &mut self,
        request: &mut Request,
        planned: &Planned,
    ) -> Result<bool, End> {
        let (mut retry_budget, reason) = (Patience::default(), Reason::FilterLearning);
        Ok(self.try_primary(request, planned, None, &mut retry_budget, reason).await?.is_ok())
    }

    /// Runs a lookup that the filter lets through. Returns whether a server found nothing for a
    /// lookup that had not missed before.
    async fn look_past_filter(
        &mut self,
        request: &mut Request,
        planned: &mut Planned,
        policy: Policy,
        filter: &Filter,
    ) -> Result<bool, End> {
        let worker = self.worker.clone();
        let (cluster, misses) = (worker.cluster(), &worker.misses);
        if request.payload.len() + request.sql().map_or(0, |(sql, _)| sql.len()) > misses::LONGEST {
            filter.count_passed();
            return self.route(request, planned, Ok(policy)).await.map(|()| false);
        }
        let (asked, arrival) = (Rc::new((self.asker(), request.exact())), cluster.now());
        // A strict read can use no reply that was asked for before it arrived.
        let can_use_cache = policy.consistency != Consistency::Strict;
        // It may wait for a replica's miss, and then for the primary's confirmation.
        let (mut remaining_waits, mut deadline) = (if can_use_cache { 2 } else { 0 }, None);
        let (leading, known) = loop {
            let known = misses.get(&asked);
            match known.as_deref() {
                Some(Known::Miss { reply, as_of, version })
                    if *version == planned.view.version
                        && route::is_fresh_enough(
                            &policy,
                            &cluster.freshness(&planned.plan.reads, arrival),
                            *as_of,
                        ) =>
                {
                    filter.count_stopped();
                    self.count(planned, PRIMARY, Reason::RepeatedMiss);
                    return self.answer_with(reply, None, request, planned).await.map(|()| false);
                }
                Some(Known::Found) => break (None, known),
                // The leader would query a replica, whose reply is not shared.
                Some(entry @ Known::ReplicaMiss { .. }) if entry.is_recently_confirmed(arrival) => {
                    break (None, known);
                }
                _ => {}
            }
            match misses.lead(&asked) {
                Err(done) if remaining_waits > 0 => {
                    let deadline =
                        *deadline.get_or_insert_with(|| Instant::now() + FOLLOWER_PATIENCE);
                    let has_finished = timeout_at(deadline, done.notified()).await.is_ok();
                    remaining_waits = if has_finished { remaining_waits - 1 } else { 0 };
                }
                leading => break (leading.ok(), known),
            }
        };
        filter.count_passed();
        let needs_confirmation = can_use_cache
            && leading.is_some()
            && known.as_deref().is_some_and(|entry| entry.needs_confirmation(arrival));
        if !(needs_confirmation && self.try_lookup_on_primary(request, planned).await?) {
            self.route(request, planned, Ok(policy)).await?;
        }
        let is_first_miss = matches!(known.as_deref(), None | Some(Known::Found));
        match std::mem::take(&mut request.keep) {
            Keep::Miss { reply, as_of } if reply.len() <= misses::LONGEST => {
                misses.insert(asked, Known::Miss { reply, as_of, version: planned.view.version });
                return Ok(is_first_miss);
            }
            Keep::ReplicaMiss => {
                let confirmed_at =
                    misses.get(&asked).map_or(Moment::NEVER, |entry| entry.get_confirmation_time());
                // A concurrent lookup may have cached the primary's reply since `arrival`.
                if confirmed_at < arrival {
                    misses.insert(
                        asked,
                        Known::ReplicaMiss { missed_at: cluster.now(), confirmed_at },
                    );
                }
                return Ok(is_first_miss);
            }
            _ if known.is_some()
                || leading.as_ref().is_some_and(misses::Leading::has_followers) =>
            {
                misses.insert(asked, Known::Found);
            }
            _ => {}
        }
        Ok(false)
    }
}
