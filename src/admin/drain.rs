//! Takes a replica out of service, and puts it back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tracing::info;

use crate::session::Shared;

/// How long the reply waits for the reads that are running.
pub const PATIENCE: Duration = Duration::from_secs(10);
const CHECKS: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Replica {
    pub name: String,
    pub drained: bool,
    /// Reads that it is still running for this Sluice.
    pub running: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Unknown {
    #[error("no replica is named {0:?}; there are none")]
    NoReplicas(String),
    #[error("no replica is named {0:?}; the replicas are {1}")]
    Name(String, String),
}

pub async fn drain(shared: &Shared, name: &str) -> Result<Replica, Unknown> {
    shared.cluster.set_drained(name, true).ok_or_else(|| unknown(shared, name))?;
    info!(replica = name, "the replica has been drained, and gets no reads");
    let deadline = Instant::now() + PATIENCE;
    loop {
        // First, since a read that has just chosen this replica is not counted until it is sent.
        sleep(CHECKS).await;
        let replica = look_at(shared, name)?;
        if replica.running == 0 || !replica.drained || Instant::now() >= deadline {
            return Ok(replica);
        }
    }
}

pub fn resume(shared: &Shared, name: &str) -> Result<Replica, Unknown> {
    shared.cluster.set_drained(name, false).ok_or_else(|| unknown(shared, name))?;
    info!(replica = name, "the replica is no longer drained");
    look_at(shared, name)
}

/// By name each time, since a reload can move it to another place.
fn look_at(shared: &Shared, name: &str) -> Result<Replica, Unknown> {
    let setup = shared.cluster.setup();
    let place = setup.servers().skip(1).find(|&place| setup.name(place) == name);
    let place = place.ok_or_else(|| unknown(shared, name))?;
    Ok(Replica {
        name: name.to_owned(),
        drained: shared.cluster.servers[place].is_drained(),
        running: shared.registry.count_running()[place],
    })
}

fn unknown(shared: &Shared, name: &str) -> Unknown {
    let setup = shared.cluster.setup();
    let names: Vec<_> = setup.config.replicas.iter().map(|replica| &*replica.name).collect();
    match names[..] {
        [] => Unknown::NoReplicas(name.to_owned()),
        _ => Unknown::Name(name.to_owned(), names.join(", ")),
    }
}
