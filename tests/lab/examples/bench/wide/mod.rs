//! Jobs of many kinds, each small and large, to show whether cost grows faster than the job.

mod cases;
mod jobs;
mod report;

use std::time::Instant;

pub use self::cases::CASES;
use self::cases::Case;
use self::jobs::Job;
use crate::servers::Servers;
use crate::target::Target;
use crate::tls::Certificate;
use crate::{Args, Result, or_report};

pub const GROUP: &str = "wide";
const SERVER_FLAGS: [&str; 2] = [
    "--max-connections=10500",
    // Makes 10,000 tables several times quicker to create.
    "--innodb-file-per-table=0",
];

/// One case at one size.
struct Row<'a> {
    case: &'a Case,
    size: u64,
    direct: Vec<Sample>,
    sluice: Vec<Sample>,
}

struct Sample {
    seconds: f64,
    cpu_seconds: f64,
    units: f64,
    peak_bytes: f64,
    /// How far the job raised the peak.
    added_bytes: f64,
}

struct Stage<'a> {
    args: &'a Args,
    servers: Servers,
    certificate: Certificate,
}

pub fn run(args: &Args, cases: &[&Case]) -> Result<()> {
    if cases.is_empty() {
        return Ok(());
    }
    let rounds = args.rounds.unwrap_or(3);
    let certificate = Certificate::generate()?;
    let flags = [certificate.server_flags(), SERVER_FLAGS.map(String::from)].concat();
    let stage = Stage { args, servers: Servers::start(&flags)?, certificate };

    let new = |case, size| Row { case, size, direct: Vec::new(), sluice: Vec::new() };
    let mut rows: Vec<_> =
        cases.iter().flat_map(|&case| case.sizes.map(|size| new(case, size))).collect();
    // Tables are slow to make, so they are only ever added.
    let mut in_turn: Vec<_> = rows.iter_mut().collect();
    in_turn.sort_by_key(|row| (row.case.tables)(row.size));
    let mut tables = 0;
    for row in in_turn {
        let what = format!("{}, {}", row.case.name, row.size);
        eprintln!("measuring {what}");
        let wanted = (row.case.tables)(row.size);
        jobs::add_tables(&stage.servers, tables..wanted);
        tables = wanted;
        or_report(&what, (0..rounds).try_for_each(|_| stage.take_turns(row)));
    }
    println!("\n## Small and large\n");
    println!(
        "Medians of {rounds} rounds, with {}. Nothing is pinned, and each round has a new Sluice. \
         Growth is the CPU time for a unit of the large job, as a ratio to that of the small one.",
        stage.servers.mysqld().name()
    );
    report::print(&rows);
    Ok(())
}

impl Stage<'_> {
    fn take_turns(&self, row: &mut Row<'_>) -> Result<()> {
        let Row { case, size, .. } = *row;
        if !case.is_start_up {
            self.prepare(case);
            let direct = Target::direct(self.servers.primary().port());
            row.direct.push(self.time(case, size, direct, Instant::now())?);
        }
        self.prepare(case);
        let settings = (case.settings)(size) + "\n" + &self.certificate.sluice_section();
        let launched = Instant::now();
        let replica = self.servers.replica().port();
        let sluice = Target::sluice(self.args, &self.servers, replica, &settings)?;
        row.sluice.push(self.time(case, size, sluice, launched)?);
        Ok(())
    }

    fn prepare(&self, case: &Case) {
        self.servers.change(case.set_up);
    }

    fn time(
        &self,
        case: &Case,
        size: u64,
        mut target: Target,
        launched: Instant,
    ) -> Result<Sample> {
        target.await_ready()?;
        let (start, cpu_before, peak_before) = match case.is_start_up {
            true => (launched, 0.0, 0.0),
            false => (Instant::now(), target.cpu_time()?, target.peak_memory()?),
        };
        let (servers, certificate) = (&self.servers, &self.certificate);
        let units = (case.job)(&mut Job { size, target: &mut target, servers, certificate })?;
        let (seconds, peak_bytes) = (start.elapsed().as_secs_f64(), target.peak_memory()?);
        Ok(Sample {
            seconds,
            cpu_seconds: target.cpu_time()? - cpu_before,
            units: units as f64,
            peak_bytes,
            added_bytes: peak_bytes - peak_before,
        })
    }
}
