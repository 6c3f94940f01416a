//! What the sessions on one thread share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::admission::Logins;
use super::memo::Memo;
use super::misses::Misses;
use super::registry::{Handle, Registry};
use super::sharing::Sharing;
use super::tally::Tally;
use super::traffic::Traffic;
use crate::cluster::{Cluster, Setup, View};
use crate::filter::{FilterSet, Filters};
use crate::log::Seldom;
use crate::pool::{Lanes, Pool, Quota, STATEMENT_TRIM_INTERVAL, Variables};
use crate::route::{Balancer, Policy, Reason, Rules};
use crate::sql::{Analyzer, Hint, Table, Usage};

/// Idle sessions that may keep a connection, over all workers, for what a statement left on it.
const MOST_LINGERING: usize = 24;
const TIDY_INTERVAL: Duration = Duration::from_secs(1);

/// What all workers share.
pub struct Shared {
    pub cluster: Arc<Cluster>,
    pub filters: Arc<Filters>,
    pub registry: Registry,
    pub traffic: Mutex<Traffic>,
    pub(super) memo: Memo,
    pub(super) logins: Logins,
    variables: Mutex<HashSet<Arc<Variables>>>,
    pub quotas: Arc<[Arc<Quota>]>,
    pressure: watch::Sender<()>,
}

impl Shared {
    pub fn new(cluster: Arc<Cluster>, filters: Arc<Filters>) -> Self {
        let pressure = watch::Sender::new(());
        let quotas = cluster.servers.iter().map(|_| Quota::new(pressure.clone())).collect();
        let (registry, traffic, memo, logins, variables) = Default::default();
        Self { cluster, filters, registry, traffic, memo, logins, variables, quotas, pressure }
    }

    /// The one copy of these values, so that sessions share it and compare it by address.
    pub(super) fn intern(&self, variables: &Arc<Variables>) -> Arc<Variables> {
        let mut known = self.variables.lock();
        known.get(variables).cloned().unwrap_or_else(|| {
            known.insert(variables.clone());
            variables.clone()
        })
    }

    /// Closes sessions that have been idle too long, and forgets settings that nobody has.
    pub fn tidy(&self) {
        self.registry.close_overdue(self.cluster.now());
        self.variables.lock().retain(|values| Arc::strong_count(values) > 1);
    }
}

pub struct Worker {
    pub(super) shared: Arc<Shared>,
    pub(super) pool: Rc<Pool>,
    pub(super) lanes: Rc<Lanes>,
    pub(super) sharing: Sharing,
    pub(super) analyzer: RefCell<Analyzer>,
    pub(super) balancer: RefCell<Balancer>,
    tally: Tally,
    pub(super) misses: Misses,
    /// These four are copies, which [`Self::view`] brings up to date.
    view: RefCell<Rc<View>>,
    setup: RefCell<Arc<Setup>>,
    rules: RefCell<Rules>,
    filters: RefCell<Rc<FilterSet>>,
    most_lingering: usize,
    /// Oldest first.
    lingering: RefCell<BTreeMap<u64, Arc<Handle>>>,
    tickets: Cell<u64>,
    /// By session id, the idle sessions that have a connection with cached statements.
    trim_wakers: RefCell<HashMap<u32, Waker>>,
    pub(super) hint_warning: Seldom,
}

/// A session's place among those that linger, until this is dropped.
pub(super) struct Lingering {
    worker: Rc<Worker>,
    ticket: u64,
}

impl Drop for Lingering {
    fn drop(&mut self) {
        self.worker.lingering.borrow_mut().remove(&self.ticket);
    }
}

impl Worker {
    pub fn new(shared: Arc<Shared>, view: View) -> Self {
        let (cluster, setup) = (&shared.cluster, shared.cluster.setup());
        let pool = Rc::new(Pool::new(cluster.clone(), shared.quotas.clone()));
        Self {
            lanes: Lanes::new(pool.clone()),
            sharing: Sharing::default(),
            pool,
            analyzer: RefCell::new(Analyzer::new()),
            rules: RefCell::new(Rules::new(setup.config.clone())),
            balancer: Balancer::new(setup.config.replicas.iter().map(|one| one.weight)).into(),
            tally: Tally::new(),
            misses: Misses::default(),
            view: Rc::new(view).into(),
            filters: Rc::new(shared.filters.set()).into(),
            most_lingering: (MOST_LINGERING / setup.config.threads).max(2),
            setup: setup.into(),
            lingering: RefCell::default(),
            tickets: Cell::new(0),
            trim_wakers: RefCell::default(),
            hint_warning: Seldom::default(),
            shared,
        }
    }

    pub(super) fn cluster(&self) -> &Arc<Cluster> {
        &self.shared.cluster
    }

    pub(super) fn view(&self) -> Rc<View> {
        let knowledge = &self.cluster().knowledge;
        let mut view = self.view.borrow_mut();
        if view.version != knowledge.version()
            && let Some(newer) = knowledge.view()
        {
            *view = Rc::new(newer);
            self.follow_reload();
        }
        view.clone()
    }

    #[cold]
    fn follow_reload(&self) {
        self.filters.replace(Rc::new(self.shared.filters.set()));
        self.pool.update_limits();
        let setup = self.cluster().setup();
        let before = self.setup.replace(setup.clone());
        if !Arc::ptr_eq(&before, &setup) {
            self.tally.flush(&before, &self.shared.traffic, self.cluster().now());
            self.rules.replace(Rules::new(setup.config.clone()));
            let weights = setup.config.replicas.iter().map(|replica| replica.weight);
            self.balancer.borrow_mut().set_weights(weights);
        }
    }

    /// At least as new as the last view.
    pub(super) fn filters(&self) -> Rc<FilterSet> {
        self.filters.borrow().clone()
    }

    pub(super) fn policy(
        &self,
        user: usize,
        tables: &[Table],
        hint: Hint<'_>,
    ) -> Result<Policy, Reason> {
        let place = self.setup.borrow().place_of(user).ok_or(Reason::Rule)?;
        self.rules.borrow_mut().policy(place, tables, hint)
    }

    pub(super) fn count(
        &self,
        client: u32,
        usage: Option<&Rc<Usage>>,
        server: usize,
        reason: Reason,
    ) {
        self.tally.record(&self.setup.borrow(), client, usage, server, reason);
    }

    pub(super) fn linger(self: &Rc<Self>, handle: &Arc<Handle>) -> Lingering {
        let ticket = self.tickets.replace(self.tickets.get() + 1);
        let mut lingering = self.lingering.borrow_mut();
        if lingering.len() >= self.most_lingering
            && let Some((_, oldest)) = lingering.pop_first()
        {
            oldest.evict();
        }
        lingering.insert(ticket, handle.clone());
        Lingering { worker: self.clone(), ticket }
    }

    pub(super) fn wake_at_next_trim(&self, session_id: u32, waker: &Waker) {
        self.trim_wakers.borrow_mut().entry(session_id).or_insert_with(|| waker.clone());
    }

    /// Tidies up now and then, and gives up connections when sessions are waiting for one.
    pub async fn keep_house(self: Rc<Self>) {
        let mut pressure = self.shared.pressure.subscribe();
        let mut watching = std::pin::pin!(self.lanes.watch());
        let mut ticks = tokio::time::interval(TIDY_INTERVAL);
        let mut sampling = std::pin::pin!(self.pool.sample_statement_usage());
        let mut trim_ticks = tokio::time::interval(STATEMENT_TRIM_INTERVAL);
        loop {
            tokio::select! {
                _ = trim_ticks.tick() => {
                    self.pool.update_limits();
                    self.pool.trim_statement_caches(self.cluster().now());
                    self.trim_wakers.take().into_values().for_each(Waker::wake);
                }
                _ = pressure.changed() => {
                    self.pool.relieve();
                    if (0..self.shared.quotas.len()).any(|server| self.pool.has_waiters(server)) {
                        self.lingering.take().values().for_each(|handle| handle.evict());
                    }
                }
                never = &mut watching => match never {},
                never = &mut sampling => match never {},
                _ = ticks.tick() => {
                    self.sharing.tidy(self.cluster().now());
                    self.pool.sweep(self.cluster().now());
                    self.tally.flush(&self.setup.borrow(), &self.shared.traffic, self.cluster().now());
                }
            }
        }
    }
}
