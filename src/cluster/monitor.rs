//! Runs a watch on each server, and moves the watches when a reload or a promotion moves servers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tracing::{error, info, warn};

use super::divergence::{DivergenceTracker, PrimaryLog};
use super::doubt::{Assessment, Doubt, DoubtCause, DoubtDetector, Replacement};
use super::horizon::Sample;
use super::replica_watch::Replica;
use super::replication::Unfit;
use super::succession::Succession;
use super::{Cluster, Facts, FilePosition, PLACES, PRIMARY, PrimaryDoubt, Setup};
use crate::config;
use crate::route::Moment;

/// Asks the monitor to replace `old`, if that is still in force.
pub struct Install {
    pub(super) old: Arc<Setup>,
    pub(super) new: Setup,
    pub(super) done: oneshot::Sender<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum MonitorError {
    #[error(
        "{primary} and {name} ({address}) are both writable and replicate from nothing, so either \
         could be the primary; turn read_only on at one, or take it out of the file"
    )]
    TwoPrimaries { primary: String, name: String, address: String },
    #[error("the monitor has stopped")]
    Stopped,
}

/// What a watch has found, and cannot act on by itself.
enum Finding {
    Promoted(usize),
    /// The primary's address leads to another server than it did.
    Moved,
    Rival(usize),
}

/// What the watches share.
pub(super) struct Monitor {
    pub cluster: Arc<Cluster>,
    /// By place, less one.
    pub replicas: Vec<Replica>,
    pub succession: RefCell<Succession>,
    pub doubt_detector: RefCell<DoubtDetector>,
    /// Notified when the primary is not used until every replica has been polled again.
    pub discovery_started: Notify,
    /// By the replica's address, so that a reload forgets nothing.
    pub divergence_trackers: RefCell<BTreeMap<String, DivergenceTracker>>,
    pub primary_log: RefCell<Option<PrimaryLog>>,
    /// The end of the primary's binary log when it was last lost.
    outage_end: RefCell<Option<FilePosition>>,
    pub last_sample: RefCell<Option<Rc<Sample>>>,
    /// The addresses of the replicas that were following the primary's log when it was lost.
    pub survivors: RefCell<BTreeSet<String>>,
    pub primary_unfit: RefCell<Option<Unfit>>,
    /// Told, again and again, of each server for which sessions may have to stop waiting.
    pub on_lost: Box<dyn Fn(usize)>,
    finding: Cell<Option<Finding>>,
    found: Notify,
    /// What the log last said of.
    refused: RefCell<Vec<usize>>,
}

/// Runs the monitor on this thread's runtime.
pub async fn run(
    cluster: Arc<Cluster>,
    mut installs: mpsc::Receiver<Install>,
    on_lost: impl Fn(usize) + 'static,
) -> MonitorError {
    let config = cluster.setup().config.clone();
    let monitor = Rc::new(Monitor {
        replicas: (1..PLACES).map(|_| Replica::default()).collect(),
        succession: Succession::new(config.replicas.len(), Some(cluster.now())).into(),
        doubt_detector: DoubtDetector::new(&config).into(),
        discovery_started: Notify::new(),
        divergence_trackers: RefCell::default(),
        primary_log: RefCell::default(),
        outage_end: RefCell::default(),
        last_sample: RefCell::default(),
        survivors: RefCell::default(),
        primary_unfit: RefCell::default(),
        on_lost: Box::new(on_lost),
        finding: Cell::default(),
        found: Notify::new(),
        refused: RefCell::default(),
        cluster: cluster.clone(),
    });
    monitor.retain_divergence_trackers(&config);
    let mut watches =
        Watches { monitor: monitor.clone(), tasks: JoinSet::new(), running: vec![None; PLACES] };
    cluster.setup().servers().for_each(|server| watches.start(server));
    loop {
        tokio::select! {
            Some(Err(ended)) = watches.tasks.join_next() => if ended.is_panic() {
                return MonitorError::Stopped;
            },
            Some(Install { old, new, done }) = installs.recv() => {
                let is_current = Arc::ptr_eq(&old, &cluster.setup());
                if is_current {
                    let moved = old.config.primary != new.config.primary;
                    let replacement = Replacement::Reload;
                    let handover = Handover { facts: None, fence: true, replacement };
                    watches.install(new, moved.then_some(handover));
                }
                let _ = done.send(is_current);
            }
            () = monitor.found.notified() => if let Err(error) = watches.act() {
                return error;
            },
        }
    }
}

struct Watches {
    monitor: Rc<Monitor>,
    tasks: JoinSet<Infallible>,
    /// By place.
    running: Vec<Option<AbortHandle>>,
}

/// How the primary's place changes hands.
struct Handover {
    /// Of the new primary.
    facts: Option<Arc<Facts>>,
    /// Whether the old one may still be taking writes.
    fence: bool,
    replacement: Replacement,
}

impl Watches {
    fn start(&mut self, server: usize) {
        let monitor = self.monitor.clone();
        self.running[server] = Some(self.tasks.spawn_local(async move {
            match server {
                PRIMARY => tokio::select! {
                    never = monitor.watch_primary() => never,
                    never = monitor.watch_schema() => never,
                },
                _ => tokio::select! {
                    never = monitor.watch_replica(server) => never,
                    never = monitor.watch_differences(server) => never,
                },
            }
        }));
    }

    fn act(&mut self) -> Result<(), MonitorError> {
        let cluster = self.monitor.cluster.clone();
        let setup = cluster.setup();
        let primary = setup.config.primary.clone();
        let describe = |server| {
            (setup.name(server).to_owned(), setup.address(server).unwrap_or_default().to_owned())
        };
        match self.monitor.finding.take() {
            Some(Finding::Promoted(server)) => {
                let (name, address) = describe(server);
                warn!(
                    "{address} has been promoted, and now gets the writes; {primary} takes its \
                     place as {name}. Put that in the file before Sluice next starts"
                );
                metrics::counter!("sluice_promotions_total").increment(1);
                let (facts, replacement) =
                    (cluster.servers[server].facts(), Replacement::Promotion);
                let fence = cluster.primary_is_lost() || cluster.primary_was_writable.load(SeqCst);
                self.install(setup.promoted(server), Some(Handover { facts, fence, replacement }));
            }
            Some(Finding::Moved) => {
                warn!(address = primary, "the primary's address now leads to another server");
                let replacement = Replacement::Redirect;
                let handover = Handover { facts: None, fence: true, replacement };
                self.install(Setup::clone(&setup), Some(handover));
            }
            Some(Finding::Rival(server)) => {
                let (name, address) = describe(server);
                return Err(MonitorError::TwoPrimaries { primary, name, address });
            }
            None => {}
        }
        Ok(())
    }

    /// Servers that keep their places go on serving meanwhile.
    fn install(&mut self, new: Setup, handover: Option<Handover>) {
        let monitor = self.monitor.clone();
        let cluster = &monitor.cluster;
        let (old, new) = (cluster.setup(), Arc::new(new));
        let has_moved = |server| old.address(server) != new.address(server);
        let restarts_all = handover.is_some() || !new.monitors_like(&old);
        let restarted: Vec<_> = (0..PLACES).filter(|&at| restarts_all || has_moved(at)).collect();
        for &server in &restarted {
            self.running[server].take().inspect(AbortHandle::abort);
            cluster.servers[server].withdraw();
        }
        // The places may no longer be those that it was about. It will be found again.
        monitor.finding.take();
        cluster.publish(new.clone());
        let mut succession = monitor.succession.borrow_mut();
        let before = |own: &config::Replica| {
            old.config.replicas.iter().position(|other| other.address == own.address)
        };
        succession.rearrange(new.config.replicas.iter().map(before));
        for &server in restarted.iter().filter(|&&server| server != PRIMARY) {
            monitor.replicas[server - 1].forget();
            if has_moved(server) {
                cluster.servers[server].begin_term(None, false, cluster.now());
                (monitor.on_lost)(server);
            }
        }
        if let Some(Handover { facts, fence, replacement }) = handover {
            let mut doubt_detector = monitor.doubt_detector.borrow_mut();
            doubt_detector.replace_primary(&new.config.primary, replacement, cluster.now());
            monitor.record_former_primary(&old.config.primary, &new.config.primary);
            *succession = Succession::new(new.config.replicas.len(), None);
            monitor.last_sample.take();
            monitor.survivors.take();
            monitor.primary_unfit.take();
            cluster.begin_primary_term(facts, fence);
            (monitor.on_lost)(PRIMARY);
        } else if !new.keeps_logins_of(&old) {
            cluster.outdate_logins(cluster.now());
        }
        drop(succession);
        monitor.doubt_detector.borrow_mut().set_replicas(&new.config);
        monitor.retain_divergence_trackers(&new.config);
        monitor.tell(|_| {});
        // `allow_errant_transactions` may have changed.
        new.servers().skip(1).for_each(|server| monitor.update(server, |_| {}));
        for server in restarted.into_iter().filter(|server| new.servers().contains(server)) {
            self.start(server);
        }
    }
}

impl Monitor {
    fn report(&self, finding: Finding) {
        self.finding.set(Some(finding));
        self.found.notify_one();
    }

    /// Keeps a tracker for each replica of `config`, and no other.
    fn retain_divergence_trackers(&self, config: &config::Config) {
        let mut known = self.divergence_trackers.take();
        let trackers = config.replicas.iter().map(|replica| {
            (replica.address.clone(), known.remove(&replica.address).unwrap_or_default())
        });
        self.divergence_trackers.replace(trackers.collect());
    }

    /// While the primary is lost, saves every server's position in its log, since it may return
    /// before it is replaced.
    pub(super) fn save_outage_positions(&self) {
        let log = self.primary_log.borrow();
        let Some(log) = log.as_ref().filter(|_| self.cluster.primary_is_lost()) else { return };
        self.outage_end.replace(Some(log.end.clone()));
        let mut trackers = self.divergence_trackers.borrow_mut();
        trackers.values_mut().for_each(|tracker| tracker.save_outage_position(log));
    }

    /// Lets the trackers find the servers that have more of the former primary's transactions than
    /// the one at `new_address`.
    fn record_former_primary(&self, former_address: &str, new_address: &str) {
        let outage_end = self.outage_end.take();
        let Some(mut log) = self.primary_log.take() else { return };
        let mut trackers = self.divergence_trackers.borrow_mut();
        let is_lost = self.cluster.primary_is_lost();
        let outage_end = outage_end.filter(|_| log.history.is_none() && !is_lost);
        let has_returned = outage_end.is_some();
        if let Some(end) = outage_end {
            log.end = end;
            trackers.values_mut().for_each(|tracker| tracker.restore_outage_position(&log.source));
        }
        // GTIDs are exact. Positions are final only if the former primary can have sent no more.
        let promoted_at = (trackers.remove(new_address))
            .filter(|_| log.history.is_none() && (is_lost || has_returned))
            .and_then(|tracker| tracker.get_final_position(&log.source));
        trackers.insert(former_address.into(), DivergenceTracker::from_former_primary(&log));
        for tracker in trackers.values_mut() {
            tracker.replace_primary(&log.source, promoted_at.as_ref());
        }
    }

    /// Never returns if these are not the facts of the primary that has been watched so far.
    pub(super) async fn confirm_primary(&self, facts: &Arc<Facts>) {
        let primary = &self.cluster.servers[PRIMARY];
        let known = primary.facts.write().get_or_insert_with(|| facts.clone()).clone();
        while !known.identity().eq(facts.identity()) {
            self.report(Finding::Moved);
            tokio::time::sleep(super::backoff::FIRST_PAUSE).await;
        }
    }

    /// Tells the succession of something, and publishes what follows from that.
    pub(super) fn tell(&self, news: impl FnOnce(&mut Succession)) {
        let (cluster, succession) = (&self.cluster, &mut *self.succession.borrow_mut());
        news(succession);
        let assessment = self.doubt_detector.borrow_mut().assess(cluster.now());
        let is_undisputed = assessment == Assessment::Undisputed;
        if is_undisputed {
            succession.mark_strays();
        }
        let verdict = succession.review(cluster.now());
        let doubt = match assessment {
            Assessment::InDoubt(doubt) => Some(doubt),
            _ => (verdict.refused.iter().copied())
                // A stray does not keep a read-only primary from serving reads.
                .filter(|&index| cluster.primary_is_lost() || !succession.is_stray(index))
                .min_by_key(|&index| succession.is_stray(index))
                .map(|replica_index| Doubt { replica_index, cause: DoubtCause::RefusedPromotion }),
        };
        self.publish_doubt(doubt);
        let is_disputed = matches!(assessment, Assessment::InDoubt(_) | Assessment::Follow(_));
        cluster.is_disputed.store(is_disputed, SeqCst);
        let lease_start = if is_undisputed { verdict.unchallenged_as_of } else { Moment::NEVER };
        cluster.unchallenged_as_of.set(lease_start);
        if lease_start > Moment::NEVER {
            cluster.progress.notify_waiters();
        }
        if let Some(replica) = verdict.rival {
            self.report(Finding::Rival(replica + 1));
        } else if let Some(replica) = verdict.successor {
            self.report(Finding::Promoted(replica + 1));
        } else if let Assessment::Follow(replica_index) = assessment {
            self.report(Finding::Promoted(replica_index + 1));
        }
        if self.refused.replace(verdict.refused.clone()) != verdict.refused {
            for replica in verdict.refused {
                error!(
                    replica = cluster.setup().name(replica + 1),
                    "the replica is writable and no longer replicates, but gets no writes, as it \
                     is not the one replica that was seen to hold all that the primary did; if it \
                     is the primary now, say so in the file and reload"
                );
            }
        }
    }

    /// Publishes `doubt` for clients' errors and the admin port, and logs a change.
    fn publish_doubt(&self, doubt: Option<Doubt>) {
        let setup = self.cluster.setup();
        let published = doubt.map(|doubt| PrimaryDoubt {
            message: doubt.describe(setup.name(doubt.replica_index + 1)),
            is_refused_promotion: doubt.cause == DoubtCause::RefusedPromotion,
        });
        let primary = &self.cluster.servers[PRIMARY];
        let previous = std::mem::replace(&mut *primary.doubt.lock(), published.clone());
        // Each refused promotion has a line of its own.
        let [previous, published] =
            [previous, published].map(|known| known.filter(|known| !known.is_refused_promotion));
        let address = &setup.config.primary;
        match doubt.zip(published.as_ref()) {
            _ if previous == published => {}
            Some((doubt, PrimaryDoubt { message, .. })) => error!(
                address,
                replica_address = setup.address(doubt.replica_index + 1),
                "the primary is in doubt, so writes and reads are held: {message}"
            ),
            None if doubt.is_none() => info!(address, "the primary is no longer in doubt"),
            None => {}
        }
    }
}
