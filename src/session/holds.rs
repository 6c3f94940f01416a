//! State on the primary connection that cannot move, and so keeps the session there.

use std::sync::Arc;

use foldhash::HashMap;

use super::divergence::LoggingState;
use crate::pool::{Settings, StatementKey};
use crate::sql::{Effect, ExactName, Lasting, Plan};

/// Past this many temporary tables, locks or prepared names, they are no longer followed.
const MOST_FOLLOWED: usize = 256;
/// Of the texts of `PREPARE`. A statement that does not fit counts as unknown.
const MOST_TEXT_BYTES: usize = 16 << 20;

#[derive(Debug, Default)]
pub struct Holds {
    lasting: bool,
    /// Whether code that Sluice could not read may have prepared statements.
    hidden_code: bool,
    role: bool,
    temporary: Vec<ExactName>,
    locked_tables: bool,
    flush_lock: bool,
    /// The named locks that it may hold.
    pub locks: Vec<Box<str>>,
    /// By name, with the text if that is known.
    prepared: HashMap<Box<[u8]>, Option<Arc<StatementKey>>>,
    next_transaction: bool,
    /// Whether the open transaction has another isolation level or access mode than the session.
    pub has_transaction_mode: bool,
    /// Whether the session has been reset, which removes the state that `init_connect` created.
    pub is_reset: bool,
    pub logging: LoggingState,
}

/// What a text `EXECUTE` runs.
pub enum Executes {
    Statement(Arc<StatementKey>),
    Anything,
    /// There is no such name, so the server will refuse.
    Nothing,
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        !(self.lasting
            || self.role
            || self.locked_tables
            || self.flush_lock
            || self.next_transaction)
            && self.temporary.is_empty()
            && self.locks.is_empty()
            && self.prepared.is_empty()
    }

    pub fn has_locked_tables(&self) -> bool {
        self.locked_tables
    }

    pub fn has_role(&self) -> bool {
        self.role
    }

    pub fn is_temporary(&self, name: &ExactName) -> bool {
        self.temporary.contains(name)
    }

    pub fn executes(&self, name: &[u8]) -> Executes {
        match self.prepared.get(name) {
            Some(Some(statement)) => Executes::Statement(statement.clone()),
            None if !self.hidden_code => Executes::Nothing,
            _ => Executes::Anything,
        }
    }

    /// Whether the session's logging variables may differ from the server's defaults.
    pub fn may_have_changed_logging(&self) -> bool {
        self.logging.is_assigned || self.hidden_code
    }

    /// What is left after `COM_RESET_CONNECTION` or `COM_CHANGE_USER`.
    pub fn after_reset(&self, keeps_role: bool) -> Self {
        Self { role: self.role && keeps_role, is_reset: true, ..Self::default() }
    }

    /// `keeps_mode` says that the server may apply the transaction's mode to the next one too.
    pub fn transaction_ended(&mut self, keeps_mode: bool) {
        self.next_transaction = keeps_mode && (self.next_transaction || self.has_transaction_mode);
        self.has_transaction_mode = false;
    }

    /// Notes what a statement did. A failed one may have gained state, but never counts as losing any.
    pub fn record(&mut self, plan: &Plan, succeeded: bool, settings: &Settings) {
        let gained = succeeded || plan.compound;
        self.locked_tables &= !(succeeded && plan.begins);
        for effect in &plan.effects {
            match effect {
                Effect::Lasting(kind) => self.add_lasting(*kind),
                Effect::SetsLogging => self.logging.is_assigned = true,
                Effect::GetLock(name) if !self.locks.contains(name) => {
                    self.locks.push(name.clone())
                }
                Effect::RenameTable if !self.temporary.is_empty() => {
                    self.temporary.clear();
                    self.lasting = true;
                }
                Effect::CreateTemporary(name) if gained && !self.is_temporary(name) => {
                    self.temporary.push(name.clone());
                }
                Effect::LockTables if gained => self.locked_tables = true,
                Effect::FlushLock if gained => self.flush_lock = true,
                // A `SET` that fails may have made the assignments before the failing one.
                Effect::NextTransaction if gained || plan.changes_settings => {
                    self.next_transaction = true
                }
                Effect::Prepare { name, text } if gained => {
                    let kept: usize =
                        self.prepared.values().flatten().map(|own| own.sql.len()).sum();
                    let text = text.as_ref().filter(|text| kept + text.len() <= MOST_TEXT_BYTES);
                    let key = text.map(|text| StatementKey::new(text, settings.clone()));
                    self.prepared.insert(name.clone(), key);
                }
                Effect::DropTable(name) if succeeded => self.temporary.retain(|own| own != name),
                Effect::UnlockTables if succeeded => {
                    (self.locked_tables, self.flush_lock) = (false, false)
                }
                Effect::Deallocate { name } if succeeded => drop(self.prepared.remove(name)),
                _ => {}
            }
        }
        if self.temporary.len() + self.locks.len() + self.prepared.len() > MOST_FOLLOWED {
            self.temporary.clear();
            self.locks.clear();
            self.add_lasting(Lasting::Unknown);
        }
    }

    pub fn add_lasting(&mut self, kind: Lasting) {
        self.lasting = true;
        self.role |= kind == Lasting::Role;
        if matches!(kind, Lasting::Routine | Lasting::Unknown) {
            self.hidden_code = true;
            self.prepared.clear();
        }
    }
}
