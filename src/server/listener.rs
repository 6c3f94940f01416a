//! Accepts clients, up to the limit, and hands them to the workers.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::warn;

use crate::cluster::Cluster;
use crate::log::Seldom;
use crate::wire::{ServerError, code, packet};
use crate::{net, redis};

const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What the clients of a port speak.
#[derive(Clone, Copy)]
pub enum Protocol {
    Mysql,
    Redis,
}

pub enum Order {
    Serve(Protocol, std::net::TcpStream),
    /// They have no transaction to finish.
    DropRedisClients,
}

/// A worker, as the thread that accepts clients sees it.
pub struct Inbox {
    pub orders: mpsc::UnboundedSender<Order>,
    pub clients: Arc<AtomicUsize>,
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub fn count_clients(inboxes: &[Inbox]) -> usize {
    inboxes.iter().map(|inbox| inbox.clients.load(Relaxed)).sum()
}

/// Gives each client to the worker that has the fewest. Returns if a worker has gone. The limit
/// is for the clients of all ports together.
pub async fn accept(
    (protocol, listener): (Protocol, TcpListener),
    inboxes: &[Inbox],
    cluster: &Cluster,
    open_files: u64,
) {
    // The rest is for server connections, without which no client gets an answer.
    let by_files = usize::try_from(open_files - open_files / 4).unwrap_or(usize::MAX);
    let warning = Seldom::default();
    let warn = |why: &dyn std::fmt::Display| {
        if warning.is_due() {
            warn!("turning clients away: {why}");
        }
    };
    let mut spare = File::open("/dev/null");
    loop {
        match listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => {
                let (count, most) = (count_clients(inboxes), cluster.setup().config.max_clients);
                if count >= most.min(by_files) {
                    let why = match count >= most {
                        true => format!("Sluice has its max_clients of {most}"),
                        false => format!("Sluice may open only {open_files} files"),
                    };
                    warn(&why);
                    turn_away(protocol, socket, &why);
                    continue;
                }
                let Some(inbox) = inboxes.iter().min_by_key(|inbox| inbox.clients.load(Relaxed))
                else {
                    return;
                };
                inbox.clients.fetch_add(1, Relaxed);
                if inbox.orders.send(Order::Serve(protocol, socket)).is_err() {
                    return;
                }
            }
            // Left in the backlog, the client would wait for its own timeout.
            Err(error) if net::is_out_of_descriptors(&error) && spare.is_ok() => {
                warn(&error);
                drop(spare);
                // Without a pause, in which a worker would take the descriptor.
                let accepted = poll_fn(|cx| Poll::Ready(listener.poll_accept(cx))).await;
                if let Poll::Ready(Ok((socket, _))) = accepted
                    && let Ok(socket) = socket.into_std()
                {
                    turn_away(protocol, socket, "Sluice has run out of file descriptors");
                }
                spare = File::open("/dev/null");
            }
            Err(error) => {
                warn(&error);
                sleep(ACCEPT_PAUSE).await;
                spare = spare.or_else(|_| File::open("/dev/null"));
            }
        }
    }
}

/// A new socket has room for so short a message, so this never waits.
fn turn_away(protocol: Protocol, mut socket: std::net::TcpStream, why: &str) {
    metrics::counter!("sluice_clients_refused_total").increment(1);
    let mut bytes = Vec::new();
    match protocol {
        Protocol::Mysql => {
            let message = format!("Too many connections: {why}");
            let error = ServerError::new(code::TOO_MANY_CONNECTIONS, message);
            packet::frame(&mut bytes, 0, &error.greeting_payload());
        }
        Protocol::Redis => bytes = redis::refusal(why),
    }
    let _ = socket.write_all(&bytes);
}
