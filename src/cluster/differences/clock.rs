//! Measures and compares the servers' clocks.

use std::time::{Duration, Instant};

use super::difference::{Difference, Evidence, Scope};
use crate::cluster::Probe;
use crate::net::LinkError;
use crate::sql::Sensitivity;
use crate::wire::Malformed;

const SUBJECT: &str = "clock";
/// In seconds. Clocks that NTP synchronizes are closer than this.
const MAX_SKEW: f64 = 0.020;
/// How much the local clock may drift between two samples, in seconds per second.
const MAX_DRIFT: f64 = 0.0001;
/// A sample with a longer round trip is repeated, up to `MAX_ATTEMPTS` times in all.
const PRECISE_ROUND_TRIP: Duration = Duration::from_millis(5);
const MAX_ATTEMPTS: usize = 3;
const QUERY: &str = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";

#[derive(Debug, Clone, Copy)]
pub struct ClockSample {
    pub sent_at: Instant,
    pub round_trip: Duration,
    /// The server's Unix time at some point during the round trip.
    pub unix_seconds: f64,
}

impl ClockSample {
    pub async fn read(probe: &mut Probe) -> Result<Self, LinkError> {
        let mut best = Self::read_once(probe).await?;
        for _ in 1..MAX_ATTEMPTS {
            if best.round_trip > PRECISE_ROUND_TRIP {
                let next = Self::read_once(probe).await?;
                best = std::cmp::min_by_key(best, next, |sample| sample.round_trip);
            }
        }
        Ok(best)
    }

    async fn read_once(probe: &mut Probe) -> Result<Self, LinkError> {
        let sent_at = Instant::now();
        let microseconds: f64 = probe.rows(QUERY).await?.number(0, 0).ok_or(Malformed)?;
        Ok(Self { sent_at, round_trip: sent_at.elapsed(), unix_seconds: microseconds / 1e6 })
    }

    /// Estimates the server's Unix time at `instant`, which is not after `sent_at`.
    fn estimate_time_at(&self, instant: Instant) -> f64 {
        self.unix_seconds - (self.sent_at + self.round_trip / 2 - instant).as_secs_f64()
    }
}

/// A measurement that cannot decide keeps the `previous` result.
pub fn compare_clocks(
    primary: &ClockSample,
    replica: &ClockSample,
    previous: Option<&[Difference]>,
) -> Option<Difference> {
    let earlier = primary.sent_at.min(replica.sent_at);
    let skew = replica.estimate_time_at(earlier) - primary.estimate_time_at(earlier);
    let uncertainty = (primary.round_trip + replica.round_trip).as_secs_f64() / 2.0
        + (primary.sent_at.max(replica.sent_at) - earlier).as_secs_f64() * MAX_DRIFT;
    let previous_evidence = match previous {
        Some(differences) => differences.iter().find(|d| d.subject == SUBJECT).map(|d| d.evidence),
        None => Some(Evidence::Inconclusive),
    };
    // The lower threshold keeps a skew near `MAX_SKEW` from filling the log.
    let threshold = match previous_evidence {
        Some(Evidence::Confirmed) => MAX_SKEW / 2.0,
        _ => MAX_SKEW,
    };
    let evidence = if skew.abs() - uncertainty > MAX_SKEW {
        Evidence::Confirmed
    } else {
        previous_evidence.filter(|_| skew.abs() > threshold)?
    };
    let direction = if skew > 0.0 { "ahead of" } else { "behind" };
    let description = format!("its clock is {:.3} s {direction} the primary's", skew.abs());
    let scope = Scope::Sensitive(Sensitivity::CLOCK);
    Some(Difference::new(SUBJECT, description, scope).with_evidence(evidence))
}
