//! Whether the primary can be used just now, as sessions ask it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::succession::LEASE;
use super::{Cluster, Facts, PRIMARY, Urgency};
use crate::config::Consistency;
use crate::net::LinkError;
use crate::route::{Moment, Policy};

/// How long a statement waits for a primary.
pub const PRIMARY_PATIENCE: Duration = Duration::from_secs(10);

/// How long a server may be silent once the monitor no longer watches it.
const UNWATCHED_PATIENCE: Duration = Duration::from_secs(10);

const LOSS_CHECKS: Duration = Duration::from_millis(100);
const DOUBT_CHECK_INTERVAL: Duration = Duration::from_millis(10);

impl Cluster {
    pub fn primary_is_lost(&self) -> bool {
        self.primary_last_seen.get() > Moment::NEVER
    }

    /// Whether the primary has so lately turned read-only that a promotion may be on its way.
    pub fn is_switching(&self) -> bool {
        let since = self.turned_read_only.get();
        since > Moment::NEVER && self.now().since(since) < PRIMARY_PATIENCE
    }

    /// From the monitor, or from a session whose write was refused.
    pub fn saw_primary_writable(&self, is_writable: bool) {
        let was_writable = self.primary_was_writable.swap(is_writable, SeqCst);
        if is_writable {
            self.turned_read_only.set(Moment::NEVER);
        } else if was_writable && !self.setup.load().config.replicas.is_empty() {
            self.turned_read_only.set(self.now());
            self.want_probe(Urgency::Soon);
        }
    }

    /// Whether no other Sluice can have written a promoted replica by `arrival`.
    pub fn is_unchallenged(&self, arrival: Moment) -> bool {
        let as_of = self.unchallenged_as_of.get();
        as_of > Moment::NEVER && arrival.since(as_of) < LEASE
    }

    /// Whether a replica's or a filter's freshness can be gone by. For a strict read it means
    /// nothing if another Sluice is already writing a new primary, and for any read it means nothing
    /// if it is measured against a server that may not be the primary.
    pub fn freshness_counts(&self, policy: &Policy, arrival: impl FnOnce() -> Moment) -> bool {
        match policy.consistency {
            Consistency::Strict => self.is_unchallenged(arrival()),
            _ => !self.is_disputed.load(SeqCst),
        }
    }

    /// Whether a commit that the primary of `term` has just reported may be acknowledged. If it was
    /// replaced while the commit ran, the write is lost. Waits while that is in doubt.
    pub async fn confirm_commit(&self, term: u32) -> Result<(), LinkError> {
        let (committed, primary) = (self.now(), &self.servers[PRIMARY]);
        let mut was_disputed = false;
        while !self.is_unchallenged(committed) && self.now().since(committed) < PRIMARY_PATIENCE {
            was_disputed |= self.is_disputed.load(SeqCst);
            tokio::time::sleep(DOUBT_CHECK_INTERVAL).await;
        }
        // The successor in a planned switchover has every commit.
        let is_lost = primary.is_fenced(term) || was_disputed && primary.term() != term;
        match self.is_unchallenged(committed) && !is_lost {
            true => Ok(()),
            false => Err(LinkError::passing("it committed while it may not have been the primary")),
        }
    }

    /// Whether to stop waiting for an answer on a connection of that term.
    pub fn has_given_up(&self, server: usize, term: u32, grace: Duration) -> bool {
        let server = &self.servers[server];
        server.is_fenced(term)
            || server.lost_since().is_some_and(|since| self.now().since(since) >= grace)
    }

    /// Ends the patience with a server that has left its place, unless it answers the monitor in
    /// another.
    pub async fn await_unheard(&self, facts: &Facts) {
        let is_heard = |at: usize| {
            let server = &self.servers[at];
            server.lost_since().is_none()
                && server.facts().is_some_and(|own| own.identity().eq(facts.identity()))
        };
        loop {
            tokio::time::sleep(UNWATCHED_PATIENCE).await;
            if !self.setup().servers().any(is_heard) {
                return;
            }
        }
    }

    /// Runs `work` with the server of that term, unless the monitor loses that for `grace` meanwhile.
    pub async fn unless_lost<T, E: From<LinkError>>(
        &self,
        (server, term): (usize, u32),
        grace: Duration,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let lost = async {
            let mut unwatched = Duration::ZERO;
            loop {
                tokio::time::sleep(LOSS_CHECKS).await;
                if self.servers[server].term() != term {
                    unwatched += LOSS_CHECKS;
                }
                if self.has_given_up(server, term, grace) || unwatched >= UNWATCHED_PATIENCE {
                    return Err(LinkError::passing("the server stopped answering").into());
                }
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            lost = lost => lost,
        }
    }

    /// Waits until another server has the primary's place than the one of that term.
    pub async fn await_new_primary(&self, term: u32) {
        loop {
            let progress = self.progress.notified();
            if self.servers[PRIMARY].term() != term {
                return;
            }
            progress.await;
        }
    }

    /// Nothing that was known through the former primary holds for its successor.
    pub(super) fn begin_primary_term(&self, facts: Option<Arc<Facts>>, fence: bool) {
        self.unchallenged_as_of.set(Moment::NEVER);
        self.servers[PRIMARY].begin_term(facts, fence, self.now());
        self.logins_have_changed();
        self.primary_last_seen.set(Moment::NEVER);
        self.primary_was_writable.store(false, SeqCst);
        self.turned_read_only.set(Moment::NEVER);
        self.progress.notify_waiters();
    }
}
