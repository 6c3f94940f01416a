//! The configuration after validation, with defaults filled in and secrets read.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::TablePattern;

#[derive(Debug, Clone)]
pub struct Config {
    /// The file that it came from.
    pub path: PathBuf,
    pub listen: SocketAddr,
    pub threads: usize,
    pub busy_poll: bool,
    pub max_clients: usize,
    /// `host:port` or `[v6]:port`, resolved at each connect.
    pub primary: String,
    pub replicas: Vec<Replica>,
    pub monitor: Account,
    pub users: Vec<Account>,
    pub routing: Routing,
    pub rules: Vec<Rule>,
    pub pool: Pool,
    pub tls: ClientTls,
    pub server_tls: ServerTls,
    pub filters: Vec<Filter>,
    /// In bytes, for all filters together, if the file states it.
    pub filter_memory: Option<u64>,
    pub admin: Option<Admin>,
    pub redis: Option<Redis>,
}

impl Config {
    /// Whether clients are offered TLS. By default that needs a primary with TLS, because a client
    /// that has TLS expects its rows to be encrypted all the way.
    pub fn offers_tls(&self, primary_offers_tls: bool) -> bool {
        primary_offers_tls || self.tls.is_explicit() || self.server_tls.mode == ServerTlsMode::Off
    }
}

#[derive(Debug, Clone)]
pub struct Replica {
    pub name: String,
    pub address: String,
    /// At least 1.
    pub weight: u32,
    pub group: Option<String>,
    /// Whether the replica gets reads although it has transactions that the primary lacks.
    pub allow_errant_transactions: bool,
}

/// Sets of replicas are 64-bit masks.
pub const MAX_REPLICAS: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub name: String,
    pub password: Secret,
}

/// A password. It has no `Display`, and `Debug` hides it.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Ordered from the weakest promise to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consistency {
    Eventual,
    Causal,
    Strict,
}

impl Consistency {
    pub const ALL: [Self; 3] = [Self::Causal, Self::Strict, Self::Eventual];

    /// As the file and hints spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Eventual => "eventual",
            Self::Causal => "causal",
            Self::Strict => "strict",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReadFrom {
    Primary,
    /// Every replica that is in no group.
    Replicas,
    /// A replica's name, or a group's.
    Named(String),
}

/// The answer when no rule has one.
#[derive(Debug, Clone)]
pub struct Routing {
    pub read: ReadFrom,
    pub consistency: Consistency,
    pub max_lag: Duration,
}

#[derive(Debug, Clone)]
pub struct Rule {
    /// Where it starts in the file.
    pub line: usize,
    pub tables: Vec<TablePattern>,
    pub user: Option<String>,
    pub read: Option<ReadFrom>,
    pub consistency: Option<Consistency>,
    pub max_lag: Option<Duration>,
    pub wait: Option<Duration>,
}

/// A column whose values are kept in a Bloom filter. The names are as written in the file.
#[derive(Debug, Clone, PartialEq)]
pub struct Filter {
    pub schema: String,
    pub table: String,
    pub column: String,
    /// Above 0 and below 1.
    pub error_rate: f64,
    /// By default, sized from the table.
    pub capacity: Option<u64>,
}

impl Filter {
    /// As logs, metrics and Redis clients call it.
    pub fn name(&self) -> String {
        format!("{}.{}.{}", self.schema, self.table, self.column)
    }
}

#[derive(Debug, Clone)]
pub struct Admin {
    pub listen: SocketAddr,
    /// Printable ASCII without spaces, and never empty.
    pub token: Option<Secret>,
}

#[derive(Debug, Clone)]
pub struct Redis {
    pub listen: SocketAddr,
    /// `None` for `password = ""`, which only a loopback address may have.
    pub password: Option<Secret>,
}

#[derive(Debug, Clone)]
pub struct Pool {
    /// For each server. By default, nine tenths of that server's `max_connections`.
    pub max_connections: Option<usize>,
    /// How long a statement waits for a connection when the pool is full.
    pub wait: Duration,
}

/// TLS between clients and Sluice.
#[derive(Debug, Clone, Default)]
pub struct ClientTls {
    /// Without one, a certificate is generated at start-up.
    pub identity: Option<Identity>,
    pub required: bool,
}

impl ClientTls {
    /// Whether the operator chose to terminate TLS at Sluice, even if the primary has none.
    pub fn is_explicit(&self) -> bool {
        self.identity.is_some() || self.required
    }
}

/// PEM files.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// TLS between Sluice and the servers.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ServerTls {
    pub mode: ServerTlsMode,
    /// Present exactly when the mode verifies.
    pub ca: Option<PathBuf>,
    pub identity: Option<Identity>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ServerTlsMode {
    Off,
    /// Encrypted when the client's leg is.
    #[default]
    LikeClient,
    Required,
    /// Required, with a certificate that `ca` signed.
    VerifyCa,
    /// As `VerifyCa`, and issued to the host in the server's address.
    VerifyIdentity,
}
