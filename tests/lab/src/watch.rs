//! Which server really ran a statement, by the servers' own general logs.

use std::fs;

use mysql::Conn;
use mysql::prelude::Queryable;

use crate::client::Sql;
use crate::server::Server;

/// One at a time for a cluster.
pub struct Watch<'a>(Vec<Log<'a>>);

struct Log<'a> {
    server: &'a Server,
    root: Conn,
    start: usize,
    /// The replication threads log what they replay, which no client sent.
    appliers: Vec<u64>,
}

impl<'a> Watch<'a> {
    /// Watches only these servers, which must be up.
    pub fn new(servers: impl IntoIterator<Item = &'a Server>) -> Self {
        Watch(servers.into_iter().map(Log::open).collect())
    }

    /// For each server, primary first, how many statements that contain `text` it has run.
    pub fn counts(&self, text: &str) -> Vec<usize> {
        let count = |log: &Log| log.statements().iter().filter(|sql| sql.contains(text)).count();
        self.0.iter().map(count).collect()
    }

    /// The names of the servers that have run a statement that contains `text`.
    pub fn ran_on(&self, text: &str) -> Vec<&'a str> {
        let counts = self.0.iter().zip(self.counts(text));
        counts.filter(|(_, count)| *count > 0).map(|(log, _)| log.server.name()).collect()
    }

    /// For each server, the queries and executed prepared statements of all its clients.
    pub fn statements(&self) -> Vec<Vec<String>> {
        self.0.iter().map(Log::statements).collect()
    }
}

impl<'a> Log<'a> {
    fn open(server: &'a Server) -> Self {
        let mut root = server.root();
        let appliers =
            root.rows("SELECT id FROM information_schema.processlist WHERE user = 'system user'");
        root.run("SET GLOBAL general_log = ON");
        let start = fs::metadata(server.general_log()).expect("no general log").len() as usize;
        Log { server, root, start, appliers }
    }

    fn statements(&self) -> Vec<String> {
        let log = fs::read(self.server.general_log()).expect("cannot read the general log");
        let mut statements: Vec<String> = Vec::new();
        let mut wanted = false;
        for line in String::from_utf8_lossy(&log[self.start..]).lines() {
            if let Some((thread, command, text)) = entry(line) {
                wanted = matches!(command, "Query" | "Execute") && !self.appliers.contains(&thread);
                statements.extend(wanted.then(|| text.to_owned()));
            } else if let Some(statement) = statements.last_mut().filter(|_| wanted) {
                statement.extend(["\n", line]);
            }
        }
        statements
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        // The test may have killed the server.
        let _ = self.root.query_drop("SET GLOBAL general_log = OFF");
    }
}

/// Splits `TIME <tab> THREAD COMMAND <tab> TEXT`. Any other line continues the text before it.
fn entry(line: &str) -> Option<(u64, &str, &str)> {
    let (_time, rest) = line.split_once('\t')?;
    let (head, text) = rest.trim_start().split_once('\t')?;
    let (thread, command) = head.split_once(' ')?;
    Some((thread.parse().ok()?, command, text))
}
