//! Looking for input a little longer before a worker sleeps. Waking a core can take longer than a
//! query does, and whoever sends the input pays for that too.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::net;

/// About what a sleep and a wake-up cost on a virtual machine.
const LONGEST: Duration = Duration::from_micros(50);
/// Polling goes on while it saves this many sleeps for each time that it is in vain.
const COST_OF_A_MISS: u8 = 2;
const MOST_CREDIT: u8 = 16;
/// Without credit, only one wait in so many starts with polling, to see whether that pays again.
const TRIAL_INTERVAL: u8 = 64;

thread_local! {
    static WORKER: RefCell<Option<(Polling, Waker)>> = const { RefCell::new(None) };
}

/// Turns polling on for the thread that runs it. The runtime does not sleep while this is awake.
pub async fn stay_awake() {
    poll_fn(|cx| {
        WORKER.with_borrow_mut(|own| {
            own.get_or_insert_with(|| (Polling::default(), cx.waker().clone()));
        });
        Poll::Pending
    })
    .await
}

/// For the runtime to call whenever it has run out of tasks.
pub fn before_sleep() {
    WORKER.with_borrow_mut(|own| {
        if let Some((polling, waker)) = own
            && polling.goes_on(net::take_has_read(), Instant::now())
        {
            waker.wake_by_ref();
        }
    });
}

#[derive(Default)]
struct Polling {
    since: Option<Instant>,
    /// Input that the first look finds would have needed no sleep anyway.
    has_found_nothing: bool,
    credit: u8,
    waits: u8,
}

impl Polling {
    /// Whether to look again. `has_read` says whether there has been input since the last call.
    fn goes_on(&mut self, has_read: bool, now: Instant) -> bool {
        if has_read {
            let saved_a_sleep = self.since.is_some() && self.has_found_nothing;
            self.credit = MOST_CREDIT.min(self.credit + u8::from(saved_a_sleep));
            self.waits = (self.waits + 1) % TRIAL_INTERVAL;
            self.since = (self.credit > 0 || self.waits == 0).then_some(now);
        } else if self.since.take_if(|since| now - *since >= LONGEST).is_some() {
            self.credit = self.credit.saturating_sub(COST_OF_A_MISS);
        }
        self.has_found_nothing = !has_read;
        self.since.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of 10,000 waits that end in a sleep, and the mean microseconds of polling in one.
    /// Their lengths repeat these microseconds, and each look takes one.
    fn run(polling: &mut Polling, gaps: &[u64]) -> (f64, f64) {
        let (mut sleeps, mut polled, start) = (0, 0, Instant::now());
        for &gap in gaps.iter().cycle().take(10_000) {
            let at = |micros| start + Duration::from_micros(micros);
            let gave_up = (0..gap).find(|&look| !polling.goes_on(look == 0, at(look)));
            sleeps += u32::from(gave_up.is_some());
            polled += gave_up.unwrap_or(gap);
        }
        (f64::from(sleeps) / 1e4, polled as f64 / 1e4)
    }

    #[test]
    fn short_waits_need_no_sleep_even_among_a_few_long_ones() {
        assert!(run(&mut Polling::default(), &[20]).0 < 0.01);
        assert!(run(&mut Polling::default(), &[10, 30, 20, 40, 5, 15, 900]).0 < 0.16);
    }

    #[test]
    fn polling_stops_where_it_is_mostly_in_vain_and_returns_when_it_pays() {
        for gaps in [&[300][..], &[20, 300], &[1, 1, 1, 1, 300]] {
            let mut polling = Polling::default();
            run(&mut polling, &[20]);
            let (_, polled) = run(&mut polling, gaps);
            assert!(polled < 1.5, "{polled} µs with {gaps:?}");
            assert!(run(&mut polling, &[20]).0 < 0.01);
        }
    }

    #[test]
    fn a_worker_that_has_only_timers_never_polls() {
        let mut polling = Polling { credit: MOST_CREDIT, ..Polling::default() };
        assert!((0..1000).all(|_| !polling.goes_on(false, Instant::now())));
    }
}
