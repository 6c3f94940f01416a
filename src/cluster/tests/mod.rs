mod divergence;
mod doubt;
mod grants;
mod history;
mod horizon;
mod position;
mod setup;
mod status;
mod succession;

use super::history::History;
use super::observation::Identity;
use super::position::{FilePosition, Gtids, Position};
use super::replication::{Channel, Receiver, Source};

fn position(file: &str, offset: u64, gtids: Gtids) -> Position {
    Position { file: Some(FilePosition::parse(file, &offset.to_string()).unwrap()), gtids }
}

fn set(text: &str) -> Gtids {
    Gtids::parse_set(text).unwrap()
}

fn parse_mysql_history(executed: &str) -> Option<History> {
    History::from_globals(false, |name| match name {
        "gtid_mode" => "ON",
        "gtid_executed" => executed,
        _ => "",
    })
}

fn parse_mariadb_history(logged: &str, applied: &str, logs_applied: bool) -> Option<History> {
    History::from_globals(true, |name| match name {
        "gtid_binlog_state" => logged,
        "gtid_slave_pos" => applied,
        _ if logs_applied => "ON",
        _ => "OFF",
    })
}

/// Server `n` has the server id `n + 1`, which is also its GTIDs' origin, and the address `dbn`.
fn build_identity(server_index: usize) -> Identity {
    let source = Source { server_id: (server_index + 1).to_string(), uuid: String::new() };
    Identity { source, hostname: format!("host{server_index}"), port: "3306".into() }
}

fn build_channel(source_index: usize, receiver: Receiver) -> Channel {
    Channel {
        source: build_identity(source_index).source,
        host: format!("db{source_index}"),
        port: "3306".into(),
        receiver,
        is_applying: receiver != Receiver::Stopped,
        received: None,
        applied: None,
    }
}

fn domains(text: &str) -> Gtids {
    Gtids::parse_domains(text).unwrap()
}
