//! A commit that is in the primary's binary log, and that nobody can see yet.

use std::thread::{self, JoinHandle};

use sluice_lab::mysql::Conn;
use sluice_lab::{Cluster, Sql, wait_for};

use super::rig::root;

/// It waits for a semi-synchronous replica, of which there is none. Only for a private cluster.
pub struct HeldCommit {
    root: Conn,
    prefix: &'static str,
    writer: JoinHandle<()>,
}

impl HeldCommit {
    pub fn of(cluster: &Cluster, write: &'static str) -> Self {
        let (mut writer, mut root) = (root(cluster), root(cluster));
        let prefix = if cluster.mysqld().is_mariadb {
            "rpl_semi_sync_master"
        } else {
            root.run("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'");
            "rpl_semi_sync_source"
        };
        for setting in ["wait_point = AFTER_SYNC", "timeout = 60000", "enabled = 1"] {
            root.run(&format!("SET GLOBAL {prefix}_{setting}"));
        }
        let before = cluster.primary().position();
        let writer = thread::spawn(move || writer.run(write));
        wait_for("the commit to be logged", || cluster.primary().position() > before);
        Self { root, prefix, writer }
    }

    pub fn finish(mut self) {
        self.root.run(&format!("SET GLOBAL {}_enabled = 0", self.prefix));
        self.writer.join().unwrap();
    }
}
