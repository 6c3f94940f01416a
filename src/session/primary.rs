//! Running a command on the primary.

use super::effects::is_about_named_locks;
use super::patience::{Patience, Setback};
use super::relay::{Broken, Tail};
use super::request::Request;
use super::statement::Planned;
use super::{End, Session, Side};
use crate::cluster::{PRIMARY, PRIMARY_PATIENCE};
use crate::net::LinkError;
use crate::pool::PoolError;
use crate::route::Reason;
use crate::sql::{Change, Effect, Plan, PrimaryOnly, Release, Transaction};
use crate::wire::{Expect, ServerError, code, command, packet};

const SIDE: Side = Side::Primary;
const READ_ONLY: &str =
    "The primary is running with the --read-only option, and no replica has been promoted";

impl Session {
    /// Returns whether the answer was anything but an error. If `remember_as` is given, the reply
    /// goes into the memo.
    pub(super) async fn run_on_primary(
        &mut self,
        request: &mut Request,
        planned: &Planned,
        remember_as: Option<&[u8]>,
        reason: Reason,
    ) -> Result<bool, End> {
        let mut patience = Patience::default();
        loop {
            match self.try_primary(request, planned, remember_as, &mut patience, reason).await? {
                Ok(succeeded) => return Ok(succeeded),
                Err(setback) => {
                    if !Box::pin(self.wait_or_refuse(setback, &mut patience, request.next)).await? {
                        return Ok(false);
                    }
                }
            }
        }
    }

    /// Runs `request` once on the primary. It is counted under `reason` if it gets a response.
    pub(super) async fn try_primary(
        &mut self,
        request: &mut Request,
        planned: &Planned,
        remember_as: Option<&[u8]>,
        patience: &mut Patience,
        reason: Reason,
    ) -> Result<Result<bool, Setback>, End> {
        let plan = &*planned.plan;
        let started = self.worker.cluster().now();
        if let Err(setback) = self.ready_primary(request, plan, patience).await? {
            return Ok(Err(self.allow_retry_after_purge(setback, started)));
        }
        if let Some(setback) = self.purge_before_compound(plan, patience) {
            return Ok(Err(setback));
        }
        // A killed statement may have been waiting for its settings, or to be prepared.
        if self.handle.is_interrupted() {
            self.dismiss_stand_in().await?;
            return Ok(Err(PoolError::Interrupted.into()));
        }
        let worker = self.worker.clone();
        let ddl = plan.redefines.as_ref().map(|tables| worker.cluster().own_ddl.begin(tables));
        let mut unsafe_write = self.guard_unsafe_write(plan);
        let (was_free, may_commit) = (self.is_free(), self.start_writes(request, planned));
        if let Some(connection) = self.connection(SIDE) {
            request.queue_on(connection);
        }
        let is_harmless = plan.primary_only.is_none() || plan.repeatable || plan.begins;
        let grace =
            if is_harmless && !patience.has_rerun { self.grace() } else { PRIMARY_PATIENCE };
        let exchanged = match self.exchange(SIDE, request.expect(), request.next, grace, 0).await {
            Ok(tail) if is_harmless && !patience.has_rerun && was_free => tail.into_response(),
            other => other,
        };
        let mut tail = match exchanged {
            Ok(tail) => tail,
            Err(Broken::Unanswered(error)) if is_harmless => {
                let is_read = !plan.repeatable && !plan.begins;
                if is_read && !Box::pin(self.may_rerun_read(SIDE, &error)).await {
                    return Err(End::ServerLost(error));
                }
                return self.start_over(error, patience).map(Err);
            }
            Err(Broken::Unanswered(error)) => return Err(End::ServerLost(error)),
            Err(Broken::End(end)) => return Err(end),
        };
        if let Some(setback) = self.purge_after_limit_error(plan, &tail, started) {
            return Ok(Err(setback));
        }
        if may_commit
            && !plan.rolls_back
            && tail.outcome.error.is_none()
            && !worker.cluster().is_unchallenged(worker.cluster().now())
        {
            let term = self.connection(SIDE).ok_or(End::Closed)?.term;
            Box::pin(worker.cluster().confirm_commit(term)).await?;
        }
        if let Some(ddl) = ddl.filter(|_| tail.outcome.error.is_none()) {
            ddl.succeed();
            let own = self.connection(SIDE).and_then(|own| own.in_flight.last_mut());
            own.filter(|_| may_commit).into_iter().for_each(|own| own.is_reported = true);
        }
        if let Some(guard) = &mut unsafe_write {
            guard.record_response(planned, &tail.outcome);
        }
        self.after_execution(request, &tail.outcome, SIDE);
        let kill_target = self.take_kill_target(plan, &mut tail);
        if self.is_read_only_refusal(plan, &tail) {
            if self.connection(SIDE).is_some_and(|own| !own.is_outdated()) {
                worker.cluster().saw_primary_writable(false);
            }
            let can_wait =
                was_free || self.has_only_begun() && plan.transaction == Transaction::Joins;
            // Part of a batch or a procedure may have taken effect.
            if can_wait && !plan.compound && !patience.is_spent(worker.cluster()) {
                Box::pin(self.take_back(&tail)).await?;
                let error = ServerError::new(code::OPTION_PREVENTS, READ_ONLY);
                return Ok(Err(Setback { error, may_pass: true }));
            }
        }
        self.count(planned, PRIMARY, reason);
        let (asker, status_before) = (self.asker(), self.status);
        let succeeded = tail.outcome.error.is_none();
        let in_doubt =
            !succeeded && self.transaction.is_in_doubt_after_error(plan, self.autocommits());
        self.record_effects(planned, &tail.outcome);
        if let Some(connection) = self.connection(SIDE) {
            request.offer(tail.bytes(connection), tail.is_whole, &tail.outcome, started);
            connection.in_flight.pop_if(|_| may_commit);
            // The response to `COM_FIELD_LIST` does not count the warning that MySQL adds.
            connection.has_warnings |= kill_target.is_some() || request.expect() == Expect::Rows;
        }
        if planned.view.primary.dialect.mariadb {
            self.record_last_gtid(plan, may_commit, &tail.outcome);
        }
        if !in_doubt {
            self.finish_transaction(plan, succeeded, &tail.outcome);
        }
        if succeeded && awaits_catalog(planned) {
            self.wait_for_catalog().await;
        }
        let is_released = succeeded && self.releases_session(plan);
        // The count in the response to such a command is that of this session's earlier warnings.
        let has_session_warnings = plan.keeps_warnings && tail.outcome.warnings > 0;
        let kept = remember_as
            .filter(|_| succeeded && self.is_free() && !is_released && !has_session_warnings);
        if let Some((command, reply)) = kept.and_then(|own| Some((own, self.take_whole(&tail)?))) {
            // Until the client has the reply, a setting that is lost can simply be made again.
            if let Err(error) = self.try_settle(SIDE, grace).await {
                (self.status, self.unlearnt) = (status_before, false);
                return self.start_over(error, patience).map(Err);
            }
            self.client.write(&reply).await?;
            self.remember_reply(&planned.view, asker, command, reply, tail.outcome.warnings > 0);
            return self.dismiss_stand_in().await.map(|()| Ok(true));
        }
        match kill_target {
            Some((victim, query_only)) => {
                Box::pin(self.kill(&victim, query_only, request.next)).await?
            }
            None => self.send_tail(SIDE, &tail).await?,
        }

        if is_released {
            return Err(End::Closed);
        }

        // The rest overlaps with the client's turn.
        if let Some(guard) = unsafe_write {
            Box::pin(self.check_unsafe_write(guard)).await?;
        }
        if in_doubt && let Some(connection) = self.connection(SIDE) {
            let status = connection.ask(&[command::PING], Expect::Results).await?.succeeded()?;
            self.finish_transaction(plan, false, &status.outcome);
        }
        // Until its settings are known, the session would not survive losing the connection.
        let learns = self.unlearnt && self.is_free() && self.leftovers.warnings.side().is_none();
        // A batch's dynamic SQL may have turned the binary log off for the writes after it.
        let may_be_unlogged = plan.primary_only == Some(PrimaryOnly::Batch) && plan.hides_code();
        if learns || may_be_unlogged || plan.effects.iter().any(is_about_named_locks) {
            self.settle(SIDE).await?;
        }
        self.dismiss_stand_in().await?;
        Ok(Ok(succeeded))
    }

    /// Gives up the connection under a command that can safely run again, and lets it do so once.
    pub(super) fn start_over(
        &mut self,
        cause: LinkError,
        patience: &mut Patience,
    ) -> Result<Setback, End> {
        if std::mem::replace(&mut patience.has_rerun, true) {
            return Err(End::ServerLost(cause));
        }
        self.lose(SIDE, cause).map(|()| PoolError::NoPrimary.into())
    }

    /// Whether the server disconnects a client after `plan`.
    fn releases_session(&self, plan: &Plan) -> bool {
        plan.release.is_some_and(|release| {
            release == Release::Always
                || self.settings.variables.text("completion_type") == "RELEASE"
        })
    }

    fn take_whole(&mut self, tail: &Tail) -> Option<Box<[u8]>> {
        let reply = self.copy_of(tail)?;
        self.connection(SIDE)?.link.channel.consume(tail.length);
        Some(reply)
    }

    pub(super) fn copy_of(&mut self, tail: &Tail) -> Option<Box<[u8]>> {
        let connection = self.connection(SIDE).filter(|_| tail.is_whole)?;
        Some(tail.bytes(connection).into())
    }

    /// Whether the reply is the refusal of a primary that has turned read-only.
    fn is_read_only_refusal(&mut self, plan: &Plan, tail: &Tail) -> bool {
        use PrimaryOnly::{Locking, ServerSpecific, TransactionControl, Write};
        let is_refusal = |reply: Box<[u8]>| {
            let error = packet::payloads(&reply).last().map(ServerError::parse);
            matches!(error, Some(Ok(error)) if error.is_read_only())
        };
        tail.outcome.error == Some(code::OPTION_PREVENTS)
            && (plan.effects == [Effect::LockTables]
                || matches!(
                    plan.primary_only,
                    Some(Write | Locking | TransactionControl | ServerSpecific)
                ))
            && self.copy_of(tail).is_some_and(is_refusal)
    }

    /// Leaves the session as it was before a statement that was refused, outside a transaction or as
    /// the first of one.
    async fn take_back(&mut self, tail: &Tail) -> Result<(), End> {
        let was_open = self.transaction.is_open();
        if !was_open {
            self.transaction = Default::default();
        }
        let has_opened_one = !was_open && !self.autocommits();
        let Some(connection) = self.connection(SIDE) else { return Ok(()) };
        connection.link.channel.consume(tail.length);
        connection.in_flight.clear();
        (connection.has_warnings, connection.row_count_of) = (true, Default::default());
        if has_opened_one
            && let Err(error) = connection.query("ROLLBACK AND NO CHAIN NO RELEASE").await
        {
            self.lose(SIDE, error)?;
        }
        self.release_spare();
        Ok(())
    }
}

/// Whether the client's next statement could be misjudged under the old catalog: it may run new
/// code that leaves state behind, or rely on a new limit.
fn awaits_catalog(Planned { plan, view, .. }: &Planned) -> bool {
    plan.defines_program
        || plan.change == Change::Logins
        || plan.change == Change::Catalog && !plan.compound && view.catalog.leaves_state()
}
