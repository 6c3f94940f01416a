//! Reads a column's keys from the primary into a build. A replica may lack rows without any sign,
//! and a filter built from it would hide them from every read.
//!
//! The follower adds the keys of all that is logged after the build begins, so the scan must see
//! all that was logged before. Once the transactions that were open then have ended, all of that is
//! visible, and one pass over the committed rows is enough.
//!
//! If they outlast the time that a pass would take, there are two. The first reads uncommitted
//! rows. It misses a row which an open transaction has deleted and may put back, so the second
//! reads the committed ones.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tracing::info;

use super::key::NoKey;
use super::keys::Keys;
use super::pages::{self, Page};
use super::report::Step;
use super::throttle::Throttle;
use super::weights::Block;
use super::{Filter, Filters, Trouble, transactions};
use crate::cluster::{Cluster, Probe};
use crate::wire::RawRows;

/// Room is made when this share of the capacity is used. That leaves a fair part of the error rate
/// for an extension.
const NEARLY_FULL: f64 = 0.95;
/// With so many times more rows than have been read, a new start costs little and saves memory.
const RESTART_FACTOR: u64 = 8;

pub struct Scan<'a> {
    pub cluster: &'a Cluster,
    pub filters: &'a Filters,
    pub filter: &'a Filter,
    pub keys: &'a Arc<Keys>,
}

/// With the number of rows in the table.
#[derive(Debug, Clone, Copy)]
pub enum Scanned {
    Whole(u64),
    /// The build is too small, and was given up.
    Outgrown(u64),
}

impl Scan<'_> {
    /// The follower must be feeding the build already.
    pub async fn run(&self) -> Result<Scanned, Trouble> {
        let probe = &mut Probe::connect_to_primary(self.cluster).await?;
        pages::set_up(probe).await?;
        // In which a snapshot can be started without a warning.
        pages::isolate(probe, "REPEATABLE READ").await?;
        // About how long a pass takes on an idle server.
        let timeout = Duration::from_micros(self.keys.capacity());
        let mut step = Step::Scanning;
        if !transactions::await_ended(probe, timeout).await? {
            if let outgrown @ Scanned::Outgrown(_) =
                self.pass(probe, "READ UNCOMMITTED", step).await?
            {
                return Ok(outgrown);
            }
            step = Step::ScanningAgain;
        }
        let scanned = self.pass(probe, "READ COMMITTED", step).await?;
        if let Scanned::Whole(_) = scanned {
            // A row can move behind the scan. The follower is strict about such updates only while
            // a build is being filled, so that must last until it has seen all that happened
            // during the scan.
            self.filter.note(|progress| progress.step = Step::AwaitingLog);
            self.filters.pass(self.cluster.now()).await;
        }
        Ok(scanned)
    }

    async fn pass(&self, probe: &mut Probe, level: &str, step: Step) -> Result<Scanned, Trouble> {
        self.filter.note(|progress| progress.begin(step));
        pages::isolate(probe, level).await?;
        let (column, mut throttle) = (&self.keys.column, Throttle::new());
        let mut page = pages::read(column, None, probe).await?;
        let (mut rows, mut has_counted) = (0, false);
        loop {
            let Page { rows: values, next: after } = page;
            rows += values.count();
            // The server reads the next page while this one is hashed.
            let reading = async {
                let Some(after) = &after else { return Ok(None) };
                pages::read(column, Some(after), probe).await.map(Some)
            };
            let ((), next) = tokio::try_join!(self.add(values, rows), reading)?;
            // Rows can share a key, and another pass may have added keys already.
            let keys = rows.min(self.keys.count());
            if !has_counted && keys as f64 >= NEARLY_FULL * self.keys.capacity() as f64 {
                has_counted = true;
                self.filter.note(|progress| progress.step = Step::Counting);
                let rest =
                    pages::count_after(column, after.as_deref(), probe, &mut throttle).await?;
                if !self.make_room(keys, rest).await? {
                    return Ok(Scanned::Outgrown(rows + rest));
                }
                self.filter.note(|progress| {
                    (progress.step, progress.expected_rows) = (step, rows + rest);
                });
            }
            let Some(next) = next else { return Ok(Scanned::Whole(rows)) };
            throttle.yield_to_load(next.rows.count(), probe).await?;
            page = next;
        }
    }

    /// Hashes on another thread, which leaves this one to the follower. `rows` includes these.
    async fn add(&self, values: RawRows, rows: u64) -> Result<(), Trouble> {
        let values = Arc::new(values);
        loop {
            let (keys, values) = (self.keys.clone(), values.clone());
            let unlearnt = aside(move || insert_all(&keys, &values)).await??;
            if unlearnt.is_empty() {
                self.filter.note(|progress| progress.reach(rows));
                return Ok(());
            }
            // The scan's own connection is reading the next page.
            let mut primary = Probe::connect_to_primary(self.cluster).await?;
            for block in unlearnt {
                self.keys.column.learn(block, &mut primary).await?;
            }
        }
    }

    /// Returns whether the build can go on, with `rest` more keys to come.
    async fn make_room(&self, so_far: u64, rest: u64) -> Result<bool, Trouble> {
        let (keys, total) = (self.keys.clone(), so_far + rest);
        if keys.bloom.suits(total) {
            return Ok(true);
        }
        let size = keys.bloom.extension_for(total).filter(|_| total < RESTART_FACTOR * so_far);
        let limit = self.cluster.setup().config.filter_memory;
        let claim = |size| Some((size, self.filters.memory.claim(size, limit).ok()?));
        let Some((size, claim)) = size.and_then(claim) else { return Ok(false) };
        info!(filter = self.filter.name, keys = total, "the filter is extended to fit its table");
        aside(move || keys.extend(size, claim)).await?;
        Ok(true)
    }
}

/// Runs work that would hold up the follower on another thread.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Trouble> {
    spawn_blocking(work).await.map_err(|error| Trouble::Unfit(error.to_string()))
}

/// Returns the blocks of weights for want of which some were left out.
fn insert_all(keys: &Keys, values: &RawRows) -> Result<Vec<Block>, Trouble> {
    let (mut key, mut unlearnt) = (Vec::new(), Vec::new());
    values.for_each_first(|value| {
        key.clear();
        match keys.column.key_type.of_scanned(value, &mut key) {
            Ok(()) => keys.insert(&key),
            Err(NoKey::Unlearnt(block)) if unlearnt.contains(&block) => {}
            Err(NoKey::Unlearnt(block)) => unlearnt.push(block),
            Err(NoKey::Doubtful) => return Err(Trouble::undecodable()),
        }
        Ok(())
    })?;
    Ok(unlearnt)
}
