//! What is known about the servers, shared by all threads, and the monitor that keeps it current.

mod abandoned;
mod backoff;
mod counters;
mod definitions;
pub mod differences;
pub mod divergence;
pub mod doubt;
mod facts;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
pub mod grants;
pub mod history;
mod horizon;
mod in_flight;
mod knowledge;
mod monitor;
pub mod observation;
mod own_ddl;
mod position;
mod primary_watch;
mod probe;
mod replica_watch;
pub mod replication;
mod schema_watch;
mod server;
mod setup;
mod succession;
mod switchover;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

pub use abandoned::Abandoned;
pub use backoff::Backoff;
pub use facts::{Facts, pairs};
pub use in_flight::InFlight;
pub use knowledge::{Knowledge, Trust, View};
pub use monitor::{Install, MonitorError, run as monitor};
pub use position::{FilePosition, Position};
pub use probe::Probe;
pub use server::{Health, PrimaryDoubt, Server, Service};
pub use setup::{Setup, SetupError};
pub use switchover::PRIMARY_PATIENCE;

use crate::config::MAX_REPLICAS;
use crate::route::{AtomicMoment, Freshness, Moment, RowWrites, Stamps, WriteSet};
use crate::sql::{RowKeys, Table};

/// The primary's place among the servers. Replica `n` of the config is at `n + 1`.
pub const PRIMARY: usize = 0;
pub const PLACES: usize = MAX_REPLICAS + 1;

pub struct Cluster {
    /// By place. [`Setup::servers`] says which are in use.
    pub servers: Vec<Server>,
    pub knowledge: Knowledge,
    pub own_ddl: own_ddl::OwnDdl,
    /// Notified whenever the monitor has published something.
    pub progress: Notify,
    setup: ArcSwap<Setup>,
    installs: mpsc::Sender<Install>,
    /// By name, since a reload can move a replica to another place.
    drained: Mutex<BTreeSet<String>>,
    stamps: Stamps,
    started: Instant,
    /// While the primary cannot be reached, the time of its last sample. Otherwise `NEVER`.
    primary_last_seen: AtomicMoment,
    primary_was_writable: AtomicBool,
    /// When a primary that had been writable was found not to be, or `NEVER`.
    turned_read_only: AtomicMoment,
    unchallenged_as_of: AtomicMoment,
    /// Whether the primary answers, but another server may have replaced it.
    is_disputed: AtomicBool,
    logins_changed: AtomicMoment,
    /// When DDL on columns or indexes last ended.
    columns_changed: AtomicMoment,
    urgency: AtomicU8,
    probe_wanted: Notify,
    abandoned: Mutex<Vec<Abandoned>>,
}

/// How soon a read wants the next probe.
#[derive(Debug, Clone, Copy)]
pub enum Urgency {
    /// Later reads would gain by one.
    Soon = 1,
    /// A read is waiting for it.
    Now = 2,
}

impl Cluster {
    /// The receiver goes to [`monitor`].
    pub fn new(setup: Setup) -> (Self, mpsc::Receiver<Install>) {
        let (installs, receiver) = mpsc::channel(1);
        let cluster = Self {
            servers: (0..PLACES).map(|_| Server::default()).collect(),
            knowledge: Knowledge::default(),
            own_ddl: Default::default(),
            progress: Notify::new(),
            setup: ArcSwap::from_pointee(setup),
            installs,
            drained: Mutex::default(),
            stamps: Stamps::default(),
            started: Instant::now(),
            primary_last_seen: AtomicMoment::default(),
            primary_was_writable: AtomicBool::new(false),
            turned_read_only: AtomicMoment::default(),
            unchallenged_as_of: AtomicMoment::default(),
            is_disputed: AtomicBool::new(false),
            logins_changed: AtomicMoment::default(),
            columns_changed: AtomicMoment::default(),
            urgency: AtomicU8::new(0),
            probe_wanted: Notify::new(),
            abandoned: Mutex::default(),
        };
        (cluster, receiver)
    }

    pub fn now(&self) -> Moment {
        Moment::NEVER + Duration::from_nanos(1) + self.started.elapsed()
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.load_full()
    }

    /// Puts `new` in force, unless a promotion has replaced `old` meanwhile.
    pub async fn install(&self, old: Arc<Setup>, new: Setup) -> bool {
        let (done, outcome) = oneshot::channel();
        self.installs.send(Install { old, new, done }).await.is_ok() && outcome.await == Ok(true)
    }

    fn publish(&self, setup: Arc<Setup>) {
        let mut drained = self.drained.lock();
        drained.retain(|name| setup.config.replicas.iter().any(|replica| replica.name == *name));
        for (place, server) in self.servers.iter().enumerate() {
            server.drained.store(drained.contains(setup.name(place)), SeqCst);
        }
        self.setup.store(setup);
        // Workers look for a new setup when the view has changed.
        self.knowledge.forget_replies();
    }

    /// Takes a replica out of service or puts it back. Returns its place, if there is such a one.
    /// Resuming a replica that is not drained declares its data correct.
    pub fn set_drained(&self, name: &str, is_drained: bool) -> Option<usize> {
        let mut drained = self.drained.lock();
        let place = 1 + self.setup().config.replicas.iter().position(|own| own.name == name)?;
        if is_drained {
            drained.insert(name.to_owned());
        } else if !drained.remove(name) {
            self.servers[place].is_acknowledged.store(true, SeqCst);
        }
        self.servers[place].drained.store(is_drained, SeqCst);
        Some(place)
    }

    pub fn freshness(&self, tables: &[Table], arrival: Moment) -> Freshness {
        Freshness {
            arrival,
            last_write: self.stamps.last_write(tables),
            catalog_as_of: self.knowledge.as_of.get(),
            primary_last_seen: Some(self.primary_last_seen.get()).filter(|&at| at > Moment::NEVER),
        }
    }

    /// `None` while the catalog may not have the tables' present keys.
    pub fn writes_to(&self, rows: &RowKeys) -> Option<RowWrites> {
        // In this order, since a new catalog stamps every table before it counts as current, and
        // DDL is noted before its own stamp ends.
        let (as_of, writes) = (self.knowledge.as_of.get(), self.stamps.writes_to(rows));
        (as_of > self.columns_changed.get()).then_some(writes)
    }

    pub fn write_set(&self, rows: &RowKeys) -> WriteSet {
        self.stamps.write_set(rows)
    }

    pub fn saw_rows(&self, rows: &RowKeys) {
        self.stamps.saw(rows);
    }

    pub fn want_probe(&self, urgency: Urgency) {
        let level = urgency as u8;
        if self.urgency.load(SeqCst) < level && self.urgency.fetch_max(level, SeqCst) < level {
            self.probe_wanted.notify_one();
        }
    }

    /// The time as of which a connection opened to `server` now has its account's rights.
    pub fn logins_as_of(&self, server: usize) -> Moment {
        let fresh_as_of = self.servers[server].fresh_as_of.get();
        let has_all = self.primary_is_lost() && fresh_as_of >= self.primary_last_seen.get();
        if server == PRIMARY || has_all { self.now() } else { fresh_as_of }
    }

    /// Whether a connection with this [`Self::logins_as_of`] is still as good as a new one.
    pub fn is_current(&self, server: usize, as_of: Moment) -> bool {
        as_of > self.logins_changed.get() && as_of > self.servers[server].connected.get()
    }

    /// Whether a change to an account more than `max_lag` ago would have been noticed.
    pub fn is_watching_accounts(&self) -> bool {
        self.now().since(self.knowledge.as_of.get()) <= self.setup.load().config.routing.max_lag
    }

    /// Accounts or global variables have changed, so what is pooled or remembered must go.
    fn logins_have_changed(&self) {
        let now = self.now();
        self.stamps.touch_everything(now);
        self.outdate_logins(now);
    }

    /// Enough for a change to the file, which leaves the replicas nothing to apply.
    fn outdate_logins(&self, now: Moment) {
        self.logins_changed.raise(now);
        self.knowledge.forget_replies();
    }

    /// Keeps these tables' reads on the primary for good, because the replicas miss a write.
    /// Returns whether that is new for any.
    pub fn mark_diverged(&self, writes: &WriteSet) -> bool {
        self.stamps.diverge(writes)
    }

    pub fn has_diverged(&self, tables: &[Table]) -> bool {
        self.stamps.has_diverged(tables)
    }

    /// How often positions are sampled when no read asks for more.
    pub fn probe_interval(&self) -> Duration {
        Duration::from_millis(100).min(self.tightest_lag() / 4)
    }

    /// The smallest `max_lag` that any read is held to.
    fn tightest_lag(&self) -> Duration {
        let config = &self.setup.load().config;
        let of_rules = config.rules.iter().filter_map(|rule| rule.max_lag);
        of_rules.fold(config.routing.max_lag, Duration::min)
    }
}
