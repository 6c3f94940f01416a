//! What the clients did and saw, and what was done to the servers meanwhile.
//!
//! Each write inserts a few rows that all have one new key, and a read counts the rows of some
//! keys. Keys need not be unique, so a write that ran twice shows, as does a part of one. One
//! table has the keys as its primary key, and a number in place of the rows.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

/// Since the start of the run.
pub type Time = Duration;
pub type Key = u32;

#[derive(Debug, Default)]
pub struct History {
    /// In the order in which they ended.
    pub operations: Vec<Operation>,
    pub upsets: Vec<Upset>,
    /// What each server held in the end.
    pub audits: Vec<Audit>,
}

#[derive(Debug, Clone)]
pub struct Operation {
    pub sluice: usize,
    /// Before the first byte was sent.
    pub start: Time,
    /// After the last reply, or the error.
    pub end: Time,
    pub action: Action,
    pub error: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Action {
    LogIn,
    Write(Write),
    Read(Read),
}

#[derive(Debug, Clone)]
pub struct Write {
    pub table: usize,
    pub key: Key,
    pub rows: usize,
    pub is_transaction: bool,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Acknowledged,
    /// It was refused or rolled back, or its `COMMIT` was never sent.
    Undone,
    /// The connection ended before the reply.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Read {
    pub table: usize,
    pub keys: Range<Key>,
    /// The key of each row that came back.
    pub found: Vec<Key>,
    /// Whether it has a shape that a filter answers.
    pub is_lookup: bool,
    /// The server that answered, which a lookup cannot tell.
    pub source: Option<Source>,
}

#[derive(Debug, Clone, Copy)]
pub struct Source {
    #[expect(dead_code, reason = "it is shown in the evidence for an anomaly")]
    pub server: usize,
    pub is_replica: bool,
}

/// A fault, from just before it began until every Sluice had taken a write after its repair.
#[derive(Debug, Clone)]
pub struct Upset {
    pub name: String,
    pub time: Range<Time>,
    pub impact: Impact,
    /// Connections break although their server goes on accepting logins. That looks like `KILL`, so
    /// a read that was running is not repeated.
    pub may_cut_reads: bool,
}

/// What clients may notice of a fault, other than delay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Impact {
    Nothing,
    /// Transactions that were open when the primary turned read-only may fail.
    Switchover {
        read_only_by: Time,
    },
    /// The primary is silent. What has waited for as long as Sluice waits may fail.
    Stall,
    /// Connections to the primary break. So may any write, too.
    Outage,
}

#[derive(Debug, Clone)]
pub struct Audit {
    pub server: usize,
    /// By table and key.
    pub rows: HashMap<(usize, Key), usize>,
}

impl Operation {
    pub fn write(&self) -> Option<&Write> {
        match &self.action {
            Action::Write(write) => Some(write),
            _ => None,
        }
    }

    /// Only if it got an answer.
    pub fn read(&self) -> Option<&Read> {
        match &self.action {
            Action::Read(read) if self.error.is_none() => Some(read),
            _ => None,
        }
    }

    pub fn is_acknowledged_write(&self) -> bool {
        self.write().is_some_and(|write| write.outcome == Outcome::Acknowledged)
    }
}

impl History {
    /// Those that started after `time`.
    pub fn since(&self, time: Time) -> impl Iterator<Item = &Operation> {
        let earlier = self.operations.partition_point(|operation| operation.end < time);
        self.operations[earlier..].iter().filter(move |operation| operation.start > time)
    }
}
