//! A stretch of network that a test can cut or silence.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use rustix::net::sockopt::{set_socket_linger, socket_linger};

use crate::port::Port;
use crate::server::Server;

/// Passes connections on to a server, until it is dropped.
pub struct Relay {
    port: Port,
    wires: Arc<Wires>,
}

#[derive(Default)]
struct Wires {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    newcomers: Welcome,
    open: HashMap<usize, Connection>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Welcome {
    #[default]
    Pass,
    Hold,
    Refuse,
    Closed,
}

struct Connection {
    client: Arc<TcpStream>,
    is_held: bool,
    /// How many more things its client may send.
    sends_left: Option<usize>,
}

impl Relay {
    pub fn start(port: Port, server: &Server) -> Relay {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.number()));
        let listener = listener.expect("cannot listen for a relay");
        let relay = Relay { port, wires: Arc::default() };
        let (wires, target) = (relay.wires.clone(), server.port());
        thread::spawn(move || wires.accept(&listener, target));
        relay
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number())
    }

    /// Breaks every open connection. Unlike `KILL`, this lets running statements go on.
    pub fn cut(&self) {
        self.wires.change(|state| {
            for (_, connection) in state.open.drain() {
                let _ = connection.client.shutdown(Shutdown::Both);
            }
        });
    }

    /// Each of the `count` newest connections carries `sends` more commands, and the next gets a TCP
    /// reset, as from a host that no longer knows the connection.
    pub fn doom_newest(&self, count: usize, sends: usize) {
        let mut state = self.wires.state();
        let mut open: Vec<_> = state.open.iter_mut().collect();
        open.sort_by_key(|(id, _)| Reverse(**id));
        open[..count].iter_mut().for_each(|(_, own)| own.sends_left = Some(sends));
    }

    /// Breaks every open connection, and every new one until [`Relay::resume`].
    pub fn refuse(&self) {
        self.refuse_new();
        self.cut();
    }

    pub fn refuse_new(&self) {
        self.wires.change(|state| state.newcomers = Welcome::Refuse);
    }

    /// Nothing passes either way, not even a close, on open connections or on new ones.
    pub fn black_hole(&self) {
        self.black_hole_new();
        self.black_hole_open();
    }

    /// Silences only the connections that are open now, like a firewall that has forgotten them.
    pub fn black_hole_open(&self) {
        self.wires.change(|state| state.hold_open(true));
    }

    /// New connections are accepted, and hear nothing.
    pub fn black_hole_new(&self) {
        self.wires.change(|state| state.newcomers = Welcome::Hold);
    }

    /// What was held back arrives late, as TCP would have it. To lose it, call [`Relay::cut`] first.
    pub fn resume(&self) {
        self.wires.change(|state| {
            state.newcomers = Welcome::Pass;
            state.hold_open(false);
        });
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.wires.change(|state| state.newcomers = Welcome::Closed);
        self.cut();
        // Wakes the listener, so that it ends.
        let _ = TcpStream::connect(self.address());
    }
}

impl State {
    fn hold_open(&mut self, is_held: bool) {
        self.open.values_mut().for_each(|connection| connection.is_held = is_held);
    }
}

impl Wires {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, target: u16) {
        for (id, client) in listener.incoming().flatten().map(Arc::new).enumerate() {
            let mut state = self.state();
            let is_held = match state.newcomers {
                Welcome::Closed => return,
                Welcome::Refuse => continue,
                welcome => welcome == Welcome::Hold,
            };
            state.open.insert(id, Connection { client: client.clone(), is_held, sends_left: None });
            let wires = self.clone();
            thread::spawn(move || {
                let _ = wires.join(id, &client, target);
                wires.state().open.remove(&id);
            });
        }
    }

    fn join(&self, id: usize, client: &TcpStream, target: u16) -> io::Result<()> {
        if self.await_passage(id) {
            let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
            server.set_nodelay(true)?;
            client.set_nodelay(true)?;
            thread::scope(|scope| {
                scope.spawn(|| self.pump(id, &server, client, || true));
                self.pump(id, client, &server, || self.count_send(id));
            });
        }
        Ok(())
    }

    fn pump(
        &self,
        id: usize,
        mut from: &TcpStream,
        mut to: &TcpStream,
        may_pass: impl Fn() -> bool,
    ) {
        let mut buffer = [0; 16 << 10];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let passes = self.await_passage(id) && length > 0 && may_pass();
            if !passes || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        // With SO_LINGER, closing the socket sends a reset, which no FIN may precede.
        if socket_linger(to).is_ok_and(|timeout| timeout.is_none()) {
            let _ = to.shutdown(Shutdown::Both);
        }
    }

    /// False if that was one too many.
    fn count_send(&self, id: usize) -> bool {
        let mut state = self.state();
        let Some(Connection { client, sends_left: Some(left), .. }) = state.open.get_mut(&id)
        else {
            return true;
        };
        if *left == 0 {
            set_socket_linger(&**client, Some(Duration::ZERO)).expect("cannot set SO_LINGER");
            return false;
        }
        *left -= 1;
        true
    }

    /// Waits while the connection is held. False if it has been cut.
    fn await_passage(&self, id: usize) -> bool {
        let is_held = |state: &mut State| state.open.get(&id).is_some_and(|open| open.is_held);
        self.changed.wait_while(self.state(), is_held).unwrap().open.contains_key(&id)
    }
}
