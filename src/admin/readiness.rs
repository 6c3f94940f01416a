//! Whether a load balancer should send clients here.

use std::fmt;

use crate::cluster::{PRIMARY, Service};
use crate::session::Shared;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Starting,
    Ready,
    /// Every Sluice has the same primary, so taking them out would only stop the reads as well.
    OnlyReads,
    NoServer,
    /// Replicas serve reads, and the primary takes no writes, but no promotion qualifies.
    PromotionRefused,
    /// Another Sluice may have seen enough to know the primary.
    PrimaryInDoubt,
    Stopping,
}

impl Readiness {
    pub fn of(shared: &Shared) -> Self {
        let cluster = &shared.cluster;
        let serves_reads = |place: usize| {
            let server = &cluster.servers[place];
            !server.is_drained() && server.health().service == Service::Serving
        };
        let has_serving_replica = cluster.setup().servers().skip(1).any(serves_reads);
        if shared.registry.is_stopping() {
            Self::Stopping
        } else if cluster.knowledge.view().is_none() {
            Self::Starting
        } else if let Some(doubt) = cluster.servers[PRIMARY].get_doubt() {
            match doubt.is_refused_promotion {
                // The steps of a planned switchover can pass through this state.
                true if cluster.is_switching() && !cluster.primary_is_lost() => Self::Ready,
                true if has_serving_replica => Self::PromotionRefused,
                _ => Self::PrimaryInDoubt,
            }
        } else if !matches!(cluster.servers[PRIMARY].health().service, Service::Out(_)) {
            Self::Ready
        } else if has_serving_replica {
            Self::OnlyReads
        } else {
            Self::NoServer
        }
    }

    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready | Self::OnlyReads | Self::PromotionRefused)
    }
}

/// Anyone may read this, so it names no server.
impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Starting => "not ready: the primary has not been found yet",
            Self::Ready => "ready",
            Self::OnlyReads => "ready for reads only: the primary is down",
            Self::NoServer => "not ready: the primary is down, and no replica is serving",
            Self::PromotionRefused => "ready for reads only: a promotion was refused",
            Self::PrimaryInDoubt => "not ready: it is in doubt which server is the primary",
            Self::Stopping => "not ready: stopping",
        })
    }
}
