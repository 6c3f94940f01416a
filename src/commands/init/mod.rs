//! `sluice init`.

mod candidates;
mod discovery;
mod draft;
mod steps;
mod target;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::fs::{self, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::discovery::{Explorer, Topology};
use self::draft::{Draft, Entry, Password, generate_admin_token};
use self::target::Target;
use super::{Outcome, grants, tasks};
use crate::config::Config;
use crate::net::Connector;
use crate::output::{print, printable};

const VARIABLES: [&str; 2] = ["SLUICE_PASSWORD", "MYSQL_PWD"];
const NEW_MONITOR: &str = "sluice";

/// Find a primary's replicas and write a configuration file.
///
/// The URL's account becomes the one that applications log in with. If it lacks the grants to
/// monitor the servers as well, this prints the SQL for an account that has them. The password
/// comes from the URL, else from SLUICE_PASSWORD or MYSQL_PWD, else from a prompt. It logs in to
/// the addresses that the primary gives for its replicas, and writes nothing to any server.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice init mysql://app@db1.example.com:3306")]
pub struct Init {
    /// mysql://USER[:PASSWORD]@HOST[:PORT], which may end in ?ssl-mode=MODE&ssl-ca=FILE.
    url: String,
    /// Replace the file if there is one.
    #[arg(long)]
    force: bool,
    /// Take this server as the primary even if it is read-only or replicates from another.
    #[arg(long)]
    primary: bool,
}

impl Init {
    pub fn run(self, path: &Path) -> Outcome {
        let target = Target::parse(&self.url)?;
        if !self.force && path.symlink_metadata().is_ok() {
            let path = path.display();
            return Err(format!("{path} exists; add --force to replace it, or use --config").into());
        }
        let connector = Connector::new(&target.tls)?;
        let user = Entry { name: target.user.clone(), password: password(&target)? };
        let explore = |entry: &Entry| {
            let explorer = Explorer { account: entry.account(), connector: connector.clone() };
            tasks::run(explorer.explore(&target.address, self.primary))
        };
        let mut topology = explore(&user)?.map_err(|error| error.advice(&user))?;
        let (mut monitor, mut sql) = (user.clone(), Vec::new());
        if !grants::missing(&topology.look, false).is_empty() {
            // The second run, after the account that the first one proposed has been created.
            let earlier = earlier_monitor(path, &target).filter(|own| own.name != user.name);
            match earlier.map(|entry| (explore(&entry), entry)) {
                Some((Ok(Ok(seen)), entry)) => {
                    (topology, monitor) = (seen, entry);
                    sql.extend(grant_for(&topology));
                }
                Some((Ok(Err(error)), entry)) if !error.is_denial() => {
                    return Err(error.advice(&entry).into());
                }
                _ if user.name == NEW_MONITOR => sql.extend(grant_for(&topology)),
                Some((_, entry)) if entry.is_generated() => {
                    sql = creation(&entry, &topology);
                    monitor = entry;
                }
                _ => {
                    monitor = Entry::generate(NEW_MONITOR)?;
                    sql = creation(&monitor, &topology);
                }
            }
        }
        let admin_token = generate_admin_token()?;
        let draft = Draft { target, topology, monitor, user, sql, admin_token };
        let text = draft.text();
        let config = Config::parse(&text, path)?;
        save(path, &text, self.force)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        print(&steps::describe(&draft, &config))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn password(target: &Target) -> Result<Password, Box<dyn Error>> {
    let from_environment = |name: &str| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty())?;
        Some(Password { value, origin: Some(toml::toml! { env = name }) })
    };
    let value = match (&target.password, VARIABLES.into_iter().find_map(from_environment)) {
        (Some(value), _) => value.clone(),
        (None, Some(password)) => return Ok(password),
        (None, None) if io::stdin().is_terminal() => {
            rpassword::prompt_password(format!("Password for {}: ", printable(&target.user)))?
        }
        (None, None) => String::new(),
    };
    Ok(Password { value, origin: None })
}

/// That of the file which is being replaced, if the file gives its password to this server too.
fn earlier_monitor(path: &Path, target: &Target) -> Option<Entry> {
    let config = Config::load(path).ok()?;
    let replicas = config.replicas.iter().map(|replica| &replica.address);
    replicas.chain([&config.primary]).find(|address| **address == target.address)?;
    let value = String::from_utf8(config.monitor.password.expose().into()).ok()?;
    let file: toml::Table = fs::read_to_string(path).ok()?.parse().ok()?;
    let origin = file.get("monitor")?.get("password")?.as_table().cloned();
    Some(Entry { name: config.monitor.name, password: Password { value, origin } })
}

fn grant_for(topology: &Topology) -> Option<String> {
    let missing = grants::missing(&topology.look, true);
    let is_needed = !grants::missing(&topology.look, false).is_empty();
    is_needed.then(|| grants::statement(&missing, &topology.look.login.account()))
}

/// The new account gets the host of the URL's, which is known to match this machine.
fn creation(monitor: &Entry, topology: &Topology) -> Vec<String> {
    let account = grants::account(&monitor.name, &topology.look.login.host);
    vec![
        format!("CREATE USER {account} IDENTIFIED BY '{}';", monitor.password.value),
        grants::statement(&grants::all(topology.look.mariadb), &account),
    ]
}

/// Only its owner can read the file, and one that is replaced goes whole or not at all.
fn save(path: &Path, text: &str, replace: bool) -> io::Result<()> {
    let mut new = PathBuf::from(path);
    if replace {
        new.as_mut_os_string().push(format!(".{}.new", std::process::id()));
    }
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&new)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.and_then(|()| fs::rename(&new, path)).inspect_err(|_| drop(fs::remove_file(&new)))
}
