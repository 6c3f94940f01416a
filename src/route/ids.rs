//! How low the generated ids can be that are being committed just now.
//!
//! A replica can have a row a moment before the primary shows it. An insert's ids are higher than
//! any that a lookup had found before it was sent, so rows up to there cannot be such a one.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::Moment;

/// A table's hash, and when something last happened that may have set its counter back.
pub type Counter = (u64, Moment);

/// For the tables that share one slot.
pub struct Ids {
    state: Mutex<State>,
    /// The least of `floors`, to be read without the lock.
    floor: AtomicU64,
}

#[derive(Default)]
struct State {
    counter: Counter,
    highest_found: u64,
    /// For each commit in flight, a number that all its ids are above.
    floors: Vec<u64>,
}

impl Default for Ids {
    fn default() -> Self {
        Self { state: Mutex::default(), floor: u64::MAX.into() }
    }
}

impl Ids {
    pub fn may_be_in_flight(&self, id: u64) -> bool {
        id > self.floor.load(SeqCst)
    }

    pub fn found(&self, counter: Counter, id: u64) {
        let mut state = self.state.lock();
        let earlier = if state.counter == counter { state.highest_found } else { 0 };
        (state.counter, state.highest_found) = (counter, earlier.max(id));
    }

    /// Ids that are generated from now on are above this.
    pub fn next_floor(&self, counter: Counter) -> u64 {
        let state = self.state.lock();
        if state.counter == counter { state.highest_found } else { 0 }
    }

    pub fn begin(&self, floor: u64) {
        let floors = &mut self.state.lock().floors;
        floors.push(floor);
        self.floor.fetch_min(floor, SeqCst);
    }

    pub fn end(&self, floor: u64) {
        let floors = &mut self.state.lock().floors;
        if let Some(at) = floors.iter().position(|&own| own == floor) {
            floors.swap_remove(at);
        }
        self.floor.store(floors.iter().copied().min().unwrap_or(u64::MAX), SeqCst);
    }
}
