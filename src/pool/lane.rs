//! One server connection that carries many sessions' point reads at once. Those that arrive
//! together go out in one write, and their replies come back in one read.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker, ready};

use super::Connection;
use super::pace::{Pace, Timing};
use super::seat::{Delivery, Porter, Seat};
use crate::net::LinkError;
use crate::route::Moment;
use crate::wire::{Expect, Malformed, Outcome, Reply, Status};

/// Replies wait in memory for their clients, so a larger one is asked for again, on its own.
const LARGEST_REPLY: usize = 32 << 10;

struct Expected {
    scanner: Reply,
    /// `None` once the reply has grown too large, or the lane has stalled.
    porter: Option<Porter>,
    asked: Moment,
    /// Whether it is sent in one write with the one before.
    follows: bool,
}

pub(super) struct Lane {
    pub connection: Box<Connection>,
    pub opened: Moment,
    expected: VecDeque<Expected>,
    /// Whether reads have been queued since the last write.
    pub has_unsent: bool,
    /// How often the watchdog has come by since a reply last ended.
    pub silent_for: u8,
    pub stalled: Option<Moment>,
    last_reply: Option<Timing>,
    waker: Option<Waker>,
}

impl Lane {
    pub fn new(connection: Box<Connection>, opened: Moment, depth: usize) -> Self {
        let expected = VecDeque::with_capacity(depth);
        let (has_unsent, silent_for, stalled, last_reply, waker) = Default::default();
        Self { connection, opened, expected, has_unsent, silent_for, stalled, last_reply, waker }
    }

    pub fn depth(&self) -> usize {
        self.expected.len()
    }

    /// For a command that has just been queued on the connection. `next` numbers the reply.
    pub fn expect(&mut self, next: u8, asked: Moment) -> Seat {
        let (seat, porter) = Seat::new();
        let scanner = Reply::new(Expect::Results, self.connection.profile.capabilities, next);
        let follows = std::mem::replace(&mut self.has_unsent, true);
        self.expected.push_back(Expected { scanner, porter: Some(porter), asked, follows });
        // Its task runs after the sessions that are ready now, which so make up the batch.
        if !follows {
            self.wake();
        }
        seat
    }

    pub fn wake(&self) {
        self.waker.as_ref().inspect(|waker| waker.wake_by_ref());
    }

    /// Sends ahead of its task's turn. That task deals with whatever stops this.
    pub fn send_early(&mut self) {
        if self.has_unsent {
            let cx = &mut Context::from_waker(self.waker.as_ref().unwrap_or(Waker::noop()));
            self.has_unsent = !matches!(self.connection.link.poll_send(cx), Poll::Ready(Ok(())));
        }
    }

    /// Sends and receives. Ready when no reply is outstanding.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        pace: &Pace,
        now: Moment,
    ) -> Poll<Result<(), LinkError>> {
        self.waker.get_or_insert_with(|| cx.waker().clone());
        // Reading goes on even if writing must wait, or each end could wait for the other.
        if self.has_unsent && self.connection.link.poll_send(cx)?.is_ready() {
            self.has_unsent = false;
        }
        loop {
            // Checked after each read: the successor of a fenced server may have newer rows.
            if self.connection.is_fenced() {
                return Poll::Ready(Err(LinkError::passing("the server was replaced and fenced")));
            }
            self.deliver(pace, now)?;
            if self.expected.is_empty() {
                return Poll::Ready(Ok(()));
            }
            ready!(self.connection.link.channel.poll_fill(cx))?;
        }
    }

    fn deliver(&mut self, pace: &Pace, now: Moment) -> Result<(), Malformed> {
        let channel = &mut self.connection.link.channel;
        while let Some(first) = self.expected.front_mut() {
            let buffered = channel.buffered();
            let length = first.scanner.scan(buffered)?;
            let is_too_large = |own: &mut Porter| own.reply.len() + length > LARGEST_REPLY;
            if let Some(mut porter) = first.porter.take_if(is_too_large) {
                porter.delivery = Delivery::Unsuited;
            } else if let Some(porter) = &mut first.porter {
                porter.reply.extend_from_slice(&buffered[..length]);
            }
            channel.consume(length);
            if first.scanner.wants_file() {
                return Err(Malformed);
            }
            let is_done = first.scanner.is_done();
            let Some(done) = is_done.then(|| self.expected.pop_front()).flatten() else { break };
            let outcome = done.scanner.outcome;
            self.silent_for = 0;
            let timing = Timing { asked: done.asked, answered: now };
            pace.note(timing, self.last_reply.replace(timing), done.follows);
            // A read of a table replaces the warnings of the one before.
            self.connection.has_warnings = outcome.left_warnings();
            if let Some(mut porter) = done.porter {
                porter.delivery = match outcome.error {
                    Some(code) => Delivery::Error(code),
                    None if outcome.left_warnings() => Delivery::Unsuited,
                    None => Delivery::Reply(outcome),
                };
            }
        }
        Ok(())
    }

    /// Sends its reads elsewhere, and returns since when it has stalled. It stays open for their
    /// replies: closing would not end the server's thread, which would then count against no limit.
    pub fn stall(&mut self, now: Moment) -> Moment {
        self.expected.iter_mut().for_each(|own| own.porter = None);
        *self.stalled.get_or_insert(now)
    }
}

/// Whether the server read a whole table or index for it, as it does for a key of the wrong type.
pub fn was_scanned(outcome: &Outcome) -> bool {
    outcome.status.is_some_and(|status| status.contains(Status::SERVER_STATUS_NO_INDEX_USED))
}
