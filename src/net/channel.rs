//! Packets over a stream.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Shutdown};
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};
use std::thread::{self, ThreadId};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::ReadBuf;
use tokio::net::TcpStream;
use tokio::task::unconstrained;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::buffer::{Buffer, new_payload};
use super::stream::Stream;
use crate::wire::packet::{self, HEADER, MAX_PAYLOAD};

/// No driver sends more than this as one payload, so a peer that does is not waited for.
pub const MOST_DRAINED: usize = 1 << 30;

/// How far to look for the end of the stream. It leaves room in the buffer.
const READ_AHEAD: usize = 16 << 10;

pub struct Channel {
    stream: Stream,
    input: Buffer,
    /// The thread whose runtime watches the socket.
    home: ThreadId,
    /// How long the peer may stall in the middle of a packet, and how long it may not read.
    pub read_patience: Option<Duration>,
    pub write_patience: Option<Duration>,
}

/// A payload, joined from all its packets.
pub struct Packet {
    pub payload: Vec<u8>,
    /// The sequence number that the answer starts with.
    pub next: u8,
    /// Whether it was longer than the limit, in which case the payload is cut short.
    pub too_large: bool,
}

impl Packet {
    /// Whether it was numbered from 0, as a command must be.
    pub fn starts_exchange(&self) -> bool {
        usize::from(self.next) == (self.payload.len() / MAX_PAYLOAD + 1) % 256
    }
}

impl Channel {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        Stream::new(socket).map(Self::over)
    }

    pub fn peer(&mut self) -> io::Result<IpAddr> {
        Ok(self.stream.socket().peer_addr()?.ip())
    }

    pub fn is_encrypted(&self) -> bool {
        matches!(self.stream, Stream::Tls(_))
    }

    pub async fn accept_tls(mut self, acceptor: &TlsAcceptor) -> io::Result<Self> {
        let Stream::Plain(socket) = self.stream else { return Err(ErrorKind::InvalidData.into()) };
        // A client does not wait before its hello, so some of that may have been read already.
        let mut early = &*self.input.bytes();
        let mut fed = Ok(());
        let handshake = acceptor.accept_with(socket, |tls| {
            while !early.is_empty() && fed.is_ok() {
                fed = match tls.read_tls(&mut early) {
                    Ok(0) => Err(ErrorKind::InvalidData.into()),
                    Ok(_) => tls.process_new_packets().map(drop).map_err(io::Error::other),
                    Err(error) => Err(error),
                };
            }
        });
        fed?;
        Ok(Self::encrypted(handshake.await?.into()))
    }

    pub async fn connect_tls(
        self,
        connector: &TlsConnector,
        name: ServerName<'static>,
    ) -> io::Result<Self> {
        let Stream::Plain(socket) = self.stream else { return Err(ErrorKind::InvalidData.into()) };
        Ok(Self::encrypted(connector.connect(name, socket).await?.into()))
    }

    fn encrypted(tls: tokio_rustls::TlsStream<TcpStream>) -> Self {
        Self::over(Stream::Tls(Box::new(tls)))
    }

    fn over(stream: Stream) -> Self {
        Self {
            stream,
            input: Buffer::default(),
            home: thread::current().id(),
            read_patience: None,
            write_patience: None,
        }
    }

    /// Makes it this thread's, if it was another worker's.
    pub fn adopt(&mut self) -> io::Result<()> {
        let here = thread::current().id();
        if std::mem::replace(&mut self.home, here) == here { Ok(()) } else { self.stream.adopt() }
    }

    /// What has been read and not yet consumed.
    pub fn buffered(&mut self) -> &mut [u8] {
        self.input.bytes()
    }

    pub fn consume(&mut self, count: usize) {
        self.input.consume(count);
    }

    /// Reads at least one more byte. The end of the stream is an error.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut room = ReadBuf::new(self.input.room());
        let polled = self.stream.io().poll_read(cx, &mut room);
        let count = room.filled().len();
        self.input.filled(count);
        let polled = ready!(polled);
        super::note_read();
        Poll::Ready(match polled {
            Ok(()) if count > 0 => Ok(()),
            // Servers close without ending TLS, and rustls's words for that would only puzzle.
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
            _ => {
                Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end closed the connection"))
            }
        })
    }

    pub async fn fill(&mut self) -> io::Result<()> {
        unless_stalled(self.read_patience, |cx| self.poll_fill(cx)).await
    }

    /// Ready once there is something to read, or the peer has gone.
    pub fn poll_readable(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.buffered().is_empty() { self.poll_fill(cx) } else { Poll::Ready(Ok(())) }
    }

    /// Whether the peer has neither spoken nor closed, as far as the runtime has heard.
    pub fn is_quiet(&mut self) -> bool {
        at_once(|cx| self.poll_readable(cx)).is_pending()
    }

    /// Whether the peer has closed, even if it first sent a little more, such as a goodbye.
    pub fn has_ended(&mut self) -> bool {
        while self.buffered().len() < READ_AHEAD {
            match at_once(|cx| self.poll_fill(cx)) {
                Poll::Ready(Ok(())) => {}
                polled => return polled.is_ready(),
            }
        }
        false
    }

    /// Reads one payload. What is over `limit` is read and dropped if `drain` is set, so that a
    /// peer which is still sending can be told why it is refused.
    pub async fn read_packet(&mut self, limit: usize, drain: bool) -> io::Result<Packet> {
        let mut read = Packet { payload: new_payload(), next: 0, too_large: false };
        let mut total = 0;
        loop {
            let (length, sequence) = loop {
                match packet::header(self.buffered()) {
                    Some(header) => break header,
                    None => self.fill().await?,
                }
            };
            self.consume(HEADER);
            read.next = sequence.wrapping_add(1);
            total += length;
            read.too_large = total > limit;
            if read.too_large && (!drain || total > MOST_DRAINED) {
                return Ok(read);
            }
            let mut left = length;
            while left > 0 {
                if self.buffered().is_empty() {
                    self.fill().await?;
                }
                let bytes = self.buffered();
                let step = left.min(bytes.len());
                if !read.too_large {
                    read.payload.extend_from_slice(&bytes[..step]);
                }
                self.consume(step);
                left -= step;
            }
            if length < MAX_PAYLOAD {
                return Ok(read);
            }
        }
    }

    /// Writes at least one byte.
    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(self.stream.io().poll_write(cx, bytes))?;
        Poll::Ready(if count == 0 { Err(ErrorKind::WriteZero.into()) } else { Ok(count) })
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.io().poll_flush(cx)
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let count =
                unless_stalled(self.write_patience, |cx| self.poll_write(cx, bytes)).await?;
            bytes = &bytes[count..];
        }
        unless_stalled(self.write_patience, |cx| self.poll_flush(cx)).await
    }

    /// Writes what needs no waiting, more cheaply than [`Self::write`], and returns the rest.
    #[inline(always)]
    pub fn write_at_once<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.stream.send_at_once(bytes)..]
    }

    /// Sends payloads in one write, and returns the next sequence number.
    pub async fn write_packets(
        &mut self,
        sequence: u8,
        payloads: &[impl AsRef<[u8]>],
    ) -> io::Result<u8> {
        let mut out = Vec::new();
        let next = (payloads.iter())
            .fold(sequence, |next, payload| packet::frame(&mut out, next, payload.as_ref()));
        self.write(&out).await?;
        Ok(next)
    }

    /// Shows the peer the end of the stream, and goes on reading.
    pub fn stop_writing(&mut self) -> io::Result<()> {
        socket2::SockRef::from(&*self.stream.socket()).shutdown(Shutdown::Write)
    }

    /// Sends a few last bytes if that needs no waiting.
    pub fn write_parting(&mut self, bytes: &[u8]) {
        let _ = at_once(|cx| self.stream.io().poll_write(cx, bytes));
    }
}

/// Tries `step` once. A task that has used up its turn would otherwise find every socket busy.
fn at_once<T>(step: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    pin!(unconstrained(poll_fn(step))).poll(&mut Context::from_waker(Waker::noop()))
}

/// Sets a timer only if `step` has to wait, which a small command or reply never does.
fn unless_stalled<T>(
    patience: Option<Duration>,
    mut step: impl FnMut(&mut Context<'_>) -> Poll<io::Result<T>>,
) -> impl Future<Output = io::Result<T>> {
    let mut timer = None;
    poll_fn(move |cx| match (step(cx), patience) {
        (Poll::Pending, Some(patience)) => {
            let timer = timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)));
            timer.as_mut().poll(cx).map(|()| Err(ErrorKind::TimedOut.into()))
        }
        (polled, _) => polled,
    })
}
