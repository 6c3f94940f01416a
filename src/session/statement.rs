//! One statement: plan it, then answer it from memory, from a replica or from the primary.

use std::rc::Rc;

use tracing::warn;

use super::freshness::rows_if_all_exist;
use super::holds::Executes;
use super::patience::Patience;
use super::request::{Body, Request};
use super::sharing::Ticket;
use super::{End, Session, Side};
use crate::cluster::{Trust, View};
use crate::net;
use crate::pool::{Settings, Variables};
use crate::route::{Policy, Reason};
use crate::sql::{Context, Hint, Places, Plan, Recalled, Special, Usage};
use crate::wire::{Expect, Outcome, Status};

/// The status flags that describe the session, and not one statement.
pub const LASTING_FLAGS: Status = Status::SERVER_STATUS_IN_TRANS
    .union(Status::SERVER_STATUS_AUTOCOMMIT)
    .union(Status::SERVER_STATUS_NO_BACKSLASH_ESCAPES)
    .union(Status::SERVER_STATUS_IN_TRANS_READONLY)
    .union(Status::SERVER_STATUS_ANSI_QUOTES);

/// Judging a list of keys takes memory and time in which other clients wait.
pub const LONGEST_LOOKUP: usize = 64 << 10;

pub struct Planned {
    pub plan: Rc<Plan>,
    /// What the plan was made with.
    pub view: Rc<View>,
    /// `None` for a command without SQL.
    pub usage: Option<Rc<Usage>>,
}

/// The settings that keep a session's reads on the primary, and whether each does here.
pub fn binding_settings(variables: &Variables) -> [(bool, Reason); 2] {
    [
        (!variables.autocommit, Reason::AutocommitOff),
        (variables.reads_uncommitted || variables.finds_last_insert, Reason::SessionSetting),
    ]
}

impl Session {
    /// Runs a statement that has SQL.
    pub(super) async fn statement(&mut self, mut request: Request) -> Result<(), End> {
        let (mut planned, mut policy) = self.plan(&request);
        // Learning the settings would replace the diagnostics that such a statement asks for.
        let asks = planned.plan.shows_diagnostics() && matches!(request.body, Body::Text(_));
        if self.unlearnt && !asks {
            self.settle(Side::Primary).await?;
            (planned, policy) = self.plan(&request);
        }
        if self.needs_current_catalog(&planned) {
            Box::pin(self.wait_for_catalog()).await;
            (planned, policy) = self.plan(&request);
        }
        match (policy, self.places_for_filters(&planned.plan)) {
            (Ok(policy), Some(places)) => {
                Box::pin(self.look_up(&mut request, &mut planned, policy, &places)).await?
            }
            _ => self.route(&mut request, &mut planned, policy).await?,
        }
        if let Some(rows) = &request.rows
            && rows_if_all_exist(&planned.plan, rows).is_some_and(|all| request.found == Some(all))
        {
            self.worker.cluster().saw_rows(rows);
        }
        net::recycle_payload(request.payload);
        Ok(())
    }

    /// If the statement that was planned last is a lookup on a table with a filter.
    fn places_for_filters(&self, plan: &Plan) -> Option<Places> {
        let lookup = plan.lookup.as_ref().filter(|_| !plan.counts_found_rows)?;
        self.worker.filters().on(plan.reads.first()?).next()?;
        self.worker
            .analyzer
            .borrow()
            .places(lookup)
            .filter(|places| places.whole.len() <= LONGEST_LOOKUP)
    }

    /// Has a server answer: a replica if the policy allows one that is fresh enough.
    pub(super) async fn route(
        &mut self,
        request: &mut Request,
        planned: &mut Planned,
        policy: Result<Policy, Reason>,
    ) -> Result<(), End> {
        let mut patience = Patience::default();
        let mut ticket = policy.ok().and_then(|_| Ticket::of(self, request, planned));
        let reason = loop {
            let reason = match policy {
                Ok(policy) => {
                    match self.read_from_replica(request, planned, policy, &mut ticket).await? {
                        Ok(()) => return Ok(()),
                        Err(reason) => reason,
                    }
                }
                Err(reason) => break reason,
            };
            if planned.plan.repeatable || !planned.plan.recalls.is_empty() {
                break reason;
            }
            if let Some(ticket) = ticket.as_mut().filter(|ticket| ticket.is_valid)
                && Box::pin(self.share_primary(ticket, request, planned, reason)).await
            {
                return Ok(());
            }
            // While the primary cannot be had, a replica may come to qualify after all.
            let trying = self.try_primary(request, planned, None, &mut patience, reason);
            let Err(setback) = Box::pin(trying).await? else { return Ok(()) };
            if !Box::pin(self.wait_or_refuse(setback, &mut patience, request.next)).await? {
                return Ok(());
            }
        };
        Box::pin(async {
            match planned.plan.special.clone() {
                Some(Special::Kill { id, query_only })
                    if self.try_kill_without_pool(request, id, query_only).await? =>
                {
                    return Ok(());
                }
                Some(Special::Execute { name }) => planned.plan = self.plan_execute(&name, planned),
                _ => {}
            }
            if let Err(error) = self.check_unreplicated_write(&planned.plan, &planned.view) {
                return self.refuse(request.next, error).await;
            }
            if self.supply_diagnostics(request, planned).await? {
                return Ok(());
            }
            self.ask_primary(request, planned, reason).await.map(drop)
        })
        .await
    }

    /// The plan, and the policy for reading from a replica or the reason not to.
    fn plan(&self, request: &Request) -> (Planned, Result<Policy, Reason>) {
        let view = self.worker.view();
        let (sql, settings) = request.sql().unwrap_or_default();
        let (mut plan, usage, hint) = self.analyze(sql, settings.unwrap_or(&self.settings), &view);
        if plan
            .offset_parameter
            .is_some_and(|from_last| !request.is_zero(from_last, self.profile.capabilities))
        {
            Rc::make_mut(&mut plan).counts_found_rows = true;
        }
        let mut policy = match self.bound_to_primary(request, &plan, &view) {
            Some(reason) => Err(reason),
            None => self.worker.policy(self.profile.user, &plan.reads, hint),
        };
        let cluster = self.worker.cluster();
        if policy.is_ok_and(|own| !cluster.freshness_counts(&own, || cluster.now())) {
            policy = Err(Reason::Lag);
        }
        if policy.is_ok() && cluster.has_diverged(&plan.reads) {
            policy = Err(Reason::Diverged);
        }
        if policy == Err(Reason::BadHint) && self.worker.hint_warning.is_due() {
            let words = [hint.stray, hint.using, hint.consistency];
            let start =
                |word: &[u8]| String::from_utf8_lossy(&word[..word.len().min(64)]).into_owned();
            let words: Vec<_> = words.into_iter().flatten().map(start).collect();
            warn!(
                ?words,
                "the primary served a read whose hint is not understood; wanted using= with primary, \
                 replicas, a replica or a group, or consistency= with causal, strict or eventual"
            );
        }
        (Planned { plan, view, usage: Some(usage) }, policy)
    }

    pub(super) fn analyze<'a>(
        &self,
        sql: &'a [u8],
        settings: &Settings,
        view: &View,
    ) -> (Rc<Plan>, Rc<Usage>, Hint<'a>) {
        let context = Context {
            mode: settings.variables.mode,
            schema: settings.schema.as_deref(),
            catalog: &view.catalog,
            generation: view.generation,
        };
        self.worker.analyzer.borrow_mut().plan_with_usage(sql, &context)
    }

    fn bound_to_primary(&self, request: &Request, plan: &Plan, view: &View) -> Option<Reason> {
        let [autocommit, others] = binding_settings(&self.settings.variables);
        let reasons = [
            (self.transaction.is_open(), Reason::Transaction),
            autocommit,
            others,
            (!self.is_free(), Reason::SessionHeld),
            (request.expect() == Expect::Cursor, Reason::Cursor),
            (view.trust != Trust::Current, Reason::SchemaChange),
        ];
        let of_session =
            || reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        plan.primary_only.map(Reason::from).or_else(of_session)
    }

    /// The plan of a text `EXECUTE`: its own, for the `USING` list, and that of what it runs.
    fn plan_execute(&self, name: &[u8], own: &mut Planned) -> Rc<Plan> {
        let only_names_variables = own.plan.writes == Default::default();
        match self.holds.executes(name) {
            Executes::Nothing => own.plan.clone(),
            Executes::Statement(key) if only_names_variables => {
                let (plan, usage, _) = self.analyze(&key.sql, &key.settings, &own.view);
                own.usage = Some(usage);
                let mut plan = Plan::clone(&plan);
                plan.effects.extend(own.plan.effects.iter().cloned());
                plan.insert_id = plan.insert_id.max(own.plan.insert_id);
                // The server keeps the text, so no value can be put in the place of a call.
                plan.hides_found_rows |= plan.has_recall(Recalled::FoundRows);
                plan.hides_row_count |= plan.has_recall(Recalled::RowCount);
                plan.hides_warnings |= plan.shows_diagnostics()
                    || plan.has_recall(Recalled::WarningCount)
                    || plan.has_recall(Recalled::ErrorCount);
                plan.hides_last_gtid |= plan.has_recall(Recalled::LastGtid);
                let primary_only = own.plan.primary_only;
                Rc::new(Plan {
                    primary_only,
                    repeatable: false,
                    recalls: vec![],
                    special: plan
                        .special
                        .take_if(|special| matches!(special, Special::Kill { .. })),
                    keyed: None,
                    ..plan
                })
            }
            _ => Rc::new(Plan::anything()),
        }
    }

    pub(super) fn set_status(&mut self, outcome: &Outcome) {
        self.status = outcome.status.map_or(self.status, |status| status & LASTING_FLAGS);
    }

    pub(super) fn count(&self, planned: &Planned, server: usize, reason: Reason) {
        self.worker.count(self.handle.id, planned.usage.as_ref(), server, reason);
    }
}
