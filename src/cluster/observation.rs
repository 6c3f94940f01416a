//! One poll of a server's role: whether it is writable, what it replicates from, and what it has.

use super::history::History;
use super::position::FilePosition;
use super::replication::{Channel, Receiver, Source};
use crate::route::Moment;

/// The names by which other servers can refer to a server.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Identity {
    pub source: Source,
    pub hostname: String,
    pub port: String,
}

impl Identity {
    pub fn from_globals<'a>(global: impl Fn(&str) -> &'a str) -> Self {
        let (hostname, port) = (global("hostname").into(), global("port").into());
        Self { source: Source::from_globals(global), hostname, port }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// Before the first query.
    pub started: Moment,
    /// After the last response.
    pub finished: Moment,
    pub identity: Identity,
    pub is_writable: bool,
    pub channels: Vec<Channel>,
    /// Read before `channels`. `None` without GTIDs.
    pub history: Option<History>,
    /// The end of the server's binary log, read before `channels`, if it was needed.
    pub binlog_end: Option<FilePosition>,
    /// `log_replica_updates` is off.
    pub logs_only_local_writes: bool,
}

impl Observation {
    pub fn get_origin(&self) -> &str {
        self.identity.source.get_origin()
    }

    /// Whether the binary log has grown since `earlier`. A rotation alone does not count.
    pub fn has_logged_since(&self, earlier: &Self) -> bool {
        (self.binlog_end.as_ref().zip(earlier.binlog_end.as_ref()))
            .is_some_and(|(end, before)| end.name == before.name && end.offset > before.offset)
    }
}

impl Channel {
    /// Whether the channel's source is the server that the config has at `address`. `identity` is
    /// `None` if that server has never answered.
    pub fn has_source(&self, address: &str, identity: Option<&Identity>) -> bool {
        let matches_id = identity.is_some_and(|identity| self.source.is_same(&identity.source));
        if matches_id || self.receiver == Receiver::Connected && identity.is_some() {
            return matches_id;
        }
        // A channel that has not connected since the server started may know only the address.
        let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
        let hosts = [Some(host), identity.map(|identity| &*identity.hostname)];
        let ports = [Some(port), identity.map(|identity| &*identity.port)];
        hosts.into_iter().flatten().any(|host| is_same_host(host, &self.host))
            && ports.contains(&Some(&self.port))
    }
}

fn is_same_host(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|host| match host.trim_matches(['[', ']']) {
        "localhost" | "::1" => "127.0.0.1",
        host => host.trim_end_matches('.'),
    });
    first.eq_ignore_ascii_case(second)
}
