//! Streams a server's reply to the client, through one buffer however long it is.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::{End, Session, Side};
use crate::cluster::{Cluster, PRIMARY};
use crate::net::{Channel, LinkError};
use crate::pool::Connection;
use crate::wire::packet::{self, HEADER, MAX_PAYLOAD};
use crate::wire::{Expect, Gate, Malformed, Outcome, Reply};

/// A reply that has begun cannot be asked for elsewhere, so a lost server gets this long to go on.
const PATIENCE_ONCE_BEGUN: Duration = Duration::from_secs(10);

/// A reply that has been read to its end. Its last part is held back, so that the session's and
/// the cluster's state can be brought up to date before the client acts on it.
pub struct Tail {
    pub outcome: Outcome,
    /// The number of bytes at the start of the connection's buffer.
    pub length: usize,
    /// Whether the client has had nothing yet.
    pub is_whole: bool,
}

impl Tail {
    pub fn bytes<'a>(&self, connection: &'a mut Connection) -> &'a [u8] {
        &connection.link.channel.buffered()[..self.length]
    }
}

pub enum Broken {
    /// The server's connection failed before the client had any of the reply.
    Unanswered(LinkError),
    End(End),
}

impl Session {
    /// Sends what is queued on a connection, and relays the reply up to its tail. A server that
    /// the monitor has lost gets `grace` to begin its reply. The client gets none of a reply that
    /// turns out to have fewer than `least_rows` rows.
    pub(super) async fn exchange(
        &mut self,
        side: Side,
        expect: Expect,
        next: u8,
        grace: Duration,
        least_rows: u64,
    ) -> Result<Tail, Broken> {
        let Some(connection) = &mut self.connections[side as usize] else {
            return Err(Broken::Unanswered(io::Error::from(io::ErrorKind::NotConnected).into()));
        };
        let cluster = self.worker.cluster();
        let (server, term) = (connection.server, connection.term);
        self.handle.start_on(server, term, connection.thread());
        let mut reply = Reply::new(expect, connection.profile.capabilities, next);
        let is_whole = Cell::new(true);
        let relayed = {
            let client = (&mut self.client, least_rows);
            let mut relaying = pin!(relay(connection, client, &mut reply, &is_whole, cluster));
            let grace = || if is_whole.get() { grace } else { PATIENCE_ONCE_BEGUN };
            // The monitor wakes the sessions that wait for a server that it has lost.
            poll_fn(|cx| match relaying.as_mut().poll(cx) {
                Poll::Pending if cluster.has_given_up(server, term, grace()) => {
                    Poll::Ready(Err(LinkError::passing("the server stopped answering").into()))
                }
                // A write that it acknowledges now is not on its successor.
                Poll::Ready(Ok(_)) if cluster.servers[server].is_fenced(term) => {
                    Poll::Ready(Err(LinkError::passing("it is no longer the primary").into()))
                }
                polled => polled,
            })
            .await
        };
        connection.spoiled |= self.handle.finish();
        let is_whole = is_whole.get();
        match relayed {
            Ok(length) => Ok(Tail { outcome: reply.outcome, length, is_whole }),
            Err(End::ServerLost(error)) if is_whole => Err(Broken::Unanswered(error)),
            Err(end) => Err(Broken::End(end)),
        }
    }

    pub(super) async fn send_tail(&mut self, side: Side, tail: &Tail) -> Result<(), End> {
        if let Some(connection) = &mut self.connections[side as usize] {
            let channel = &mut connection.link.channel;
            self.client.write(&channel.buffered()[..tail.length]).await?;
            channel.consume(tail.length);
        }
        Ok(())
    }
}

/// Returns the length of the tail.
async fn relay(
    connection: &mut Connection,
    (client, least_rows): (&mut Channel, u64),
    reply: &mut Reply,
    is_whole: &Cell<bool>,
    cluster: &Cluster,
) -> Result<usize, End> {
    connection.link.flush().await?;
    let server = &mut connection.link.channel;
    // A read on a replica takes no locks, and watching the client costs every read a little.
    let (watches_client, mut client_left) = (connection.server == PRIMARY, false);
    let (mut length, mut gate) = (0, Gate::new(reply, least_rows));
    loop {
        length += reply.scan(&mut server.buffered()[length..]).map_err(LinkError::from)?;
        let dropped = gate.trim(reply, &mut server.buffered()[..length]);
        server.consume(dropped);
        length -= dropped;
        if reply.is_done() {
            return Ok(length);
        }
        if reply.wants_file() && connection.server != PRIMARY {
            return Err(LinkError::from(Malformed).into());
        }
        if length > 0 && gate.is_open() {
            is_whole.set(false);
            client.write(&server.buffered()[..length]).await?;
            server.consume(std::mem::take(&mut length));
        }
        if reply.wants_file() {
            connection.link.is_writing = true;
            reply.sequence = Box::pin(relay_file(client, server)).await?;
            connection.link.is_writing = false;
            reply.file_sent();
        }
        let mut silence = None;
        let filled = poll_fn(|cx| {
            let filled = server.poll_fill(cx);
            if filled.is_pending() && cluster.servers[connection.server].term() != connection.term {
                let silence = silence
                    .get_or_insert_with(|| Box::pin(cluster.await_unheard(&connection.facts)));
                return silence.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()));
            }
            // A server gives up waiting for a lock when its client goes, so it must see that.
            if filled.is_pending()
                && watches_client
                && !client_left
                && matches!(client.poll_readable(cx), Poll::Ready(Err(_)))
            {
                (client_left, connection.spoiled) = (true, true);
                server.stop_writing()?;
            }
            filled
        });
        match filled.await {
            Ok(()) => {}
            Err(error) if client_left => return Err(End::Client(error)),
            Err(error) => return Err(End::ServerLost(error.into())),
        }
    }
}

/// Passes the file of a `LOAD DATA LOCAL` from the client to the server. It ends with an empty
/// packet. Returns the next sequence number.
async fn relay_file(client: &mut Channel, server: &mut Channel) -> Result<u8, End> {
    let (mut unsent, mut continued, mut last) = (0, false, None);
    loop {
        let bytes = client.buffered();
        let mut at = unsent.min(bytes.len());
        unsent -= at;
        while unsent == 0
            && last.is_none()
            && let Some((length, sequence)) = packet::header(&bytes[at..])
        {
            last = (length == 0 && !continued).then_some(sequence);
            continued = length == MAX_PAYLOAD;
            let step = (HEADER + length).min(bytes.len() - at);
            (at, unsent) = (at + step, HEADER + length - step);
        }
        server.write(&bytes[..at]).await.map_err(LinkError::from)?;
        client.consume(at);
        match last {
            Some(sequence) => return Ok(sequence.wrapping_add(1)),
            None => client.fill().await?,
        }
    }
}
