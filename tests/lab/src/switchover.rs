//! A planned change of primary, as an operator would make it.

use crate::client::Sql;
use crate::cluster::Cluster;
use crate::server::Server;

/// Its steps are `demote`, `detach`, `repoint` and `unlock`. The last two go in either order.
#[must_use = "nothing happens until its steps are taken"]
pub struct Switchover<'a> {
    cluster: &'a Cluster,
    old: &'a Server,
    new: &'a Server,
    /// Where the new primary's log ended before it took any write.
    fork: Option<(String, u64)>,
}

impl<'a> Switchover<'a> {
    pub(crate) fn new(cluster: &'a Cluster, new: &'a Server) -> Self {
        let old = cluster.leader();
        assert_ne!(old.name(), new.name(), "it is the primary already");
        Switchover { cluster, old, new, fork: None }
    }

    /// Takes every step.
    pub fn run(mut self) {
        self.demote();
        self.detach();
        self.repoint();
        self.unlock();
    }

    /// Makes the old primary read-only, and waits for every running replica to catch up.
    pub fn demote(&self) {
        self.old.set_read_only(true);
        for replica in self.cluster.followers().filter(|replica| replica.is_running()) {
            replica.catch_up_with(self.old);
        }
    }

    /// The new primary forgets its source, and is the cluster's leader from now on.
    pub fn detach(&mut self) {
        self.new.root().run("STOP REPLICA; RESET REPLICA ALL");
        self.fork = Some(self.new.position());
        self.cluster.set_leader(self.new);
    }

    /// Every other running server, the old primary included, replicates from the new one.
    pub fn repoint(&self) {
        for server in self.cluster.followers().filter(|server| server.is_running()) {
            self.repoint_one(server);
        }
    }

    pub fn repoint_one(&self, server: &Server) {
        if server.mysqld.is_mariadb && server.name() == self.old.name() {
            // It would otherwise ask for all that it wrote itself.
            server.root().run("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos");
        }
        server.follow_from(self.new, self.fork.as_ref().expect("detach comes before repoint"));
    }

    /// Makes the new primary writable.
    pub fn unlock(&self) {
        self.new.set_read_only(false);
    }
}
