//! Whether a transaction is open, and when its writes can become visible to others.

use crate::route::WriteSet;
use crate::sql::{self, Plan};
use crate::wire::Status;

#[derive(Debug, Default)]
pub struct Transaction {
    open: bool,
    is_empty: bool,
    /// It was empty when its primary was replaced, and no server has it open just now.
    pub must_begin_again: bool,
    written: WriteSet,
    /// Of the catalog, at the first write.
    generation: u64,
}

impl Transaction {
    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Whether it has only begun, so that beginning it elsewhere would make no difference.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub fn has_written(&self) -> bool {
        !self.written.is_empty()
    }

    pub fn add(&mut self, writes: &WriteSet) {
        self.written.extend(writes);
    }

    /// Notes a statement's writes. If it may commit, returns all that it would make visible, and
    /// the generation of the oldest catalog that went into that.
    pub fn start(
        &mut self,
        plan: &Plan,
        writes: &WriteSet,
        autocommit: bool,
        generation: u64,
    ) -> Option<(WriteSet, u64)> {
        if self.written.is_empty() {
            self.generation = generation;
        }
        self.written.extend(writes);
        let commits = match plan.transaction {
            sql::Transaction::Apart | sql::Transaction::Joins => autocommit && !self.open,
            sql::Transaction::Ends | sql::Transaction::MayCommit => true,
        };
        commits.then(|| (self.written.clone(), self.generation))
    }

    /// Whether the server must be asked for its status after an error, which carries none.
    pub fn is_in_doubt_after_error(&self, plan: &Plan, autocommit: bool) -> bool {
        let is_simple =
            matches!(plan.transaction, sql::Transaction::Apart | sql::Transaction::Joins);
        self.open || !autocommit || !is_simple || plan.compound
    }

    /// Notes the status after a statement. Returns whether all earlier writes are now settled.
    pub fn finish(&mut self, plan: &Plan, succeeded: bool, status: Status) -> bool {
        let ended = succeeded && plan.transaction == sql::Transaction::Ends;
        let joined = match plan.transaction {
            sql::Transaction::Apart | sql::Transaction::Ends => false,
            sql::Transaction::Joins => true,
            sql::Transaction::MayCommit => plan.uses_tables || plan.compound,
        };
        // With autocommit off the flag misses savepoints, and locks on tables without transactions.
        let implicit =
            !status.contains(Status::SERVER_STATUS_AUTOCOMMIT) && !ended && (self.open || joined);
        self.open = implicit || status.contains(Status::SERVER_STATUS_IN_TRANS);
        let adds_nothing = plan.transaction == sql::Transaction::Apart && !plan.changes_settings;
        self.is_empty =
            self.open && (succeeded && plan.begins_plainly || self.is_empty && adds_nothing);
        let settled = ended || !self.open;
        if settled {
            self.written = WriteSet::default();
        }
        settled
    }
}
