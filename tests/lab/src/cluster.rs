//! A primary and its replicas.

use std::env;
use std::sync::atomic::{AtomicUsize, Ordering};

use mysql::Conn;

use crate::client::{APP, MONITOR, Sql};
use crate::fixture::SCHEMA;
use crate::mysqld::Mysqld;
use crate::scratch::Scratch;
use crate::server::Server;
use crate::switchover::Switchover;
use crate::watch::Watch;

#[derive(Debug, Clone)]
pub struct Options {
    pub replicas: usize,
    /// Without GTIDs, replicas follow by file and position.
    pub gtid: bool,
    pub binlog_format: String,
    /// Added to every server's command line.
    pub flags: Vec<String>,
}

impl Default for Options {
    /// Two replicas, set up as `LAB_GTID` and `LAB_BINLOG_FORMAT` say.
    fn default() -> Self {
        Options {
            replicas: 2,
            gtid: setting("LAB_GTID", &["on", "off"]) == "on",
            binlog_format: setting("LAB_BINLOG_FORMAT", &["ROW", "STATEMENT", "MIXED"]).into(),
            flags: Vec::new(),
        }
    }
}

/// The first choice is the default.
fn setting(variable: &str, choices: &[&'static str]) -> &'static str {
    let Ok(value) = env::var(variable) else { return choices[0] };
    let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&value));
    choice.unwrap_or_else(|| panic!("{variable} must be one of {choices:?}"))
}

pub struct Cluster {
    servers: Vec<Server>,
    leader: AtomicUsize,
}

impl Cluster {
    pub fn start(options: &Options) -> Cluster {
        let (mysqld, scratch) = (Mysqld::get(), Scratch::new());
        let launch = |index| Server::launch(index, options, &mysqld, &scratch);
        let servers = (0..=options.replicas).map(launch).collect();
        let cluster = Cluster { servers, leader: AtomicUsize::new(0) };
        for server in cluster.servers() {
            server.await_ready();
            server.create_accounts();
        }
        for replica in cluster.replicas() {
            replica.follow(cluster.primary());
        }
        cluster
    }

    pub fn mysqld(&self) -> &Mysqld {
        &self.primary().mysqld
    }

    /// The primary comes first.
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// As at the start, and in [`Cluster::config`]. After a switchover, see [`Cluster::leader`].
    pub fn primary(&self) -> &Server {
        &self.servers[0]
    }

    pub fn replicas(&self) -> &[Server] {
        &self.servers[1..]
    }

    /// As `app`, straight to the primary, in `shop`.
    #[track_caller]
    pub fn direct(&self) -> Conn {
        let options = APP.at(self.primary().port()).db_name(Some(SCHEMA));
        Conn::new(options).expect("cannot log in to the primary")
    }

    /// The server that is the primary now.
    pub fn leader(&self) -> &Server {
        &self.servers[self.leader.load(Ordering::SeqCst)]
    }

    /// The servers that are replicas now.
    pub fn followers(&self) -> impl Iterator<Item = &Server> {
        let leader = self.leader().name();
        self.servers.iter().filter(move |server| server.name() != leader)
    }

    /// Plans to make `new` the leader. Only for a private cluster.
    pub fn switchover<'a>(&'a self, new: &'a Server) -> Switchover<'a> {
        Switchover::new(self, new)
    }

    pub(crate) fn set_leader(&self, new: &Server) {
        let index = self.servers.iter().position(|server| server.port() == new.port());
        self.leader.store(index.expect("a server of this cluster"), Ordering::SeqCst);
    }

    /// Waits until every replica has applied all that the primary has logged.
    pub fn sync(&self) {
        for replica in self.followers() {
            replica.catch_up_with(self.leader());
        }
    }

    /// Until the guard drops, replicas serve reads and report running threads, but apply nothing.
    pub fn freeze(&self) -> Frozen {
        Frozen::new(self.followers())
    }

    /// Delays every replica; 0 ends the delay.
    pub fn delay(&self, seconds: u32) {
        for replica in self.followers() {
            replica.delay(seconds);
        }
    }

    /// Records what each server runs, until the guard drops.
    pub fn watch(&self) -> Watch<'_> {
        Watch::new(self.servers())
    }

    /// The sections of Sluice's configuration that name these servers and accounts.
    pub fn config(&self) -> String {
        let mut config = format!("[primary]\naddress = \"{}\"\n", self.primary().address());
        for replica in self.replicas() {
            let (name, address) = (replica.name(), replica.address());
            config += &format!("[[replica]]\nname = \"{name}\"\naddress = \"{address}\"\n");
        }
        for (header, account) in [("[monitor]\nuser", MONITOR), ("[[user]]\nname", APP)] {
            config +=
                &format!("{header} = {:?}\npassword = {:?}\n", account.user, account.password);
        }
        config
    }
}

#[must_use = "the servers thaw when this is dropped"]
pub struct Frozen(Vec<Conn>);

impl Frozen {
    /// Freezes only these servers.
    pub fn new<'a>(servers: impl IntoIterator<Item = &'a Server>) -> Frozen {
        let mut frozen = Frozen(servers.into_iter().map(Server::root).collect());
        for holder in &mut frozen.0 {
            holder.run("FLUSH TABLES WITH READ LOCK");
        }
        frozen
    }
}
