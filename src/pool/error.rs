//! Why a session got no connection.

use std::time::Duration;

use crate::cluster::{Cluster, PRIMARY};
use crate::net::LinkError;
use crate::wire::{ServerError, code};

#[derive(Debug, thiserror::Error)]
pub enum PoolError {
    #[error("no connection came free in {0:?}")]
    Full(Duration),
    #[error("it has just refused this account")]
    RecentlyRefused,
    #[error("the statement was killed while it waited")]
    Interrupted,
    #[error("it cannot be reached, and no replica has been promoted")]
    NoPrimary,
    /// With the cause and its remedy.
    #[error("{0}")]
    PrimaryInDoubt(String),
    #[error("it has turned read-only, and no replica has been promoted")]
    PrimaryReadOnly,
    #[error("the monitor has not confirmed that it is still the primary")]
    PrimaryUnconfirmed,
    #[error("{0} connections to it failed in a row")]
    ConnectionsFailed(usize),
    #[error(transparent)]
    Link(#[from] LinkError),
}

impl PoolError {
    /// Why the monitor does not let sessions use the primary just now.
    pub fn from_primary_state(cluster: &Cluster) -> Self {
        match cluster.servers[PRIMARY].get_doubt() {
            Some(doubt) => Self::PrimaryInDoubt(doubt.message),
            None if cluster.primary_is_lost() => Self::NoPrimary,
            None if cluster.is_switching() => Self::PrimaryReadOnly,
            None => Self::PrimaryUnconfirmed,
        }
    }

    /// Whether there may be a primary again in a moment.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Link(LinkError::Server(error)) => error.is_outage(),
            Self::Link(LinkError::Io(_))
            | Self::NoPrimary
            | Self::PrimaryInDoubt(_)
            | Self::PrimaryReadOnly
            | Self::PrimaryUnconfirmed
            | Self::ConnectionsFailed(_) => true,
            _ => false,
        }
    }
}

impl From<PoolError> for ServerError {
    /// What a client is told when the primary cannot be had.
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Link(LinkError::Server(error)) => error,
            PoolError::Interrupted => Self::interrupted(),
            PoolError::Full(_) => Self::new(
                code::TOO_MANY_CONNECTIONS,
                format!("Too many connections: Sluice's pool is full, and {error}"),
            ),
            _ => Self::new(code::UNKNOWN_ERROR, format!("Sluice cannot use the primary: {error}")),
        }
    }
}
