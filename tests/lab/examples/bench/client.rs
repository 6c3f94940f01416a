//! A client that counts rows and decodes none, so that it costs less than what it measures.

use std::io::{BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use mysql_common::constants::CapabilityFlags as Flags;
use mysql_common::scramble::{scramble_native, scramble_sha256};
use sluice_lab::{APP, PATIENCE};

use crate::Result;
use crate::reply::{self, ERROR, HEADER, LARGEST_PAYLOAD, Reply};
use crate::servers::SCHEMA;
use crate::tls::Certificate;

pub const COM_QUERY: u8 = 3;
const COM_QUIT: u8 = 1;
const UTF8MB4: u8 = 45;
const NATIVE: &[u8] = b"mysql_native_password";
const FLAGS: Flags = Flags::CLIENT_LONG_PASSWORD
    .union(Flags::CLIENT_LONG_FLAG)
    .union(Flags::CLIENT_CONNECT_WITH_DB)
    .union(Flags::CLIENT_PROTOCOL_41)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_MULTI_RESULTS)
    .union(Flags::CLIENT_PLUGIN_AUTH);

pub struct Client<S> {
    stream: BufReader<S>,
    payload: Vec<u8>,
    sequence: u8,
}

impl Client<TcpStream> {
    pub fn connect(port: u16) -> Result<Self> {
        let (client, greeting) = Self::greeted(port)?;
        client.log_in(FLAGS, &greeting)
    }

    pub fn connect_with_tls(
        port: u16,
        trusted: &Certificate,
    ) -> Result<Client<impl Read + Write + use<>>> {
        let (mut plain, greeting) = Self::greeted(port)?;
        let flags = FLAGS | Flags::CLIENT_SSL;
        plain.send(&preamble(flags))?;
        let sequence = plain.sequence;
        let stream = trusted.encrypt(plain.into_socket())?;
        Client { sequence, ..Client::over(stream) }.log_in(flags, &greeting)
    }

    fn greeted(port: u16) -> Result<(Self, Vec<u8>)> {
        let mut client = Client::over(socket_to(port)?);
        let greeting = client.receive()?.to_vec();
        match greeting.first() {
            Some(&ERROR) => Err(reply::error_message(&greeting).into()),
            _ => Ok((client, greeting)),
        }
    }

    pub fn into_socket(self) -> TcpStream {
        self.stream.into_inner()
    }
}

impl<S: Read + Write> Client<S> {
    fn over(stream: S) -> Self {
        Client { stream: BufReader::with_capacity(16 << 10, stream), payload: vec![], sequence: 0 }
    }

    fn log_in(mut self, flags: Flags, greeting: &[u8]) -> Result<Self> {
        let (nonce, plugin) = challenge_in(greeting).ok_or("the greeting is cut short")?;
        let first = proof(plugin, &nonce);
        let (user, schema) = (APP.user.as_bytes(), SCHEMA.as_bytes());
        let length = [first.len() as u8];
        let parts = [&preamble(flags), user, b"\0", &length, &first, schema, b"\0", plugin, b"\0"];
        self.send(&parts.concat())?;
        loop {
            match self.receive()? {
                [0, ..] => return Ok(self),
                // The server has the password in its cache, and an OK follows.
                [1, 3] => {}
                [0xfe, switch @ ..] => {
                    let (plugin, nonce) = until_nul(switch);
                    let next = proof(plugin, until_nul(nonce).0);
                    self.send(&next)?;
                }
                other => return Err(format!("no login: {}", reply::error_message(other)).into()),
            }
        }
    }

    /// Runs a statement, and returns how many rows it gave.
    pub fn run(&mut self, sql: &str) -> Result<u64> {
        self.sequence = 0;
        self.send(&[&[COM_QUERY], sql.as_bytes()].concat())?;
        let mut reply = Reply::default();
        while !reply.ends_with(self.receive()?) {}
        reply.error.map_or(Ok(reply.rows), |error| Err(error.into()))
    }

    /// A wrong answer must not count as a quick one.
    pub fn read(&mut self, sql: &str, expected: u64) -> Result<()> {
        match self.run(sql)? {
            rows if rows == expected => Ok(()),
            rows => Err(format!("{sql:.80} gave {rows} rows, not {expected}").into()),
        }
    }

    pub fn quit(mut self) -> Result<()> {
        self.sequence = 0;
        self.send(&[COM_QUIT])
    }

    fn send(&mut self, payload: &[u8]) -> Result<()> {
        let empty_end = payload.len().is_multiple_of(LARGEST_PAYLOAD).then_some(&[][..]);
        for part in payload.chunks(LARGEST_PAYLOAD).chain(empty_end) {
            let header = (part.len() as u32 | u32::from(self.sequence) << 24).to_le_bytes();
            self.stream.get_mut().write_all(&[&header, part].concat())?;
            self.sequence = self.sequence.wrapping_add(1);
        }
        Ok(self.stream.get_mut().flush()?)
    }

    fn receive(&mut self) -> Result<&[u8]> {
        let mut header = [0; HEADER];
        self.stream.read_exact(&mut header)?;
        self.sequence = header[3].wrapping_add(1);
        self.payload.resize(reply::payload_length(header), 0);
        self.stream.read_exact(&mut self.payload)?;
        Ok(&self.payload)
    }
}

pub fn socket_to(port: u16) -> Result<TcpStream> {
    prepared(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?)
}

/// With timeouts, so that a hang ends the measurement.
pub fn prepared(socket: TcpStream) -> Result<TcpStream> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    Ok(socket)
}

fn preamble(flags: Flags) -> Vec<u8> {
    let largest_packet = (1u32 << 30).to_le_bytes();
    [&flags.bits().to_le_bytes()[..], &largest_packet, &[UTF8MB4], &[0; 23]].concat()
}

/// The nonce, which comes in two parts, and the plugin.
fn challenge_in(greeting: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (_, rest) = until_nul(greeting);
    let nonce = [rest.get(4..12)?, rest.get(31..43)?].concat();
    Some((nonce, until_nul(rest.get(44..)?).0))
}

fn proof(plugin: &[u8], nonce: &[u8]) -> Vec<u8> {
    let password = APP.password.as_bytes();
    let proof = match plugin {
        NATIVE => scramble_native(nonce, password).map(Vec::from),
        _ => scramble_sha256(nonce, password).map(Vec::from),
    };
    proof.unwrap_or_default()
}

fn until_nul(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}
