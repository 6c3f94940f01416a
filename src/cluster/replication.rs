//! Reads the primary's and the replicas' status rows, under any server's column names.

use super::Facts;
use super::divergence::Divergence;
use super::position::{FilePosition, Gtids, Position};
use super::succession::Upstream;
use crate::net::LinkError;
use crate::wire::Rows;

/// Why a replica's position says nothing about its data.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("it does not replicate from anything")]
    NotReplicating,
    #[error("it replicates from more than one source")]
    SeveralSources,
    #[error("it does not replicate directly from the primary")]
    OtherSource,
    #[error("it filters what it applies ({0})")]
    Filtered(String),
    #[error("its SQL thread is stopped")]
    NotApplying,
    #[error("its IO thread is not connected to the primary")]
    NotReceiving,
    #[error("its position is beyond the primary's, whose binary log may have been reset")]
    Ahead,
    #[error(transparent)]
    Diverged(Divergence),
    #[error("its lag is unknown, because the primary {0}")]
    UnknownLag(&'static str),
    #[error("it cannot be monitored: {0}")]
    Unreachable(String),
    #[error("it cannot be monitored: {0}")]
    Refusing(String),
}

impl Unfit {
    pub fn of_outage(error: &LinkError) -> Self {
        match error {
            LinkError::Io(_) => Self::Unreachable(error.to_string()),
            _ => Self::Refusing(error.to_string()),
        }
    }

    /// Whether both are the same outage, whose errors change from a reset to a refusal and so on.
    pub fn is_like(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Unreachable(_), Self::Unreachable(_)))
    }
}

/// How a replica names the server that it follows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Source {
    pub server_id: String,
    /// Empty on MariaDB.
    pub uuid: String,
}

impl Source {
    pub fn of(facts: &Facts) -> Self {
        Self::from_globals(|name| facts.global(name))
    }

    pub fn from_globals<'a>(global: impl Fn(&str) -> &'a str) -> Self {
        Self { server_id: global("server_id").into(), uuid: global("server_uuid").into() }
    }

    /// How GTIDs name the server.
    pub fn get_origin(&self) -> &str {
        if self.uuid.is_empty() { &self.server_id } else { &self.uuid }
    }

    /// A channel has no server id until it connects, but MySQL keeps the UUID over a restart.
    pub fn is_same(&self, other: &Self) -> bool {
        self.get_origin() == other.get_origin() && !matches!(self.get_origin(), "" | "0")
    }
}

/// The state of a channel's IO thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    Connected,
    Connecting,
    Stopped,
}

/// One row of `SHOW REPLICA STATUS`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Channel {
    pub source: Source,
    pub host: String,
    pub port: String,
    pub receiver: Receiver,
    pub is_applying: bool,
    /// Positions in the source's binary log.
    pub received: Option<FilePosition>,
    pub applied: Option<FilePosition>,
}

impl Channel {
    pub fn parse_all(status: &Rows) -> Vec<Self> {
        (0..status.rows.len()).map(|row| Self::parse(status, row)).collect()
    }

    fn parse(status: &Rows, row: usize) -> Self {
        let field = |names: &[&str]| {
            let column = status.names.iter().position(|name| names.contains(&name.as_str()));
            column.and_then(|column| status.text(row, column)).unwrap_or_default()
        };
        Self {
            source: Source { server_id: field(SOURCE_ID).into(), uuid: field(SOURCE_UUID).into() },
            host: field(&["Source_Host", "Master_Host"]).into(),
            port: field(&["Source_Port", "Master_Port"]).into(),
            receiver: match field(IO_THREAD) {
                "Yes" => Receiver::Connected,
                "No" => Receiver::Stopped,
                _ => Receiver::Connecting,
            },
            is_applying: field(SQL_THREAD) == "Yes",
            received: FilePosition::parse(
                field(&["Source_Log_File", "Master_Log_File"]),
                field(&["Read_Source_Log_Pos", "Read_Master_Log_Pos"]),
            ),
            applied: FilePosition::parse(field(APPLIED_FILE), field(APPLIED_OFFSET)),
        }
    }

    pub fn is_running(&self) -> bool {
        self.receiver == Receiver::Connected && self.is_applying
    }

    pub fn is_stopped(&self) -> bool {
        self.receiver == Receiver::Stopped && !self.is_applying
    }

    pub fn has_same_source(&self, other: &Self) -> bool {
        (&self.source, &self.host, &self.port) == (&other.source, &other.host, &other.port)
    }
}

const IO_THREAD: &[&str] = &["Replica_IO_Running", "Slave_IO_Running"];
const SQL_THREAD: &[&str] = &["Replica_SQL_Running", "Slave_SQL_Running"];
const SOURCE_ID: &[&str] = &["Source_Server_Id", "Master_Server_Id"];
const SOURCE_UUID: &[&str] = &["Source_UUID", "Master_UUID"];
const APPLIED_FILE: &[&str] = &["Relay_Source_Log_File", "Relay_Master_Log_File"];
const APPLIED_OFFSET: &[&str] = &["Exec_Source_Log_Pos", "Exec_Master_Log_Pos"];

#[derive(Debug, PartialEq, Eq)]
pub struct Applied {
    pub position: Position,
    pub receiving: bool,
}

/// From `SHOW BINARY LOG STATUS`. The error completes "the primary ..".
pub fn log_end(status: &Rows) -> Result<FilePosition, &'static str> {
    let field = |name| status.field(&[name]).unwrap_or_default();
    if !field("Binlog_Do_DB").is_empty() || !field("Binlog_Ignore_DB").is_empty() {
        return Err("filters its binary log; remove binlog_do_db and binlog_ignore_db");
    }
    FilePosition::parse(field("File"), field("Position"))
        .ok_or("keeps no binary log; turn log_bin on")
}

/// `gtids` are those that every transaction is sure to be among.
pub fn primary_position(status: &Rows, gtids: Gtids) -> Result<Position, Unfit> {
    Ok(Position { file: Some(log_end(status).map_err(Unfit::UnknownLag)?), gtids })
}

/// From `SHOW REPLICA STATUS`, like the rest.
pub fn applied(status: &Rows, primary: &Source) -> Result<Applied, Unfit> {
    check_wholeness(status)?;
    if status.field(SQL_THREAD) != Some("Yes") {
        return Err(Unfit::NotApplying);
    }
    let receiving = status.field(IO_THREAD) == Some("Yes");
    // A replica that has not connected yet does not know who its source is.
    let otherwise = if receiving { Unfit::OtherSource } else { Unfit::NotReceiving };
    Ok(Applied { position: position(status, primary).ok_or(otherwise)?, receiving })
}

/// MariaDB has one more filter, which is among the global variables and not in the status.
pub fn check_skipping<'a>(global: impl Fn(&str) -> &'a str) -> Result<(), Unfit> {
    const NAME: &str = "replicate_events_marked_for_skip";
    match global(NAME) {
        "" | "REPLICATE" => Ok(()),
        _ => Err(Unfit::Filtered(NAME.into())),
    }
}

/// How far it has applied all of the primary's log, whether or not its threads are running.
pub fn position(status: &Rows, primary: &Source) -> Option<Position> {
    if check_wholeness(status).is_err() || source(status) != *primary {
        return None;
    }
    let field = |names: &[&str]| status.field(names).unwrap_or_default();
    let file = FilePosition::parse(field(APPLIED_FILE), field(APPLIED_OFFSET));
    let gtids = match status.field(&["Using_Gtid"]) {
        None => status.field(&["Executed_Gtid_Set"]).and_then(Gtids::parse_set),
        Some("No") => None,
        Some(_) => status.field(&["Gtid_Slave_Pos"]).and_then(Gtids::parse_domains),
    };
    Some(Position { file, gtids: gtids.unwrap_or_default() })
}

pub fn upstream(status: &Rows) -> Upstream {
    let is_stopped = |thread| status.field(thread) == Some("No");
    match status.rows.len() {
        0 => Upstream::Nothing,
        1 if is_stopped(IO_THREAD) && is_stopped(SQL_THREAD) => Upstream::Stopped,
        _ => Upstream::Running,
    }
}

/// The one server that it is receiving from.
pub fn connected_source(status: &Rows) -> Option<Source> {
    (status.rows.len() == 1 && status.field(IO_THREAD) == Some("Yes")).then(|| source(status))
}

fn source(status: &Rows) -> Source {
    let field = |names: &[&str]| status.field(names).unwrap_or_default().to_owned();
    Source { server_id: field(SOURCE_ID), uuid: field(SOURCE_UUID) }
}

/// That it applies everything from one source.
fn check_wholeness(status: &Rows) -> Result<(), Unfit> {
    let is_filter = |&(column, name): &(usize, &String)| {
        name.starts_with("Replicate_") && status.text(0, column) != Some("")
    };
    match (status.rows.len(), status.names.iter().enumerate().find(is_filter)) {
        (0, _) => Err(Unfit::NotReplicating),
        (1, None) => Ok(()),
        (1, Some((_, name))) => Err(Unfit::Filtered(name.clone())),
        _ => Err(Unfit::SeveralSources),
    }
}
