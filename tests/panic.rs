//! A panic ends one session, not the process. Sluice runs inside this process, whose logger and
//! signal handlers it takes over, so these tests have a binary to themselves.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{env, thread};

use sluice::config::Config;
use sluice::log::Log;
use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{APP, Lease, Options, Port, SCHEMA, Sql, wait_for};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

static ARMED: AtomicBool = AtomicBool::new(false);

/// Panics inside the session that next routes a statement.
struct Mine;

impl<S: Subscriber> Layer<S> for Mine {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "sluice::route" && ARMED.swap(false, SeqCst) {
            panic!("this panic is the test's own");
        }
    }
}

#[test]
fn a_panic_ends_one_session_and_frees_what_it_held() {
    tracing_subscriber::registry().with(Mine).init();
    let options = Options { replicas: 0, ..Options::default() };
    let setup = "CREATE TABLE item (n INT); INSERT INTO item VALUES (0)";
    let (cluster, port) = (Lease::private(&options, setup), Port::free());
    let config = format!(
        "listen = '127.0.0.1:{}'\nthreads = 1\n[pool]\nmax_connections = 1\n{}",
        port.number(),
        cluster.config()
    );
    let config = Config::parse(&config, "config.toml".as_ref()).unwrap();
    thread::spawn(|| sluice::server::serve(config).unwrap());
    let connect = || Conn::new(APP.at(port.number()).db_name(Some(SCHEMA)));
    wait_for("a login", || connect().is_ok());

    let [mut victim, mut other] = [(); 2].map(|()| connect().unwrap());
    victim.run("BEGIN");
    victim.run("UPDATE item SET n = 100");
    ARMED.store(true, SeqCst);
    // A statement is logged after it has run, so a COMMIT would take effect before the panic.
    assert!(victim.query_drop("UPDATE item SET n = 200").is_err());

    other.run("UPDATE item SET n = n + 1");
    assert_eq!(connect().unwrap().one::<i32>("SELECT n FROM item"), 1);
}

/// Runs again in a child process, which installs the log and panics 100 times.
#[test]
fn panic_messages_are_rate_limited_and_never_block() {
    const CHILD_VARIABLE: &str = "SLUICE_TEST_PANICKING_CHILD";
    if env::var_os(CHILD_VARIABLE).is_some() {
        let _log = Log::start().unwrap();
        for _ in 0..100 {
            // Together these exceed a pipe's capacity.
            assert!(thread::spawn(|| panic!("{}", "x".repeat(15_000))).join().is_err());
        }
        return;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "panic_messages_are_rate_limited_and_never_block"]);
    command.env(CHILD_VARIABLE, "1").env("RUST_BACKTRACE", "0").env_remove("SLUICE_LOG_SYNC");

    let log = String::from_utf8(command.output().unwrap().stderr).unwrap();
    let message_count = log.lines().filter(|line| line.contains("panicked at")).count();
    assert!((30..40).contains(&message_count), "{message_count}");
    assert!(log.contains("log lines: rate_limit="));

    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for("the exit with an unread pipe", || child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}
