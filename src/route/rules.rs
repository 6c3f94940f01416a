//! The rules and the hint: which replicas a read may use, and how fresh they must be.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Reason;
use crate::config::{Config, Consistency, ReadFrom, Rule, TablePattern};
use crate::sql::{Hint, Table};

/// Tables whose policy is remembered, for each user.
const REMEMBERED: usize = 50_000;

/// Replicas, by their places in the config.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ReplicaSet(u64);

impl ReplicaSet {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn insert(&mut self, replica: usize) {
        self.0 |= 1 << replica;
    }

    pub fn remove(&mut self, replica: usize) {
        self.0 &= !(1 << replica);
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let first = (!self.is_empty()).then(|| self.0.trailing_zeros() as usize)?;
            self.remove(first);
            Some(first)
        })
    }
}

impl FromIterator<usize> for ReplicaSet {
    fn from_iter<I: IntoIterator<Item = usize>>(replicas: I) -> Self {
        Self(replicas.into_iter().fold(0, |bits, replica| bits | 1 << replica))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    pub replicas: ReplicaSet,
    pub consistency: Consistency,
    pub max_lag: Duration,
    /// How long a read that a write holds back waits for a replica to apply that.
    pub wait: Duration,
    /// Whether a rule or a hint names the primary, so that not even a filter may answer.
    pub is_bound: bool,
}

impl Policy {
    /// What satisfies both.
    fn and(self, other: Self) -> Self {
        Self {
            replicas: ReplicaSet(self.replicas.0 & other.replicas.0),
            consistency: self.consistency.max(other.consistency),
            max_lag: self.max_lag.min(other.max_lag),
            wait: self.wait.max(other.wait),
            is_bound: self.is_bound || other.is_bound,
        }
    }
}

/// For each setting of one table, the place of the rule that it comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Deciders {
    pub read: Option<usize>,
    pub consistency: Option<usize>,
    pub max_lag: Option<usize>,
    pub wait: Option<usize>,
}

impl Deciders {
    /// Each setting comes from the first matching rule that states it.
    pub fn of(rules: &[Rule], user: &str, table: &Table) -> Self {
        Self::among(rules, |rule| {
            rule.user.as_ref().is_none_or(|name| name == user)
                && rule.tables.iter().any(|pattern| matches(pattern, table))
        })
    }

    pub fn among(rules: &[Rule], matches: impl Fn(&Rule) -> bool) -> Self {
        let mut first = Self::default();
        for (at, rule) in rules.iter().enumerate().filter(|(_, rule)| matches(rule)) {
            first.read = first.read.or(rule.read.as_ref().map(|_| at));
            first.consistency = first.consistency.or(rule.consistency.map(|_| at));
            first.max_lag = first.max_lag.or(rule.max_lag.map(|_| at));
            first.wait = first.wait.or(rule.wait.map(|_| at));
        }
        first
    }
}

/// A glob is a regular expression with memory of its own, so trying a thousand takes a millisecond.
/// Most are ruled out sooner, by a plain part that the table's names lack.
fn matches(pattern: &TablePattern, table: &Table) -> bool {
    let holds = |name: &str, part: &[u8]| {
        name.as_bytes().windows(part.len()).any(|own| own.eq_ignore_ascii_case(part))
    };
    let before_choices = pattern.text.as_bytes().split(|byte| b"[{\\".contains(byte)).next();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let mut parts = before_choices.unwrap_or_default().split(|byte| !is_plain(byte));
    parts.all(|part| part.is_empty() || holds(&table.name, part) || holds(&table.schema, part))
        && pattern.matches(&table.schema, &table.name)
}

/// One worker's view of the rules.
pub struct Rules {
    config: Arc<Config>,
    default: Policy,
    /// For each user, so that a read costs the same however many rules there are.
    remembered: Vec<HashMap<Table, Policy>>,
}

impl Rules {
    pub fn new(config: Arc<Config>) -> Self {
        let routing = &config.routing;
        let default = Policy {
            replicas: replicas(&config, &routing.read),
            consistency: routing.consistency,
            max_lag: routing.max_lag,
            wait: Duration::ZERO,
            is_bound: routing.read == ReadFrom::Primary,
        };
        Self { remembered: vec![HashMap::default(); config.users.len()], config, default }
    }

    /// The policy for `user`'s read of `tables`, or why it is bound to the primary.
    pub fn policy(
        &mut self,
        user: usize,
        tables: &[Table],
        hint: Hint<'_>,
    ) -> Result<Policy, Reason> {
        let mut policy = (tables.iter().map(|table| self.of_table(user, table)))
            .reduce(Policy::and)
            .unwrap_or(self.default);
        if hint.stray.is_some() {
            return Err(Reason::BadHint);
        }
        if let Some(word) = hint.consistency {
            policy.consistency = consistency(word).ok_or(Reason::BadHint)?;
        }
        if let Some(name) = hint.using {
            policy.replicas = self.hinted(name)?;
            policy.is_bound = name.eq_ignore_ascii_case(b"primary");
        }
        let tables_disagree =
            policy.replicas.is_empty() && tables.len() > 1 && !self.config.replicas.is_empty();
        match policy.is_bound || tables_disagree {
            false => Ok(policy),
            true if hint.using.is_some() => Err(Reason::Hint),
            true => Err(Reason::Rule),
        }
    }

    fn hinted(&self, name: &[u8]) -> Result<ReplicaSet, Reason> {
        if name.eq_ignore_ascii_case(b"primary") {
            Ok(ReplicaSet::default())
        } else if name.eq_ignore_ascii_case(b"replicas") {
            Ok(replicas(&self.config, &ReadFrom::Replicas))
        } else {
            Some(named(&self.config, name)).filter(|set| !set.is_empty()).ok_or(Reason::BadHint)
        }
    }

    pub fn of_table(&mut self, user: usize, table: &Table) -> Policy {
        if self.config.rules.is_empty() {
            return self.default;
        }
        if let Some(&policy) = self.remembered[user].get(table) {
            return policy;
        }
        let policy = self.look_up(&self.config.users[user].name, table);
        let remembered = &mut self.remembered[user];
        if remembered.len() >= REMEMBERED {
            remembered.clear();
        }
        remembered.insert(table.clone(), policy);
        policy
    }

    pub fn look_up(&self, user: &str, table: &Table) -> Policy {
        let rules = &self.config.rules;
        let deciders = Deciders::of(rules, user, table);
        let read = deciders.read.and_then(|at| rules[at].read.as_ref());
        let consistency = deciders.consistency.and_then(|at| rules[at].consistency);
        let max_lag = deciders.max_lag.and_then(|at| rules[at].max_lag);
        Policy {
            replicas: read.map_or(self.default.replicas, |read| replicas(&self.config, read)),
            consistency: consistency.unwrap_or(self.default.consistency),
            max_lag: max_lag.unwrap_or(self.default.max_lag),
            wait: deciders.wait.and_then(|at| rules[at].wait).unwrap_or_default(),
            is_bound: read.map_or(self.default.is_bound, |read| *read == ReadFrom::Primary),
        }
    }
}

/// Those that a `read` setting stands for.
pub fn replicas(config: &Config, read: &ReadFrom) -> ReplicaSet {
    match read {
        ReadFrom::Primary => ReplicaSet::default(),
        ReadFrom::Named(name) => named(config, name.as_bytes()),
        ReadFrom::Replicas => {
            (0..config.replicas.len()).filter(|&at| config.replicas[at].group.is_none()).collect()
        }
    }
}

fn named(config: &Config, name: &[u8]) -> ReplicaSet {
    let is_named = |&at: &usize| {
        let replica = &config.replicas[at];
        replica.group.iter().chain([&replica.name]).any(|own| own.as_bytes() == name)
    };
    (0..config.replicas.len()).filter(is_named).collect()
}

fn consistency(word: &[u8]) -> Option<Consistency> {
    Consistency::ALL.into_iter().find(|level| word.eq_ignore_ascii_case(level.name().as_bytes()))
}
