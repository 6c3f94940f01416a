//! Paces a scan by the load on the primary.
//!
//! The load is measured on the server, so it includes clients that bypass this Sluice. The scan
//! sleeps in proportion to the time that it has worked, so it also slows down with the server.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Trouble;
use crate::cluster::{Probe, pairs};
use crate::wire::Malformed;

/// A scan reads this many rows without a delay, so that a small table is built at once.
const UNTHROTTLED_ROW_COUNT: u64 = 100_000;
/// The minimum time that a scan works between two samples of the load.
const WORK_INTERVAL: Duration = Duration::from_millis(25);
/// The delay for each unit of load, as a multiple of the time worked.
const DELAY_RATIO_PER_LOAD: f64 = 4.0;
/// Under any load, the scan works for a tenth of the time, unless [`MAX_DELAY`] applies.
const MAX_DELAY_RATIO: f64 = 9.0;
/// A page that waited for a metadata lock must not suspend the scan for nine times as long.
const MAX_DELAY: Duration = Duration::from_secs(5);
/// The statements per second that monitors cause on an otherwise idle server.
const IDLE_STATEMENT_RATE: f64 = 200.0;
/// This many more statements per second count as one unit of load, as one running statement does.
const STATEMENT_RATE_PER_LOAD: f64 = 1000.0;

/// The statement count shows short statements, which a sample of the process list rarely does.
const STATEMENT_COUNT: &str = "SHOW GLOBAL STATUS LIKE 'Questions'";
const OWN_STATEMENT_COUNT: &str = "SHOW SESSION STATUS LIKE 'Questions'";
/// Excludes the monitor's account, and statements that sleep or wait for a named lock.
const RUNNING_COUNT: &str = "SELECT COUNT(*) FROM information_schema.processlist \
    WHERE command IN ('Query', 'Execute') AND user <> SUBSTRING_INDEX(USER(), '@', 1) \
    AND user <> 'system user' AND IFNULL(state, '') NOT IN ('User sleep', 'User lock')";

pub struct Throttle {
    row_count: u64,
    /// When the scan began, or its last delay ended.
    resumed_at: Instant,
    last_sample: Option<LoadSample>,
}

/// The activity of all connections to the primary except the scan's.
#[derive(Clone, Copy)]
struct LoadSample {
    taken_at: Instant,
    statement_count: u64,
    running_count: u64,
}

impl Throttle {
    pub fn new() -> Self {
        Self { row_count: 0, resumed_at: Instant::now(), last_sample: None }
    }

    /// Call after each query, with the `row_count` that the server read for it on `probe`.
    pub async fn yield_to_load(
        &mut self,
        row_count: u64,
        probe: &mut Probe,
    ) -> Result<(), Trouble> {
        self.row_count += row_count;
        if self.row_count <= UNTHROTTLED_ROW_COUNT {
            self.resumed_at = Instant::now();
            return Ok(());
        }
        if self.last_sample.is_some() && self.resumed_at.elapsed() < WORK_INTERVAL {
            return Ok(());
        }
        let sample = LoadSample::fetch(probe).await?;
        let previous = self.last_sample.replace(sample).unwrap_or(sample);
        let delay = compute_delay(self.resumed_at.elapsed(), sample.compute_load(&previous));
        if !delay.is_zero() {
            sleep(delay).await;
        }
        self.resumed_at = Instant::now();
        Ok(())
    }
}

impl LoadSample {
    async fn fetch(probe: &mut Probe) -> Result<Self, Trouble> {
        let total_count = fetch_counter(probe, STATEMENT_COUNT).await?;
        let own_count = fetch_counter(probe, OWN_STATEMENT_COUNT).await?;
        let running_count = probe.patient_rows(RUNNING_COUNT).await?.number(0, 0);
        Ok(Self {
            taken_at: Instant::now(),
            statement_count: total_count.saturating_sub(own_count),
            running_count: running_count.ok_or(Malformed)?,
        })
    }

    /// The load since `previous`: 0 on an idle server, and about 1 for each busy client.
    fn compute_load(&self, previous: &Self) -> f64 {
        let seconds = (self.taken_at - previous.taken_at).max(WORK_INTERVAL).as_secs_f64();
        let rate = self.statement_count.saturating_sub(previous.statement_count) as f64 / seconds;
        ((rate - IDLE_STATEMENT_RATE) / STATEMENT_RATE_PER_LOAD).max(self.running_count as f64)
    }
}

async fn fetch_counter(probe: &mut Probe, sql: &str) -> Result<u64, Trouble> {
    let rows = probe.patient_rows(sql).await?;
    Ok(pairs(&rows).find_map(|(_, value)| value.parse().ok()).ok_or(Malformed)?)
}

fn compute_delay(work_time: Duration, load: f64) -> Duration {
    work_time.mul_f64((load * DELAY_RATIO_PER_LOAD).min(MAX_DELAY_RATIO)).min(MAX_DELAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delay after 100 ms of work, in a second with `statement_count` statements.
    fn compute_delay_ms(statement_count: u64, running_count: u64) -> u64 {
        let previous =
            LoadSample { taken_at: Instant::now(), statement_count: 7, running_count: 0 };
        let sample = LoadSample {
            taken_at: previous.taken_at + Duration::from_secs(1),
            statement_count: 7 + statement_count,
            running_count,
        };
        let delay = compute_delay(Duration::from_millis(100), sample.compute_load(&previous));
        (delay.as_secs_f64() * 1000.0).round() as u64
    }

    #[test]
    fn delay_is_zero_on_idle_server_and_grows_with_load_up_to_maximum() {
        assert_eq!(compute_delay_ms(100, 0), 0);
        assert_eq!(compute_delay_ms(700, 0), 200);
        assert_eq!(compute_delay_ms(0, 1), 400);
        assert_eq!(compute_delay_ms(50_000, 0), 900);
        assert_eq!(compute_delay_ms(0, 64), 900);
        assert_eq!(compute_delay(Duration::from_secs(60), 1.0), MAX_DELAY);
    }
}
