//! Each filter's state and figures, for operators.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::{Filter, Filters};
use crate::route::Moment;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    /// `answering`, `building`, `starting` or `down`.
    pub state: String,
    /// Why it stopped answering, never began, or cannot be built again.
    pub why: Option<String>,
    pub answering: bool,
    /// A filter that has worn answers while its successor is built.
    pub building: bool,
    /// While it is building.
    pub progress: Option<Progress>,
    pub keys: u64,
    pub bytes: u64,
    pub stopped: u64,
    pub passed: u64,
    pub mismatches: u64,
    pub false_positive_ratio: f64,
    pub lag_ms: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub step: Step,
    /// The name of the primary, which the scan reads.
    pub server: Option<String>,
    /// Read so far, in this pass.
    pub rows: u64,
    /// The server's estimate, until there is a better one.
    pub expected_rows: u64,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    #[default]
    AwaitingTransactions,
    Scanning,
    /// The rows that are left, since there are more than expected.
    Counting,
    ScanningAgain,
    AwaitingLog,
}

impl Progress {
    pub(super) fn begin(&mut self, step: Step) {
        (self.step, self.rows) = (step, 0);
    }

    pub(super) fn reach(&mut self, rows: u64) {
        (self.rows, self.expected_rows) = (rows, self.expected_rows.max(rows));
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The API's own name for it, as on the page.
        let step = serde_json::to_value(self.step).map_err(|_| fmt::Error)?;
        let step = step.as_str().unwrap_or_default().replace('_', " ");
        write!(out, "{step}: {} of about {} rows", self.rows, self.expected_rows)?;
        self.server.iter().try_for_each(|server| write!(out, ", on {server}"))
    }
}

impl Filters {
    pub fn reports(&self, now: Moment) -> Vec<Report> {
        let behind_since = Some(self.behind_since.get()).filter(|&since| since > Moment::NEVER);
        let lag_ms = behind_since.map_or(0, |since| now.since(since).as_millis() as u64);
        self.set().0.iter().map(|filter| filter.report(lag_ms)).collect()
    }
}

impl Filter {
    pub(super) fn note(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress.lock());
    }

    /// Of the build that serves and the one that is being filled.
    pub(super) fn bytes(&self) -> u64 {
        let builds = [self.keys(), self.building.load_full()];
        builds.iter().flatten().map(|keys| keys.bytes() as u64).sum()
    }

    fn report(&self, lag_ms: u64) -> Report {
        let (serving, building) = (self.keys(), self.building.load_full());
        let why = self.cause.lock().clone();
        let state = match (&serving, &building, &why) {
            (Some(_), _, _) => "answering",
            (None, Some(_), _) => "building",
            (None, None, Some(_)) => "down",
            (None, None, None) => "starting",
        };
        Report {
            name: self.name.clone(),
            state: state.to_owned(),
            why,
            answering: serving.is_some(),
            building: building.is_some(),
            progress: building.map(|_| self.progress.lock().clone()),
            keys: serving.as_ref().map_or(0, |keys| keys.count()),
            bytes: self.bytes(),
            stopped: self.stopped.load(Relaxed),
            passed: self.passed.load(Relaxed),
            mismatches: self.mismatches.load(Relaxed),
            false_positive_ratio: serving.map_or(0.0, |keys| keys.measured_error_rate()),
            lag_ms,
        }
    }
}
