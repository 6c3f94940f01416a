//! What a workload connects to: Sluice, another proxy, or a server.

use std::io::{Read, Write};
use std::path::{self, Path};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::{PATIENCE, Port, Process, Proxy, Scratch};

use crate::client::{Client, socket_to};
use crate::machine::{self, Cpus};
use crate::peers::{self, Backends};
use crate::servers::{ON_REPLICA, Servers};
use crate::{Args, Result, or_report};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Sluice,
    Direct,
    HAProxy,
    ProxySQL,
    MaxScale,
}

pub struct Target {
    pub kind: Kind,
    pub port: u16,
    running: Running,
}

enum Running {
    Nothing,
    Sluice { proxy: Proxy, admin: Option<Port> },
    Peer { process: Process, _ports: [Port; 4] },
}

impl Target {
    pub fn direct(port: u16) -> Target {
        Target { kind: Kind::Direct, port, running: Running::Nothing }
    }

    /// Does not wait for it to serve. `settings` is TOML: top-level keys, and then sections.
    pub fn sluice(args: &Args, servers: &Servers, replica: u16, settings: &str) -> Result<Target> {
        let port = Port::free();
        let real = format!("\"{}\"", servers.replica().address());
        let cluster = servers.config().replace(&real, &format!("\"127.0.0.1:{replica}\""));
        let mut config = format!("listen = '127.0.0.1:{}'\n{settings}\n{cluster}", port.number());
        // Only the admin port tells how far a filter has come.
        let admin = settings.contains("[[filter]]").then(Port::free);
        if let Some(admin) = &admin {
            config += &format!("[admin]\nlisten = '127.0.0.1:{}'\n", admin.number());
        }
        let proxy = Proxy::launch_on(port, path::absolute(&args.sluice)?, &config, "info");
        Ok(Target {
            kind: Kind::Sluice,
            port: proxy.port(),
            running: Running::Sluice { proxy, admin },
        })
    }

    fn peer(
        kind: Kind,
        command: impl FnOnce(&Path, [u16; 4]) -> Result<Command>,
    ) -> Result<Target> {
        let (home, ports) = (Scratch::new(), [(); 4].map(|()| Port::free()));
        let command = command(home.path(), ports.each_ref().map(Port::number))?;
        let process = home.spawn(&command, &home.path().join("output.log"));
        Ok(Target {
            kind,
            port: ports[0].number(),
            running: Running::Peer { process, _ports: ports },
        })
    }

    /// All that are to be compared, ready, each with one thread on the proxy's CPU.
    pub fn line_up(
        args: &Args,
        cpus: &Cpus,
        servers: &Servers,
        backends: Backends,
        sections: &str,
    ) -> Vec<Target> {
        let mut started = vec![
            Target::sluice(args, servers, backends.replica, &format!("threads = 1\n{sections}")),
            Ok(Target::direct(backends.sole)),
            Target::peer(Kind::HAProxy, |home, ports| peers::haproxy(home, ports[0], backends)),
        ];
        started.extend(args.proxysql.iter().map(|program| {
            Target::peer(Kind::ProxySQL, |home, ports| {
                peers::proxysql(&path::absolute(program)?, home, ports, backends, servers.mysqld())
            })
        }));
        started.extend(args.maxscale.iter().map(|program| {
            Target::peer(Kind::MaxScale, |home, ports| {
                peers::maxscale(&path::absolute(program)?, home, ports[0], backends)
            })
        }));
        let settle = |target: Result<Target>| {
            let mut target = target?;
            target.await_ready()?;
            target.pid().map_or(Ok(()), |pid| cpus.give_one_to(pid))?;
            Ok(target)
        };
        started.into_iter().filter_map(|target| or_report("start-up", settle(target))).collect()
    }

    /// Until a proxy that splits reads sends them to the replica, and any filter answers.
    pub fn await_ready(&mut self) -> Result<()> {
        let splits = !matches!(self.kind, Kind::Direct | Kind::HAProxy);
        let mut client = None;
        self.wait_until("serve reads", |target| {
            let mut open = client.take().map_or_else(|| Client::connect(target.port), Ok)?;
            let on_replica = open.run(ON_REPLICA)? == 1;
            client = Some(open);
            Ok(on_replica || !splits)
        })?;
        client.map_or(Ok(()), Client::quit)?;
        if matches!(self.running, Running::Sluice { admin: Some(_), .. }) {
            self.await_metric("sluice_filter_answering", 1)?;
        }
        Ok(())
    }

    pub fn await_metric(&mut self, name: &str, least: u64) -> Result<()> {
        self.wait_until(&format!("reach {name} {least}"), |target| {
            Ok(target.metric(name)? >= least as f64)
        })
    }

    fn metric(&self, name: &str) -> Result<f64> {
        let Running::Sluice { admin: Some(admin), .. } = &self.running else {
            return Err("it has no admin port".into());
        };
        let (mut socket, mut page) = (socket_to(admin.number())?, String::new());
        socket.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
        socket.read_to_string(&mut page)?;
        let line = page.lines().find_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        Ok(line.ok_or("there is no such metric")?.1.parse()?)
    }

    fn wait_until(
        &mut self,
        what: &str,
        mut ready: impl FnMut(&Self) -> Result<bool>,
    ) -> Result<()> {
        let start = Instant::now();
        loop {
            let cause = match ready(self) {
                Ok(true) => return Ok(()),
                Ok(false) => "not in time".into(),
                Err(error) => error,
            };
            if self.has_ended() || start.elapsed() > PATIENCE {
                let log = machine::last_lines(&self.log());
                return Err(format!("{:?} did not {what}: {cause}\n{log}", self.kind).into());
            }
            // Asking costs the proxy CPU time, and a twentieth more of a wait hardly shows.
            thread::sleep((start.elapsed() / 20).max(Duration::from_millis(2)));
        }
    }

    fn has_ended(&mut self) -> bool {
        match &mut self.running {
            Running::Nothing => false,
            Running::Sluice { proxy, .. } => proxy.exit_status().is_some(),
            Running::Peer { process, .. } => process.exit_status().is_some(),
        }
    }

    fn log(&self) -> String {
        match &self.running {
            Running::Nothing => String::new(),
            Running::Sluice { proxy, .. } => proxy.log(),
            Running::Peer { process, .. } => process.log(),
        }
    }

    fn pid(&self) -> Option<u32> {
        match &self.running {
            Running::Nothing => None,
            Running::Sluice { proxy, .. } => Some(proxy.pid()),
            Running::Peer { process, .. } => Some(process.pid()),
        }
    }

    /// In seconds. With no proxy, none.
    pub fn cpu_time(&self) -> Result<f64> {
        self.pid().map_or(Ok(0.0), |pid| Ok(machine::cpu_time(pid)?.as_secs_f64()))
    }

    pub fn peak_memory(&self) -> Result<f64> {
        self.pid().map_or(Ok(0.0), machine::peak_memory)
    }
}
