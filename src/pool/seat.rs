//! Where a session waits for its reply from a lane. Seats are used again with their memory, so that
//! a shared read allocates neither a channel nor a reply.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::wire::Outcome;

const SPARES_KEPT: usize = 1024;
/// Room for a usual row with its column definitions.
const BYTES_KEPT: usize = 2048;

thread_local! {
    static SPARES: RefCell<Vec<Rc<Shared>>> = const { RefCell::new(Vec::new()) };
}

/// What became of a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// The seat has the whole reply, numbered for the client.
    Reply(Outcome),
    /// The seat has the whole reply, which ends in the error with this code.
    Error(u16),
    /// The reply was large, or left a warning that the session may ask about.
    Unsuited,
    /// The lane stalled or broke.
    Nothing,
}

#[derive(Default)]
struct Shared {
    bytes: Cell<Vec<u8>>,
    delivery: Cell<Option<Delivery>>,
    waker: Cell<Option<Waker>>,
}

/// The session's end.
pub struct Seat {
    shared: Rc<Shared>,
    pub reply: Vec<u8>,
}

/// The lane's end. Dropping it tells the session.
pub(super) struct Porter {
    shared: Rc<Shared>,
    pub reply: Vec<u8>,
    pub delivery: Delivery,
}

impl Seat {
    pub(super) fn new() -> (Self, Porter) {
        let shared = SPARES.with_borrow_mut(Vec::pop).unwrap_or_default();
        let reply = shared.bytes.take();
        let porter = Porter { shared: shared.clone(), reply, delivery: Delivery::Nothing };
        (Self { shared, reply: Vec::new() }, porter)
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Delivery> {
        let Some(delivery) = self.shared.delivery.take() else {
            self.shared.waker.set(Some(cx.waker().clone()));
            return Poll::Pending;
        };
        self.reply = self.shared.bytes.take();
        Poll::Ready(delivery)
    }
}

impl Drop for Porter {
    fn drop(&mut self) {
        self.shared.bytes.set(std::mem::take(&mut self.reply));
        self.shared.delivery.set(Some(self.delivery));
        self.shared.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        // While the lane has it, one client's reply could still arrive there.
        if Rc::strong_count(&self.shared) > 1 || self.reply.capacity() > BYTES_KEPT {
            return;
        }
        self.reply.clear();
        self.shared.bytes.set(std::mem::take(&mut self.reply));
        self.shared.delivery.set(None);
        SPARES.with_borrow_mut(|spares| {
            if spares.len() < SPARES_KEPT {
                spares.push(self.shared.clone());
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn poll(seat: &mut Seat) -> Poll<Delivery> {
        seat.poll(&mut Context::from_waker(Waker::noop()))
    }

    fn deliver(mut porter: Porter, reply: &[u8]) {
        porter.reply.extend_from_slice(reply);
        porter.delivery = Delivery::Reply(Outcome::default());
    }

    #[test]
    fn a_reply_for_a_client_that_has_left_reaches_no_other() {
        let (left, late) = Seat::new();
        drop(left);
        let (mut seat, porter) = Seat::new();
        deliver(late, b"theirs");
        assert_eq!(poll(&mut seat), Poll::Pending);
        deliver(porter, b"mine");
        assert!(poll(&mut seat).is_ready());
        assert_eq!(seat.reply, b"mine");
    }

    #[test]
    fn a_seat_is_empty_when_it_is_used_again() {
        for was_collected in [true, false] {
            let (mut seat, porter) = Seat::new();
            deliver(porter, b"theirs");
            assert!(!was_collected || poll(&mut seat).is_ready());
            drop(seat);
            let (mut seat, porter) = Seat::new();
            assert_eq!(poll(&mut seat), Poll::Pending);
            drop(porter);
            assert_eq!(poll(&mut seat), Poll::Ready(Delivery::Nothing));
            assert_eq!(seat.reply, b"");
        }
    }
}
