//! What one core carries, when the clients and the replica cost next to nothing.

use std::time::Duration;

use crate::client::Client;
use crate::comparison::{self, Comparison, Goal, WarmUp};
use crate::machine::Cpus;
use crate::peers::Backends;
use crate::rig::Rig;
use crate::servers::{ORM, POINT, Servers, Shape};
use crate::target::{Kind, Target};
use crate::{Args, Result};

pub const GROUP: &str = "core";
/// A proxy may have closed server connections while the others had their turns.
const WARM_UP: Duration = Duration::from_millis(300);
const GOALS: &[Goal] = &[
    Goal { against: &[Kind::ProxySQL, Kind::MaxScale], must: 2.0, aim: 3.0 },
    Goal { against: &[Kind::HAProxy], must: 1.5, aim: 2.1 },
];

pub struct Workload {
    pub name: &'static str,
    clients: usize,
    shape: Shape,
}

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "point-64", clients: 64, shape: POINT },
    Workload { name: "orm-64", clients: 64, shape: ORM },
    Workload { name: "point-512", clients: 512, shape: POINT },
];

pub fn run(args: &Args, cpus: &Cpus, servers: &Servers, workloads: &[&Workload]) -> Result<()> {
    if workloads.is_empty() {
        return Ok(());
    }
    let (rounds, seconds) = (args.rounds.unwrap_or(5), args.seconds.unwrap_or(1));
    let mut comparisons = Vec::new();
    for workload in workloads {
        let rig = Rig::start(servers.replica().port(), workload.shape)?;
        let backends =
            Backends { primary: servers.primary().port(), replica: rig.port, sole: rig.port };
        let targets = Target::line_up(args, cpus, servers, backends, "");
        // Clients stay for all rounds, so that no login is counted as the cost of a query.
        let mut idle = Vec::new();
        let load = |target: &Target, warms_up| {
            let clients = match idle.iter().position(|(kind, _)| *kind == target.kind) {
                Some(at) => idle.swap_remove(at).1,
                None => (0..workload.clients)
                    .map(|_| Client::connect(target.port).map(Client::into_socket))
                    .collect::<Result<_>>()?,
            };
            let length = if warms_up { WARM_UP } else { Duration::from_secs(seconds.into()) };
            let (count, clients) = rig.drive(clients, length)?;
            idle.push((target.kind, clients));
            Ok(count)
        };
        comparisons.push(Comparison::measure(
            workload.name,
            GOALS,
            &targets,
            rounds,
            WarmUp::EachRound,
            load,
        ));
    }
    println!("\n## What one core carries\n");
    println!(
        "Medians of {rounds} rounds of {seconds} s, with a stand-in for a replica of {}. \
         Direct is the load generator and the stand-in alone.",
        servers.mysqld().name()
    );
    comparison::print(&comparisons, "Queries/s", "CPU µs a query");
    Ok(())
}
