//! Sluice with filters and no replicas, behind a gate that shows which lookups reached the primary.
//!
//! By convention the filtered column is `k`, and no table holds the key 99.

use serde_json::Value;
use sluice_lab::mysql::Conn;
use sluice_lab::{Cluster, Lease, Options, Proxy, SCHEMA, Sql, wait_for};

use super::ask::{Answer, Ask, lookup};
use super::gate::Gate;
use crate::admin::rig::{Admin, TOKEN, edit, run};
use crate::raw::{Client, Login, com};
use crate::support::{PATIENT, await_logged, logged, start};

/// In the command with which each scan begins.
pub const SCAN: &str = "LEVEL REPEATABLE READ";
pub const ANSWERING: &str = "the filter is answering";
pub const DOWN: &str = "the filter is not answering";

/// SQL that makes a table with an indexed `k` of this type, and a row for each key.
pub fn table(name: &str, kind: &str, keys: &[&str]) -> String {
    let rows = keys.iter().map(|key| format!("INSERT INTO {name} (k) VALUES ({key});"));
    format!(
        "CREATE TABLE {name} (id INT AUTO_INCREMENT PRIMARY KEY, k {kind}, v INT DEFAULT 0, KEY (k));{}",
        rows.collect::<String>()
    )
}

/// A derived table whose column `n` counts from 0 to below `count`, which is at most 100,000.
pub fn numbers(count: usize) -> String {
    let digits: Vec<_> = (0..10).map(|digit| format!("SELECT {digit} d")).collect();
    let places =
        ["a", "b", "c", "d", "e"].map(|name| format!("({}) {name}", digits.join(" UNION ")));
    let n = "a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d";
    format!("(SELECT {n} n FROM {} WHERE {n} < {count}) numbers", places.join(", "))
}

/// The configuration of a filter for each of `table` or `table.column`.
pub fn filters(names: &str) -> String {
    let section = |name: &str| {
        let (table, column) = name.split_once('.').unwrap_or((name, "k"));
        format!("[[filter]]\ntable = '{SCHEMA}.{table}'\ncolumn = '{column}'\n")
    };
    names.split_whitespace().map(section).collect()
}

/// A primary that the test may ruin.
pub fn lone_primary(flags: &[&str], setup: &str) -> Lease {
    let flags = flags.iter().map(|&flag| flag.into()).collect();
    let options = Options { replicas: 0, binlog_format: "ROW".into(), flags, ..Options::default() };
    Lease::private(&options, setup)
}

pub fn root(cluster: &Cluster) -> Conn {
    let mut root = cluster.primary().root();
    root.run(&format!("USE {SCHEMA}; SET NAMES utf8mb4"));
    root
}

pub struct Rig<'a> {
    pub cluster: &'a Cluster,
    pub client: Client,
    /// The same login as `client`, on the primary itself.
    pub direct: Client,
    /// Writes behind Sluice's back.
    pub root: Conn,
    pub proxy: Proxy,
    pub gate: Gate,
    pub admin: Admin,
    asked: u64,
}

impl<'a> Rig<'a> {
    /// Returns once all these [`filters`] have been built.
    pub fn start(cluster: &'a Cluster, names: &str) -> Self {
        Self::start_with(cluster, names, PATIENT)
    }

    pub fn start_with(cluster: &'a Cluster, names: &str, config: &str) -> Self {
        let config = format!("{config}\n{}", filters(names));
        let rig = Self::launch(cluster, Gate::before(cluster.primary()), &config);
        names.split_whitespace().for_each(|name| rig.await_logged(name, ANSWERING));
        rig
    }

    /// Does not wait for the filters in `config`.
    pub fn launch(cluster: &'a Cluster, gate: Gate, config: &str) -> Self {
        let (servers, admin) = (cluster.config(), Admin::new());
        let accounts = &servers[servers.find("[monitor]").unwrap()..];
        let proxy = start(&format!(
            "{config}\n[primary]\naddress = '{}'\n[server_tls]\nmode = 'off'\n{accounts}{}",
            gate.address(),
            admin.section("127.0.0.1", TOKEN)
        ));
        let [client, direct] =
            [proxy.port(), cluster.primary().port()].map(|port| Login::app().connect(port));
        Self { cluster, client, direct, root: root(cluster), proxy, gate, admin, asked: 0 }
    }

    pub fn is_mariadb(&self) -> bool {
        self.cluster.mysqld().is_mariadb
    }

    pub fn log_in(&mut self, login: Login) {
        self.client = login.connect(self.proxy.port());
        self.direct = login.connect(self.cluster.primary().port());
    }

    /// For a statement that changes the session.
    #[track_caller]
    pub fn run_on_both(&mut self, sql: &str) {
        self.client.run(sql);
        self.direct.run(sql);
    }

    /// The number of lines about a filter that contain `text`.
    pub fn logged(&self, name: &str, text: &str) -> usize {
        logged(&self.proxy, &[&label(name), text]).len()
    }

    #[track_caller]
    pub fn await_logged(&self, name: &str, text: &str) {
        await_logged(&self.proxy, &[&label(name), text]);
    }

    /// Waits until the first filter's build is at this step, and returns its progress.
    #[track_caller]
    pub fn await_step(&self, step: &str) -> Value {
        let progress = |status: &Value| status["filters"][0]["progress"].clone();
        progress(&self.admin.await_status(step, |status| progress(status)["step"] == step))
    }

    /// Changes the file, and reloads it.
    #[track_caller]
    pub fn change(&self, from: &str, to: &str) {
        edit(&self.proxy, from, to);
        run(&self.proxy, "reload", 0);
    }

    /// So that all keys since the start have come from the binary log, and none from a new scan.
    #[track_caller]
    pub fn assert_built_once(&self, name: &str) {
        assert_eq!((self.logged(name, ANSWERING), self.logged(name, DOWN)), (1, 0), "{name}");
    }

    /// Sluice's answer, and whether it gave it without the primary.
    pub fn ask_exactly(&mut self, ask: &Ask) -> (Answer, bool) {
        let mark = self.gate.mark();
        let answer = ask.send(&mut self.client);
        let runs_it = |command: &[u8]| {
            command[0] == com::EXECUTE || command[0] == com::QUERY && command.ends_with(&ask.sql)
        };
        (answer, self.gate.count_since(mark, runs_it) == 0)
    }

    /// A new comment each time keeps the cache of misses out of it, so only a filter can stop it.
    pub fn ask(&mut self, ask: &Ask) -> (Answer, bool) {
        let mut tagged = ask.clone();
        self.asked += 1;
        tagged.sql.extend(format!(" /* {} */", self.asked).bytes());
        self.ask_exactly(&tagged)
    }

    /// Sluice's answer must be the primary's, byte for byte. Returns it, and if it was stopped.
    #[track_caller]
    pub fn compare(&mut self, ask: &Ask) -> (String, bool) {
        let (got, is_stopped) = self.ask(ask);
        let wanted = ask.send(&mut self.direct);
        assert_eq!(got.text, wanted.text, "{ask} (stopped: {is_stopped})");
        assert_eq!(got.packets, wanted.packets, "{ask} (stopped: {is_stopped})");
        (got.text, is_stopped)
    }

    #[track_caller]
    pub fn await_stopped(&mut self, ask: &Ask) {
        wait_for(&format!("a filter to stop {ask}"), || self.compare(ask).1);
    }

    /// Asks often enough for Sluice to have learnt the reply.
    #[track_caller]
    pub fn assert_passed(&mut self, ask: &Ask) {
        for _ in 0..3 {
            assert!(!self.compare(ask).1, "{ask} was stopped");
        }
    }

    #[track_caller]
    pub fn assert_found(&mut self, ask: &Ask) {
        let (text, _) = self.compare(ask);
        assert!(text != "empty" && text != "0" && !text.starts_with("error"), "{ask}: {text}");
    }

    /// The keys are found at once, and also when the filter is known to be answering and current.
    #[track_caller]
    pub fn assert_holds(&mut self, table: &str, keys: &[impl AsRef<str>]) {
        for key in keys.iter().map(AsRef::as_ref) {
            self.assert_found(&lookup(table, key).strict());
            // Sluice must have learnt the reply to a miss of the same form, or it could hide nothing.
            let absent = if key.starts_with('\'') { "'99'" } else { "99" };
            self.await_stopped(&lookup(table, absent).strict());
            self.assert_found(&lookup(table, key));
        }
    }

    /// `upset` adds `key`. The filter must stand down, say `why`, and come back with the key.
    #[track_caller]
    pub fn assert_upset(
        &mut self,
        table: &str,
        why: &str,
        key: &str,
        upset: impl FnOnce(&mut Self),
    ) {
        let (absent, before) = (lookup(table, "99"), self.logged(table, why));
        self.await_stopped(&absent);
        self.gate.hold(SCAN);
        upset(self);
        self.assert_found(&lookup(table, key).strict());
        wait_for(&format!("{table} to stand down: {why}"), || self.logged(table, why) > before);
        self.assert_passed(&absent);
        self.gate.release();
        self.assert_holds(table, &[key]);
    }
}

fn label(name: &str) -> String {
    format!("\"{SCHEMA}.{name}{}\"", if name.contains('.') { "" } else { ".k" })
}
