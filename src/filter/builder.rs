//! Makes a build of the right size, within the memory limit, and has it filled.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::column::Column;
use super::keys::Keys;
use super::scan::{Scan, Scanned, aside};
use super::weights::Block;
use super::{Filter, Filters, Progress, Size, Trouble};
use crate::cluster::{Cluster, PRIMARY, Probe};

/// What one filter's scans have shown of its table, whose size the server only estimates.
#[derive(Default)]
pub struct Builder {
    /// The rows that were last counted, less the growth that the serving build had seen by then.
    counted: Cell<Option<i64>>,
    /// The server's estimate at that time.
    estimated: Cell<u64>,
}

impl Builder {
    pub fn forget_rows(&self) {
        self.counted.take();
    }

    /// For when the serving build is about to go.
    pub fn keep_rows(&self, filter: &Filter) {
        self.counted.set(self.rows(filter).map(|rows| rows as i64));
    }

    /// If a scan fails, its build is left in
    /// `filter.building`.
    pub async fn build(
        &self,
        cluster: &Cluster,
        filters: &Filters,
        filter: &Filter,
        scan_begins: impl Fn(),
    ) -> Result<Arc<Keys>, Trouble> {
        loop {
            let keys = self.begin(cluster, filters, filter).await?;
            filter.building.store(Some(keys.clone()));
            scan_begins();
            let scanned = Scan { cluster, filters, filter, keys: &keys }.run().await?;
            filter.building.store(None);
            self.estimated.set(keys.column.estimated_rows);
            match scanned {
                Scanned::Whole(rows) => {
                    self.counted.set(Some(rows as i64));
                    return Ok(keys);
                }
                Scanned::Outgrown(rows) => self.counted.set(Some(rows as i64 - growth(filter))),
            }
        }
    }

    /// Whether the serving build should make way for one that does not fit beside it.
    pub fn should_replace(&self, cluster: &Cluster, filters: &Filters, filter: &Filter) -> bool {
        let Some(rows) = self.rows(filter) else { return false };
        let (size, limit) = (size(filter, rows), cluster.setup().config.filter_memory);
        let fits = |freed| filters.memory.would_fit(size, freed, limit);
        filter.keys().is_some_and(|old| {
            old.is_spent(size.error_rate) && !fits(0) && fits(old.bytes() as u64)
        })
    }

    async fn begin(
        &self,
        cluster: &Cluster,
        filters: &Filters,
        filter: &Filter,
    ) -> Result<Arc<Keys>, Trouble> {
        let mut probe = Probe::connect_to_primary(cluster).await?;
        let column = Column::load(&mut probe, &filter.config).await?;
        filter.is_generated.store(column.is_generated, SeqCst);
        column.learn(Block::ASCII, &mut probe).await?;
        let limit = cluster.setup().config.filter_memory;
        let (estimate, earlier) = (column.estimated_rows, self.estimated.get());
        let expected_rows = match self.rows(filter) {
            Some(rows) if filter.keys().is_some() => rows,
            // Nothing has followed the table since, but a new estimate shows a large change, or
            // one that may let it fit.
            Some(rows) if estimate > earlier.saturating_mul(2) => rows.max(estimate),
            Some(rows)
                if estimate < earlier
                    && !filters.memory.would_fit(size(filter, rows), 0, limit) =>
            {
                (rows as f64 * estimate as f64 / earlier as f64) as u64
            }
            Some(rows) if estimate >= earlier / 2 => rows,
            _ => estimate,
        };
        let size = size(filter, expected_rows);
        let claim = filters.memory.claim(size, limit)?;
        let server = Some(cluster.setup().name(PRIMARY).to_owned());
        filter
            .note(|progress| *progress = Progress { server, expected_rows, ..Progress::default() });
        aside(move || Arc::new(Keys::new(column, size, claim))).await
    }

    fn rows(&self, filter: &Filter) -> Option<u64> {
        Some(self.counted.get()?.saturating_add(growth(filter)).try_into().unwrap_or(0))
    }
}

fn growth(filter: &Filter) -> i64 {
    filter.keys().map_or(0, |keys| keys.growth.load(Relaxed))
}

fn size(filter: &Filter, rows: u64) -> Size {
    // A capacity that has once been outgrown would soon be again.
    let is_ample = |&capacity: &u64| filter.keys().is_none() || capacity > rows + rows / 4;
    Size::new(rows, filter.config.capacity.filter(is_ample), filter.config.error_rate)
}
