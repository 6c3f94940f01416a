//! What a client sees: sysbench against real servers.

use std::fs;
use std::path::Path;
use std::process::Command;

use sluice_lab::{APP, Scratch};

use crate::comparison::{self, Comparison, Count, Goal, WarmUp};
use crate::machine::{Cpus, output_of};
use crate::peers::Backends;
use crate::servers::{ORM, ROWS, SCHEMA, Servers};
use crate::target::{Kind, Target};
use crate::{Args, Result};

pub const GROUP: &str = "sysbench";
const WARM_UP_EVENTS_A_CLIENT: u32 = 5;

const BEATS_DIRECT: &[Goal] = &[Goal { against: &[Kind::Direct], must: 1.0, aim: 1.25 }];
const MATCHES_A_RELAY: &[Goal] = &[Goal { against: &[Kind::HAProxy], must: 0.9, aim: 1.0 }];
const SAVES_LOGINS: &[Goal] = &[
    Goal { against: &[Kind::ProxySQL], must: 1.1, aim: 1.5 },
    Goal { against: &[Kind::Direct], must: 1.5, aim: 2.0 },
];
const SAVES_LOOKUPS: &[Goal] = &[Goal { against: &[Kind::Direct], must: 3.0, aim: 4.0 }];

const AS_TEXT: &str = "--db-ps-mode=disable";
const POINT: Script = Script::Bundled(&["oltp_point_select", AS_TEXT]);
const PREPARED: Script = Script::Bundled(&["oltp_point_select"]);
/// The default spread of keys is so narrow that transactions mostly wait for each other.
const READ_WRITE: Script = Script::Bundled(&["oltp_read_write", AS_TEXT, "--rand-type=uniform"]);

enum Script {
    Bundled(&'static [&'static str]),
    /// The function in `workloads.lua` that has the workload's name.
    Own,
}

pub struct Workload {
    pub name: &'static str,
    clients: u32,
    script: Script,
    goals: &'static [Goal],
    /// For Sluice's configuration.
    sections: &'static str,
}

const fn workload(
    name: &'static str,
    clients: u32,
    script: Script,
    goals: &'static [Goal],
) -> Workload {
    Workload { name, clients, script, goals, sections: "" }
}

pub const WORKLOADS: &[Workload] = &[
    workload("point", 64, POINT, BEATS_DIRECT),
    workload("point-prepared", 64, PREPARED, BEATS_DIRECT),
    workload("orm", 64, Script::Own, BEATS_DIRECT),
    workload("point-256", 256, POINT, BEATS_DIRECT),
    workload("point-1", 1, POINT, MATCHES_A_RELAY),
    workload("read-write", 32, READ_WRITE, MATCHES_A_RELAY),
    workload("scan", 4, Script::Own, MATCHES_A_RELAY),
    workload("request", 16, Script::Own, SAVES_LOGINS),
    Workload {
        sections: "[[filter]]\ntable = 'sbtest.sbtest1'\ncolumn = 'id'",
        ..workload("missing", 64, Script::Own, SAVES_LOOKUPS)
    },
];

pub fn command(port: u16) -> Command {
    let mut command = Command::new("sysbench");
    command.args([
        "--db-driver=mysql".to_owned(),
        "--mysql-host=127.0.0.1".to_owned(),
        format!("--mysql-port={port}"),
        format!("--mysql-user={}", APP.user),
        format!("--mysql-password={}", APP.password),
        format!("--mysql-db={SCHEMA}"),
        format!("--table-size={ROWS}"),
    ]);
    command
}

pub fn run(args: &Args, cpus: &Cpus, servers: &Servers, workloads: &[&Workload]) -> Result<()> {
    if workloads.is_empty() {
        return Ok(());
    }
    let (rounds, seconds) = (args.rounds.unwrap_or(3), args.seconds.unwrap_or(2));
    let folder = Scratch::new();
    let own = folder.path().join("workloads.lua");
    fs::write(&own, include_str!("workloads.lua"))?;
    let primary = servers.primary().port();
    let backends = Backends { primary, replica: servers.replica().port(), sole: primary };
    let compare = |workload: &&Workload| {
        let targets = Target::line_up(args, cpus, servers, backends, workload.sections);
        let load = |target: &Target, warms_up| {
            let events = if warms_up { workload.clients * WARM_UP_EVENTS_A_CLIENT } else { 0 };
            let count = workload.drive(target.port, &own, seconds, events);
            // The next round must not pay for this one's writes.
            servers.sync();
            count
        };
        Comparison::measure(workload.name, workload.goals, &targets, rounds, WarmUp::Once, load)
    };
    let comparisons: Vec<_> = workloads.iter().map(compare).collect();
    println!("\n## What a client sees\n");
    println!(
        "Medians of {rounds} rounds of {seconds} s, with {} and {}.",
        output_of(Command::new("sysbench").arg("--version"))?.trim(),
        servers.mysqld().name()
    );
    comparison::print(&comparisons, "Events/s", "CPU µs an event");
    Ok(())
}

impl Workload {
    /// `events` of 0 is no limit.
    fn drive(&self, port: u16, own: &Path, seconds: u32, events: u32) -> Result<Count> {
        let mut command = command(port);
        match self.script {
            Script::Bundled(arguments) => command.args(arguments),
            Script::Own => command.arg(own).args([
                format!("--workload={}", self.name),
                format!("--before-key={}", ORM.0),
                format!("--after-key={}", ORM.1),
            ]),
        };
        command.arg(format!("--threads={}", self.clients));
        command.args([format!("--time={seconds}"), format!("--events={events}")]);
        let report = output_of(command.args(["--percentile=99", "run"]))?;
        let number = |label| {
            let value = report.lines().find_map(|line| line.trim().strip_prefix(label));
            let number = value.and_then(|value| value.trim().trim_end_matches('s').parse().ok());
            number.ok_or(format!("sysbench printed no {label:?}"))
        };
        Ok(Count {
            events: number("total number of events:")?,
            seconds: number("total time:")?,
            p99_ms: number("99th percentile:")?,
        })
    }
}
