//! Whether a Sluice's memory and descriptors stay flat.

use std::fs;
use std::time::Duration;

use crate::history::Time;

/// A run is cut into this many parts, the first of which fills the caches and pools.
const PARTS: usize = 5;
/// A shorter run is all warming up.
const LEAST_LENGTH: Duration = Duration::from_secs(300);
/// For what the allocator keeps, and for the keys in the filters.
const SPARE_KIB: usize = 2048;
/// The pools breathe.
const SPARE_DESCRIPTORS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Sample {
    time: Time,
    resident_kib: usize,
    descriptors: usize,
}

impl Sample {
    pub fn take(pid: u32, time: Time) -> Sample {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let resident = resident.expect("sluice has ended").trim_end_matches("kB").trim();
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        Sample { time, resident_kib: resident.parse().unwrap(), descriptors }
    }
}

/// For each part of the run, its end and its medians.
fn parts(samples: &[Sample]) -> [Sample; PARTS] {
    std::array::from_fn(|index| {
        let part = &samples[index * samples.len() / PARTS..(index + 1) * samples.len() / PARTS];
        let median = |figure: fn(&Sample) -> usize| {
            let mut figures: Vec<_> = part.iter().map(figure).collect();
            *figures.select_nth_unstable(part.len() / 2).1
        };
        Sample {
            time: part[part.len() - 1].time,
            resident_kib: median(|sample| sample.resident_kib),
            descriptors: median(|sample| sample.descriptors),
        }
    })
}

pub fn table(samples: &[Sample]) -> String {
    let row = |Sample { time, resident_kib, descriptors }| {
        format!("\n{:>8} {resident_kib:>8} {descriptors:>12}", time.as_secs())
    };
    "until, s RSS, KiB  descriptors".to_owned() + &parts(samples).map(row).concat()
}

/// What has grown since the warm-up.
pub fn growth(samples: &[Sample]) -> Vec<String> {
    let [_, warm, .., last] = parts(samples);
    let figures = [
        ("KiB of memory", warm.resident_kib, last.resident_kib, SPARE_KIB),
        ("descriptors", warm.descriptors, last.descriptors, SPARE_DESCRIPTORS),
    ];
    (figures.into_iter())
        .filter(|(_, warm, end, spare)| last.time >= LEAST_LENGTH && *end > warm + spare)
        .map(|(what, warm, end, _)| format!("sluice went from {warm} to {end} {what}"))
        .collect()
}

#[test]
fn a_slow_leak_is_found_and_a_warm_up_or_a_spike_is_not() {
    let growth_of = |figures: fn(usize) -> (usize, usize)| {
        let sample = |second| {
            let (resident_kib, descriptors) = figures(second);
            Sample { time: Time::from_secs(second as u64), resident_kib, descriptors }
        };
        growth(&Vec::from_iter((0..1200).map(sample))).join(" and ")
    };
    assert_eq!(growth_of(|second| (100 * second.min(200), second.min(200))), "");
    assert_eq!(growth_of(|second| if second > 1190 { (90_000, 900) } else { (9000, 50) }), "");
    assert!(growth_of(|second| (9000 + 4 * second, 50)).ends_with("memory"));
    assert!(growth_of(|second| (9000, 50 + second / 60)).ends_with("descriptors"));
}
