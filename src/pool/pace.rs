//! How quickly a server gets through a lane's reads, and so how many may wait behind each other.
//! Times are in nanoseconds, which are cheaper to divide than a `Duration`.

use std::cell::Cell;

use crate::route::Moment;

/// About a round trip. A lookup in memory takes a part of this, and one from a disk takes more.
const SHORT_WAIT: u64 = 200_000;
/// Replies that are read together seem to have taken no time.
const QUICKEST: u64 = 25_000;
/// Low, so that a server that has warmed up is soon seen to have.
const SLOWEST: u64 = 800_000;

/// When a read was queued and when its reply ended.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub asked: Moment,
    pub answered: Moment,
}

#[derive(Clone)]
pub(super) struct Pace {
    /// The median time for a read. Any thread on a busy server is held up now and then, so a mean
    /// would spread the reads over more threads just when that costs most.
    median: Cell<u64>,
    /// The least that a reply has lately taken.
    round_trip: Cell<u64>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { median: QUICKEST.into(), round_trip: 1_000_000_000.into() }
    }
}

impl Pace {
    /// Notes a read and the one before it on its lane, which may have been sent `together`.
    pub fn note(&self, read: Timing, before: Option<Timing>, together: bool) {
        let (latency, median) = (read.answered.nanos_since(read.asked), self.median.get());
        self.round_trip.update(|least| latency.min(least + least / 256).max(QUICKEST));
        // Unless it had to wait for that one, the time between their replies is not the server's.
        let waited =
            |own: &Timing| together || own.answered.nanos_since(read.asked) > self.round_trip.get();
        let took = match before.filter(waited) {
            Some(before) => read.answered.nanos_since(before.answered),
            None if latency < median => latency,
            None => return,
        };
        let moved = if took > median { median + median / 16 } else { median - median / 16 };
        self.median.set(moved.clamp(QUICKEST, SLOWEST));
    }

    /// How many reads the server gets through in a short wait. None, if it is slow.
    pub fn short_queue(&self) -> usize {
        (SHORT_WAIT / self.median.get()) as usize
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Runs reads on a lane that `clients` keep busy. All times are microseconds.
    fn queue_after(pace: &Pace, clients: usize, round_trip: u64, times: &[u64]) -> usize {
        let moment = |micros| Moment::NEVER + Duration::from_micros(micros);
        let mut asked: Vec<_> = (0..clients as u64).map(|at| at * round_trip / 8).collect();
        let (mut answered, mut before) = (0, None);
        for (at, took) in times.iter().cycle().take(300).enumerate() {
            answered = u64::max(answered, asked[at] + round_trip) + took;
            let read = Timing { asked: moment(asked[at]), answered: moment(answered) };
            pace.note(read, before.replace(read), false);
            asked.push(answered);
        }
        pace.short_queue()
    }

    #[test]
    fn the_usual_read_decides() {
        let pace = Pace::default();
        assert_eq!(queue_after(&pace, 8, 50, &[10, 50_000, 10]), 8);
        assert_eq!(queue_after(&pace, 8, 50, &[900, 30, 1200]), 0);
        assert_eq!(queue_after(&pace, 8, 50, &[58, 50_000, 10, 58]), 3);
    }

    #[test]
    fn a_far_server_is_not_taken_for_a_slow_one() {
        assert_eq!(queue_after(&Pace::default(), 8, 4000, &[20]), 8);
        assert_eq!(queue_after(&Pace::default(), 8, 4000, &[1000]), 0);
    }

    #[test]
    fn quick_reads_that_run_alone_show_that_a_server_has_warmed_up() {
        let pace = Pace::default();
        assert_eq!(queue_after(&pace, 8, 50, &[1000]), 0);
        assert_eq!(queue_after(&pace, 1, 50, &[30]), 2);
    }
}
