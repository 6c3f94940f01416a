//! Getting a connection to the primary that is in the session's state, while primaries come and go.

use std::time::Duration;

use super::patience::{Patience, Setback};
use super::request::{Body, Request};
use super::{End, Session, Side, Worker};
use crate::cluster::PRIMARY;
use crate::cluster::differences::ReadProfile;
use crate::config::Consistency;
use crate::net::LinkError;
use crate::pool::{Connection, PoolError, Profile, Settings, Want};
use crate::route::{self, Candidates, Policy};
use crate::sql::{self, Change, Plan, Sensitivity};
use crate::wire::{Expect, ServerError, code, command};

const SIDE: Side = Side::Primary;
/// Connections to try for a command that provably has not run.
const ATTEMPTS: usize = 3;

impl Worker {
    /// A connection that shows how a session begins, because nothing has run on it.
    pub(super) async fn new_connection(
        &self,
        profile: Profile,
        collation: u8,
    ) -> Result<Box<Connection>, PoolError> {
        let (cluster, mut patience) = (self.cluster(), Patience::default());
        let want = Want {
            server: PRIMARY,
            profile,
            collation,
            settings: None,
            last: None,
            stands_in: false,
        };
        loop {
            let stand_in =
                cluster.primary_is_lost().then(|| self.find_stand_in(profile, None, b""));
            let obtained = match stand_in {
                None => self.pool.obtain(want).await,
                Some(Some(server)) => {
                    self.pool.obtain(Want { server, stands_in: true, ..want }).await
                }
                Some(None) => Err(PoolError::from_primary_state(cluster)),
            };
            match obtained {
                Err(error) if patience.pause(error.may_pass(), cluster).await => {}
                obtained => return obtained,
            }
        }
    }

    /// While the primary is lost, a replica that can log a client in and answer its opening
    /// statements just as the primary would. `settings` is `None` and `sql` is empty for a login.
    fn find_stand_in(
        &self,
        profile: Profile,
        settings: Option<&Settings>,
        sql: &[u8],
    ) -> Option<usize> {
        let (cluster, view) = (self.cluster(), self.view());
        let primary = view.primary.clone();
        let time_zone =
            settings.map_or(primary.global("time_zone"), |settings| &settings.variables.time_zone);
        let command = ReadProfile {
            sql,
            sensitivity: Sensitivity::NONE,
            tables: &[],
            catalog: &view.catalog,
            time_zones: [time_zone; 2],
            is_encrypted: profile.encrypted,
        };
        let is_alike = |&server: &usize| {
            cluster.servers[server].facts().is_some_and(|own| own.starts_sessions_like(&primary))
                && cluster.is_equivalent_for_stand_in(server, profile.user, &command)
        };
        let policy = Policy {
            replicas: cluster.setup().servers().skip(1).filter(is_alike).map(|at| at - 1).collect(),
            consistency: Consistency::Causal,
            max_lag: Duration::ZERO,
            wait: Duration::ZERO,
            is_bound: false,
        };
        let freshness = cluster.freshness(&[], cluster.now());
        match route::candidates(&policy, &freshness, |at| cluster.servers[at + 1].standing()) {
            Candidates::Replicas(among) => among.iter().next().map(|replica| replica + 1),
            _ => None,
        }
    }
}

impl Session {
    /// Waits a little, and returns whether to try again. If not, the client has been answered.
    pub(super) async fn wait_or_refuse(
        &mut self,
        setback: Setback,
        patience: &mut Patience,
        next: u8,
    ) -> Result<bool, End> {
        if setback.may_pass && self.lingering().any(|at| self.worker.pool.has_waiters(at)) {
            self.let_go().await?;
        }
        if !patience.pause(setback.may_pass, self.worker.cluster()).await {
            return self.refuse(next, setback.error).await.map(|()| false);
        }
        // A client that has given up may send its write again, on another connection.
        if self.client.has_ended() {
            return Err(End::Left);
        }
        if self.handle.is_interrupted() {
            return self.refuse(next, ServerError::interrupted()).await.map(|()| false);
        }
        Ok(true)
    }

    /// Gets a connection to the primary that is in the session's state.
    pub(super) async fn ready_primary(
        &mut self,
        request: &mut Request,
        plan: &Plan,
        patience: &mut Patience,
    ) -> Result<Result<(), Setback>, End> {
        let runs_nothing = plan.repeatable || matches!(request.body, Body::Other(Expect::Prepared));
        // Logins go on, so that a client's first real statement gets the reason for the wait.
        if !(runs_nothing && self.is_free()) && self.must_wait(plan, patience) {
            let setback = Setback::from(PoolError::from_primary_state(self.worker.cluster()));
            // A COMMIT that has failed must not leave a transaction that a later one would commit.
            if self.transaction.is_open()
                && plan.transaction == sql::Transaction::Ends
                && patience.is_spent(self.worker.cluster())
            {
                let code = setback.error.code;
                Box::pin(self.refuse(request.next, setback.error)).await?;
                return Err(End::Refused(code));
            }
            return Ok(Err(setback));
        }
        let mut settings = self.settings.clone();
        if let [command::INIT_DB, name @ ..] = &request.payload[..] {
            // Any connection will do, whatever its schema, as the command replaces that.
            settings.schema = Some(String::from_utf8_lossy(name).into());
        }
        let mut attempts = 0;
        loop {
            self.leave_former_primary(plan).await?;
            if settings.schema.is_none()
                && self.connection(SIDE).is_some_and(|own| own.settings.schema.is_some())
            {
                self.let_go().await?;
            }
            let (sql, _) = request.sql().unwrap_or_default();
            if let Err(error) = self.take_primary(&settings, sql, runs_nothing).await? {
                return Ok(Err(error.into()));
            }
            attempts += 1;
            let (worker, grace) = (self.worker.clone(), self.grace());
            let connection = self.connection(SIDE).ok_or(End::Closed)?;
            // What broke one connection may have broken all, and the command has only one more try.
            connection.is_suspect |= patience.has_rerun;
            let peer = connection.peer();
            let updating = self.restore_session_state(request, plan, &settings);
            match worker.cluster().unless_lost(peer, grace, updating).await {
                // A promotion may have been followed meanwhile.
                Ok(()) if self.is_on_former_primary(plan) => {}
                Ok(()) => return Ok(Ok(())),
                // On one server, a session goes on after someone drops its schema.
                Err(LinkError::Server(error))
                    if settings.schema.is_some() && can_do_without_schema(&error, plan) =>
                {
                    settings.schema = None;
                }
                Err(LinkError::Server(error)) if !error.is_outage() => {
                    self.dismiss_stand_in().await?;
                    return Ok(Err(Setback { error, may_pass: false }));
                }
                Err(error) => {
                    self.lose(SIDE, error)?;
                    if attempts >= ATTEMPTS {
                        return Ok(Err(PoolError::ConnectionsFailed(attempts).into()));
                    }
                }
            }
        }
    }

    /// Whether the primary may be about to be replaced, or may have been already.
    fn must_wait(&self, plan: &Plan, patience: &mut Patience) -> bool {
        let cluster = self.worker.cluster();
        // A transaction that began now would fail at its first write.
        let begins =
            plan.begins || !self.autocommits() && plan.transaction == sql::Transaction::Joins;
        begins && !self.transaction.is_open() && cluster.is_switching()
            || !cluster.is_unchallenged(patience.since(cluster)) && !self.ends_harmlessly(plan)
    }

    /// Whether `plan` ends the open transaction without committing a write.
    fn ends_harmlessly(&self, plan: &Plan) -> bool {
        plan.transaction == sql::Transaction::Ends
            && self.transaction.is_open()
            && (plan.rolls_back || !self.transaction.has_written())
    }

    /// Whether its connection leads to a server that must not run this.
    fn is_on_former_primary(&self, plan: &Plan) -> bool {
        let Some(own) = &self.connections[SIDE as usize] else { return false };
        own.is_outdated() && (own.is_fenced() || !self.ends_harmlessly(plan))
    }

    /// Ends the session, if it has state there that cannot move.
    async fn leave_former_primary(&mut self, plan: &Plan) -> Result<(), End> {
        if !self.is_on_former_primary(plan) {
            return Ok(());
        }
        if self.is_free() || self.has_only_begun() {
            self.settle(SIDE).await?;
        }
        if self.has_only_begun() {
            (self.connections[SIDE as usize], self.transaction.must_begin_again) = (None, true);
            return Ok(());
        }
        self.lose(SIDE, LinkError::passing("another server has become the primary"))
    }

    /// Makes sure that the session has a connection to the primary, or to a stand-in if the
    /// command reads and writes no rows.
    async fn take_primary(
        &mut self,
        settings: &Settings,
        sql: &[u8],
        runs_nothing: bool,
    ) -> Result<Result<(), PoolError>, End> {
        let (mut server, mut stands_in) = (PRIMARY, false);
        if self.worker.cluster().primary_is_lost() && self.is_free() {
            let stand_in = self.worker.find_stand_in(self.profile, Some(settings), sql);
            let Some(replica) = stand_in.filter(|_| runs_nothing) else {
                return Ok(Err(PoolError::from_primary_state(self.worker.cluster())));
            };
            self.let_go().await?;
            (server, stands_in) = (replica, true);
        }
        if self.connection(SIDE).is_some() {
            return Ok(Ok(()));
        }
        Ok(match self.borrow(Want { stands_in, ..self.want(server, Some(settings)) }).await? {
            Ok(connection) => {
                self.connections[SIDE as usize] = Some(connection);
                Ok(())
            }
            Err(_) if stands_in => Err(PoolError::from_primary_state(self.worker.cluster())),
            Err(error) => Err(error),
        })
    }

    /// A stand-in has done its one command.
    pub(super) async fn dismiss_stand_in(&mut self) -> Result<(), End> {
        if self.connection(SIDE).is_some_and(|own| own.server != PRIMARY) {
            self.settle(SIDE).await?;
            self.lose(SIDE, LinkError::passing("there is no primary"))?;
        }
        Ok(())
    }
}

/// Whether a statement should run although the server has refused the session's schema.
fn can_do_without_schema(refusal: &ServerError, plan: &Plan) -> bool {
    match refusal.code {
        code::UNKNOWN_DATABASE => true,
        code::DATABASE_DENIED | code::MUST_CHANGE_PASSWORD => {
            !plan.uses_tables || plan.change == Change::Logins
        }
        _ => false,
    }
}
