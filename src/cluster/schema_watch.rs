//! Keeps the catalog and the primary's facts current.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tracing::{debug, error, info};

use super::backoff::{Backoff, MOST_FOR_PRIMARY};
use super::counters::{Counters, News};
use super::definitions::Definitions;
use super::facts::ChangeDetector;
use super::monitor::Monitor;
use super::probe::Probe;
use super::{Cluster, PRIMARY, grants};
use crate::net::LinkError;
use crate::sql::{Catalog, ExactName};

const INTERVAL: Duration = Duration::from_millis(250);

impl Monitor {
    pub(super) async fn watch_schema(&self) -> Infallible {
        let (mut logged, mut backoff) = (None, Backoff::up_to(MOST_FOR_PRIMARY));
        loop {
            // The other watch logs a primary that cannot be reached.
            if let Ok(probe) = Probe::connect(&self.cluster, PRIMARY).await {
                self.confirm_primary(&probe.facts).await;
                let connected = Instant::now();
                let watch = Watch {
                    cluster: &self.cluster,
                    change_detector: ChangeDetector::new(probe.facts.globals()),
                    probe,
                    counters: Counters::default(),
                    definitions: None,
                    missing_grants: None,
                };
                if let Err(error @ (LinkError::Server(_) | LinkError::Unusable(_))) =
                    watch.run().await
                    && logged.replace(error.to_string()) != logged
                {
                    error!("cannot read the primary's catalog: {error}");
                }
                backoff.was_connected_since(connected);
            }
            backoff.pause().await;
        }
    }
}

struct Watch<'a> {
    cluster: &'a Cluster,
    probe: Probe,
    change_detector: ChangeDetector,
    counters: Counters,
    definitions: Option<Definitions>,
    missing_grants: Option<Vec<&'static str>>,
}

impl Watch<'_> {
    async fn run(mut self) -> Result<Infallible, LinkError> {
        let cluster = self.cluster;
        let primary = &cluster.servers[PRIMARY];
        info!(
            address = cluster.setup().config.primary,
            version = self.probe.facts.global("version"),
            "found the primary"
        );
        *primary.facts.write() = Some(self.probe.facts.clone());
        self.check_grants().await?;
        loop {
            self.poll().await?;
            let interval = INTERVAL.min(cluster.tightest_lag() / 4);
            let _ = timeout(interval, cluster.knowledge.load_wanted.notified()).await;
        }
    }

    async fn poll(&mut self) -> Result<(), LinkError> {
        let cluster = self.cluster;
        let started = cluster.now();
        let (ticket, ddl_through_sluice) = cluster.knowledge.ticket();
        self.probe.reload_facts().await?;
        let globals_changed =
            self.change_detector.detect_change(self.probe.facts.globals(), started);
        let is_blind = self.is_blind();
        let News { schema, tables, accounts: accounts_changed, uptime } =
            self.counters.read(&mut self.probe, &cluster.own_ddl, is_blind).await?;
        if accounts_changed {
            self.check_grants().await?;
        }
        if globals_changed || accounts_changed {
            *cluster.servers[PRIMARY].facts.write() = Some(self.probe.facts.clone());
            cluster.logins_have_changed();
        }
        let needs_all = schema || globals_changed || accounts_changed;
        if needs_all || ddl_through_sluice || tables.as_ref().is_some_and(|own| !own.is_empty()) {
            let catalog = self.load_catalog(tables.filter(|_| !needs_all)).await?;
            cluster.knowledge.install(ticket, catalog, self.probe.facts.clone(), |catalog| {
                // Writes since the DDL may have fired triggers that were not known.
                cluster.stamps.touch_everything(cluster.now());
                if catalog.leaves_state() {
                    cluster.logins_have_changed();
                }
            });
            debug!(took = ?cluster.now().since(started), "loaded the catalog");
        }
        cluster.knowledge.confirm(started);
        cluster.release_abandoned(&mut self.probe, started, uptime).await
    }

    /// `None` if it cannot be seen. `tables` are all that have changed, if that is known.
    async fn load_catalog(
        &mut self,
        tables: Option<Vec<ExactName>>,
    ) -> Result<Option<Catalog>, LinkError> {
        let definitions = match self.definitions.take().zip(tables) {
            _ if self.is_blind() => return Ok(None),
            Some((known, tables)) => known.reload(&mut self.probe, tables).await?,
            None => Definitions::load(&mut self.probe).await?,
        };
        self.definitions.insert(definitions).catalog(self.probe.facts.dialect).await.map(Some)
    }

    fn is_blind(&self) -> bool {
        self.missing_grants.as_ref().is_none_or(|missing| !missing.is_empty())
    }

    async fn check_grants(&mut self) -> Result<(), LinkError> {
        // A connection keeps the global privileges that it logged in with.
        if self.missing_grants.is_some() {
            let probe = Probe::connect_to_primary(self.cluster).await?;
            self.probe.link = probe.link;
            self.probe.reload_facts().await?;
        }
        let lines = self.probe.rows("SHOW GRANTS").await?;
        let lines = (0..lines.rows.len()).filter_map(|row| lines.text(row, 0));
        let missing = grants::missing_among(&grants::NEEDED, lines);
        if !missing.is_empty() && self.missing_grants.as_ref() != Some(&missing) {
            error!(
                "all reads go to the primary, because the monitor's account cannot see every view \
                 and trigger; run: GRANT {} ON *.* TO {:?}",
                missing.join(", "),
                self.cluster.setup().config.monitor.name,
            );
        }
        self.missing_grants = Some(missing);
        Ok(())
    }
}
