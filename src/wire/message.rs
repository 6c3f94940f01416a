//! OK, EOF and error packets.

use super::packet::{self, Malformed, Reader};
use super::{Capabilities, Status};

/// The server error numbers that Sluice sends or acts on.
pub mod code {
    pub const SORT_ABORTED: u16 = 1028;
    pub const TOO_MANY_CONNECTIONS: u16 = 1040;
    pub const BAD_HANDSHAKE: u16 = 1043;
    pub const DATABASE_DENIED: u16 = 1044;
    pub const ACCESS_DENIED: u16 = 1045;
    pub const UNKNOWN_COMMAND: u16 = 1047;
    pub const UNKNOWN_DATABASE: u16 = 1049;
    pub const SHUTTING_DOWN: u16 = 1053;
    pub const SYNTAX: u16 = 1064;
    pub const UNKNOWN_THREAD: u16 = 1094;
    pub const NOT_OWNER_OF_THREAD: u16 = 1095;
    pub const UNKNOWN_ERROR: u16 = 1105;
    pub const PACKET_TOO_LARGE: u16 = 1153;
    pub const OUT_OF_ORDER: u16 = 1156;
    pub const READ_TIMEOUT: u16 = 1159;
    pub const TOO_MANY_USER_CONNECTIONS: u16 = 1203;
    pub const WRONG_ARGUMENTS: u16 = 1210;
    pub const USER_LIMIT_REACHED: u16 = 1226;
    pub const PRIVILEGE_NEEDED: u16 = 1227;
    pub const NOT_SUPPORTED: u16 = 1235;
    pub const UNKNOWN_STATEMENT: u16 = 1243;
    pub const OPTION_PREVENTS: u16 = 1290;
    pub const NO_SUCH_ROUTINE: u16 = 1305;
    pub const INTERRUPTED: u16 = 1317;
    pub const NO_OPEN_CURSOR: u16 = 1421;
    pub const TOO_MANY_STATEMENTS: u16 = 1461;
    pub const UNSAFE_FOR_BINLOG: u16 = 1592;
    pub const MUST_CHANGE_PASSWORD: u16 = 1820;
    pub const MALFORMED_PACKET: u16 = 1835;
    pub const CONNECTION_KILLED: u16 = 1927;
    pub const MARIADB_TIMEOUT: u16 = 1969;
    pub const MYSQL_TIMEOUT: u16 = 3024;
    pub const OFFLINE: u16 = 3032;
    pub const SECURE_TRANSPORT_REQUIRED: u16 = 3159;
    pub const SESSION_KILLED: u16 = 3169;
    pub const IDLE_TIMEOUT: u16 = 4031;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("error {code}: {}", String::from_utf8_lossy(message))]
pub struct ServerError {
    pub code: u16,
    pub state: [u8; 5],
    /// In the session's result character set.
    pub message: Vec<u8>,
}

impl ServerError {
    /// An error with the SQLSTATE that a server gives this number.
    pub fn new(code: u16, message: impl Into<Vec<u8>>) -> Self {
        let state = match code {
            code::TOO_MANY_CONNECTIONS => b"08004",
            code::BAD_HANDSHAKE
            | code::UNKNOWN_COMMAND
            | code::SHUTTING_DOWN
            | code::PACKET_TOO_LARGE
            | code::OUT_OF_ORDER
            | code::READ_TIMEOUT => b"08S01",
            code::ACCESS_DENIED => b"28000",
            code::NOT_SUPPORTED | code::TOO_MANY_STATEMENTS => b"42000",
            code::INTERRUPTED | code::CONNECTION_KILLED => b"70100",
            _ => b"HY000",
        };
        Self { code, state: *state, message: message.into() }
    }

    /// Whether the server serves nobody just now, whoever asks.
    pub fn is_outage(&self) -> bool {
        matches!(self.code, code::SHUTTING_DOWN | code::OFFLINE)
    }

    /// Whether the server or the account has no room for another connection.
    pub fn is_connection_limit(&self) -> bool {
        use code::{TOO_MANY_CONNECTIONS, TOO_MANY_USER_CONNECTIONS, USER_LIMIT_REACHED};
        matches!(self.code, TOO_MANY_CONNECTIONS | TOO_MANY_USER_CONNECTIONS | USER_LIMIT_REACHED)
    }

    pub fn interrupted() -> Self {
        Self::new(code::INTERRUPTED, "Query execution was interrupted")
    }

    /// The same number refuses a file outside `secure_file_priv`. No language translates the option.
    pub fn is_read_only(&self) -> bool {
        let names = |option: &[u8]| memchr::memmem::find(&self.message, option).is_some();
        self.code == code::OPTION_PREVENTS && (names(b"read-only") || names(b"read_only"))
    }

    pub fn parse(payload: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        if reader.u8()? != 0xff {
            return Err(Malformed);
        }
        let code = reader.u16()?;
        // An error in place of the greeting has no SQLSTATE.
        Ok(match reader.0.strip_prefix(b"#").and_then(<[u8]>::split_first_chunk) {
            Some((state, message)) => Self { code, state: *state, message: message.to_vec() },
            None => Self::new(code, reader.0),
        })
    }

    /// For sending in place of the greeting, before clients expect an SQLSTATE.
    pub fn greeting_payload(&self) -> Vec<u8> {
        [&[0xff][..], &self.code.to_le_bytes(), &self.message].concat()
    }

    pub fn payload(&self) -> Vec<u8> {
        [&[0xff][..], &self.code.to_le_bytes(), b"#", &self.state, &self.message].concat()
    }
}

impl From<Malformed> for ServerError {
    fn from(_: Malformed) -> Self {
        Self::new(code::MALFORMED_PACKET, "Malformed communication packet.")
    }
}

/// An OK packet for a command that affected no rows.
pub fn ok(status: Status) -> [u8; 7] {
    let [low, high] = status.bits().to_le_bytes();
    [0, 0, 0, low, high, 0, 0]
}

/// What follows the last row, in the client's style.
pub fn end_of_rows(capabilities: Capabilities, status: Status) -> Vec<u8> {
    let [low, high] = status.bits().to_le_bytes();
    if capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF) {
        vec![0xfe, 0, 0, low, high, 0, 0]
    } else {
        vec![0xfe, 0, 0, low, high]
    }
}

/// Replaces the status in each classic EOF of a reply that has no rows.
pub fn set_status_of_eofs(mut reply: &mut [u8], status: Status) {
    while let Some((length, _)) = packet::header(reply)
        && let Some(packet) = reply.split_off_mut(..packet::HEADER + length)
    {
        if let [0xfe, _, _, low, high] = &mut packet[packet::HEADER..] {
            [*low, *high] = status.bits().to_le_bytes();
        }
    }
}
