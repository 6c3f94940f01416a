//! A plan in the making, and the names that have yet to be looked up.

use std::collections::BTreeSet;

use crate::sql::plan::{Effect, ExactName, InsertId, Lasting, Plan, PrimaryOnly, Transaction};

/// More named effects than this in one plan are not told apart.
const MAX_EFFECTS: usize = 256;

#[derive(Debug, Default)]
pub struct Facts {
    pub plan: Plan,
    pub references: BTreeSet<Reference>,
    /// Whether the plan depends on literals or offsets, and so holds for this text alone.
    pub textual: bool,
    /// Whether it may change how later statements are split into tokens.
    pub changes_lexing: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    pub usage: Usage,
    /// `None` if it cannot be spelt as the catalog would.
    pub name: Option<ExactName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Usage {
    Read,
    /// A name that is read if it is a table's, and is otherwise a column's or an alias.
    Mention,
    Write(Event),
    /// A write that fires no triggers and no foreign keys: `TRUNCATE`, `ALTER`, `NEXTVAL`.
    Rebuild,
    /// `LOCK TABLES .. WRITE`, which makes reads by other sessions wait.
    Lock,
    /// The defaults of its columns may be evaluated.
    Defaults,
    Function,
    /// A built-in's name with quotes or a space, which may turn it into a stored function's.
    Lookalike,
    /// A built-in or keyword, taken for a stored function if the catalog has one of that name.
    Namesake,
    Procedure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Event {
    Insert,
    Update,
    Delete,
}

impl Event {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

impl Plan {
    /// The first reason given is the one that is kept.
    pub(in crate::sql) fn keep_on_primary(&mut self, reason: PrimaryOnly) {
        self.primary_only.get_or_insert(reason);
    }

    /// Records a read of `LAST_INSERT_ID()`.
    pub(in crate::sql) fn read_insert_id(&mut self) {
        self.insert_id = self.insert_id.max(InsertId::Reads);
        self.reads_insert_id = true;
    }

    /// Assumes that code which cannot be analysed uses each name in `text`, which is in lower case.
    pub(super) fn assume_mentioned_names(&mut self, text: &str) {
        let mentions = |name: &str| text.contains(name);
        let assigns = |name: &str| {
            (text.split(name).skip(1)).any(|rest| rest.trim_start().starts_with(['=', ':']))
        };
        self.hides_row_count |= mentions("row_count");
        self.hides_last_gtid |= mentions("last_gtid");
        self.hides_warnings |= ["warning", "error_count", "diagnostics"].into_iter().any(mentions);
        // It can assign and restore these, which the session's values would not show afterwards.
        self.logging.may_disable |= assigns("sql_log_bin");
        if self.logging.may_disable || assigns("binlog_format") {
            self.add_effect(Effect::SetsLogging);
        }
    }

    pub(in crate::sql) fn add_effect(&mut self, effect: Effect) {
        let named = matches!(
            effect,
            Effect::CreateTemporary(_)
                | Effect::DropTable(_)
                | Effect::GetLock(_)
                | Effect::Prepare { .. }
                | Effect::Deallocate { .. }
        );
        if named && self.effects.len() >= MAX_EFFECTS {
            if !effect.releases() {
                self.add_effect(Effect::Lasting(Lasting::Unknown));
            }
        } else if !self.effects.contains(&effect) {
            self.effects.push(effect);
        }
    }

    /// Adds the properties that hold for a whole if they hold for a part, whether `part` is a
    /// statement of a batch or stored code that the statement runs.
    pub(in crate::sql) fn merge_part(&mut self, part: &Self) {
        self.writes.everything |= part.writes.everything;
        self.sensitivity |= part.sensitivity;
        self.uses_tables |= part.uses_tables;
        self.changes_settings |= part.changes_settings;
        self.repeatable = false;
        self.counts_found_rows |= part.counts_found_rows;
        self.hides_found_rows |= part.hides_found_rows;
        self.hides_row_count |= part.hides_row_count;
        self.requires_row_count |= part.requires_row_count;
        self.hides_warnings |= part.hides_warnings;
        self.hides_last_gtid |= part.hides_last_gtid;
        self.reads_insert_id |= part.reads_insert_id;
        self.sets_transaction_mode |= part.sets_transaction_mode;
        self.contains_begin |= part.begins || part.contains_begin;
        self.logging.merge(&part.logging);
    }

    /// Adds what `other` may do, given that it may also fail or not be reached.
    pub(super) fn include(&mut self, other: Self) {
        self.merge_part(&other);
        self.primary_only = self.primary_only.or(other.primary_only);
        self.writes.tables.extend(other.writes.tables);
        self.writes.unlisted.extend(other.writes.unlisted);
        self.writes.immediate |= other.writes.immediate;
        self.change = self.change.max(other.change);
        self.defines_program |= other.defines_program;
        self.transaction = Transaction::MayCommit;
        self.compound = true;
        self.insert_id = self.insert_id.max(other.insert_id);
        self.selects_unseen |= other.selects_unseen;
        for effect in other.effects.into_iter().filter(|effect| !effect.releases()) {
            self.add_effect(match effect {
                Effect::Prepare { name, .. } => Effect::Prepare { name, text: None },
                effect => effect,
            });
        }
    }
}

impl Effect {
    /// Whether it can only give state up.
    pub(in crate::sql) fn releases(&self) -> bool {
        matches!(
            self,
            Self::DropTable(_) | Self::UnlockTables | Self::ReleaseLock | Self::Deallocate { .. }
        )
    }
}
