//! What is happening just now, as `/api/status` gives it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::readiness::Readiness;
use crate::cluster::{PRIMARY, Service, Setup};
use crate::route::{Moment, Reason};
use crate::session::{ByReason, Shared};
use crate::{filter, pool};

const SHAPES: usize = 50;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub uptime_seconds: u64,
    pub ready: bool,
    /// What `/readyz` says.
    pub readiness: String,
    pub clients: usize,
    pub servers: Vec<Server>,
    pub reads: Reads,
    pub filters: Vec<filter::Report>,
    pub shapes: Vec<Shape>,
}

#[derive(Serialize, Deserialize)]
pub struct Server {
    pub name: String,
    /// `primary` or `replica`.
    pub role: String,
    pub address: String,
    pub group: Option<String>,
    /// `starting`, `serving`, `lagging`, `read_only`, `drained` or `out`.
    pub state: String,
    pub why: Option<String>,
    /// Whether it answers and, if it is a replica, replicates.
    pub up: bool,
    pub drained: bool,
    pub lag_ms: Option<u64>,
    pub connections: Connections,
    pub running: usize,
    pub statements: u64,
    /// How a replica differs from the primary.
    #[serde(default)]
    pub differences: Vec<Difference>,
}

#[derive(Serialize, Deserialize)]
pub struct Difference {
    /// A variable's name, `clock`, `system time zone`, `grants of USER` and so on.
    pub subject: String,
    pub description: String,
    /// Which reads the replica does not get.
    pub effect: String,
}

#[derive(Serialize, Deserialize)]
pub struct Connections {
    pub open: usize,
    /// `None` while it depends on a server that has not been reached.
    pub limit: Option<usize>,
    pub waiting: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Reads {
    pub total: u64,
    #[serde(flatten)]
    pub by_route: ByRoute,
    /// The share that did not reach the primary. `None` before the first read.
    pub offloaded_ratio: Option<f64>,
    pub stayed_on_primary: Vec<Count>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ByRoute {
    pub primary: u64,
    pub replica: u64,
    /// Answered without a server.
    pub sluice: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Count {
    /// One of the fields of [`ByRoute`].
    pub route: String,
    pub reason: String,
    pub meaning: String,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Shape {
    pub sql: String,
    pub count: u64,
    pub per_second: f64,
    pub routes: Vec<Count>,
}

impl Status {
    pub fn of(shared: &Shared) -> Self {
        let (now, readiness) = (shared.cluster.now(), Readiness::of(shared));
        let (reads, shapes) = {
            let traffic = shared.traffic.lock();
            (traffic.reads.clone(), traffic.shapes.top(SHAPES, now))
        };
        let shapes = shapes.iter().map(|shape| Shape {
            sql: shape.text.to_string(),
            count: shape.runs.total(),
            per_second: (shape.rate(now) * 100.0).round() / 100.0,
            routes: counts(&shape.runs),
        });
        let (setup, running) = (shared.cluster.setup(), shared.registry.count_running());
        let servers =
            setup.servers().map(|place| Server::of(shared, &setup, place, running[place]));
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_seconds: now.since(Moment::NEVER).as_secs(),
            ready: readiness.is_ready(),
            readiness: readiness.to_string(),
            clients: shared.registry.count(),
            servers: servers.collect(),
            reads: Reads::of(&reads),
            filters: shared.filters.reports(now),
            shapes: shapes.collect(),
        }
    }
}

impl Server {
    fn of(shared: &Shared, setup: &Setup, place: usize, running: usize) -> Self {
        let (server, name) = (&shared.cluster.servers[place], setup.name(place));
        let (health, drained) = (server.health(), server.is_drained());
        let max_lag = setup.config.routing.max_lag;
        let (state, why) = match &health.service {
            Service::Starting => ("starting", None),
            Service::Serving => ("serving", None),
            Service::Lagging => {
                ("lagging", Some(format!("it is more than {max_lag:?} behind the primary")))
            }
            Service::ReadOnly => ("read_only", Some("it takes no writes".to_owned())),
            Service::Out(why) => ("out", Some(why.clone())),
        };
        let (open, waiting) = shared.quotas[place].usage();
        let has_limit = setup.config.pool.max_connections.is_some() || server.facts().is_some();
        let limit = has_limit.then(|| pool::limit(&shared.cluster, place));
        let replica = place.checked_sub(1).and_then(|at| setup.config.replicas.get(at));
        let differences =
            server.differences.list_confirmed().into_iter().map(|difference| Difference {
                effect: difference.describe_effect(),
                subject: difference.subject,
                description: difference.description,
            });
        Self {
            differences: differences.collect(),
            name: name.to_owned(),
            role: if place == PRIMARY { "primary" } else { "replica" }.to_owned(),
            address: setup.address(place).unwrap_or_default().to_owned(),
            group: replica.and_then(|replica| replica.group.clone()),
            state: if drained { "drained" } else { state }.to_owned(),
            why,
            up: !matches!(health.service, Service::Starting | Service::Out(_)),
            drained,
            lag_ms: health.lag.map(|lag| lag.as_millis() as u64),
            connections: Connections { open, limit, waiting },
            running,
            statements: shared.traffic.lock().statements.get(name).map_or(0, ByReason::total),
        }
    }
}

impl Reads {
    pub fn of(reads: &ByReason) -> Self {
        let (total, by_route) = (reads.total(), ByRoute::of(reads));
        let offloaded = total - by_route.primary;
        let mut stayed_on_primary = counts(reads);
        stayed_on_primary.retain(|count| count.route == "primary");
        let offloaded_ratio = (total > 0).then(|| offloaded as f64 / total as f64);
        Self { total, by_route, offloaded_ratio, stayed_on_primary }
    }
}

impl ByRoute {
    pub fn of(counts: &ByReason) -> Self {
        let sum = |wanted| {
            counts.iter().filter(|&(reason, _)| route(reason) == wanted).map(|(_, n)| n).sum()
        };
        Self { primary: sum("primary"), replica: sum("replica"), sluice: sum("sluice") }
    }
}

fn route(reason: Reason) -> &'static str {
    match reason {
        Reason::Fresh => "replica",
        _ if reason.needs_no_server() => "sluice",
        _ => "primary",
    }
}

/// The most frequent first.
fn counts(counts: &ByReason) -> Vec<Count> {
    let each = counts.iter().map(|(reason, count)| Count {
        route: route(reason).to_owned(),
        reason: reason.label().to_owned(),
        meaning: reason.meaning().to_owned(),
        count,
    });
    let mut counts: Vec<_> = each.collect();
    counts.sort_by_key(|own| Reverse(own.count));
    counts
}
