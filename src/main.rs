use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use sluice::commands::{Check, Explain, Init};
use sluice::config::Config;
use sluice::log::Log;
use sluice::output::printable;

/// A MySQL proxy that sends reads to replicas only when they cannot be stale.
///
/// Without a command it serves, and logs to standard error. Set
/// SLUICE_LOG=info,sluice::route=debug to see where each statement goes and why.
#[derive(Parser)]
#[command(name = "sluice", version)]
struct Arguments {
    /// The configuration file.
    #[arg(long, global = true, value_name = "FILE", default_value = "config.toml")]
    config: PathBuf,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Init(Init),
    Check(Check),
    Explain(Explain),
    #[command(flatten)]
    Admin(sluice::admin::Command),
}

fn main() -> ExitCode {
    run(Arguments::parse()).unwrap_or_else(|error| {
        // Unlike eprintln!, this does not panic if the pipe is closed.
        let _ = writeln!(std::io::stderr(), "sluice: {}", printable(&error.to_string()));
        ExitCode::FAILURE
    })
}

fn run(Arguments { config, command }: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    match command {
        None => serve(&config),
        Some(Command::Init(init)) => init.run(&config),
        Some(Command::Check(check)) => check.run(&config),
        Some(Command::Admin(command)) => command.run(&config),
        Some(Command::Explain(explain)) => explain.run(&config),
    }
}

fn serve(path: &Path) -> Result<ExitCode, Box<dyn Error>> {
    let log = Log::start()?;
    let run_proxy = || -> Result<(), Box<dyn Error>> {
        log.install_subscriber()?;
        Ok(sluice::server::serve(Config::load(path)?)?)
    };
    // Through the log's queue, because a direct write could block the exit.
    let result = run_proxy().inspect_err(|error| log.write_line(&format!("sluice: {error}")));
    Ok(if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
