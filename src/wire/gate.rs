//! Keeps a reply from the client until it is known to have enough rows.

use super::Reply;

/// It leaves room in the buffer. A longer reply that still lacks rows counts as one with none.
const MOST_HELD: usize = 60 << 10;

pub struct Gate {
    least_rows: u64,
    /// The number of the reply's first packet.
    first: u8,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Holding,
    Open,
    Dropping,
}

impl Gate {
    /// For a reply of which nothing has been scanned.
    pub fn new(reply: &Reply, least_rows: u64) -> Self {
        let state = if least_rows == 0 { State::Open } else { State::Holding };
        Self { least_rows, first: reply.sequence, state }
    }

    pub fn is_open(&self) -> bool {
        self.state == State::Open
    }

    /// Says how much to throw away from the start of `held`, which is all that has been scanned
    /// and not yet passed on. Of a reply that is dropped, an error stays, as a reply by itself.
    pub fn trim(&mut self, reply: &mut Reply, held: &mut [u8]) -> usize {
        if self.state == State::Holding && reply.rows_begun() >= self.least_rows {
            self.state = State::Open;
        } else if self.state == State::Holding && held.len() > MOST_HELD {
            self.state = State::Dropping;
        }
        if self.state != State::Dropping {
            return 0;
        }
        reply.outcome.rows = None;
        let dropped = held.len().saturating_sub(reply.error_bytes());
        if let [_, _, _, sequence, ..] = &mut held[dropped..] {
            *sequence = self.first;
        }
        dropped
    }
}
