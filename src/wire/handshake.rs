//! The packets that open a connection, for both of its sides.

use super::Capabilities;
use super::packet::{Malformed, Reader, put_counted, put_terminated};

const PROTOCOL_VERSION: u8 = 10;
const LARGEST_PACKET: u32 = 1 << 30;

/// Capabilities that change what a server does or sends. Both legs must agree on them.
pub const RELAYED: Capabilities = Capabilities::CLIENT_FOUND_ROWS
    .union(Capabilities::CLIENT_NO_SCHEMA)
    .union(Capabilities::CLIENT_LOCAL_FILES)
    .union(Capabilities::CLIENT_IGNORE_SPACE)
    .union(Capabilities::CLIENT_INTERACTIVE)
    .union(Capabilities::CLIENT_MULTI_STATEMENTS)
    .union(Capabilities::CLIENT_MULTI_RESULTS)
    .union(Capabilities::CLIENT_PS_MULTI_RESULTS)
    .union(Capabilities::CLIENT_CAN_HANDLE_EXPIRED_PASSWORDS)
    .union(Capabilities::CLIENT_SESSION_TRACK)
    .union(Capabilities::CLIENT_DEPRECATE_EOF)
    .union(Capabilities::CLIENT_QUERY_ATTRIBUTES);

/// Capabilities that Sluice uses on every server connection that offers them.
pub const BASIC: Capabilities = Capabilities::CLIENT_LONG_PASSWORD
    .union(Capabilities::CLIENT_LONG_FLAG)
    .union(Capabilities::CLIENT_PROTOCOL_41)
    .union(Capabilities::CLIENT_TRANSACTIONS)
    .union(Capabilities::CLIENT_SECURE_CONNECTION)
    .union(Capabilities::CLIENT_PLUGIN_AUTH)
    .union(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA);

/// MariaDB's own capabilities that Sluice relays: progress reports, bulk execution, and names for
/// types such as JSON. Skipping metadata is left out, as it depends on what one connection has sent.
pub const RELAYED_MARIADB: u32 = 1 | 1 << 2 | 1 << 3;

/// MariaDB's capabilities lie in what is filler to a peer that sets the lowest bit.
fn mariadb_capabilities(sent: Capabilities, filler: u32) -> u32 {
    if sent.contains(Capabilities::CLIENT_LONG_PASSWORD) { 0 } else { filler }
}

/// What to offer clients, given what the primary offers.
pub fn offered(primary: Capabilities) -> Capabilities {
    let own = Capabilities::CLIENT_SSL
        | Capabilities::CLIENT_CONNECT_WITH_DB
        | Capabilities::CLIENT_CONNECT_ATTRS;
    primary & (RELAYED | BASIC) | own
}

pub type Nonce = [u8; 20];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Greeting {
    pub version: String,
    pub connection_id: u32,
    pub nonce: Nonce,
    pub capabilities: Capabilities,
    pub mariadb_capabilities: u32,
    pub collation: u8,
    pub status: u16,
    pub plugin: Vec<u8>,
}

impl Greeting {
    pub fn offers_tls(&self) -> bool {
        self.capabilities.contains(Capabilities::CLIENT_SSL)
    }

    pub fn parse(payload: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        if reader.u8()? != PROTOCOL_VERSION {
            return Err(Malformed);
        }
        let version = String::from_utf8_lossy(reader.terminated()).into_owned();
        let connection_id = reader.u32()?;
        let mut nonce = Nonce::default();
        nonce[..8].copy_from_slice(reader.take(8)?);
        reader.u8()?;
        let (low, collation, status, high) =
            (reader.u16()?, reader.u8()?, reader.u16()?, reader.u16()?);
        let nonce_length = usize::from(reader.u8()?);
        reader.take(6)?;
        let filler = reader.u32()?;
        nonce[8..].copy_from_slice(&reader.take(nonce_length.max(21) - 8)?[..12]);
        let capabilities = Capabilities::from_bits_retain(u32::from(high) << 16 | u32::from(low));
        let plugin = reader.terminated().to_vec();
        Ok(Self {
            version,
            connection_id,
            nonce,
            capabilities,
            mariadb_capabilities: mariadb_capabilities(capabilities, filler),
            collation,
            status,
            plugin,
        })
    }

    pub fn payload(&self) -> Vec<u8> {
        let capabilities = self.capabilities.bits().to_le_bytes();
        let mut out = vec![PROTOCOL_VERSION];
        put_terminated(&mut out, self.version.as_bytes());
        out.extend(self.connection_id.to_le_bytes());
        put_terminated(&mut out, &self.nonce[..8]);
        out.extend(&capabilities[..2]);
        out.push(self.collation);
        out.extend(self.status.to_le_bytes());
        out.extend(&capabilities[2..]);
        out.push(self.nonce.len() as u8 + 1);
        out.extend([0; 6]);
        out.extend(self.mariadb_capabilities.to_le_bytes());
        put_terminated(&mut out, &self.nonce[8..]);
        put_terminated(&mut out, &self.plugin);
        out
    }
}

/// A client's answer to the greeting, or its `COM_CHANGE_USER`.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub capabilities: Capabilities,
    pub mariadb_capabilities: u32,
    pub collation: u8,
    pub user: Vec<u8>,
    pub proof: Vec<u8>,
    /// Empty for none.
    pub schema: Vec<u8>,
    /// Empty from a client that knows no plugins.
    pub plugin: Vec<u8>,
}

/// Whether the answer to the greeting asks for TLS, so that the credentials come after that.
pub fn asks_for_tls(payload: &[u8]) -> bool {
    Reader(payload).u32().is_ok_and(|bits| bits & Capabilities::CLIENT_SSL.bits() != 0)
}

/// Some drivers go on to compress although that was not offered, and would then wait for ever.
pub fn insists_on_compression(payload: &[u8]) -> bool {
    let flags = Capabilities::CLIENT_COMPRESS | Capabilities::CLIENT_ZSTD_COMPRESSION_ALGORITHM;
    Reader(payload).u32().is_ok_and(|bits| bits & flags.bits() != 0)
}

impl Credentials {
    pub fn parse(payload: &[u8], offered: Capabilities) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        let sent = Capabilities::from_bits_retain(reader.u32()?);
        let capabilities = sent & offered;
        let required = Capabilities::CLIENT_PROTOCOL_41 | Capabilities::CLIENT_SECURE_CONNECTION;
        if !capabilities.contains(required) {
            return Err(Malformed);
        }
        reader.u32()?;
        let collation = reader.u8()?;
        reader.take(19)?;
        let mariadb_capabilities = mariadb_capabilities(sent, reader.u32()?) & RELAYED_MARIADB;
        let user = reader.terminated().to_vec();
        let proof = if capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
            reader.counted()?
        } else {
            reader.u8().and_then(|length| reader.take(length.into()))?
        };
        let mut field =
            |flag| if capabilities.contains(flag) { reader.terminated().to_vec() } else { vec![] };
        let schema = field(Capabilities::CLIENT_CONNECT_WITH_DB);
        let plugin = field(Capabilities::CLIENT_PLUGIN_AUTH);
        Ok(Self {
            capabilities,
            mariadb_capabilities,
            collation,
            user,
            proof: proof.to_vec(),
            schema,
            plugin,
        })
    }

    /// `body` follows the command byte. `collation` stays if the client names none.
    pub fn parse_change_user(
        body: &[u8],
        (capabilities, mariadb_capabilities): (Capabilities, u32),
        collation: u8,
    ) -> Result<Self, Malformed> {
        let mut reader = Reader(body);
        let user = reader.terminated().to_vec();
        let proof = reader.u8().and_then(|length| reader.take(length.into()))?.to_vec();
        let schema = reader.terminated().to_vec();
        let collation = reader.u16().ok().and_then(|id| id.try_into().ok()).unwrap_or(collation);
        // Connection attributes may follow, which must not be taken for a plugin's name.
        let knows_plugins = capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH);
        let plugin = if knows_plugins { reader.terminated().to_vec() } else { vec![] };
        Ok(Self { capabilities, mariadb_capabilities, collation, user, proof, schema, plugin })
    }

    /// The start of the payload, which by itself asks for TLS.
    pub fn ssl_request(&self) -> Vec<u8> {
        let mut out = self.capabilities.bits().to_le_bytes().to_vec();
        out.extend(LARGEST_PACKET.to_le_bytes());
        out.push(self.collation);
        out.extend([0; 19]);
        out.extend(self.mariadb_capabilities.to_le_bytes());
        out
    }

    pub fn payload(&self) -> Vec<u8> {
        let mut out = self.ssl_request();
        put_terminated(&mut out, &self.user);
        if self.capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
            put_counted(&mut out, &self.proof);
        } else {
            out.push(self.proof.len() as u8);
            out.extend(&self.proof);
        }
        if self.capabilities.contains(Capabilities::CLIENT_CONNECT_WITH_DB) {
            put_terminated(&mut out, &self.schema);
        }
        put_terminated(&mut out, &self.plugin);
        out
    }
}
