//! What the monitor publishes about the server in one place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::Facts;
use super::differences::Differences;
use crate::route::{AtomicMoment, Moment, Standing};

#[derive(Default)]
pub struct Server {
    pub(super) facts: RwLock<Option<Arc<Facts>>>,
    /// When the monitor last connected. Older connections may lead to another process.
    pub(super) connected: AtomicMoment,
    /// Since when it has not answered the monitor, or `NEVER`.
    pub(super) lost: AtomicMoment,
    pub(super) fresh_as_of: AtomicMoment,
    pub(super) compared_with: AtomicMoment,
    pub differences: Differences,
    pub(super) drained: AtomicBool,
    /// Set by `sluice resume`, until the monitor has passed it to the replica's divergence tracker.
    pub(super) is_acknowledged: AtomicBool,
    pub(super) health: Mutex<Health>,
    /// Only the primary has one.
    pub(super) doubt: Mutex<Option<PrimaryDoubt>>,
    /// Moves on each time that another server takes this place.
    term: AtomicU32,
    /// Those of earlier terms lost the place while they were lost, or could still take writes.
    first_unfenced: AtomicU32,
}

/// Why the primary is not used although it may answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PrimaryDoubt {
    /// The cause and its remedy, in which "it" is the primary.
    pub message: String,
    /// The primary takes no writes, and a replica that looks promoted does not qualify.
    pub is_refused_promotion: bool,
}

/// For operators. Routing goes by [`Server::standing`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Health {
    pub service: Service,
    /// The age of the oldest sample that a replica has not reached, if that is known.
    pub lag: Option<Duration>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Service {
    #[default]
    Starting,
    Serving,
    /// A replica that is more than `max_lag` behind.
    Lagging,
    /// A primary that takes no writes.
    ReadOnly,
    /// With the reason.
    Out(String),
}

impl Server {
    pub fn facts(&self) -> Option<Arc<Facts>> {
        self.facts.read().clone()
    }

    pub fn health(&self) -> Health {
        let mut health = self.health.lock().clone();
        if let Some(PrimaryDoubt { message, .. }) = self.get_doubt() {
            health.service = Service::Out(match health.service {
                Service::Out(reason) => format!("{reason}; {message}"),
                Service::ReadOnly => format!("it is read-only; {message}"),
                _ => message,
            });
        }
        health
    }

    pub fn get_doubt(&self) -> Option<PrimaryDoubt> {
        self.doubt.lock().clone()
    }

    pub fn standing(&self) -> Standing {
        if self.is_drained() {
            return Standing::default();
        }
        // Read in this order, the opposite of the writer's, so that the comparison is never the newer.
        let compared_with = self.compared_with.get();
        Standing { fresh_as_of: self.fresh_as_of.get(), compared_with }
    }

    pub fn is_drained(&self) -> bool {
        self.drained.load(SeqCst)
    }

    pub fn lost_since(&self) -> Option<Moment> {
        Some(self.lost.get()).filter(|&since| since > Moment::NEVER)
    }

    /// Read this before the setup, which is then at least as new.
    pub fn term(&self) -> u32 {
        self.term.load(SeqCst)
    }

    /// Whether nothing that the server of that term says may reach a client any more.
    pub fn is_fenced(&self, term: u32) -> bool {
        term < self.first_unfenced.load(SeqCst)
    }

    pub(super) fn mark_lost(&self, now: Moment) {
        self.lost.set(self.lost_since().unwrap_or(now));
    }

    /// Takes it out of service until the monitor has judged it again.
    pub(super) fn withdraw(&self) {
        self.fresh_as_of.set(Moment::NEVER);
        self.differences.invalidate();
        self.is_acknowledged.store(false, SeqCst);
        *self.health.lock() = Health::default();
    }

    /// Another server has taken this place.
    pub(super) fn begin_term(&self, facts: Option<Arc<Facts>>, fence: bool, now: Moment) {
        *self.facts.write() = facts;
        self.connected.set(now);
        // Nothing watches it from here on, so nothing else would end the waits for it.
        if fence || self.lost_since().is_some() {
            self.first_unfenced.store(self.term() + 1, SeqCst);
        }
        self.term.fetch_add(1, SeqCst);
        self.lost.set(Moment::NEVER);
    }
}
