//! A logged-in connection to a server.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;

use super::{Channel, Connector};
use crate::config::Account;
use crate::wire::auth::{AuthError, Plugin, Prover};
use crate::wire::handshake::{self, Credentials, Greeting};
use crate::wire::{Capabilities, Expect, Malformed, Outcome, RawRows, Reply, Rows, ServerError};
use crate::wire::{command, packet, user_name};

const LOGIN_PACKET_LIMIT: usize = 64 * 1024;
/// For a reply that is held whole, of which the catalog's are the largest.
const ANSWER_LIMIT: usize = 1 << 30;
const UTF8MB4_GENERAL_CI: u8 = 45;
const OUTPUT_KEPT: usize = 16 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The server was not reached, or the connection broke.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The server answered with an error.
    #[error(transparent)]
    Server(#[from] ServerError),
    /// The server answered, but Sluice cannot work with it.
    #[error("{0}")]
    Unusable(String),
}

impl From<Malformed> for LinkError {
    fn from(error: Malformed) -> Self {
        Self::Unusable(error.to_string())
    }
}

impl From<AuthError> for LinkError {
    fn from(error: AuthError) -> Self {
        Self::Unusable(error.to_string())
    }
}

impl LinkError {
    /// Something that is likely to pass, and so counts as a server that cannot be reached.
    pub fn passing(why: &'static str) -> Self {
        io::Error::other(why).into()
    }

    /// Whether the server is out of reach or out of service, through no fault of this process's.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Io(error) => !super::is_out_of_descriptors(error),
            Self::Server(error) => error.is_outage(),
            Self::Unusable(_) => false,
        }
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == ErrorKind::TimedOut)
    }

    /// Runs `work`, giving up after `limit`.
    pub async fn within<T>(
        limit: Duration,
        work: impl Future<Output = Result<T, Self>>,
    ) -> Result<T, Self> {
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
            Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {limit:?}")).into())
        })
    }
}

/// How to reach a server and log in.
pub struct Dial<'a> {
    pub address: &'a str,
    pub account: &'a Account,
    /// Those of [`handshake::RELAYED`] that are wanted.
    pub capabilities: Capabilities,
    pub mariadb_capabilities: u32,
    pub collation: u8,
    pub connector: &'a Connector,
    /// Whether to use TLS if the server offers it.
    pub encrypt: bool,
}

impl<'a> Dial<'a> {
    /// For a connection that runs only Sluice's own statements.
    pub fn own(address: &'a str, account: &'a Account, connector: &'a Connector) -> Self {
        Self {
            address,
            account,
            capabilities: Capabilities::empty(),
            mariadb_capabilities: 0,
            collation: UTF8MB4_GENERAL_CI,
            connector,
            encrypt: connector.encrypts(true),
        }
    }
}

pub struct Link {
    pub channel: Channel,
    pub greeting: Greeting,
    capabilities: Capabilities,
    output: Vec<u8>,
    /// Replies that come before the next one that is wanted.
    to_swallow: usize,
    /// Whether only a part of a packet may have been written.
    pub is_writing: bool,
}

/// A whole reply, in packets numbered from 1.
pub struct Answer {
    pub bytes: Vec<u8>,
    pub outcome: Outcome,
}

impl Answer {
    /// Itself, unless it ends in an error.
    pub fn succeeded(self) -> Result<Self, LinkError> {
        match self.outcome.error.and_then(|_| packet::payloads(&self.bytes).last()) {
            Some(last) => Err(ServerError::parse(last)?.into()),
            None => Ok(self),
        }
    }
}

impl Link {
    pub async fn open(dial: &Dial<'_>) -> Result<Self, LinkError> {
        let mut channel = Channel::new(TcpStream::connect(dial.address).await?)?;
        let greeting = Greeting::parse(&login_packet(&mut channel).await?.0)?;
        let missing = dial.capabilities - greeting.capabilities;
        if !missing.is_empty() || dial.mariadb_capabilities & !greeting.mariadb_capabilities != 0 {
            return Err(LinkError::Unusable("it lacks a capability that the client uses".into()));
        }
        let encrypted = dial.encrypt && greeting.offers_tls();
        if !encrypted && dial.connector.is_required() {
            return Err(LinkError::Unusable("TLS is required, but the server offers none".into()));
        }
        let mut capabilities = dial.capabilities | handshake::BASIC & greeting.capabilities;
        capabilities.set(Capabilities::CLIENT_SSL, encrypted);
        let mut prover = Prover {
            plugin: Plugin::named(&greeting.plugin).unwrap_or(Plugin::Native),
            nonce: greeting.nonce,
            password: dial.account.password.expose(),
            encrypted,
        };
        let credentials = Credentials {
            capabilities,
            mariadb_capabilities: dial.mariadb_capabilities,
            collation: dial.collation,
            user: user_name::encode(&dial.account.name, dial.collation).ok_or_else(|| {
                LinkError::Unusable(
                    "the connection's character set cannot spell the user's name".into(),
                )
            })?,
            proof: prover.proof(),
            schema: Vec::new(),
            plugin: prover.plugin.name().into(),
        };
        let mut sequence = 1;
        if encrypted {
            sequence = channel.write_packets(sequence, &[credentials.ssl_request()]).await?;
            channel = (channel.connect_tls(&dial.connector.tls, host_name(dial.address)?).await)
                .map_err(|error| match error.kind() {
                    ErrorKind::InvalidData => LinkError::Unusable(format!("TLS failed: {error}")),
                    _ => error.into(),
                })?;
        }
        channel.write_packets(sequence, &[credentials.payload()]).await?;
        loop {
            let (challenge, next) = login_packet(&mut channel).await?;
            if challenge.first() == Some(&0) {
                let (output, to_swallow, is_writing) = Default::default();
                return Ok(Self {
                    channel,
                    greeting,
                    capabilities,
                    output,
                    to_swallow,
                    is_writing,
                });
            }
            if let Some(answer) = prover.answer(&challenge)? {
                channel.write_packets(next, &[answer]).await?;
            }
        }
    }

    /// Adds a command to the next write.
    pub fn queue(&mut self, payload: &[u8]) {
        packet::frame(&mut self.output, 0, payload);
    }

    /// Adds a statement that cannot fail to the next write. Its reply is passed over.
    pub fn queue_unheeded(&mut self, sql: &str) {
        self.queue(&command::query(sql.as_bytes(), self.capabilities));
        self.to_swallow += 1;
    }

    /// Writes all that is queued, and passes over the replies that nobody wants.
    pub async fn flush(&mut self) -> Result<(), LinkError> {
        self.is_writing = true;
        self.channel.write(&self.output).await?;
        self.is_writing = false;
        self.output.clear();
        self.output.shrink_to(OUTPUT_KEPT);
        while self.to_swallow > 0 {
            self.to_swallow -= 1;
            // The command behind it has been sent, so this is no refusal that can be passed on.
            (Box::pin(self.collect(Expect::Results, ANSWER_LIMIT)).await?.succeeded())
                .map_err(|error| LinkError::Unusable(error.to_string()))?;
        }
        Ok(())
    }

    /// Writes all that is queued, for a caller that reads the replies itself.
    pub fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A killed statement can leave one behind, whose reply would be taken for the next one's.
        if self.to_swallow > 0 {
            return Poll::Ready(Err(io::Error::other(
                "it has a statement whose reply nobody wants",
            )));
        }
        self.is_writing = true;
        while !self.output.is_empty() {
            let count = ready!(self.channel.poll_write(cx, &self.output))?;
            self.output.drain(..count);
        }
        self.is_writing = false;
        self.channel.poll_flush(cx)
    }

    pub(super) async fn collect(
        &mut self,
        expect: Expect,
        limit: usize,
    ) -> Result<Answer, LinkError> {
        let mut reply = Reply::new(expect, self.capabilities, 1);
        let mut bytes = Vec::new();
        loop {
            let buffered = self.channel.buffered();
            let count = reply.scan(buffered)?;
            if bytes.len() + count > limit {
                return Err(LinkError::Unusable(format!("its reply is over {limit} bytes long")));
            }
            bytes.extend_from_slice(&buffered[..count]);
            self.channel.consume(count);
            if reply.is_done() {
                return Ok(Answer { bytes, outcome: reply.outcome });
            }
            if reply.wants_file() {
                return Err(Malformed.into());
            }
            self.channel.fill().await?;
        }
    }

    /// Sends a command whose reply is small, and reads all of that.
    pub async fn ask(&mut self, payload: &[u8], expect: Expect) -> Result<Answer, LinkError> {
        self.queue(payload);
        self.flush().await?;
        self.collect(expect, ANSWER_LIMIT).await
    }

    /// Runs one statement of Sluice's own.
    async fn run(&mut self, sql: &str) -> Result<Answer, LinkError> {
        let payload = command::query(sql.as_bytes(), self.capabilities);
        self.ask(&payload, Expect::Results).await?.succeeded()
    }

    pub async fn query(&mut self, sql: &str) -> Result<(Rows, Outcome), LinkError> {
        let answer = self.run(sql).await?;
        Ok((Rows::parse(&answer.bytes, self.capabilities)?, answer.outcome))
    }

    pub async fn raw_rows(&mut self, sql: &str) -> Result<RawRows, LinkError> {
        let Answer { bytes, outcome } = self.run(sql).await?;
        Ok(RawRows::new(bytes, self.capabilities, outcome.rows.ok_or(Malformed)?))
    }

    pub async fn rows(&mut self, sql: &str) -> Result<Rows, LinkError> {
        Ok(self.query(sql).await?.0)
    }

    /// Runs two small statements, one after the other, in one round trip.
    pub async fn rows_of_both(&mut self, statements: [&str; 2]) -> Result<[Rows; 2], LinkError> {
        for sql in statements {
            self.queue(&command::query(sql.as_bytes(), self.capabilities));
        }
        self.flush().await?;
        // Both are read before either can fail, so that the connection stays in step.
        let first = self.collect(Expect::Results, ANSWER_LIMIT).await?;
        let second = self.collect(Expect::Results, ANSWER_LIMIT).await?;
        let rows = |answer: Answer| -> Result<_, LinkError> {
            Ok(Rows::parse(&answer.succeeded()?.bytes, self.capabilities)?)
        };
        Ok([rows(first)?, rows(second)?])
    }
}

impl Drop for Link {
    /// Servers log, and count against the host, connections that end without a goodbye.
    fn drop(&mut self) {
        // These bytes must not complete half a command. One that is only queued is never sent.
        if !self.is_writing {
            self.channel.write_parting(&[1, 0, 0, 0, command::QUIT]);
        }
    }
}

async fn login_packet(channel: &mut Channel) -> Result<(Vec<u8>, u8), LinkError> {
    let packet = channel.read_packet(LOGIN_PACKET_LIMIT, false).await?;
    match packet.payload.first() {
        Some(0xff) => Err(ServerError::parse(&packet.payload)?.into()),
        Some(_) if !packet.too_large => Ok((packet.payload, packet.next)),
        _ => Err(LinkError::Unusable("it does not speak the MySQL protocol".into())),
    }
}

fn host_name(address: &str) -> Result<ServerName<'static>, LinkError> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned())
        .map_err(|_| LinkError::Unusable(format!("{host:?} is not a name that TLS can use")))
}
