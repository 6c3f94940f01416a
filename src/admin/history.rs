//! The last few minutes, so that the page has something to plot as soon as it opens.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;

use super::status::ByRoute;
use crate::route::Moment;
use crate::session::{ByReason, Shared};

pub const INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES: usize = 180;

#[derive(Default, Serialize)]
pub struct History {
    /// Oldest first.
    samples: VecDeque<Sample>,
}

/// Counts are since the start.
#[derive(Serialize)]
struct Sample {
    uptime_ms: u64,
    reads: ByRoute,
    servers: BTreeMap<String, Server>,
}

#[derive(Serialize)]
struct Server {
    statements: u64,
    lag_ms: Option<u64>,
}

impl History {
    pub fn sample(&mut self, shared: &Shared) {
        let (cluster, setup) = (&shared.cluster, shared.cluster.setup());
        let traffic = shared.traffic.lock();
        let servers = setup.servers().map(|place| {
            let name = setup.name(place);
            let statements = traffic.statements.get(name).map_or(0, ByReason::total);
            let lag_ms = cluster.servers[place].health().lag.map(|lag| lag.as_millis() as u64);
            (name.to_owned(), Server { statements, lag_ms })
        });
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            uptime_ms: cluster.now().since(Moment::NEVER).as_millis() as u64,
            reads: ByRoute::of(&traffic.reads),
            servers: servers.collect(),
        });
    }
}
