//! One client's socket: reading requests and sending replies, within the limits.

use std::io;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::debug;

use super::batch::{Batch, Pace};
use super::decoder::{Decoder, Fault, Request};
use super::dialogue::{Dialogue, Next};
use super::replies::Replies;
use super::{Access, Port, bloom};
use crate::net::{self, Stream};

const LONGEST_READ: usize = 64 << 10;
/// Many clients send a whole pipeline before they read, so replies must be able to pile up.
/// Beyond this, no more requests are taken until some have been read.
const MOST_UNSENT: usize = 16 << 20;
/// Closing on unread bytes resets the connection, and the client may then lose the last reply.
const LINGER: Duration = Duration::from_secs(1);

static NEXT_ID: AtomicI64 = AtomicI64::new(1);

/// None of these holds a client's bytes, so they may be logged.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error("it left")]
    Left,
    #[error("it was refused: {0:?}")]
    Refused(Fault),
    #[error("the port is closed")]
    Closed,
    #[error("it did not log in in time")]
    Late,
    #[error("it stopped sending a command")]
    Stalled,
    #[error("it did not read its replies")]
    Deaf,
    #[error(transparent)]
    Io(#[from] io::Error),
}

struct Connection<'a> {
    port: &'a Port,
    socket: &'a mut TcpStream,
    login_deadline: Instant,
    dialogue: Dialogue,
    out: Replies,
    pace: Pace,
}

/// Serves a client until it leaves. It changes nothing, so this may be dropped at any point.
pub async fn serve(port: &Port, socket: TcpStream) {
    let Ok(mut stream) = Stream::new(socket) else { return };
    let client = NEXT_ID.fetch_add(1, Relaxed);
    let mut connection = Connection {
        port,
        socket: stream.socket(),
        login_deadline: Instant::now() + port.login_patience,
        dialogue: Dialogue::new(client, &port.terms().access),
        out: Replies::default(),
        pace: Pace::default(),
    };
    let Err(end) = connection.converse().await;
    debug!(client, "a Redis client's connection ends: {end}");
    let _ = connection.close(end).await;
}

impl Connection<'_> {
    async fn converse(&mut self) -> Result<std::convert::Infallible, End> {
        let mut decoder = Decoder::default();
        loop {
            self.receive(&mut decoder).await?;
            // In this order: the bytes, the time, the terms.
            let (arrival, terms) = (self.port.cluster.now(), self.port.terms());
            if terms.access == Access::Closed {
                return Err(End::Closed);
            }
            let mut batch = Batch::new(&terms.directory, arrival);
            self.answer(&mut decoder, &mut batch, &terms.access).await?;
        }
    }

    /// Sends replies until more bytes have arrived.
    async fn receive(&mut self, decoder: &mut Decoder) -> Result<(), End> {
        let (is_midway, room) = (decoder.is_midway(), decoder.room());
        let (reader, mut writer) = self.socket.split();
        let mut reader = reader.take(LONGEST_READ as u64);
        let count = loop {
            let unsent = self.out.unsent();
            // Its timer is set only if there is a wait, and never for a client that is just idle.
            let overdue = async {
                // That wait is the other clients' turn.
                self.pace = Pace::default();
                if !self.dialogue.is_logged_in() {
                    sleep_until(self.login_deadline).await;
                    End::Late
                } else if is_midway || !unsent.is_empty() {
                    sleep(self.port.stall_patience).await;
                    if unsent.is_empty() { End::Stalled } else { End::Deaf }
                } else {
                    std::future::pending().await
                }
            };
            let sent = tokio::select! {
                biased;
                sent = writer.write(unsent), if !unsent.is_empty() => sent?,
                count = reader.read_buf(room) => break count?,
                end = overdue => return Err(end),
            };
            self.out.mark_sent(sent);
        };
        net::note_read();
        self.pace.spend(count).await;
        if count == 0 { Err(End::Left) } else { Ok(()) }
    }

    /// Answers all the requests that are whole.
    async fn answer(
        &mut self,
        decoder: &mut Decoder,
        batch: &mut Batch<'_>,
        access: &Access,
    ) -> Result<(), End> {
        while let Some(request) = decoder.next(self.dialogue.longest()).map_err(End::Refused)? {
            let next = if self.dialogue.is_logged_in() {
                self.dialogue.hear(request, access, &mut self.out)
            } else {
                Box::pin(self.handle_request_before_login(request, access)).await?
            };
            match next {
                Next::Nothing => self.pace.spend(request.bytes.len()).await,
                Next::Ask(command) => {
                    let filter = batch.filter(request.word(1));
                    bloom::answer(command, request, filter, &mut self.pace, &mut self.out).await;
                }
                // A transaction cannot hold another, so this goes one level deep.
                Next::Replay(requests) => Box::pin(self.replay(&requests, batch, access)).await?,
                Next::Close => return Err(End::Left),
            }
            if self.out.unsent().len() > MOST_UNSENT {
                self.send_down_to(MOST_UNSENT / 2).await?;
            }
        }
        Ok(())
    }

    /// The request may carry a password, so it goes through the login throttle.
    async fn handle_request_before_login(
        &mut self,
        request: Request<'_>,
        access: &Access,
    ) -> Result<Next, End> {
        let address = self.socket.peer_addr()?.ip();
        let attempt = self.port.login_throttle.begin_attempt(address, b"default");
        let attempt = attempt.await.map_err(|_| End::Late)?;
        if attempt.is_throttled() && Instant::now() > self.login_deadline {
            return Err(End::Late);
        }
        let next = self.dialogue.hear(request, access, &mut self.out);
        if self.dialogue.take_failed_login() {
            attempt.record_failure();
            attempt.delay_failure().await;
        }
        Ok(next)
    }

    /// In pieces, as from the socket, so that other clients get their turns.
    async fn replay(
        &mut self,
        requests: &[u8],
        batch: &mut Batch<'_>,
        access: &Access,
    ) -> Result<(), End> {
        let mut decoder = Decoder::default();
        for piece in requests.chunks(LONGEST_READ) {
            decoder.room().extend_from_slice(piece);
            self.pace.spend(piece.len()).await;
            self.answer(&mut decoder, batch, access).await?;
        }
        Ok(())
    }

    async fn send_down_to(&mut self, left: usize) -> Result<(), End> {
        let patience = if self.dialogue.is_logged_in() { self.port.stall_patience } else { LINGER };
        while self.out.unsent().len() > left {
            let sending = timeout(patience, self.socket.write(self.out.unsent()));
            let sent = sending.await.map_err(|_| End::Deaf)??;
            self.out.mark_sent(sent);
        }
        Ok(())
    }

    /// Says why, if the client can hear it.
    async fn close(&mut self, end: End) -> Result<(), End> {
        match end {
            End::Deaf | End::Io(_) => return Ok(()),
            End::Left => {}
            End::Refused(fault) => self.dialogue.refuse(fault, &mut self.out),
            End::Closed => self.out.error(
                "ERR this port is closed: Sluice's configuration has lost [redis] or its password",
            ),
            End::Late => self.out.error(&format!(
                "NOAUTH Authentication required. It must come within {:?}.",
                self.port.login_patience
            )),
            End::Stalled => self.out.error(&format!(
                "ERR the rest of the command did not come within {:?}",
                self.port.stall_patience
            )),
        }
        self.send_down_to(0).await?;
        self.socket.shutdown().await?;
        let _ = timeout(LINGER, tokio::io::copy(self.socket, &mut tokio::io::sink())).await;
        Ok(())
    }
}
