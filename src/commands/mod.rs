//! The commands that need no running Sluice. They only read from the servers.

mod check;
mod explain;
mod grants;
mod init;
mod look;
mod tasks;
#[cfg(test)]
mod testing;

pub use check::Check;
pub use explain::Explain;
pub use init::Init;

type Outcome = Result<std::process::ExitCode, Box<dyn std::error::Error>>;
