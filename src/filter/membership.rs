//! When a filter may call a key absent, and whether a column may hold a value, for callers that
//! have no SQL.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use super::key::{KeyType, NoKey};
use super::weights::Block;
use super::{Errand, Filter, Filters, Keys, Operand};
use crate::cluster::{Cluster, Trust};
use crate::route::{self, Moment, Policy, Rules};

/// Weighing a value takes memory and time in which other clients wait.
const LONGEST_VALUE: usize = 64 << 10;
/// The tripwire takes few of the keys that it is offered, and each offer wakes its thread.
const OFFER_PAUSE: Duration = Duration::from_millis(20);

/// A filter as one read finds it.
pub struct Reading {
    pub keys: Arc<Keys>,
    /// Whether a key that is not among them is absent, as far as that read need know.
    pub is_fresh: bool,
}

impl Filters {
    /// `None` if the filter is not answering, so that no wait would help.
    pub fn read(
        &self,
        filter: &Filter,
        cluster: &Cluster,
        policy: &Policy,
        arrival: Moment,
    ) -> Option<Reading> {
        let (as_of, stamp) = (self.as_of(), std::slice::from_ref(&filter.stamp));
        let keys = filter.keys().filter(|_| !cluster.has_diverged(stamp))?;
        let mut freshness = cluster.freshness(stamp, arrival);
        // A write is logged before it shows, so then even one in flight hides nothing.
        if as_of > arrival {
            freshness.last_write = Some(Moment::NEVER);
        }
        Some(Reading { keys, is_fresh: route::is_fresh_enough(policy, &freshness, as_of) })
    }
}

/// The filters by name, each with its table's policy for a reader who is no `[[user]]`.
pub struct Directory {
    cluster: Arc<Cluster>,
    filters: Arc<Filters>,
    version: u64,
    /// Without a policy, the filter may call nothing absent.
    entries: Vec<(Arc<Filter>, Option<Policy>)>,
    next_offer: Cell<Moment>,
}

impl Directory {
    pub fn new(cluster: Arc<Cluster>, filters: Arc<Filters>) -> Self {
        // First, so that all the rest is at least as new.
        let version = cluster.knowledge.version();
        let is_trusted = cluster.knowledge.view().is_some_and(|view| view.trust == Trust::Current);
        let rules = Rules::new(cluster.setup().config.clone());
        let entry = |filter: &Arc<Filter>| {
            // No user has an empty name, so no rule for one user matches.
            let policy = rules.look_up("", &filter.table);
            (filter.clone(), (is_trusted && !policy.is_bound).then_some(policy))
        };
        let entries = filters.set().0.iter().map(entry).collect();
        Self { cluster, filters, version, entries, next_offer: Cell::default() }
    }

    /// It serves only questions that arrived before this was last true.
    pub fn is_current(&self) -> bool {
        self.version == self.cluster.knowledge.version()
    }

    /// For any number of values, all of which had arrived by `arrival`.
    pub fn inquire(&self, name: &[u8], arrival: Moment) -> Option<Inquiry<'_>> {
        let (filter, policy) = self.entries.iter().find(|(own, _)| own.name.as_bytes() == name)?;
        let policy = policy.as_ref().filter(|own| self.cluster.freshness_counts(own, || arrival));
        let reading = policy.and_then(|own| self.filters.read(filter, &self.cluster, own, arrival));
        let (key, wanted) = Default::default();
        Some(Inquiry { directory: self, filter, arrival, reading, may_wait: policy, key, wanted })
    }
}

/// Questions to one filter that share one judgement of its freshness.
pub struct Inquiry<'a> {
    directory: &'a Directory,
    filter: &'a Filter,
    arrival: Moment,
    reading: Option<Reading>,
    /// The policy to judge by again, until the one wait for the follower has been used.
    may_wait: Option<&'a Policy>,
    key: Vec<u8>,
    /// The weights that were asked for last.
    wanted: Option<Block>,
}

impl Inquiry<'_> {
    pub fn name(&self) -> &str {
        &self.filter.name
    }

    /// The build that is serving, however stale.
    pub fn keys(&self) -> Option<Arc<Keys>> {
        self.filter.keys()
    }

    /// False only if no row has the value. It is counted as stopped or passed, but not towards the
    /// measured error rate, since no false positive is seen here.
    pub async fn may_hold(&mut self, value: &[u8]) -> bool {
        while let Some(operand) = self.lacks(value) {
            if let Some(Reading { keys, is_fresh: true }) = &self.reading {
                let Directory { filters, next_offer, .. } = self.directory;
                if self.filter.count_stopped() && self.arrival >= next_offer.get() {
                    next_offer.set(self.arrival + OFFER_PAUSE);
                    filters.send(Errand::Check(keys.clone(), operand.to_static()));
                }
                return false;
            }
            Box::pin(self.catch_up()).await;
        }
        self.filter.count_passed();
        true
    }

    /// The value as the column would be compared with it, if the keys lack it.
    fn lacks<'v>(&mut self, value: &'v [u8]) -> Option<Operand<'v>> {
        let keys = &self.reading.as_ref()?.keys;
        let operand = operand(&keys.column.key_type, value)?;
        self.key.clear();
        match keys.column.key_type.of_operand(&operand, &mut self.key) {
            Ok(()) => return (!keys.may_hold(&self.key)).then_some(operand),
            Err(NoKey::Unlearnt(block)) if self.wanted.replace(block) != Some(block) => {
                self.directory.filters.send(Errand::Learn(keys.clone(), block));
            }
            Err(_) => {}
        }
        None
    }

    /// Leaves a fresh reading, or none.
    async fn catch_up(&mut self) {
        let Directory { cluster, filters, .. } = self.directory;
        self.reading = None;
        if let Some(policy) = self.may_wait.take()
            && filters.catch_up(self.arrival).await
        {
            let reading = filters.read(self.filter, cluster, policy, self.arrival);
            self.reading = reading.filter(|reading| reading.is_fresh);
        }
    }
}

/// Bare bytes take the column's type: an exact integer, UTF-8 text, or the bytes themselves.
fn operand<'a>(key_type: &KeyType, value: &'a [u8]) -> Option<Operand<'a>> {
    match key_type {
        _ if value.len() > LONGEST_VALUE => None,
        KeyType::Integer(_) => crate::sql::digits(value).map(Operand::Integer),
        KeyType::Binary => Some(Operand::Bytes(value.into())),
        KeyType::Text { .. } => str::from_utf8(value).ok().map(|text| Operand::Text(text.into())),
    }
}
