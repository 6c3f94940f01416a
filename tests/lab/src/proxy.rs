//! A running `sluice`.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, thread};

use mysql::{Conn, OptsBuilder};
use rustix::process::Signal;

use crate::client::APP;
use crate::cluster::Cluster;
use crate::port::Port;
use crate::scratch::{Process, Scratch};
use crate::wait::{poll, wait_for};

const TEST_LOG: &str = "info,sluice::route=debug";
const RELOADED: &str = "reloaded the configuration";
const NOT_RELOADED: &str = "the configuration stays as it was";
const ER_SECURE_TRANSPORT_REQUIRED: u16 = 3159;

/// Killed on drop. If the test is failing, the end of its log is printed.
pub struct Proxy {
    process: Process,
    port: Port,
    home: PathBuf,
}

impl Proxy {
    /// In front of `cluster`. `extra` is TOML: top-level keys, if any, and then sections.
    pub fn start(binary: impl AsRef<Path>, cluster: &Cluster, extra: &str) -> Proxy {
        let mut proxy = Proxy::launch(binary, &format!("{extra}\n{}", cluster.config()));
        proxy.await_login();
        proxy
    }

    /// Starts on a free port and does not wait. `config` is the whole file but for `listen`.
    /// The log is synchronous, so a test can read a line directly after the action that causes it.
    pub fn launch(binary: impl AsRef<Path>, config: &str) -> Proxy {
        let port = Port::free();
        let config = listening_on(&port, config);
        Proxy::launch_on(port, binary, &config, TEST_LOG)
    }

    /// `config` is the whole file, and listens on `port`. `SLUICE_LOG` overrides `log_filter`.
    /// With the filter `info`, as in the demo and the benchmarks, the log is asynchronous as it is
    /// in production. With any other, it is synchronous.
    pub fn launch_on(
        port: Port,
        binary: impl AsRef<Path>,
        config: &str,
        log_filter: &str,
    ) -> Proxy {
        let scratch = Scratch::new();
        let home = scratch.path().to_owned();
        fs::write(home.join("config.toml"), config).expect("cannot write config.toml");
        let mut command = Command::new(binary.as_ref());
        command.env("SLUICE_LOG_SYNC", if log_filter == "info" { "0" } else { "1" });
        command.arg("--config").arg(home.join("config.toml")).env("NO_COLOR", "1");
        command.env("SLUICE_LOG", env::var_os("SLUICE_LOG").unwrap_or(log_filter.into()));
        Proxy { process: scratch.spawn(&command, &home.join("sluice.log")), port, home }
    }

    /// Waits until `app` can log in, or is only refused for want of TLS.
    pub fn await_login(&mut self) {
        let mut refusal = None;
        let in_time = poll(|| {
            if let Some(status) = self.exit_status() {
                panic!("sluice ended at start-up ({status})");
            }
            refusal = Conn::new(self.options()).err();
            match &refusal {
                Some(mysql::Error::MySqlError(error)) => error.code == ER_SECURE_TRANSPORT_REQUIRED,
                other => other.is_none(),
            }
        });
        assert!(in_time, "sluice accepts no login: {refusal:?}");
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn config_path(&self) -> PathBuf {
        self.home.join("config.toml")
    }

    pub fn log_path(&self) -> PathBuf {
        self.home.join("sluice.log")
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// For a login as `app`, with no schema.
    pub fn options(&self) -> OptsBuilder {
        APP.at(self.port())
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Replaces the file, sends SIGHUP, and returns whether the new file was put in force.
    /// `config` is the whole file but for `listen`.
    #[track_caller]
    pub fn reload(&self, config: &str) -> bool {
        let path = self.config_path();
        fs::write(path, listening_on(&self.port, config)).expect("cannot write config.toml");
        // From its end, since the log of a long test is long.
        let mut log = fs::File::open(self.log_path()).expect("cannot open sluice's log");
        log.seek(SeekFrom::End(0)).expect("cannot seek in sluice's log");
        self.signal(Signal::HUP);
        let (mut news, mut outcome) = (Vec::new(), None);
        wait_for("sluice to reload", || {
            log.read_to_end(&mut news).expect("cannot read sluice's log");
            let news = String::from_utf8_lossy(&news);
            outcome = [RELOADED, NOT_RELOADED].into_iter().find(|line| news.contains(line));
            outcome.is_some()
        });
        outcome == Some(RELOADED)
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.exit_status()
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        wait_for("sluice to exit", || self.exit_status().is_some());
        self.exit_status().expect("it has exited")
    }
}

fn listening_on(port: &Port, config: &str) -> String {
    format!("listen = \"127.0.0.1:{}\"\n{config}", port.number())
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(50)..];
            eprintln!("--- the end of sluice's log ---\n{}", tail.join("\n"));
        }
    }
}
