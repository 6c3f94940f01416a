//! Notices DDL and changes to accounts, whoever made them, by the primary's statement counters.

use std::collections::BTreeSet;
use std::time::Duration;

use super::own_ddl::{OwnDdl, Succeeded};
use super::{Probe, pairs};
use crate::net::LinkError;
use crate::sql::ExactName;
use crate::wire::Row;

const COUNTERS: &str = "SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Com_create%' \
    OR Variable_name LIKE 'Com_alter%' OR Variable_name LIKE 'Com_drop%' \
    OR Variable_name LIKE 'Com_rename%' OR Variable_name LIKE 'Com_grant%' \
    OR Variable_name LIKE 'Com_revoke%' \
    OR Variable_name IN ('Com_flush', 'Com_import', 'Com_set_password', 'Uptime')";
/// What changes how a connection begins. It takes a schema's character set as it enters that.
const ACCOUNT_COUNTERS: [&str; 8] =
    ["alter_db", "alter_instance", "user", "role", "grant", "revoke", "flush", "password"];
/// Those that count the statements of [`super::own_ddl`].
const TABLE_COUNTERS: [&str; 5] =
    ["Com_create_table", "Com_alter_table", "Com_drop_table", "Com_create_index", "Com_drop_index"];
/// MariaDB has no counter for `SET PASSWORD` or `SET DEFAULT ROLE`.
const MARIADB_ACCOUNTS: &str = "CHECKSUM TABLE mysql.global_priv";
/// Drivers ask whether time zones are loaded, and the reply to that is remembered.
const TIME_ZONES: &str = "SELECT 'zones', COUNT(*) FROM mysql.time_zone_name";
/// Statements that may be among those counted. Too many only costs another load, but the monitor's
/// own `SHOW VARIABLES` names such words and would cause one for nothing.
const RUNNING: &str = "SELECT id, CRC32(info) FROM information_schema.processlist \
    WHERE id <> CONNECTION_ID() AND info NOT LIKE 'SHOW %' \
    AND (info LIKE '%create%' OR info LIKE '%alter%' \
    OR info LIKE '%drop%' OR info LIKE '%rename%' OR info LIKE '%grant%' OR info LIKE '%revoke%' \
    OR info LIKE '%flush%' OR info LIKE '%import%' OR info LIKE '%password%')";

/// What may have changed since the last look.
pub struct News {
    /// Whether something in the schema may have, beyond `tables`.
    pub schema: bool,
    /// Those that Sluice's own DDL has changed, if that is known to be all.
    pub tables: Option<Vec<ExactName>>,
    pub accounts: bool,
    pub uptime: Duration,
}

#[derive(Default)]
pub struct Counters {
    schema: Changes,
    accounts: Changes,
    /// Whether none of Sluice's own table DDL ran while they were last read.
    was_in_lull: bool,
}

impl Counters {
    /// `is_blind` says that the account may lack the grants to read tables.
    pub async fn read(
        &mut self,
        probe: &mut Probe,
        own_ddl: &OwnDdl,
        is_blind: bool,
    ) -> Result<News, LinkError> {
        let (mut schema, mut accounts, mut uptime) = (Vec::new(), Vec::new(), Duration::MAX);
        let lull = own_ddl.lull();
        let counters = probe.rows(COUNTERS).await?;
        let own = own_ddl.take(lull);
        let was_in_lull = std::mem::replace(&mut self.was_in_lull, own.is_some());
        for (name, value) in pairs(&counters) {
            if name == "Uptime" {
                uptime = value.parse().map_or(uptime, Duration::from_secs);
            } else if ACCOUNT_COUNTERS.iter().any(|word| name.contains(word)) {
                accounts.push((name, value));
            } else if !name.contains("temporary") {
                schema.push((name, value));
            }
        }
        if !is_blind {
            schema.extend(pairs(&probe.patient_rows(TIME_ZONES).await?));
            if probe.facts.dialect.mariadb {
                accounts.extend(pairs(&probe.patient_rows(MARIADB_ACCOUNTS).await?));
            }
        }
        let is_all = |own: &Succeeded| was_in_lull && self.schema.are_only(own.statements, &schema);
        let own = own.filter(is_all);
        if own.is_some() {
            self.schema.counters.clone_from(&schema);
        }
        let mut running = BTreeSet::new();
        if !self.schema.is_quiet(&schema) || !self.accounts.is_quiet(&accounts) {
            running.extend(probe.rows(RUNNING).await?.rows);
        }
        Ok(News {
            schema: self.schema.noticed(schema, &running),
            tables: own.map(|own| own.tables),
            accounts: self.accounts.noticed(accounts, &running),
            uptime,
        })
    }
}

/// One kind of change. The server counts a statement when it starts, and it takes effect when it
/// ends, so those that were running when a counter moved are followed until they have gone.
#[derive(Default)]
struct Changes {
    counters: Vec<(String, String)>,
    running: BTreeSet<Row>,
}

impl Changes {
    fn is_quiet(&self, counters: &[(String, String)]) -> bool {
        self.counters == counters && self.running.is_empty()
    }

    /// Whether just this many statements of table DDL are all that can have taken effect.
    fn are_only(&self, statements: u64, counters: &[(String, String)]) -> bool {
        let step = |(old, new): (&(String, String), &(String, String))| match old == new {
            true => Some(0),
            false if old.0 != new.0 || !TABLE_COUNTERS.contains(&&*old.0) => None,
            false => new.1.parse::<u64>().ok()?.checked_sub(old.1.parse().ok()?),
        };
        self.running.is_empty()
            && self.counters.len() == counters.len()
            && self.counters.iter().zip(counters).map(step).sum::<Option<u64>>() == Some(statements)
    }

    /// Whether something may have taken effect. `running` was read after `counters`.
    fn noticed(&mut self, counters: Vec<(String, String)>, running: &BTreeSet<Row>) -> bool {
        if self.counters != counters {
            *self = Self { counters, running: running.clone() };
            return true;
        }
        let before = self.running.len();
        self.running.retain(|statement| running.contains(statement));
        self.running.len() < before
    }
}
