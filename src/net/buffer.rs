//! Bytes that have been read and not yet used. Memory is borrowed only while there are some, so
//! an idle connection costs none.

use std::cell::RefCell;

const SIZE: usize = 64 * 1024;
const SPARES_KEPT: usize = 16;
const PAYLOADS_KEPT: usize = 256;
const LARGEST_PAYLOAD_KEPT: usize = 2048;

thread_local! {
    static SPARES: RefCell<Vec<Box<[u8]>>> = const { RefCell::new(Vec::new()) };
    static PAYLOADS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// An empty one, with an earlier one's memory if there is any.
pub fn new_payload() -> Vec<u8> {
    PAYLOADS.with_borrow_mut(Vec::pop).unwrap_or_default()
}

pub fn recycle_payload(mut payload: Vec<u8>) {
    payload.clear();
    PAYLOADS.with_borrow_mut(|kept| {
        if kept.len() < PAYLOADS_KEPT && payload.capacity() <= LARGEST_PAYLOAD_KEPT {
            kept.push(payload);
        }
    });
}

#[derive(Default)]
pub struct Buffer {
    memory: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Buffer {
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.end]
    }

    /// Room to read into, to be followed by [`Self::filled`].
    pub fn room(&mut self) -> &mut [u8] {
        if self.memory.is_empty() {
            self.memory = SPARES.with_borrow_mut(Vec::pop).unwrap_or_else(|| vec![0; SIZE].into());
        } else if self.start > 0 {
            self.memory.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        &mut self.memory[self.end..]
    }

    pub fn filled(&mut self, count: usize) {
        self.end += count;
        self.consume(0);
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start == self.end && !self.memory.is_empty() {
            let memory = std::mem::take(self).memory;
            SPARES.with_borrow_mut(|spares| {
                if spares.len() < SPARES_KEPT {
                    spares.push(memory);
                }
            });
        }
    }
}
