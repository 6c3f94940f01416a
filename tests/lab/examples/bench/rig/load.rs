//! Clients that each keep one lookup in flight.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use sluice_lab::{PATIENCE, Random};

use super::{Outcome, Sockets, Source};
use crate::Result;
use crate::client::COM_QUERY;
use crate::comparison::Count;
use crate::reply::{HEADER, Reply, packets};
use crate::servers::{ROWS, Shape};

struct Asker {
    socket: TcpStream,
    heard: Vec<u8>,
    asked: Instant,
}

pub struct Load {
    askers: Vec<Asker>,
    shape: Shape,
    keys: Random,
    packet: Vec<u8>,
    start: Instant,
    length: Duration,
    in_flight: usize,
    latencies: Vec<Duration>,
    health: Result<()>,
}

impl Load {
    pub fn start(
        clients: Vec<TcpStream>,
        shape: Shape,
        length: Duration,
        sockets: &Sockets,
    ) -> Load {
        let start = Instant::now();
        let asker = |socket| Asker { socket, heard: Vec::new(), asked: start };
        let mut load = Load {
            askers: clients.into_iter().map(asker).collect(),
            shape,
            keys: Random(0),
            packet: Vec::new(),
            start,
            length,
            in_flight: 0,
            latencies: Vec::new(),
            health: Ok(()),
        };
        load.health = (0..load.askers.len()).try_for_each(|at| {
            sockets.watch(&load.askers[at].socket, Source::Client(at))?;
            load.ask(at, Instant::now())
        });
        load
    }

    fn ask(&mut self, at: usize, now: Instant) -> Result<()> {
        let (before, after) = self.shape;
        self.packet.clear();
        self.packet.extend([0, 0, 0, 0, COM_QUERY]);
        write!(self.packet, "{before}{}{after}", 1 + self.keys.below(ROWS))?;
        let length = (self.packet.len() - HEADER) as u32;
        self.packet[..HEADER].copy_from_slice(&length.to_le_bytes());
        self.askers[at].asked = now;
        self.in_flight += 1;
        Ok(self.askers[at].socket.write_all(&self.packet)?)
    }

    pub fn hear(&mut self, at: usize, sockets: &mut Sockets) {
        if self.health.is_ok() {
            self.health = self.take_reply(at, sockets);
        }
    }

    fn take_reply(&mut self, at: usize, sockets: &mut Sockets) -> Result<()> {
        let asker = &mut self.askers[at];
        sockets.read(&asker.socket, Source::Client(at), &mut asker.heard)?;
        let mut reply = Reply::default();
        if !packets(&asker.heard).any(|packet| reply.ends_with(&packet[HEADER..])) {
            return Ok(());
        }
        if reply.error.is_some() || reply.rows != 1 {
            return Err(reply.error.unwrap_or(format!("a lookup gave {} rows", reply.rows)).into());
        }
        let now = Instant::now();
        asker.heard.clear();
        self.latencies.push(now - asker.asked);
        self.in_flight = self.in_flight.saturating_sub(1);
        if now - self.start < self.length { self.ask(at, now) } else { Ok(()) }
    }

    pub fn is_over(&self) -> bool {
        self.in_flight == 0 || self.health.is_err() || self.start.elapsed() > self.length + PATIENCE
    }

    pub fn finish(mut self, sockets: &Sockets) -> Outcome {
        let seconds = self.start.elapsed().as_secs_f64();
        self.health?;
        if self.in_flight > 0 || self.latencies.is_empty() {
            return Err("some lookups were never answered".into());
        }
        let clients: Vec<_> = self.askers.into_iter().map(|asker| asker.socket).collect();
        clients.iter().try_for_each(|client| sockets.forget(client))?;
        let events = self.latencies.len();
        let (_, p99, _) = self.latencies.select_nth_unstable(events * 99 / 100);
        Ok((Count { events: events as f64, seconds, p99_ms: p99.as_secs_f64() * 1e3 }, clients))
    }
}
