//! Writes that have been sent to the primary and may become visible at any moment.

use std::sync::Arc;

use super::Cluster;
use crate::route::WriteSet;
use crate::sql::Change;

/// Keeps reads of its tables on the primary. Drop it once the write can do nothing more.
pub struct InFlight {
    cluster: Arc<Cluster>,
    writes: WriteSet,
    change: Change,
    /// Of the catalog that `writes` was worked out from.
    generation: u64,
    /// Whether it is DDL whose tables the monitor has been told of.
    pub is_reported: bool,
}

impl InFlight {
    pub fn begin(
        cluster: &Arc<Cluster>,
        mut writes: WriteSet,
        change: Change,
        generation: u64,
    ) -> Self {
        if change >= Change::Catalog {
            cluster.knowledge.begin_ddl();
        }
        writes.everything |=
            change >= Change::Catalog || generation != cluster.knowledge.generation();
        cluster.stamps.begin(&writes);
        Self { cluster: cluster.clone(), writes, change, generation, is_reported: false }
    }

    pub fn covers(&self, writes: &WriteSet) -> bool {
        self.writes.covers(writes)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let cluster = &self.cluster;
        match self.change {
            Change::Nothing => {}
            Change::Columns => {
                cluster.columns_changed.raise(cluster.now());
                cluster.knowledge.forget_replies();
            }
            Change::Logins => cluster.logins_have_changed(),
            _ => {}
        }
        if self.change >= Change::Catalog {
            if !self.is_reported {
                cluster.own_ddl.note_other();
            }
            cluster.knowledge.end_ddl();
        }
        let now = cluster.now();
        // A trigger that was not known then may have written other tables.
        if self.generation != cluster.knowledge.generation() {
            cluster.stamps.touch_everything(now);
        }
        cluster.stamps.end(&self.writes, now);
    }
}
