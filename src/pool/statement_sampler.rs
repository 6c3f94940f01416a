//! Samples how many prepared statements the primary holds outside the pool's caches: those of text
//! `PREPARE`, of other Sluices and of direct clients. The caches then shrink before the server's
//! limit is reached, which matters to commands that Sluice cannot retry.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::sleep;
use tracing::debug;

use super::Pool;
use crate::cluster::{PRIMARY, Probe, pairs};
use crate::net::LinkError;
use crate::wire::Malformed;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(5);

impl Pool {
    /// Every worker runs this, and one of them samples. It has a connection only while the caches
    /// are in use.
    pub async fn sample_statement_usage(&self) -> Infallible {
        let usage = &self.quotas[PRIMARY].statements;
        let _sampler = usage.sampler_lock.lock().await;
        loop {
            sleep(SAMPLE_INTERVAL).await;
            if usage.is_in_use(self.now())
                && let Err(error) = self.sample_while_in_use().await
            {
                debug!("cannot read Prepared_stmt_count from the primary: {error}");
                sleep(RETRY_DELAY).await;
            }
            usage.record_server_count(0);
        }
    }

    async fn sample_while_in_use(&self) -> Result<(), LinkError> {
        let (usage, primary) = (&self.quotas[PRIMARY].statements, &self.cluster.servers[PRIMARY]);
        let epoch = primary.term();
        let mut probe = Probe::connect_to_primary(&self.cluster).await?;
        while usage.is_in_use(self.now()) && primary.term() == epoch {
            let rows = probe.rows("SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'").await?;
            let server_count = pairs(&rows).find_map(|(_, value)| value.parse().ok());
            usage.record_server_count(server_count.ok_or(Malformed)?);
            sleep(SAMPLE_INTERVAL).await;
        }
        Ok(())
    }
}
