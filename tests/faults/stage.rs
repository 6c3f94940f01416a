//! The servers, the Sluices and the network between them, and the history that is being recorded.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};
use std::{fs, thread};

use sluice_lab::{Cluster, Options, Port, Proxy, Relay, SCHEMA, Sql};

use crate::config::{File, GUEST};
use crate::history::{History, Time};
use crate::journal::Journal;
use crate::tables;

/// The lab's servers hand each commit to the kernel, which is enough when only a process is
/// killed. These keep a kill from tearing a page or a relay log, so any loss is Sluice's.
const CRASH_SAFE: [&str; 2] = ["--innodb-doublewrite=1", "--relay-log-recovery=ON"];
/// Without GTIDs, MySQL would report its position too seldom for `strict` to use a replica.
const PROMPT: &str = "--loose-replica-checkpoint-period=10";

pub struct Stage {
    pub sluices: Vec<Sluice>,
    pub cluster: Cluster,
    pub has_gtids: bool,
    pub seed: u64,
    /// The one in force.
    file: Mutex<File>,
    history: Mutex<History>,
    started: Instant,
}

pub struct Sluice {
    pub proxy: Proxy,
    pub journal: Journal,
    /// Its own way to each server, so that one Sluice can be cut off and not the other.
    pub relays: Vec<Relay>,
}

impl Stage {
    pub fn set(consistency: &'static str, sluices: usize, seed: u64) -> Stage {
        let flags = CRASH_SAFE.into_iter().chain([PROMPT]).map(String::from).collect();
        let options = Options { flags, binlog_format: "ROW".into(), ..Options::default() };
        let cluster = Cluster::start(&options);
        let (user, password) = (GUEST.user, GUEST.password);
        cluster.leader().root().run(&format!(
            "CREATE USER {user} IDENTIFIED BY '{password}'; GRANT SELECT ON {SCHEMA}.* TO {user}"
        ));
        tables::create(&cluster);
        let file = File::new(consistency);
        let sluices = (0..sluices).map(|_| Sluice::start(&cluster, &file)).collect();
        let now = humantime::format_rfc3339_millis(SystemTime::now());
        println!("{consistency} on {}, with times counted from {now}", cluster.mysqld().name());
        let (file, history, started) = (file.into(), Mutex::default(), Instant::now());
        Stage { sluices, cluster, has_gtids: options.gtid, seed, file, history, started }
    }

    pub fn now(&self) -> Time {
        self.started.elapsed()
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn file(&self) -> File {
        self.file.lock().unwrap().clone()
    }

    /// Changes the file of every Sluice, each of which must accept it.
    pub fn reload(&self, change: impl FnOnce(&mut File)) {
        let mut file = self.file();
        change(&mut file);
        for sluice in &self.sluices {
            let text = sluice.text_of(&file);
            assert!(sluice.proxy.reload(&text), "a good file was refused:\n{text}");
        }
        *self.file.lock().unwrap() = file;
    }

    /// The place of the server that is the primary now.
    pub fn leader(&self) -> usize {
        let port = self.cluster.leader().port();
        self.cluster.servers().iter().position(|server| server.port() == port).unwrap()
    }

    pub fn followers(&self) -> Vec<usize> {
        (0..self.cluster.servers().len()).filter(|&place| place != self.leader()).collect()
    }
}

impl Drop for Stage {
    /// The cause of an anomaly lies further back than the end of a log.
    fn drop(&mut self) {
        if thread::panicking() {
            for (index, sluice) in self.sluices.iter().enumerate() {
                let name = format!("faults-{}-{}-{index}.log", self.file().consistency, self.seed);
                let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
                if fs::copy(sluice.proxy.log_path(), &kept).is_ok() {
                    println!("the log of sluice {index} is in {}", kept.display());
                }
            }
        }
    }
}

impl Sluice {
    fn start(cluster: &Cluster, file: &File) -> Sluice {
        let relay = |server| Relay::start(Port::free(), server);
        let relays: Vec<_> = cluster.servers().iter().map(relay).collect();
        let text = file.text(|place| relays[place].address());
        let mut proxy = Proxy::launch(env!("CARGO_BIN_EXE_sluice"), &text);
        proxy.await_login();
        Sluice { journal: Journal::open(&proxy.log_path()), proxy, relays }
    }

    pub fn text_of(&self, file: &File) -> String {
        file.text(|place| self.relays[place].address())
    }
}
