//! The thread that keeps the filters right: one binary log stream for all of them, the samples
//! that say how fresh they are, and each filter's keeper.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout};

use super::keeper::{Keeper, Keepers};
use super::tripwire::{self, Errand};
use super::{Filter, Filters, Trouble, follower};
use crate::cluster::{Backoff, Cluster, FilePosition, PRIMARY, Probe};
use crate::route::Moment;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CONDITION_CHECKS: Duration = Duration::from_secs(1);
const MOST_PENDING: usize = 1024;

/// Runs on this thread's runtime, and returns only if a part of it has panicked.
pub async fn run(
    cluster: Arc<Cluster>,
    filters: Arc<Filters>,
    mut errands: mpsc::Receiver<Errand>,
) {
    let keepers = Keepers::default();
    // A filter answers only what a replica could, and none does before this.
    cluster.knowledge.caught_up().await;
    let mut backoff = Backoff::up_to(RETRY_PAUSE);
    loop {
        take_stock(&filters, &keepers, &mut Vec::new());
        if keepers.borrow().is_empty() {
            filters.replaced.notified().await;
            continue;
        }
        let started = Instant::now();
        match follow(&cluster, &filters, &keepers, &mut errands).await {
            Ok(Ended::NoFilters) => filters.behind_since.set(Moment::NEVER),
            Ok(Ended::Panicked) => return,
            Err(trouble) => {
                let why = trouble.to_string();
                keepers.borrow().iter().for_each(|keeper| keeper.stand_down(&why));
                backoff.was_connected_since(started);
                backoff.pause().await;
            }
        }
    }
}

enum Ended {
    NoFilters,
    Panicked,
}

/// Runs one stream until it fails. What was built on it is then no longer complete.
async fn follow(
    cluster: &Arc<Cluster>,
    filters: &Arc<Filters>,
    keepers: &Keepers,
    errands: &mut mpsc::Receiver<Errand>,
) -> Result<Ended, Trouble> {
    let term = cluster.servers[PRIMARY].term();
    let mut probe = Probe::connect_to_primary(cluster).await?;
    check_conditions(&mut probe).await?;
    let start = position(&mut probe).await?;
    let horizon = RefCell::new(Horizon { filters, term, reached: None, pending: VecDeque::new() });
    let first = start.clone();
    let (started, streaming) = tokio::sync::oneshot::channel();
    let mut started = Some(started);
    let reached = |file: &str, offset| {
        started.take().map(|started| started.send(()));
        horizon.borrow_mut().reach(file, offset);
    };
    let keeping = async {
        // No scan is wasted on a stream that the server refuses.
        let _ = streaming.await;
        let scanning = Rc::new(Mutex::new(()));
        let (mut tasks, mut running) = (JoinSet::new(), Vec::new());
        loop {
            take_stock(filters, keepers, &mut running);
            if keepers.borrow().is_empty() {
                return Ended::NoFilters;
            }
            for keeper in keepers.borrow().iter().skip(running.len()) {
                let (keeper, cluster, filters, scanning) =
                    (keeper.clone(), cluster.clone(), filters.clone(), scanning.clone());
                let keeping = async move { keeper.run(&cluster, &filters, &scanning).await };
                running.push(tasks.spawn_local(keeping));
            }
            tokio::select! {
                () = filters.replaced.notified() => {}
                Some(Err(ended)) = tasks.join_next() => if ended.is_panic() {
                    return Ended::Panicked;
                },
            }
        }
    };
    tokio::select! {
        biased;
        () = cluster.await_new_primary(term) => Err(Trouble::new_primary()),
        trouble = sample(cluster, probe, start, &horizon) => Err(trouble),
        ended = keeping => Ok(ended),
        never = tripwire::run(cluster, filters, keepers, errands) => match never {},
        Err(trouble) = follower::follow(cluster, keepers, first, reached) => Err(trouble),
    }
}

/// Makes the keepers those of the filters that are in the config now. New ones come last.
/// `running` has the tasks of the first so many.
fn take_stock(filters: &Filters, keepers: &Keepers, running: &mut Vec<AbortHandle>) {
    let (wanted, keepers) = (filters.set().0, &mut *keepers.borrow_mut());
    let keeps = |keeper: &Keeper, filter: &Filter| std::ptr::eq(keeper.filter(), filter);
    for at in (0..keepers.len()).rev() {
        if !wanted.iter().any(|filter| keeps(&keepers[at], filter)) {
            if at < running.len() {
                running.remove(at).abort();
            }
            keepers.remove(at).retire();
        }
    }
    for filter in &*wanted {
        if !keepers.iter().any(|keeper| keeps(keeper, filter)) {
            keepers.push(Rc::new(Keeper::new(filter.clone())));
        }
    }
}

pub(super) async fn position(probe: &mut Probe) -> Result<FilePosition, Trouble> {
    probe.log_end().await?.map_err(|why| Trouble::Unfit(format!("the primary {why}")))
}

/// What must hold for every write to be in the binary log as rows.
pub(super) async fn check_conditions(probe: &mut Probe) -> Result<(), Trouble> {
    let format = probe.facts.global("binlog_format");
    if format != "ROW" {
        return Err(Trouble::Unfit(format!(
            "binlog_format is {format}; set it to ROW, on the replicas first"
        )));
    }
    if probe.facts.global("log_slave_updates") == "OFF"
        && (probe.facts.global("wsrep_on") == "ON"
            || !probe.replica_status().await?.rows.is_empty())
    {
        return Err(Trouble::unfit(
            "the primary applies another server's writes without logging them; turn log_slave_updates on",
        ));
    }
    Ok(())
}

/// Keeps sampling through a stall or a lost connection, which leave the filters complete. Until
/// then they only grow too stale to answer.
async fn sample(
    cluster: &Cluster,
    probe: Probe,
    mut last: FilePosition,
    horizon: &RefCell<Horizon<'_>>,
) -> Trouble {
    let (mut connected, mut backoff) = (Ok(probe), Backoff::up_to(RETRY_PAUSE));
    loop {
        let started = Instant::now();
        if let Ok(probe) = connected
            && let Err(unfit @ Trouble::Unfit(_)) =
                sample_with(cluster, probe, &mut last, horizon).await
        {
            return unfit;
        }
        backoff.was_connected_since(started);
        backoff.pause().await;
        connected = Probe::connect_to_primary(cluster).await;
    }
}

/// Notes where the primary's log ends, now and then and whenever a lookup is waiting.
async fn sample_with(
    cluster: &Cluster,
    mut probe: Probe,
    last: &mut FilePosition,
    horizon: &RefCell<Horizon<'_>>,
) -> Result<Infallible, Trouble> {
    let filters = horizon.borrow().filters;
    let mut checked = Instant::now();
    loop {
        if checked.elapsed() > CONDITION_CHECKS {
            probe.reload_facts().await?;
            check_conditions(&mut probe).await?;
            checked = Instant::now();
        }
        let asked = cluster.now();
        let end = position(&mut probe).await?;
        // The former primary's log lacks what its successor has taken.
        if cluster.servers[PRIMARY].term() != horizon.borrow().term {
            return Err(Trouble::new_primary());
        }
        if end.partial_cmp(last).is_none_or(|order| order.is_lt()) {
            return Err(Trouble::unfit("the primary's binary log has been reset"));
        }
        last.clone_from(&end);
        horizon.borrow_mut().sampled(asked, end);
        let _ = timeout(cluster.probe_interval(), filters.sample_wanted.notified()).await;
    }
}

/// The samples that the follower has not reached yet.
struct Horizon<'a> {
    filters: &'a Filters,
    /// Of the primary whose log this is.
    term: u32,
    reached: Option<FilePosition>,
    pending: VecDeque<(Moment, FilePosition)>,
}

impl Horizon<'_> {
    fn sampled(&mut self, asked: Moment, end: FilePosition) {
        // Leaving one out only makes the filters look staler.
        if self.pending.len() < MOST_PENDING {
            self.pending.push_back((asked, end));
        }
        self.advance();
    }

    fn reach(&mut self, file: &str, offset: u64) {
        match &mut self.reached {
            Some(reached) if reached.name == file => reached.offset = offset,
            reached => *reached = FilePosition::new(file, offset),
        }
        self.advance();
    }

    fn advance(&mut self) {
        let is_reached =
            |end: &FilePosition| self.reached.as_ref().is_some_and(|reached| reached >= end);
        let count = self.pending.iter().take_while(|(_, end)| is_reached(end)).count();
        if let Some((asked, _)) = self.pending.drain(..count).next_back() {
            self.filters.as_of.raise(asked);
            self.filters.progress.notify_waiters();
        }
        self.filters
            .behind_since
            .set(self.pending.front().map_or(Moment::NEVER, |(asked, _)| *asked));
    }
}
