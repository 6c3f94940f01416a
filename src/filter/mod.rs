//! Bloom filters of columns' keys, which the binary log keeps current.

mod bloom;
mod builder;
mod column;
mod follower;
mod keeper;
mod key;
mod keys;
mod membership;
mod memory;
mod pages;
mod question;
mod report;
mod scan;
mod size;
#[cfg(test)]
mod tests;
mod throttle;
mod transactions;
mod trial;
mod tripwire;
mod upkeep;
mod weights;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, mpsc};

pub use self::bloom::Bloom;
pub use self::follower::Invalidation;
pub use self::key::Operand;
pub use self::keys::Keys;
pub use self::membership::{Directory, Inquiry, Reading};
pub use self::memory::Memory;
pub use self::question::{Doubt, Question, Verdict, faithful_charset};
pub use self::report::{Progress, Report};
pub use self::size::Size;
pub use self::trial::Trial;
pub use self::tripwire::Errand;
pub use self::upkeep::run as upkeep;
use crate::cluster::Cluster;
use crate::config;
use crate::net::LinkError;
use crate::route::{AtomicMoment, Moment, WriteSet};
use crate::sql::{Table, Writes};
use crate::wire::Malformed;

/// How long a lookup waits for the follower before it asks a server.
const PATIENCE: Duration = Duration::from_millis(10);
const ERRANDS_QUEUED: usize = 16;

pub struct Filters {
    set: RwLock<FilterSet>,
    replaced: Notify,
    /// Every key committed before this time is in every filter that is serving.
    as_of: AtomicMoment,
    /// The time of the oldest sample that the follower has not reached, or `NEVER`.
    behind_since: AtomicMoment,
    sample_wanted: Notify,
    progress: Notify,
    errands: mpsc::Sender<Errand>,
    memory: Arc<Memory>,
}

/// The filters of one version of the config.
#[derive(Clone, Default)]
pub struct FilterSet(Arc<[Arc<Filter>]>);

pub struct Filter {
    config: config::Filter,
    /// For logs and metrics.
    name: String,
    table: Table,
    /// Stands for the column among the write stamps, so that other writes do not hold it back.
    pub stamp: Table,
    serving: ArcSwapOption<Keys>,
    building: ArcSwapOption<Keys>,
    /// Of the build that is being filled.
    progress: Mutex<Progress>,
    /// Why it is not answering, or cannot be built again, as the log last said.
    cause: Mutex<Option<String>>,
    is_generated: AtomicBool,
    stopped: AtomicU64,
    passed: AtomicU64,
    mismatches: AtomicU64,
}

/// Why a filter cannot answer.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The text says what to change.
    #[error("{0}")]
    Unfit(String),
    #[error(transparent)]
    Link(#[from] LinkError),
}

impl From<Malformed> for Trouble {
    fn from(error: Malformed) -> Self {
        LinkError::from(error).into()
    }
}

impl Trouble {
    fn unfit(why: &str) -> Self {
        Self::Unfit(why.to_owned())
    }

    fn new_primary() -> Self {
        Self::unfit("another server has become the primary, so it will be built again")
    }

    fn unpageable() -> Self {
        Self::unfit(
            "the table cannot be read in pages; add an index that starts with the whole column",
        )
    }

    fn undecodable() -> Self {
        Self::unfit(
            "a row has a value that is not valid for the column's type or character set; correct it",
        )
    }
}

impl Filters {
    /// The receiver goes to [`upkeep`].
    pub fn new(configs: &[config::Filter]) -> (Self, mpsc::Receiver<Errand>) {
        let set = RwLock::new(FilterSet::default().with(configs));
        let (errands, receiver) = mpsc::channel(ERRANDS_QUEUED);
        let (replaced, as_of, behind_since, sample_wanted, progress, memory) = Default::default();
        (
            Self { set, replaced, as_of, behind_since, sample_wanted, progress, errands, memory },
            receiver,
        )
    }

    pub fn set(&self) -> FilterSet {
        self.set.read().clone()
    }

    /// Filters whose settings are unchanged go on answering.
    pub fn replace(&self, configs: &[config::Filter], cluster: &Cluster) {
        let mut set = self.set.write();
        if set.0.iter().map(|filter| &filter.config).ne(configs) {
            *set = set.with(configs);
            // Writes that are under way have not stamped the new filters' columns.
            cluster.knowledge.outdate_plans();
            self.replaced.notify_one();
        }
        self.memory.changed.notify_waiters();
    }

    /// Read this before a filter's keys, which are then at least as new.
    pub fn as_of(&self) -> Moment {
        self.as_of.get()
    }

    /// Waits briefly until the filters have every key that was committed before `arrival`.
    pub async fn catch_up(&self, arrival: Moment) -> bool {
        let behind_since = self.behind_since.get();
        if behind_since > Moment::NEVER && arrival.since(behind_since) > 2 * PATIENCE {
            return false;
        }
        tokio::time::timeout(PATIENCE, self.pass(arrival)).await.is_ok()
    }

    /// Returns once the follower has added every key that was committed before `moment`.
    async fn pass(&self, moment: Moment) {
        self.sample_wanted.notify_one();
        loop {
            let progress = self.progress.notified();
            if self.as_of() > moment {
                return;
            }
            progress.await;
        }
    }

    /// Errands are samples and hints, so one that finds the queue full is dropped.
    pub fn send(&self, errand: Errand) {
        let _ = self.errands.try_send(errand);
    }
}

impl FilterSet {
    fn with(&self, configs: &[config::Filter]) -> Self {
        let kept = |config: &config::Filter| {
            self.0.iter().find(|filter| filter.config == *config).cloned()
        };
        let each = configs.iter().map(|own| kept(own).unwrap_or_else(|| Filter::new(own).into()));
        Self(each.collect())
    }

    pub fn on<'a>(&'a self, table: &Table) -> impl Iterator<Item = &'a Filter> {
        (self.0.iter().map(Arc::as_ref))
            .filter(move |filter| filter.table.hash == table.hash && filter.table == *table)
    }

    /// Adds the stamps of the columns to which `writes` may add a key.
    pub fn stamp(&self, writes: &Writes, set: &mut WriteSet) {
        for filter in writes.tables.iter().flat_map(|table| self.on(table)) {
            let column = &filter.config.column;
            let may_assign = |names: &Vec<Box<str>>| {
                !names.is_empty() && (filter.is_generated.load(SeqCst) || !column.is_ascii())
                    || names.iter().any(|name| name.eq_ignore_ascii_case(column))
            };
            if writes.assigns_only.as_ref().is_none_or(may_assign) {
                set.insert(&filter.stamp);
            }
        }
    }
}

impl Filter {
    fn new(config: &config::Filter) -> Self {
        Self {
            name: config.name(),
            table: Table::new(&config.schema, &config.table),
            stamp: Table::new(&config.schema, &format!("{}\0{}", config.table, config.column)),
            config: config.clone(),
            serving: ArcSwapOption::empty(),
            building: ArcSwapOption::empty(),
            progress: Mutex::default(),
            cause: Mutex::default(),
            is_generated: true.into(),
            stopped: 0.into(),
            passed: 0.into(),
            mismatches: 0.into(),
        }
    }

    pub fn keys(&self) -> Option<Arc<Keys>> {
        self.serving.load_full()
    }

    /// Returns whether this one should be checked against the server.
    pub fn count_stopped(&self) -> bool {
        self.stopped.fetch_add(1, Relaxed) % tripwire::ONE_IN == tripwire::ONE_IN - 1
    }

    pub fn count_passed(&self) {
        self.passed.fetch_add(1, Relaxed);
    }
}
