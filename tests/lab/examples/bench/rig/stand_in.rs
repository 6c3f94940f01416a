//! Stands in for a server. It passes everything on but the measured lookups: on each connection,
//! those after the first get the server's reply to the first.

use std::io::{ErrorKind, Write};
use std::net::{TcpListener, TcpStream};

use super::{Sockets, Source};
use crate::Result;
use crate::client::{self, COM_QUERY};
use crate::reply::{HEADER, Reply, packets};
use crate::servers::Shape;

const COM_INIT_DB: u8 = 2;
const COM_PING: u8 = 14;
const COM_SET_OPTION: u8 = 27;
const COM_RESET_CONNECTION: u8 = 31;
/// Comes before a query's text if the connection has agreed on query attributes.
const NO_ATTRIBUTES: &[u8] = &[0, 1];
/// The header of a login that is cut short to ask for TLS, as monitors do.
const TLS_REQUEST: &[u8] = &[32, 0, 0, 1];

pub struct StandIn {
    listener: TcpListener,
    server: u16,
    shape: Shape,
    links: Vec<Option<Link>>,
}

struct Link {
    proxy: TcpStream,
    server: TcpStream,
    is_encrypted: bool,
    asked: Vec<u8>,
    heard: Vec<u8>,
    answers: Vec<u8>,
    /// Later commands wait for this, so that replies stay in order.
    awaited: Option<Reply>,
    recording: Option<Vec<u8>>,
    recorded: Option<Vec<u8>>,
}

impl StandIn {
    pub fn new(
        listener: TcpListener,
        server: u16,
        shape: Shape,
        sockets: &Sockets,
    ) -> Result<Self> {
        listener.set_nonblocking(true)?;
        sockets.watch(&listener, Source::Control)?;
        Ok(StandIn { listener, server, shape, links: Vec::new() })
    }

    pub fn accept(&mut self, sockets: &Sockets) -> Result<()> {
        loop {
            let proxy = match self.listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                other => client::prepared(other?.0)?,
            };
            let server = client::socket_to(self.server)?;
            sockets.watch(&proxy, Source::Proxy(self.links.len()))?;
            sockets.watch(&server, Source::Server(self.links.len()))?;
            let (asked, heard, answers, awaited, recording, recorded) = Default::default();
            let link = Link {
                proxy,
                server,
                is_encrypted: false,
                asked,
                heard,
                answers,
                awaited,
                recording,
                recorded,
            };
            self.links.push(Some(link));
        }
    }

    pub fn hear(&mut self, source: Source, has_closed: bool, sockets: &mut Sockets) {
        let (Source::Proxy(at) | Source::Server(at)) = source else { return };
        let Some(link) = &mut self.links[at] else { return };
        let read = match source {
            Source::Proxy(_) => sockets.read(&link.proxy, source, &mut link.asked),
            _ => sockets.read(&link.server, source, &mut link.heard),
        };
        // When either end goes, the other learns of it as it would from a server.
        if read.and_then(|()| link.advance(self.shape)).is_err() || has_closed {
            self.links[at] = None;
        }
    }
}

impl Link {
    fn advance(&mut self, shape: Shape) -> Result<()> {
        self.is_encrypted |= self.asked.starts_with(TLS_REQUEST);
        if self.is_encrypted {
            self.server.write_all(&self.asked)?;
            self.asked.clear();
            self.answers.append(&mut self.heard);
        } else {
            self.take_replies();
            self.take_commands(shape)?;
        }
        self.proxy.write_all(&self.answers)?;
        self.answers.clear();
        Ok(())
    }

    fn take_replies(&mut self) {
        let mut taken = 0;
        for packet in packets(&self.heard) {
            taken += packet.len();
            self.recording.iter_mut().for_each(|recording| recording.extend(packet));
            if let Some(reply) = self.awaited.take_if(|reply| reply.ends_with(&packet[HEADER..]))
                && let Some(recording) = self.recording.take()
            {
                self.recorded = reply.error.is_none().then_some(recording);
            }
        }
        self.answers.extend(self.heard.drain(..taken));
    }

    fn take_commands(&mut self, (start, _): Shape) -> Result<()> {
        let mut taken = 0;
        for packet in packets(&self.asked) {
            if self.awaited.is_some() {
                break;
            }
            taken += packet.len();
            let (is_measured, has_reply) = match packet {
                [_, _, _, 0, COM_QUERY, sql @ ..] => {
                    let sql = sql.strip_prefix(NO_ATTRIBUTES).unwrap_or(sql);
                    (sql.starts_with(start.as_bytes()), true)
                }
                [
                    _,
                    _,
                    _,
                    0,
                    COM_INIT_DB | COM_PING | COM_SET_OPTION | COM_RESET_CONNECTION,
                    ..,
                ] => (false, true),
                _ => (false, false),
            };
            match &self.recorded {
                Some(reply) if is_measured => self.answers.extend(reply),
                _ => {
                    self.server.write_all(packet)?;
                    self.awaited = has_reply.then(Reply::default);
                    self.recording = is_measured.then(Vec::new);
                }
            }
        }
        self.asked.drain(..taken);
        Ok(())
    }
}
