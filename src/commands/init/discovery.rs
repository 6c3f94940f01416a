//! Finds the primary behind a URL, and the servers that replicate from it.

use std::collections::{BTreeMap, BTreeSet};

use super::candidates;
use super::draft::Entry;
use crate::cluster::{Probe, replication};
use crate::commands::look::{Look, Registered, registered_replicas};
use crate::commands::tasks;
use crate::config::{Account, MAX_REPLICAS};
use crate::net::{Connector, LinkError};
use crate::output::count;
use crate::wire::code;

const MOST_HOPS: usize = 8;
/// Addresses in one round.
const MOST_TRIED: usize = 4 * MAX_REPLICAS;
const READERS: &str =
    "SELECT host FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";

pub struct Topology {
    pub primary: String,
    pub look: Look,
    /// The addresses of those that the monitor would use.
    pub replicas: Vec<String>,
    /// Each replica that it would not, with the reason.
    pub left_out: Vec<(String, String)>,
    /// What could not be seen or found.
    pub gap: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot log in to {0}: {1}")]
    Link(String, LinkError),
    #[error("{0}; give the primary's address, or add --primary if this is the primary")]
    NoPrimary(String),
}

impl Failure {
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Link(_, LinkError::Server(error)) if error.code == code::ACCESS_DENIED)
    }

    pub fn advice(&self, entry: &Entry) -> String {
        if self.is_denial() && entry.password.value.is_empty() {
            return format!("{self}; put the password in SLUICE_PASSWORD, or in the URL");
        }
        self.to_string()
    }
}

#[derive(Clone)]
pub struct Explorer {
    pub account: Account,
    pub connector: Connector,
}

/// What each address that was tried turned out to be.
type Tried = BTreeMap<String, Result<Look, LinkError>>;

impl Explorer {
    pub async fn explore(self, address: &str, is_primary: bool) -> Result<Topology, Failure> {
        let failed = |address: &str, error| Failure::Link(address.into(), error);
        let (mut look, mut probe) = self.look(address).await.map_err(|own| failed(address, own))?;
        let (mut primary, mut tried) = (address.to_owned(), Tried::new());
        while !is_primary && look.upstream().is_some() {
            let (next, source, next_probe) = self.source_of(&primary, &look, &tried).await?;
            tried.insert(primary, Ok(look));
            (primary, look, probe) = (next, source, next_probe);
        }
        if !is_primary && !look.is_writable {
            return Err(Failure::NoPrimary(format!("{primary} is read-only, like a replica")));
        }
        let listed = list(&mut probe).await.map_err(|error| failed(&primary, error))?;
        Ok(self.find_replicas(primary, look, listed, tried).await)
    }

    async fn look(&self, address: &str) -> Result<(Look, Probe), LinkError> {
        Look::take(address, &self.account, &self.connector).await
    }

    async fn source_of(
        &self,
        address: &str,
        look: &Look,
        passed: &Tried,
    ) -> Result<(String, Look, Probe), Failure> {
        let (host, port) = look.upstream().unwrap_or_default();
        let stop = |why: &str| {
            Failure::NoPrimary(format!("{address} replicates from {host}:{port}, {why}"))
        };
        let wanted = look.status.as_ref().and_then(replication::connected_source);
        let wanted = wanted.ok_or_else(|| stop("but is not connected to that one source"))?;
        let next =
            candidates::address(address, host, port).ok_or_else(|| stop("which is no address"))?;
        let (source, probe) =
            (self.look(&next).await).map_err(|error| stop(&format!("which gives: {error}")))?;
        if source.as_source() != wanted {
            return Err(stop("which from here is another server"));
        }
        if passed.len() >= MOST_HOPS
            || passed.values().flatten().any(|own| own.is_same_server(&source))
        {
            return Err(stop("and the sources form a ring or a long chain"));
        }
        Ok((next, source, probe))
    }

    async fn try_all(&self, addresses: BTreeSet<String>, primary: &str, tried: &mut Tried) {
        let new = addresses.into_iter().filter(|own| own != primary && !tried.contains_key(own));
        let try_one = |address: String| {
            let explorer = self.clone();
            async move { (address.clone(), explorer.look(&address).await.map(|(look, _)| look)) }
        };
        let results = tasks::all(new.take(MOST_TRIED).map(try_one)).await;
        tried.extend(results);
    }

    async fn find_replicas(
        &self,
        primary: String,
        look: Look,
        (registered, readers): (Option<Vec<Registered>>, Vec<String>),
        mut tried: Tried,
    ) -> Topology {
        let reported = candidates::reported(&primary, registered.as_deref().unwrap_or_default());
        self.try_all(reported.clone(), &primary, &mut tried).await;
        let ports = match &registered {
            Some(all) => unfound(all, &tried).map(|own| own.port.clone()).collect(),
            None => vec![look.global("port").to_owned()],
        };
        let ports: Vec<_> = ports.iter().map(String::as_str).collect();
        let paired = candidates::paired(&primary, &readers.iter().cloned().collect(), &ports);
        self.try_all(paired, &primary, &mut tried).await;
        let mut topology =
            Topology { primary, look, replicas: vec![], left_out: vec![], gap: None };
        topology.sort_out(&tried, registered.as_deref(), &readers);
        topology
    }
}

/// The replicas that have registered, if they can be seen, and the host of each binary log reader.
async fn list(probe: &mut Probe) -> Result<(Option<Vec<Registered>>, Vec<String>), LinkError> {
    let rows = probe.rows(READERS).await?;
    let hosts = (0..rows.rows.len()).filter_map(|row| rows.text(row, 0));
    let hosts = hosts.map(|host| candidates::client_host(host).to_owned()).collect();
    Ok((registered_replicas(probe).await?, hosts))
}

fn unfound<'a>(all: &'a [Registered], tried: &'a Tried) -> impl Iterator<Item = &'a Registered> {
    all.iter().filter(|own| tried.values().flatten().all(|look| look.global("server_id") != own.id))
}

impl Topology {
    pub fn sort_out(
        &mut self,
        tried: &Tried,
        registered: Option<&[Registered]>,
        readers: &[String],
    ) {
        let mut known = vec![&self.look];
        for (address, look) in tried {
            let Ok(look) = look else { continue };
            if known.iter().any(|other| other.is_same_server(look)) {
                continue;
            }
            known.push(look);
            let why = match look.applied(&self.look) {
                Some(Ok(_)) if self.replicas.len() < MAX_REPLICAS => {
                    self.replicas.push(address.clone());
                    continue;
                }
                Some(Ok(_)) => format!("there can be at most {MAX_REPLICAS} replicas"),
                Some(Err(unfit)) => unfit.to_string(),
                None => "this account may not see what it replicates from".into(),
            };
            self.left_out.push((address.clone(), why));
        }
        let mut nameless = 0;
        for replica in unfound(registered.unwrap_or_default(), tried) {
            let address = candidates::address(&self.primary, &replica.host, &replica.port);
            match address.and_then(|address| tried.get_key_value(&address)) {
                Some((address, Err(error))) => {
                    self.left_out.push((address.clone(), format!("cannot log in to it: {error}")));
                }
                _ => nameless += 1,
            }
        }
        let hosts = || crate::output::list(BTreeSet::from_iter(readers), "and");
        self.gap = match registered {
            Some(_) if nameless == 0 => None,
            Some(_) => Some(format!(
                "The primary has {} more, at no address that this account can log in to.",
                count(nameless, "replica")
            )),
            None if !self.look.login.lacks(&["PROCESS"]).is_empty() => {
                Some("This account may not list the primary's replicas.".into())
            }
            None if readers.len() < known.len() => None,
            None => Some(format!(
                "The primary's binary log is read from {}, but this account may not list the \
                 replicas' ports, which takes {}.",
                hosts(),
                if self.look.mariadb { "REPLICATION MASTER ADMIN" } else { "REPLICATION SLAVE" }
            )),
        };
    }
}
