//! Running a point read on a connection that other sessions' reads are using too. If that fails,
//! the read runs again on a connection of its own, unless it was killed or its client has left.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::leftovers::WarningsAfter;
use super::replica::{Attempt, is_final};
use super::request::Request;
use super::statement::Planned;
use super::{Session, Side, Worker};
use crate::cluster::PRIMARY;
use crate::pool::{Connection, Delivery, Passenger, Seat, Settings, was_scanned};
use crate::route::{Moment, Reason};
use crate::wire::{Expect, Outcome, ServerError, packet};

/// So that a lane's worth of commands takes little memory, and little time to send.
const LONGEST_COMMAND: usize = 4 << 10;
/// For a shape whose reply was large or had a warning, so that few of its reads run twice.
const PAUSE: Duration = Duration::from_secs(10);
/// After this, a read opens a connection itself.
const OPENING_PATIENCE: Duration = Duration::from_millis(100);

/// One worker's point reads.
#[derive(Default)]
pub struct Sharing {
    running: Cell<usize>,
    /// Until when each of these shapes stays off the lanes. A shape is its cached plan's address;
    /// should another plan come to have that, it only shares less for a while.
    paused: RefCell<HashMap<usize, Moment>>,
}

impl Sharing {
    pub fn tidy(&self, now: Moment) {
        self.paused.borrow_mut().retain(|_, until| *until > now);
    }
}

/// A point read, from its arrival until it has been answered in any way.
pub(super) struct Ticket {
    worker: Rc<Worker>,
    shape: usize,
    pub is_valid: bool,
    /// Set once it has looked for a lane in vain.
    waits_until: Option<Instant>,
}

impl Ticket {
    pub fn of(session: &Session, request: &Request, planned: &Planned) -> Option<Self> {
        let Planned { plan, .. } = planned;
        let is_small = request.payload.len() <= LONGEST_COMMAND
            && request.expect() == Expect::Results
            && request.execution().is_none_or(|own| own.long_data.is_empty());
        let is_point = plan.lookup.as_ref().is_some_and(|lookup| lookup.is_point);
        if !is_point || !is_small || plan.counts_found_rows {
            return None;
        }
        let (worker, shape) = (session.worker.clone(), Rc::as_ptr(plan).addr());
        let others = worker.sharing.running.replace(worker.sharing.running.get() + 1);
        // Alone, it has nobody to share with.
        let is_valid = others > 0 && !worker.sharing.paused.borrow().contains_key(&shape);
        Some(Self { worker, shape, is_valid, waits_until: None })
    }

    pub fn may_share(&self, server: usize, now: Moment) -> bool {
        self.is_valid && self.worker.lanes.serve(server, now)
    }

    /// Waits for a connection that is being opened, since it may become a lane.
    async fn await_lane(&mut self, opened: Rc<Notify>) -> Attempt {
        let until = *self.waits_until.get_or_insert_with(|| Instant::now() + OPENING_PATIENCE);
        if until <= Instant::now() {
            return Attempt::Again;
        }
        let _ = timeout_at(until, opened.notified()).await;
        Attempt::Waited
    }

    fn pause_shape(&self) {
        let until = self.worker.cluster().now() + PAUSE;
        self.worker.sharing.paused.borrow_mut().insert(self.shape, until);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.worker.sharing.running.update(|running| running - 1);
    }
}

struct Sharer<'a>(&'a mut Request, &'a Settings);

impl Passenger for Sharer<'_> {
    fn is_ready_on(&mut self, connection: &mut Connection) -> bool {
        connection.settings == *self.1 && self.0.is_ready_on(connection, self.1)
    }

    fn queue_on(&self, connection: &mut Connection) -> u8 {
        self.0.queue_on(connection);
        self.0.next
    }
}

/// Where a shared read runs, and why there.
#[derive(Clone, Copy)]
pub(super) struct Trip {
    pub server: usize,
    pub reason: Reason,
    /// The server was fresh as of then.
    pub as_of: Moment,
    pub now: Moment,
    /// Its reply counts only with so many.
    pub least_rows: u64,
}

impl Trip {
    pub fn is_short(&self, outcome: &Outcome) -> bool {
        outcome.rows.unwrap_or(0) < self.least_rows
    }
}

impl Session {
    /// Queues the read on a lane that is open, or on an idle connection that is in its state.
    /// Failing that, says what it had better wait for, if anything.
    fn board(&self, request: &mut Request, trip: Trip) -> Result<Seat, Option<Rc<Notify>>> {
        let (worker, read) = (&self.worker, &mut Sharer(request, &self.settings));
        let key = (trip.server, self.profile);
        if let Some(seat) = worker.lanes.join(key, read, true, trip.now) {
            return Ok(seat);
        }
        let want = self.want(trip.server, Some(&self.settings));
        if let Some(mut connection) = worker.pool.take(&want, trip.now) {
            if !connection.is_suspect && read.is_ready_on(&mut connection) {
                return Ok(worker.lanes.open(connection, read, trip.now));
            }
            worker.pool.put_back(connection);
            return Err(None);
        }
        // Lanes grow by one connection at a time, or a burst would open one for each client.
        let opened = worker.pool.openings.next_end(key).ok_or(None)?;
        worker.lanes.join(key, read, false, trip.now).ok_or(Some(opened))
    }

    /// Answers the read from a lane, if that can be done.
    pub(super) async fn share(
        &mut self,
        ticket: &mut Ticket,
        request: &mut Request,
        planned: &Planned,
        trip: Trip,
    ) -> Attempt {
        if self.handle.is_interrupted() {
            return Box::pin(self.fail_read(request, ServerError::interrupted())).await;
        }
        match self.board(request, trip) {
            Ok(seat) => self.await_delivery(seat, ticket, request, planned, trip).await,
            Err(Some(opened)) => Box::pin(ticket.await_lane(opened)).await,
            Err(None) => Attempt::Again,
        }
    }

    /// As [`Self::share`], on the primary, unless that may be going. Returns whether it answered.
    pub(super) async fn share_primary(
        &mut self,
        ticket: &mut Ticket,
        request: &mut Request,
        planned: &Planned,
        reason: Reason,
    ) -> bool {
        let worker = self.worker.clone();
        let cluster = worker.cluster();
        loop {
            let now = cluster.now();
            if !ticket.may_share(PRIMARY, now)
                || !cluster.is_unchallenged(now)
                || cluster.primary_is_lost()
            {
                return false;
            }
            let trip = Trip { server: PRIMARY, reason, as_of: now, now, least_rows: 0 };
            match self.share(ticket, request, planned, trip).await {
                Attempt::Waited => {}
                attempt => return matches!(attempt, Attempt::Answered),
            }
        }
    }

    /// As [`Self::share`], on a connection on which the read is ready.
    pub(super) async fn share_on(
        &mut self,
        connection: Box<Connection>,
        ticket: &mut Ticket,
        (request, planned): (&mut Request, &Planned),
        trip: Trip,
    ) -> Attempt {
        let seat = self.worker.lanes.open(connection, &Sharer(request, &self.settings), trip.now);
        self.await_delivery(seat, ticket, request, planned, trip).await
    }

    async fn await_delivery(
        &mut self,
        mut seat: Seat,
        ticket: &mut Ticket,
        request: &mut Request,
        planned: &Planned,
        trip: Trip,
    ) -> Attempt {
        self.handle.start_shared(trip.server);
        // `KILL QUERY` cannot stop the shared thread, so the read's response is discarded.
        let delivery = poll_fn(|cx| match seat.poll(cx) {
            Poll::Pending if self.handle.is_interrupted() => Poll::Ready(Delivery::Nothing),
            polled => polled,
        })
        .await;
        self.handle.finish();
        ticket.is_valid = false;
        let outcome = match delivery {
            Delivery::Reply(outcome) => outcome,
            Delivery::Error(code) if is_final(code) => {
                let error = packet::payloads(&seat.reply).last().map(ServerError::parse);
                let error = error.and_then(Result::ok).unwrap_or_else(ServerError::interrupted);
                return Box::pin(self.fail_read(request, error)).await;
            }
            Delivery::Error(_) | Delivery::Unsuited => {
                ticket.pause_shape();
                return Box::pin(self.permit_rerun(request, Attempt::Again)).await;
            }
            Delivery::Nothing => return Box::pin(self.permit_rerun(request, Attempt::Again)).await,
        };
        if was_scanned(&outcome) {
            ticket.pause_shape();
        }
        if trip.is_short(&outcome) {
            return Box::pin(self.permit_rerun(request, Attempt::Short)).await;
        }
        request.offer(&seat.reply, true, &outcome, trip.as_of);
        self.count(planned, trip.server, trip.reason);
        let side = if trip.server == PRIMARY { Side::Primary } else { Side::Replica };
        self.leftovers.record(&planned.plan, &outcome, side);
        self.leftovers.record_warnings(WarningsAfter::Cleared, side);
        self.unsent = Some(seat);
        Attempt::Answered
    }

    /// Returns `rerun`, unless the client has left or its query has been killed.
    async fn permit_rerun(&mut self, request: &Request, rerun: Attempt) -> Attempt {
        if self.client.has_ended() {
            self.abort_session().await
        } else if self.handle.is_interrupted() {
            self.fail_read(request, ServerError::interrupted()).await
        } else {
            rerun
        }
    }

    async fn fail_read(&mut self, request: &Request, error: ServerError) -> Attempt {
        match self.refuse(request.next, error).await {
            Ok(()) => Attempt::Answered,
            Err(_) => self.abort_session().await,
        }
    }

    /// Never returns: the session's task drops it.
    async fn abort_session(&self) -> Attempt {
        self.handle.close();
        std::future::pending().await
    }
}
