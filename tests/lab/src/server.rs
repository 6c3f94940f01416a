//! One running server.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mysql::Conn;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};

use crate::client::{self, APP, MONITOR, REPLICATOR, Sql};
use crate::cluster::Options;
use crate::mysqld::Mysqld;
use crate::port::Port;
use crate::scratch::{Process, Scratch};
use crate::wait::poll;

const APP_GRANTS: &str = "SELECT, INSERT, UPDATE, DELETE, EXECUTE, CREATE, ALTER, DROP, INDEX, \
    REFERENCES, TRIGGER, EVENT, CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, \
    CREATE TEMPORARY TABLES, LOCK TABLES, RELOAD";
const MONITOR_GRANTS: &str =
    "SELECT, SHOW VIEW, TRIGGER, PROCESS, REPLICATION CLIENT, REPLICATION SLAVE";

pub struct Server {
    name: String,
    process: Mutex<Process>,
    command: Mutex<Command>,
    port: Port,
    home: PathBuf,
    scratch: Arc<Scratch>,
    pub(crate) mysqld: Arc<Mysqld>,
    pub(crate) gtid: bool,
}

impl Server {
    /// Returns before the server is ready, so that several can start at once. Index 0 is the primary.
    pub(crate) fn launch(
        index: usize,
        options: &Options,
        mysqld: &Arc<Mysqld>,
        scratch: &Arc<Scratch>,
    ) -> Server {
        let name = if index == 0 { "primary".to_owned() } else { format!("replica{index}") };
        let home = scratch.path().join(&name);
        fs::create_dir(&home).expect("cannot make a server's folder");
        scratch.run(Command::new("cp").arg("-R").arg(mysqld.template()).arg(home.join("data")));

        let port = Port::free();
        let mut command = mysqld.command();
        command.args(mysqld.storage_flags(&home)).args([
            &format!("--server-id={}", index + 1),
            &format!("--port={}", port.number()),
            &format!("--socket={}/socket", home.display()),
            &format!("--pid-file={}/pid", home.display()),
            &format!("--general-log-file={}/general.log", home.display()),
            &format!("--binlog-format={}", options.binlog_format),
            &format!("--read-only={}", u8::from(index > 0)),
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            "--log-bin=binlog",
            "--relay-log=relay",
            "--sync-binlog=0",
            "--log-bin-trust-function-creators",
            "--character-set-server=utf8mb4",
            "--max-allowed-packet=64M",
            "--max-connections=500",
            "--local-infile",
        ]);
        if mysqld.is_mariadb {
            command.arg("--log-slave-updates");
        } else {
            let gtid = if options.gtid { "ON" } else { "OFF" };
            command.args([
                &format!("--gtid-mode={gtid}"),
                &format!("--enforce-gtid-consistency={gtid}"),
                "--mysqlx=OFF",
                // Off by default in 8.4, and gone in 9.
                "--loose-mysql-native-password=ON",
            ]);
        }
        command.args(&options.flags);

        let process = Mutex::new(scratch.spawn(&command, &home.join("error.log")));
        let (scratch, mysqld) = (scratch.clone(), mysqld.clone());
        let command = Mutex::new(command);
        Server { name, process, command, port, home, scratch, mysqld, gtid: options.gtid }
    }

    pub(crate) fn await_ready(&self) {
        let answered = poll(|| !self.is_running() || self.try_root().is_ok());
        assert!(answered && self.is_running(), "{} did not start:\n{}", self.name, self.log());
    }

    /// Outside the binlog, so that replication starts from nothing.
    pub(crate) fn create_accounts(&self) {
        let mut root = self.root();
        root.run("SET sql_log_bin = 0");
        // MariaDB's installer leaves root open over TCP, without a password.
        root.run("DROP USER IF EXISTS root@'127.0.0.1', root@'::1'");
        let accounts =
            [(APP, APP_GRANTS), (MONITOR, MONITOR_GRANTS), (REPLICATOR, "REPLICATION SLAVE")];
        for (account, grants) in accounts {
            root.run(&format!("CREATE USER {} IDENTIFIED BY '{}'", account.user, account.password));
            root.run(&format!("GRANT {grants} ON *.* TO {}", account.user));
        }
        if self.mysqld.is_mariadb {
            root.run(&format!("GRANT SLAVE MONITOR ON *.* TO {}", MONITOR.user));
        }
    }

    /// `primary`, `replica1`, `replica2` and so on, as in Sluice's configuration.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// A new connection with every privilege. It can write even to a replica.
    #[track_caller]
    pub fn root(&self) -> Conn {
        match self.try_root() {
            Ok(connection) => connection,
            Err(error) => panic!("cannot connect to {}: {error}", self.name),
        }
    }

    fn try_root(&self) -> mysql::Result<Conn> {
        let socket = self.home.join("socket").display().to_string();
        Conn::new(client::options().socket(Some(socket)).user(Some("root")))
    }

    /// The server's error log.
    pub fn log(&self) -> String {
        self.process().log()
    }

    pub(crate) fn general_log(&self) -> PathBuf {
        self.home.join("general.log")
    }

    pub fn is_running(&self) -> bool {
        self.process().exit_status().is_none()
    }

    /// As in a crash.
    pub fn kill(&self) {
        self.process().kill();
    }

    /// Begins a clean shutdown.
    pub fn terminate(&self) {
        self.process().signal(Signal::TERM);
    }

    /// Its sockets stay open, and nothing answers on them.
    pub fn pause(&self) {
        let process = self.process();
        process.signal(Signal::STOP);
        // On a busy machine its threads can answer another query before the signal stops them.
        let pid = Pid::from_raw(process.pid() as i32).expect("a process id");
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), options).expect("cannot wait for a server to pause");
    }

    pub fn resume(&self) {
        self.process().signal(Signal::CONT);
    }

    /// Kills it if it runs, and starts it again with the same data and port.
    pub fn restart(&self) {
        self.kill();
        *self.process() = self.scratch.spawn(&self.command(), &self.home.join("error.log"));
        self.await_ready();
    }

    /// Restarts it with added `flags` and `environment` variables, which later restarts keep.
    pub fn restart_with(&self, flags: &[&str], environment: &[(&str, &str)]) {
        self.command().args(flags).envs(environment.iter().copied());
        self.restart();
    }

    /// It stays so after a restart.
    pub fn set_read_only(&self, is_read_only: bool) {
        let value = u8::from(is_read_only);
        self.root().run(&format!("SET GLOBAL read_only = {value}"));
        // The last mention of a flag counts.
        self.command().arg(format!("--read-only={value}"));
    }

    fn command(&self) -> MutexGuard<'_, Command> {
        self.command.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
