//! Sluice's benchmarks, printed as Markdown. Run by `scripts/bench`.

mod client;
mod comparison;
mod filters;
mod machine;
mod one_core;
mod peers;
mod reply;
mod rig;
mod servers;
mod sysbench;
mod table;
mod target;
mod tls;
mod wide;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;

use crate::machine::Cpus;
use crate::servers::Servers;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

static SOMETHING_FAILED: AtomicBool = AtomicBool::new(false);

/// Measures Sluice on throwaway servers. Tables go to standard output, and progress to standard
/// error. It exits with 1 if something could not be measured, and never for a missed target.
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Args {
    /// The Sluice to measure. Without this, the script builds one
    #[arg(long, value_name = "PATH")]
    sluice: PathBuf,
    /// A ProxySQL binary to compare with
    #[arg(long, value_name = "PATH")]
    proxysql: Option<PathBuf>,
    /// A MaxScale binary to compare with. It needs MariaDB servers
    #[arg(long, value_name = "PATH")]
    maxscale: Option<PathBuf>,
    /// Groups (core, sysbench, wide) or rows of their tables, with commas between them. The group
    /// filters (filter-structure, filter-build) runs only if it is named
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Rounds for each figure [default: 5 for core and filter-structure, otherwise 3]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The length of a round [default: 1 for core, 2 for sysbench; wide jobs have sizes instead]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// Keys for filter-structure
    #[arg(long, default_value_t = 1_000_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=9_000_000_000))]
    keys: u64,
    /// Rows for filter-build
    #[arg(long, default_value_t = 20_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    rows: u64,
}

impl Args {
    fn wants(&self, group: &str, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == group || only == name)
    }

    fn check(&self) -> Result<()> {
        let mut names = vec![one_core::GROUP, sysbench::GROUP, wide::GROUP];
        names.extend(one_core::WORKLOADS.iter().map(|workload| workload.name));
        names.extend(sysbench::WORKLOADS.iter().map(|workload| workload.name));
        names.extend(wide::CASES.iter().map(|case| case.name));
        names.extend(filters::NAMES);
        if let Some(unknown) = self.only.iter().find(|only| !names.contains(&only.as_str())) {
            return Err(format!("{unknown} is not one of {}", names.join(", ")).into());
        }
        let mut programs = self.proxysql.iter().chain(&self.maxscale).chain([&self.sluice]);
        match programs.find(|path| !path.is_file()) {
            Some(path) => Err(format!("there is no program at {}", path.display()).into()),
            None => Ok(()),
        }
    }
}

fn main() -> ExitCode {
    or_report("bench", run(&Args::parse()));
    ExitCode::from(u8::from(SOMETHING_FAILED.load(Ordering::Relaxed)))
}

fn run(args: &Args) -> Result<()> {
    args.check()?;
    machine::allow_many_sockets()?;
    let cpus = Cpus::allowed()?;
    println!("{}", cpus.describe());

    let core: Vec<_> =
        one_core::WORKLOADS.iter().filter(|one| args.wants(one_core::GROUP, one.name)).collect();
    let real: Vec<_> =
        sysbench::WORKLOADS.iter().filter(|one| args.wants(sysbench::GROUP, one.name)).collect();
    if !core.is_empty() || !real.is_empty() {
        cpus.leave_one_free()?;
        // Each of five targets may hold a connection for each of 512 clients.
        let servers = Servers::start(&["--max-connections=4000".to_owned()])?;
        one_core::run(args, &cpus, &servers, &core)?;
        sysbench::run(args, &cpus, &servers, &real)?;
        cpus.use_all()?;
    }
    let cases: Vec<_> =
        wide::CASES.iter().filter(|one| args.wants(wide::GROUP, one.name)).collect();
    wide::run(args, &cases)?;
    filters::run(args)
}

/// A failure leaves a gap in a table, and the rest is still measured.
fn or_report<T>(what: &str, outcome: Result<T>) -> Option<T> {
    let report = |error| {
        eprintln!("{what}: {error}");
        SOMETHING_FAILED.store(true, Ordering::Relaxed);
    };
    outcome.map_err(report).ok()
}
