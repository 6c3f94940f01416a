//! Writes whose connection was lost. They can still commit until its server thread has gone.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Cluster, InFlight, PRIMARY, Probe};
use crate::net::LinkError;
use crate::route::Moment;

pub struct Abandoned {
    pub term: u32,
    pub thread: u32,
    pub opened: Moment,
    #[expect(dead_code, reason = "they end when they are dropped")]
    pub writes: Vec<InFlight>,
}

impl Cluster {
    pub fn abandon(&self, abandoned: Abandoned) {
        self.abandoned.lock().push(abandoned);
        self.knowledge.load_wanted.notify_one();
    }

    /// Ends the abandoned writes whose server threads have gone. `uptime` was read after `asked`.
    pub(super) async fn release_abandoned(
        &self,
        probe: &mut Probe,
        asked: Moment,
        uptime: Duration,
    ) -> Result<(), LinkError> {
        // What a former primary commits now, no client will ever see.
        self.abandoned.lock().retain(|lost| lost.term == self.servers[PRIMARY].term());
        let asked_about: Vec<u32> = self.abandoned.lock().iter().map(|lost| lost.thread).collect();
        if asked_about.is_empty() {
            return Ok(());
        }
        let rows = probe.rows("SELECT id FROM information_schema.processlist").await?;
        // The greeting has only the low 32 bits of an id.
        let alive: BTreeSet<u32> = (0..rows.rows.len())
            .filter_map(|row| Some(rows.number::<u64>(row, 0)? as u32))
            .collect();
        self.abandoned.lock().retain(|lost| {
            // After a restart, the same id belongs to someone else.
            let restarted =
                asked.since(lost.opened) > uptime.saturating_add(Duration::from_secs(1));
            !asked_about.contains(&lost.thread) || alive.contains(&lost.thread) && !restarted
        });
        Ok(())
    }
}
