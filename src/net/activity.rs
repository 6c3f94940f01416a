//! Whether this thread's sockets have had input lately.

use std::cell::Cell;

thread_local! {
    static HAS_READ: Cell<bool> = const { Cell::new(false) };
}

pub fn note_read() {
    HAS_READ.set(true);
}

/// Whether there has been any since the last call.
pub fn take_has_read() -> bool {
    HAS_READ.take()
}
