//! The network between Sluice and a server. It notes each command, and can hold commands or the
//! binary log back, so that a test decides the outcome of a race.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use memchr::memmem;
use sluice_lab::{Port, Server, wait_for};

const BINLOG_DUMP: u8 = 0x12;

pub struct Gate {
    port: Port,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    commands: Vec<Vec<u8>>,
    holds: Option<String>,
    has_held: bool,
    holds_log: bool,
    /// Sluice's end of the connection that asked for the binary log last.
    follower: Option<Arc<TcpStream>>,
    is_closed: bool,
}

impl Gate {
    pub fn before(server: &Server) -> Self {
        let (port, shared) = (Port::free(), Arc::new(Shared::default()));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.number())).unwrap();
        let (own, target) = (shared.clone(), server.port());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !own.state().is_closed) {
                // While the server is down, the client is hung up on.
                let _ = join(&own, client, target);
            }
        });
        Self { port, shared }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number())
    }

    /// The number of commands so far.
    pub fn mark(&self) -> usize {
        self.shared.state().commands.len()
    }

    pub fn count_since(&self, mark: usize, wanted: impl Fn(&[u8]) -> bool) -> usize {
        self.shared.state().commands[mark..].iter().filter(|command| wanted(command)).count()
    }

    /// How many commands have contained `text`.
    pub fn count(&self, text: &str) -> usize {
        self.count_since(0, |command| contains(command, text))
    }

    /// Holds the commands that contain `text`, and lets all others go.
    pub fn hold(&self, text: &str) {
        self.change(|state| (state.holds, state.has_held) = (Some(text.into()), false));
    }

    #[track_caller]
    pub fn await_held(&self) {
        wait_for("a command to be held", || self.shared.state().has_held);
    }

    pub fn hold_log(&self) {
        self.change(|state| state.holds_log = true);
    }

    pub fn release(&self) {
        self.change(|state| (state.holds, state.holds_log) = (None, false));
    }

    /// Breaks the binary log's stream, and loses what was held of it.
    pub fn cut_log(&self) {
        self.change(|state| {
            state.follower.take().expect("no follower").shutdown(Shutdown::Both).unwrap();
            state.holds_log = false;
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.state());
        self.shared.changed.notify_all();
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.release();
        self.shared.state().is_closed = true;
        // Wakes the listener, so that it ends.
        let _ = TcpStream::connect(self.address());
    }
}

pub fn contains(command: &[u8], text: &str) -> bool {
    memmem::find(command, text.as_bytes()).is_some()
}

fn join(shared: &Arc<Shared>, client: TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (client, server) = (Arc::new(client), Arc::new(server));
    for pass in [Shared::pass_commands, Shared::pass_replies] {
        let (shared, client, server) = (shared.clone(), client.clone(), server.clone());
        thread::spawn(move || {
            let _ = pass(&shared, &client, &server);
            let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
        });
    }
    Ok(())
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn pass_commands(&self, client: &Arc<TcpStream>, mut server: &TcpStream) -> io::Result<()> {
        loop {
            let mut header = [0; 4];
            client.as_ref().read_exact(&mut header)?;
            let mut payload = vec![0; u32::from_le_bytes(header) as usize & 0xff_ffff];
            client.as_ref().read_exact(&mut payload)?;
            if header[3] == 0 {
                let mut state = self.state();
                state.commands.push(payload.clone());
                if payload.first() == Some(&BINLOG_DUMP) {
                    state.follower = Some(client.clone());
                }
                drop(self.changed.wait_while(state, |state| {
                    let is_held = state.holds.as_ref().is_some_and(|text| contains(&payload, text));
                    state.has_held |= is_held;
                    is_held
                }));
            }
            server.write_all(&[&header[..], &payload].concat())?;
        }
    }

    fn pass_replies(&self, client: &Arc<TcpStream>, mut server: &TcpStream) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = server.read(&mut buffer)? {
            drop(self.changed.wait_while(self.state(), |state| {
                state.holds_log
                    && state.follower.as_ref().is_some_and(|own| Arc::ptr_eq(own, client))
            }));
            client.as_ref().write_all(&buffer[..length])?;
        }
        Ok(())
    }
}
