//! Minimal schedules that once failed.

use std::collections::BTreeMap;

use super::VARIANTS;
use super::environment::Environment;
use super::player::play_schedule;
use super::schedule::{format_schedule, parse_schedule};

#[test]
fn regression_schedules_match_one_server() {
    check_schedules(include_str!("regressions.txt"));
}

/// `text` has schedules with an empty line between them. A line that starts with `#` is a comment.
pub fn check_schedules(text: &str) {
    let mut environment = Environment::start(false);
    let mut failures = BTreeMap::new();
    for variant in VARIANTS {
        environment.select_variant(variant);
        for (index, paragraph) in text.split("\n\n").enumerate() {
            let steps = parse_schedule(paragraph);
            let outcome = play_schedule(&mut environment, &steps);
            let title = paragraph.lines().next().unwrap_or_default();
            if let Some(difference) = outcome.difference {
                let schedule = format_schedule(&outcome.steps);
                let report = format!("{title}\n  {variant:?}\n{schedule}{difference}");
                failures.entry(index).or_insert(report);
            } else if variant.has_diagnostic_routines {
                assert_eq!(outcome.steps.len(), steps.len(), "a step was not played in {title}");
            }
        }
    }
    assert!(failures.is_empty(), "{}", Vec::from_iter(failures.into_values()).join("\n\n"));
}
