//! A connection that keeps a snapshot of one server up to date, at a bounded cost to the server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock::ClockSample;
use super::privileges::{Account, Privileges};
use super::time_zones::{NAME_COUNT_QUERY, NamedZones, ZoneOffsets};
use crate::cluster::{Facts, Probe};
use crate::net::LinkError;
use crate::wire::Malformed;

/// A table is scanned again after this time for each of its rows, which takes about 1% of a core.
const INTERVAL_PER_ROW: Duration = Duration::from_micros(250);
const MIN_ZONE_TABLES_INTERVAL: Duration = Duration::from_secs(1);
const SYSTEM_ZONE_INTERVAL: Duration = Duration::from_secs(30);
/// The definers are read again after this multiple of the time that the query took.
const DEFINERS_INTERVAL_FACTOR: u32 = 100;
/// Time zone tables with no more names than this are quick to scan.
const MAX_QUICK_ZONE_COUNT: u64 = 20;
const MAX_ZONES_MEASURED_AT_ONCE: usize = 16;

/// All that is compared between servers.
#[derive(Clone)]
pub struct Snapshot {
    pub facts: Arc<Facts>,
    pub clock: ClockSample,
    pub system_zone: Arc<ZoneOffsets>,
    pub privileges: Arc<Privileges>,
    /// `None` while the scan is deferred.
    pub named_zones: Option<Arc<NamedZones>>,
}

/// Changes which tables a refresh scans. By default it scans those whose interval has passed.
#[derive(Debug, Clone, Copy, Default)]
pub struct Refresh {
    pub forces_privileges: bool,
    pub forces_zone_tables: bool,
    /// Leaves large time zone tables for later, because reads are waiting for the comparison.
    pub defers_zone_tables: bool,
}

pub struct Inspector {
    probe: Probe,
    pub snapshot: Snapshot,
    system_zone_due: Instant,
    privileges_due: Instant,
    zone_tables_due: Instant,
    zone_count: u64,
    /// The first checksum that was seen for each zone.
    initial_checksums: BTreeMap<String, u64>,
    /// Whether the last two scans of the time zone tables were equal.
    are_zone_tables_stable: bool,
    definers: Arc<[Account]>,
    definers_due: Instant,
}

impl Inspector {
    pub async fn new(mut probe: Probe, refresh: Refresh) -> Result<Self, LinkError> {
        let snapshot = Snapshot {
            system_zone: Arc::new(ZoneOffsets::read(&mut probe, "SYSTEM").await?),
            privileges: Arc::new(Privileges::read(&mut probe).await?),
            clock: ClockSample::read(&mut probe).await?,
            facts: probe.facts.clone(),
            named_zones: None,
        };
        let now = Instant::now();
        let mut inspector = Self {
            probe,
            system_zone_due: now + SYSTEM_ZONE_INTERVAL,
            privileges_due: now + compute_interval(snapshot.privileges.count_entries()),
            zone_tables_due: now,
            zone_count: 0,
            initial_checksums: BTreeMap::new(),
            are_zone_tables_stable: false,
            definers: Arc::default(),
            definers_due: now,
            snapshot,
        };
        inspector.refresh_zone_tables(refresh).await?;
        Ok(inspector)
    }

    /// Continues on a new connection to the same server process, to see its current handshake.
    pub(super) async fn replace_connection(&mut self, probe: Probe) -> Result<(), LinkError> {
        // This fails if the server has restarted, and then nothing in the snapshot may be kept.
        self.probe.rows("DO 0").await?;
        self.probe = probe;
        Ok(())
    }

    pub async fn refresh_snapshot(&mut self, refresh: Refresh) -> Result<(), LinkError> {
        let (probe, snapshot, now) = (&mut self.probe, &mut self.snapshot, Instant::now());
        probe.reload_facts().await?;
        let [old_zone, new_zone] =
            [&snapshot.facts, &probe.facts].map(|f| f.global("system_time_zone"));
        if now >= self.system_zone_due || old_zone != new_zone {
            snapshot.system_zone = Arc::new(ZoneOffsets::read(probe, "SYSTEM").await?);
            self.system_zone_due = now + SYSTEM_ZONE_INTERVAL;
        }
        if now >= self.privileges_due || refresh.forces_privileges {
            snapshot.privileges = Arc::new(Privileges::read(probe).await?);
            self.privileges_due = now + compute_interval(snapshot.privileges.count_entries());
        }
        snapshot.facts = probe.facts.clone();
        snapshot.clock = ClockSample::read(probe).await?;
        self.refresh_zone_tables(refresh).await
    }

    async fn refresh_zone_tables(&mut self, refresh: Refresh) -> Result<(), LinkError> {
        let count =
            self.probe.patient_rows(NAME_COUNT_QUERY).await?.number(0, 0).ok_or(Malformed)?;
        if std::mem::replace(&mut self.zone_count, count) != count {
            self.snapshot.named_zones = None;
        }
        let previous = self.snapshot.named_zones.as_ref();
        let is_deferred = refresh.defers_zone_tables && count > MAX_QUICK_ZONE_COUNT;
        let is_due = previous.is_none() || Instant::now() >= self.zone_tables_due;
        if !refresh.forces_zone_tables && (is_deferred || !is_due) {
            return Ok(());
        }
        let mut zones = NamedZones::read(&mut self.probe).await?;
        self.zone_tables_due =
            Instant::now() + MIN_ZONE_TABLES_INTERVAL + compute_interval(zones.row_count);
        self.are_zone_tables_stable = previous.is_some_and(|old| old.checksums == zones.checksums);
        if !self.are_zone_tables_stable {
            for (name, &checksum) in &zones.checksums {
                self.initial_checksums.entry(name.clone()).or_insert(checksum);
            }
            zones.modified = (self.initial_checksums.iter())
                .filter(|&(name, checksum)| zones.checksums.get(name) != Some(checksum))
                .map(|(name, _)| name.clone())
                .collect();
            self.snapshot.named_zones = Some(Arc::new(zones));
        }
        Ok(())
    }

    /// Measures the offsets of the zones that this server or `other` may have cached with old rules.
    pub async fn measure_modified_zones(&mut self, other: &Snapshot) -> Result<(), LinkError> {
        // Using a zone while it is being loaded would make the server cache a part of it.
        let zones = self.snapshot.named_zones.as_mut().filter(|_| self.are_zone_tables_stable);
        let Some((zones, other_zones)) = zones.zip(other.named_zones.as_ref()) else {
            return Ok(());
        };
        let names: Vec<_> = (zones.list_possibly_cached(other_zones))
            .filter(|&name| !zones.measured.contains_key(name))
            .take(MAX_ZONES_MEASURED_AT_ONCE)
            .cloned()
            .collect();
        for name in names {
            let offsets = ZoneOffsets::read(&mut self.probe, &name).await?;
            Arc::make_mut(zones).measured.insert(name, offsets);
        }
        Ok(())
    }

    /// The definers of this server's views. Empty if `other` has the same grant tables.
    pub async fn read_definers(&mut self, other: &Snapshot) -> Result<Arc<[Account]>, LinkError> {
        if self.snapshot.privileges.entries_by_user == other.privileges.entries_by_user {
            return Ok(Arc::default());
        }
        let started = Instant::now();
        if started >= self.definers_due {
            self.definers = Account::read_definers(&mut self.probe).await?.into();
            self.definers_due = started + started.elapsed() * DEFINERS_INTERVAL_FACTOR;
        }
        Ok(self.definers.clone())
    }
}

fn compute_interval(row_count: usize) -> Duration {
    INTERVAL_PER_ROW * u32::try_from(row_count).unwrap_or(u32::MAX)
}
