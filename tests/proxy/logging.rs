//! The log never blocks or ends the process.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;

use sluice_lab::{Cluster, Lease, PATIENCE, Port, wait_for};
use tempfile::TempDir;

use crate::admin::rig::{Admin, BEARER, TOKEN};
use crate::raw::{Client, Expect, Login};
use crate::support::{ITEM, SLUICE, tables};

const ROUTING_LOG: &str = "info,sluice::route=debug";

/// A Sluice with the given standard error. Killed on drop.
struct LoggingProxy {
    child: Child,
    port: Port,
    admin: Admin,
    _directory: TempDir,
}

impl LoggingProxy {
    /// `shell_setup` runs first, in the shell that then becomes Sluice.
    fn spawn(config: &str, log_filter: &str, shell_setup: &str, stderr: impl Into<Stdio>) -> Self {
        let (port, admin, directory) = (Port::free(), Admin::new(), tempfile::tempdir().unwrap());
        let admin_section = admin.section("127.0.0.1", TOKEN);
        let config = format!("listen = '127.0.0.1:{}'\n{config}{admin_section}", port.number());
        fs::write(directory.path().join("config.toml"), config).unwrap();
        let child = Command::new("sh")
            .args(["-c", &format!("{shell_setup}\nexec \"$0\""), SLUICE])
            .current_dir(&directory)
            .env("SLUICE_LOG", log_filter)
            .env_remove("SLUICE_LOG_SYNC")
            .stderr(stderr)
            .spawn()
            .unwrap();
        Self { child, port, admin, _directory: directory }
    }

    fn connect(&self) -> Client {
        let port = self.port.number();
        wait_for("the listener", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
        wait_for("a login", || Login::app().outcome(port) == "ok 0");
        Login::app().connect(port)
    }

    fn count_dropped_lines(&self, reason: &str) -> u64 {
        let prefix = format!("sluice_log_lines_dropped_total{{reason=\"{reason}\"}} ");
        let metrics = self.admin.get("/metrics");
        metrics.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
    }

    fn reload(&self) {
        assert_eq!(self.admin.ask("POST /api/reload", &[BEARER]).status, 200);
    }

    fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the exit", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    fn terminate(&mut self) -> ExitStatus {
        let command = format!("kill -TERM {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
        self.wait_for_exit()
    }
}

impl Drop for LoggingProxy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns a pipe that a thread keeps full of empty lines, with up to 1 MiB of them.
fn create_full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, writer) = io::pipe().unwrap();
    let mut filler = writer.try_clone().unwrap();
    thread::spawn(move || (0..1024).try_for_each(|_| filler.write_all(&[b'\n'; 1024])));
    (reader, writer)
}

/// Runs 1,000 statements that Sluice answers itself, each of which writes to the routing log.
fn run_statement_batch(client: &mut Client) {
    let command = (client.query_payload("SELECT @@version_comment"), Expect::Results);
    assert_eq!(client.pipeline(&vec![command; 1000]).len(), 1000);
}

fn lease_cluster() -> (Lease, String) {
    let cluster = Lease::shared(&tables("item"));
    let config = Cluster::config(&cluster);
    (cluster, config)
}

#[test]
fn failed_log_writes_are_counted_and_do_not_end_the_process() {
    let (_cluster, config) = lease_cluster();
    let closed_pipe = io::pipe().unwrap().1;
    let full_device = File::options().write(true).open("/dev/full").unwrap();
    let cases: [(&str, Stdio); 3] = [
        ("", closed_pipe.into()),
        ("", full_device.into()),
        ("ulimit -f 1", tempfile::tempfile().unwrap().into()),
    ];
    for (shell_setup, stderr) in cases {
        let mut proxy = LoggingProxy::spawn(&config, ROUTING_LOG, shell_setup, stderr);
        let mut client = proxy.connect();
        run_statement_batch(&mut client);
        wait_for("the dropped lines", || proxy.count_dropped_lines("write_error") > 900);
        client.check(ITEM, "0");
        client.quit();
        assert_eq!(proxy.terminate().code(), Some(0));
    }
}

#[test]
fn a_stalled_reader_blocks_nothing_and_then_gets_operator_events_and_the_dropped_count() {
    let (_cluster, config) = lease_cluster();
    let (reader, writer) = create_full_pipe();
    let proxy = LoggingProxy::spawn(&config, ROUTING_LOG, "", writer);
    let mut client = proxy.connect();
    wait_for("a full queue", || {
        run_statement_batch(&mut client);
        proxy.count_dropped_lines("queue_full") > 0
    });
    client.check(ITEM, "0");
    proxy.reload();

    let (sender, lines) = mpsc::channel();
    thread::spawn(move || BufReader::new(reader).lines().try_for_each(|line| sender.send(line)));
    let mut missing = vec!["reloaded the configuration", "log lines: rate_limit=0 queue_full="];
    while !missing.is_empty() {
        let line = lines.recv_timeout(PATIENCE).expect(missing[0]).unwrap();
        missing.retain(|text| !line.contains(text));
    }
}

#[test]
fn a_stalled_reader_delays_neither_a_shutdown_nor_a_start_up_error_for_long() {
    let (_cluster, config) = lease_cluster();
    let (_reader, writer) = create_full_pipe();
    let mut proxy = LoggingProxy::spawn(&config, "info", "", writer.try_clone().unwrap());
    proxy.connect().quit();
    assert_eq!(proxy.terminate().code(), Some(0));
    for (config, log_filter) in [("threads = 0\n", "info"), (&*config, "sluice=loud")] {
        let mut proxy = LoggingProxy::spawn(config, log_filter, "", writer.try_clone().unwrap());
        assert_eq!(proxy.wait_for_exit().code(), Some(1));
    }
}

#[test]
fn only_lines_that_clients_cause_are_rate_limited_and_the_exit_flushes_the_rest() {
    let (_cluster, config) = lease_cluster();
    let log_file = tempfile::NamedTempFile::new().unwrap();
    let mut proxy = LoggingProxy::spawn(&config, ROUTING_LOG, "", log_file.reopen().unwrap());
    let mut client = proxy.connect();
    for _ in 0..50 {
        assert_eq!(Login::of("app", "wrong").outcome(proxy.port.number()), "error 1045");
        proxy.reload();
    }
    let dropped_count = proxy.count_dropped_lines("rate_limit") as usize;
    run_statement_batch(&mut client);
    client.quit();
    assert_eq!(proxy.terminate().code(), Some(0));

    let log = fs::read_to_string(log_file.path()).unwrap();
    assert!(dropped_count > 0);
    assert_eq!(log.matches("refused a login").count(), 50 - dropped_count);
    let reports = log.split("rate_limit=").skip(1).map(|rest| rest.split(' ').next().unwrap());
    assert_eq!(reports.map(|count| count.parse::<usize>().unwrap()).sum::<usize>(), dropped_count);
    assert_eq!(log.matches("reloaded the configuration").count(), 50);
    assert!(log.matches("routed").count() >= 1000);
    assert!(log.contains("stopped"));
}
