//! Waits for the transactions that a server has open.
//!
//! A transaction can be in the binary log long before its rows are visible: a prepared XA
//! transaction, or a commit that is waiting for a disk or for a semi-synchronous replica. All that
//! time it holds InnoDB locks, so `innodb_trx` lists it.

use std::time::Duration;

use foldhash::HashSet;
use tokio::time::{Instant, sleep};

use super::Trouble;
use crate::cluster::Probe;
use crate::net::LinkError;

/// The server shows an old copy of the table if anyone has read it within 100 ms. A copy that has
/// this very query in it is not from before the query was first sent.
const OPEN: &str = "SELECT trx_id, trx_weight > 0, trx_mysql_thread_id = CONNECTION_ID() \
    AND trx_query LIKE '%innodb_trx%' FROM information_schema.innodb_trx";
const LEAST_PAUSE_MS: u64 = 110;

/// Whether all that hold a lock or have written by now end within `patience`. It must be the first
/// call on this connection.
pub async fn await_ended(probe: &mut Probe, patience: Duration) -> Result<bool, Trouble> {
    let deadline = Instant::now() + patience;
    let mut awaited: Option<HashSet<String>> = None;
    loop {
        if let Some(open) = list(probe).await? {
            let left = awaited.get_or_insert_with(|| open.clone());
            left.retain(|id| open.contains(id));
            if left.is_empty() {
                return Ok(true);
            }
        }
        // At random, so that two Sluices do not keep the copy old for each other.
        let jitter = aws_lc_rs::rand::generate(&aws_lc_rs::rand::SystemRandom::new());
        let [jitter] = jitter.map_or([0], |random| random.expose());
        let pause = Duration::from_millis(LEAST_PAUSE_MS + u64::from(jitter));
        if Instant::now() + pause > deadline {
            return Ok(false);
        }
        sleep(pause).await;
    }
}

/// `None` if the list may be old or incomplete.
async fn list(probe: &mut Probe) -> Result<Option<HashSet<String>>, Trouble> {
    // This puts the connection in the list.
    probe.patient_rows("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
    let listed = probe.patient_query(OPEN).await;
    let (rows, outcome) = match listed {
        Ok(listed) => listed,
        Err(LinkError::Server(_)) => Default::default(),
        Err(error) => return Err(error.into()),
    };
    probe.patient_rows("COMMIT AND NO CHAIN NO RELEASE").await?;
    let all = || 0..rows.rows.len();
    // A list that was cut short comes with a warning.
    let is_sound = outcome.warnings == 0 && all().any(|row| rows.text(row, 2) == Some("1"));
    let writers = all().filter(|&row| rows.text(row, 1) != Some("0"));
    let ids = writers.map(|row| rows.text(row, 0).unwrap_or_default().to_owned());
    Ok(is_sound.then(|| ids.collect()))
}
