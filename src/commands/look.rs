//! One look at a server: all that `init` and `check` judge it by.

use std::collections::BTreeMap;

use super::grants::Login;
use crate::cluster::replication::{self, Applied, Source, Unfit};
use crate::cluster::{Probe, pairs};
use crate::config::Account;
use crate::net::{Connector, LinkError};
use crate::wire::{Rows, code};

#[derive(Debug, Clone)]
pub struct Look {
    pub mariadb: bool,
    pub variables: BTreeMap<String, String>,
    pub login: Login,
    pub is_writable: bool,
    /// `SHOW REPLICA STATUS`, if the account may see it.
    pub status: Option<Rows>,
    /// Whether its binary log is of use, if the account may see that.
    pub log: Option<Result<(), &'static str>>,
}

impl Look {
    pub async fn take(
        address: &str,
        account: &Account,
        connector: &Connector,
    ) -> Result<(Self, Probe), LinkError> {
        let mut probe = Probe::open(address, account, connector).await?;
        let look = Self {
            mariadb: probe.facts.dialect.mariadb,
            variables: pairs(&probe.rows("SHOW GLOBAL VARIABLES").await?).collect(),
            login: Login::of(&mut probe.link).await?,
            is_writable: probe.is_writable().await?,
            status: if_allowed(probe.replica_status().await)?,
            log: if_allowed(probe.log_end().await)?.map(|end| end.map(drop)),
        };
        Ok((look, probe))
    }

    /// Empty if the server has no such variable.
    pub fn global(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// Such as `MySQL 8.4.2`.
    pub fn product(&self) -> String {
        let number = self.global("version").split('-').next().unwrap_or_default();
        format!("{} {number}", if self.mariadb { "MariaDB" } else { "MySQL" })
    }

    pub fn as_source(&self) -> Source {
        Source::from_globals(|name| self.global(name))
    }

    pub fn is_same_server(&self, other: &Self) -> bool {
        let names = ["server_id", "server_uuid", "hostname", "port"];
        names.iter().all(|name| self.global(name) == other.global(name))
    }

    /// The first row's value in its replica status, or nothing.
    pub fn status_field(&self, names: &[&str]) -> &str {
        self.status.as_ref().and_then(|status| status.field(names)).unwrap_or_default()
    }

    /// The host and port that it is set to replicate from.
    pub fn upstream(&self) -> Option<(&str, &str)> {
        self.status.as_ref().filter(|status| !status.rows.is_empty())?;
        let host = self.status_field(&["Source_Host", "Master_Host"]);
        Some((host, self.status_field(&["Source_Port", "Master_Port"])))
    }

    /// The monitor's verdict on it as a replica of `primary`, if its status can be seen.
    pub fn applied(&self, primary: &Self) -> Option<Result<Applied, Unfit>> {
        let status = self.status.as_ref()?;
        let applied = replication::check_skipping(|name| self.global(name))
            .and_then(|()| replication::applied(status, &primary.as_source()));
        Some(applied.and_then(|own| if own.receiving { Ok(own) } else { Err(Unfit::NotReceiving) }))
    }
}

/// `None` if the account lacks the privilege.
pub fn if_allowed<T>(answer: Result<T, LinkError>) -> Result<Option<T>, LinkError> {
    match answer {
        Err(LinkError::Server(error))
            if matches!(error.code, code::PRIVILEGE_NEEDED | code::ACCESS_DENIED) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// The replicas that have registered with a server, if the account may list them.
pub async fn registered_replicas(probe: &mut Probe) -> Result<Option<Vec<Registered>>, LinkError> {
    // `Probe::show` remembers one choice of names, and MariaDB has taken up only some new ones.
    let rows = match probe.rows("SHOW REPLICAS").await {
        Err(LinkError::Server(error)) if error.code == code::SYNTAX => {
            probe.rows("SHOW SLAVE HOSTS").await
        }
        answer => answer,
    };
    Ok(if_allowed(rows)?.map(|rows| {
        let text = |row, column| rows.text(row, column).unwrap_or_default().to_owned();
        // With show_replica_auth_info, a user and a password come before the port.
        let port = rows.names.iter().position(|name| name == "Port").unwrap_or(2);
        let one = |row| Registered { id: text(row, 0), host: text(row, 1), port: text(row, port) };
        (0..rows.rows.len()).map(one).collect()
    }))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registered {
    pub id: String,
    /// On MySQL, empty unless the replica has a `report_host`.
    pub host: String,
    pub port: String,
}
