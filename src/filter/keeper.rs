//! One filter's life: building it, building it again when it wears, and standing it down.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::builder::Builder;
use super::keys::Keys;
use super::{Filter, Filters, Trouble, memory};
use crate::cluster::{Cluster, Trust};

/// A scan starts only after this long without an upset. It doubles with each scan that is upset
/// again soon, so a steady source of upsets ends up causing no scans at all.
const LEAST_QUIET: Duration = Duration::from_millis(250);
const MOST_QUIET: Duration = Duration::from_secs(3600);
/// A filter that has served for this long, and four times its quiet period and its scan, starts afresh.
const STABLE: Duration = Duration::from_secs(60);
/// For a column that cannot be filtered. Trying costs no scan, and DDL on its table ends the wait.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const WEAR_CHECKS: Duration = Duration::from_millis(250);

const MAKING_ROOM: &str =
    "it is badly worn, and a new build fits in filter_memory only in its place";

/// Those of the filters in the config, which a reload changes while the stream goes on.
pub type Keepers = RefCell<Vec<Rc<Keeper>>>;

/// The upkeep thread's side of a [`Filter`].
pub struct Keeper {
    filter: Arc<Filter>,
    /// Notified when what has been built may lack a key.
    upset: Notify,
    last_upset: Cell<Option<Instant>>,
    quiet: Cell<Duration>,
    /// When the last scan began, until an upset has been held against it.
    scan_began: Cell<Option<Instant>>,
    serving_since: Cell<Option<Instant>>,
    builder: Builder,
}

impl Keeper {
    pub fn new(filter: Arc<Filter>) -> Self {
        let (upset, last_upset, scan_began, serving_since, builder) = Default::default();
        Self {
            filter,
            upset,
            last_upset,
            quiet: LEAST_QUIET.into(),
            scan_began,
            serving_since,
            builder,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// The builds that need each new key: the one that serves, then the one that is being filled.
    pub fn builds(&self) -> [Option<Arc<Keys>>; 2] {
        [self.filter().keys(), self.filter.building.load_full()]
    }

    /// Stops answering, at once, and starts again when it has been quiet for long enough.
    pub fn stand_down(&self, why: &str) {
        self.builder.keep_rows(&self.filter);
        self.filter().serving.store(None);
        self.filter.building.store(None);
        if let Some(began) = self.scan_began.take() {
            let (quiet, ready) = (self.quiet.get(), self.serving_since.take());
            let scanned = ready.unwrap_or_else(Instant::now) - began;
            let was_stable =
                ready.is_some_and(|ready| ready.elapsed() > STABLE.max(4 * quiet.max(scanned)));
            self.quiet.set(if was_stable {
                LEAST_QUIET
            } else {
                MOST_QUIET.min(scanned.max(2 * quiet))
            });
        }
        self.last_upset.set(Some(Instant::now()));
        self.upset.notify_waiters();
        self.log_cause(why);
    }

    /// For a filter that is no longer in the config. Whatever runs it must have been stopped.
    pub fn retire(&self) {
        self.filter.serving.store(None);
        self.filter.building.store(None);
    }

    /// DDL may have emptied or replaced the table.
    pub fn forget_rows(&self) {
        self.builder.forget_rows();
    }

    fn log_cause(&self, why: &str) {
        if self.filter.cause.lock().replace(why.to_owned()).as_deref() != Some(why) {
            let news = match self.filter.keys() {
                Some(_) => "could not be built again",
                None => "is not answering",
            };
            warn!(filter = self.filter().name, "the filter {news}: {why}");
        }
    }

    /// Runs for as long as the follower does. `scanning` lets one filter scan at a time.
    pub async fn run(
        &self,
        cluster: &Cluster,
        filters: &Filters,
        scanning: &Mutex<()>,
    ) -> Infallible {
        loop {
            // Created first, so that it hears of every upset from here on.
            let upset = self.upset.notified();
            tokio::select! {
                biased;
                () = upset => {}
                () = self.await_crowded_out(cluster, filters) => {
                    self.stand_down("the filters take more than filter_memory now allows");
                }
                never = self.serve(cluster, filters, scanning) => match never {},
            }
        }
    }

    async fn serve(
        &self,
        cluster: &Cluster,
        filters: &Filters,
        scanning: &Mutex<()>,
    ) -> Infallible {
        let filter = self.filter();
        if let Some(last) = self.last_upset.get() {
            sleep_until(last + self.quiet.get()).await;
        }
        loop {
            let turn = scanning.lock().await;
            let started = Instant::now();
            let built = self.build(cluster, filters).await;
            drop(turn);
            match built {
                Ok(keys) => {
                    filter.serving.store(Some(keys.clone()));
                    self.serving_since.set(self.serving_since.get().or(Some(Instant::now())));
                    filter.cause.lock().take();
                    let (count, bytes, took) = (keys.count(), keys.bytes(), started.elapsed());
                    info!(
                        filter = filter.name,
                        keys = count,
                        bytes,
                        ?took,
                        "the filter is answering"
                    );
                    // However fast it wears, the primary is not scanned most of the time.
                    let rested = Instant::now() + 2 * took;
                    while Instant::now() < rested || !keys.is_worn(filter.config.error_rate) {
                        if let Err(trouble) = self.check_cluster(cluster) {
                            return self.give_up(&trouble).await;
                        }
                        sleep(WEAR_CHECKS).await;
                    }
                }
                // The build that is serving is still complete.
                Err(Trouble::Link(error)) if filter.keys().is_some() => {
                    self.filter.building.store(None);
                    self.log_cause(&error.to_string());
                    sleep(RETRY_PAUSE.max(4 * started.elapsed())).await;
                }
                // The scan had begun, so it must not simply be tried again and again.
                Err(trouble) if filter.building.swap(None).is_some() => {
                    return self.give_up(&trouble).await;
                }
                Err(trouble) => {
                    self.log_cause(&trouble.to_string());
                    if filter.keys().is_some() {
                        if let Err(trouble) = self.check_cluster(cluster) {
                            return self.give_up(&trouble).await;
                        }
                        if self.builder.should_replace(cluster, filters, filter) {
                            return self.give_up(&Trouble::unfit(MAKING_ROOM)).await;
                        }
                    }
                    tokio::select! {
                        () = sleep(RETRY_PAUSE) => {}
                        () = cluster.knowledge.reloaded() => {}
                        () = filters.memory.changed.notified() => {}
                    }
                }
            }
        }
    }

    async fn build(&self, cluster: &Cluster, filters: &Filters) -> Result<Arc<Keys>, Trouble> {
        self.check_cluster(cluster)?;
        let scan_begins = || {
            if self.filter.keys().is_none() {
                self.scan_began.set(Some(Instant::now()));
            }
        };
        self.builder.build(cluster, filters, &self.filter, scan_begins).await
    }

    /// The upset ends [`Self::serve`], and starts it again.
    async fn give_up(&self, trouble: &Trouble) -> Infallible {
        self.stand_down(&trouble.to_string());
        std::future::pending().await
    }

    fn check_cluster(&self, cluster: &Cluster) -> Result<(), Trouble> {
        if cluster.has_diverged(std::slice::from_ref(&self.filter().stamp)) {
            return Err(Trouble::unfit(
                "a write was kept out of the binary log; give it to the replicas, then restart Sluice",
            ));
        }
        if cluster.knowledge.view().is_none_or(|view| view.trust == Trust::Blind) {
            return Err(Trouble::unfit(
                "the monitor's account lacks a grant, which the log has named",
            ));
        }
        Ok(())
    }

    /// Returns when a reload has left the filters too little memory, and this one takes the most.
    async fn await_crowded_out(&self, cluster: &Cluster, filters: &Filters) {
        loop {
            let changed = filters.memory.changed.notified();
            let sizes: Vec<_> = filters.set().0.iter().map(|filter| filter.bytes()).collect();
            if sizes.iter().sum::<u64>() > memory::limit(cluster.setup().config.filter_memory)
                && sizes.iter().max() == Some(&self.filter.bytes())
            {
                return;
            }
            changed.await;
        }
    }
}
