//! Replication, in the words of each kind of server.

use std::collections::BTreeMap;

use mysql::Row;

use crate::client::{REPLICATOR, Sql};
use crate::server::Server;
use crate::wait::poll;

/// A row of `SHOW REPLICA STATUS`, with MySQL's column names on MariaDB too. NULL is empty.
#[derive(Debug)]
pub struct ReplicaStatus(BTreeMap<String, String>);

impl ReplicaStatus {
    #[track_caller]
    pub fn get(&self, column: &str) -> &str {
        self.0.get(column).unwrap_or_else(|| panic!("no {column} in {self:?}"))
    }

    pub fn is_running(&self) -> bool {
        self.get("Replica_IO_Running") == "Yes" && self.get("Replica_SQL_Running") == "Yes"
    }

    fn applied(&self) -> (String, u64) {
        let offset = self.get("Exec_Source_Log_Pos").parse().expect("a log position");
        (self.get("Relay_Source_Log_File").to_owned(), offset)
    }
}

impl Server {
    pub fn replica_status(&self) -> ReplicaStatus {
        let row: Row = self.root().one("SHOW REPLICA STATUS");
        let columns = row.columns_ref().iter().enumerate().map(|(index, column)| {
            let name = column.name_str().replace("Master", "Source").replace("Slave", "Replica");
            (name, row.get::<Option<String>, _>(index).flatten().unwrap_or_default())
        });
        ReplicaStatus(columns.collect())
    }

    /// The file and offset at which its binlog ends.
    pub fn position(&self) -> (String, u64) {
        let old = self.mysqld.is_mariadb || self.mysqld.version < (8, 2, 0);
        let sql = if old { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" };
        let row: Row = self.root().one(sql);
        (row.get("File").expect("a log file"), row.get("Position").expect("a log position"))
    }

    /// Replicates from `source`. Without GTIDs, it must already hold all that `source` does.
    pub fn follow(&self, source: &Server) {
        self.follow_from(source, &source.position());
    }

    /// The position in the log of `source` counts only without GTIDs.
    pub(crate) fn follow_from(&self, source: &Server, (file, offset): &(String, u64)) {
        let mut settings = vec![
            "SOURCE_HOST = '127.0.0.1'".to_owned(),
            format!("SOURCE_PORT = {}", source.port()),
            format!("SOURCE_USER = '{}'", REPLICATOR.user),
            format!("SOURCE_PASSWORD = '{}'", REPLICATOR.password),
            "SOURCE_CONNECT_RETRY = 1".to_owned(),
        ];
        if self.mysqld.is_mariadb {
            settings
                .push(format!("SOURCE_USE_GTID = {}", if self.gtid { "slave_pos" } else { "no" }));
        } else {
            settings.push(format!("SOURCE_AUTO_POSITION = {}", u8::from(self.gtid)));
            settings.push("SOURCE_RETRY_COUNT = 3600, GET_SOURCE_PUBLIC_KEY = 1".to_owned());
        }
        if !self.gtid {
            settings.push(format!("SOURCE_LOG_FILE = '{file}', SOURCE_LOG_POS = {offset}"));
        }
        self.change_source(&settings.join(", "));
    }

    /// Applies each transaction that much later. MariaDB counts from the start of a second.
    pub fn delay(&self, seconds: u32) {
        self.change_source(&format!("SOURCE_DELAY = {seconds}"));
    }

    fn change_source(&self, settings: &str) {
        let change = if self.mysqld.is_mariadb {
            format!("CHANGE MASTER TO {}", settings.replace("SOURCE_", "MASTER_"))
        } else {
            format!("CHANGE REPLICATION SOURCE TO {settings}")
        };
        self.root().run(&format!("STOP REPLICA; {change}; START REPLICA"));
        self.await_status("start replicating", ReplicaStatus::is_running);
    }

    /// Waits until it has applied all that `source` has logged.
    pub fn catch_up_with(&self, source: &Server) {
        if self.gtid && !self.mysqld.is_mariadb {
            let executed: String = source.root().one("SELECT @@gtid_executed");
            let sql = format!("SELECT GTID_SUBSET('{executed}', @@gtid_executed)");
            self.await_status("catch up", |_| self.root().one(&sql));
        } else {
            let position = source.position();
            self.await_status("catch up", |status| status.applied() >= position);
        }
    }

    fn await_status(&self, what: &str, reached: impl Fn(&ReplicaStatus) -> bool) {
        let in_time = poll(|| {
            let status = self.replica_status();
            let error = status.get("Last_SQL_Error");
            assert!(error.is_empty(), "{} failed to {what}: {error}", self.name());
            reached(&status)
        });
        assert!(in_time, "{} did not {what}: {:?}", self.name(), self.replica_status());
    }
}
