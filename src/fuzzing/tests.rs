//! Each check on its samples, changed at random. `SLUICE_SEED=n` gives other changes.

use std::ops::Range;
use std::panic::catch_unwind;

use sluice_lab::{Random, setting};

use super::*;

/// A few bytes, which may be none.
fn span(random: &mut Random, bytes: &[u8]) -> Range<usize> {
    let start = random.below(bytes.len() as u64 + 1) as usize;
    start..bytes.len().min(start + random.below(16) as usize)
}

fn change(random: &mut Random, input: &mut Vec<u8>, other: &[u8], word: &[u8]) {
    let some = span(random, input);
    let one = some.start..some.end.min(some.start + 1);
    let (place, new) = match random.below(8) {
        0 => (some.start..input.len(), vec![]),
        1 => (some, vec![]),
        2 => (some, other[span(random, other)].to_vec()),
        3 => (some.start..some.start, word.to_vec()),
        4 => (one, vec![*random.pick(&[0, 1, 0x7f, 0x80, 0xfb, 0xfc, 0xfd, 0xfe, 0xff])]),
        5 => (one.clone(), input[one].iter().map(|byte| byte ^ 1 << random.below(8)).collect()),
        6 => (one, vec![random.bits() as u8]),
        // The options.
        _ => (0..input.len().min(1), vec![random.bits() as u8]),
    };
    input.splice(place, new);
}

fn holds_for_changed_samples(target: &Target, rounds: usize) {
    let seed = setting("SLUICE_SEED").unwrap_or(1);
    let check = |input: &[u8]| {
        catch_unwind(|| target.check(input))
            .unwrap_or_else(|_| panic!("with SLUICE_SEED={seed}, for {}", input.escape_ascii()))
    };
    let (samples, words) = ((target.samples)(), Vec::from_iter(target.words()));
    for sample in &samples {
        assert!(check(sample), "a sample is not valid: {}", sample.escape_ascii());
    }
    let (mut random, mut valid) = (Random(seed), 0);
    for _ in 0..rounds {
        let mut input = random.pick(&samples).clone();
        for _ in 0..=random.below(3) {
            let (other, word) = (random.pick(&samples), random.pick(&words));
            change(&mut random, &mut input, other, word);
        }
        valid += usize::from(check(&input));
    }
    // Otherwise the changes are too wild or too tame to show much.
    assert!((rounds / 50..rounds - rounds / 50).contains(&valid), "{valid} of {rounds} were valid");
}

#[test]
fn handshakes() {
    holds_for_changed_samples(&HANDSHAKE, 5_000);
}

#[test]
fn commands() {
    holds_for_changed_samples(&COMMANDS, 20_000);
}

#[test]
fn replies() {
    holds_for_changed_samples(&REPLY, 4_000);
}

#[test]
fn statements() {
    holds_for_changed_samples(&LEXER, 2_000);
}

#[test]
fn positions() {
    holds_for_changed_samples(&POSITIONS, 5_000);
}

#[test]
fn binary_logs() {
    holds_for_changed_samples(&BINLOG, 5_000);
}
