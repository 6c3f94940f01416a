//! The statement shapes that have run most of late, in bounded memory.

use std::sync::Arc;

use foldhash::HashMap;

use super::traffic::ByReason;
use crate::route::{Moment, Reason};
use crate::sql::Usage;

/// When there are twice this many, the coldest go. One that ran only once is among the first.
const KEPT: usize = 512;
/// In this many seconds, a run loses about two thirds of its weight.
const MEMORY: f64 = 60.0;

#[derive(Default)]
pub struct Busiest(HashMap<u64, Shape>);

#[derive(Clone)]
pub struct Shape {
    pub text: Arc<str>,
    /// Since it entered the table.
    pub runs: ByReason,
    /// Its runs, each weighted by how recent it was at `as_of`.
    heat: f64,
    as_of: Moment,
}

impl Shape {
    fn heat(&self, now: Moment) -> f64 {
        self.heat * (-now.since(self.as_of).as_secs_f64() / MEMORY).exp()
    }

    /// Runs a second, averaged over about a minute, or over Sluice's life if that is shorter.
    pub fn rate(&self, now: Moment) -> f64 {
        let age = now.since(Moment::NEVER).as_secs_f64().max(1.0);
        self.heat(now) / (MEMORY * (1.0 - (-age / MEMORY).exp()))
    }
}

impl Busiest {
    /// Takes the counts out of `usage`.
    pub fn absorb(&mut self, usage: &Usage, now: Moment) {
        let shape = self.0.entry(usage.id).or_insert_with(|| Shape {
            text: usage.text.clone(),
            runs: ByReason::default(),
            heat: 0.0,
            as_of: now,
        });
        (shape.heat, shape.as_of) = (shape.heat(now), now);
        for (&reason, count) in Reason::ALL.iter().zip(&usage.counts) {
            shape.heat += f64::from(count.get());
            shape.runs.add(reason, count.take().into());
        }
        if self.0.len() >= 2 * KEPT {
            for (_, id) in self.ranked(now).split_off(KEPT) {
                self.0.remove(&id);
            }
        }
    }

    /// The busiest first.
    pub fn top(&self, count: usize, now: Moment) -> Vec<Shape> {
        self.ranked(now).iter().take(count).filter_map(|(_, id)| self.0.get(id)).cloned().collect()
    }

    fn ranked(&self, now: Moment) -> Vec<(f64, u64)> {
        let mut all: Vec<_> = self.0.iter().map(|(&id, shape)| (shape.heat(now), id)).collect();
        all.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        all
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn run(busiest: &mut Busiest, id: u64, times: u32, second: u64) {
        let (text, (counts, is_listed)) = (id.to_string().into(), Default::default());
        let usage = Usage { text, id, is_read: true, counts, is_listed };
        usage.counts[Reason::Fresh as usize].set(times);
        busiest.absorb(&usage, at(second));
        assert_eq!(usage.counts[Reason::Fresh as usize].get(), 0);
    }

    fn at(second: u64) -> Moment {
        Moment::NEVER + Duration::from_secs(second)
    }

    fn top(busiest: &Busiest, second: u64) -> Vec<(String, u64)> {
        let shapes = busiest.top(2, at(second));
        shapes.iter().map(|shape| (shape.text.to_string(), shape.runs.total())).collect()
    }

    #[test]
    fn shapes_that_never_repeat_push_out_none_that_do() {
        let mut busiest = Busiest::default();
        run(&mut busiest, 1, 50, 0);
        for second in 1..=20 {
            (0..2000).for_each(|n| run(&mut busiest, second * 10_000 + n, 1, second));
            run(&mut busiest, 2, 2, second);
            assert!(busiest.0.len() < 2 * KEPT);
        }
        assert_eq!(top(&busiest, 20), [("1".into(), 50), ("2".into(), 40)]);
    }

    #[test]
    fn what_was_busy_long_ago_gives_way() {
        let mut busiest = Busiest::default();
        run(&mut busiest, 1, 1_000_000, 0);
        run(&mut busiest, 2, 5, 3600);
        assert_eq!(top(&busiest, 3600), [("2".into(), 5), ("1".into(), 1_000_000)]);
    }

    #[test]
    fn a_steady_rate_is_right_from_the_start() {
        let mut busiest = Busiest::default();
        for second in 1..300 {
            run(&mut busiest, 1, 100, second);
            let rate = busiest.top(1, at(second))[0].rate(at(second));
            assert!((99.0..102.0).contains(&rate), "{rate}");
        }
    }
}
