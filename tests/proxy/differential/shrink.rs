//! Reduces a failing schedule by delta debugging.

use std::time::{Duration, Instant};

use super::schedule::Step;

const SHRINK_TIMEOUT: Duration = Duration::from_secs(30);

/// Removes steps until no single one can be removed, or for at most [`SHRINK_TIMEOUT`].
/// `reproduce` plays a candidate, and returns the steps that it executed if it still fails.
pub fn shrink_schedule(
    mut steps: Vec<Step>,
    mut reproduce: impl FnMut(&[Step]) -> Option<Vec<Step>>,
) -> Vec<Step> {
    let deadline = Instant::now() + SHRINK_TIMEOUT;
    let mut chunk_size = steps.len().div_ceil(2);
    loop {
        let length_before = steps.len();
        let mut start = 0;
        // The last step shows the difference, so it stays.
        while start + 1 < steps.len() && Instant::now() < deadline {
            let end = (start + chunk_size).min(steps.len() - 1);
            match reproduce(&[&steps[..start], &steps[end..]].concat()) {
                Some(executed_steps) => steps = executed_steps,
                None => start = end,
            }
        }
        if chunk_size <= 1 && steps.len() == length_before {
            return steps;
        }
        chunk_size = chunk_size.min(steps.len()).div_ceil(2);
    }
}

#[test]
fn shrinking_keeps_only_the_steps_that_the_failure_needs() {
    let steps: Vec<_> = (0..100).map(|number| Step::new(0, &format!("DO {number}"))).collect();
    let required = ["DO 7", "DO 50", "DO 99"];
    let minimal_steps = shrink_schedule(steps, |candidate| {
        let contains = |text: &&str| candidate.iter().any(|step| step.text == *text);
        required.iter().all(contains).then(|| candidate.to_vec())
    });
    assert_eq!(minimal_steps.iter().map(|step| &step.text).collect::<Vec<_>>(), required);
}
