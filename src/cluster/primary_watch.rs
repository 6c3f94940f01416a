//! Samples the primary's position, and notices when it is gone or takes no writes.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tracing::{error, info, warn};

use super::backoff::{Backoff, FIRST_PAUSE, MOST_FOR_PRIMARY};
use super::divergence::{DivergenceTracker, PrimaryLog};
use super::horizon::Sample;
use super::monitor::Monitor;
use super::observation::{Identity, Observation};
use super::probe::{FACTS_INTERVAL, PATIENCE, Probe, ignore_refusal};
use super::replication::{self, Channel, Unfit};
use super::succession::Role;
use super::{FilePosition, PRIMARY, Service, Urgency};
use crate::net::LinkError;
use crate::route::Moment;

/// Between probes that reads have asked for without waiting for them.
pub(super) const SHORT_INTERVAL: Duration = Duration::from_millis(20);
pub(super) const ROLE_INTERVAL: Duration = Duration::from_millis(50);
/// How often the address of a read-only primary is tried afresh, in case its name has moved.
const RESOLVE_INTERVAL: Duration = Duration::from_secs(1);

impl Monitor {
    pub(super) async fn watch_primary(&self) -> Infallible {
        let (cluster, server) = (&self.cluster, &self.cluster.servers[PRIMARY]);
        let mut backoff = Backoff::up_to(MOST_FOR_PRIMARY);
        let (mut logged, mut is_suspect) = (None, false);
        loop {
            let connecting = Probe::connect(cluster, PRIMARY);
            let connected = match std::mem::take(&mut is_suspect) {
                true => LinkError::within(PATIENCE, connecting).await,
                false => connecting.await,
            };
            let error = match connected {
                Ok(probe) => {
                    let connected = Instant::now();
                    let Err(error) = self.sample_primary(probe, &mut logged).await;
                    backoff.was_connected_since(connected);
                    // Only the monitor's own connection may have gone. Reconnecting tells.
                    if error.is_outage() && connected.elapsed() > FIRST_PAUSE {
                        is_suspect = true;
                        continue;
                    }
                    self.primary_has_failed(None);
                    error
                }
                Err(error) => {
                    self.primary_has_failed(Some(&error));
                    error
                }
            };
            let unfit = Unfit::of_outage(&error);
            server.health.lock().service = Service::Out(unfit.to_string());
            if !logged.replace(unfit.clone()).is_some_and(|known| known.is_like(&unfit)) {
                let address = &cluster.setup().config.primary;
                error!(address, "cannot monitor the primary: {error}");
            }
            backoff.pause().await;
        }
    }

    /// With the error, if it could not even be connected to.
    fn primary_has_failed(&self, error: Option<&LinkError>) {
        let (cluster, server) = (&self.cluster, &self.cluster.servers[PRIMARY]);
        // A primary that answers, even with a refusal, may be taking other writes.
        if !error.is_some_and(LinkError::is_outage) {
            self.doubt_detector.borrow_mut().record_primary_refusal(cluster.now());
            self.tell(|succession| succession.saw_primary(Role::Refusing));
            cluster.primary_last_seen.set(Moment::NEVER);
            return server.lost.set(Moment::NEVER);
        }
        let last = self.last_sample.borrow().clone();
        cluster.primary_last_seen.set(last.as_ref().map_or(Moment::NEVER, |last| last.asked));
        server.mark_lost(cluster.now());
        (self.on_lost)(PRIMARY);
        self.note_survivors();
        self.save_outage_positions();
        // An empty position, of a primary that keeps no usable log, is one that nothing reaches.
        let end = last.map(|last| last.position.clone());
        self.doubt_detector.borrow_mut().record_primary_unreachable();
        self.tell(|succession| succession.saw_primary(Role::Gone { end }));
        cluster.setup().servers().skip(1).for_each(|server| self.update(server, |_| {}));
    }

    async fn sample_primary(
        &self,
        mut probe: Probe,
        logged: &mut Option<Unfit>,
    ) -> Result<Infallible, LinkError> {
        let (cluster, server) = (&self.cluster, &self.cluster.servers[PRIMARY]);
        self.confirm_primary(&probe.facts).await;
        if server.lost_since().is_some() {
            // Before sessions see that it is back, since it may have been replaced meanwhile.
            self.doubt_detector.borrow_mut().record_primary_reconnect();
            self.tell(|_| {});
        }
        cluster.primary_last_seen.set(Moment::NEVER);
        server.lost.set(Moment::NEVER);
        self.survivors.take();
        let mut last: Option<Rc<Sample>> = None;
        let (mut facts_loaded, mut resolved) = (Instant::now(), Instant::now());
        let mut role_read = Moment::NEVER;
        let mut closed_files = None;
        loop {
            let started = Instant::now();
            if started - facts_loaded > FACTS_INTERVAL {
                probe.reload_facts().await?;
                facts_loaded = started;
            }
            cluster.urgency.store(0, SeqCst);
            let asked = cluster.now();
            // Before the position, which is final if the server is read-only.
            let mut is_writable = None;
            if role_read == Moment::NEVER || asked.since(role_read) > ROLE_INTERVAL {
                (is_writable, role_read) = (Some(probe.is_writable().await?), asked);
            }
            let position = probe.primary_position().await?;
            if logged.take().is_some() {
                info!(address = cluster.setup().config.primary, "the primary is back");
            }
            self.primary_unfit.replace(position.as_ref().err().cloned());
            let sample = position.ok().map(|position| Rc::new(Sample { asked, position }));
            // After a restart or a reset, earlier samples may be of another log.
            let continues = (last.as_ref().zip(sample.as_ref()))
                .is_some_and(|(last, new)| !last.position.is_beyond(&new.position));
            if !continues {
                closed_files = None;
                let mut trackers = self.divergence_trackers.borrow_mut();
                trackers.values_mut().for_each(DivergenceTracker::require_verification);
            }
            for server in cluster.setup().servers().skip(1) {
                self.offer_sample(server, asked, sample.clone(), continues);
            }
            let empty = || Rc::new(Sample { asked, position: Default::default() });
            self.last_sample.replace(Some(sample.clone().unwrap_or_else(empty)));
            last = sample;
            if let Some(is_writable) = is_writable {
                let observation =
                    self.learn_role(&mut probe, is_writable, asked, last.as_deref()).await?;
                self.verify_replicas(&mut probe, observation, &mut closed_files).await?;
                if !is_writable && resolved.elapsed() > RESOLVE_INTERVAL {
                    if let Ok(other) = Probe::connect(cluster, PRIMARY).await {
                        self.confirm_primary(&other.facts).await;
                    }
                    resolved = Instant::now();
                }
            }
            self.pause_after(started).await;
        }
    }

    async fn learn_role(
        &self,
        probe: &mut Probe,
        is_writable: bool,
        as_of: Moment,
        sample: Option<&Sample>,
    ) -> Result<Observation, LinkError> {
        let history = probe.read_history().await?;
        // The account may lack the grant on this server alone.
        let status = ignore_refusal(probe.replica_status().await)?;
        let observation = Observation {
            started: as_of,
            finished: self.cluster.now(),
            identity: Identity::from_globals(|name| probe.facts.global(name)),
            is_writable,
            channels: status.as_ref().map(Channel::parse_all).unwrap_or_default(),
            history,
            binlog_end: sample.and_then(|sample| sample.position.file.clone()),
            ..Observation::default()
        };
        let (role, service) = if is_writable {
            let is_root = status.is_some_and(|status| status.rows.is_empty());
            (Role::Writable { as_of, is_root }, Service::Serving)
        } else {
            let end = sample.map(|sample| sample.position.clone());
            let source = status.as_ref().and_then(replication::connected_source);
            (Role::ReadOnly { as_of, end, source }, Service::ReadOnly)
        };
        self.cluster.saw_primary_writable(is_writable);
        let health = &self.cluster.servers[PRIMARY].health;
        let before = std::mem::replace(&mut health.lock().service, service);
        match (before == Service::ReadOnly, is_writable) {
            (false, false) => warn!("the primary is read-only"),
            (true, true) => info!("the primary is writable again"),
            _ => {}
        }
        if self.doubt_detector.borrow_mut().observe_primary(observation.clone()) {
            self.discovery_started.notify_waiters();
        }
        self.tell(|succession| succession.saw_primary(role));
        Ok(observation)
    }

    /// Compares every replica with what the primary has logged. `closed_files` is `None` if the
    /// binary log may have been truncated or reset since the last call.
    async fn verify_replicas(
        &self,
        probe: &mut Probe,
        observation: Observation,
        closed_files: &mut Option<Rc<[FilePosition]>>,
    ) -> Result<(), LinkError> {
        let Observation { started, identity, mut history, binlog_end: Some(end), .. } = observation
        else {
            return Ok(());
        };
        let closed_files = match closed_files {
            Some(files) => {
                let earlier = self.primary_log.take().and_then(|log| log.history);
                if let Some((history, earlier)) = history.as_mut().zip(earlier) {
                    history.retain_all(&earlier);
                }
                files.clone()
            }
            None => closed_files.insert(probe.list_closed_binlogs().await?.into()).clone(),
        };
        let log = PrimaryLog { started, source: identity.source, history, end, closed_files };
        self.divergence_trackers.borrow_mut().values_mut().for_each(|tracker| tracker.verify(&log));
        self.primary_log.replace(Some(log));
        self.cluster.setup().servers().skip(1).for_each(|server| self.update(server, |_| {}));
        Ok(())
    }

    async fn pause_after(&self, started: Instant) {
        let interval = self.cluster.probe_interval();
        loop {
            let pause = match self.cluster.urgency.load(SeqCst) {
                level if level == Urgency::Now as u8 => return,
                level if level == Urgency::Soon as u8 => SHORT_INTERVAL.min(interval),
                _ => interval,
            };
            tokio::select! {
                () = sleep_until(started + pause) => return,
                () = self.cluster.probe_wanted.notified() => {}
            }
        }
    }
}
