//! What an account may do, and the `GRANT` that the monitor's lacks.

use std::time::Duration;

use super::look::Look;
use crate::cluster::grants::{NEEDED, missing_among};
use crate::net::{Link, LinkError};

const PATIENCE: Duration = Duration::from_secs(3);
pub const FOR_FILTERS: &str = "REPLICATION SLAVE";
const FOR_POSITIONS: &str = "REPLICATION CLIENT";
const FOR_MARIADB_STATUS: &str = "SLAVE MONITOR";

/// The account that a server has matched a login to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub host: String,
    /// The lines of `SHOW GRANTS`. MariaDB's hold a password's hash, so they are never shown.
    pub lines: Vec<String>,
}

impl Login {
    pub async fn of(link: &mut Link) -> Result<Self, LinkError> {
        let account = LinkError::within(PATIENCE, link.rows("SELECT CURRENT_USER()")).await?;
        let account = account.text(0, 0).unwrap_or_default();
        let (user, host) = account.rsplit_once('@').unwrap_or((account, "%"));
        let rows = LinkError::within(PATIENCE, link.rows("SHOW GRANTS")).await?;
        let lines = (0..rows.rows.len()).filter_map(|row| rows.text(row, 0));
        Ok(Self { user: user.into(), host: host.into(), lines: lines.map(Into::into).collect() })
    }

    pub fn account(&self) -> String {
        account(&self.user, &self.host)
    }

    pub fn lacks(&self, privileges: &[&'static str]) -> Vec<&'static str> {
        missing_among(privileges, self.lines.iter().map(String::as_str))
    }

    /// Whether both may do the same, whatever their hosts and passwords are.
    pub fn is_like(&self, other: &Self) -> bool {
        let rights = |login: &Self| {
            let right = |line: &String| line.split(" TO ").next().unwrap_or_default().to_owned();
            login.lines.iter().map(right).collect::<std::collections::BTreeSet<_>>()
        };
        rights(self) == rights(other)
    }
}

/// `'user'@'host'`, in a form that means the same under every `sql_mode`.
pub fn account(user: &str, host: &str) -> String {
    let quoted = |name: &str| match name.contains(['\'', '\\']) {
        true => format!("`{}`", name.replace('`', "``")),
        false => format!("'{name}'"),
    };
    format!("{}@{}", quoted(user), quoted(host))
}

pub fn statement(privileges: &[&str], account: &str) -> String {
    format!("GRANT {} ON *.* TO {account};", privileges.join(", "))
}

/// All that a new account for the monitor needs.
pub fn all(mariadb: bool) -> Vec<&'static str> {
    let others = [FOR_POSITIONS, FOR_FILTERS].into_iter();
    NEEDED.into_iter().chain(others).chain(mariadb.then_some(FOR_MARIADB_STATUS)).collect()
}

/// What the monitor lacks on this server if it is the primary, or becomes that.
pub fn missing(look: &Look, has_filters: bool) -> Vec<&'static str> {
    let mut missing = look.login.lacks(&NEEDED);
    // Several privileges allow these two statements, so trying them is surer than reading grants.
    if look.log.is_none() || look.status.is_none() && !look.mariadb {
        missing.push(FOR_POSITIONS);
    }
    if has_filters {
        missing.extend(look.login.lacks(&[FOR_FILTERS]));
    }
    if look.status.is_none() && look.mariadb {
        missing.push(FOR_MARIADB_STATUS);
    }
    missing
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::testing::primary;

    #[test]
    fn accounts_are_quoted_for_any_sql_mode() {
        assert_eq!(account("app", "10.%"), "'app'@'10.%'");
        assert_eq!(account("o'`x", r"a\_b"), r"`o'``x`@`a\_b`");
    }

    #[test]
    fn each_kind_of_server_has_its_own_privilege_for_the_replica_status() {
        let mut look = Look { status: None, ..primary() };
        assert_eq!(missing(&look, false), ["REPLICATION CLIENT"]);
        look.mariadb = true;
        assert_eq!(missing(&look, true), ["REPLICATION SLAVE", "SLAVE MONITOR"]);
    }
}
