use std::rc::Rc;
use std::time::Duration;

use super::*;
use crate::cluster::horizon::{Horizon, Sample};
use crate::route::Moment;

fn at(time: u64) -> Moment {
    Moment::NEVER + Duration::from_millis(time)
}

/// Positions are written as one number: a million for each file, plus the offset.
fn place(number: u64) -> Position {
    position(&format!("log.{}", number / 1_000_000), number % 1_000_000, Gtids::Off)
}

fn sample(horizon: &mut Horizon, time: u64, number: u64) {
    horizon.sampled(Rc::new(Sample { asked: at(time), position: place(number) }));
}

/// A replica at 100 that is fresh as of time 2.
fn caught_up() -> Horizon {
    let mut horizon = Horizon::default();
    horizon.applied(place(100), at(1));
    sample(&mut horizon, 2, 100);
    assert_eq!(horizon.fresh_as_of(), at(2));
    horizon
}

#[test]
fn an_idle_replica_is_as_fresh_as_the_newest_sample() {
    let mut horizon = caught_up();
    sample(&mut horizon, 9, 100);
    assert_eq!((horizon.fresh_as_of(), horizon.behind_since()), (at(9), None));
}

#[test]
fn a_busy_replica_is_as_fresh_as_the_last_sample_that_it_reached() {
    let mut horizon = caught_up();
    for (time, number) in [(10, 200), (20, 300), (30, 400)] {
        sample(&mut horizon, time, number);
    }
    assert_eq!((horizon.fresh_as_of(), horizon.behind_since()), (at(2), Some(at(10))));
    horizon.applied(place(399), at(35));
    assert_eq!((horizon.fresh_as_of(), horizon.behind_since()), (at(20), Some(at(30))));
    assert_eq!(horizon.newest(), at(30));
}

#[test]
fn a_position_counts_only_once_a_later_sample_has_checked_it() {
    let mut horizon = Horizon::default();
    sample(&mut horizon, 1, 100);
    horizon.applied(place(150), at(3));
    // It was asked for before the position was heard, so being behind that means nothing.
    sample(&mut horizon, 2, 120);
    assert_eq!((horizon.fresh_as_of(), horizon.is_ahead()), (Moment::NEVER, false));
    sample(&mut horizon, 4, 200);
    assert_eq!(horizon.fresh_as_of(), at(2));
}

#[test]
fn a_replica_ahead_of_a_reset_log_is_not_trusted_when_the_log_grows_past_it() {
    let mut horizon = caught_up();
    sample(&mut horizon, 3, 4);
    sample(&mut horizon, 4, 100);
    horizon.applied(place(200), at(5));
    sample(&mut horizon, 6, 200);
    assert_eq!((horizon.fresh_as_of(), horizon.is_ahead()), (Moment::NEVER, true));
}

#[test]
fn a_replica_that_was_ahead_rejoins_in_the_new_log() {
    let mut horizon = Horizon::default();
    horizon.applied(place(8_000_100), at(1));
    sample(&mut horizon, 2, 1_000_004);
    assert!(horizon.is_ahead());
    horizon.applied(place(1_000_004), at(3));
    sample(&mut horizon, 4, 1_000_004);
    assert_eq!((horizon.fresh_as_of(), horizon.is_ahead()), (at(4), false));
}

#[test]
fn a_rewound_replica_starts_again() {
    let mut horizon = caught_up();
    horizon.applied(place(50), at(3));
    sample(&mut horizon, 4, 100);
    assert_eq!(horizon.fresh_as_of(), Moment::NEVER);
    horizon.applied(place(100), at(5));
    assert_eq!(horizon.fresh_as_of(), at(4));
}

#[test]
fn a_sample_asked_for_before_forgetting_is_ignored() {
    let mut horizon = caught_up();
    horizon.forget(at(5));
    sample(&mut horizon, 4, 100);
    horizon.applied(place(100), at(6));
    sample(&mut horizon, 7, 200);
    assert_eq!(horizon.fresh_as_of(), Moment::NEVER);
}

#[test]
fn a_far_behind_replica_never_looks_fresher_than_it_is() {
    let mut horizon = caught_up();
    (101..=10_000).for_each(|step| sample(&mut horizon, step, step));
    assert_eq!(horizon.behind_since(), Some(at(101)));
    for step in 101..=10_000 {
        horizon.applied(place(step), at(20_000 + step));
        assert!(horizon.fresh_as_of() <= at(step));
    }
    assert_eq!(horizon.fresh_as_of(), at(10_000));
}

#[test]
fn without_a_primary_a_position_is_held_against_its_last_sample() {
    let mut horizon = caught_up();
    horizon.forget(at(10));
    horizon.applied(place(99), at(11));
    horizon.resume(Rc::new(Sample { asked: at(2), position: place(100) }));
    assert_eq!(horizon.fresh_as_of(), Moment::NEVER);
    horizon.applied(place(101), at(12));
    assert_eq!(horizon.fresh_as_of(), at(2));
}

#[test]
fn falling_mariadb_sequence_number_does_not_stall_the_watermark() {
    let mut horizon = Horizon::default();
    horizon.applied(position("log.1", 10, domains("0-1-9")), at(1));
    for (time, offset, gtid) in [(2, 20, "0-1-1000"), (3, 30, "0-1-10"), (4, 40, "0-1-11")] {
        let position = position("log.1", offset, domains(gtid));
        horizon.sampled(Rc::new(Sample { asked: at(time), position }));
    }
    horizon.applied(position("log.1", 30, domains("0-1-10")), at(5));
    assert_eq!((horizon.fresh_as_of(), horizon.behind_since()), (at(3), Some(at(4))));
}
