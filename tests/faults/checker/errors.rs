//! Whether each error that a client got is one that a fault at that time allows.

use std::time::Duration;

use super::{Anomaly, Kind, describe};
use crate::history::{Action, History, Impact, Operation, Upset};

/// How long Sluice promises to wait for a primary.
pub const PRIMARY_PATIENCE: Duration = Duration::from_secs(10);

pub fn check(history: &History) -> Vec<Anomaly> {
    let failed = history.operations.iter().filter(|operation| operation.error.is_some());
    failed
        .filter(|operation| !history.upsets.iter().any(|upset| allows(upset, operation)))
        .map(|operation| Anomaly {
            kind: Kind::ClientError,
            evidence: describe(operation, history),
        })
        .collect()
}

fn allows(upset: &Upset, operation: &Operation) -> bool {
    let took = operation.end - operation.start;
    let overlaps = operation.start < upset.time.end && upset.time.start < operation.end;
    // The client gave up, which means that Sluice never did.
    let hung = took >= sluice_lab::PATIENCE;
    let is_allowed = match upset.impact {
        Impact::Nothing => false,
        Impact::Switchover { read_only_by } => {
            operation.start < read_only_by
                && operation.write().is_some_and(|write| write.is_transaction)
        }
        Impact::Stall => took >= PRIMARY_PATIENCE,
        Impact::Outage => took >= PRIMARY_PATIENCE || operation.write().is_some(),
    };
    let is_cut_read = upset.may_cut_reads
        && matches!(operation.action, Action::Read(_))
        && operation.error.as_ref().is_some_and(|error| !error.starts_with("MySqlError"));
    overlaps && !hung && (is_allowed || is_cut_read)
}
