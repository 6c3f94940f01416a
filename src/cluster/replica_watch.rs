//! Probes one replica, and publishes how fresh it is.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::backoff::{Backoff, MOST_FOR_REPLICA};
use super::divergence::{Divergence, DivergenceTracker};
use super::horizon::{Horizon, Sample};
use super::monitor::Monitor;
use super::observation::{Identity, Observation};
use super::position::Gtids;
use super::primary_watch::{ROLE_INTERVAL, SHORT_INTERVAL};
use super::probe::{FACTS_INTERVAL, Probe};
use super::replication::{self, Channel, Source, Unfit};
use super::succession::{Sighting, Upstream};
use super::{Facts, Health, PRIMARY, Service};
use crate::net::LinkError;
use crate::route::Moment;
use crate::wire::Rows;

/// How long a replica that has lost its source may wait for the monitor to lose the primary too.
const NEWS_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Replica {
    state: RefCell<State>,
    new_sample: Notify,
}

#[derive(Default)]
pub(super) struct State {
    horizon: Horizon,
    unfit: Option<Unfit>,
    compared_with: Moment,
    last_receiving: Moment,
    /// What the log last said of it.
    logged: Service,
    has_logged_errant: bool,
}

impl Replica {
    pub fn forget(&self) {
        self.state.take();
    }
}

impl Monitor {
    pub(super) async fn watch_replica(&self, place: usize) -> Infallible {
        let (cluster, server) = (&self.cluster, &self.cluster.servers[place]);
        let mut backoff = Backoff::up_to(MOST_FOR_REPLICA);
        loop {
            let (error, lost) = match Probe::connect(cluster, place).await {
                Ok(probe) => {
                    let connected = Instant::now();
                    let Err(error) = self.follow_replica(place, probe).await;
                    backoff.was_connected_since(connected);
                    // Only the monitor's own connection may have been killed; reconnecting tells.
                    let silent = error.is_timeout();
                    (error, silent)
                }
                Err(error) => {
                    let lost = error.is_outage();
                    (error, lost)
                }
            };
            self.with_divergence_tracker(place, DivergenceTracker::record_disconnect);
            self.doubt_detector.borrow_mut().record_replica_failure(place - 1, cluster.now());
            self.update(place, |state| {
                state.horizon.forget(cluster.now());
                let unfit = Unfit::of_outage(&error);
                if !state.unfit.as_ref().is_some_and(|known| known.is_like(&unfit)) {
                    state.unfit = Some(unfit);
                }
            });
            self.tell(|succession| succession.lost_replica(place - 1));
            if lost {
                server.mark_lost(cluster.now());
                (self.on_lost)(place);
            }
            tokio::select! {
                () = backoff.pause() => {}
                () = self.discovery_started.notified() => {}
            }
        }
    }

    async fn follow_replica(
        &self,
        place: usize,
        mut probe: Probe,
    ) -> Result<Infallible, LinkError> {
        let (cluster, replica) = (&self.cluster, &self.replicas[place - 1]);
        let server = &cluster.servers[place];
        *server.facts.write() = Some(probe.facts.clone());
        server.lost.set(Moment::NEVER);
        server.connected.set(cluster.now());
        replica.state.borrow_mut().horizon.forget(cluster.now());
        let (mut facts_loaded, mut is_writable) = (Instant::now(), false);
        let mut observed = Moment::NEVER;
        loop {
            if facts_loaded.elapsed() > FACTS_INTERVAL {
                probe.reload_facts().await?;
                *server.facts.write() = Some(probe.facts.clone());
                facts_loaded = Instant::now();
            }
            let (newest, asked) = (replica.state.borrow().horizon.newest(), cluster.now());
            // Strict reads can ask for positions much more often than the rest is needed.
            let is_observed = observed == Moment::NEVER
                || asked.since(observed) > ROLE_INTERVAL
                || self.doubt_detector.borrow().is_waiting_for(place - 1);
            let (mut history, mut binlog_end) = (None, None);
            if is_observed {
                history = probe.read_history().await?;
                // This waits for a commit that is being logged, so it is read only when needed.
                if history.is_none()
                    || self.with_divergence_tracker(place, |tracker| tracker.needs_binlog_end())
                {
                    binlog_end = probe.read_binlog_end().await?;
                }
            }
            let status = probe.replica_status().await?;
            let mut applied = None;
            if let Some(primary) = cluster.servers[PRIMARY].facts() {
                self.judge_replica(place, &status, [&probe.facts, &primary], newest);
                applied = replication::position(&status, &Source::of(&primary));
            }
            let (upstream, mut gtids) = (replication::upstream(&status), Gtids::Off);
            if is_observed || upstream != Upstream::Running {
                is_writable = probe.is_writable().await?;
            }
            if upstream != Upstream::Running {
                gtids = probe.applied_gtids().await?;
            }
            let (heard, own) = (cluster.now(), Source::of(&probe.facts));
            if is_observed {
                observed = asked;
                let observation = Observation {
                    started: asked,
                    finished: heard,
                    identity: Identity::from_globals(|name| probe.facts.global(name)),
                    is_writable,
                    channels: Channel::parse_all(&status),
                    history,
                    binlog_end,
                    logs_only_local_writes: probe.facts.global("log_slave_updates") == "OFF",
                };
                self.record_observation(place, observation);
            }
            let seen = Sighting { asked, heard, own, upstream, applied, gtids, is_writable };
            self.tell(|succession| succession.saw_replica(place - 1, seen));
            // Without GTIDs, a promoted replica's last position is there for only a moment.
            let most = if cluster.is_switching() { SHORT_INTERVAL } else { Duration::MAX };
            let _ =
                timeout(cluster.probe_interval().min(most), replica.new_sample.notified()).await;
        }
    }

    fn record_observation(&self, server_index: usize, observation: Observation) {
        self.doubt_detector.borrow_mut().observe_replica(server_index - 1, observation.clone());
        self.with_divergence_tracker(server_index, |tracker| {
            if self.cluster.servers[server_index].is_acknowledged.swap(false, SeqCst) {
                tracker.acknowledge();
            }
            tracker.observe(observation, self.primary_log.borrow().as_ref());
        });
        self.save_outage_positions();
        self.update(server_index, |_| {});
    }

    fn with_divergence_tracker<T: Default>(
        &self,
        server_index: usize,
        action: impl FnOnce(&mut DivergenceTracker) -> T,
    ) -> T {
        let (setup, mut trackers) = (self.cluster.setup(), self.divergence_trackers.borrow_mut());
        let tracker = setup.address(server_index).and_then(|address| trackers.get_mut(address));
        tracker.map(action).unwrap_or_default()
    }

    /// `newest` is the time of the last sample from before `status` was asked for.
    fn judge_replica(&self, place: usize, status: &Rows, facts: [&Facts; 2], newest: Moment) {
        let (cluster, [own, primary]) = (&self.cluster, facts);
        let applied = replication::check_skipping(|name| own.global(name))
            .and_then(|()| replication::applied(status, &Source::of(primary)));
        self.update(place, |state| match applied {
            Ok(applied) => {
                state.unfit = (!applied.receiving).then_some(Unfit::NotReceiving);
                state.horizon.applied(applied.position, cluster.now());
                if let Some(last) = self.sample_to_resume(place) {
                    state.horizon.resume(last);
                }
                state.compared_with = newest;
                if applied.receiving {
                    state.last_receiving = cluster.now();
                }
            }
            Err(unfit) => {
                state.unfit = Some(unfit);
                state.horizon.forget(cluster.now());
            }
        });
    }

    /// When the primary is lost, no new sample will check a position that is learnt afresh.
    pub(super) fn note_survivors(&self) {
        let setup = self.cluster.setup();
        let checked = (setup.config.replicas.iter().zip(&self.replicas))
            .filter(|(_, own)| own.state.borrow().horizon.fresh_as_of() > Moment::NEVER);
        self.survivors.borrow_mut().extend(checked.map(|(replica, _)| replica.address.clone()));
    }

    fn sample_to_resume(&self, place: usize) -> Option<Rc<Sample>> {
        let has_survived = self.cluster.primary_is_lost()
            && self.survivors.borrow().contains(self.cluster.setup().address(place)?);
        self.last_sample.borrow().clone().filter(|_| has_survived)
    }

    /// `continues` says that the sample is of the same log as the one before.
    pub(super) fn offer_sample(
        &self,
        place: usize,
        asked: Moment,
        sample: Option<Rc<Sample>>,
        continues: bool,
    ) {
        self.update(place, |state| {
            if !continues {
                state.horizon.forget(asked);
            }
            if let Some(sample) = sample {
                state.horizon.sampled(sample);
            }
            if state.horizon.fresh_as_of() < asked {
                self.replicas[place - 1].new_sample.notify_one();
            }
        });
    }

    /// Changes what is known of a replica, then publishes and logs the result.
    pub(super) fn update(&self, place: usize, change: impl FnOnce(&mut State)) {
        let (cluster, server) = (&self.cluster, &self.cluster.servers[place]);
        let state = &mut *self.replicas[place - 1].state.borrow_mut();
        change(state);
        let setup = cluster.setup();
        let allows_errant = setup.config.replicas[place - 1].allow_errant_transactions;
        let (divergence, is_verified) = self.with_divergence_tracker(place, |tracker| {
            (tracker.get_divergence(allows_errant), tracker.is_verified())
        });
        // Divergence often stops the replication threads, and is then the cause to report.
        let divergence = divergence.filter(|_| {
            matches!(state.unfit, None | Some(Unfit::NotReceiving | Unfit::NotApplying))
        });
        let is_errant = matches!(divergence, Some(Divergence::Errant(_)));
        let unfit = (divergence.map(Unfit::Diverged).or_else(|| state.unfit.clone()))
            .filter(|unfit| *unfit != Unfit::NotReceiving || !cluster.primary_is_lost())
            .or_else(|| self.primary_unfit.borrow().clone())
            .or_else(|| state.horizon.is_ahead().then_some(Unfit::Ahead));
        let may_serve = unfit.is_none() && (is_verified || cluster.primary_is_lost());
        let fresh_as_of = if may_serve { state.horizon.fresh_as_of() } else { Moment::NEVER };
        server.fresh_as_of.set(fresh_as_of);
        server.compared_with.set(state.compared_with.max(fresh_as_of));
        cluster.progress.notify_waiters();

        let now = cluster.now();
        let (name, max_lag) = (setup.name(place), setup.config.routing.max_lag);
        let behind = state.horizon.behind_since().map_or(Duration::ZERO, |since| now.since(since));
        let lag = unfit.is_none().then_some(behind);
        let service = match unfit {
            // If the primary has just gone, that is the news, and the replica will serve on.
            Some(Unfit::NotReceiving)
                if state.logged == Service::Serving
                    && now.since(state.last_receiving) < NEWS_DELAY =>
            {
                Service::Serving
            }
            Some(unfit) => Service::Out(unfit.to_string()),
            None if behind > max_lag => Service::Lagging,
            // The gap between the two limits keeps a borderline replica from filling the log.
            None if behind < max_lag / 2 && fresh_as_of > Moment::NEVER => Service::Serving,
            None => state.logged.clone(),
        };
        match &service {
            _ if state.logged == service => {}
            // Each further errant transaction changes the text.
            _ if is_errant && state.has_logged_errant => {}
            Service::Lagging => warn!(
                replica = name,
                "the replica gets no reads: it is more than {max_lag:?} behind the primary"
            ),
            Service::Out(unfit) => warn!(replica = name, "the replica gets no reads: {unfit}"),
            _ => info!(replica = name, "the replica is serving reads"),
        }
        (state.logged, state.has_logged_errant) = (service.clone(), is_errant);
        *server.health.lock() = Health { service, lag };
    }
}
