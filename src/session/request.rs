//! A client's command that a server must answer, and how it is sent to one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::PRIMARY;
use crate::net::LinkError;
use crate::pool::{Connection, Settings, StatementKey};
use crate::route::Moment;
use crate::sql::RowKeys;
use crate::wire::{Capabilities, Expect, Malformed, Outcome, Parameter, Status, command, packet};

/// Under the smallest `max_allowed_packet` that servers are given in practice.
const LONG_DATA_PART: usize = 512 << 10;

pub struct Request {
    pub payload: Vec<u8>,
    /// The sequence number that the reply starts with.
    pub next: u8,
    pub body: Body,
    pub keep: Keep,
    /// The rows that it is confined to, once they have been needed.
    pub rows: Option<Box<RowKeys>>,
    /// How many the reply had.
    pub found: Option<u64>,
    /// The index of the server to which it was last sent.
    server: Cell<usize>,
}

/// Whether a copy of the reply is wanted, and then what became of that.
#[derive(Default)]
pub enum Keep {
    #[default]
    No,
    /// `counts` says that a miss is one row that holds 0.
    IfMiss { counts: bool },
    /// The primary's response, which is valid as of `as_of`.
    Miss { reply: Box<[u8]>, as_of: Moment },
    /// A replica's response is never copied, since the replica may lack rows that the primary has.
    ReplicaMiss,
    /// It came in parts, with warnings, or with tracked state that may differ each time.
    Unrepeatable,
}

pub enum Body {
    /// `COM_QUERY`, whose SQL starts at this offset.
    Text(usize),
    Execute(Execution),
    /// A command without SQL.
    Other(Expect),
}

pub struct Execution {
    /// The client's id for the statement.
    pub id: u32,
    pub key: Arc<StatementKey>,
    pub types: Vec<[u8; 2]>,
    /// What `COM_STMT_SEND_LONG_DATA` has brought, by parameter.
    pub long_data: BTreeMap<u16, Vec<u8>>,
    pub wants_cursor: bool,
}

impl Request {
    pub fn new(payload: Vec<u8>, next: u8, body: Body) -> Self {
        Self {
            payload,
            next,
            body,
            keep: Keep::No,
            rows: None,
            found: None,
            server: Cell::new(PRIMARY),
        }
    }

    /// Notes the reply, and copies it or its last part if that is wanted.
    pub fn offer(&mut self, reply: &[u8], is_whole: bool, outcome: &Outcome, as_of: Moment) {
        self.found = outcome.rows;
        let (&Keep::IfMiss { counts }, Some(status), None) =
            (&self.keep, outcome.status, outcome.error)
        else {
            return;
        };
        let is_zero = |row: &[u8]| match self.body {
            Body::Text(_) => row == b"\x010",
            _ => row.iter().all(|&byte| byte == 0),
        };
        let last_row =
            || packet::payloads(reply).nth(packet::payloads(reply).count().checked_sub(2)?);
        let is_miss = outcome.rows == Some(0)
            || counts && outcome.rows == Some(1) && is_whole && last_row().is_some_and(is_zero);
        if outcome.warnings > 0
            || status.contains(Status::SERVER_SESSION_STATE_CHANGED)
            || is_miss && !is_whole
        {
            self.keep = Keep::Unrepeatable;
        } else if is_miss && !status.contains(Status::SERVER_QUERY_WAS_SLOW) {
            self.keep = match self.server.get() {
                PRIMARY => Keep::Miss { reply: reply.into(), as_of },
                _ => Keep::ReplicaMiss,
            };
        }
    }

    /// Bytes that are equal only for the same statement with the same parameters.
    pub fn exact(&self) -> Vec<u8> {
        let Some(Execution { key, .. }) = self.execution() else { return self.payload.clone() };
        [&self.payload[..1], &key.sql.len().to_le_bytes(), &key.sql, &self.payload[5..]].concat()
    }

    /// The SQL, and the settings under which to read it if they are not the session's.
    pub fn sql(&self) -> Option<(&[u8], Option<&Settings>)> {
        match &self.body {
            Body::Text(start) => Some((&self.payload[*start..], None)),
            Body::Execute(execution) => Some((&execution.key.sql, Some(&execution.key.settings))),
            Body::Other(_) => None,
        }
    }

    /// Replaces the SQL with what `rewrite` makes of it.
    pub fn rewrite(&mut self, rewrite: impl FnOnce(&[u8]) -> Vec<u8>) {
        match &mut self.body {
            Body::Text(start) => {
                let sql = rewrite(&self.payload[*start..]);
                self.payload.splice(*start.., sql);
            }
            Body::Execute(Execution { key, .. }) => {
                *key = StatementKey::new(&rewrite(&key.sql), key.settings.clone());
            }
            Body::Other(_) => {}
        }
    }

    /// What identifies it in the memo, where a prepared statement's id would mean nothing.
    pub fn as_repeated(&self, settings: &Settings) -> Option<Vec<u8>> {
        let Some(Execution { key, wants_cursor, .. }) = self.execution() else {
            return Some(self.payload.clone());
        };
        (key.parses_alike(settings) && !wants_cursor)
            .then(|| [&self.payload[..1], &key.sql].concat())
    }

    /// Whether a parameter, counted from the last, is the integer 0.
    pub fn is_zero(&self, from_last: usize, capabilities: Capabilities) -> bool {
        let parameters = self.parameters(capabilities).unwrap_or_default();
        parameters.iter().nth_back(from_last).and_then(Parameter::integer) == Some(0)
    }

    /// `None` if they are not all in the command.
    pub fn parameters(&self, capabilities: Capabilities) -> Option<Vec<Parameter<'_>>> {
        let Some(execution) = self.execution() else { return Some(Vec::new()) };
        let count =
            execution.types.len().try_into().ok().filter(|_| execution.long_data.is_empty())?;
        command::parameters(&self.payload, count, capabilities).ok()
    }

    pub fn execution(&self) -> Option<&Execution> {
        if let Body::Execute(execution) = &self.body { Some(execution) } else { None }
    }

    pub fn expect(&self) -> Expect {
        match &self.body {
            Body::Execute(execution) if execution.wants_cursor => Expect::Cursor,
            Body::Text(_) | Body::Execute(_) => Expect::Results,
            Body::Other(expect) => *expect,
        }
    }

    /// Whether it can be sent as it is. A prepared statement gets this connection's id.
    pub fn is_ready_on(&mut self, connection: &mut Connection, settings: &Settings) -> bool {
        if let Body::Execute(execution) = &self.body {
            let Some(id) = connection.prepared(&execution.key, &execution.types) else {
                return false;
            };
            command::set_statement_id(&mut self.payload, id);
        }
        connection.settings == *settings
    }

    /// Gives the connection the session's settings, and the statement if it is a prepared one.
    /// Nothing of the request runs.
    pub async fn make_ready(
        &mut self,
        connection: &mut Connection,
        settings: &Settings,
    ) -> Result<(), LinkError> {
        if let Body::Execute(Execution { key, types, .. }) = &self.body {
            if connection.prepared(key, types).is_none() {
                prepare_again(connection, key, settings).await?;
            }
            let id = connection.prepared(key, types).ok_or(Malformed)?;
            command::set_statement_id(&mut self.payload, id);
        }
        connection.adopt_settings(settings).await
    }

    pub fn queue_on(&self, connection: &mut Connection) {
        self.server.set(connection.server);
        for (parameter, data) in self.execution().iter().flat_map(|own| &own.long_data) {
            let head =
                [&[command::STMT_SEND_LONG_DATA], &self.payload[1..5], &parameter.to_le_bytes()]
                    .concat();
            for part in data.chunks(LONG_DATA_PART).chain(data.is_empty().then_some(&[][..])) {
                connection.link.queue(&[&head, part].concat());
            }
        }
        connection.link.queue(&self.payload);
    }
}

/// Prepares a statement with the schema and variables that the client did.
async fn prepare_again(
    connection: &mut Connection,
    key: &Arc<StatementKey>,
    current: &Settings,
) -> Result<(), LinkError> {
    if key.parses_alike(current) {
        connection.adopt_settings(current).await?;
    } else {
        // The others stay, since assigning autocommit, for one, could commit.
        let variables = Arc::new(current.variables.parsing_like(&key.settings.variables));
        connection
            .adopt_settings(&Settings { schema: key.settings.schema.clone(), variables })
            .await?;
    }
    connection.prepare(key).await?.succeeded().map(drop)
}
