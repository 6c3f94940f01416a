//! The commands that talk to a running Sluice.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use clap::Subcommand;
use hyper::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::client::{Client, ClientError};
use super::drain::{self, Replica};
use super::routes::Reloaded;
use super::status::Status;
use super::text;
use crate::output;

#[derive(Subcommand)]
pub enum Command {
    /// Show the servers, their lag and pools, where reads go and why, and the filters.
    ///
    /// It asks the running Sluice, at the file's [admin] listen. Counts are since that started.
    /// It needs the [admin] token, if there is one.
    Status {
        /// Print the reply of /api/status, for programs.
        #[arg(long)]
        json: bool,
    },
    /// Take a replica out of service.
    ///
    /// It gets no reads until `sluice resume` or a restart. This waits up to ten seconds for the
    /// reads that it is running, and fails if some are left. It needs the [admin] token.
    Drain {
        /// The replica's name in the file.
        name: String,
    },
    /// Put a drained replica back in service.
    ///
    /// For a replica that is not drained, but was excluded for being ahead of the primary, this
    /// declares its data correct.
    /// It needs the [admin] token.
    Resume {
        /// The replica's name in the file.
        name: String,
    },
    /// Have the running Sluice read its file again, and report the outcome.
    ///
    /// A file with an error changes nothing. It needs the [admin] token, which may be a new one.
    /// SIGHUP does the same without a token, and reports to the log.
    Reload,
    /// Exit with 0 if the running Sluice is ready for clients, and otherwise with 1.
    ///
    /// It asks /readyz, needs no token, and suits a container's health check.
    Health,
}

impl Command {
    pub fn run(self, config: &Path) -> Result<ExitCode, Box<dyn Error>> {
        let client = match (Client::new(config), &self) {
            (Err(error), Self::Reload) => return Err(format!("not reloaded: {error}").into()),
            (client, _) => client?,
        };
        let (succeeded, text) = match self {
            Self::Status { json } => {
                let status: Status = client.call(Method::GET, "/api/status")?;
                let text =
                    if json { serde_json::to_string_pretty(&status)? } else { text::of(&status)? };
                (true, text)
            }
            Self::Drain { name } => drained(&change(&client, &name, "drain")?),
            Self::Resume { name } => {
                let Replica { name, .. } = change(&client, &name, "resume")?;
                (true, format!("{name} is resumed, and gets reads whenever it is fresh enough."))
            }
            Self::Reload => (true, reload(&client)?),
            Self::Health => client.readiness()?,
        };
        output::print(&format!("{}\n", text.trim_end()))?;
        Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn change(client: &Client, name: &str, verb: &str) -> Result<Replica, ClientError> {
    let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
    client.call(Method::POST, &format!("/api/replicas/{name}/{verb}"))
}

/// Success means that it is safe to stop the replica.
fn drained(Replica { name, drained, running }: &Replica) -> (bool, String) {
    let text = match (drained, running) {
        (false, _) => format!("{name} was resumed while this waited for its reads."),
        (true, 0) => format!("{name} is drained: it gets no reads, and none is running on it."),
        (true, _) => format!(
            "{name} gets no new reads, but is still running {running} after {:?}. Drain it again \
             to wait longer.",
            drain::PATIENCE
        ),
    };
    (*drained && *running == 0, text)
}

fn reload(client: &Client) -> Result<String, Box<dyn Error>> {
    match client.call(Method::POST, "/api/reload") {
        Ok(Reloaded { needs_restart: keys }) if keys.is_empty() => Ok("Reloaded.".to_owned()),
        Ok(Reloaded { needs_restart: keys }) => {
            Ok(format!("Reloaded, but only a restart changes {}.", keys.join(", ")))
        }
        Err(ClientError::OtherToken) => Err("not reloaded: Sluice has another [admin] token than \
             the file gives here, so send it SIGHUP instead. A token from the environment changes \
             only with a restart"
            .into()),
        Err(error @ (ClientError::Refused(_) | ClientError::Config(_))) => {
            Err(format!("not reloaded: {error}").into())
        }
        Err(error) => Err(error.into()),
    }
}
