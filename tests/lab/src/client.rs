//! Accounts, connections and short ways to run SQL.

use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, OptsBuilder};

use crate::wait::PATIENCE;

#[derive(Debug, Clone, Copy)]
pub struct Account {
    pub user: &'static str,
    pub password: &'static str,
}

/// May do what an application does, but not write to a read-only server.
pub const APP: Account = Account { user: "app", password: "app-secret" };
/// Has the grants that the documentation asks for, and no others.
pub const MONITOR: Account = Account { user: "sluice", password: "monitor-secret" };
pub(crate) const REPLICATOR: Account = Account { user: "replicator", password: "replica-secret" };

impl Account {
    /// Options for a login on loopback, with timeouts so that a hang fails the test.
    pub fn at(self, port: u16) -> OptsBuilder {
        options()
            .ip_or_hostname(Some("127.0.0.1"))
            .tcp_port(port)
            .user(Some(self.user))
            .pass(Some(self.password))
    }
}

pub(crate) fn options() -> OptsBuilder {
    // By default the client asks for the server's socket and moves there, around any proxy.
    OptsBuilder::new()
        .prefer_socket(false)
        .read_timeout(Some(PATIENCE))
        .write_timeout(Some(PATIENCE))
}

/// Text queries that panic, naming the statement, on an error.
pub trait Sql {
    /// Runs one statement, or several with `;` between them.
    fn run(&mut self, sql: &str);

    fn rows<T: FromRow>(&mut self, sql: &str) -> Vec<T>;

    /// The only row: a tuple, or a plain value if there is one column.
    #[track_caller]
    fn one<T: FromRow>(&mut self, sql: &str) -> T {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "expected one row from {sql}");
        rows.remove(0)
    }
}

impl Sql for Conn {
    #[track_caller]
    fn run(&mut self, sql: &str) {
        // `query_drop` would hide an error in any statement but the first.
        let outcome = self.query_iter(sql).and_then(|mut results| {
            while let Some(mut rows) = results.iter() {
                rows.try_for_each(|row| row.map(drop))?;
            }
            Ok(())
        });
        if let Err(error) = outcome {
            panic!("{sql}: {error}");
        }
    }

    #[track_caller]
    fn rows<T: FromRow>(&mut self, sql: &str) -> Vec<T> {
        match self.query(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{sql}: {error}"),
        }
    }
}
