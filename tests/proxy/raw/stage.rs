//! Runs a test's steps through Sluice, and on the primary for comparison.

use std::panic::{self, AssertUnwindSafe};

use sluice_lab::{Cluster, Lease, Options, Proxy, Server, Sql, wait_for};

use super::client::Transcript;
use super::reply::Reply;
use super::{Client, Login};
pub use crate::support::SLUICE;

/// So few connections that clients are sure to get each other's.
pub const TIGHT: &str = "threads = 1\n[pool]\nmax_connections = 2\n";
/// Frozen replicas go on serving the tables that nobody has written.
const ANY_LAG: &str = "[routing]\nmax_lag = \"1h\"\n";

/// What every test has. `place` says `replica` on the replicas.
const TABLES: &str = "
    CREATE TABLE place (name VARCHAR(10) PRIMARY KEY);
    INSERT INTO place VALUES ('primary');
    CREATE TABLE digit (n INT PRIMARY KEY);
    INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
    CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(5));
    INSERT INTO item VALUES (1, 'one'), (2, 'two');
    CREATE TABLE litter (id INT AUTO_INCREMENT PRIMARY KEY, n INT) AUTO_INCREMENT = 9000;";

pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    /// `None` while the steps run straight on the primary.
    pub proxy: Option<&'a Proxy>,
    transcript: Option<Transcript>,
}

impl Stage<'_> {
    pub fn port(&self) -> u16 {
        self.proxy.map_or(self.cluster.primary().port(), Proxy::port)
    }

    pub fn client(&self) -> Client {
        // With a collation that it lacks, MariaDB's reset takes that of the thread's last client.
        let login = Login::app();
        self.client_as(Login { collation: self.by_flavour(45, login.collation), ..login })
    }

    #[track_caller]
    pub fn client_as(&self, login: Login) -> Client {
        let mut client = login.connect(self.port());
        client.transcript = self.transcript.clone();
        client
    }

    pub fn by_flavour<T>(&self, mariadb: T, mysql: T) -> T {
        if self.cluster.mysqld().is_mariadb { mariadb } else { mysql }
    }

    /// Has other clients take `free` connections to the primary at once, and then those to the
    /// replicas, and leave their own settings, ids, counts and warnings on them.
    pub fn crowd(&self, free: usize) {
        let stranger = |_| {
            let mut client = Login { collation: 8, ..Login::app() }.connect(self.port());
            client.run("SET time_zone = '-09:00', sql_mode = 'ANSI', div_precision_increment = 9");
            client
        };
        let litter = "SELECT SQL_CALC_FOUND_ROWS CAST('litter' AS SIGNED) FROM digit LIMIT 3";
        let mut strangers: Vec<_> = (0..5).map(stranger).collect();
        for writer in &mut strangers[..free] {
            writer.run("BEGIN");
            writer.run("INSERT INTO litter (n) VALUES (1), (2), (3), (4), (5), (6), (7)");
        }
        for writer in &mut strangers[..free] {
            writer.run("COMMIT");
            writer.run(&format!("{litter} FOR UPDATE"));
        }
        strangers.iter_mut().for_each(|reader| drop(reader.run(litter)));
        strangers.into_iter().for_each(Client::quit);
    }

    /// Each server and thread that is running a statement that starts with `sql`.
    pub fn running(&self, sql: &str) -> Vec<(&Server, u32)> {
        // The text stays out of the query, where a watch would count it.
        let query = "SELECT id, info FROM information_schema.processlist WHERE info IS NOT NULL";
        let mut found = Vec::new();
        for server in self.cluster.servers() {
            let threads = server.root().rows::<(u32, String)>(query).into_iter();
            found.extend(
                threads.filter(|(_, info)| info.starts_with(sql)).map(|(id, _)| (server, id)),
            );
        }
        found
    }

    pub fn await_running(&self, sql: &str) {
        wait_for(sql, || !self.running(sql).is_empty());
    }
}

/// Runs `steps` through a Sluice with the extra `config`, once the replicas are in use.
pub fn through(setup: &str, config: &str, steps: impl FnOnce(&Stage)) {
    perform(Lease::shared(&format!("{TABLES}{setup}")), Some(config), None, steps);
}

/// Runs `steps` on servers of their own, for a test that changes them or starts its own Sluice.
pub fn private(replicas: usize, flags: &[&str], setup: &str, steps: impl FnOnce(&Stage)) {
    let flags = flags.iter().map(|&flag| flag.into()).collect();
    let options = Options { replicas, flags, ..Options::default() };
    perform(Lease::private(&options, &format!("{TABLES}{setup}")), None, None, steps);
}

/// Runs `steps` on the primary, through a tight pool with frozen replicas, and through several
/// threads with live ones. Every reply must be the same, byte for byte.
pub fn compare(setup: &str, steps: impl Fn(&Stage)) {
    compare_with(setup, "", steps);
}

/// As [`compare`], with more sections in the configuration.
pub fn compare_with(setup: &str, sections: &str, steps: impl Fn(&Stage)) {
    let record = |config: Option<&str>, freeze: bool| {
        let transcript = Transcript::default();
        let cluster = Lease::shared(&format!("{TABLES}{setup}"));
        perform(cluster, config, Some(transcript.clone()), |stage| {
            let _frozen = freeze.then(|| stage.cluster.freeze());
            steps(stage);
        });
        std::mem::take(&mut *transcript.lock().unwrap())
    };
    let wanted = record(None, false);
    let mut faults = Vec::new();
    for (name, config, freeze) in [
        ("tight", format!("{TIGHT}{ANY_LAG}{sections}"), true),
        ("roomy", format!("threads = 3\n{sections}"), false),
    ] {
        let got = record(Some(&config), freeze);
        assert_eq!(got.len(), wanted.len(), "the runs took different steps");
        for (step, ((what, wanted), (_, got))) in wanted.iter().zip(&got).enumerate() {
            if wanted.packets != got.packets {
                faults.push(format!("{name}, step {step}: {what}\n{}", difference(wanted, got)));
            }
        }
    }
    assert!(faults.is_empty(), "Sluice differs from the primary:\n{}", faults.join("\n"));
}

fn difference(wanted: &Reply, got: &Reply) -> String {
    let at = wanted.packets.iter().zip(&got.packets).take_while(|(a, b)| a == b).count();
    let show = |reply: &Reply| {
        let packet =
            reply.packets.get(at).map_or(&[][..], |packet| &packet[..packet.len().min(120)]);
        format!("{reply} [packet {at}: {}]", packet.escape_ascii())
    };
    format!("  primary: {}\n  sluice:  {}", show(wanted), show(got))
}

fn perform(
    cluster: Lease,
    config: Option<&str>,
    transcript: Option<Transcript>,
    steps: impl FnOnce(&Stage),
) {
    for replica in cluster.replicas() {
        replica.root().run("SET sql_log_bin = 0; UPDATE shop.place SET name = 'replica'");
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let proxy = config.map(|config| Proxy::start(SLUICE, &cluster, config));
        let stage = Stage { cluster: &cluster, proxy: proxy.as_ref(), transcript };
        if proxy.is_some() {
            stage.client().await_replica();
        }
        steps(&stage);
    }));
    // A panic while the lease is held would cost the next test a new cluster.
    drop(cluster);
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
}
