//! Failed logins: the primary's account lockout, and the throttle by client address.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::{MONITOR, Proxy, Sql, wait_for};
use socket2::{Domain, Socket, Type};

use super::{CONFIG, GUEST, guest};
use crate::raw::{Login, SLUICE, Stage, private, through};
use crate::support::{await_logged, behind_relay, start};

const DENIED: &str = "error 1045";
const ACCEPTED: &str = "ok 0";

fn with_wrong_password(login: Login) -> Login {
    Login { password: "wrong", ..login }
}

fn get_locked_outcome(stage: &Stage) -> &'static str {
    stage.by_flavour("error 4150", "error 3955")
}

/// Has the primary lock `user` after three consecutive failures.
fn enable_lockout(stage: &Stage, user: &str) {
    let mysql = format!("ALTER USER {user} FAILED_LOGIN_ATTEMPTS 3 PASSWORD_LOCK_TIME UNBOUNDED");
    let sql = stage.by_flavour("SET GLOBAL max_password_errors = 3", &mysql);
    stage.cluster.primary().root().run(sql);
}

fn unlock_account(stage: &Stage, user: &str) {
    stage.cluster.primary().root().run(&format!("ALTER USER {user} ACCOUNT UNLOCK"));
}

fn fail_logins(login: Login, port: u16, count: usize) {
    (0..count).for_each(|_| assert_ne!(with_wrong_password(login).outcome(port), ACCEPTED));
}

/// Returns the outcomes of a schedule of logins as `guest` on `port`.
fn play_lockout_schedule(stage: &Stage, port: u16) -> Vec<String> {
    let mut outcomes = Vec::new();
    // Correct, wrong, no password, the first two by COM_CHANGE_USER, a direct failure, and unlock.
    for step in "c wwc wwc wwwwcwn uc nnnnc uc WWC WWWCc uC dddc uc".replace(' ', "").chars() {
        let login = match step.to_ascii_lowercase() {
            'c' => guest(),
            'n' => Login { password: "", ..guest() },
            _ => with_wrong_password(guest()),
        };
        let outcome = match step {
            'u' => {
                unlock_account(stage, "guest");
                continue;
            }
            'd' => login.outcome(stage.cluster.primary().port()),
            'C' | 'W' => Login::app().connect(port).change_user(login).text,
            _ => login.outcome(port),
        };
        outcomes.push(format!("{step}: {outcome}"));
    }
    outcomes
}

#[test]
fn the_primary_locks_and_unlocks_an_account_as_for_direct_logins() {
    private(0, &[], GUEST, |stage| {
        let (locked, direct_port) = (get_locked_outcome(stage), stage.port());
        enable_lockout(stage, "guest");
        let expected = play_lockout_schedule(stage, direct_port);
        assert!(expected.contains(&format!("c: {locked}")), "{expected:?}");
        assert!(expected.contains(&format!("C: {locked}")), "{expected:?}");
        let proxy = Proxy::start(SLUICE, stage.cluster, CONFIG);
        assert_eq!(play_lockout_schedule(stage, proxy.port()), expected);

        // A new Sluice, because the last unlock may yet close the pooled connections of that one.
        let (relay, config) = behind_relay(stage.cluster, stage.cluster.primary());
        let proxy = start(&format!("threads = 1\n{config}{CONFIG}"));
        // An open session continues, and concurrent failures are all counted.
        let mut session = guest().connect(proxy.port());
        let port = proxy.port();
        thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| fail_logins(guest(), port, 1))))
        });
        assert_eq!([port, direct_port].map(|port| guest().outcome(port)), [locked; 2]);
        session.check("SELECT n FROM digit WHERE n = 1", "1");

        // A cached login does not bypass the lock while the primary is unreachable.
        relay.refuse();
        await_logged(&proxy, &["cannot monitor the primary"]);
        assert_eq!(guest().outcome(port), locked);
    });
}

#[test]
fn an_account_that_the_monitor_shares_is_locked_only_in_sluice() {
    private(0, &[], "", |stage| {
        let login = Login::of(MONITOR.user, MONITOR.password);
        let config = format!("[[user]]\nname = '{}'\npassword = '{}'", login.user, login.password);
        enable_lockout(stage, login.user);
        let proxy = Proxy::start(SLUICE, stage.cluster, &config);
        for _ in 0..2 {
            fail_logins(login, proxy.port(), 2);
            assert_eq!(login.outcome(proxy.port()), ACCEPTED);
        }
        fail_logins(login, proxy.port(), 5);
        assert_eq!(login.outcome(proxy.port()), get_locked_outcome(stage));
        assert_eq!(login.outcome(stage.port()), ACCEPTED);
        unlock_account(stage, login.user);
        wait_for("the unlock", || login.outcome(proxy.port()) == ACCEPTED);
    });
}

/// Returns the address of a relay to `port` that connects from 127.0.0.2, since servers never
/// block 127.0.0.1.
fn start_relay_from_other_host(port: u16) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) =
                (listener.accept()?.0, Socket::new(Domain::IPV4, Type::STREAM, None)?);
            server.bind(&SocketAddr::from(([127, 0, 0, 2], 0)).into())?;
            server.connect(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
            let server = TcpStream::from(server);
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)]
            {
                to.set_nodelay(true)?;
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    address
}

#[test]
fn logins_to_a_locked_account_do_not_get_the_host_blocked() {
    private(0, &["--skip-name-resolve=OFF", "--max-connect-errors=5"], GUEST, |stage| {
        enable_lockout(stage, "guest");
        let relay_address = start_relay_from_other_host(stage.port());
        let primary_address = stage.cluster.primary().address();
        let config = stage.cluster.config().replace(&primary_address, &relay_address.to_string());
        let proxy = start(&(config + CONFIG));
        let mut sessions = [(); 12].map(|()| guest().connect(proxy.port()));
        fail_logins(guest(), proxy.port(), 12);
        // All but one of these need a new connection for the locked account.
        sessions.iter_mut().for_each(|session| session.start("SELECT SLEEP(1) FROM digit LIMIT 1"));
        let outcomes = sessions.each_mut().map(|session| session.finish());
        let locked_count =
            outcomes.iter().filter(|text| *text == get_locked_outcome(stage)).count();
        assert!(locked_count > 5, "{outcomes:?}");
        assert_eq!(Login::app().outcome(relay_address.port()), ACCEPTED);
        unlock_account(stage, "guest");
        assert_eq!(guest().outcome(proxy.port()), ACCEPTED);
    });
}

#[test]
fn concurrent_failures_are_throttled_and_correct_logins_wait_only_for_a_permit() {
    through(GUEST, CONFIG, |stage| {
        let port = stage.port();
        let count_aborted_logins = || -> (String, u64) {
            stage.cluster.primary().root().one("SHOW GLOBAL STATUS LIKE 'Aborted_connects'")
        };
        let aborted_before = count_aborted_logins();
        fail_logins(guest(), port, 10);
        let started = Instant::now();
        thread::scope(|scope| {
            let attempt = || assert_eq!(with_wrong_password(guest()).outcome(port), DENIED);
            let attempts: Vec<_> = (0..70).map(|_| scope.spawn(attempt)).collect();
            let count_finished = || attempts.iter().filter(|thread| thread.is_finished()).count();
            wait_for("the first failures", || count_finished() >= 3);
            assert_eq!(Login::app().outcome(port), ACCEPTED);
            assert!(count_finished() < 35, "app waited for the failures of guest");
            // Otherwise any number of guesses could be tested without waiting for their errors.
            assert_eq!(guest().outcome(port), ACCEPTED);
            assert!(count_finished() >= 25, "a password was checked while no permit was free");
            assert_eq!(guest().outcome(port), ACCEPTED);
            assert!(count_finished() < 70, "a correct login waited although a permit was free");
        });
        assert!(started.elapsed() >= Duration::from_secs(7), "70 errors are 100 ms apart");
        assert_eq!(count_aborted_logins(), aborted_before, "guest has no lockout policy");
    });
}
