//! What a test starts from: a cluster, a fresh schema and a fresh Sluice.

use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::client::{APP, MONITOR, REPLICATOR, Sql};
use crate::cluster::{Cluster, Options};
use crate::proxy::Proxy;
use crate::server::Server;

pub const SCHEMA: &str = "shop";

/// Sluice in front of a cluster. It derefs to the [`Cluster`].
pub struct Lab {
    // First, so that it has stopped by the time the next test gets the cluster.
    pub proxy: Proxy,
    cluster: Lease,
}

impl Lab {
    /// On the shared cluster. See [`Lease::shared`] for `setup` and [`Proxy::start`] for `extra`.
    pub fn shared(binary: impl AsRef<Path>, setup: &str, extra: &str) -> Lab {
        let cluster = Lease::shared(setup);
        Lab { proxy: Proxy::start(binary, &cluster, extra), cluster }
    }

    /// On a cluster of its own.
    pub fn private(binary: impl AsRef<Path>, options: &Options, setup: &str, extra: &str) -> Lab {
        let cluster = Lease::private(options, setup);
        Lab { proxy: Proxy::start(binary, &cluster, extra), cluster }
    }

    /// As `app`, through Sluice, in `shop`.
    #[track_caller]
    pub fn connect(&self) -> Conn {
        Conn::new(self.proxy.options().db_name(Some(SCHEMA))).expect("cannot log in to sluice")
    }
}

impl Deref for Lab {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// A cluster with a new `shop` schema, for one test's sole use.
pub struct Lease(Held);

enum Held {
    Shared(MutexGuard<'static, Option<Cluster>>),
    Private(Cluster),
}

static SHARED: Mutex<Option<Cluster>> = Mutex::new(None);

impl Lease {
    /// Waits for its turn on the shared cluster, runs the statements in `setup` as root in an
    /// empty `shop`, and syncs the replicas.
    ///
    /// Schemas, added accounts, sessions, delays and stopped servers or threads are put right
    /// between tests. A test that changes anything else, such as a global variable or the
    /// grants of `app`, needs a private cluster.
    pub fn shared(setup: &str) -> Lease {
        let mut slot = SHARED.lock().unwrap_or_else(|poisoned| {
            // A test failed half-way, and may have left anything behind.
            SHARED.clear_poison();
            let mut slot = poisoned.into_inner();
            replace(&mut slot);
            slot
        });
        let is_clean = |cluster| panic::catch_unwind(AssertUnwindSafe(|| reset(cluster))).is_ok();
        if !slot.as_ref().is_some_and(is_clean) {
            replace(&mut slot);
        }
        Lease(Held::Shared(slot)).with_schema(setup)
    }

    /// As [`Lease::shared`], on servers that nobody else will use.
    pub fn private(options: &Options, setup: &str) -> Lease {
        Lease(Held::Private(Cluster::start(options))).with_schema(setup)
    }

    fn with_schema(self, setup: &str) -> Lease {
        self.primary().root().run(&format!("CREATE DATABASE {SCHEMA}; USE {SCHEMA}; {setup}"));
        self.sync();
        self
    }
}

impl Deref for Lease {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        match &self.0 {
            Held::Shared(slot) => slot.as_ref().expect("a leased cluster has been started"),
            Held::Private(cluster) => cluster,
        }
    }
}

/// The old cluster goes last, which keeps the template of the data folder alive.
fn replace(slot: &mut Option<Cluster>) {
    *slot = Some(Cluster::start(&Options::default()));
}

/// Undoes the last test, or panics.
fn reset(cluster: &Cluster) {
    for server in cluster.servers() {
        server.resume();
        if !server.is_running() {
            server.restart();
        }
        end_sessions(server);
    }
    for replica in cluster.replicas() {
        let status = replica.replica_status();
        if !status.is_running() || status.get("SQL_Delay") != "0" {
            replica.delay(0);
        }
    }

    let mut root = cluster.primary().root();
    root.run("SET lock_wait_timeout = 5, innodb_lock_wait_timeout = 5, foreign_key_checks = 0");
    for schema in root.rows::<String>("SHOW DATABASES") {
        if !["mysql", "sys", "information_schema", "performance_schema"].contains(&&*schema) {
            root.run(&format!("DROP DATABASE `{}`", schema.replace('`', "``")));
        }
    }
    let added = format!(
        "SELECT CONCAT(QUOTE(user), '@', QUOTE(host)) FROM mysql.user WHERE host <> '' \
         AND user NOT IN ('root', '{}', '{}', '{}') AND user NOT REGEXP '^(mysql|mariadb)[.]'",
        APP.user, MONITOR.user, REPLICATOR.user
    );
    for account in root.rows::<String>(&added) {
        root.run(&format!("DROP USER IF EXISTS {account}"));
    }
    cluster.sync();
}

/// A statement can outlive its client, and hold locks.
fn end_sessions(server: &Server) {
    let mut root = server.root();
    let others = format!(
        "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID() \
         AND user NOT IN ('system user', 'event_scheduler', '{}')",
        REPLICATOR.user
    );
    for id in root.rows::<u64>(&others) {
        // It may have ended by itself since.
        let _ = root.query_drop(format!("KILL {id}"));
    }
}
