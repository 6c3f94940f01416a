//! Getting a connection when none is idle.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::quota::{Grant, Slot};
use super::{Connection, Pool, PoolError, Want};
use crate::cluster::{PRIMARY, PRIMARY_PATIENCE};
use crate::net::{self, LinkError};

/// A read has the primary to fall back on, so it waits less for a replica.
const REPLICA_PATIENCE: Duration = Duration::from_millis(1500);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a replica that refused an account is left alone.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

impl Pool {
    /// Opens a connection, or waits for one if the server has its fill.
    pub async fn obtain(&self, want: Want<'_>) -> Result<Box<Connection>, PoolError> {
        let setup = self.cluster.setup();
        if want.server == PRIMARY {
            return self.open_or_wait(want, setup.config.pool.wait, PRIMARY_PATIENCE).await;
        }
        let (key, now) = ((want.server, want.profile), self.cluster.now());
        if self.refused.borrow().get(&key).is_some_and(|&at| now.since(at) < REFUSAL_PAUSE) {
            return Err(PoolError::RecentlyRefused);
        }
        let wait = setup.config.pool.wait.min(REPLICA_PATIENCE);
        let result = self.open_or_wait(want, wait, REPLICA_PATIENCE).await;
        match &result {
            Ok(_) => drop(self.refused.borrow_mut().remove(&key)),
            Err(PoolError::Link(error)) => {
                if self.refused.borrow_mut().insert(key, self.cluster.now()).is_none() {
                    let replica = setup.name(want.server);
                    let user = setup.account(want.profile.user).map(|user| &user.name);
                    warn!(
                        replica,
                        user, "cannot connect, so this user's reads go elsewhere: {error}"
                    );
                }
            }
            Err(_) => {}
        }
        result
    }

    async fn open_or_wait(
        &self,
        want: Want<'_>,
        wait: Duration,
        patience: Duration,
    ) -> Result<Box<Connection>, PoolError> {
        let (cluster, quota) = (&self.cluster, &self.quotas[want.server]);
        let started = Instant::now();
        let mut slot = match quota.request(self.limit(want.server)) {
            Ok(slot) => slot,
            Err(queued) => match timeout_at(started + wait, queued).await {
                Ok(Ok(grant)) => match self.accept(grant, &want) {
                    Ok(connection) => return Ok(connection),
                    Err(slot) => slot,
                },
                _ => return Err(PoolError::Full(wait)),
            },
        };
        loop {
            let opening = Connection::open(cluster, quota, want, &mut slot);
            let peer = (want.server, cluster.servers[want.server].term());
            let opening = cluster.unless_lost(peer, Duration::ZERO, opening);
            let opening = LinkError::within(patience, opening);
            match self.openings.during((want.server, want.profile), opening).await {
                Ok(connection) => {
                    let server = cluster.setup().name(want.server).to_owned();
                    metrics::counter!("sluice_server_connections_opened_total", "server" => server)
                        .increment(1);
                    return Ok(connection);
                }
                // There is no room for another, so wait for one of ours after all.
                Err(error) if is_crowded(&error) && started.elapsed() < wait => {
                    if let Ok(Ok(grant)) =
                        timeout_at(Instant::now() + RETRY_PAUSE, quota.enqueue()).await
                        && let Ok(connection) = self.accept(grant, &want)
                    {
                        return Ok(connection);
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The connection that was granted if it will do, or else the right to open another.
    fn accept(&self, grant: Grant, want: &Want<'_>) -> Result<Box<Connection>, Slot> {
        match grant {
            Grant::Slot(slot) => Err(slot),
            Grant::Connection(mut connection) => {
                let usable = connection.suits(want)
                    && connection.is_sound(self.cluster.now())
                    && connection.link.channel.adopt().is_ok();
                if usable { Ok(connection) } else { Err(connection.slot.take()) }
            }
        }
    }
}

/// Whether the server's own limit is used up, or Sluice's descriptors are.
fn is_crowded(error: &LinkError) -> bool {
    match error {
        LinkError::Server(error) => error.is_connection_limit(),
        LinkError::Io(error) => net::is_out_of_descriptors(error),
        LinkError::Unusable(_) => false,
    }
}
