//! Waiting, for a bounded time, for a primary that can run a command.

use std::time::Duration;

use crate::cluster::{Cluster, PRIMARY_PATIENCE};
use crate::pool::PoolError;
use crate::route::Moment;
use crate::wire::ServerError;

const LEAST_PAUSE: Duration = Duration::from_millis(2);
const MOST_PAUSE: Duration = Duration::from_millis(200);

/// The command has had no effect, and the client has heard nothing.
pub struct Setback {
    /// What to answer, if it is not tried again.
    pub error: ServerError,
    pub may_pass: bool,
}

impl From<PoolError> for Setback {
    fn from(error: PoolError) -> Self {
        Self { may_pass: error.may_pass(), error: error.into() }
    }
}

/// One command's.
#[derive(Default)]
pub struct Patience {
    since: Option<Moment>,
    /// A command that breaks its connection each time, or crashes the server, is sent only twice.
    pub has_rerun: bool,
}

impl Patience {
    /// When the command first wanted the primary.
    pub fn since(&mut self, cluster: &Cluster) -> Moment {
        *self.since.get_or_insert_with(|| cluster.now())
    }

    pub fn is_spent(&mut self, cluster: &Cluster) -> bool {
        cluster.now().since(self.since(cluster)) >= PRIMARY_PATIENCE
    }

    /// Returns whether to try again. The pauses grow, so that waiting clients do not swamp a server.
    pub async fn pause(&mut self, may_pass: bool, cluster: &Cluster) -> bool {
        let tries_again = may_pass && !self.is_spent(cluster);
        if tries_again {
            let waited = cluster.now().since(self.since(cluster));
            tokio::time::sleep((waited / 4).clamp(LEAST_PAUSE, MOST_PAUSE)).await;
        }
        tries_again
    }
}
