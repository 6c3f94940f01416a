//! Decides when a change to the primary's global variables must replace the pooled connections.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::route::Moment;
use crate::sql::variables::{VariableClass, classify_variable};

/// An unclassified variable may change by itself. Its first change is reported at once, and the
/// delay before each further report doubles between these bounds.
const MIN_COOLDOWN: Duration = Duration::from_millis(250);
const MAX_COOLDOWN: Duration = Duration::from_secs(600);

type Globals = BTreeMap<String, String>;

pub struct ChangeDetector {
    /// The values at the last reported change.
    reported: Globals,
    /// For each unclassified variable, when it last caused a report, and its cooldown.
    cooldowns: BTreeMap<String, (Moment, Duration)>,
}

impl ChangeDetector {
    pub fn new(globals: &Globals) -> Self {
        Self { reported: globals.clone(), cooldowns: BTreeMap::new() }
    }

    pub fn detect_change(&mut self, globals: &Globals, now: Moment) -> bool {
        if self.reported == *globals {
            return false;
        }
        self.cooldowns.retain(|_, (reported_at, _)| now.since(*reported_at) < 2 * MAX_COOLDOWN);
        let names: BTreeSet<_> = self.reported.keys().chain(globals.keys()).collect();
        let mut has_changed = false;
        for name in names.into_iter().filter(|&name| self.reported.get(name) != globals.get(name)) {
            if matches!(classify_variable(name), VariableClass::Unclassified { .. }) {
                let cooldown = match self.cooldowns.get(name) {
                    Some(&(reported_at, cooldown)) if now.since(reported_at) < cooldown => continue,
                    Some(&(_, cooldown)) => MAX_COOLDOWN.min(2 * cooldown),
                    None => MIN_COOLDOWN,
                };
                self.cooldowns.insert(name.clone(), (now, cooldown));
            }
            has_changed = true;
        }
        if has_changed {
            self.reported.clone_from(globals);
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Polls four times a second for an hour, and returns the polls that report a change.
    fn list_reports(name: &str, get_value: impl Fn(u32) -> u32) -> Vec<u32> {
        let create_globals = |poll| Globals::from([(name.into(), get_value(poll).to_string())]);
        let mut detector = ChangeDetector::new(&create_globals(0));
        let get_time = |poll| Moment::NEVER + Duration::from_millis(250) * poll;
        (1..14_400)
            .filter(|&poll| detector.detect_change(&create_globals(poll), get_time(poll)))
            .collect()
    }

    #[test]
    fn each_change_by_an_operator_is_reported_at_once() {
        assert_eq!(list_reports("vendor_option", |poll| (poll / 8).min(3)), [8, 16, 24]);
        assert_eq!(list_reports("completion_type", |poll| poll).len(), 14_399);
    }

    #[test]
    fn an_unclassified_variable_that_changes_by_itself_is_rate_limited() {
        assert!(list_reports("vendor_counter", |poll| poll).len() < 20);
        assert_eq!(list_reports("vendor_counter", |poll| poll.min(100)).last(), Some(&128));
    }
}
