//! How fresh one replica is: the time of the newest sample of the primary that it has applied.

use std::collections::VecDeque;
use std::rc::Rc;

use super::position::Position;
use crate::route::Moment;

const MOST_PENDING: usize = 1024;

pub struct Sample {
    /// Just before the primary was asked, so all that it had committed by then is in `position`.
    pub asked: Moment,
    pub position: Position,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Check {
    /// Its position has not yet been compared with a later one of the primary.
    #[default]
    Pending,
    Passed,
    /// It is beyond a later position of the primary, so they count in different logs.
    Ahead,
}

#[derive(Default)]
pub struct Horizon {
    /// Samples from before this time say nothing about the replica as it is now.
    since: Moment,
    /// Samples that it has not reached. A busy replica never matches the newest.
    pending: VecDeque<Rc<Sample>>,
    /// Its position, and when that was heard.
    applied: Option<(Position, Moment)>,
    check: Check,
    fresh_as_of: Moment,
    newest: Moment,
}

impl Horizon {
    pub fn forget(&mut self, now: Moment) {
        *self = Self { since: now, ..Self::default() };
    }

    pub fn fresh_as_of(&self) -> Moment {
        self.fresh_as_of
    }

    /// The time of the newest sample.
    pub fn newest(&self) -> Moment {
        self.newest
    }

    /// The time of the oldest sample that it has not reached.
    pub fn behind_since(&self) -> Option<Moment> {
        self.pending.front().map(|sample| sample.asked)
    }

    pub fn is_ahead(&self) -> bool {
        self.check == Check::Ahead
    }

    pub fn sampled(&mut self, sample: Rc<Sample>) {
        if sample.asked <= self.since {
            return;
        }
        self.newest = sample.asked;
        if let Some((applied, heard)) = &self.applied
            && *heard < sample.asked
        {
            if applied.is_beyond(&sample.position) {
                self.check = Check::Ahead;
                self.fresh_as_of = Moment::NEVER;
            } else if self.check == Check::Pending {
                self.check = Check::Passed;
            }
        }
        if self.pending.len() >= MOST_PENDING {
            // Thinning makes a far-behind replica look a little staler, never fresher.
            let mut keep = false;
            self.pending.retain(|_| {
                keep = !keep;
                keep
            });
        }
        self.pending.push_back(sample);
        self.advance();
    }

    /// Goes by the last sample of a lost primary, whose log the replica is known to count in.
    pub fn resume(&mut self, last: Rc<Sample>) {
        if self.newest == Moment::NEVER {
            (self.newest, self.check) = (last.asked, Check::Passed);
            self.pending.push_back(last);
            self.advance();
        }
    }

    pub fn applied(&mut self, position: Position, now: Moment) {
        // It has been rewound, or it has begun to follow the primary's new log.
        if self.applied.as_ref().is_some_and(|(before, _)| {
            before.is_beyond(&position) || self.is_ahead() && !before.is_in_same_file(&position)
        }) {
            self.forget(now);
        }
        // While the position stands, the earlier time lets the next sample check it.
        if self.applied.as_ref().is_none_or(|(before, _)| *before != position) {
            self.applied = Some((position, now));
        }
        self.advance();
    }

    fn advance(&mut self) {
        let (Some((applied, _)), Check::Passed) = (&self.applied, self.check) else { return };
        // A MariaDB sequence number can fall, and the samples from before that are never reached.
        let mut index = 0;
        while let Some(sample) = self.pending.get(index) {
            if applied.has_reached(&sample.position) {
                self.fresh_as_of = sample.asked;
                self.pending.drain(..=index);
                index = 0;
            } else if applied.has_reached_by_file(&sample.position) {
                index += 1;
            } else {
                break;
            }
        }
    }
}
