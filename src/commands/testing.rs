//! Servers and files for the tests of the judging logic.

use super::grants::Login;
use super::look::Look;
use crate::config::Config;
use crate::wire::Rows;

/// With the replicas `r1`, `r2` and, in the group `reporting`, `r3`, and the users `app` and `bi`.
pub fn config(sections: &str) -> Config {
    let rest = r#"
        [primary]
        address = "db0"
        [[replica]]
        name = "r1"
        address = "db1"
        [[replica]]
        name = "r2"
        address = "db2"
        [[replica]]
        name = "r3"
        address = "db3"
        group = "reporting"
        [monitor]
        user = "sluice"
        password = ""
        [[user]]
        name = "app"
        password = ""
        [[user]]
        name = "bi"
        password = """#;
    Config::parse(&format!("{sections}\n{rest}"), "config.toml".as_ref()).unwrap()
}

/// From words such as `name=value`.
fn pairs(words: &str) -> impl Iterator<Item = (&str, &str)> {
    words.split_whitespace().map(|word| word.split_once('=').unwrap())
}

pub fn primary() -> Look {
    let line =
        "GRANT SELECT, PROCESS, REPLICATION CLIENT, SHOW VIEW, TRIGGER ON *.* TO `sluice`@`%`";
    let look = Look {
        mariadb: false,
        variables: Default::default(),
        login: Login { user: "sluice".into(), host: "%".into(), lines: vec![line.into()] },
        is_writable: true,
        status: Some(Rows::default()),
        log: Some(Ok(())),
    };
    look.with(
        "server_id=1 version=8.4.2 gtid_mode=ON binlog_format=ROW binlog_row_image=FULL \
         autocommit=ON system_time_zone=UTC max_connections=151 replica_parallel_workers=4 \
         replica_checkpoint_period=300",
    )
}

pub fn replica(id: usize) -> Look {
    Look { is_writable: false, ..primary() }.with(&format!("server_id={id}")).reporting(
        "Source_Host=db0 Source_Port=3306 Source_Server_Id=1 Replica_IO_Running=Yes \
         Replica_SQL_Running=Yes Replicate_Do_DB= SQL_Delay=0",
    )
}

impl Look {
    /// With these global variables.
    pub fn with(mut self, words: &str) -> Self {
        self.variables.extend(pairs(words).map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// With these values in its replica status.
    pub fn reporting(mut self, words: &str) -> Self {
        let status = self.status.get_or_insert_default();
        status.rows.resize(1, Vec::new());
        for (name, value) in pairs(words) {
            if let Some(at) = status.names.iter().position(|own| own == name) {
                status.rows[0][at] = Some(value.into());
            } else {
                status.names.push(name.into());
                status.rows[0].push(Some(value.into()));
            }
        }
        self
    }
}
