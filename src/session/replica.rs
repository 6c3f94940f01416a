//! Running a read on a replica.

use std::rc::Rc;
use std::time::Duration;

use tracing::debug;

use super::freshness::{Read, Verdict};
use super::relay::{Broken, Tail};
use super::request::Request;
use super::settle::REPLICA_PATIENCE;
use super::sharing::{Ticket, Trip};
use super::statement::Planned;
use super::{End, Session, Side, Worker};
use crate::cluster::Urgency;
use crate::net::LinkError;
use crate::route::{Candidates, Moment, Policy, Reason};
use crate::wire::code;

pub(super) enum Attempt {
    Answered,
    /// The replica lacks a row, which the primary may have been given since.
    Short,
    /// It must run on a connection of its own.
    Again,
    /// It has not been sent, and what was known of the server is out of date.
    Waited,
    /// The replica or its connection failed, so another may do better.
    Failed,
    /// It gave an error, which the primary may not.
    Refused,
}

/// A read that the balancer counts as running.
struct Running {
    worker: Rc<Worker>,
    replica: usize,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.balancer.borrow_mut().finish(self.replica);
    }
}

impl Session {
    /// Answers the read from a replica, or says why the primary must.
    pub(super) async fn read_from_replica(
        &mut self,
        request: &mut Request,
        planned: &Planned,
        policy: Policy,
        ticket: &mut Option<Ticket>,
    ) -> Result<Result<(), Reason>, End> {
        let worker = self.worker.clone();
        let (cluster, plan) = (worker.cluster(), &*planned.plan);
        let arrival = cluster.now();
        let policy = match self.exclude_differing_replicas(request, plan, policy) {
            Ok(policy) => policy,
            Err(reason) => return Ok(Err(reason)),
        };
        let (mut read, mut failed) = (Read { cluster, plan, policy, arrival, lull: None }, false);
        let mut now = arrival;
        loop {
            let mut verdict = read.judge(None);
            // Keys cost time, so they are worked out only on a busy table.
            if verdict.is_held_by_a_write() && plan.keyed.is_some() {
                request.rows = self.rows_of(request, plan).map(Box::new);
                verdict = read.judge(request.rows.as_deref());
            }
            if !read.patience(&verdict).is_zero() {
                verdict = Box::pin(read.judge_after_probes(request.rows.as_deref(), verdict)).await;
                now = cluster.now();
            }
            let Verdict { candidates, least_rows } = verdict;
            let replica = match candidates {
                Candidates::Replicas(among) => worker.balancer.borrow_mut().start(among),
                Candidates::Primary(reason) if !failed => {
                    if reason == Reason::RecentWrite {
                        cluster.want_probe(Urgency::Soon);
                    }
                    return Ok(Err(reason));
                }
                _ => None,
            };
            let Some(replica) = replica else { return Ok(Err(Reason::ReplicaFailed)) };
            let _running = Running { worker: worker.clone(), replica };
            let server = replica + 1;
            let as_of = cluster.servers[server].standing().fresh_as_of;
            let trip = Trip { server, reason: Reason::Fresh, as_of, now, least_rows };
            let mut attempt = Attempt::Again;
            if let Some(ticket) = ticket.as_mut().filter(|ticket| ticket.may_share(server, now)) {
                attempt = self.share(ticket, request, planned, trip).await;
            }
            if matches!(attempt, Attempt::Again) {
                attempt = self.attempt(request, planned, trip, ticket).await?;
            }
            match attempt {
                Attempt::Again | Attempt::Waited => {}
                Attempt::Answered => return Ok(Ok(())),
                Attempt::Short => return Ok(Err(Reason::RecentWrite)),
                Attempt::Refused | Attempt::Failed if self.client.has_ended() => {
                    return Err(End::Left);
                }
                Attempt::Refused => return Ok(Err(Reason::ReplicaFailed)),
                Attempt::Failed => {
                    read.policy.replicas.remove(replica);
                    failed = true;
                }
            }
            now = cluster.now();
        }
    }

    async fn attempt(
        &mut self,
        request: &mut Request,
        planned: &Planned,
        trip: Trip,
        ticket: &mut Option<Ticket>,
    ) -> Result<Attempt, End> {
        const SIDE: Side = Side::Replica;
        let Trip { server, least_rows, .. } = trip;
        // While this runs, however long that takes, the session cannot be asked to let go.
        if self.lingering().next().is_some() {
            if planned.plan.uses_tables {
                self.leftovers.supersede();
            }
            Box::pin(self.let_go()).await?;
        }
        let settings = self.settings.clone();
        let Ok(mut connection) = self.borrow(self.want(server, Some(&settings))).await? else {
            return Ok(Attempt::Failed);
        };
        if connection.is_suspect && Box::pin(connection.verify()).await.is_err() {
            self.worker.pool.close_suspects(server);
            return Ok(Attempt::Failed);
        }
        // While the connection was being opened, the replica may have restarted with less than it had.
        let as_of = self.worker.cluster().servers[server].standing().fresh_as_of;
        if as_of == Moment::NEVER || connection.is_outdated() {
            return Ok(Attempt::Failed);
        }
        if !request.is_ready_on(&mut connection, &settings) {
            let ready = Box::pin(async {
                let peer = connection.peer();
                let making = request.make_ready(&mut connection, &settings);
                let making = self.worker.cluster().unless_lost(peer, Duration::ZERO, making);
                LinkError::within(REPLICA_PATIENCE, making).await
            });
            match ready.await {
                Ok(()) => {}
                Err(LinkError::Server(error)) => {
                    debug!(
                        client = self.handle.id,
                        code = error.code,
                        "a replica refused a session's settings or statement"
                    );
                    self.worker.pool.give_back(connection, self.worker.cluster().now());
                    return Ok(Attempt::Refused);
                }
                Err(_) => return Ok(Attempt::Failed),
            }
        }
        if self.handle.is_interrupted() {
            return Ok(Attempt::Refused);
        }
        // Otherwise, once the pool was full, there would never be a lane to relieve it.
        let now = || self.worker.cluster().now();
        if let Some(ticket) = ticket.as_mut().filter(|ticket| ticket.may_share(server, now())) {
            let trip = Trip { as_of, now: now(), ..trip };
            return Ok(Box::pin(self.share_on(connection, ticket, (request, planned), trip)).await);
        }
        request.queue_on(&mut connection);
        self.connections[SIDE as usize] = Some(connection);
        let exchange =
            self.exchange(SIDE, request.expect(), request.next, Duration::ZERO, least_rows);
        let tail = match exchange.await.and_then(Tail::into_response) {
            Ok(tail) => tail,
            Err(Broken::End(end)) => return Err(end),
            Err(Broken::Unanswered(error)) => {
                if !Box::pin(self.may_rerun_read(SIDE, &error)).await {
                    return Err(End::ServerLost(error));
                }
                return self.lose(SIDE, error).map(|()| Attempt::Failed);
            }
        };
        self.after_execution(request, &tail.outcome, SIDE);
        let unwanted = match tail.outcome.error {
            Some(error) => (!is_final(error)).then_some(Attempt::Refused),
            None => trip.is_short(&tail.outcome).then_some(Attempt::Short),
        };
        if let Some(attempt) = unwanted.filter(|_| tail.is_whole)
            && let Some(connection) = self.connection(SIDE)
        {
            connection.link.channel.consume(tail.length);
            connection.has_warnings = true;
            connection.clear_marks();
            self.release_spare();
            return Ok(attempt);
        }
        if let Some(connection) = self.connection(SIDE) {
            request.offer(tail.bytes(connection), tail.is_whole, &tail.outcome, as_of);
        }
        self.count(planned, server, Reason::Fresh);
        self.record_leftovers(
            &planned.plan,
            &tail.outcome,
            SIDE,
            planned.view.primary.dialect.mariadb,
        );
        self.send_tail(SIDE, &tail).await?;
        Ok(Attempt::Answered)
    }
}

/// Whether an error means that the read was stopped on purpose, and must not run again.
pub(super) fn is_final(error: u16) -> bool {
    matches!(
        error,
        code::INTERRUPTED | code::SORT_ABORTED | code::MYSQL_TIMEOUT | code::MARIADB_TIMEOUT
    )
}
