//! Many clients on few connections.

use std::time::Duration;
use std::{fs, iter, thread};

use sluice_lab::{Proxy, Server, Sql, wait_for};

use crate::admin::rig::{Admin, TOKEN};
use crate::raw::{Int, Login, SLUICE, Stage, TIGHT, com, private, through};

/// One connection to each server, and a wait for it that is shorter than the servers' timeouts.
const SINGLE: &str =
    "threads = 1\n[pool]\nmax_connections = 1\nwait = '20s'\n[routing]\nmax_lag = '1h'";

fn server_connections(stage: &Stage) -> Vec<usize> {
    let count = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'app'";
    stage.cluster.servers().iter().map(|server| server.root().one(count)).collect()
}

/// The memory that Sluice has allocated and touched, in bytes.
fn memory(stage: &Stage) -> usize {
    let status =
        fs::read_to_string(format!("/proc/{}/status", stage.proxy.unwrap().pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

#[test]
fn idle_clients_cost_little() {
    const CLIENTS: usize = 5000;
    let files = rlimit::increase_nofile_limit(2 * CLIENTS as u64).unwrap();
    assert!(files > CLIENTS as u64 + 500, "this test needs a higher limit on open files");
    through("", "threads = 2", |stage| {
        let visit = |n: usize| {
            let mut client = stage.client();
            client.run("SET NAMES utf8mb4");
            client.run(match n % 50 {
                0 => "INSERT IGNORE INTO item (name) VALUES ('too long')",
                1 => "SELECT SQL_CALC_FOUND_ROWS n FROM digit LIMIT 1",
                _ => "SELECT n FROM digit WHERE n = 1",
            });
            client
        };
        let mut first = visit(0);
        let before = memory(stage);
        let _idle: Vec<_> = (0..CLIENTS).map(visit).collect();
        let each = memory(stage).saturating_sub(before) / CLIENTS;
        assert!(each <= 10_000, "{each} bytes for each client");
        let connections = server_connections(stage);
        assert!(connections.iter().sum::<usize>() <= 50, "{connections:?}");
        first.check("SHOW COUNT(*) WARNINGS", "1");
        first.check("SELECT LAST_INSERT_ID()", "3");
    });
}

#[test]
fn a_huge_result_waits_for_a_slow_reader() {
    through("", "threads = 1", |stage| {
        let (mut reader, mut other) = (stage.client(), stage.client());
        let before = memory(stage);
        let sql = "SELECT REPEAT('x', 500000) FROM digit a, digit b, digit c";
        reader.start(sql);
        stage.await_running(sql);
        // Time enough for a proxy without back-pressure to swallow much of the 500 MB.
        thread::sleep(Duration::from_secs(1));
        other.check("SELECT COUNT(*) FROM item", "2");
        assert_eq!(stage.running(sql).len(), 1, "the server should still be sending");
        let (mut rows, mut most) = (0, 0);
        while rows < 1000 {
            rows += usize::from(reader.packet().unwrap().len() > 500_000);
            most = most.max(memory(stage));
        }
        assert!(most < before + (16 << 20), "it grew from {before} to {most} bytes");
    });
}

#[test]
fn a_client_that_stops_reading_loses_its_connection_after_net_write_timeout() {
    let setup = "CREATE PROCEDURE flood() BEGIN UPDATE place SET name = name;
                 SELECT REPEAT('x', 500000) FROM digit a, digit b, digit c; END";
    through(setup, SINGLE, |stage| {
        let (mut stalled, mut other) = (stage.client(), stage.client());
        stalled.run("SET net_write_timeout = 1");
        stalled.start("CALL flood()");
        assert_eq!(stalled.packet().unwrap(), [1]);
        other.check("DELETE FROM item", "ok 2");
        // The write to `place` is no longer in flight.
        other.await_replica();
        assert!(iter::from_fn(|| stalled.packet()).count() < 1000);
    });
}

#[test]
fn a_client_that_sends_half_a_command_loses_its_connection_after_net_read_timeout() {
    through("", SINGLE, |stage| {
        let (mut stalled, mut other) = (stage.client(), stage.client());
        for sql in ["SET net_read_timeout = 1", "BEGIN", "DELETE FROM item"] {
            stalled.run(sql);
        }
        stalled.send_half(&stalled.query_payload("COMMIT"));
        other.check("SELECT COUNT(*) FROM item FOR UPDATE", "2");
        stalled.await_close();
    });
}

#[test]
fn a_slow_read_on_a_replica_keeps_no_connection_to_the_primary() {
    through("", SINGLE, |stage| {
        let (mut slow, mut other) = (stage.client(), stage.client());
        let mut locks: Vec<_> = stage.cluster.replicas().iter().map(Server::root).collect();
        locks.iter_mut().for_each(|root| root.run("LOCK TABLES shop.digit WRITE"));
        slow.run("INSERT INTO item (name) VALUES ('slow')");
        slow.start("SELECT MAX(n) FROM digit");
        stage.await_running("SELECT MAX(n) FROM digit");
        other.check("INSERT INTO item (name) VALUES ('other')", "ok 1");
        drop(locks);
        assert_eq!(slow.finish(), "9");
        slow.check("SELECT LAST_INSERT_ID()", "3");
    });
}

#[test]
fn a_full_pool_gives_an_error_and_holders_can_still_commit() {
    through("", &format!("{TIGHT}wait = '300ms'"), |stage| {
        let (mut first, mut second, mut late) = (stage.client(), stage.client(), stage.client());
        first.run("BEGIN; DELETE FROM item WHERE id = 1");
        second.run("BEGIN; DELETE FROM item WHERE id = 2");
        let refusal = late.query("INSERT INTO digit VALUES (10)");
        assert_eq!(refusal.text, "error 1040");
        assert!(refusal.message.starts_with("#08004Too many connections"), "{refusal}");
        late.await_replica();
        first.run("COMMIT");
        second.run("COMMIT");
        late.check("INSERT INTO digit VALUES (10)", "ok 1");
        late.check("SELECT COUNT(*) FROM item", "0");
    });
}

#[test]
fn a_waiting_client_gets_the_next_free_connection_from_any_thread() {
    through("", "threads = 3\n[pool]\nmax_connections = 1\nwait = '50s'", |stage| {
        let mut clients: Vec<_> = (0..4).map(|_| stage.client()).collect();
        clients[0].run("BEGIN");
        for turn in 0..8 {
            clients[(turn + 1) % 4].start("BEGIN");
            clients[turn % 4].run("INSERT INTO item (name) VALUES (''); COMMIT");
            assert_eq!(clients[(turn + 1) % 4].finish(), "ok 0");
        }
        clients[0].check("SELECT COUNT(*), LAST_INSERT_ID() FROM item", "10,7");
    });
}

fn format_limit_config(max_connections: usize) -> String {
    format!("threads = 2\n[pool]\nmax_connections = {max_connections}\nwait = '50s'\n")
}

fn count_waiting_clients(admin: &Admin) -> u64 {
    admin.status()["servers"][0]["connections"]["waiting"].as_u64().unwrap()
}

#[test]
fn reloaded_max_connections_closes_excess_connections_and_releases_waiters() {
    let admin = Admin::new();
    let format_config = |limit| format_limit_config(limit) + &admin.section("127.0.0.1", TOKEN);
    through("", &format_config(6), |stage| {
        let reload = |limit| {
            assert!(stage.proxy.unwrap().reload(&(format_config(limit) + &stage.cluster.config())));
        };
        let mut clients = [(); 6].map(|()| stage.client());
        clients.iter_mut().for_each(|client| drop(client.run("BEGIN")));
        clients[3..].iter_mut().for_each(|client| drop(client.run("COMMIT")));

        reload(2);
        wait_for("the idle connections to be closed", || server_connections(stage)[0] == 3);
        clients[3].start("BEGIN");
        wait_for("a waiter", || count_waiting_clients(&admin) == 1);
        clients[0].run("COMMIT");
        wait_for("the released connection to be closed", || server_connections(stage)[0] == 2);
        assert_eq!(count_waiting_clients(&admin), 1);

        reload(3);
        assert_eq!(clients[3].finish(), "ok 0");
    });
}

#[test]
fn default_limit_follows_max_connections_of_server() {
    private(0, &["--max-connections=20"], "", |stage| {
        let (admin, mut root) = (Admin::new(), stage.cluster.primary().root());
        let config =
            format!("threads = 2\n[pool]\nwait = '50s'\n{}", admin.section("127.0.0.1", TOKEN));
        let proxy = Proxy::start(SLUICE, stage.cluster, &config);
        let mut clients = [(); 19].map(|()| Login::app().connect(proxy.port()));
        // The monitor's connections leave fewer than 18 for the pool.
        clients.iter_mut().for_each(|client| client.start("BEGIN"));
        wait_for("a waiter", || count_waiting_clients(&admin) >= 1);
        root.run("SET GLOBAL max_connections = 100");
        clients.iter_mut().for_each(|client| assert_eq!(client.finish(), "ok 0"));

        root.run("SET GLOBAL max_connections = 10");
        clients.iter_mut().for_each(|client| drop(client.run("COMMIT")));
        let count = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'app'";
        wait_for("at most 9 connections", || root.one::<usize>(count) <= 9);
    });
}

#[test]
fn an_accounts_own_limit_makes_clients_wait_like_a_full_pool() {
    let setup = "CREATE USER guest IDENTIFIED BY 'pw' WITH MAX_USER_CONNECTIONS 1;
                 GRANT ALL ON shop.* TO guest";
    through(setup, "threads = 2\n[[user]]\nname = 'guest'\npassword = 'pw'", |stage| {
        let mut clients = [(); 4].map(|()| stage.client_as(Login::of("guest", "pw")));
        for client in &mut clients {
            client.check("INSERT INTO item (name) VALUES ('')", "ok 1");
        }
        clients[0].check("SELECT LAST_INSERT_ID()", "3");
    });
}

#[test]
fn busy_clients_on_two_connections_see_only_their_own_state() {
    let work = |stage: &Stage, me: i64| {
        let mut client = stage.client();
        client.run(&format!("SET time_zone = '+0{me}:00'"));
        let read = client.prepare("SELECT HOUR(FROM_UNIXTIME(0)), name FROM item WHERE id = ?");
        for round in 0..30 {
            client.run(&format!("INSERT INTO item (name) VALUES ('{me}-{round}')"));
            let counts = client.run("SELECT ROW_COUNT(), LAST_INSERT_ID()");
            let id = counts.strip_prefix("1,").expect(&counts).parse().unwrap();
            assert_eq!(client.execute(read, &[Int(id)]).text, format!("{me},{me}-{round}"));
            client.run(&format!("SELECT CAST('{me}x' AS SIGNED) FROM digit WHERE n = 0"));
            assert!(client.run("SHOW WARNINGS").ends_with(&format!("value: '{me}x'")));
            client.run(&format!("SELECT SQL_CALC_FOUND_ROWS n FROM digit WHERE n < {me} LIMIT 1"));
            client.check("SELECT FOUND_ROWS()", &me.to_string());
            client.run(&format!("CREATE TEMPORARY TABLE mine AS SELECT {me} AS n"));
            client.check("SELECT n FROM mine", &me.to_string());
            client.run("DROP TEMPORARY TABLE mine");
        }
    };
    for threads in [1, 3] {
        let config = format!("threads = {threads}\n[pool]\nmax_connections = 2\nwait = '50s'");
        through("", &config, |stage| {
            thread::scope(|scope| {
                (1..=8).for_each(|me| drop(scope.spawn(move || work(stage, me))))
            });
            wait_for("the pool to be within its limit", || {
                server_connections(stage).iter().all(|&count| count <= 2)
            });
        });
    }
}

#[test]
fn wait_timeout_closes_the_client_that_set_it_and_no_other() {
    through("", TIGHT, |stage| {
        let (mut brief, mut holder, mut patient) = (stage.client(), stage.client(), stage.client());
        patient.run("INSERT INTO item (name) VALUES ('')");
        holder.run("SET wait_timeout = 2; BEGIN; DELETE FROM item");
        brief.run("SET wait_timeout = 2");
        brief.await_close();
        holder.await_close();
        patient.check("SELECT COUNT(*), LAST_INSERT_ID() FROM item FOR UPDATE", "3,3");
    });
}

#[test]
fn pings_keep_a_session_and_its_state_alive() {
    through("", "", |stage| {
        let states = [
            ("SET @mine = 7", "SELECT @mine"),
            ("DO 1; SET div_precision_increment = 7", "SELECT @@div_precision_increment"),
            ("DO LAST_INSERT_ID(7)", "SELECT LAST_INSERT_ID()"),
        ];
        let mut clients = states.map(|(gain, _)| {
            let mut client = stage.client();
            client.run("SET wait_timeout = 3");
            client.run(gain);
            client
        });
        for _ in 0..20 {
            thread::sleep(Duration::from_millis(200));
            for client in &mut clients {
                assert_eq!(client.command(&[com::PING]).text, "ok 0");
            }
        }
        for (client, (_, read)) in clients.iter_mut().zip(states) {
            client.check(read, "7");
        }
    });
}
