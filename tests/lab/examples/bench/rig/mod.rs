//! Both ends of a benchmark in one thread, so that the proxy between them is the limit even with
//! two CPUs. Its sockets block, and each is read once when it is reported ready.

mod load;
mod stand_in;

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;
use std::{io, thread};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};

use self::load::Load;
use self::stand_in::StandIn;
use crate::comparison::Count;
use crate::servers::Shape;
use crate::{Result, or_report};

type Outcome = Result<(Count, Vec<TcpStream>)>;

/// Whose a socket is. The stand-in's links are numbered, and so are the clients.
#[derive(Clone, Copy)]
enum Source {
    Control,
    Client(usize),
    Proxy(usize),
    Server(usize),
}

impl Source {
    fn token(self) -> Token {
        Token(match self {
            Source::Control => 0,
            Source::Client(at) => at << 2 | 1,
            Source::Proxy(at) => at << 2 | 2,
            Source::Server(at) => at << 2 | 3,
        })
    }

    fn of(Token(token): Token) -> Source {
        match token & 3 {
            0 => Source::Control,
            1 => Source::Client(token >> 2),
            2 => Source::Proxy(token >> 2),
            _ => Source::Server(token >> 2),
        }
    }
}

pub struct Rig {
    /// Where the stand-in listens.
    pub port: u16,
    /// `None` tells the thread to end.
    orders: Sender<Option<(Vec<TcpStream>, Duration)>>,
    outcomes: Receiver<Outcome>,
    waker: Waker,
}

impl Rig {
    pub fn start(server: u16, shape: Shape) -> Result<Rig> {
        let (poll, listener) = (Poll::new()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let port = listener.local_addr()?.port();
        let waker = Waker::new(poll.registry(), Source::Control.token())?;
        let sockets = Sockets { registry: poll.registry().try_clone()?, room: vec![0; 64 << 10] };
        let stand_in = StandIn::new(listener, server, shape, &sockets)?;
        let ((orders, inbox), (outbox, outcomes)) = (mpsc::channel(), mpsc::channel());
        let turns = Turns { poll, sockets, stand_in, shape, inbox, outbox };
        thread::spawn(|| or_report("the load generator", turns.take()));
        Ok(Rig { port, orders, outcomes, waker })
    }

    /// Has each client, which has logged in, ask again as soon as it is answered.
    pub fn drive(&self, clients: Vec<TcpStream>, length: Duration) -> Outcome {
        self.orders.send(Some((clients, length)))?;
        self.waker.wake()?;
        self.outcomes.recv()?
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if self.orders.send(None).is_ok() && self.waker.wake().is_ok() {
            // Returns when the thread has ended.
            let _ = self.outcomes.recv();
        }
    }
}

struct Turns {
    poll: Poll,
    sockets: Sockets,
    stand_in: StandIn,
    shape: Shape,
    inbox: Receiver<Option<(Vec<TcpStream>, Duration)>>,
    outbox: Sender<Outcome>,
}

impl Turns {
    fn take(mut self) -> Result<()> {
        let (mut events, mut load) = (Events::with_capacity(1024), None::<Load>);
        loop {
            // Under load it spins, or the proxy would pay for waking it.
            match self.poll.poll(&mut events, load.as_ref().map(|_| Duration::ZERO)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            }
            for event in &events {
                match Source::of(event.token()) {
                    Source::Control => {
                        self.stand_in.accept(&self.sockets)?;
                        match self.inbox.try_recv() {
                            Ok(Some((clients, length))) => {
                                load =
                                    Some(Load::start(clients, self.shape, length, &self.sockets));
                            }
                            Err(TryRecvError::Empty) => {}
                            _ => return Ok(()),
                        }
                    }
                    Source::Client(at) => {
                        load.iter_mut().for_each(|load| load.hear(at, &mut self.sockets));
                    }
                    end => self.stand_in.hear(end, event.is_read_closed(), &mut self.sockets),
                }
            }
            if let Some(over) = load.take_if(|load| load.is_over()) {
                self.outbox.send(over.finish(&self.sockets))?;
            }
        }
    }
}

struct Sockets {
    registry: Registry,
    room: Vec<u8>,
}

impl Sockets {
    fn watch(&self, socket: &impl AsRawFd, source: Source) -> io::Result<()> {
        let socket = &mut SourceFd(&socket.as_raw_fd());
        self.registry.register(socket, source.token(), Interest::READABLE)
    }

    fn forget(&self, socket: &TcpStream) -> io::Result<()> {
        self.registry.deregister(&mut SourceFd(&socket.as_raw_fd()))
    }

    /// Adds what has arrived to `bytes`.
    fn read(&mut self, mut socket: &TcpStream, source: Source, bytes: &mut Vec<u8>) -> Result<()> {
        let length = socket.read(&mut self.room)?;
        if length == 0 {
            return Err("a connection was closed".into());
        }
        bytes.extend_from_slice(&self.room[..length]);
        if length == self.room.len() {
            self.report_again(socket, source)?;
        }
        Ok(())
    }

    /// Otherwise what is left unread is reported only when more arrives.
    fn report_again(&self, socket: &TcpStream, source: Source) -> io::Result<()> {
        self.forget(socket).and_then(|()| self.watch(socket, source))
    }
}
