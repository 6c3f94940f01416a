//! A primary and a replica that hold sysbench's table.

use std::ops::Deref;

use sluice_lab::mysql::Conn;
use sluice_lab::{APP, Cluster, MONITOR, Options, Server, Sql};

use crate::machine::output_of;
use crate::{Result, sysbench};

pub const SCHEMA: &str = "sbtest";
pub const ROWS: u64 = 100_000;
/// Gives a row only on the replica.
pub const ON_REPLICA: &str = "SELECT 1 FROM replica_only";

/// A lookup, as the text before and after its key.
pub type Shape = (&'static str, &'static str);

pub const POINT: Shape = ("SELECT c FROM sbtest1 WHERE id=", "");
/// As Django writes `get(pk=...)`.
pub const ORM: Shape = (
    "SELECT `sbtest1`.`id`, `sbtest1`.`k`, `sbtest1`.`c`, `sbtest1`.`pad` FROM `sbtest1` \
     WHERE `sbtest1`.`id` = ",
    " LIMIT 21",
);

pub struct Servers(Cluster);

impl Servers {
    pub fn start(flags: &[String]) -> Result<Servers> {
        eprintln!("starting a primary and a replica");
        let flags = [&["--innodb-buffer-pool-size=256M".to_owned()], flags].concat();
        let options = Options { replicas: 1, gtid: true, binlog_format: "ROW".into(), flags };
        let servers = Servers(Cluster::start(&options));
        let mut root = servers.primary().root();
        root.run(&format!("CREATE DATABASE {SCHEMA}; CREATE TABLE {SCHEMA}.replica_only (id INT)"));
        // MaxScale reads the list of schemas to check logins.
        root.run(&format!("GRANT SHOW DATABASES ON *.* TO {}", MONITOR.user));
        for server in servers.servers() {
            // MySQL then has the password in its cache, which our own client counts on.
            Conn::new(APP.at(server.port()))?;
        }
        let mut prepare = sysbench::command(servers.primary().port());
        output_of(prepare.args(["oltp_point_select", "prepare"]))?;
        servers.sync();
        let mark = format!("SET sql_log_bin = 0; INSERT INTO {SCHEMA}.replica_only VALUES (1)");
        servers.replica().root().run(&mark);
        Ok(servers)
    }

    pub fn replica(&self) -> &Server {
        &self.replicas()[0]
    }

    /// Runs statements as root on the primary, and waits for the replica to apply them.
    pub fn change(&self, sql: &str) {
        self.primary().root().run(&format!("USE {SCHEMA}; {sql}"));
        self.sync();
    }
}

impl Deref for Servers {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}
