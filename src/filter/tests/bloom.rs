//! The size of a filter, its false positives, and when it counts as worn.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::*;

fn sized(expected: u64, capacity: Option<u64>, error_rate: f64) -> Keys {
    keys(integers("bigint", false), Size::new(expected, capacity, error_rate))
}

fn add(keys: &Keys, range: Range<u64>) {
    range.for_each(|key| keys.insert(&key.to_le_bytes()));
}

#[test]
fn a_full_filter_has_all_its_keys_and_keeps_to_its_error_rate() {
    const CAPACITY: u64 = 100_000;
    for error_rate in [0.03, 0.01, 0.001] {
        let keys = sized(0, Some(CAPACITY), error_rate);
        add(&keys, 0..CAPACITY);
        let may_hold = |key: &u64| keys.may_hold(&key.to_le_bytes());
        assert!((0..CAPACITY).all(|key| may_hold(&key)));
        // With 1,500 hits to expect, a fifth more is over seven standard deviations away.
        let probes = (1500.0 / error_rate) as u64;
        let rate = (CAPACITY..CAPACITY + probes).filter(may_hold).count() as f64 / probes as f64;
        println!("error_rate {error_rate}: measured {rate:.5} over {probes} probes");
        assert!((0.8 * error_rate..=1.2 * error_rate).contains(&rate), "{rate} for {error_rate}");
        assert!(!keys.is_worn(error_rate));
    }
}

#[test]
fn a_filter_is_sized_for_its_table_with_room_to_grow() {
    let bytes = |expected, capacity| sized(expected, capacity, 0.01).bytes();
    assert_eq!(bytes(0, None), bytes(0, Some(10_000)));
    assert_eq!(bytes(50_000, None), bytes(0, Some(100_000)));
    assert_eq!(bytes(50_000, Some(1000)), bytes(50_000, None));
    assert_eq!(bytes(50_000, None) as u64, Size::new(50_000, None, 0.01).bytes());
}

#[test]
fn a_billion_keys_take_at_most_1_3_or_1_9_gigabytes() {
    for (error_rate, most) in [(0.01, 1_300_000_000), (0.001, 1_900_000_000)] {
        let size = Size::new(1_000_000_000, None, error_rate);
        assert!(size.bytes() <= most && size.capacity >= 1_050_000_000, "{size:?}");
    }
}

#[test]
fn an_extended_filter_has_all_its_keys_and_keeps_to_its_error_rate() {
    let keys = sized(0, Some(100_000), 0.01);
    add(&keys, 0..95_000);
    assert!(!keys.bloom.suits(150_000));
    let size = keys.bloom.extension_for(150_000).unwrap();
    keys.extend(size, claim(size));
    assert_eq!(keys.capacity(), 300_000);
    add(&keys, 0..300_000);
    let may_hold = |key: &u64| keys.may_hold(&key.to_le_bytes());
    assert!((0..300_000).all(|key| may_hold(&key)));
    let rate = (300_000..500_000).filter(may_hold).count() as f64 / 200_000.0;
    assert!((0.008..=0.012).contains(&rate), "{rate}");
    assert!(!keys.is_worn(0.01) && keys.bloom.extension_for(1_000_000).is_none());
}

#[test]
fn a_full_filter_has_no_error_rate_left_for_an_extension() {
    let keys = sized(0, Some(10_000), 0.01);
    add(&keys, 0..10_100);
    assert!(keys.bloom.extension_for(20_000).is_none());
}

#[test]
fn claims_count_together_until_they_are_dropped() {
    let (memory, size) = (Arc::<Memory>::default(), Size::new(0, Some(500_000), 0.001));
    let claim = || memory.claim(size, Some(1_000_000));
    let first = claim().unwrap();
    let why = claim().err().unwrap().to_string();
    assert!(why.contains("877.5 KiB for 500000 keys") && why.contains("\"2MiB\""), "{why}");
    drop(first);
    assert!(claim().is_ok());
}

#[test]
fn growth_past_the_capacity_wears_a_filter_and_repeats_do_not() {
    let keys = sized(0, Some(1000), 0.001);
    (0..3).for_each(|_| add(&keys, 0..1000));
    assert!(!keys.is_worn(0.001));
    add(&keys, 1000..1100);
    assert!(keys.is_worn(0.001));
}

#[test]
fn deletes_wear_a_filter_only_if_lookups_suffer() {
    let keys = sized(1000, None, 0.01);
    add(&keys, 0..1000);
    for (removed, false_positives, absent, is_worn) in [
        (500, 100, 1000, true),
        (500, 100, 10_000, false),
        (500, 5, 5, false),
        // A new build would be no better.
        (0, 100, 1000, false),
    ] {
        keys.removed.store(removed, Relaxed);
        keys.false_positives.store(false_positives, Relaxed);
        keys.absent.store(absent, Relaxed);
        assert_eq!(keys.is_worn(0.01), is_worn, "{removed}, {false_positives} of {absent}");
    }
}

#[test]
fn a_capacity_beyond_all_memory_is_refused() {
    for capacity in [1 << 39, 1 << 61, u64::MAX] {
        let size = Size::new(capacity, Some(capacity), 1e-9);
        for limit in [None, Some(u64::MAX)] {
            assert!(Arc::<Memory>::default().claim(size, limit).is_err());
        }
    }
}
