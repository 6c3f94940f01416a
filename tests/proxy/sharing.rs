//! Point reads that share server connections, and what one of them can do to the others.

use std::ops::RangeInclusive;
use std::thread;
use std::time::Duration;

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Frozen, Lab, Lease, Options, Proxy, Server, Signal, Sql, wait_for};

use crate::filter::gate::Gate;
use crate::raw::{Client, Expect, Int, Login};
use crate::support::*;

const CLIENTS: usize = 12;
const SET_UP: &str = "
    CREATE TABLE word (id INT PRIMARY KEY, text LONGTEXT, at TIMESTAMP NULL);
    CREATE TABLE counted (id SERIAL);
    SET time_zone = '+00:00';
    INSERT INTO word WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 99)
    SELECT n, CONCAT('word', n), '2020-01-01' FROM s;
    INSERT INTO word (id, text) VALUES (100, REPEAT('x', 20000000));";
const BLOCKED: &str = "SELECT n FROM item WHERE id = 1";

fn word(id: usize) -> String {
    format!("SELECT text FROM word WHERE id = {id}")
}

/// Returns how many the pool had to that server.
fn kill_connections(root: &mut Conn) -> usize {
    let ids = root.rows::<u64>("SELECT id FROM information_schema.processlist WHERE user = 'app'");
    // One may have ended by itself since.
    ids.iter().for_each(|id| drop(root.query_drop(format!("KILL {id}"))));
    ids.len()
}

/// Clients of one worker, whose reads all go to one server.
struct Crowd {
    clients: Vec<Client>,
    /// The replicas, if they are held back so that the primary gets the reads.
    frozen: Option<Frozen>,
    lab: Lab,
}

impl Crowd {
    fn new(server: &str, sections: &str) -> Self {
        let lab = lab(SET_UP, &format!("threads = 1\n{PATIENT}read = 'replica1'\n{sections}"));
        Reader::new(&lab).await_replica(QUIET, 0);
        let frozen = (server == "primary").then(|| lab.freeze());
        if frozen.is_some() {
            // Its rows are unknown, so it holds back every lookup.
            lab.connect().run("INSERT INTO word (id) SELECT 101");
        }
        Reader::new(&lab).await_on(server, "SELECT id FROM word WHERE id = 1", 1);
        let clients = (0..CLIENTS).map(|_| Login::app().connect(lab.proxy.port())).collect();
        let mut crowd = Self { clients, frozen, lab };
        // This leaves idle connections, of which a lane can be made at once.
        crowd.assert_right(0);
        crowd
    }

    fn server(&self) -> &Server {
        &self.lab.servers()[usize::from(self.frozen.is_none())]
    }

    /// Has all that is sent arrive at the same moment.
    fn together(&mut self, mut send: impl FnMut(usize, &mut Client)) {
        self.lab.proxy.signal(Signal::STOP);
        self.clients.iter_mut().enumerate().for_each(|(at, client)| send(at, client));
        self.lab.proxy.signal(Signal::CONT);
    }

    fn assert_right(&mut self, first: usize) {
        self.together(|at, client| client.start(&word(first + at)));
        for (at, client) in self.clients.iter_mut().enumerate() {
            assert_eq!(client.finish(), format!("word{}", first + at));
        }
    }

    /// One client in the middle sends `sql`. The others get their answers, and it is returned.
    fn with_odd_one(&mut self, sql: &str) -> Client {
        const ODD: usize = CLIENTS / 2;
        self.together(|at, client| client.start(&if at == ODD { sql.into() } else { word(at) }));
        for (at, client) in self.clients.iter_mut().enumerate().filter(|(at, _)| *at != ODD) {
            assert_eq!(client.finish(), format!("word{at}"));
        }
        std::mem::replace(&mut self.clients[ODD], Login::app().connect(self.lab.proxy.port()))
    }

    /// Waits until a batch of reads takes no more connections than these.
    fn await_sharing(&mut self, most: usize, batch: impl FnMut(&mut Self)) {
        self.await_threads(1..=most, batch);
    }

    fn await_threads(&mut self, wanted: RangeInclusive<usize>, mut batch: impl FnMut(&mut Self)) {
        wait_for(&format!("reads to take {wanted:?} connections"), || {
            // The log slows the server down, so its pace must show without.
            (0..4).for_each(|_| batch(self));
            let mut root = self.server().root();
            root.run("SET GLOBAL log_output = 'TABLE', general_log = ON");
            batch(self);
            root.run("SET GLOBAL general_log = OFF, log_output = 'FILE'");
            let (reads, threads) = root.one::<(usize, usize)>(
                "SELECT COUNT(*), COUNT(DISTINCT thread_id) FROM mysql.general_log \
                 WHERE argument LIKE 'SELECT % FROM word %' AND command_type <> 'Prepare'",
            );
            root.run("SET sql_log_bin = 0; TRUNCATE mysql.general_log");
            reads == CLIENTS && wanted.contains(&threads)
        });
    }
}

#[test]
fn reads_that_arrive_together_share_a_connection_and_each_gets_its_own_row() {
    for server in ["replica1", "primary"] {
        let mut crowd = Crowd::new(server, "");
        crowd.await_sharing(2, |crowd| crowd.assert_right(20));

        let sql = "SELECT text FROM word WHERE id = ?";
        let ids: Vec<_> = crowd.clients.iter_mut().map(|client| client.prepare(sql)).collect();
        crowd.await_sharing(2, |crowd| {
            crowd.together(|at, client| {
                client.send(&client.execute_payload(ids[at], &[Int(at as i64)], true, false));
            });
            for (at, client) in crowd.clients.iter_mut().enumerate() {
                assert_eq!(client.read(sql, Expect::BinaryResults).text, format!("word{at}"));
            }
        });
    }
}

#[test]
fn slow_lookups_spread_over_the_servers_threads_until_they_are_quick_again() {
    let mut crowd = Crowd::new("replica1", "");
    let slow = "ALTER TABLE word ADD slow INT AS (LENGTH(SHA2(REPEAT(id, 500000), 512)))";
    crowd.lab.connect().run(slow);
    crowd.await_threads(CLIENTS / 2..=CLIENTS, |crowd| {
        crowd.together(|at, client| client.start(&word(at).replace("text", "slow")));
        crowd.clients.iter_mut().for_each(|client| assert_eq!(client.finish(), "128"));
    });
    crowd.await_sharing(2, |crowd| crowd.assert_right(0));
}

#[test]
fn a_burst_of_lookups_on_an_empty_pool_opens_few_connections() {
    let mut crowd = Crowd::new("replica1", "");
    let port = crowd.lab.proxy.port();
    crowd.clients.resize_with(60, || Login::app().connect(port));
    let mut root = crowd.server().root();
    // A server that takes long over a login has each read open a connection after all.
    wait_for("a burst to open at most four", || {
        wait_for("the pool to be empty", || kill_connections(&mut root) == 0);
        crowd.assert_right(0);
        (1..=4).contains(&kill_connections(&mut root))
    });
}

#[test]
fn only_sessions_with_equal_settings_share() {
    let mut crowd = Crowd::new("replica1", "");
    for (at, client) in crowd.clients.iter_mut().enumerate() {
        client.run(&format!("SET time_zone = '+0{}:00'", at % 2));
    }
    crowd.await_sharing(3, |crowd| {
        crowd.together(|_, client| client.start("SELECT at FROM word WHERE id = 1"));
        for (at, client) in crowd.clients.iter_mut().enumerate() {
            assert_eq!(client.finish(), format!("2020-01-01 0{}:00:00", at % 2));
        }
    });
}

#[test]
fn counts_warnings_and_errors_are_each_sessions_own() {
    let mut crowd = Crowd::new("replica1", "");
    crowd.clients[1].run("INSERT IGNORE INTO item VALUES (1, 0)");
    crowd.together(|at, client| client.start(&word(at + 200 * (at % 2))));
    crowd.clients.iter_mut().for_each(|client| drop(client.finish()));
    for (at, client) in crowd.clients.iter_mut().enumerate() {
        let expected = format!("{},-1,0", 1 - at % 2);
        client.check("SELECT FOUND_ROWS(), ROW_COUNT(), @@warning_count", &expected);
    }

    let mut warned = crowd.with_odd_one("SELECT at FROM word WHERE id = '1x'");
    assert!(warned.finish().starts_with("2020-01-01"));
    assert!(warned.run("SHOW WARNINGS").contains("1292"));
    crowd.clients.iter_mut().for_each(|client| client.check("SHOW WARNINGS", "empty"));
    let mut failed = crowd.with_odd_one("SELECT absent FROM word WHERE id = 1");
    assert_eq!(failed.finish(), "error 1054");
    assert!(failed.run("SHOW ERRORS").contains("1054"));
}

#[test]
fn a_read_that_waits_for_a_lock_holds_up_no_other_and_can_be_killed_alone() {
    let mut crowd = Crowd::new("replica1", "");
    crowd.await_sharing(2, |crowd| crowd.assert_right(0));
    let mut holder = crowd.server().root();
    holder.run("LOCK TABLES shop.item WRITE");
    let [mut patient, mut killed] = [(); 2].map(|()| crowd.with_odd_one(BLOCKED));
    crowd.assert_right(30);
    // Each of these could stall a lane of its own, and leave a thread waiting behind it.
    let others =
        ["a", "b", "c", "d"].map(|name| format!("SELECT n AS {name} FROM item WHERE id = 1"));
    let mut others = others.map(|sql| crowd.with_odd_one(&sql));
    let waiting =
        "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting%lock'";
    wait_for("the reads to wait", || holder.one::<usize>(waiting) >= 6);
    assert!(holder.one::<usize>(waiting) <= 7, "more than one lane stalled");

    let kill = format!("KILL QUERY {}", killed.id);
    crowd.together(|at, client| client.start(&if at == 3 { kill.clone() } else { word(at) }));
    for (at, client) in crowd.clients.iter_mut().enumerate() {
        assert_eq!(client.finish(), if at == 3 { "ok 0".into() } else { format!("word{at}") });
    }
    assert_eq!(killed.finish(), "error 1317");
    drop(holder);
    assert_eq!(patient.finish(), "0");
    killed.check(BLOCKED, "0");
    others.iter_mut().for_each(|client| assert_eq!(client.finish(), "0"));
    crowd.await_sharing(2, |crowd| crowd.assert_right(30));
}

#[test]
fn what_a_killed_statement_left_unsent_shifts_no_reply() {
    let mut crowd = Crowd::new("primary", "[pool]\nmax_connections = 1\n");
    const INSERT: &str = "INSERT INTO counted VALUES ()";
    crowd.clients[0].run(INSERT);
    // So the one connection needs the victim's settings first, and then its last insert id.
    let mut other = Login::app().connect(crowd.lab.proxy.port());
    other.run(INSERT);
    other.run("SET time_zone = '+05:00'");
    other.check("SELECT LAST_INSERT_ID()", "2");
    let kill = format!("KILL QUERY {}", crowd.clients[0].id);
    crowd.together(|at, client| {
        [INSERT, &kill].get(at).into_iter().for_each(|sql| client.start(sql))
    });
    crowd.clients[..2].iter_mut().for_each(|client| drop(client.finish()));

    // The first is alone, so it must go elsewhere for the others to make a lane of that connection.
    let sql = |at| if at == 0 { "SELECT n FROM quiet WHERE id = 1".into() } else { word(at) };
    crowd.together(|at, client| client.start(&sql(at)));
    for (at, client) in crowd.clients.iter_mut().enumerate().skip(1) {
        assert_eq!(client.finish(), format!("word{at}"));
    }
}

#[test]
fn a_huge_row_for_a_client_that_does_not_read_holds_up_no_other() {
    let mut crowd = Crowd::new("replica1", "");
    crowd.await_sharing(2, |crowd| crowd.assert_right(0));
    let mut slow = crowd.with_odd_one("SELECT text AS huge FROM word WHERE id = 100");
    crowd.await_sharing(2, |crowd| crowd.assert_right(40));
    assert_eq!(slow.finish().len(), 20_000_000);
}

#[test]
fn a_client_that_leaves_or_never_reads_holds_up_no_other() {
    let mut crowd = Crowd::new("replica1", "");
    let port = crowd.lab.proxy.port();
    let mut deaf = Login::app().connect(port);
    (0..500).for_each(|_| deaf.start(&word(99)));
    for _ in 0..20 {
        let mut leaver = Some(Login::app().connect(port));
        crowd.together(|at, client| {
            if let Some(mut leaver) = leaver.take_if(|_| at == 4) {
                leaver.start(&word(98));
            }
            client.start(&word(at));
        });
        for (at, client) in crowd.clients.iter_mut().enumerate() {
            assert_eq!(client.finish(), format!("word{at}"));
        }
    }
    crowd.await_sharing(2, |crowd| crowd.assert_right(50));
}

#[test]
fn kill_of_pipeline_thread_on_server_does_not_fail_queued_reads() {
    let mut group = Crowd::new("replica1", "");
    let port = group.lab.proxy.port();
    let (mut root, mut lock_holder) = (group.server().root(), group.server().root());
    for (kind, expected) in [("QUERY", Some("error 1317")), ("CONNECTION", None)] {
        // If the pipeline stalls before the kill, the running read has moved to another thread.
        wait_for("the kill to arrive before the pipeline stalls", || {
            group.await_sharing(2, |group| group.assert_right(0));
            lock_holder.run("LOCK TABLES shop.item WRITE");
            let mut clients = [(); 3].map(|()| Login::app().connect(port));
            group.lab.proxy.signal(Signal::STOP);
            for (client, alias) in clients.iter_mut().zip(["lone", "running", "queued"]) {
                client.start(&format!("SELECT n AS {alias} FROM item WHERE id = 1"));
            }
            group.lab.proxy.signal(Signal::CONT);
            let thread_id = await_running(group.server(), "SELECT n AS running");
            root.run(&format!("KILL {kind} {thread_id}"));
            await_running(group.server(), "SELECT n AS queued");
            lock_holder.run("UNLOCK TABLES");
            let [lone, running, queued] = clients.each_mut().map(Client::finish);
            assert_eq!([lone, queued], ["0", "0"]);
            expected.is_none_or(|expected| running == expected)
        });
    }
}

#[test]
fn busy_lanes_on_a_tight_pool_leave_room_for_writes_and_show_them() {
    for server in ["replica1", "primary"] {
        let mut crowd = Crowd::new(server, "[pool]\nmax_connections = 2\n");
        let (writer, readers) = crowd.clients.split_first_mut().unwrap();
        thread::scope(|scope| {
            for reader in readers {
                scope.spawn(move || {
                    let mut last = 0;
                    while last < 50 {
                        let n: u32 = reader.run(BLOCKED).parse().unwrap();
                        assert!(std::mem::replace(&mut last, n) <= n, "a read went back in time");
                        reader.check(&word(7), "word7");
                    }
                });
            }
            for n in 1..=50 {
                writer.run("UPDATE item SET n = n + 1");
                writer.check(BLOCKED, &n.to_string());
            }
        });
    }
}

/// Starts a point read on each client so that they arrive together, and all but one are pipelined.
fn start_pipelined_reads(proxy: &Proxy, clients: &mut [Client], sql: &str) {
    proxy.signal(Signal::STOP);
    clients.iter_mut().for_each(|client| client.start(sql));
    proxy.signal(Signal::CONT);
}

#[test]
fn pipelined_read_discards_response_of_fenced_primary() {
    let options = Options { replicas: 0, ..Options::default() };
    let clusters = [0, 1]
        .map(|n| Lease::private(&options, &format!("{} UPDATE item SET n = {n}", tables("item"))));
    let gates = clusters.each_ref().map(|cluster| Gate::before(cluster.primary()));
    let configs = [0, 1].map(|index| {
        let (cluster, gate) = (&clusters[index], &gates[index]);
        let servers = cluster.config().replace(&cluster.primary().address(), &gate.address());
        format!("threads = 1\n[server_tls]\nmode = 'off'\n{PATIENT}{servers}")
    });
    let proxy = start(&configs[0]);
    // A pipeline that is silent for 150 ms is given up anyway, so a slow reload proves nothing.
    for round in 0..6 {
        let (old, new) = (round % 2, 1 - round % 2);
        let mut clients = [(); 4].map(|()| Login::app().connect(proxy.port()));
        clients.iter_mut().for_each(|client| drop(client.run("BEGIN")));
        clients.iter_mut().for_each(|client| drop(client.run("COMMIT")));
        gates[old].hold(BLOCKED);
        start_pipelined_reads(&proxy, &mut clients, BLOCKED);
        gates[old].await_held();
        assert!(proxy.reload(&configs[new]));
        gates[old].release();
        clients.iter_mut().for_each(|client| assert_eq!(client.finish(), new.to_string()));
    }
}

#[test]
fn pipelined_read_is_not_run_again_after_kill_or_disconnect() {
    let mut group = Crowd::new("replica1", "");
    let port = group.lab.proxy.port();
    let mut lock_holder = group.server().root();
    let mut root = group.server().root();
    // An attempt fails if the reads were not pipelined, or if their pipeline stalled first.
    let mut attempt_count = 0;
    wait_for("neither read to be sent again", || {
        attempt_count += 1;
        group.await_sharing(2, |group| group.assert_right(0));
        lock_holder.run("LOCK TABLES shop.item WRITE");
        let [mut first, mut head, mut killed, mut leaving, mut killer] =
            [(); 5].map(|()| Login::app().connect(port));
        let format_read =
            |name| format!("SELECT n AS {name}_{attempt_count} FROM item WHERE id = 1");
        group.lab.proxy.signal(Signal::STOP);
        first.start(&format_read("first"));
        head.start(&format_read("head"));
        killed.start(&format_read("killed"));
        leaving.start(&format_read("leaving"));
        drop(leaving);
        group.lab.proxy.signal(Signal::CONT);
        await_running(group.server(), "SELECT n AS head");
        killer.run(&format!("KILL QUERY {}", killed.id));
        assert_eq!(killed.finish(), "error 1317");

        let mut count_running = |name| {
            root.one::<usize>(&format!(
                "SELECT COUNT(*) FROM information_schema.processlist WHERE info = '{}'",
                format_read(name)
            ))
        };
        // The stalled pipeline's reads are sent again at the same time.
        thread::sleep(Duration::from_millis(500));
        let was_pipelined = count_running("head") == 2;
        let rerun_count = count_running("killed") + count_running("leaving");
        lock_holder.run("UNLOCK TABLES");
        assert_eq!([first.finish(), head.finish()], ["0", "0"]);
        killed.check(BLOCKED, "0");
        was_pipelined && rerun_count == 0
    });
}
