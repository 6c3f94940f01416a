//! The state that moves with a session, and the `SET` that turns one such state into another.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::sql::{Dialect, Mode, variables};

/// Matched variables that a server reads only as it executes. It may fix any other as it prepares.
const READ_AT_EXECUTION: &[&str] = &[
    "autocommit",
    "auto_increment_increment",
    "auto_increment_offset",
    "character_set_results",
    "foreign_key_checks",
    "lock_wait_timeout",
    "max_execution_time",
    "max_statement_time",
    "net_read_timeout",
    "net_write_timeout",
    "note_verbosity",
    "range_optimizer_max_mem_size",
    "sql_notes",
    "sql_select_limit",
    "transaction_isolation",
    "transaction_read_only",
    "tx_isolation",
    "tx_read_only",
    "unique_checks",
    "wait_timeout",
];
const READ_ONLY: [&str; 2] = ["transaction_read_only", "tx_read_only"];
const TUNING_SLOTS: Range<usize> =
    variables::MATCHED.len()..variables::MATCHED.len() + variables::TUNING.len();
const _: () = assert!(TUNING_SLOTS.end <= u128::BITS as usize);

/// One value of a variable, as the server reports it. `None` is SQL's NULL.
pub type Value = Option<Box<[u8]>>;

/// For each of [`variables::movable`]. `None` where the connection's own default is wanted.
pub type Slots = Box<[Option<Value>]>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Settings {
    pub schema: Option<Arc<str>>,
    pub variables: Arc<Variables>,
}

#[derive(Debug)]
pub struct Variables {
    values: Slots,
    /// One bit for each slot of a tuning variable that is still at its default on the primary.
    /// A replica uses its own default for these.
    default_slots: u128,
    hash: u64,
    dialect: Dialect,
    pub mode: Mode,
    pub autocommit: bool,
    /// Whether it reads uncommitted rows, which only the primary has.
    pub reads_uncommitted: bool,
    /// Whether `id IS NULL` finds the last insert, which only that connection knows.
    pub finds_last_insert: bool,
    pub time_zone: Box<str>,
    /// Whether ASCII in a string stays the same characters and bytes on its way to a column.
    pub keeps_ascii: bool,
    pub timeouts: Timeouts,
}

/// How long a peer may be silent between commands, silent within one, and not read a reply.
#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    pub idle: Option<Duration>,
    pub read: Option<Duration>,
    pub write: Option<Duration>,
}

impl Timeouts {
    pub fn or(self, defaults: Self) -> Self {
        Self {
            idle: self.idle.or(defaults.idle),
            read: self.read.or(defaults.read),
            write: self.write.or(defaults.write),
        }
    }
}

impl PartialEq for Variables {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
            && self.dialect == other.dialect
            && self.default_slots == other.default_slots
            && self.values == other.values
    }
}

impl Eq for Variables {}

impl Hash for Variables {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl Variables {
    pub fn new(dialect: Dialect, values: Slots) -> Self {
        let text = |name| text_of(&values, name).unwrap_or_default();
        let seconds = |name| text(name).parse().ok().map(Duration::from_secs);
        let is_on = |name| matches!(text(name), "1" | "ON");
        Self {
            hash: foldhash::quality::FixedState::default().hash_one(&values),
            default_slots: 0,
            dialect,
            mode: Mode::new(dialect, text("character_set_client"), text("sql_mode")),
            autocommit: is_on("autocommit"),
            reads_uncommitted: [text("transaction_isolation"), text("tx_isolation")]
                .contains(&"READ-UNCOMMITTED"),
            finds_last_insert: is_on("sql_auto_is_null"),
            time_zone: text("time_zone").into(),
            keeps_ascii: [text("character_set_client"), text("collation_connection")]
                .iter()
                .all(|name| ["utf8", "latin1", "ascii"].iter().any(|set| name.starts_with(set))),
            timeouts: Timeouts {
                idle: seconds("wait_timeout"),
                read: seconds("net_read_timeout"),
                write: seconds("net_write_timeout"),
            },
            values,
        }
    }

    /// What a session wants, given the values on a connection that began with `defaults`.
    pub fn learnt(defaults: &Self, mut values: Slots) -> Self {
        let mut default_slots = 0;
        for slot in TUNING_SLOTS.start..values.len() {
            if values[slot] != defaults.values[slot] {
                continue;
            }
            match TUNING_SLOTS.contains(&slot) {
                true => default_slots |= 1 << slot,
                false => values[slot] = None,
            }
        }
        Self { default_slots, ..Self::new(defaults.dialect, values) }
    }

    /// Drops the default tuning values, so that those of a replica do not reach the primary.
    pub fn without_default_tuning(&self) -> Self {
        let mut values = self.values.clone();
        TUNING_SLOTS.filter(|&slot| self.is_default(slot)).for_each(|slot| values[slot] = None);
        Self::new(self.dialect, values)
    }

    fn is_default(&self, slot: usize) -> bool {
        TUNING_SLOTS.contains(&slot) && self.default_slots >> slot & 1 == 1
    }

    /// Empty if the variable is at the connection's default, or is NULL.
    pub fn text(&self, name: &str) -> &str {
        text_of(&self.values, name).unwrap_or_default()
    }

    /// What a session wants while it has set nothing, if these are a new connection's values.
    pub fn untouched(&self) -> Self {
        Self::learnt(self, self.values.clone())
    }

    /// These, but parsing statements as `other` does.
    pub fn parsing_like(&self, other: &Self) -> Self {
        let pairs = variables::movable().zip(self.values.iter().zip(&other.values));
        let pick = |(name, (own, other)): (_, (&Option<Value>, &Option<Value>))| {
            if is_fixed_by_preparing(name) { other.clone() } else { own.clone() }
        };
        Self {
            default_slots: self.default_slots,
            ..Self::new(self.dialect, pairs.map(pick).collect())
        }
    }

    /// These, but with the client speaking UTF-8.
    pub fn speaking_utf8(&self) -> Self {
        let mut values = self.values.clone();
        values[slot_of("character_set_client")] = Some(Some(b"utf8mb4"[..].into()));
        Self { default_slots: self.default_slots, ..Self::new(self.dialect, values) }
    }

    /// Whether a statement's text means the same when it is prepared under either.
    pub fn parses_like(&self, other: &Self) -> bool {
        static SLOTS: LazyLock<Vec<usize>> = LazyLock::new(|| {
            variables::movable().filter(|name| is_fixed_by_preparing(name)).map(slot_of).collect()
        });
        std::ptr::eq(self, other)
            || SLOTS.iter().all(|&slot| self.values[slot] == other.values[slot])
    }

    /// The statement that takes a connection from these values to `wanted`, if one is needed.
    /// `defaults` are those it began with. A replica's connection stays read-only.
    pub fn statement_to<'a>(
        &'a self,
        wanted: &'a Self,
        defaults: &'a Self,
        replica: bool,
    ) -> Option<String> {
        let value_of = |own: &'a Self, slot: usize| {
            let value = own.values[slot].as_ref().filter(|_| !(replica && own.is_default(slot)));
            value.or(defaults.values[slot].as_ref())
        };
        let mut assignments = Vec::new();
        // Those that an earlier assignment changes as well.
        let mut disturbed: &[&str] = &[];
        for (slot, name) in variables::movable().enumerate() {
            let Some(value) = value_of(wanted, slot) else { continue };
            let differs = value_of(self, slot) != Some(value) || disturbed.contains(&name);
            // A server of another version may lack the variable, or know it by another name.
            if !differs || defaults.values[slot].is_none() || replica && READ_ONLY.contains(&name) {
                continue;
            }
            match text_of(&wanted.values, name) {
                // Only this gives results a collation other than their character set's default.
                Some(both) if name == "character_set_results" && both.contains(" COLLATE ") => {
                    assignments.push(format!("NAMES {both}"));
                    disturbed = &["character_set_client", "collation_connection"];
                }
                _ => assignments.push(format!("{name} = {}", literal(value))),
            }
            if name == "max_join_size" {
                disturbed = &["sql_big_selects"];
            }
        }
        (!assignments.is_empty()).then(|| format!("SET {}", assignments.join(", ")))
    }
}

fn is_fixed_by_preparing(name: &str) -> bool {
    variables::MATCHED.contains(&name) && !READ_AT_EXECUTION.contains(&name)
}

fn slot_of(name: &str) -> usize {
    variables::movable().take_while(|&known| known != name).count()
}

fn text_of<'a>(values: &'a [Option<Value>], name: &str) -> Option<&'a str> {
    str::from_utf8(values.get(slot_of(name))?.as_ref()?.as_deref()?).ok()
}

/// SQL for a value that means the same under every `sql_mode` and character set.
fn literal(value: &Value) -> String {
    let Some(bytes) = value else { return "NULL".into() };
    let text = String::from_utf8_lossy(bytes);
    if bytes.is_empty() {
        // MariaDB's EMPTY_STRING_IS_NULL would turn '' into NULL.
        "SPACE(0)".into()
    } else if bytes.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.') {
        text.into()
    } else if bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b" *+,-./:=_".contains(byte))
    {
        format!("'{text}'")
    } else {
        format!("x'{}'", hex::encode(bytes))
    }
}
