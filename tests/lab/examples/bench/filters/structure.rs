//! The Bloom filter alone, as Sluice sizes it for a table of so many phone numbers.

use std::ops::Range;
use std::time::Instant;

use sluice::{Bloom, Size};

use crate::Result;
use crate::table::{self, figure, median, with_commas};

const CHECKS: u64 = 100_000;
/// Enough to measure a rate of 0.001 to within a few percent.
const ABSENT_KEYS: u64 = 10_000_000;

pub fn run(keys: u64, rounds: u32) -> Result<()> {
    let heading = [
        "error_rate",
        "Keys",
        "Bytes",
        "100,000 absent, ms",
        "100,000 present, ms",
        "False positives",
    ];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for error_rate in [0.01, 0.001] {
        eprintln!("filling a filter with {} keys", with_commas(keys));
        let bloom = Bloom::new(Size::new(keys, None, error_rate));
        // Made beforehand, so that one key's cache misses can overlap with the next one's.
        for start in (0..keys).step_by(CHECKS as usize) {
            let phones: Vec<_> = (start..keys.min(start + CHECKS)).map(phone).collect();
            phones.iter().for_each(|phone| bloom.insert(phone));
        }

        eprintln!("timing checks");
        let (mut absent, mut present) = (Vec::new(), Vec::new());
        // Each round has other keys, so that none is in the processor's cache.
        for start in (0..rounds).map(|round| u64::from(round) * CHECKS) {
            absent.push(check(&bloom, (start..start + CHECKS).map(|n| keys + n)).1);
            let (held, time) = check(&bloom, (start..start + CHECKS).map(|n| n % keys));
            if held != CHECKS {
                return Err(format!("the filter has lost {} keys", CHECKS - held).into());
            }
            present.push(time);
        }
        rows.push(vec![
            error_rate.to_string(),
            with_commas(keys),
            with_commas(bloom.bytes() as u64),
            figure(median(absent)),
            figure(median(present)),
            figure(share_held(&bloom, keys..keys + ABSENT_KEYS)),
        ]);
    }
    table::print(&rows);
    Ok(())
}

/// How many of these keys may be there, and the milliseconds that it takes to say.
fn check(bloom: &Bloom, numbers: impl Iterator<Item = u64>) -> (u64, f64) {
    let phones: Vec<_> = numbers.map(phone).collect();
    let started = Instant::now();
    let held = phones.iter().filter(|phone| bloom.may_hold(*phone)).count();
    (held as u64, started.elapsed().as_secs_f64() * 1000.0)
}

fn share_held(bloom: &Bloom, numbers: Range<u64>) -> f64 {
    let count = numbers.end - numbers.start;
    numbers.filter(|&n| bloom.may_hold(&phone(n))).count() as f64 / count as f64
}

/// Such as `+14155550123`. Each `n` below ten billion has its own.
fn phone(n: u64) -> [u8; 12] {
    let (mut phone, mut digits) = (*b"+10000000000", n.wrapping_mul(1_000_000_007));
    for digit in phone[2..].iter_mut().rev() {
        (*digit, digits) = (b'0' + (digits % 10) as u8, digits / 10);
    }
    phone
}
