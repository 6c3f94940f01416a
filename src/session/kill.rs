//! `KILL`, which never waits for the pool that the statement to be killed may be filling.

use std::sync::Arc;
use std::time::Duration;

use super::registry::{Handle, Running};
use super::relay::Tail;
use super::request::Request;
use super::{End, SIDES, Session, Side};
use crate::cluster::PRIMARY;
use crate::net::LinkError;
use crate::pool::Connection;
use crate::sql::{KillId, Plan, Special};
use crate::wire::{self, Outcome, ServerError, code, packet};

const KILL_TIMEOUT: Duration = Duration::from_secs(5);

impl Session {
    /// Returns whether it has answered the client. If not, the primary must run the statement.
    pub(super) async fn try_kill_without_pool(
        &mut self,
        request: &Request,
        id: KillId,
        query_only: bool,
    ) -> Result<bool, End> {
        let id = match id {
            KillId::Literal(id) => Some(id),
            KillId::Parameter => (request.parameters(self.profile.capabilities))
                .and_then(|parameters| parameters.first()?.integer()?.try_into().ok()),
            KillId::Expression => None,
        };
        let Some(id) = id else { return Ok(false) };
        if let Some(victim) = self.worker.shared.registry.find(id) {
            return self.kill(&victim, query_only, request.next).await.map(|()| true);
        }
        if self.connection(Side::Primary).is_some() || !self.worker.pool.is_full(PRIMARY) {
            return Ok(false);
        }
        let term = self.worker.cluster().servers[PRIMARY].term() as u8;
        let result = self.send_kill(PRIMARY, term, &format_kill(id, query_only)).await?;
        self.answer_kill(result, request.next).await.map(|()| true)
    }

    pub(super) async fn kill(
        &mut self,
        victim: &Handle,
        query_only: bool,
        next: u8,
    ) -> Result<(), End> {
        if victim.id == self.handle.id {
            return self.kill_self(query_only, next).await;
        }
        if victim.user() != Some(self.profile.user) {
            let message = format!("You are not owner of thread {}", victim.id);
            return self.refuse(next, ServerError::new(code::NOT_OWNER_OF_THREAD, message)).await;
        }
        let running = victim.doom();
        if !query_only {
            victim.close();
        }
        let mut result = Ok(());
        if let Some(Running { server, term, thread }) = running {
            result = self.send_kill(server, term, &format_kill(thread.into(), query_only)).await?;
        }
        match result {
            // It has finished by itself, and its connection has been closed.
            Err(LinkError::Server(error)) if error.code == code::UNKNOWN_THREAD => {
                self.answer_kill(Ok(()), next).await
            }
            result => self.answer_kill(result, next).await,
        }
    }

    async fn answer_kill(&mut self, result: Result<(), LinkError>, next: u8) -> Result<(), End> {
        match result {
            Ok(()) => {
                self.leftovers.set_row_count(0);
                self.send(next, &wire::ok(self.status)).await
            }
            Err(LinkError::Server(error)) => self.refuse(next, error).await,
            Err(error) => {
                let message =
                    format!("Sluice cannot reach the server that runs the statement: {error}");
                self.refuse(next, ServerError::new(code::UNKNOWN_ERROR, message)).await
            }
        }
    }

    /// Runs `sql` on `server`, unless that has been replaced since `term`.
    async fn send_kill(
        &mut self,
        server: usize,
        term: u8,
        sql: &str,
    ) -> Result<Result<(), LinkError>, End> {
        let worker = self.worker.clone();
        let cluster = worker.cluster();
        // On another server, the same thread id would be someone else's.
        let check_term = || match cluster.servers[server].term() as u8 == term {
            true => Ok(()),
            false => Err(LinkError::passing("the server has been replaced")),
        };
        // Outside the pool, which the statement to be killed may be helping to fill.
        let on_new_connection = LinkError::within(KILL_TIMEOUT, async {
            let setup = cluster.setup();
            let mut link = self.profile.connect(&setup, server, self.login.collation).await?;
            check_term()?;
            link.rows(sql).await.map(drop)
        });
        let limit_error = match on_new_connection.await {
            Err(LinkError::Server(error)) if error.is_connection_limit() => error,
            result => return Ok(result),
        };
        // The account has all the connections that it may, so one of those must do.
        let run_on = async |connection: &mut Connection| {
            check_term()?;
            LinkError::within(KILL_TIMEOUT, connection.query(sql)).await.map(drop)
        };
        let is_broken = |result: &Result<(), LinkError>| {
            matches!(result, Err(LinkError::Io(_) | LinkError::Unusable(_)))
        };
        for side in SIDES {
            if let Some(connection) = self.connection(side)
                && connection.server == server
                && !connection.is_outdated()
            {
                let result = run_on(connection).await;
                if is_broken(&result) {
                    self.lose(side, LinkError::passing("the connection broke during KILL"))?;
                }
                return Ok(result);
            }
        }
        let settings = self.settings.clone();
        let Ok(mut connection) = self.borrow(self.want(server, Some(&settings))).await? else {
            return Ok(Err(limit_error.into()));
        };
        let result = run_on(&mut connection).await;
        if !is_broken(&result) {
            worker.pool.give_back(connection, cluster.now());
        }
        Ok(result)
    }

    /// The primary evaluates the expression or parameter of a `KILL`. If the value is the id of a
    /// client, the primary's error names it. This then removes the error from `tail`, and returns
    /// the client and whether to kill only its query.
    pub(super) fn take_kill_target(
        &mut self,
        plan: &Plan,
        tail: &mut Tail,
    ) -> Option<(Arc<Handle>, bool)> {
        let (Some(Special::Kill { query_only, .. }), Some(code::UNKNOWN_THREAD)) =
            (&plan.special, tail.outcome.error)
        else {
            return None;
        };
        let response = self.copy_of(tail)?;
        let error = ServerError::parse(packet::payloads(&response).last()?).ok()?;
        // The message has no other number, in any language.
        let digits: String = error
            .message
            .iter()
            .filter(|byte| byte.is_ascii_digit())
            .map(|&byte| byte as char)
            .collect();
        let victim = self.worker.shared.registry.find(digits.parse().ok()?)?;
        self.connection(Side::Primary)?.link.channel.consume(std::mem::take(&mut tail.length));
        tail.outcome = Outcome { affected: Some(0), ..Outcome::default() };
        Some((victim, *query_only))
    }

    async fn kill_self(&mut self, query_only: bool, next: u8) -> Result<(), End> {
        let error = if !query_only && self.worker.view().primary.dialect.mariadb {
            ServerError::new(code::CONNECTION_KILLED, "Connection was killed")
        } else {
            ServerError::interrupted()
        };
        self.refuse(next, error).await?;
        if query_only { Ok(()) } else { Err(End::Closed) }
    }
}

fn format_kill(thread_id: u64, query_only: bool) -> String {
    format!("KILL {} {thread_id}", if query_only { "QUERY" } else { "CONNECTION" })
}
