//! One worker's shared connections. A lane lasts only while it has reads, and then its connection
//! goes back to the pool.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::lane::Lane;
use super::pace::Pace;
use super::{Connection, Pool, Profile, Seat};
use crate::cluster::PLACES;
use crate::route::Moment;

/// The most reads that wait on one lane. A server runs them one after another, but so many arrive
/// at once only when Sluice, and not the server, is the limit.
const DEPTH: usize = 64;
/// A read joins a long queue that has already been sent only if this many lanes are busy, so that
/// a server with many cores can use them.
const SPREAD: usize = 8;
/// On a slow server only reads that arrive together share, in pairs, which show its pace.
const DEPTH_IF_SLOW: usize = 2;
/// A lane takes no more reads after this, so that the pool sees its connection again.
const LIFE: Duration = Duration::from_secs(10);
const LIFE_WHILE_OTHERS_WAIT: Duration = Duration::from_millis(10);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// A lane that ends no reply for this many intervals has stalled.
const STALL: u8 = 3;
/// A server gets no shared reads during a stall, nor for this many times as long afterwards. So a
/// lock or an overload costs only a few reads that run twice.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Held by the task that drives the lane, and by the list of those that are open.
type Shared = Rc<RefCell<Lane>>;

pub struct Lanes {
    pool: Rc<Pool>,
    /// For each server, the newest last.
    open: RefCell<Vec<Vec<Shared>>>,
    /// For each server, until when it gets no shared reads.
    resting: Vec<Cell<Moment>>,
    paces: Vec<Pace>,
    has_queued: Cell<bool>,
    is_watching: Cell<bool>,
    watch_wanted: Notify,
}

/// A read that can be sent on a connection that is in the right state.
pub trait Passenger {
    /// Whether it can be sent as it is.
    fn is_ready_on(&mut self, connection: &mut Connection) -> bool;
    /// Returns the number that its reply starts with. It was last asked about this connection.
    fn queue_on(&self, connection: &mut Connection) -> u8;
}

impl Lanes {
    pub fn new(pool: Rc<Pool>) -> Rc<Self> {
        let open = RefCell::new(vec![Vec::new(); PLACES]);
        let resting = vec![Cell::default(); PLACES];
        Rc::new(Self {
            pool,
            open,
            resting,
            has_queued: false.into(),
            paces: vec![Pace::default(); PLACES],
            is_watching: false.into(),
            watch_wanted: Notify::new(),
        })
    }

    pub fn serve(&self, server: usize, now: Moment) -> bool {
        self.resting[server].get() < now
    }

    /// Queues the read on a lane, unless it `may_spread` and had better have a new one.
    pub fn join(
        &self,
        (server, profile): (usize, Profile),
        read: &mut impl Passenger,
        may_spread: bool,
        now: Moment,
    ) -> Option<Seat> {
        let (open, is_crowded) = (&self.open.borrow()[server], self.pool.has_waiters(server));
        let life = if is_crowded { LIFE_WHILE_OTHERS_WAIT } else { LIFE };
        // The most reads on a lane that it joins, if that has some unsent and if it has none.
        let (filling, sent) = match self.paces[server].short_queue() {
            _ if is_crowded || !may_spread => (DEPTH, DEPTH),
            0 => (DEPTH_IF_SLOW, 0),
            short if open.len() < SPREAD => (DEPTH, short),
            _ => (DEPTH, DEPTH),
        };
        let mut takes = |lane: &mut Lane, most: usize| {
            lane.depth() < most
                && lane.silent_for < STALL - 1
                && lane.stalled.is_none()
                && now.since(lane.opened) < life
                && lane.connection.profile == profile
                && lane.connection.is_current()
                && !lane.connection.must_purge_statements()
                && read.is_ready_on(&mut lane.connection)
        };
        let is_filling = |shared: &&Shared| {
            let lane = &mut *shared.borrow_mut();
            lane.has_unsent && takes(lane, filling)
        };
        let mut chosen = open.iter().rev().find(is_filling);
        if chosen.is_none() {
            let usable = open.iter().filter(|shared| takes(&mut shared.borrow_mut(), sent));
            chosen = usable.min_by_key(|shared| shared.borrow().depth());
        }
        let mut lane = chosen?.borrow_mut();
        self.has_queued.set(true);
        // A prepared statement has another id on each connection that it was asked about.
        let next =
            read.is_ready_on(&mut lane.connection).then(|| read.queue_on(&mut lane.connection))?;
        Some(lane.expect(next, now))
    }

    /// Makes a lane of a connection on which the read is ready, and queues it there.
    pub fn open(
        self: &Rc<Self>,
        mut connection: Box<Connection>,
        read: &impl Passenger,
        now: Moment,
    ) -> Seat {
        let (server, next) = (connection.server, read.queue_on(&mut connection));
        connection.clear_marks();
        let mut lane = Lane::new(connection, now, DEPTH);
        let seat = lane.expect(next, now);
        let shared = Rc::new(RefCell::new(lane));
        self.has_queued.set(true);
        self.open.borrow_mut()[server].push(shared.clone());
        spawn_local(self.clone().drive(server, shared));
        if !self.is_watching.replace(true) {
            self.watch_wanted.notify_one();
        }
        seat
    }

    /// Sends what is queued, so that the servers work while the clients are being answered.
    pub fn send_queued(&self) {
        if self.has_queued.take() {
            self.open.borrow().iter().flatten().for_each(|lane| lane.borrow_mut().send_early());
        }
    }

    async fn drive(self: Rc<Self>, server: usize, shared: Shared) {
        let drained = poll_fn(|cx| self.advance(&mut shared.borrow_mut(), cx)).await;
        self.open.borrow_mut()[server].retain(|other| !Rc::ptr_eq(other, &shared));
        if drained && let Some(lane) = Rc::into_inner(shared) {
            self.pool.give_back(lane.into_inner().connection, self.pool.now());
        }
    }

    /// Ready when the lane has ended, with whether its connection can be used again.
    fn advance(&self, lane: &mut Lane, cx: &mut Context<'_>) -> Poll<bool> {
        let now = self.pool.now();
        if let Poll::Ready(drained) = lane.poll(cx, &self.paces[lane.connection.server], now) {
            return Poll::Ready(drained.is_ok());
        }
        if lane.silent_for < STALL && lane.stalled.is_none() {
            return Poll::Pending;
        }
        let stalled_for = now.since(lane.stall(now)) + WATCH_INTERVAL * STALL.into();
        let until = now + LONGEST_REST.min(REST_FACTOR * stalled_for);
        self.resting[lane.connection.server].update(|before| before.max(until));
        if lane.connection.is_current() { Poll::Pending } else { Poll::Ready(false) }
    }

    /// Finds the lanes that have stalled, so that no read needs a timer of its own.
    pub async fn watch(&self) -> std::convert::Infallible {
        loop {
            self.watch_wanted.notified().await;
            while self.is_watching.get() {
                sleep(WATCH_INTERVAL).await;
                let open = self.open.borrow();
                for shared in open.iter().flatten() {
                    let mut lane = shared.borrow_mut();
                    lane.silent_for = lane.silent_for.saturating_add(1);
                    lane.wake();
                }
                self.is_watching.set(open.iter().any(|lanes| !lanes.is_empty()));
            }
        }
    }
}
