//! The servers: a cluster behind Sluice, and a reference server that is configured like its primary.
//!
//! With a separate reference server, both sides execute each step in turn under the same schema
//! names, lock names and generated ids, and no DDL is needed between schedules.

use std::thread;
use std::time::{Duration, Instant};

use sluice_lab::mysql::Conn;
use sluice_lab::mysql::prelude::Queryable;
use sluice_lab::{Lease, Options, Port, Proxy, SCHEMA, Server, Sql};

use super::comparison::{Difference, DifferenceKind};
use super::model::POOL_SIZE;
use super::schedule::{CLIENT_NAMES, GUEST, ReplicaAction};
use crate::admin::rig::{Admin, TOKEN};
use crate::raw::{Client, Login, SLUICE};

/// Each schedule starts its `AUTO_INCREMENT` values and MariaDB's GTIDs at a multiple of this.
const IDS_PER_SCHEDULE: u64 = 100_000;
/// Each one's kind, name and definition.
const DIAGNOSTIC_ROUTINES: [(&str, &str, &str); 6] = [
    ("FUNCTION", "get_row_count", "RETURNS BIGINT RETURN ROW_COUNT()"),
    ("PROCEDURE", "select_row_count", "SELECT ROW_COUNT()"),
    ("PROCEDURE", "select_found", "SELECT FOUND_ROWS()"),
    ("PROCEDURE", "select_warning_count", "SELECT @@warning_count"),
    ("PROCEDURE", "show_warnings", "SHOW WARNINGS"),
    ("PROCEDURE", "select_variable", "SHOW VARIABLES LIKE 'last_insert_id'"),
];
const POLL_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// The configuration of Sluice and of the servers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Variant {
    pub threads: usize,
    pub consistency: &'static str,
    pub init_connect: &'static str,
    /// Sluice retains connections for longer while a routine can read its caller's diagnostics.
    pub has_diagnostic_routines: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct RoutingCounts {
    pub reads: u64,
    pub replica_reads: u64,
}

pub struct Environment {
    proxy: Option<(Proxy, Admin)>,
    /// Whether clients connect to the cluster's primary, and not to Sluice.
    is_direct: bool,
    variant: Option<Variant>,
    /// The sum over the Sluice processes that have stopped.
    routing_counts: RoutingCounts,
    id_base: u64,
    are_replicas_stalled: bool,
    reference_root: Conn,
    primary_root: Conn,
    replica_roots: Vec<Conn>,
    reference: Lease,
    cluster: Lease,
}

impl Environment {
    pub fn start(is_direct: bool) -> Self {
        let start_cluster = |replicas| {
            // A lock wait is a fault of the model or of Sluice, and must end with an error.
            let flags = ["--innodb-lock-wait-timeout=10", "--lock-wait-timeout=10"];
            // A cached MariaDB thread shows some state of its previous connection.
            let flags =
                flags.into_iter().chain(["--thread-cache-size=0"]).map(String::from).collect();
            // Many statements of the grammar are unsafe for statement logging.
            let options =
                Options { replicas, flags, binlog_format: "ROW".into(), ..<_>::default() };
            Lease::private(&options, &build_schema())
        };
        let (reference, cluster) = (start_cluster(0), start_cluster(2));
        let mut replica_roots: Vec<_> = cluster.replicas().iter().map(connect_root).collect();
        for root in &mut replica_roots {
            root.run("SET sql_log_bin = 0; UPDATE server_role SET name = 'replica'");
        }
        Self {
            proxy: None,
            is_direct,
            variant: None,
            routing_counts: RoutingCounts::default(),
            id_base: 0,
            are_replicas_stalled: false,
            reference_root: connect_root(reference.primary()),
            primary_root: connect_root(cluster.primary()),
            replica_roots,
            reference,
            cluster,
        }
    }

    pub fn is_mariadb(&self) -> bool {
        self.cluster.mysqld().is_mariadb
    }

    pub fn get_server_name(&self) -> String {
        self.cluster.mysqld().name()
    }

    /// The reference server's port, then the target's.
    pub fn get_ports(&self) -> [u16; 2] {
        let proxy_port = self.proxy.as_ref().map(|(proxy, _)| proxy.port());
        [self.reference.primary().port(), proxy_port.unwrap_or(self.cluster.primary().port())]
    }

    pub fn select_variant(&mut self, variant: Variant) {
        if self.variant.replace(variant) == Some(variant) {
            return;
        }
        let set_init_connect = format!("SET GLOBAL init_connect = '{}'", variant.init_connect);
        for root in [&mut self.reference_root, &mut self.primary_root] {
            root.run(&set_init_connect);
            for (kind, name, definition) in DIAGNOSTIC_ROUTINES {
                root.run(&match variant.has_diagnostic_routines {
                    true => format!("CREATE {kind} IF NOT EXISTS {name}() {definition}"),
                    false => format!("DROP {kind} IF EXISTS {name}"),
                });
            }
        }
        self.replica_roots.iter_mut().for_each(|root| root.run(&set_init_connect));
        self.restart_proxy();
    }

    pub fn restart_proxy(&mut self) {
        self.routing_counts = self.get_routing_counts();
        self.proxy = None;
        let Some(Variant { threads, consistency, .. }) = self.variant.filter(|_| !self.is_direct)
        else {
            return;
        };
        let (port, admin) = (Port::free(), Admin::new());
        let config = format!(
            "listen = '127.0.0.1:{}'\nthreads = {threads}\nbusy_poll = false\n\
             [pool]\nmax_connections = {POOL_SIZE}\nwait = '10s'\n\
             [routing]\nconsistency = '{consistency}'\nmax_lag = '1h'\n\
             [[user]]\nname = '{}'\npassword = '{}'\n{}{}",
            port.number(),
            GUEST.user,
            GUEST.password,
            admin.section("127.0.0.1", TOKEN),
            self.cluster.config(),
        );
        let mut proxy = Proxy::launch_on(port, SLUICE, &config, "info");
        proxy.await_login();
        self.proxy = Some((proxy, admin));
        self.control_replicas(ReplicaAction::Sync);
        let is_served = poll_until(|| self.read_server_role() == "replica");
        assert!(is_served, "no replica has served a strict read within {POLL_TIMEOUT:?}");
    }

    /// Workers publish their counters periodically, so the most recent reads may be missing.
    pub fn get_routing_counts(&self) -> RoutingCounts {
        let Some((_, admin)) = &self.proxy else { return self.routing_counts };
        let metrics = admin.get("/metrics");
        let sum_series = |prefix: &str| -> u64 {
            let lines = metrics.lines().filter(|line| line.starts_with(prefix));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
        };
        RoutingCounts {
            reads: self.routing_counts.reads + sum_series("sluice_reads_total"),
            replica_reads: self.routing_counts.replica_reads
                + sum_series("sluice_reads_total{route=\"replica"),
        }
    }

    /// Gives both sides the same rows and counters, and Sluice new connections to the primary.
    pub fn reset_state(&mut self) {
        self.id_base += IDS_PER_SCHEDULE;
        let [reference_port, target_port] = self.get_ports();
        let connect_pinned = |port| {
            let mut client = Login::app().connect(port);
            client.run("SET @pinned = 1");
            client
        };
        // Sluice closes the connection of a session that disconnects while it is pinned.
        let pinned_clients: Vec<_> = (0..POOL_SIZE).map(|_| connect_pinned(target_port)).collect();
        pinned_clients.into_iter().for_each(Client::quit);
        // The writes go through Sluice, since `causal` covers no others.
        let is_mariadb = self.is_mariadb();
        let sides =
            [(reference_port, &mut self.reference_root), (target_port, &mut self.primary_root)];
        for (port, root) in sides {
            let mut client = connect_pinned(port);
            for table in root.rows::<String>("SHOW TABLES LIKE 'created%'") {
                client.run(&format!("DROP TABLE {table}"));
            }
            for name in CLIENT_NAMES.iter().filter(|_| is_mariadb) {
                client.run(&format!("DO SETVAL(sequence_{name}, {})", self.id_base));
            }
            client.run(&format!("CALL reset_tables({})", self.id_base));
            client.quit();
        }
        if is_mariadb {
            let sql =
                format!("SET gtid_seq_no = {}; UPDATE gtid_marker SET n = n + 1", self.id_base);
            self.reference_root.run(&sql);
            self.primary_root.run(&sql);
        }
    }

    pub fn control_replicas(&mut self, action: ReplicaAction) {
        let Some(Variant { consistency, .. }) = self.variant.filter(|_| !self.is_direct) else {
            return;
        };
        // Under `strict`, every read would wait 50 ms for a stalled replica.
        let stalls = action == ReplicaAction::Stall && consistency != "strict";
        if std::mem::replace(&mut self.are_replicas_stalled, stalls) != stalls {
            let sql = if stalls { "FLUSH TABLES WITH READ LOCK" } else { "UNLOCK TABLES" };
            self.replica_roots.iter_mut().for_each(|root| root.run(sql));
        }
        if action == ReplicaAction::Sync {
            self.cluster.sync();
            // This has the monitor notice. It need not reach a replica: a client's open transaction
            // may hold back every read, if it wrote while the catalog was being loaded.
            self.read_server_role();
        }
    }

    /// Returns `primary` or `replica`, for the server that answers a strict read.
    fn read_server_role(&self) -> String {
        let mut client = Login::app().connect(self.get_ports()[1]);
        let role = client.run("/* sluice: consistency=strict */ SELECT name FROM server_role");
        client.quit();
        role
    }

    /// A server releases the state of a closed connection asynchronously.
    pub fn wait_for_reference_thread(&mut self, thread_id: u32) {
        let sql = format!("SELECT id FROM information_schema.processlist WHERE id = {thread_id}");
        let is_closed = poll_until(|| self.reference_root.rows::<u64>(&sql).is_empty());
        assert!(is_closed, "thread {thread_id} is still on the reference server");
    }

    /// Waits until the named locks and the rows of a client that has disconnected, including
    /// uncommitted rows, are the same on the primary as on the reference server.
    pub fn wait_for_equal_state(&mut self, client_index: usize) -> Result<(), Difference> {
        let sql = format!("CALL describe_state_{}()", CLIENT_NAMES[client_index]);
        let expected: String = self.reference_root.one(&sql);
        let mut actual = String::new();
        let is_equal = poll_until(|| {
            actual = self.primary_root.one(&sql);
            actual == expected
        });
        let kind = DifferenceKind::ServerState;
        if is_equal { Ok(()) } else { Err(Difference { kind, expected, actual }) }
    }

    /// A prepared XA transaction outlives its session.
    pub fn roll_back_prepared_transactions(&mut self) {
        for root in [&mut self.reference_root, &mut self.primary_root] {
            for (_, _, _, xid) in root.rows::<(u64, u64, u64, String)>("XA RECOVER") {
                // This fails with XAER_NOTA until the server has closed the session.
                let is_rolled_back = poll_until(|| {
                    let _ = root.query_drop(format!("XA ROLLBACK '{xid}'"));
                    let pending = root.rows::<(u64, u64, u64, String)>("XA RECOVER");
                    pending.iter().all(|row| row.3 != xid)
                });
                assert!(is_rolled_back, "cannot roll back XA transaction {xid}");
            }
        }
    }
}

fn connect_root(server: &Server) -> Conn {
    let mut root = server.root();
    root.run(&format!("USE {SCHEMA}; SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"));
    root
}

/// Returns whether `condition` became true within [`POLL_TIMEOUT`].
fn poll_until(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > POLL_TIMEOUT {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}

fn build_schema() -> String {
    let client_objects = CLIENT_NAMES.map(|name| include_str!("client.sql").replace("$own", name));
    format!("{}{}", include_str!("schema.sql"), client_objects.concat())
}
