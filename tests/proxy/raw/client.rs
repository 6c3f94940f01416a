//! Packets in and out, and the simple commands.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};

use sluice_lab::wait_for;

use super::reply::{Expect, Reply};
use super::{Caps, FULL_PACKET, com};

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// Each command, in words, with its reply.
pub type Transcript = Arc<Mutex<Vec<(String, Reply)>>>;

pub struct Client {
    pub(super) stream: Box<dyn Stream>,
    pub(super) sequence: u8,
    pub(super) nonce: Vec<u8>,
    pub(super) transcript: Option<Transcript>,
    /// From the greeting.
    pub id: u32,
    pub version: String,
    pub offered: Caps,
    pub offered_by_mariadb: u32,
    pub caps: Caps,
    /// The other side's, with TLS.
    pub certificate: Option<Vec<u8>>,
}

impl Client {
    /// Goes on with the present exchange.
    pub fn write(&mut self, payload: &[u8]) {
        let mut bytes = Vec::new();
        let ending = payload.len().is_multiple_of(FULL_PACKET).then_some(&[][..]);
        for part in payload.chunks(FULL_PACKET).chain(ending) {
            bytes.extend(&part.len().to_le_bytes()[..3]);
            bytes.push(self.sequence);
            bytes.extend_from_slice(part);
            self.sequence = self.sequence.wrapping_add(1);
        }
        // A closed connection shows in the reply.
        let _ = self.stream.write_all(&bytes).and_then(|()| self.stream.flush());
    }

    /// Begins a command.
    pub fn send(&mut self, payload: &[u8]) {
        self.sequence = 0;
        self.write(payload);
    }

    /// Announces a whole command, and sends only the first half of it.
    pub fn send_half(&mut self, payload: &[u8]) {
        let header = u32::try_from(payload.len()).unwrap().to_le_bytes();
        self.stream.write_all(&[&header, &payload[..payload.len() / 2]].concat()).unwrap();
    }

    /// The next payload, or `None` if the connection has been closed.
    pub fn packet(&mut self) -> Option<Vec<u8>> {
        match self.try_packet() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => panic!("no reply came"),
            packet => packet.ok(),
        }
    }

    fn try_packet(&mut self) -> io::Result<Vec<u8>> {
        let mut payload = Vec::new();
        loop {
            let mut header = [0; 4];
            self.stream.read_exact(&mut header)?;
            let length = u32::from_le_bytes(header) as usize & FULL_PACKET;
            let mut part = vec![0; length];
            self.stream.read_exact(&mut part)?;
            // A server's parting error need not wait for its turn.
            if part.first() != Some(&0xff) {
                assert_eq!(header[3], self.sequence, "a packet is out of order");
            }
            self.sequence = header[3].wrapping_add(1);
            payload.append(&mut part);
            if length < FULL_PACKET {
                return Ok(payload);
            }
        }
    }

    /// Reads a whole reply, which goes into the transcript as the answer to `what`.
    pub fn read(&mut self, what: &str, expect: Expect) -> Reply {
        let reply = Reply::read(self, expect);
        self.record(what, &reply);
        reply
    }

    pub(super) fn record(&self, what: &str, reply: &Reply) {
        if let Some(transcript) = &self.transcript {
            transcript.lock().unwrap().push((what.chars().take(200).collect(), reply.clone()));
        }
    }

    /// Keeps replies that rightly differ between runs out of the transcript.
    pub fn unrecorded<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let transcript = self.transcript.take();
        let result = steps(self);
        self.transcript = transcript;
        result
    }

    pub fn ask(&mut self, payload: &[u8], expect: Expect) -> Reply {
        self.send(payload);
        self.read(&payload[..payload.len().min(200)].escape_ascii().to_string(), expect)
    }

    pub fn command(&mut self, payload: &[u8]) -> Reply {
        self.ask(payload, Expect::Results)
    }

    /// Writes all the commands at once, and then reads their replies.
    pub fn pipeline(&mut self, commands: &[(Vec<u8>, Expect)]) -> Vec<String> {
        let framed = commands.iter().flat_map(|(payload, _)| {
            [&u32::try_from(payload.len()).unwrap().to_le_bytes()[..], payload].concat()
        });
        self.stream.write_all(&framed.collect::<Vec<u8>>()).unwrap();
        let read = |(payload, expect): &(Vec<u8>, Expect)| {
            self.sequence = 1;
            self.read(&payload.escape_ascii().to_string(), *expect).text
        };
        commands.iter().map(read).collect()
    }

    pub fn query_payload(&self, sql: impl AsRef<[u8]>) -> Vec<u8> {
        let has_attributes = self.caps.contains(Caps::CLIENT_QUERY_ATTRIBUTES);
        [if has_attributes { &[com::QUERY, 0, 1][..] } else { &[com::QUERY] }, sql.as_ref()]
            .concat()
    }

    /// Sends a query and leaves its reply for [`Client::finish`].
    pub fn start(&mut self, sql: &str) {
        self.send(&self.query_payload(sql));
    }

    pub fn finish(&mut self) -> String {
        self.read("the query started earlier", Expect::Results).text
    }

    pub fn query(&mut self, sql: &str) -> Reply {
        self.start(sql);
        self.read(sql, Expect::Results)
    }

    /// Runs a query that must succeed.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        let reply = self.query(sql);
        assert!(!reply.failed(), "{sql}: {reply}");
        reply.text
    }

    /// See [`Reply::text`] for the form of `expected`.
    #[track_caller]
    pub fn check(&mut self, sql: &str, expected: &str) {
        let reply = self.query(sql);
        assert!(reply.text == expected, "{sql:.200}: wanted {expected:.200}, got {reply}");
    }

    /// The kind of server that answers a plain read now: `primary` or `replica`.
    pub fn place(&mut self) -> String {
        self.unrecorded(|client| client.run("SELECT name FROM shop.place"))
    }

    #[track_caller]
    pub fn await_replica(&mut self) {
        wait_for("a replica to answer", || self.place() == "replica");
    }

    /// Waits until the other side hangs up, with or without a last error.
    #[track_caller]
    pub fn await_close(&mut self) {
        while let Some(packet) = self.packet() {
            assert_eq!(packet[0], 0xff, "the connection is still in use");
        }
    }

    /// Says goodbye, unlike dropping it.
    pub fn quit(mut self) {
        self.send(&[com::QUIT]);
        self.await_close();
    }
}
