//! Reads that know which server ran them, and the small tables that they read.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::mysql::Conn;
use sluice_lab::{
    Account, Cluster, Lab, Options, Port, Proxy, Relay, SCHEMA, Server, Sql, Watch, wait_for,
};

pub const SLUICE: &str = env!("CARGO_BIN_EXE_sluice");

/// Rules out lag as the reason for a read on the primary, however slow the machine is.
pub const PATIENT: &str = "[routing]\nmax_lag = \"1h\"\n";

pub const ITEM: &str = "SELECT n FROM item";
/// By convention, no test writes this table.
pub const QUIET: &str = "SELECT n FROM quiet";

/// An account with every privilege, once [`ADD_ADMIN`] has run and [`ALLOW_ADMIN`] is configured.
pub const ADMIN: Account = Account { user: "admin", password: "admin-secret" };
pub const ADD_ADMIN: &str =
    "CREATE USER admin IDENTIFIED BY 'admin-secret'; GRANT ALL ON *.* TO admin;";
pub const ALLOW_ADMIN: &str = "[[user]]\nname = \"admin\"\npassword = \"admin-secret\"\n";

/// SQL that makes each of these tables, with one row in which `id` is 1 and `n` is 0.
pub fn tables(names: &str) -> String {
    let create = |name| {
        format!("CREATE TABLE {name} (id INT PRIMARY KEY, n INT); INSERT INTO {name} VALUE (1, 0);")
    };
    names.split_whitespace().map(create).collect()
}

/// The shared cluster, with the tables `item` and `quiet` and then whatever `setup` makes.
pub fn lab(setup: &str, config: &str) -> Lab {
    Lab::shared(SLUICE, &(tables("item quiet") + setup), config)
}

/// A primary and one replica that the test may ruin, with the tables `item` and `quiet`.
pub fn private_lab(options: Options) -> Lab {
    Lab::private(SLUICE, &Options { replicas: 1, ..options }, &tables("item quiet"), PATIENT)
}

/// For a configuration that [`Lab`] cannot make.
pub fn start(config: &str) -> Proxy {
    let mut proxy = Proxy::launch(SLUICE, config);
    proxy.await_login();
    proxy
}

/// The cluster's configuration, with `server` behind the relay.
pub fn behind_relay(cluster: &Cluster, server: &Server) -> (Relay, String) {
    let relay = Relay::start(Port::free(), server);
    let config = cluster.config().replace(&server.address(), &relay.address());
    (relay, config)
}

#[track_caller]
pub fn log_in(proxy: &Proxy, account: Account) -> Conn {
    Conn::new(account.at(proxy.port()).db_name(Some(SCHEMA))).expect("cannot log in to sluice")
}

pub fn hinted(hint: &str, sql: &str) -> String {
    format!("/* sluice: {hint} */ {sql}")
}

/// The lines of the log that contain all of `parts`.
pub fn logged(proxy: &Proxy, parts: &[&str]) -> Vec<String> {
    let matches = |line: &&str| parts.iter().all(|part| line.contains(part));
    proxy.log().lines().filter(matches).map(String::from).collect()
}

#[track_caller]
pub fn await_logged(proxy: &Proxy, parts: &[&str]) {
    wait_for(&format!("a log line with {parts:?}"), || !logged(proxy, parts).is_empty());
}

/// Waits until the server is running a statement that starts with `sql`, and returns its thread.
#[track_caller]
pub fn await_running(server: &Server, sql: &str) -> u64 {
    let find = format!("SELECT id FROM information_schema.processlist WHERE info LIKE '{sql}%'");
    let (mut root, mut thread) = (server.root(), None);
    wait_for(sql, || {
        thread = root.rows(&find).pop();
        thread.is_some()
    });
    thread.unwrap()
}

/// A client whose reads are traced in the servers' own logs. Each read gives one number.
pub struct Reader<'a> {
    pub client: Conn,
    pub watch: Watch<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        Self::with(lab, lab.connect())
    }

    pub fn with(cluster: &'a Cluster, client: Conn) -> Self {
        Self { client, watch: cluster.watch() }
    }

    /// The value, and the server that ran the read. If several did, their names joined by `+`.
    #[track_caller]
    pub fn read(&mut self, sql: &str) -> (i64, String) {
        static READS: AtomicU64 = AtomicU64::new(0);
        let tag = format!("/* read {} */", READS.fetch_add(1, Ordering::Relaxed));
        let value = self.client.one(&format!("{sql} {tag}"));
        (value, self.watch.ran_on(&tag).join("+"))
    }

    /// The server that ran a read, which must give `value`.
    #[track_caller]
    pub fn server_of(&mut self, sql: &str, value: i64) -> String {
        let (read, server) = self.read(sql);
        assert_eq!(read, value, "{server} gave the wrong answer to {sql}");
        server
    }

    /// Reads often enough for every replica to have had its turn.
    #[track_caller]
    pub fn assert_on(&mut self, server: &str, sql: &str, value: i64) {
        for _ in 0..4 {
            assert_eq!(self.server_of(sql, value), server, "{sql}");
        }
    }

    /// Goes on reading while the monitor makes several rounds.
    #[track_caller]
    pub fn assert_stays_on(&mut self, server: &str, sql: &str, value: i64) {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(700) {
            self.assert_on(server, sql, value);
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Reads until a server whose name starts with `name` answers. Every read must give `value`.
    #[track_caller]
    pub fn await_on(&mut self, name: &str, sql: &str, value: i64) {
        wait_for(&format!("{name} to serve {sql}"), || {
            let server = self.server_of(sql, value);
            server.starts_with(name) && !server.contains('+')
        });
    }

    #[track_caller]
    pub fn await_replica(&mut self, sql: &str, value: i64) {
        self.await_on("replica", sql, value);
    }

    /// Waits until both replicas are known to hold all that has been committed so far.
    #[track_caller]
    pub fn await_fresh_replicas(&mut self) {
        for name in ["replica1", "replica2"] {
            self.await_on(name, &hinted(&format!("using={name} consistency=strict"), QUIET), 0);
        }
    }

    /// The servers that share a run of reads.
    #[track_caller]
    pub fn servers_of(&mut self, sql: &str, value: i64) -> Vec<String> {
        let servers: BTreeSet<_> = (0..8).map(|_| self.server_of(sql, value)).collect();
        servers.into_iter().collect()
    }
}
