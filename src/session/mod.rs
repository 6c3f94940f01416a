//! One client: its login, its state, and each of its commands from arrival to reply.

mod admission;
mod approach;
mod busiest;
mod commands;
mod diagnostics;
mod divergence;
mod effects;
mod eligibility;
mod freshness;
mod holds;
mod kill;
mod last_gtid;
mod leftovers;
mod login;
mod long_data;
mod lookup;
mod memo;
mod misses;
mod patience;
mod prepared;
mod primary;
mod registry;
mod relay;
mod repeat;
mod replica;
mod request;
mod rerun;
mod reset;
mod restore_state;
mod settle;
mod sharing;
mod statement;
mod statement_limit;
mod tally;
#[cfg(test)]
mod tests;
mod traffic;
mod transaction;
mod worker;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use tokio::net::TcpStream;
use tokio::task::coop;
use tracing::{debug, warn};

use self::admission::Login;
pub use self::holds::Holds;
use self::leftovers::Leftovers;
pub use self::lookup::LONGEST_SIGNATURE;
use self::prepared::PreparedStatements;
use self::registry::Handle;
pub use self::statement::{LONGEST_LOOKUP, binding_settings};
pub use self::traffic::ByReason;
use self::transaction::Transaction;
pub use self::worker::{Shared, Worker};
use crate::net::{Channel, LinkError};
use crate::pool::{Connection, Profile, Seat, Settings};
use crate::wire::handshake::Nonce;
use crate::wire::{ServerError, Status, code, packet};

/// Why a session is over.
#[derive(Debug, thiserror::Error)]
enum End {
    /// Between commands, so its connections are fit for others.
    #[error("the client left")]
    Left,
    #[error("the client's connection failed: {0}")]
    Client(#[from] io::Error),
    /// A session that loses state, or does not know what became of a write, never carries on.
    #[error("its server connection was lost: {0}")]
    ServerLost(#[from] LinkError),
    #[error("it was killed, released, idle for longer than wait_timeout, or its user was removed")]
    Closed,
    /// The client has been told. The text stays out of the log, as it may repeat what the client sent.
    #[error("it was refused with error {0}")]
    Refused(u16),
}

/// Which of a session's two server connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Side {
    Primary = 0,
    Replica = 1,
}

const SIDES: [Side; 2] = [Side::Primary, Side::Replica];

struct Session {
    worker: Rc<Worker>,
    handle: Arc<Handle>,
    client: Channel,
    nonce: Nonce,
    knows_plugins: bool,
    failed_logins: u8,
    login: Arc<Login>,
    profile: Profile,
    settings: Settings,
    /// Whether the primary connection may have other settings than `settings`.
    unlearnt: bool,
    /// The flags for replies that Sluice makes itself.
    status: Status,
    /// By [`Side`]. Each is kept for a statement, while the session holds state on it, or
    /// ("lingering") while only what its last statements left there has not been saved.
    connections: [Option<Box<Connection>>; 2],
    transaction: Transaction,
    holds: Holds,
    leftovers: Leftovers,
    prepared: PreparedStatements,
    /// A reply from a lane, until the command ends. The processor mispredicts the return from each
    /// call that is open across a socket call, so it is sent from within as few as possible.
    unsent: Option<Seat>,
}

/// Serves one client until it leaves, and holds `_place` for as long.
pub async fn serve(worker: Rc<Worker>, socket: TcpStream, _place: impl Sized) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let entry = worker.shared.registry.enter(waker);
    let handle = &entry.handle;
    let mut life = pin!(async {
        let mut session = match Box::pin(Session::log_in(&worker, handle, socket)).await {
            Ok(session) => session,
            Err(end) => return end,
        };
        let Err(end) = session.run().await;
        if matches!(end, End::Left) {
            session.leave();
        }
        session.blame(end)
    });
    // Dropping a session at any point is safe: it closes the server connections that it has.
    let end =
        poll_fn(
            |cx| if handle.is_closed() { Poll::Ready(End::Closed) } else { life.as_mut().poll(cx) },
        )
        .await;
    match end {
        End::ServerLost(_) => warn!(client = handle.id, "disconnected a client, because {end}"),
        _ => debug!(client = handle.id, "a session ended, because {end}"),
    }
}

/// What ends the wait between commands.
enum Event {
    Command,
    ClientGone,
    ServerGone(Side),
    Evicted,
}

impl Session {
    async fn run(&mut self) -> Result<std::convert::Infallible, End> {
        loop {
            self.idle().await?;
            // A server refuses a command of exactly that size too.
            let limit = self.worker.view().primary.max_allowed_packet.saturating_sub(1);
            let packet = self.client.read_packet(limit, true).await?;
            if packet.too_large {
                let message = "Got a packet bigger than 'max_allowed_packet' bytes";
                let error = ServerError::new(code::PACKET_TOO_LARGE, message);
                return Err(admission::turn_away(&mut self.client, packet.next, error).await);
            }
            // A client that has lost step would have the rest of a file or a value run as commands.
            if !packet.starts_exchange() {
                let error = ServerError::new(code::OUT_OF_ORDER, "Got packets out of order");
                return Err(admission::turn_away(&mut self.client, packet.next, error).await);
            }
            self.command(packet).await?;
            if let Some(seat) = self.unsent.take() {
                self.worker.lanes.send_queued();
                let rest = self.client.write_at_once(&seat.reply);
                if !rest.is_empty() {
                    self.client.write(rest).await?;
                }
            }
            // One read can bring thousands of commands that Sluice answers without ever waiting.
            if !self.client.buffered().is_empty() {
                coop::consume_budget().await;
            }
        }
    }

    /// Waits for the client's next command, giving up connections that others need.
    async fn idle(&mut self) -> Result<(), End> {
        let timeouts = self.settings.variables.timeouts.or(self.login.timeouts);
        (self.client.read_patience, self.client.write_patience) = (timeouts.read, timeouts.write);
        // Until the settings have been learnt, the server knows the limit and enforces it.
        let timeout = timeouts.idle.filter(|_| !self.unlearnt);
        self.handle.set_timeout(timeout);
        loop {
            self.release_spare();
            let retained_since = self.lingering().next().map(|_| self.worker.cluster().now());
            let lingering = self.lingering().next().map(|_| self.worker.linger(&self.handle));
            if self.lingering().any(|server| self.worker.pool.has_waiters(server)) {
                self.handle.evict();
            }
            let event = poll_fn(|cx| {
                if self.handle.is_dismissed()
                    && !self.transaction.is_open()
                    && !self.holds.has_locked_tables()
                {
                    return Poll::Ready(Event::ClientGone);
                }
                self.trim_statement_caches(cx);
                for side in SIDES {
                    if let Some(connection) = &mut self.connections[side as usize]
                        && connection.link.channel.poll_readable(cx).is_ready()
                    {
                        return Poll::Ready(Event::ServerGone(side));
                    }
                }
                if lingering.is_some() && self.handle.take_eviction() {
                    return Poll::Ready(Event::Evicted);
                }
                (self.client.poll_readable(cx))
                    .map(|read| read.map_or(Event::ClientGone, |()| Event::Command))
            })
            .await;
            drop(lingering);
            if let Some(since) = retained_since {
                let idle_time = self.worker.cluster().now().since(since);
                self.connections
                    .iter_mut()
                    .flatten()
                    .for_each(|each| each.record_idle_time(idle_time));
            }
            match event {
                Event::Command => break,
                Event::ClientGone => return Err(End::Left),
                Event::ServerGone(side) => self.discard_closed_connection(side)?,
                Event::Evicted => Box::pin(self.let_go()).await?,
            }
        }
        self.handle.set_timeout(None);
        self.handle.begin_command();
        Ok(())
    }

    /// The server enforces `wait_timeout` too, and may do so before Sluice.
    fn discard_closed_connection(&mut self, side: Side) -> Result<(), End> {
        let has_timed_out = self.connection(side).is_some_and(|connection| {
            let payload = packet::payloads(connection.link.channel.buffered()).next();
            let error = payload.and_then(|payload| ServerError::parse(payload).ok());
            error.is_some_and(|error| error.code == code::IDLE_TIMEOUT)
        });
        let result = self.lose(side, io::Error::other("the server closed it").into());
        if result.is_err() && has_timed_out {
            self.handle.time_out();
            return Err(End::Closed);
        }
        result
    }

    /// A server closes the connection when it is shown that the client has gone.
    fn blame(&mut self, end: End) -> End {
        if matches!(end, End::ServerLost(_)) && self.client.has_ended() { End::Left } else { end }
    }

    /// Whether nothing ties the session to its primary connection.
    fn is_free(&self) -> bool {
        !self.transaction.is_open() && self.holds_nothing()
    }

    /// Whether nothing does but a transaction that could as well begin on another.
    fn has_only_begun(&self) -> bool {
        self.transaction.is_empty() && self.holds_nothing()
    }

    fn holds_nothing(&self) -> bool {
        self.holds.is_empty()
            && !self.prepared.has_cursors()
            && !self.settings.variables.finds_last_insert
    }

    /// Returns to the pool what others can use. The rest is closed, which ends all state on it.
    fn leave(&mut self) {
        self.leftovers.clear();
        self.release_spare();
    }

    async fn send(&mut self, sequence: u8, payload: &[u8]) -> Result<(), End> {
        self.client.write_packets(sequence, &[payload]).await?;
        Ok(())
    }

    /// Answers a command with an error of Sluice's own.
    async fn refuse(&mut self, sequence: u8, error: ServerError) -> Result<(), End> {
        let payload = error.payload();
        self.leftovers.refused(error);
        self.send(sequence, &payload).await
    }
}

impl Drop for Session {
    /// MySQL tells a client that it is disconnected for being idle. MariaDB does not.
    fn drop(&mut self) {
        if self.handle.has_timed_out() && !self.worker.view().primary.dialect.mariadb {
            let message = "The client was disconnected by the server because of inactivity. See \
                           wait_timeout and interactive_timeout for configuring this behavior.";
            let mut bytes = Vec::new();
            packet::frame(&mut bytes, 0, &ServerError::new(code::IDLE_TIMEOUT, message).payload());
            self.client.write_parting(&bytes);
        }
    }
}
